// Counts what the simulator traces, as a GPU would issue it.
//
// The simulator runs one lane at a time. A request is put together again from the lanes' n-th uses
// of one instruction since their warp last converged, and moves each of its sectors once.

#include <algorithm>
#include <array>
#include <cstdint>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <utility>
#include <vector>

#include "cudasim/tracer.h"

namespace {

using ferrule::cudasim::Tracer;
using Sector = std::uintptr_t;

constexpr std::size_t kLanes = 32, kMostWarps = 32, kSectorBytes = 32, kWidestAccess = 16;

struct Request {
  std::array<Sector, kLanes> sectors;
  std::size_t count = 0;

  /// Whether it is new.
  bool add(Sector sector) {
    const auto end = sectors.begin() + count;
    if (std::find(sectors.begin(), end, sector) != end) return false;
    sectors[count++] = sector;
    return true;
  }
};

struct Instruction {
  std::array<std::size_t, kLanes> turns{};
  std::vector<Request> requests;
};

/// A launch, or with no name all copies and fills.
struct Tally {
  std::string name;
  std::size_t threads = 0, atomics = 0, sectors = 0;
  /// The sectors, less those that the same block had loaded before.
  std::size_t uncached = 0;
  std::size_t widest_load = 0, widest_store = 0;
  /// The instructions that made an access.
  std::unordered_set<std::uintptr_t> sites = {};
};

class Counter final : public Tracer {
 public:
  void begin_kernel(const char* name) override { launches_.push_back({name}); }

  void begin_block(int threads) override {
    for (auto& warp : warps_) warp.clear();
    loaded_.clear();
    launches_.back().threads += threads;
  }

  void converge(int warp) override {
    if (!warps_[warp].empty()) warps_[warp].clear();
  }

  /// What no one instruction could move, such as a large or odd struct, takes several.
  void access(int thread, const void* code, const void* address, std::size_t bytes,
              Use use) override {
    const auto start = reinterpret_cast<std::uintptr_t>(address);
    const std::size_t bits = start | bytes | kWidestAccess, width = bits & -bits;
    Tally& tally = launches_.back();
    if (use == Use::kAtomic) ++tally.atomics;
    if (use == Use::kLoad) tally.widest_load = std::max(tally.widest_load, width);
    if (use == Use::kStore) tally.widest_store = std::max(tally.widest_store, width);
    // A call of memcpy both loads and stores.
    const std::uintptr_t key = 2 * reinterpret_cast<std::uintptr_t>(code) + (use == Use::kLoad);
    Instruction& instruction = warps_[thread / kLanes][key];
    if (instruction.requests.empty()) tally.sites.insert(key);
    for (std::size_t offset = 0; offset < bytes; offset += width) {
      const std::size_t turn = instruction.turns[thread % kLanes]++;
      if (turn == instruction.requests.size()) instruction.requests.emplace_back();
      const Sector sector = (start + offset) / kSectorBytes;
      if (!instruction.requests[turn].add(sector)) continue;
      ++tally.sectors;
      if (use != Use::kLoad || loaded_.insert(sector).second) ++tally.uncached;
    }
  }

  void transfer(std::size_t bytes) override {
    transfers_.sectors += (bytes + kSectorBytes - 1) / kSectorBytes;
    transfers_.uncached = transfers_.sectors;
  }

  /// A line for each tally.
  std::string take() {
    launches_.push_back(std::exchange(transfers_, {}));
    std::string lines;
    for (const Tally& tally : std::exchange(launches_, {})) {
      lines += tally.name;
      for (const std::size_t figure : {tally.threads, tally.atomics, tally.sectors, tally.uncached,
                                       tally.widest_load, tally.widest_store, tally.sites.size()}) {
        lines.append(",").append(std::to_string(figure));
      }
      lines += '\n';
    }
    return lines;
  }

 private:
  std::array<std::unordered_map<std::uintptr_t, Instruction>, kMostWarps> warps_;
  std::unordered_set<Sector> loaded_;
  std::vector<Tally> launches_;
  Tally transfers_;
};

Counter counter;

}  // namespace

extern "C" __attribute__((visibility("default"))) void start_counting() {
  ferrule::cudasim::tracer = &counter;
}

/// What was counted. It lasts until the next time.
extern "C" __attribute__((visibility("default"))) const char* stop_counting() {
  ferrule::cudasim::tracer = nullptr;
  static std::string taken;
  taken = counter.take();
  return taken.c_str();
}
