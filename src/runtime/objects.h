// The C++ objects that FERRULE_OBJECT ops make. Handles and compiled programs share them.

#pragma once

#include <cstdint>
#include <memory>
#include <string>

namespace ferrule::runtime {

struct Object {
  /// Takes the addresses of the object and of the function that destroys it.
  Object(std::uintptr_t address, std::uintptr_t destroy);

  std::shared_ptr<void> held;
  std::int64_t number;  // It is random, so that another process's program finds nothing by it.
};

/// Throws if it is gone.
std::shared_ptr<void> find_object(const std::string& op, std::int64_t number);

}  // namespace ferrule::runtime
