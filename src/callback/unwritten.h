// Catches `y = value` written for `y[...] = value`, which would return whatever the memory held.

#ifndef FERRULE_SRC_CALLBACK_UNWRITTEN_H_
#define FERRULE_SRC_CALLBACK_UNWRITTEN_H_

#include <cstdint>
#include <cstring>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "callback/helpers.h"

namespace ferrule::callback {

/// Puts a NaN that no computation makes at both ends of an output, and looks for it afterwards.
/// Types with no such value to spare, integers and 16-bit floats, are left alone.
class Unwritten {
 public:
  void mark(std::string_view name, PyArrayObject* array) {
    const int type = PyArray_TYPE(array);
    const bool narrow = type == NPY_FLOAT || type == NPY_CFLOAT;
    if (!(narrow || type == NPY_DOUBLE || type == NPY_CDOUBLE) || PyArray_SIZE(array) == 0) return;
    const std::size_t bytes = narrow ? 4 : 8;
    char* first = PyArray_BYTES(array);
    Mark& mark =
        marks_.emplace_back(Mark{name, bytes, {first, first + PyArray_NBYTES(array) - bytes}});
    for (int end : {0, 1}) std::memcpy(&mark.before[end], mark.at[end], bytes);
    for (int end : {0, 1}) std::memcpy(mark.at[end], &kNan, bytes);
  }

  void check() const {
    for (const Mark& mark : marks_) {
      if (mark.remains(0) && mark.remains(1)) {
        throw std::runtime_error(std::string(mark.name)
                                     .append(" was not written; assign to its elements, as in `")
                                     .append(mark.name)
                                     .append("[...] = value`"));
      }
      // `ferrule.check` finds single elements, by what it had put there itself.
      for (int end : {0, 1}) {
        if (mark.remains(end)) std::memcpy(mark.at[end], &mark.before[end], mark.bytes);
      }
    }
  }

 private:
  // A quiet NaN as a double, and in each half as a float.
  static constexpr std::uint64_t kNan = 0x7ffe'55a1'7ffe'55a1;

  struct Mark {
    std::string_view name;
    std::size_t bytes;
    char* at[2];
    std::uint64_t before[2];

    bool remains(int end) const { return std::memcmp(at[end], &kNan, bytes) == 0; }
  };

  std::vector<Mark> marks_;
};

}  // namespace ferrule::callback

#endif  // FERRULE_SRC_CALLBACK_UNWRITTEN_H_
