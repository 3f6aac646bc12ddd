// Spells the type and the arguments of a state as words, which are equal if the values are.

#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <type_traits>
#include <typeinfo>
#include <utility>

#include "ferrule/scalar.h"

namespace ferrule {
class Context;
}

namespace ferrule::detail {

/// Converts to the bases of `T` alone.
template <class T>
struct AnyBase {
  template <class Base>
  requires(std::is_base_of_v<Base, T> && !std::is_same_v<Base, T>) operator Base() const;
};

template <class T>
concept HasBase = std::is_aggregate_v<T> && requires {
  T{AnyBase<T>{}};
};

/// Zero if `T` cannot be taken apart, or has more than 16 fields.
template <class T>
constexpr int field_count() {
  if constexpr (requires { std::tuple_size<T>::value; }) {
    return std::tuple_size<T>::value <= 16 ? std::tuple_size<T>::value : 0;
  } else if constexpr (!std::is_aggregate_v<T> || std::is_union_v<T> || HasBase<T>) {
    return 0;
  } else {
    // Empty braces initialise exactly one field, even if that is an array. So this counts the
    // lists of 1 to 17 of them that fit.
#define FERRULE_FIT_1(...) (requires { T{__VA_ARGS__}; } ? 1 : 0)
#define FERRULE_FIT_2(...) (FERRULE_FIT_1(__VA_ARGS__) + FERRULE_FIT_1(__VA_ARGS__, {}))
#define FERRULE_FIT_4(...) (FERRULE_FIT_2(__VA_ARGS__) + FERRULE_FIT_2(__VA_ARGS__, {}, {}))
#define FERRULE_FIT_8(...) (FERRULE_FIT_4(__VA_ARGS__) + FERRULE_FIT_4(__VA_ARGS__, {}, {}, {}, {}))
    constexpr int kCount = FERRULE_FIT_1({}) + FERRULE_FIT_8({}, {}) +
                           FERRULE_FIT_8({}, {}, {}, {}, {}, {}, {}, {}, {}, {});
    return kCount <= 16 ? kCount : 0;
  }
}

/// Calls `visit` with all the fields of a plain struct, a pair or a tuple.
template <class T, class Visit>
void with_fields(const T& object, Visit visit) {
#define FERRULE_VISIT(count, ...)              \
  if constexpr (field_count<T>() == (count)) { \
    const auto& [__VA_ARGS__] = object;        \
    visit(__VA_ARGS__);                        \
  }
  FERRULE_VISIT(1, a)
  FERRULE_VISIT(2, a, b)
  FERRULE_VISIT(3, a, b, c)
  FERRULE_VISIT(4, a, b, c, d)
  FERRULE_VISIT(5, a, b, c, d, e)
  FERRULE_VISIT(6, a, b, c, d, e, f)
  FERRULE_VISIT(7, a, b, c, d, e, f, g)
  FERRULE_VISIT(8, a, b, c, d, e, f, g, h)
  FERRULE_VISIT(9, a, b, c, d, e, f, g, h, i)
  FERRULE_VISIT(10, a, b, c, d, e, f, g, h, i, j)
  FERRULE_VISIT(11, a, b, c, d, e, f, g, h, i, j, k)
  FERRULE_VISIT(12, a, b, c, d, e, f, g, h, i, j, k, l)
  FERRULE_VISIT(13, a, b, c, d, e, f, g, h, i, j, k, l, m)
  FERRULE_VISIT(14, a, b, c, d, e, f, g, h, i, j, k, l, m, n)
  FERRULE_VISIT(15, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o)
  FERRULE_VISIT(16, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p)
#undef FERRULE_VISIT
}

/// The same in every build of one source, where the address of a static would not be.
template <class T>
std::uint64_t type_word() {
#if defined(__GXX_RTTI)
  const char* const name = typeid(T).name();
#else
  const char* const name = __PRETTY_FUNCTION__;
#endif
  static const std::uint64_t word = [name] {
    std::uint64_t hash = 0xcbf29ce484222325 + sizeof(T);
    for (const char* c = name; *c; ++c) hash = (hash ^ *c) * 0x100000001b3;
    return hash;
  }();
  return word;
}

/// Whether the name of `T` starts so. Members would not tell a class from one that extends it.
template <class T>
constexpr bool is_named(std::string_view start) {
  const std::string_view signature = __PRETTY_FUNCTION__;
  return signature.substr(signature.find("T = ") + 4).starts_with(start);
}

/// Whether `T` is nothing but its content. Any other class may hold more than it shows.
template <class T>
constexpr bool is_only_content() {
  if constexpr (requires(const T& x) { x.reshaped(); }) {
    return is_named<T>("Eigen::");
  } else if constexpr (requires(const T& x) { x.begin() != x.end(); }) {
    return is_named<T>("std::") || is_named<T>("ferrule::Vec<");
  } else {
    return std::is_array_v<T> || (is_named<T>("std::") && requires(T x) { x.reset(), x.value(); });
  }
}

template <class T>
concept OnlyComplex = kIsComplex<T> ||
    (ForeignComplex<T> && sizeof(T) == 2 * sizeof(typename T::value_type));

template <class T>
concept ShowsText = std::is_convertible_v<const T&, std::string_view> || requires(const T& range) {
  std::string_view(range.begin(), range.end());
};

class StateKey {
 public:
  StateKey() {}  // Leaves the words uninitialised.
  StateKey(const StateKey&) = delete;
  StateKey& operator=(const StateKey&) = delete;
  ~StateKey() {
    if (words_ != inline_) delete[] words_;
  }

  const std::uint64_t* words() const { return words_; }
  std::int64_t size() const { return size_; }

  bool has_address_in(const void* object, std::size_t bytes) const {
    for (std::int64_t i = 0; i < size_; ++i) {
      if (words_[i] - reinterpret_cast<std::uintptr_t>(object) < bytes) return true;
    }
    return false;
  }

  void push(std::uint64_t word) {
    if (size_ == capacity_) grow();
    words_[size_++] = word;
  }

  /// Each value starts with a tag, so no two lists of values have the same words.
  template <class T>
  void add(const T& value) {
    if constexpr (std::is_same_v<T, Context>) {
      add(value.stream());
    } else if constexpr (std::is_integral_v<T>) {
      static_assert(sizeof(T) <= 8, "pass a 128-bit integer to a state as two halves");
      push(std::is_same_v<T, bool> ? kBool : value > 0 ? kPositive : kNotPositive);
      push(static_cast<std::uint64_t>(value));
    } else if constexpr (std::is_floating_point_v<T> || Narrow<T>) {
      const auto high = static_cast<double>(value);
      push(kReal + sizeof(T));
      push(bit_cast<std::uint64_t>(high));
      if constexpr (sizeof(T) > 8) add(static_cast<double>(value - high));
    } else if constexpr (std::is_null_pointer_v<T>) {
      push(kNothing);
    } else if constexpr (std::is_same_v<T, const char*> || std::is_same_v<T, char*>) {
      value ? add_text(value) : push(kNothing);
    } else if constexpr (std::is_pointer_v<T>) {
      push(kAddress);
      push(reinterpret_cast<std::uintptr_t>(value));
    } else if constexpr (std::is_same_v<std::remove_extent_t<T>, char>) {
      const std::string_view all(value, sizeof(T));
      add_text(all.substr(0, all.find('\0')));
    } else {
      if constexpr (!is_only_content<T>()) add_object(value);
      add_content(value);  // Also after an object's fields, which may only point at it.
    }
  }

 private:
  enum Tag : std::uint64_t {
    kNothing,
    kBool,
    kPositive,
    kNotPositive,
    kText,
    kOpen,
    kClose,
    kMatrix,
    kOptional,
    kTyped,
    kAddress,
    kReal
  };
  static constexpr std::int64_t kInlineWords = 32;

  /// The text, the elements or the optional value that it shows, if any.
  template <class T>
  void add_content(const T& value) {
    if constexpr (std::is_convertible_v<const T&, std::string_view>) {
      add_text(value);
    } else if constexpr (requires { value.native(); }) {  // A path is a range of paths.
      add(value.native());
    } else if constexpr (requires { value.rows(), value.reshaped(); }) {  // As in Eigen.
      push(kMatrix);
      add(value.rows());
      add(value.cols());
      add_elements(value.reshaped());
    } else if constexpr (std::is_array_v<T> || requires { value.begin() != value.end(); }) {
      add_elements(value);
    } else if constexpr (requires { value.has_value(), *value; }) {
      push(kOptional);
      if (value.has_value()) add(*value);
      push(kClose);
    }
  }

  void add_elements(const auto& range) {
    push(kOpen);
    for (const auto& element : range) add(element);
    push(kClose);
  }

  template <class T>
  void add_object(const T& value) {
    static_assert(
        std::is_aggregate_v<T> || !requires { value.shape(0); },
        "an array parameter cannot be the argument of a state: pass its lengths, or "
        "std::span(x.data(), x.size()) to get a state for each content");
    push(kTyped);
    push(type_word<T>());
    if constexpr (OnlyComplex<T>) {
      add(value.real());
      add(value.imag());
    } else if constexpr (std::is_empty_v<T>) {
      return;
    } else if constexpr (field_count<T>() > 0) {
      // Field by field, as a member may be a string_view, and padding holds anything.
      with_fields(value, [&](const auto&... fields) { (add_field<T>(fields), ...); });
    } else if constexpr (std::has_unique_object_representations_v<T>) {
      add_bytes(&value, sizeof(T));
#if __has_builtin(__builtin_clear_padding) && !defined(__CUDACC__)
    } else if constexpr (std::is_trivially_copyable_v<T>) {
      T copy = value;
      __builtin_clear_padding(&copy);
      add_bytes(&copy, sizeof(T));
#endif
    } else {
      static_assert(sizeof(T) == 0,
                    "the arguments of a state must be numbers, strings, standard containers, or "
                    "structs of those with no constructor or base: pass this object's fields, and "
                    "a std::span of any elements");
    }
  }

  /// In an object that shows text, a pointer may be one end of that, with no terminator.
  template <class Object, class T>
  void add_field(const T& field) {
    constexpr bool kIsEnd = ShowsText<Object> && std::is_pointer_v<T> && ShowsText<T>;
    add<std::conditional_t<kIsEnd, const void*, T>>(field);
  }

  void add_text(std::string_view text) {
    push(kText);
    push(text.size());
    add_bytes(text.data(), text.size());
  }

  void add_bytes(const void* bytes, std::size_t count) {
    for (std::size_t done = 0; done < count; done += 8) {
      std::uint64_t word = 0;
      __builtin_memcpy(&word, static_cast<const char*>(bytes) + done,
                       count - done < 8 ? count - done : 8);
      push(word);
    }
  }

  [[gnu::noinline]] void grow() {
    auto* const larger = new std::uint64_t[2 * capacity_];
    __builtin_memcpy(larger, words_, size_ * sizeof *words_);
    if (words_ != inline_) delete[] words_;
    words_ = larger;
    capacity_ *= 2;
  }

  std::uint64_t inline_[kInlineWords];
  std::uint64_t* words_ = inline_;
  std::int64_t size_ = 0;
  std::int64_t capacity_ = kInlineWords;
};

}  // namespace ferrule::detail
