// The general route: memory that is reached by address, and the derivatives of what lies in it.

#ifndef FERRULE_EMITTED_GENERAL_H_
#define FERRULE_EMITTED_GENERAL_H_

#include <array>
#include <unordered_map>

#include "ferrule/emitted/cpu.h"

namespace ferrule::detail::emitted {

template <class T>
struct Unaligned {
  using Type __attribute__((aligned(1), may_alias)) = T;
};

#define FERRULE_AT_ADDRESS(T, address) \
  (*reinterpret_cast<::ferrule::detail::emitted::Unaligned<T>::Type*>(address))

/// Holds zero at every index, until it is written.
template <class T>
class Sparse {
 public:
  T& operator[](u64 index) {
    Recent& recent = recent_[index / kPage % recent_.size()];
    if (!recent.page || recent.number != index / kPage)
      recent = {index / kPage, &pages_[index / kPage]};
    return (*recent.page)[index % kPage];
  }

 private:
  static constexpr u64 kPage = 1024;
  using Page = std::array<T, kPage>;
  struct Recent {
    u64 number;
    Page* page;
  };

  std::unordered_map<u64, Page> pages_;
  std::array<Recent, 64> recent_{};
};

}  // namespace ferrule::detail::emitted

#endif  // FERRULE_EMITTED_GENERAL_H_
