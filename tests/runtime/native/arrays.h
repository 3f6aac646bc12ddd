// Arrays in heap blocks of exactly their size, so that a sanitizer sees any step past an end.

#ifndef FERRULE_TESTS_RUNTIME_NATIVE_ARRAYS_H_
#define FERRULE_TESTS_RUNTIME_NATIVE_ARRAYS_H_

#include <cstdint>
#include <random>
#include <string_view>
#include <utility>
#include <vector>

#include "ferrule/scalar.h"
#include "xla/dtypes.h"

namespace ferrule::test {

using Shape = std::vector<std::int64_t>;

inline std::int64_t volume(const Shape& shape) {
  std::int64_t size = 1;
  for (const std::int64_t length : shape) size *= length;
  return size;
}

inline Shape operator+(Shape shape, const Shape& more) {
  for (const std::int64_t length : more) shape.push_back(length);
  return shape;
}

class Random {
 public:
  explicit Random(unsigned seed) : engine_(seed) {}

  std::int64_t below(std::int64_t count) { return static_cast<std::int64_t>(engine_() % count); }
  std::int64_t one_of(const Shape& values) { return values[below(std::ssize(values))]; }

  /// `batch`, with each axis kept or made 1.
  Shape part_of(Shape batch) {
    for (std::int64_t& length : batch) length = below(2) ? length : 1;
    return batch;
  }

 private:
  std::mt19937 engine_;
};

class Array {
 public:
  /// Starts as garbage.
  Array(std::string_view type, Shape lengths)
      : dtype(xla::find_dtype(type)),
        shape(std::move(lengths)),
        bytes(volume(shape) * dtype->bytes, 0x7b) {}

  /// Starts as small integers, whose sums are exact in any order.
  Array(std::string_view type, Shape lengths, Random& random) : Array(type, std::move(lengths)) {
    for (std::int64_t i = 0, count = size(); i < count; ++i) {
      set(i, static_cast<float>(random.below(7) - 3));
    }
  }

  std::int64_t size() const { return std::ssize(bytes) / dtype->bytes; }

  /// Of a complex number, the imaginary part.
  float get(std::int64_t i) {
    float value = 0;
    visit(i, [&](auto& element) { value = static_cast<float>(element); });
    return value;
  }

  void set(std::int64_t i, float value) {
    visit(i, [&]<class T>(T& element) { element = static_cast<T>(value); });
  }

  /// Which of its own members this array gives to a member of `batch`, as NumPy broadcasts.
  std::int64_t member(const Shape& batch, std::int64_t number) const {
    std::int64_t own = 0, step = 1;
    for (auto axis = std::ssize(batch) - 1; axis >= 0; number /= batch[axis--]) {
      own += number % batch[axis] % shape[axis] * step;
      step *= shape[axis];
    }
    return own;
  }

  XLA_FFI_Buffer buffer() {
    return {XLA_FFI_Buffer_STRUCT_SIZE, nullptr,     dtype->code, bytes.data(),
            std::ssize(shape),          shape.data()};
  }

  const xla::Dtype* dtype;
  Shape shape;
  std::vector<unsigned char> bytes;

 private:
  void visit(std::int64_t i, auto use) {
    void* const data = bytes.data();
    switch (dtype->code) {
      case XLA_FFI_DataType_S8:
        return use(static_cast<std::int8_t*>(data)[i]);
      case XLA_FFI_DataType_S32:
        return use(static_cast<std::int32_t*>(data)[i]);
      case XLA_FFI_DataType_F16:
        return use(static_cast<half*>(data)[i]);
      case XLA_FFI_DataType_F64:
        return use(static_cast<double*>(data)[i]);
      case XLA_FFI_DataType_C128:
        return use(static_cast<double*>(data)[2 * i + 1]);
      default:
        return use(static_cast<float*>(data)[i]);
    }
  }
};

}  // namespace ferrule::test

#endif  // FERRULE_TESTS_RUNTIME_NATIVE_ARRAYS_H_
