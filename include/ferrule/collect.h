// Max, Min and List: results that all invocations contribute to, in parallel.
//
// Each is made of sums, which python/ferrule/_ops/collecting.py fills in several runs of the
// kernel.

#pragma once

#include <cstdint>
#include <limits>

#include "ferrule/ferrule.h"

namespace ferrule {
namespace detail {

template <class T>
using OrderedBits = std::conditional_t<sizeof(T) == 8, std::uint64_t, std::uint32_t>;

/// Grows towards the extreme. It is zero for the value to start from, and largest for a NaN.
template <bool IsMax, class T>
FERRULE_FORCE_INLINE OrderedBits<T> ordered_bits(T value) {
  using Bits = OrderedBits<T>;
  using Limits = std::numeric_limits<T>;
  static_assert(Limits::is_specialized, "a Max or a Min takes real numbers");
  if constexpr (std::is_integral_v<T>) {
    return IsMax ? Bits(value) - Bits(Limits::min()) : Bits(Limits::max()) - Bits(value);
  } else {
    constexpr Bits kSign = ~(~Bits() >> 1), kLowest = (Bits(1) << (Limits::digits - 1)) - 1;
    const Bits raw = value == 0 ? 0 : bit_cast<Bits>(IsMax ? value : -value);
    return (raw >= kSign ? ~raw : raw + kSign) - kLowest;
  }
}

/// The first run raises `bits`. For a derivative, the kernel runs `again`: it then counts there the
/// values that equal the `best`, and adds them to `total`.
template <class T, int Rank, bool IsMax>
struct Extremes : Subscripts<Extremes<T, Rank, IsMax>, Rank, Extremes<T, 0, IsMax>> {
  SumView<OrderedBits<T>, Rank> bits;
  View<const OrderedBits<T>, Rank> best;
  SumView<T, Rank> total;
  bool again;

  FERRULE_FORCE_INLINE std::int64_t size() const { return bits.size(); }
  FERRULE_FORCE_INLINE std::int64_t shape(int axis) const { return bits.shape(axis); }

  FERRULE_FORCE_INLINE Extremes<T, 0, IsMax> element(const Point<Rank>& at, SourceLine) const {
    if (again) return {bits(at), best(at), total(at), true};
    return {bits(at), 0, SumView<T, 0>(first_element(total)), false};
  }

  FERRULE_FORCE_INLINE Extremes<T, Rank - 1, IsMax> row(FirstIndex index) const {
    if (again) return {{}, bits[index], best[index], total[index], true};
    return {{}, bits[index], {nullptr, {}}, {first_element(total), {}, ""}, false};
  }
};

template <class T, bool IsMax>
struct Extremes<T, 0, IsMax> {
  SumView<OrderedBits<T>, 0> bits;
  OrderedBits<T> best;
  SumView<T, 0> total;
  bool again;

  FERRULE_FORCE_INLINE void update(T value) const {
    const OrderedBits<T> own = ordered_bits<IsMax>(value);
    if (!again) return bits.raise(own);
    if (own == best) bits += 1, total += value;
  }
};

/// Numbers the pushes. A first run counts those of each invocation, so that later runs can start
/// `next` where the invocations before it end.
struct Pushes {
  std::int32_t& next;
  std::int32_t end;   // Inverted, where `next` must end. It is zero in the first run.
  std::int32_t from;  // One more than the first number that this run records, or zero for none.

  /// Counts a push, and gives its place among those that are recorded, or a negative number.
  FERRULE_FORCE_INLINE std::int32_t take() const {
    require(next >= 0 && next < INT32_MAX, "a List takes fewer than 2^31 pushes");
    ++next;
    return from > 0 ? next - from : -1;
  }

  FERRULE_FORCE_INLINE void finish() const {
    require(end == 0 || next == ~end,
            "a kernel runs twice for a List, and must push alike each time: take random numbers "
            "from a Key, and keep no state");
  }
};

template <class T, int Rank>
struct Lists {
  SumView<T, 1> items;
  Pushes pushes;

  FERRULE_FORCE_INLINE void push(const T& item) const {
    if (const int slot = pushes.take(); slot >= 0 && slot < items.size()) items[slot] += item;
  }
};

/// Runs between the first and the last record each push's bin. From those comes `order`: for each
/// slot of each bin, `INT32_MAX` less the number of the push that fills it, or else zero.
template <class T>
struct Lists<T, 2> {
  SumView<T, 2> items;
  Pushes pushes;
  SumView<std::int32_t, 1> bins;
  View<const std::int32_t, 2> order;

  struct Bin {
    const Lists all;
    std::int64_t bin;

    FERRULE_FORCE_INLINE void push(const T& item) const {
      const auto row = all.items[bin];
      const std::int32_t own = INT32_MAX - all.pushes.next, place = all.pushes.take();
      if (place >= 0 && place < all.bins.size()) all.bins[place] += bin + 1;
      if (row.size() == 0 || all.order(bin, 0) < own) return;
      std::int64_t slot = 0;
      for (std::int64_t left = row.size(); left > 1; left -= left / 2)
        slot += all.order(bin, slot + left / 2) >= own ? left / 2 : 0;
      if (all.order(bin, slot) == own) row[slot] += item;
    }
  };

  FERRULE_FORCE_INLINE Bin operator[](FirstIndex bin) const { return {*this, bin.value}; }
  FERRULE_FORCE_INLINE std::int64_t shape(int axis) const { return items.shape(axis); }
};

}  // namespace detail

#if defined(FERRULE_DECLARING)
FERRULE_DECLARE_ROLE(Max)
FERRULE_DECLARE_ROLE(Min)
FERRULE_DECLARE_ROLE(List)
#else

/// A result that keeps the largest value of each `top(i).update(value)`.
template <class T, detail::Dims D = "">
using Max = detail::Extremes<detail::Compute<T>, D.rank, true>;

template <class T, detail::Dims D = "">
using Min = detail::Extremes<detail::Compute<T>, D.rank, false>;

/// A result that keeps each `kept.push(item)` or `cells[bin].push(item)`, in the invocations'
/// order.
template <class T, detail::Dims D>
using List = detail::Lists<detail::Element<T>, D.rank>;

#endif

}  // namespace ferrule
