// Ranges of addresses, such as the stack of a thread.

#pragma once

#include <pthread.h>

#include <cstdint>

namespace ferrule::detail::cpu {

/// It includes its end, to which a pointer may point.
struct AddressRange {
  const void* start = nullptr;
  std::int64_t bytes = 0;

  bool holds(std::uintptr_t address) const {
    const auto first = reinterpret_cast<std::uintptr_t>(start);
    return start && address - first <= static_cast<std::uintptr_t>(bytes);
  }
};

inline AddressRange this_threads_stack() {
  thread_local const AddressRange stack = [thread = pthread_self()]() -> AddressRange {
#if defined(__APPLE__)
    const auto bytes = static_cast<std::int64_t>(pthread_get_stacksize_np(thread));
    return {static_cast<char*>(pthread_get_stackaddr_np(thread)) - bytes, bytes};
#else
    pthread_attr_t attributes;
    if (pthread_getattr_np(thread, &attributes) != 0) return {};
    void* start = nullptr;
    std::size_t bytes = 0;
    pthread_attr_getstack(&attributes, &start, &bytes);
    pthread_attr_destroy(&attributes);
    return {start, static_cast<std::int64_t>(bytes)};
#endif
  }();
  return stack;
}

}  // namespace ferrule::detail::cpu
