// What a kernel's parameters are in a replay, and the order of its passes.
//
// An Out can only be assigned to. A kernel that does more, or takes an address, does not compile,
// and so gets the tape.

#ifndef FERRULE_AUTODIFF_REPLAYED_H_
#define FERRULE_AUTODIFF_REPLAYED_H_

#include <cstdint>

#include "ferrule/autodiff/replay.h"
#include "ferrule/autodiff/taped.h"

namespace ferrule::detail::ad {

template <class L, class Stamps>
struct Sink<Traced<L, Stamps>> {
  template <class T>
  FERRULE_FORCE_INLINE void add(std::int64_t offset, int sign, const T& term) const {
    replay->write(term.derivative, sign * cotangent[offset]);
  }

  Replay<L>* replay;
  const typename L::F* cotangent;
};

/// Evidence that no element of an Out is overwritten, which would count its cotangent twice.
struct Writes {
  std::int64_t count = 0, last = -1;
  bool ascend = true;
};

template <class T>
class Store {
 public:
  FERRULE_FORCE_INLINE Store(const Sink<typename T::Derivative>& sink, std::int64_t offset)
      : sink_(sink), offset_(offset) {}
  Store(const Store&) = delete;
  void operator=(const Store&) = delete;

  FERRULE_FORCE_INLINE void operator=(const T& value) && { sink_.add(offset_, 1, value); }

 private:
  Sink<typename T::Derivative> sink_;
  std::int64_t offset_;
};

}  // namespace ferrule::detail::ad

namespace ferrule::detail {

template <class F, class L, class Stamps, class S, int Rank>
class View<const ad::Active<F, ad::Traced<L, Stamps>, S>, Rank> : public ad::GuardedShape<Rank> {
 public:
  template <class P>
  FERRULE_FORCE_INLINE View(ad::Replay<L>& replay, const P& port)
      : ad::GuardedShape<Rank>(port.extents, port.name),
        replay_(&replay),
        array_(P::kFirst),
        values_(port.values),
        gradient_(port.total) {}

  template <class... I>
  FERRULE_FORCE_INLINE const ad::Active<F, ad::Traced<L>, S> operator()(const I&... index) const {
    const std::int64_t offset = this->template locate<L::kCheck>(index...);
    return {values_[offset], replay_->load(array_, gradient_, offset)};
  }

  template <class I>
  FERRULE_FORCE_INLINE decltype(auto) operator[](const I& index) const {
    return (*this)(index);
  }

 private:
  ad::Replay<L>* replay_;
  int array_;
  const F* values_;
  F* gradient_;
};

template <class F, class L, class Stamps, class S, int Rank>
class View<ad::Active<F, ad::Traced<L, Stamps>, S>, Rank> : public ad::GuardedShape<Rank> {
 public:
  template <class P>
  FERRULE_FORCE_INLINE View(ad::Replay<L>& replay, const P& port, ad::Writes& writes)
      : ad::GuardedShape<Rank>(port.extents, port.name),
        sink_{&replay, port.cotangent},
        writes_(&writes) {}

  template <class... I>
  FERRULE_FORCE_INLINE ad::Store<ad::Active<F, ad::Traced<L>, S>> operator()(
      const I&... index) const {
    const std::int64_t offset = this->template locate<false>(index...);
    ++writes_->count;
    writes_->ascend &= writes_->count == 1 || offset > writes_->last;
    writes_->last = offset;
    return {sink_, offset};
  }

  template <class I>
  FERRULE_FORCE_INLINE auto operator[](const I& index) const {
    return (*this)(index);
  }

 private:
  ad::Sink<ad::Traced<L>> sink_;
  ad::Writes* writes_;
};

}  // namespace ferrule::detail

namespace ferrule::detail::ad {

/// `Sparse` is as for the tape.
template <class L, bool Sparse>
struct Replayed : Replay<L> {
  using Replay<L>::Replay;
};

template <class L, bool Sparse, class Specification>
struct Holder<Replayed<L, Sparse>, Port<Specification, typename L::F>> {
  using P = Port<Specification, typename L::F>;
  using T = typename Replay<L>::template Lift<typename P::Declared>;

  FERRULE_FORCE_INLINE Holder(Replay<L>& running, const P& given) : replay(running), port(given) {}

  FERRULE_FORCE_INLINE decltype(auto) argument() {
    if constexpr (P::kRole == Role::sum) {
      return sum_of<T, P::kRank>({&replay, port.cotangent}, port.extents, port.name);
    } else if constexpr (P::kRank == 0) {
      if constexpr (P::kRole == Role::in || P::kRole == Role::inout) {
        scalar = {*port.values, Replay<L>::held(P::kFirst)};
      }
      return (scalar);
    } else if constexpr (P::kRole == Role::in) {
      return View<const T, P::kRank>(replay, port);
    } else {
      static_assert(P::kRole == Role::out);
      return View<T, P::kRank>(replay, port, writes);
    }
  }

  FERRULE_FORCE_INLINE void seed() const {
    if constexpr (P::kRank == 0 && (P::kRole == Role::out || P::kRole == Role::inout)) {
      replay.write(scalar.derivative, *port.cotangent);
    } else if constexpr (P::kRole == Role::out) {
      // Every element is written, so as many writes as elements means one each.
      replay.writes_once &= Sparse ? writes.ascend : writes.count == port.size();
    }
  }

  Replay<L>& replay;
  const P& port;
  T scalar;
  Writes writes;
};

template <class P>
inline constexpr bool kIsOutArray = requires {
  requires P::kRole == Role::out&& P::kRank > 0;
};

template <class L, class P>
FERRULE_FORCE_INLINE void store_scalar_gradient(Totals<L>& totals, const P& port) {
  if constexpr (requires { requires P::kRank == 0 && P::kFirst >= 0; }) {
    add_to(port.total, totals.take(P::kFirst));
  }
}

template <class Kernel, class L, bool Sparse, class... Ports>
FERRULE_FORCE_INLINE void by_replay([[maybe_unused]] TapeMemory memory, const Ports&... ports) {
  Totals<L> totals;
  if constexpr ((kIsOutArray<Ports> || ...)) {
    Replayed<L, Sparse> check(totals, Pass::check);
    run_kernel<Kernel>(check, ports...);
    if (!check.writes_once) {
      return by_tape<Kernel, typename L::F, Sparse, SerialTeam<Replay<L>>>(memory, ports...);
    }
  }
  Replayed<L, Sparse> results(totals, Pass::results);
  run_kernel<Kernel>(results, ports...);
  if constexpr (L::kReductions > 0) {
#pragma GCC unroll 1
    for (int number = results.reductions() - 1; number >= 0; --number) {
      Replayed<L, Sparse> reduction(totals, Pass::reduction, number);
      run_kernel<Kernel>(reduction, ports...);
    }
  }
  (store_scalar_gradient(totals, ports), ...);
}

}  // namespace ferrule::detail::ad

#endif  // FERRULE_AUTODIFF_REPLAYED_H_
