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
#include <vector>

namespace ferrule::runtime {

class Object {
 public:
  /// Takes what `keep` of ferrule/adapters.h has left, and the objects that this was made from.
  Object(std::uintptr_t address, std::uintptr_t owner, std::uintptr_t destroy,
         const std::vector<std::int64_t>& parents) {
    // It may refer to those, and needs the code of its destructor.
    Dl_info code{};
    dladdr(std::bit_cast<void*>(destroy), &code);
    std::vector<std::shared_ptr<void>> needed;
    needed.emplace_back(dlopen(code.dli_fname, RTLD_NOW | RTLD_NOLOAD), dlclose);
    for (const std::int64_t each : parents) needed.push_back(find("ferrule", each));
    held_.reset(std::bit_cast<void*>(address), [=](void*) mutable {
      std::bit_cast<void (*)(void*)>(destroy)(std::bit_cast<void*>(owner));
      needed.clear();
    });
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
