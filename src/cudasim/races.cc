// Happens-before within a kernel, and the conflicts that it leaves.
//
// Barriers and warp operations order exactly the threads that take part. Fences with atomics are
// followed coarsely, without matching locations, which may hide a race but never invents one.
// Three idioms that race on paper are accepted: a write of the value that is already there, a read
// that only prepares an atomic, and volatile accesses.

#include "cudasim/races.h"

#include <array>
#include <bitset>
#include <cstring>
#include <map>
#include <optional>
#include <set>
#include <unordered_map>

#include "cudasim/accesses.h"
#include "cudasim/grid.h"
#include "cudasim/memory.h"

namespace ferrule::cudasim {

bool Shadow::fit(std::size_t region_bytes, std::size_t offset, std::size_t bytes) {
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

namespace races {
namespace {

using Mode = Access::Mode;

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

struct State {
  const Work* work;
  const Kernel* kernel;
  /// Advances at each synchronisation.
  std::uint32_t time = 1, barrier_time = 0;
  /// For each thread and each lane of its warp, the time before which that lane's accesses precede.
  std::vector<std::array<std::uint32_t, 32>> lane_times;
  bool fenced = false;
  std::unordered_map<std::uint32_t, Released> released;
  std::bitset<1024> acquired;

  /// A racing write, held until its value shows, and the bytes that it replaces.
  std::optional<Race> write;
  std::string replaced;
  /// Races of plain reads with atomics, by the read's code, and the reads that lead to an atomic.
  std::map<std::int32_t, Race> reads;
  std::set<std::int32_t> peeks;
  std::set<std::pair<const Region*, std::int64_t>> reported;
};

State* state = nullptr;

const char* code_base() { return reinterpret_cast<const char*>(state->kernel->body); }

bool is_own(const Stamp& earlier, const Stamp& now) {
  return earlier.work == now.work && earlier.block == now.block && earlier.thread == now.thread;
}

bool precedes(const Stamp& earlier, const Stamp& now) {
  if (earlier.work != now.work) {
    return !earlier.work || state->work->clock.covers(records[earlier.work].epoch);
  }
  if (earlier.block == now.block) {
    if (earlier.thread == now.thread || earlier.time < state->barrier_time) return true;
    if (earlier.thread / 32 == now.thread / 32) {
      if (earlier.mode == Mode::kVolatile || now.mode == Mode::kVolatile) return true;
      if (!state->lane_times.empty() &&
          earlier.time < state->lane_times[now.thread][earlier.thread % 32]) {
        return true;
      }
    }
  }
  if (!state->acquired[now.thread]) return false;
  const auto found = state->released.find(earlier.block);
  return found != state->released.end() &&
         earlier.time < std::max(found->second.block, found->second.warps[earlier.thread / 32]);
}

void report_race(const Race& race) {
  if (!state->reported.emplace(race.region, race.now.code).second) return;
  const char* verb = race.earlier.mode >= Mode::kAtomic ? " updates"
                     : race.earlier_writes              ? " writes"
                                                        : " reads";
  const bool one_block = race.now.block == race.earlier.block;
  // If the access is in a library's header, the line to show is further up the stack.
  Place place = caller(running.site);
  place.frames.insert(place.frames.begin(), code_base() + race.now.code);
  report({"data-race",
          describe_thread(race.now.thread, race.now.block) + " of " + state->kernel->name +
              race.access.verb() + describe(*race.region, race.access.address, race.access.bytes) +
              (one_block ? ", and with no barrier between, " : ", and in no fixed order, ") +
              describe_thread(race.earlier.thread, race.earlier.block) + verb + " them",
          place,
          race.region,
          {{code_base() + race.earlier.code}}});
}

void report_unordered(const Region& region, const Stamp& earlier, bool earlier_writes) {
  if (!state->reported.emplace(&region, std::int64_t{earlier.work} << 32).second) return;
  const Record *first = &records[earlier.work], *second = &records[state->work->id];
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
    state->reads.try_emplace(now.code, race);
  } else if (!earlier_writes && now.mode >= Mode::kAtomic) {
    state->reads.try_emplace(earlier.code, race);
  } else if (!access.writes || now.mode >= Mode::kAtomic) {
    report_race(race);
  } else if (!state->write) {
    state->write = race;
    state->replaced.assign(access.address, access.bytes);
  }
}

/// Atomics and volatile accesses pass on what a fence has released.
void synchronise(const Region& region, const Access& access) {
  const bool observes = access.reads || access.mode == Mode::kLock;
  if (observes && !state->released.empty()) state->acquired.set(progress.thread);
  // Shared memory has no cache, so a lock there works without a fence.
  const bool is_lock = access.mode == Mode::kLock && region.space == Space::kShared;
  if (!access.writes || !(state->fenced || is_lock)) return;
  Released& released = state->released[running.block];
  released.block = state->barrier_time;
  released.warps[progress.thread / 32] = ++state->time;
}

}  // namespace

void begin(const Work& work, const Kernel* kernel) { state = new State{&work, kernel}; }

void end() {
  for (const auto& [code, race] : state->reads) {
    if (!state->peeks.contains(code)) report_race(race);
  }
  delete std::exchange(state, nullptr);
}

bool record(Region& region, const Access& access) {
  const std::size_t offset = region.offset(access.address);
  Shadow& shadow = region.shadow;
  if (!shadow.fit(region.bytes, offset, access.bytes)) {
    report({"unchecked", "there is no memory to follow the accesses to " + region.name});
    return true;
  }
  Stamp now{state->work->id, 0, state->time, 0, 0, access.mode};
  if (state->kernel) {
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
      if (now.mode >= Mode::kAtomic && is_own(read, now) && read.time >= state->barrier_time) {
        state->peeks.insert(read.code);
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

std::uint32_t pending_work(Region& region, const Access& access) {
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

void on_block() {
  state->barrier_time = ++state->time;
  state->fenced = false;
  state->acquired.reset();
}

void on_barrier() {
  state->barrier_time = ++state->time;
  if (state->acquired.any()) state->acquired.set();
}

void on_warp_sync(int warp, unsigned lanes) {
  state->lane_times.resize(1024);
  ++state->time;
  std::array<std::uint32_t, 32> joined{};
  bool acquired = false;
  for_lanes(lanes, [&](int lane) {
    const auto& known = state->lane_times[32 * warp + lane];
    for (int other = 0; other < 32; ++other) joined[other] = std::max(joined[other], known[other]);
    joined[lane] = state->time;
    acquired |= state->acquired[32 * warp + lane];
  });
  for_lanes(lanes, [&](int lane) {
    state->lane_times[32 * warp + lane] = joined;
    state->acquired[32 * warp + lane] = acquired;
  });
}

void on_fence() { state->fenced = true; }

void settle() {
  if (!state->write) return;
  const Race race = *std::exchange(state->write, std::nullopt);
  if (std::memcmp(race.access.address, state->replaced.data(), race.access.bytes) != 0) {
    report_race(race);
  }
}

}  // namespace races
}  // namespace ferrule::cudasim
