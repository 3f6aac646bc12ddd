// A gradient by the tape, which is right for every kernel.
//
// An array's elements become numbers on the tape only as the kernel touches them, so an invocation
// that reads three elements of a large table pays for three.

#ifndef FERRULE_AUTODIFF_TAPED_H_
#define FERRULE_AUTODIFF_TAPED_H_

#include <cstdint>

#include "ferrule/autodiff/holders.h"
#include "ferrule/autodiff/tape.h"

namespace ferrule::detail::ad {

/// One invocation's copy of an array of `T`.
template <class T>
class Cells {
 public:
  using V = typename T::Value;

  /// `values` and `gradient` may be null.
  FERRULE_FORCE_INLINE Cells(Tape<V>& tape, std::int64_t size, const V* values, Plain<V>* gradient)
      : tape_(&tape), size_(size), values_(values), gradient_(gradient) {}
  Cells(const Cells&) = delete;

  /// The element as it was before the kernel ran.
  FERRULE_FORCE_INLINE T load(std::int64_t offset) const {
    if (!values_) return {};
    return {values_[offset], {tape_, gradient_ ? tape_->record_load(gradient_ + offset) : nullptr}};
  }

  FERRULE_FORCE_INLINE bool is_as_loaded(std::int64_t offset, const T& cell) const {
    const Node<V>* const node = cell.derivative.node;
    return node && !node->first && node->gradient == gradient_ + offset;
  }

  /// Copies the whole array, for a kernel that takes its address or writes all of it.
  FERRULE_HOST_DEVICE __attribute__((noinline)) T* all() {
    if (all_) return all_;
    T* const copy = tape_->template allocate<T>(size_);
    for (std::int64_t i = 0; i < size_; ++i) copy[i] = load(i);
    for_each([&](std::int64_t offset, const T& cell) { copy[offset] = cell; });
    return all_ = copy;
  }

  /// Copies one element, the first time that it is asked for.
  FERRULE_HOST_DEVICE __attribute__((noinline)) T& one(std::int64_t offset) {
    if (all_) return all_[offset];
    if (2 * count_ >= capacity_) enlarge();
    Entry& entry = find(offset);
    if (!entry.cell) {
      entry = {offset, tape_->template allocate<T>(1)};
      *entry.cell = load(offset);
      ++count_;
    }
    return *entry.cell;
  }

  /// Calls `visit(offset, cell)` for each element that was copied.
  template <class Visit>
  FERRULE_FORCE_INLINE void for_each(Visit visit) const {
    for (std::int64_t i = 0; i < (all_ ? size_ : capacity_); ++i) {
      if (all_) {
        visit(i, all_[i]);
      } else if (table_[i].cell) {
        visit(table_[i].offset, *table_[i].cell);
      }
    }
  }

 private:
  struct Entry {
    std::int64_t offset;
    T* cell;
  };

  FERRULE_FORCE_INLINE Entry& find(std::int64_t offset) const {
    for (std::uint64_t at = offset * 0x9e3779b97f4a7c15u >> 24;; ++at) {
      Entry& entry = table_[at & (capacity_ - 1)];
      if (!entry.cell || entry.offset == offset) return entry;
    }
  }

  FERRULE_FORCE_INLINE void enlarge() {
    const Entry* const old = table_;
    const std::int64_t old_capacity = capacity_;
    capacity_ = capacity_ ? 4 * capacity_ : 2;
    table_ = tape_->template allocate<Entry>(capacity_);
    for (std::int64_t i = 0; i < capacity_; ++i) table_[i].cell = nullptr;
    for (std::int64_t i = 0; i < old_capacity; ++i) {
      if (old[i].cell) find(old[i].offset) = old[i];
    }
  }

  Tape<V>* tape_;
  std::int64_t size_;
  const V* values_;
  Plain<V>* gradient_;
  T* all_ = nullptr;
  Entry* table_ = nullptr;
  std::int64_t capacity_ = 0, count_ = 0;
};

// A kernel that takes the address of an element may step from it to the next. That must not compile
// while elements lie apart; the kernel is then built again with whole arrays. An In gives values,
// which have no address. The rest is ruled out here.
#if defined(FERRULE_NO_ADDRESSES)
template <class V, class S>
void operator&(const Active<V, Recorded<V>, S>&) = delete;
#endif
#if defined(__clang__)
#pragma clang diagnostic error "-Wreturn-stack-address"
#elif !defined(__NVCC__)
#pragma GCC diagnostic error "-Wreturn-local-addr"
#endif

#if defined(FERRULE_WHOLE_ARRAYS)
inline constexpr bool kWholeArrays = true;
#else
inline constexpr bool kWholeArrays = false;
#endif

/// `Element` is const for an In. `data_` is null until every element has been copied.
template <class Element, int Rank>
class TapedView : public GuardedShape<Rank> {
 public:
  using T = std::remove_const_t<Element>;

  FERRULE_FORCE_INLINE TapedView(T* data, const Point<Rank>& extents, const char* name = "a tile",
                                 Cells<T>* cells = nullptr, bool written = true)
      : GuardedShape<Rank>(extents, name), data_(data), cells_(cells), written_(written) {}

  template <class Other>
  requires std::is_same_v<const Other, Element> FERRULE_FORCE_INLINE
  TapedView(const TapedView<Other, Rank>& other)
      : GuardedShape<Rank>(other),
        data_(other.data_),
        cells_(other.cells_),
        written_(other.written_) {}

  template <class... I>
  FERRULE_FORCE_INLINE
      std::conditional_t<std::is_const_v<Element> && !kWholeArrays, const T, Element&>
      operator()(const I&... index) const {
    const std::int64_t offset = this->template locate<true>(index...);
    if (data_) return data_[offset];
    if constexpr (std::is_const_v<Element> && !kWholeArrays) {
      if (!written_) return cells_->load(offset);
    }
    return cells_->one(offset);
  }

  template <class I>
  FERRULE_FORCE_INLINE decltype(auto) operator[](const I& index) const {
    return (*this)(index);
  }

  FERRULE_FORCE_INLINE Element* data() const { return data_ ? data_ : cells_->all(); }

 private:
  template <class, int>
  friend class TapedView;

  T* data_;
  Cells<T>* cells_;
  bool written_;
};

template <class V>
struct Sink<Recorded<V>> {
  template <class T>
  FERRULE_FORCE_INLINE void add(std::int64_t offset, int sign, const T& term) const {
    term.derivative.seed(sign * cotangent[offset]);
  }

  const Plain<V>* cotangent;
};

/// `Sparse` says that invocations share their member's arrays, as the points of an Index do.
template <class V, bool Sparse, class Team>
struct Taped {
  template <class S>
  using Lift = Active<V, Recorded<V>, S>;

  FERRULE_FORCE_INLINE Team team() const { return {}; }

  Tape<V> tape;
};

template <class V, bool Sparse, class Team, class Specification>
struct Holder<Taped<V, Sparse, Team>, Port<Specification, V>> {
  using P = Port<Specification, V>;
  using T = Active<V, Recorded<V>, typename P::Declared>;
  static constexpr bool kWritten = P::kRole != Role::in;
  static constexpr bool kWhole = kWholeArrays || P::kRole == Role::scratch || (kWritten && !Sparse);

  FERRULE_FORCE_INLINE Holder(Taped<V, Sparse, Team>& method, const P& given)
      : port(given), cells(method.tape, port.size(), port.values, port.total) {}

  FERRULE_FORCE_INLINE decltype(auto) argument() {
    if constexpr (P::kRole == Role::sum) {
      return sum_of<T, P::kRank>({port.cotangent}, port.extents, port.name);
    } else if constexpr (P::kRank == 0) {
      return scalar = cells.load(0);
    } else {
      return View<std::conditional_t<kWritten, T, const T>, P::kRank>(
          kWhole ? cells.all() : nullptr, port.extents, port.name, &cells, kWritten);
    }
  }

  FERRULE_FORCE_INLINE void seed() const {
    if constexpr (P::kRole != Role::out && P::kRole != Role::inout) {
      return;
    } else if constexpr (P::kRank == 0) {
      seed(0, scalar);
    } else {
      cells.for_each([&](std::int64_t offset, const T& cell) { seed(offset, cell); });
    }
  }

  // Of an InOut that points share, only the writer takes an element's cotangent. What is left in
  // the buffer belongs to the elements that nobody wrote, and is added to the gradient afterwards.
  FERRULE_FORCE_INLINE void seed(std::int64_t offset, const T& cell) const {
    constexpr bool kLeaves = Sparse && P::kRole == Role::inout && P::kFirst >= 0;
    if (kLeaves && cells.is_as_loaded(offset, cell)) return;
    if (cell.derivative.node) cell.derivative.seed(port.cotangent[offset]);
    if constexpr (kLeaves) port.cotangent[offset] = 0;
  }

  P port;
  Cells<T> cells;
  T scalar;
};

#if defined(FERRULE_FIXED_TAPE)
using TapeMemory = Scratch<std::uint64_t, "words">;
#else
using TapeMemory = None;
#endif

// Not inlined: it never vectorises, and a faster method that falls back to it must stay small.
template <class Kernel, class V, bool Sparse, class Team, class... Ports>
FERRULE_HOST_DEVICE __attribute__((noinline)) void by_tape([[maybe_unused]] TapeMemory memory,
                                                           Ports... ports) {
#if defined(FERRULE_FIXED_TAPE)
  Taped<V, Sparse, Team> method{{memory.data(), 8 * memory.size()}};
#else
  alignas(16) unsigned char start[16 << 10];
  Taped<V, Sparse, Team> method{{start, sizeof start}};
#endif
  run_kernel<Kernel>(method, ports...);
  method.tape.sweep();
}

}  // namespace ferrule::detail::ad

namespace ferrule::detail {

template <class V, class S, int Rank>
class View<ad::Active<V, ad::Recorded<V>, S>, Rank>
    : public ad::TapedView<ad::Active<V, ad::Recorded<V>, S>, Rank> {
  using View::TapedView::TapedView;
};

template <class V, class S, int Rank>
class View<const ad::Active<V, ad::Recorded<V>, S>, Rank>
    : public ad::TapedView<const ad::Active<V, ad::Recorded<V>, S>, Rank> {
  using View::TapedView::TapedView;
};

}  // namespace ferrule::detail

#endif  // FERRULE_AUTODIFF_TAPED_H_
