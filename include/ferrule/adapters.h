// What glue makes an op's vectors, structs and objects of: see python/ferrule/_native/adapters.py.

#pragma once

#include <cstddef>
#include <cstdint>
#include <new>

#include "ferrule/ferrule.h"

namespace ferrule::detail::glue {

#define FERRULE_GLUE_COMPUTED "a parameter's type cannot be computed from a template parameter"

/// Whether `T` is a `Number`, or an array of those.
template <class T, class Number>
constexpr bool holds() {
  if constexpr (requires(T parts) { parts[0]; }) {
    return holds<std::remove_cvref_t<decltype(std::declval<T>()[0])>, Number>();
  }
  return std::is_same_v<std::remove_cv_t<T>, Number>;
}

/// The declaration was read with stand-ins for the template's arguments, which gave `Count`
/// numbers.
template <std::size_t Offset, class T, class Number, int Count>
struct Field {
  static_assert(holds<T, Number>() && sizeof(T) == Count * sizeof(Number), FERRULE_GLUE_COMPUTED);
  using Type = T;
  static constexpr std::size_t kOffset = Offset;
};

/// Likewise for a number, which C++ would convert to any other.
template <class T>
struct Exactly {
  template <class U>
  requires std::is_arithmetic_v<U> FERRULE_FORCE_INLINE operator U() const {
    static_assert(sizeof(U) == sizeof(T) && std::is_integral_v<U> == std::is_integral_v<T>,
                  FERRULE_GLUE_COMPUTED);
    return value;
  }

  T value;
};

/// An array of `E`, from one array for each of its fields. In a compiled kernel it only seems to
/// exist. Other code gets a copy, unless its memory is already that of an array of `E`.
template <class E, int Rank, class... Fields>
class Records {
  using Plain = std::remove_const_t<E>;
#if defined(FERRULE_READING)
  static constexpr bool kIsCopied = false;
#else
  static constexpr bool kIsCopied = ((sizeof(typename Fields::Type) < sizeof(E)) && ...);
#endif

 public:
  template <class First, class... Rest>
  FERRULE_FORCE_INLINE Records(const char* name, First& first, Rest&... rest)
      : name_(name),
        arrays_{address(first), address(rest)...},
        data_(static_cast<Plain*>(arrays_[0])) {
    if constexpr (Rank > 0) {
      for (int axis = 0; axis < Rank; ++axis)
        count_ *= extents_.coordinates[axis] = first.shape(axis);
    }
    [[maybe_unused]] int i = 0;
#if defined(FERRULE_READING)
    (reading::field(data_, arrays_[i++], Fields::kOffset, Rank, sizeof(E)), ...);
#endif
    if constexpr (kIsCopied) {
      data_ = Rank == 0 ? reinterpret_cast<Plain*>(&local_) : new Plain[count_];
      (transfer<Fields>(arrays_[i++], true), ...);
    }
  }

  Records(const Records&) = delete;

  FERRULE_FORCE_INLINE ~Records() {
    int i = 0;
    if constexpr (kIsCopied && !std::is_const_v<E>) (transfer<Fields>(arrays_[i++], false), ...);
    if constexpr (kIsCopied && Rank > 0) delete[] data_;
  }

  FERRULE_FORCE_INLINE decltype(auto) get() const {
    if constexpr (Rank == 0) {
      return *static_cast<E*>(data_);
    } else {
      return View<E, Rank>(data_, extents_, name_);
    }
  }

 private:
  template <class Array>
  FERRULE_FORCE_INLINE static void* address(Array& array) {
    if constexpr (requires { array.data(); }) {
      return address(*array.data());
    } else {
      return const_cast<std::remove_const_t<Array>*>(&array);
    }
  }

  template <class F>
  FERRULE_FORCE_INLINE void transfer(void* array, bool is_read) {
    using Part = typename F::Type;
    for (std::int64_t i = 0; i < count_; ++i) {
      void *own = reinterpret_cast<char*>(data_ + i) + F::kOffset,
           *kept = static_cast<Part*>(array) + i;
      __builtin_memcpy(is_read ? own : kept, is_read ? kept : own, sizeof(Part));
    }
  }

  const char* name_;
  void* arrays_[sizeof...(Fields)];
  Plain* data_;
  Point<Rank + (Rank == 0)> extents_{};
  std::int64_t count_ = 1;
  std::conditional_t<kIsCopied && Rank == 0, Plain, char> local_{};
};

template <class T>
FERRULE_FORCE_INLINE T& object(std::uint64_t address) {
  return *reinterpret_cast<T*>(address);  // NOLINT(performance-no-int-to-ptr)
}

/// Copies of what an object is made from. They last as long, so it may point into them.
class Copies {
 public:
  Copies() = default;
  Copies(const Copies&) = delete;

  ~Copies() {
    for (const Block& block : blocks_) block.data ? block.release(block.data) : void();
  }

  /// With the NUL that follows it.
  std::string_view of(std::string_view text) {
    return {static_cast<const char*>(on_host(text.data(), text.size() + 1)), text.size()};
  }

  template <class T>
  const T& of(const T& element, const char*) {
    return *static_cast<const T*>(on_host(&element, sizeof element));
  }

  template <class T, int Rank>
  View<const T, Rank> of(const View<const T, Rank>& view, const char* name) {
    Point<Rank> extents{};
    for (int axis = 0; axis < Rank; ++axis) extents.coordinates[axis] = view.shape(axis);
    const std::size_t bytes = view.size() * sizeof(T);
#if defined(__CUDACC__)
    void*& data = (blocks_[count_++] = {nullptr, [](void* own) { cudaFree(own); }}).data;
    require(!cudaMalloc(&data, bytes) && !cudaDeviceSynchronize() &&
                !cudaMemcpy(data, view.data(), bytes, cudaMemcpyDefault) &&
                !cudaDeviceSynchronize(),
            "the device has no room for the object's copy of its arguments");
#else
    const void* const data = on_host(view.data(), bytes);
#endif
    return {static_cast<const T*>(data), extents, name};
  }

 private:
  struct Block {
    void *data, (*release)(void*);
  };

  const void* on_host(const void* source, std::size_t bytes) {
    blocks_[count_] = {operator new(bytes, kLine), [](void* own) { operator delete(own, kLine); }};
    return __builtin_memcpy(blocks_[count_++].data, source, bytes);
  }

  static constexpr std::align_val_t kLine{64};
  Block blocks_[64] = {};  // An op has no more parameters.
  int count_ = 0;
};

/// Leaves at `address` the `T` that `make` returns or points to, its owner, and what destroys that.
template <class T, class Make>
void keep(std::uint64_t address, Make make) {
  using Made = std::remove_const_t<decltype(make(std::declval<Copies&>()))>;
  struct Owner {
    explicit Owner(Make& make) : made(make(copies)) {}
    Copies copies;
    Made made;
  };
  struct Kept {
    const void* made;
    void *owner, (*destroy)(void*);
  };
  auto& [made, owner, destroy] = object<Kept>(address);
  auto* const whole = new Owner(make);
  owner = whole, made = &whole->made;
  destroy = [](void* kept) {
#if defined(__CUDACC__)
    cudaDeviceSynchronize();  // Work that is queued may still use it.
#endif
    delete static_cast<Owner*>(kept);
  };
  if constexpr (!std::is_same_v<Made, T>) made = whole->made.get();
  if (!made) destroy(owner);
  require(made, "it returned a null pointer");
}

}  // namespace ferrule::detail::glue
