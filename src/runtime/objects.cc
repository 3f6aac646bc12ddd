#include "runtime/objects.h"

#include <dlfcn.h>

#include <bit>
#include <map>
#include <mutex>
#include <random>
#include <stdexcept>

namespace ferrule::runtime {
namespace {

// Never destroyed: XLA's threads may outlive static destructors.
auto& mutex = *new std::mutex;
auto& objects = *new std::map<std::int64_t, std::weak_ptr<void>>;

}  // namespace

Object::Object(std::uintptr_t address, std::uintptr_t destroy) {
  // The object keeps the code of its destructor loaded.
  Dl_info code{};
  dladdr(std::bit_cast<void*>(destroy), &code);
  const std::shared_ptr<void> library(dlopen(code.dli_fname, RTLD_NOW | RTLD_NOLOAD), dlclose);
  held.reset(std::bit_cast<void*>(address),
             [library, destroy](void* object) { std::bit_cast<void (*)(void*)>(destroy)(object); });
  std::random_device device;
  number = std::uniform_int_distribution<std::int64_t>()(device);
  const std::lock_guard lock(mutex);
  std::erase_if(objects, [](const auto& each) { return each.second.expired(); });
  objects[number] = held;
}

std::shared_ptr<void> find_object(const std::string& op, std::int64_t number) {
  const std::lock_guard lock(mutex);
  if (auto found = objects[number].lock()) return found;
  throw std::invalid_argument(op + ": its object is gone; keep the handle until this is compiled");
}

}  // namespace ferrule::runtime
