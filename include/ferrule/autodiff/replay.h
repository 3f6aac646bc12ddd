// A gradient with no tape, for kernels in which each written value depends on only a few loads.
//
// A number carries one tangent for each scalar argument, each Team reduction and each recent load.
// Writing it multiplies those by the cotangent, and adds them to the gradient at once. The kernel
// runs once for its results, and then once for each reduction, the last first. Nearly all tangents
// are constant zeros, which the optimiser removes, so what is left is the code that one would
// write.
//
// That holds only if no load is needed after its slot has been taken by another. Each such check
// calls `prove`. A library in which the optimiser has left the text of its message is never used.

#ifndef FERRULE_AUTODIFF_REPLAY_H_
#define FERRULE_AUTODIFF_REPLAY_H_

#include <cstdint>

#include "ferrule/autodiff/holders.h"

// Inlined early, these let the state be split into registers before the rest is optimised.
#define FERRULE_LAMBDA __attribute__((always_inline))

namespace ferrule::detail::ad {

FERRULE_FORCE_INLINE void prove(bool claim) {
  require(claim, "this gradient needs a tape: load with defines=['FERRULE_ALWAYS_TAPE']", "", 0);
}

template <class F, int... I>
FERRULE_FORCE_INLINE void for_each_index(Sequence<I...>, F f) {
  (f(std::integral_constant<int, I>()), ...);
}

/// Each of `Arrays` has `Ways` slots for its loads. A Team's loop frees them for each iteration.
/// With `Recycle`, so does every write, which suits a plain loop but not a value that outlives one.
template <class Float, int Scalars, int Reductions, int Arrays, int Ways, bool Recycle, bool Check>
struct Slots {
  using F = Float;
  static constexpr int kScalars = Scalars, kReductions = Reductions, kArrays = Arrays, kWays = Ways;
  static constexpr int kHeld = Scalars + Reductions, kCount = kHeld + Arrays * Ways;
  static constexpr int kStamps = Recycle && Arrays > 0 ? Arrays : 1;
  static constexpr bool kRecycle = Recycle, kCheck = Check;
};

inline constexpr std::int64_t kNeverStale = INT64_MAX;

/// The derivative part. A stamp is the time of the oldest load that it depends on.
template <class L, class = Indices<L::kStamps>>
struct Traced;

template <class L, int... I>
struct Traced<L, Sequence<I...>> {
  using Slopes = SparseTangents<typename L::F, Indices<L::kCount>>;

  template <class P>
  FERRULE_FORCE_INLINE static constexpr Traced chain(const P& p, const Traced& a) {
    return {Slopes::chain(p, a.slopes), {a.stamps[I]...}};
  }

  template <class P, class Q>
  FERRULE_FORCE_INLINE static constexpr Traced chain(const P& p, const Traced& a, const Q& q,
                                                     const Traced& b) {
    return {Slopes::chain(p, a.slopes, q, b.slopes), {earlier(a.stamps[I], b.stamps[I])...}};
  }

  FERRULE_FORCE_INLINE static constexpr std::int64_t earlier(std::int64_t a, std::int64_t b) {
    return a < b ? a : b;
  }

  Slopes slopes;
  std::int64_t stamps[sizeof...(I)] = {(static_cast<void>(I), kNeverStale)...};
};

/// What one invocation's runs of the kernel have in common.
template <class L>
struct Totals {
#if defined(FERRULE_FIXED_TAPE)
  static constexpr int kLanes = 1;
#else
  static constexpr int kLanes = L::kReductions > 0 ? cpu::kReductionLanes : 1;
#endif

  FERRULE_FORCE_INLINE typename L::F take(int slot) {
    return cpu::fold<Add<typename L::F>, kLanes>(adjoints[slot]);
  }

  typename L::F adjoints[L::kHeld + 1][kLanes] = {};  // By lane, so that additions vectorise.
  typename L::F results[L::kReductions + 1] = {};
};

enum class Pass { check, results, reduction };

/// One run of the kernel. Its arrays are indexed by constants alone, which keeps them in registers.
template <class L>
class Replay {
 public:
  using F = typename L::F;
  template <class S>
  using Lift = Active<F, Traced<L>, S>;

  FERRULE_FORCE_INLINE Replay(Totals<L>& totals, Pass pass, int reduction = -1)
      : totals_(totals), pass_(pass), wanted_(reduction) {
    copy(loads_, Loads{}, 0);
  }

  FERRULE_FORCE_INLINE SerialTeam<Replay> team() { return SerialTeam<Replay>(this); }
  FERRULE_FORCE_INLINE int reductions() const { return reductions_; }

  FERRULE_FORCE_INLINE static Traced<L> held(int slot) { return {Traced<L>::Slopes::unit(slot)}; }

  /// Gives a slot to the element `offset` of `array`.
  FERRULE_FORCE_INLINE Traced<L> load(int array, F* gradient, std::int64_t offset) {
    Traced<L> loaded;
    for_each_index(Indices<L::kArrays>(), [&](auto a) FERRULE_LAMBDA {
      if (a != array) return;
      constexpr int kStamp = L::kRecycle ? a() : 0;
      Window& window = loads_.windows[a];
      const int way = window.next;
      prove(way < L::kWays);
      if (L::kRecycle && way == 0) ++loads_.stamps[kStamp];
      if (L::kRecycle || in_loop_) loaded.stamps[kStamp] = loads_.stamps[kStamp];
      window.filled = window.next = way + 1;
      window.gradient = gradient;
      for_each_index(Indices<L::kWays>(), [&](auto w) FERRULE_LAMBDA {
        window.offsets[w] = w == way ? offset : window.offsets[w];
        loaded.slopes.seed(L::kHeld + a * L::kWays + w, w == way);
      });
    });
    return loaded;
  }

  FERRULE_FORCE_INLINE void write(const Traced<L>& value, F cotangent) {
    if (pass_ == Pass::results) pull_back(value, cotangent);
    if constexpr (L::kRecycle) {
      for_each_index(Indices<L::kArrays>(),
                     [&](auto a) FERRULE_LAMBDA { loads_.windows[a].next = 0; });
    }
  }

  template <class G>
  FERRULE_FORCE_INLINE static void for_each(Replay* self, std::int64_t count, G& g) {
    if (!self) return PlainLoops::for_each(nullptr, count, g);
    self->by_lanes(count, g);
  }

  template <class G>
  FERRULE_FORCE_INLINE static auto sum(Replay* self, std::int64_t count, G& g) {
    if constexpr (kIsOwn<Term<G>>) {
      if (self->is_wanted()) {
        const F adjoint = self->totals_.take(L::kScalars + self->wanted_);
        self->by_lanes(count, [&](std::int64_t i)
                                  FERRULE_LAMBDA { self->pull_back(g(i).derivative, adjoint); });
      }
      return self->template result<Add<F>>(count, g);
    } else if constexpr (IsActive<Term<G>>) {
      return PlainLoops::sum(nullptr, count, g);
    } else {
      return plainly<Add<Term<G>>>(self, count, g);
    }
  }

  template <bool Larger, class G>
  FERRULE_FORCE_INLINE static auto extreme(Replay* self, std::int64_t count, G& g) {
    if constexpr (kIsOwn<Term<G>>) {
      if (self->is_wanted()) self->template share_among_ties<Larger>(count, g);
      return self->template result<Extreme<Larger, F>>(count, g);
    } else if constexpr (IsActive<Term<G>>) {
      return PlainLoops::extreme<Larger>(nullptr, count, g);
    } else {
      return plainly<Extreme<Larger, Term<G>>>(self, count, g);
    }
  }

  bool writes_once = true;  // To each element of an Out, as far as the check can tell.

 private:
  // No initialisers: they would make a loop, whose index hides the constants from the optimiser.
  struct Window {
    int next, filled;
    F* gradient;
    std::int64_t offsets[L::kWays];
  };
  struct Loads {
    Window windows[L::kArrays > 0 ? L::kArrays : 1];
    std::int64_t stamps[L::kStamps];
  };

  template <class T>
  static constexpr bool kIsOwn = requires {
    requires std::is_same_v<typename T::Derivative, Traced<L>>;
  };

  FERRULE_FORCE_INLINE void pull_back(const Traced<L>& value, F cotangent) {
    for_each_index(Indices<L::kStamps>(),
                   [&](auto s) FERRULE_LAMBDA { prove(value.stamps[s] >= loads_.stamps[s]); });
    for_each_index(Indices<L::kHeld>(), [&](auto slot) FERRULE_LAMBDA {
      totals_.adjoints[slot][lane_] += product(value.slopes.along[slot], cotangent);
    });
    for_each_index(Indices<L::kArrays * L::kWays>(), [&](auto slot) FERRULE_LAMBDA {
      const Window& window = loads_.windows[slot / L::kWays];
      const F term = product(value.slopes.along[L::kHeld + slot], cotangent);
#if defined(FERRULE_FIXED_TAPE)
      if (term == 0) return;  // No optimiser drops an atomic addition.
#endif
      if (slot % L::kWays >= window.filled) return;
      add_to(window.gradient + window.offsets[slot % L::kWays], term);
    });
  }

  /// One of a Team's loops. Each iteration starts afresh from the state before the loop, so the
  /// optimiser has nothing to follow from one to the next, and the last one's loads are stale.
  class Loop {
   public:
    FERRULE_FORCE_INLINE Loop(Replay& replay, std::int64_t count) : replay_(replay), count_(count) {
      copy(before_, replay.loads_, 0);
    }
    FERRULE_FORCE_INLINE ~Loop() { start(count_ > 0 ? count_ : 0, 0, false); }

    template <class G>
    FERRULE_FORCE_INLINE auto operator()(G& g, std::int64_t i, int lane = 0) {
      start(i, lane, true);
      return g(std::int64_t{i});
    }

   private:
    FERRULE_FORCE_INLINE void start(std::int64_t i, int lane, bool inside) {
      copy(replay_.loads_, before_, (i + 1) * kStampsPerIteration);
      replay_.in_loop_ = inside;
      replay_.lane_ = lane;
    }

    // More than any loop that an optimiser would follow to its end.
    static constexpr std::int64_t kStampsPerIteration = 1 << 20;
    Replay& replay_;
    std::int64_t count_;
    Loads before_;
  };

  FERRULE_FORCE_INLINE static void copy(Loads& to, const Loads& from, std::int64_t later) {
    for_each_index(Indices<L::kArrays>(), [&](auto a) FERRULE_LAMBDA {
      to.windows[a].next = L::kRecycle ? 0 : from.windows[a].next;
      to.windows[a].filled = L::kRecycle ? 0 : from.windows[a].filled;
      to.windows[a].gradient = from.windows[a].gradient;
      for_each_index(Indices<L::kWays>(), [&](auto w) FERRULE_LAMBDA {
        to.windows[a].offsets[w] = from.windows[a].offsets[w];
      });
    });
    for_each_index(Indices<L::kStamps>(),
                   [&](auto s) FERRULE_LAMBDA { to.stamps[s] = from.stamps[s] + later; });
  }

  template <class Reduction, class G, class Part>
  FERRULE_FORCE_INLINE auto reduce(std::int64_t count, G& g, Part part) {
    Loop loop(*this, count);
    auto term = [&](std::int64_t i) FERRULE_LAMBDA { return part(loop(g, i)); };
    return cpu::reduce<Reduction>(count, term);
  }

  template <class G>
  FERRULE_FORCE_INLINE void by_lanes(std::int64_t count, G&& g) {
    constexpr int kLanes = Totals<L>::kLanes;
    Loop loop(*this, count);
    const std::int64_t whole = count - count % kLanes;
    for (std::int64_t first = 0; first < whole; first += kLanes) {
      for (int lane = 0; lane < kLanes; ++lane) loop(g, first + lane, lane);
    }
#pragma GCC unroll 1
    for (int lane = 0; lane < count - whole; ++lane) loop(g, whole + lane, lane);
  }

  /// A reduction that has no derivative. `self` is null when the tape runs.
  template <class Reduction, class G>
  FERRULE_FORCE_INLINE static auto plainly(Replay* self, std::int64_t count, G& g) {
    if (!self) return cpu::reduce<Reduction>(count, g);
    return self->template reduce<Reduction>(count, g, [](auto term) { return term; });
  }

  FERRULE_FORCE_INLINE bool is_wanted() const {
    return pass_ == Pass::reduction && reductions_ == wanted_;
  }

  template <class Reduction, class G>
  FERRULE_FORCE_INLINE Term<G> result(std::int64_t count, G& g) {
    const int number = reductions_++;
    prove(number < L::kReductions);
    auto part = [](const Term<G>& term) FERRULE_LAMBDA { return term.value; };
    const F value =
        pass_ == Pass::reduction ? totals_.results[number] : reduce<Reduction>(count, g, part);
    if (pass_ == Pass::results) totals_.results[number] = value;
    return {value, held(L::kScalars + number)};
  }

  template <bool Larger, class G>
  FERRULE_FORCE_INLINE void share_among_ties(std::int64_t count, G& g) {
    const F best = totals_.results[wanted_], adjoint = totals_.take(L::kScalars + wanted_);
    auto is_best = [&](const Term<G>& term) FERRULE_LAMBDA { return term.value == best ? 1 : 0; };
    const int ties = reduce<Add<int>>(count, g, is_best);
    const F share = adjoint / static_cast<F>(ties > 0 ? ties : 1);
    int found = 0;
    by_lanes(count, [&](std::int64_t i) FERRULE_LAMBDA {
      Term<G> term = g(i);
      found += term.value == best;
      pull_back(term.derivative, term.value == best ? share : 0);
    });
    if ((found == ties && ties > 0) || count <= 0) return;

    // The copies of a term may round differently. What was not handed out goes to the best one.
    Loop loop(*this, count);
    std::int64_t place = 0;
    F record = 0;
    for (std::int64_t i = 0; i < count; ++i) {
      const F value = loop(g, i).value;
      if (i == 0 || (Larger ? value > record : value < record)) place = i, record = value;
    }
    auto settle = [&](std::int64_t i)
                      FERRULE_LAMBDA { pull_back(g(i).derivative, adjoint - share * found); };
    loop(settle, place);
  }

  Totals<L>& totals_;
  Pass pass_;
  int wanted_;
  int reductions_ = 0;
  int lane_ = 0;
  bool in_loop_ = false;
  Loads loads_;
};

}  // namespace ferrule::detail::ad

#undef FERRULE_LAMBDA

#endif  // FERRULE_AUTODIFF_REPLAY_H_
