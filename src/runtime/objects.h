// The C++ objects that FERRULE_OBJECT ops make. Handles and compiled programs share them.

#pragma once

#include <dlfcn.h>

#include <bit>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <random>
#include <stdexcept>
#include <string>

namespace ferrule::runtime {

class Object {
 public:
  /// Takes the addresses of the object and of the function that destroys it.
  Object(std::uintptr_t address, std::uintptr_t destroy) {
    // The object keeps the code of its destructor loaded.
    Dl_info code{};
    dladdr(std::bit_cast<void*>(destroy), &code);
    const std::shared_ptr<void> library(dlopen(code.dli_fname, RTLD_NOW | RTLD_NOLOAD), dlclose);
    const auto destructor = std::bit_cast<void (*)(void*)>(destroy);
    held_.reset(std::bit_cast<void*>(address), [library, destructor](void* at) { destructor(at); });
    std::random_device device;
    number = std::uniform_int_distribution<std::int64_t>()(device);
    const std::lock_guard lock(mutex_);
    std::erase_if(all_, [](const auto& each) { return each.second.expired(); });
    all_[number] = held_;
  }

  static std::shared_ptr<void> find(const std::string& op, std::int64_t number) {
    const std::lock_guard lock(mutex_);
    if (auto found = all_[number].lock()) return found;
    throw std::invalid_argument(op +
                                ": its object is gone; keep the handle until this is compiled");
  }

  std::int64_t number;  // It is random, so that another process's program finds nothing by it.

 private:
  // Never destroyed: XLA's threads may outlive static destructors.
  static inline auto& mutex_ = *new std::mutex;
  static inline auto& all_ = *new std::map<std::int64_t, std::weak_ptr<void>>;

  std::shared_ptr<void> held_;
};

}  // namespace ferrule::runtime
