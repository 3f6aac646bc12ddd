// Finds accesses to one location that nothing orders: between threads, blocks or streams.

#pragma once

#include <cstdlib>
#include <memory>

#include "cudasim/streams.h"

namespace ferrule::cudasim {

struct Access {
  const char* address;
  std::size_t bytes;
  bool reads, writes;
  enum class Mode : std::uint8_t { kPlain, kVolatile, kAtomic, kLock } mode = Mode::kPlain;
  /// Null for a copy or fill.
  const void* code = nullptr;

  const char* verb() const {
    return reads && writes ? " updates " : writes ? " writes " : " reads ";
  }
};

/// Who made an access, and when. All zero for none.
struct Stamp {
  std::uint32_t work, block, time;
  /// From the kernel's body.
  std::int32_t code;
  std::uint16_t thread;
  Access::Mode mode;
};

/// The latest accesses to each cell of a region. A cell is four bytes until something narrower
/// is accessed.
class Shadow {
 public:
  /// Two reads are enough: a write races with the oldest unordered read or with the newest.
  enum Slot { kWrite, kAtomic, kOldRead, kNewRead, kSlots };

  /// Makes cells fine enough for an access. False if there is no memory.
  bool fit(std::size_t region_bytes, std::size_t offset, std::size_t bytes);
  void clear() { std::fill_n(stamps_.get(), kSlots * cells_, Stamp{}); }
  std::size_t cell(std::size_t offset) const { return offset >> shift_; }
  /// Slot by slot, so that the pages of slots that are never used take no memory.
  Stamp& at(Slot slot, std::size_t cell) { return stamps_[slot * cells_ + cell]; }

 private:
  std::unique_ptr<Stamp[], void (*)(void*)> stamps_{nullptr, std::free};
  std::size_t cells_ = 0;
  int shift_ = 2;
};

namespace races {

void begin(const Work& work, const Kernel* kernel);
void end();

/// Checks an access by the running work, and records it. Returns whether any of it had been
/// written before.
bool record(Region& region, const Access& access);
/// The work that a host access could race with, or 0.
std::uint32_t pending_work(Region& region, const Access& access);

void on_block();
void on_barrier();
void on_warp_sync(int warp, unsigned lanes);
void on_fence();
/// The running thread's last write has been made.
void settle();

}  // namespace races
}  // namespace ferrule::cudasim
