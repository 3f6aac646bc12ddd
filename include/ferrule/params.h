// The parameter types that declare an op: In, Out, InOut, Sum, Scratch and Index.

#pragma once

#include <cstddef>

#include "ferrule/point.h"
#include "ferrule/scalar.h"
#include "ferrule/sum.h"
#include "ferrule/view.h"

#if defined(FERRULE_DECLARING)
#include "ferrule/reading/declared.h"
#endif

namespace ferrule {
namespace detail {

/// The dims of a parameter. Python reads the text; C++ needs only the number of axes, so views
/// of equal rank have one type.
struct Dims {
  int rank = 0;

  // nvcc hands the host compiler a value of this type as `Dims{rank}`.
  constexpr Dims(int axes) : rank(axes) {}

  template <std::size_t Size>
  constexpr Dims(const char (&text)[Size]) {
    int depth = 0;
    for (const char c : text) {
      depth += (c == '(') - (c == ')');
      if (c > ' ' || c < 0) rank = rank == 0 ? 1 : rank;
      if (c == ',' && depth == 0) ++rank;
    }
  }
};

#if defined(FERRULE_WIDE_LOCALS)  // See ferrule/scalar/float16.h.
template <class T>
using Element = InMemory<T>;

/// Gives its elements as locals, so that `auto s = x(0)` is one.
template <class Format, int Rank>
class View<const Float16<Wide<Format>>, Rank> : public View<const Float16<Format>, Rank> {
  using Packed = View<const Float16<Format>, Rank>;

 public:
  template <class U>
  requires std::is_same_v<const U, const Float16<Format>> FERRULE_FORCE_INLINE
  View(const View<U, Rank>& other)
      : Packed(other) {}

  template <class... I>
  FERRULE_FORCE_INLINE Float16<Wide<Format>> operator()(const I&... index) const {
    return Packed::operator()(index...);
  }

  template <class I>
  FERRULE_FORCE_INLINE auto operator[](const I& index) const {
    if constexpr (Rank > 1 && kIsIndex<I>) {
      return Packed::operator[](index);
    } else {
      return (*this)(index);
    }
  }
};
#else
template <class T>
using Element = T;
#endif

template <int Rank>
struct Shaped {
  template <class T>
  using Read = View<const T, Rank>;
  template <class T>
  using Write = View<Element<T>, Rank>;
};

// Plain aliases: with a wrapper class, `auto e = x`, `c ? x : y` and `abs(x)` would go wrong.
template <>
struct Shaped<0> {
  template <class T>
  using Read = const T;
  template <class T>
  using Write = Element<T>&;
};

}  // namespace detail

#if defined(FERRULE_DECLARING)
FERRULE_DECLARE_ROLE(In)
FERRULE_DECLARE_ROLE(Out)
FERRULE_DECLARE_ROLE(InOut)
FERRULE_DECLARE_ROLE(Scratch)
FERRULE_DECLARE_ROLE(Sum)
template <detail::declared::Text D>
using Index =
    detail::declared::Parameter<detail::declared::Bytes<"Index">, int, detail::declared::Bytes<D>>;
#else

/// An argument, read-only.
template <class T, detail::Dims D = "">
using In = typename detail::Shaped<D.rank>::template Read<T>;

/// A result, which starts at zero.
template <class T, detail::Dims D = "">
using Out = typename detail::Shaped<D.rank>::template Write<T>;

/// An argument that is updated in place and returned.
template <class T, detail::Dims D = "">
using InOut = typename detail::Shaped<D.rank>::template Write<T>;

/// Working memory that starts at zero, private to one invocation.
template <class T, detail::Dims D = "">
using Scratch = typename detail::Shaped<D.rank>::template Write<T>;

/// A result that every invocation adds into, with `+=` and `-=`.
template <class T, detail::Dims D = "">
using Sum = detail::SumView<detail::Element<T>, D.rank>;

/// The kernel runs once for each point of this grid.
template <detail::Dims D>
using Index = detail::Point<D.rank>;

#endif

}  // namespace ferrule
