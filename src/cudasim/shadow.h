// Accesses, and what a region remembers of them.

#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <cstdlib>
#include <memory>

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
  bool fit(std::size_t region_bytes, std::size_t offset, std::size_t bytes) {
    // An access may end with the region, in the middle of a cell.
    const std::size_t end = offset + bytes == region_bytes ? 0 : offset + bytes;
    const int shift = std::min(shift_, std::countr_zero(offset | end));
    if (stamps_ && shift == shift_) return true;
    Shadow finer;
    finer.shift_ = shift;
    finer.cells_ = finer.cell(region_bytes) + 1;
    finer.stamps_.reset(static_cast<Stamp*>(std::calloc(kSlots * finer.cells_, sizeof(Stamp))));
    if (!finer.stamps_) return false;
    for (const Slot slot : {kWrite, kAtomic, kOldRead, kNewRead}) {
      for (std::size_t i = 0; stamps_ && i < finer.cells_; ++i) {
        if (const Stamp& old = at(slot, i >> (shift_ - shift)); old.work) finer.at(slot, i) = old;
      }
    }
    *this = std::move(finer);
    return true;
  }

  void clear() { std::fill_n(stamps_.get(), kSlots * cells_, Stamp{}); }
  std::size_t cell(std::size_t offset) const { return offset >> shift_; }
  /// Slot by slot, so that the pages of slots that are never used take no memory.
  Stamp& at(Slot slot, std::size_t cell) { return stamps_[slot * cells_ + cell]; }

 private:
  std::unique_ptr<Stamp[], void (*)(void*)> stamps_{nullptr, std::free};
  std::size_t cells_ = 0;
  int shift_ = 2;
};

}  // namespace ferrule::cudasim
