// The messages of a checked build, put together without the C library, which a GPU lacks.

#ifndef FERRULE_CHECKED_TEXT_H_
#define FERRULE_CHECKED_TEXT_H_

#include <cstdint>

#include "ferrule/config.h"

namespace ferrule::detail::checked {

/// An index or a shape, which prints as Python would: `(3, 4)`, `(3,)` or `()`.
struct Tuple {
  const std::int64_t* items;
  int count;
};

/// Drops what does not fit.
class Text {
 public:
  FERRULE_HOST_DEVICE Text() { text_[0] = '\0'; }

  FERRULE_HOST_DEVICE const char* c_str() const { return text_; }

  FERRULE_HOST_DEVICE Text& operator<<(const char* more) {
    while (*more && size_ < kCapacity) text_[size_++] = *more++;
    text_[size_] = '\0';
    return *this;
  }

  FERRULE_HOST_DEVICE Text& operator<<(std::int64_t number) {
    char digits[21] = {};
    char* first = digits + 20;
    auto rest = static_cast<std::uint64_t>(number);
    if (number < 0) rest = 0 - rest;
    do {
      *--first = static_cast<char>('0' + rest % 10);
    } while (rest /= 10);
    if (number < 0) *--first = '-';
    return *this << first;
  }

  FERRULE_HOST_DEVICE Text& operator<<(Tuple tuple) {
    *this << "(";
    for (int i = 0; i < tuple.count; ++i) *this << (i ? ", " : "") << tuple.items[i];
    return *this << (tuple.count == 1 ? ",)" : ")");
  }

  /// One number for an array with one axis, and a tuple otherwise.
  FERRULE_HOST_DEVICE Text& index(Tuple at) {
    return at.count == 1 ? *this << at.items[0] : *this << at;
  }

 private:
  static constexpr int kCapacity = 511;
  char text_[kCapacity + 1];
  int size_ = 0;
};

}  // namespace ferrule::detail::checked

#endif  // FERRULE_CHECKED_TEXT_H_
