// Memory that is reached by address, and the objects in it, against which pointers are checked.

#pragma once

#if !defined(__CUDACC__)
#include <map>
#endif

#include "ferrule/emitted/numbers.h"

namespace ferrule::detail::emitted {

template <class T>
FERRULE_FORCE_INLINE T load_raw(u64 address) {
  T value;
  __builtin_memcpy(&value, reinterpret_cast<const void*>(address), sizeof value);
  return value;
}

template <class T>
FERRULE_FORCE_INLINE void store_raw(u64 address, T value) {
  __builtin_memcpy(reinterpret_cast<void*>(address), &value, sizeof value);
}

FERRULE_FORCE_INLINE void fill_bytes(u64 to, u8 byte, u64 count) {
  __builtin_memset(reinterpret_cast<void*>(to), byte, count);
}

FERRULE_FORCE_INLINE void move_bytes(u64 to, u64 from, u64 count) {
#if defined(__CUDACC__)  // It has no `memmove`.
  for (u64 step = 0; step < count; ++step) {
    const u64 i = to < from ? step : count - 1 - step;
    store_raw(to + i, load_raw<u8>(from + i));
  }
#else
  __builtin_memmove(reinterpret_cast<void*>(to), reinterpret_cast<const void*>(from), count);
#endif
}

/// By default it is what a library owns: all memory but the page of the null pointer.
struct Object {
  u64 start = 4096, bytes = u64{1} << 62;
  const Object* older = nullptr;

  FERRULE_FORCE_INLINE bool holds(u64 pointer) const { return pointer - start <= bytes; }
};

class Objects {
 public:
  /// Makes a local or a global array known until its function returns.
  struct Known : Object {
    FERRULE_FORCE_INLINE Known(Objects& all, const void* array, u64 size)
        : Object{reinterpret_cast<u64>(array), size, all.newest_}, newest(all.newest_) {
      newest = this;
    }
    FERRULE_FORCE_INLINE ~Known() { newest = older; }

    const Object*& newest;
  };

  /// `bytes` then gives the size of the same object.
  FERRULE_FORCE_INLINE u64 start(u64 pointer) { return (found_ = find(pointer)).start; }
  FERRULE_FORCE_INLINE u64 bytes() const { return found_.bytes; }

#if !defined(__CUDACC__)
  void add(u64 start, u64 bytes) { heap_[start] = {start, bytes}; }
  void drop(u64 start) { heap_.erase(start); }
  void drop() { heap_.clear(); }
#endif

 private:
  FERRULE_INLINE Object find(u64 pointer) const {
    for (const Object* each = newest_; each; each = each->older) {
      if (each->holds(pointer)) return *each;
    }
#if !defined(__CUDACC__)
    const auto below = heap_.lower_bound(pointer);
    if (below != heap_.end() && below->second.holds(pointer)) return below->second;
#endif
    return {};
  }

  const Object* newest_ = nullptr;
  Object found_;
#if !defined(__CUDACC__)
  std::map<u64, Object, std::greater<>> heap_;
#endif
};

}  // namespace ferrule::detail::emitted
