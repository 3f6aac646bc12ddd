// A Sum of a function or an effect, which any thread may add to.
//
// The calling thread adds into the array itself. Each further part of a `parallel_for` has a
// private copy, and the copies are added in order, so the bits repeat. Threads that the user's code
// started share one more copy, with atomics.

#pragma once

#include <cstdint>
#include <utility>

#include "ferrule/abi.h"
#include "ferrule/reductions.h"

namespace ferrule::detail::cpu {

inline constexpr int kMaxParts = 64;

/// Which part of a function's work a thread is doing. That decides where it adds.
struct Lane {
  const FerruleCall* call;  // Null on a thread that the user's code started.
  int part;                 // Zero outside `parallel_for`.
  bool in_loop;
};

inline thread_local Lane this_lane{};

class LaneScope {
 public:
  explicit LaneScope(const Lane& lane) : outer_(std::exchange(this_lane, lane)) {}
  LaneScope(const LaneScope&) = delete;
  LaneScope& operator=(const LaneScope&) = delete;
  ~LaneScope() { this_lane = outer_; }

 private:
  Lane outer_;
};

template <bool Raises, class Value>
void add_atomically(Value* sum, Value term) {
  if constexpr (kIsComplex<Value>) {
    auto* const parts = reinterpret_cast<typename Value::value_type*>(sum);
    add_atomically<false>(parts, term.real());
    add_atomically<false>(parts + 1, term.imag());
  } else {
    Value old, total;
    __atomic_load(sum, &old, __ATOMIC_RELAXED);
    do {
      total = Combining<Raises, Value>::combine(old, term);
    } while (
        !__atomic_compare_exchange(sum, &old, &total, true, __ATOMIC_RELAXED, __ATOMIC_RELAXED));
  }
}

template <class Value>
class SharedSum {
 public:
  SharedSum(const FerruleCall& call, std::int64_t size, bool raises)
      : call_(&call), size_(size), raises_(raises) {}
  SharedSum(const SharedSum&) = delete;
  SharedSum& operator=(const SharedSum&) = delete;
  ~SharedSum() { merge(); }

  /// Makes `array` the one that is added to, while no other thread is at work.
  void select(Value* array) {
    if (array != array_) merge();
    array_ = array;
  }

  template <bool Raises>
  void add(std::int64_t offset, Value term) {
    const Lane& lane = this_lane;
    if (lane.call != call_) return add_atomically<Raises>(copy(kForeign) + offset, term);
    Value& sum = (lane.part == 0 ? array_ : copy(lane.part))[offset];
    sum = Combining<Raises, Value>::combine(sum, term);
  }

 private:
  static constexpr int kForeign = 0;  // Part 0 needs no copy, which leaves its place free.
  static constexpr int kPadding = 128 / sizeof(Value);  // Keeps copies off each other's lines.

  Value* copy(int part) {
    Value* const known = __atomic_load_n(&copies_[part], __ATOMIC_ACQUIRE);
    return known ? known : make_copy(part);
  }

  [[gnu::noinline]] Value* make_copy(int part) {
    Value *known = nullptr, *const fresh = new Value[size_ + kPadding]();
    __atomic_store_n(&has_copies_, true, __ATOMIC_RELAXED);
    if (__atomic_compare_exchange_n(&copies_[part], &known, fresh, false, __ATOMIC_ACQ_REL,
                                    __ATOMIC_ACQUIRE)) {
      return fresh;
    }
    delete[] fresh;
    return known;
  }

  void merge() {
    if (!has_copies_) return;
    for (Value*& copy : copies_) {
      for (std::int64_t i = 0; copy && i < size_; ++i) {
        using Raising = Combining<std::is_unsigned_v<Value>, Value>;
        array_[i] = raises_ ? Raising::combine(array_[i], copy[i]) : array_[i] + copy[i];
      }
      delete[] copy;
      copy = nullptr;
    }
    has_copies_ = false;
  }

  const FerruleCall* call_;
  std::int64_t size_;
  bool raises_, has_copies_ = false;
  Value* array_ = nullptr;
  Value* copies_[kMaxParts] = {};
};

template <class Value>
struct SharedSumPointer {
  SharedSum<Value>* sum;
  std::int64_t offset;

  SharedSumPointer operator+(std::int64_t more) const { return {sum, offset + more}; }

  template <bool Raises>
  void take(Value term) const {
    sum->template add<Raises>(offset, term);
  }
};

}  // namespace ferrule::detail::cpu
