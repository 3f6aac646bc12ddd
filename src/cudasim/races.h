// Finds accesses to one location that nothing orders: between threads, blocks or streams.
//
// Barriers and warp operations order exactly the threads that take part. Fences with atomics are
// followed coarsely, without matching locations, which may hide a race but never invents one.
// Three idioms that race on paper are accepted: a write of the value that is already there, a read
// that only prepares an atomic, and volatile accesses.

#pragma once

#include <array>
#include <bitset>
#include <cstring>
#include <map>
#include <optional>
#include <set>
#include <unordered_map>

#include "cudasim/grid.h"
#include "cudasim/memory.h"
#include "cudasim/streams.h"

namespace ferrule::cudasim {

struct Race {
  const Region* region;
  Access access;
  Stamp now, earlier;
  bool earlier_writes;
};

/// The times before which a block's accesses, and each of its warps', were released by a fence.
struct Released {
  std::uint32_t block;
  std::array<std::uint32_t, 32> warps;
};

/// Of one piece of work, for as long as it runs.
class Races {
 public:
  Races(const Work& work, const Kernel* kernel) : work(work), kernel(kernel) {}

  ~Races() {
    for (const auto& [code, race] : reads_) {
      if (!peeks_.contains(code)) report_race(race);
    }
  }

  /// Checks an access by the work, and records it. Returns whether any of it had been written
  /// before.
  bool record(Region& region, const Access& access) {
    const std::size_t offset = region.offset(access.address);
    Shadow& shadow = region.shadow;
    if (!shadow.fit(region.bytes, offset, access.bytes)) {
      report({"unchecked", "there is no memory to follow the accesses to " + region.name});
      return true;
    }
    Stamp now{work.id, 0, time_, 0, 0, access.mode};
    if (kernel) {
      now.block = running.block;
      now.thread = progress.thread;
      now.code = static_cast<std::int32_t>(static_cast<const char*>(access.code) - code_base());
      if (access.writes) settle();
      if (access.mode != Mode::kPlain) synchronise(region, access);
    }
    bool written = false;
    const std::size_t last = shadow.cell(offset + access.bytes - 1);
    for (std::size_t cell = shadow.cell(offset); cell <= last; ++cell) {
      Stamp& write = shadow.at(Shadow::kWrite, cell);
      Stamp& atomic = shadow.at(Shadow::kAtomic, cell);
      Stamp& old_read = shadow.at(Shadow::kOldRead, cell);
      Stamp& new_read = shadow.at(Shadow::kNewRead, cell);
      written |= write.work || atomic.work;
      check(region, access, now, write, true);
      check(region, access, now, atomic, true);
      if (!access.writes) {
        (precedes(old_read, now) ? old_read : new_read) = now;
        continue;
      }
      for (const Stamp& read : {old_read, new_read}) {
        if (now.mode >= Mode::kAtomic && is_own(read, now) && read.time >= barrier_time_) {
          peeks_.insert(read.code);
        }
        check(region, access, now, read, false);
      }
      if (now.mode == Mode::kPlain) {
        write = now;
      } else if (precedes(atomic, now)) {
        atomic = now;
      }
    }
    return written;
  }

  void on_block() {
    barrier_time_ = ++time_;
    fenced_ = false;
    acquired_.reset();
  }

  void on_barrier() {
    barrier_time_ = ++time_;
    if (acquired_.any()) acquired_.set();
  }

  void on_warp_sync(int warp, unsigned lanes) {
    lane_times_.resize(1024);
    ++time_;
    std::array<std::uint32_t, 32> joined{};
    bool acquired = false;
    for_lanes(lanes, [&](int lane) {
      const auto& known = lane_times_[32 * warp + lane];
      std::ranges::transform(joined, known, joined.begin(), std::ranges::max);
      joined[lane] = time_;
      acquired |= acquired_[32 * warp + lane];
    });
    for_lanes(lanes, [&](int lane) {
      lane_times_[32 * warp + lane] = joined;
      acquired_[32 * warp + lane] = acquired;
    });
  }

  void on_fence() { fenced_ = true; }

  /// The running thread's last write has been made.
  void settle() {
    if (!write_) return;
    const Race race = *std::exchange(write_, std::nullopt);
    if (std::memcmp(race.access.address, replaced_.data(), race.access.bytes) != 0) {
      report_race(race);
    }
  }

  const Work& work;
  const Kernel* const kernel;  // Null unless it is an instrumented kernel.

 private:
  using Mode = Access::Mode;

  const char* code_base() { return reinterpret_cast<const char*>(kernel->body); }

  static bool is_own(const Stamp& earlier, const Stamp& now) {
    return earlier.work == now.work && earlier.block == now.block && earlier.thread == now.thread;
  }

  bool precedes(const Stamp& earlier, const Stamp& now) {
    if (earlier.work != now.work) {
      return !earlier.work || work.clock.covers(records[earlier.work].epoch);
    }
    if (earlier.block == now.block) {
      if (earlier.thread == now.thread || earlier.time < barrier_time_) return true;
      if (earlier.thread / 32 == now.thread / 32) {
        if (earlier.mode == Mode::kVolatile || now.mode == Mode::kVolatile) return true;
        if (!lane_times_.empty() && earlier.time < lane_times_[now.thread][earlier.thread % 32]) {
          return true;
        }
      }
    }
    if (!acquired_[now.thread]) return false;
    const auto found = released_.find(earlier.block);
    return found != released_.end() &&
           earlier.time < std::max(found->second.block, found->second.warps[earlier.thread / 32]);
  }

  void report_race(const Race& race) {
    if (!reported_.emplace(race.region, race.now.code).second) return;
    const char* verb = race.earlier.mode >= Mode::kAtomic ? " updates"
                       : race.earlier_writes              ? " writes"
                                                          : " reads";
    const bool one_block = race.now.block == race.earlier.block;
    // If the access is in a library's header, the line to show is further up the stack.
    Place place = caller(running.site);
    place.frames.insert(place.frames.begin(), code_base() + race.now.code);
    report({"data-race",
            describe_thread(race.now.thread, race.now.block) + " of " + kernel->name +
                race.access.verb() + race.region->describe(race.access.address, race.access.bytes) +
                (one_block ? ", and with no barrier between, " : ", and in no fixed order, ") +
                describe_thread(race.earlier.thread, race.earlier.block) + verb + " them",
            place,
            race.region,
            {{code_base() + race.earlier.code}}});
  }

  void report_unordered(const Region& region, const Stamp& earlier, bool earlier_writes) {
    if (!reported_.emplace(&region, std::int64_t{earlier.work} << 32).second) return;
    const Record *first = &records[earlier.work], *second = &records[work.id];
    // The work that left XLA's stream is the one to change.
    if (first->on_xla_stream) {
      std::swap(first, second);
      earlier_writes = !earlier_writes;
    }
    report({"wrong-stream",
            first->description + (earlier_writes ? " writes " : " uses ") + region.name +
                " in no fixed order with " + second->description,
            first->place, &region, second->place});
  }

  void check(const Region& region, const Access& access, const Stamp& now, const Stamp& earlier,
             bool earlier_writes) {
    if (!earlier.work || (now.mode != Mode::kPlain && earlier.mode != Mode::kPlain)) return;
    if (precedes(earlier, now)) return;
    if (earlier.work != now.work) return report_unordered(region, earlier, earlier_writes);
    const Race race{&region, access, now, earlier, earlier_writes};
    if (!access.writes && earlier.mode >= Mode::kAtomic) {
      reads_.try_emplace(now.code, race);
    } else if (!earlier_writes && now.mode >= Mode::kAtomic) {
      reads_.try_emplace(earlier.code, race);
    } else if (!access.writes || now.mode >= Mode::kAtomic) {
      report_race(race);
    } else if (!write_) {
      write_ = race;
      replaced_.assign(access.address, access.bytes);
    }
  }

  /// Atomics and volatile accesses pass on what a fence has released.
  void synchronise(const Region& region, const Access& access) {
    const bool observes = access.reads || access.mode == Mode::kLock;
    if (observes && !released_.empty()) acquired_.set(progress.thread);
    // Shared memory has no cache, so a lock there works without a fence.
    const bool is_lock = access.mode == Mode::kLock && region.space == Space::kShared;
    if (!access.writes || !(fenced_ || is_lock)) return;
    Released& released = released_[running.block];
    released.block = barrier_time_;
    released.warps[progress.thread / 32] = ++time_;
  }

  /// Advances at each synchronisation.
  std::uint32_t time_ = 1, barrier_time_ = 0;
  /// For each thread and each lane of its warp, the time before which that lane's accesses precede.
  std::vector<std::array<std::uint32_t, 32>> lane_times_;
  bool fenced_ = false;
  std::unordered_map<std::uint32_t, Released> released_;
  std::bitset<1024> acquired_;

  /// A racing write, held until its value shows, and the bytes that it replaces.
  std::optional<Race> write_;
  std::string replaced_;
  /// Races of plain reads with atomics, by the read's code, and the reads that lead to an atomic.
  std::map<std::int32_t, Race> reads_;
  std::set<std::int32_t> peeks_;
  std::set<std::pair<const Region*, std::int64_t>> reported_;
};

/// Null unless observed work is running.
inline Races* races = nullptr;

/// The work that a host access could race with, or 0.
inline std::uint32_t pending_work(Region& region, const Access& access) {
  const std::size_t offset = region.offset(access.address);
  if (region.users.empty() || !region.shadow.fit(region.bytes, offset, access.bytes)) return 0;
  const std::size_t last = region.shadow.cell(offset + access.bytes - 1);
  for (std::size_t cell = region.shadow.cell(offset); cell <= last; ++cell) {
    for (int slot = 0; slot < (access.writes ? Shadow::kSlots : Shadow::kOldRead); ++slot) {
      const std::uint32_t work = region.shadow.at(static_cast<Shadow::Slot>(slot), cell).work;
      if (work && !host_clock.covers(records[work].epoch)) return work;
    }
  }
  return 0;
}

}  // namespace ferrule::cudasim
