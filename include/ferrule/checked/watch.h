// Follows the accesses of an op to its Out, InOut and Scratch arrays, and fails the call at a
// fault.

#ifndef FERRULE_CHECKED_WATCH_H_
#define FERRULE_CHECKED_WATCH_H_

#include <cstdint>
#include <type_traits>

#include "ferrule/abi.h"
#include "ferrule/checked/findings.h"
#include "ferrule/checked/kind.h"
#include "ferrule/checked/observer.h"
#include "ferrule/checked/shadow.h"
#include "ferrule/glue.h"

namespace ferrule::detail::checked {

/// An op's arrays and its grid, with the extents of one call.
template <class Op, class Params = typename Op::Params>
struct Parameters;

template <class Op, class... Params>
struct Parameters<Op, glue::List<Params...>> {
  static constexpr int kCount = std::extent_v<decltype(Op::kNames)> - 1;

  explicit Parameters(const FerruleCall& call) { (add(Params{}, call.extents), ...); }

  Parameter arrays[kCount + 1];
  Parameter grid;

 private:
  template <class Other>
  void add(Other, const int64_t*) {}

  template <Role R, class T, int Slot, glue::Stride S, class... Extents>
  void add(glue::Array<R, T, Slot, S, Extents...>, const int64_t* extents) {
    using Stored = std::conditional_t<R == Role::sum, Compute<T>, T>;
    arrays[Slot] = Parameter::of<Stored, Extents...>(Op::kNames[Slot], R, extents);
    arrays[Slot].stored_width = sizeof(T);
  }

  template <class... Extents>
  void add(glue::Grid<Extents...>, const int64_t* extents) {
    grid = Parameter::of<char, Extents...>("", Role::in, extents);
  }
};

class Watch {
 public:
  /// What to do with a fault that the op has just made. `stop` does not return.
  using Stop = void (*)();

  Watch(const FerruleCall& call, const Parameter& grid, Shadow* shadows, bool can_repeat, Stop stop)
      : shadows(shadows), call_(call), grid_(grid), can_repeat_(can_repeat), stop_(stop) {}

  /// Safe on several threads, as long as the op's own accesses are.
  FERRULE_UNSEEN void see(const volatile void* address, int64_t bytes, bool writes, bool atomic) {
    for (Shadow* shadow = shadows; shadow != shadows + count; ++shadow) {
      const auto offset = reinterpret_cast<std::uintptr_t>(address) -
                          reinterpret_cast<std::uintptr_t>(shadow->data);
      if (offset >= static_cast<std::uintptr_t>(shadow->bytes)) continue;
      const auto begin = static_cast<int64_t>(offset);
      const int64_t end = bytes < shadow->bytes - begin ? begin + bytes : shadow->bytes;
      for (int64_t from = begin; from < end;) {
        const Finding finding = shadow->access(from, end, writes, atomic ? kNobody : invocation);
        if (finding.fault == Fault::none) return;
        if (judge(*shadow, finding)) return stop_ ? stop_() : void();
        from = (finding.element + 1) * shadow->parameter->width;
      }
    }
  }

  /// Looks for elements of an `Out` that are not written.
  void end_run() {
    for (Shadow* shadow = shadows; shadow != shadows + count; ++shadow) {
      if (shadow->parameter->role != Role::out) continue;
      for (int64_t i = 0; !failed() && (i = shadow->find_poison(i)) < shadow->size; ++i) {
        judge(*shadow, {Fault::never_written, i});
      }
    }
  }

  /// Whether only another run, with other poison, can tell a fault from chance.
  bool take_doubt() {
    suspect_ = nullptr;
    return __atomic_exchange_n(&in_doubt_, false, __ATOMIC_RELAXED) && !failed();
  }

  /// Fails the call. Poison that was read is the likely cause of whatever went wrong after.
  void fail(const char* message) {
    __atomic_store_n(&failed_, true, __ATOMIC_RELAXED);
    const Shadow* const suspect = __atomic_load_n(&suspect_, __ATOMIC_ACQUIRE);
    if (!suspect) return call_.fail(&call_, message);
    Text text = describe({Fault::read_unwritten, suspect_element_}, *suspect->parameter, grid_);
    call_.fail(&call_, (text << "; after that, " << message).c_str());
  }

  bool failed() const { return __atomic_load_n(&failed_, __ATOMIC_RELAXED); }

  Shadow* shadows;
  int count = 0;
  Invocation invocation = kNobody;

 private:
  /// Returns whether the finding is certain, and has failed the call.
  [[gnu::noinline]] bool judge(Shadow& shadow, const Finding& finding) {
    const bool is_read = finding.fault == Fault::read_unwritten;
    const bool is_poison = is_read || finding.fault == Fault::never_written;
    if (is_poison && !shadow.may_strike(finding.element)) return false;
    if (is_poison &&
        !(can_repeat_ ? shadow.strike(finding.element) : shadow.strike_once(finding.element))) {
      if (can_repeat_ && !__atomic_exchange_n(&in_doubt_, true, __ATOMIC_RELAXED) && is_read) {
        suspect_element_ = finding.element;
        __atomic_store_n(&suspect_, &shadow, __ATOMIC_RELEASE);
      }
      return false;
    }
    __atomic_store_n(&failed_, true, __ATOMIC_RELAXED);
    call_.fail(&call_, describe(finding, *shadow.parameter, grid_).c_str());
    return true;
  }

  const FerruleCall& call_;
  const Parameter& grid_;
  bool can_repeat_;
  Stop stop_;
  bool failed_ = false;
  bool in_doubt_ = false;
  Shadow* suspect_ = nullptr;
  int64_t suspect_element_ = 0;
};

}  // namespace ferrule::detail::checked

#endif  // FERRULE_CHECKED_WATCH_H_
