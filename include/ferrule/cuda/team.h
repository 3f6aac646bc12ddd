// On CUDA a Team is a block. `cpu/team.h` documents its calls.

#pragma once

#include <cstdint>

#include "ferrule/config.h"
#include "ferrule/cuda/block.h"
#include "ferrule/reductions.h"
#include "ferrule/view.h"

namespace ferrule::detail::cuda {

inline constexpr int kMaxTiles = 16;

// nvcc also reads a kernel as host code, where it lets no line name a device function.
#if defined(__CUDA_ARCH__)
#define FERRULE_DEVICE_ONLY(...) __VA_ARGS__
#else
#define FERRULE_DEVICE_ONLY(...) __builtin_unreachable()
#endif

/// A view of shared memory, which is free again when the first object goes. Copies share it.
template <class T, int Size>
class Tile : public View<T, 1> {
 public:
  FERRULE_FORCE_INLINE explicit Tile(Teammate* owner)
      : View<T, 1>(memory(owner->tiles++), {{Size}}, "a tile"), owner_(owner) {
    if constexpr (kIsSafe) FERRULE_DEVICE_ONLY(clear_together(this->data(), Size));
  }
  FERRULE_FORCE_INLINE Tile(const Tile& other) : View<T, 1>(other), owner_(nullptr) {}
  Tile(Tile&&) = delete;
  FERRULE_FORCE_INLINE ~Tile() {
    if (owner_) --owner_->tiles;
  }

 private:
  // Tiles that live at the same time have different depths. The depth is a constant after
  // inlining, so the kernel keeps only the memory that it uses.
  template <int Depth = 0>
  FERRULE_FORCE_INLINE static T* memory(int depth) {
    if constexpr (Depth == kMaxTiles) {
      FERRULE_DEVICE_ONLY(fail("a Team can have at most 16 tiles at a time on CUDA"));
    } else {
      if (depth != Depth) return memory<Depth + 1>(depth);
      FERRULE_DEVICE_ONLY(return shared_memory<T, Size, Depth>());
    }
  }

  Teammate* owner_;
};

class Team : public TeamCalls<Team> {
 public:
  FERRULE_FORCE_INLINE explicit Team(Teammate* self) : self_(self) {}

  template <class F>
  FERRULE_FORCE_INLINE void for_each(std::int64_t count, F&& f) const {
    share(count, f);
    sync();
  }

  FERRULE_FORCE_INLINE void sync() const {
    refuse_nesting();
    FERRULE_DEVICE_ONLY(barrier());
  }

  template <class T, int Size>
  FERRULE_FORCE_INLINE Tile<T, Size> tile() const {
    static_assert(Size > 0, "a tile needs at least one element");
    static_assert(sizeof(T) * Size <= (48 << 10),
                  "on CUDA the tiles of a kernel hold at most 48 KiB: use Scratch");
    refuse_nesting();
    return Tile<T, Size>(self_);
  }

 private:
  friend TeamCalls;

  FERRULE_FORCE_INLINE void refuse_nesting() const {
    if (self_->in_lambda) {
      FERRULE_DEVICE_ONLY(fail("a Team is used inside the lambda of one of its own calls"));
    }
  }

  template <class F>
  FERRULE_FORCE_INLINE void share(std::int64_t count, F&& f) const {
    // The lambda may overwrite what slower threads have yet to read:
    // `T first = x(0); team.for_each(n, [&](int64_t i) { x(i) -= first; });`.
    sync();
    self_->in_lambda = true;
    std::int64_t i = 0, step = 1;
    FERRULE_DEVICE_ONLY(i = threadIdx.x, step = blockDim.x);
    // Four at a time with no test between them, so that their loads are in flight together.
    for (; i + 3 * step < count; i += 4 * step) {
      for (int k = 0; k < 4; ++k) f(i + k * step);
    }
    for (; i < count; i += step) f(std::int64_t{i});
    self_->in_lambda = false;
  }

  template <class Reduction, class F>
  FERRULE_FORCE_INLINE auto reduce(std::int64_t count, F& f) const {
    using Value = typename Reduction::Value;
    Value part = Reduction::identity();
    share(count,
          [&](std::int64_t i) { part = Reduction::combine(part, Value(f(std::int64_t{i}))); });
    FERRULE_DEVICE_ONLY(part = reduce_block<Reduction>(part, blockDim.x));
    return part;
  }

  Teammate* self_;
};

#undef FERRULE_DEVICE_ONLY

}  // namespace ferrule::detail::cuda
