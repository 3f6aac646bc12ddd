// The objects of `ctx.state`: a bounded cache for each library, with one holder for each object.

#pragma once

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <cstdlib>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "ferrule/abi.h"

namespace ferrule::runtime {

/// The arguments of `FerruleServices::take_state`, and what the runtime knows beside them.
struct StateRequest {
  std::int64_t device;
  std::span<const std::uint64_t> words;
  bool is_transient;  // It means nothing to another batch member or call, so its state is not kept.
  void (*make)(void*, FerruleState*);
  void* context;
  const std::shared_ptr<void>& library;  // Each state keeps the code of its destructor loaded.
};

/// The states that one call holds.
struct StateHolder {
  struct StateEntry* held = nullptr;  // A list.
};

inline constexpr std::size_t kDefaultCapacity = 64;

// Never destroyed: XLA's threads may outlive static destructors.
struct StateGlobals {
  // Held around every constructor and destructor. Planners such as FFTW's are not thread-safe, and
  // several libraries may link the same one.
  std::recursive_timed_mutex lifetimes;
  std::mutex mutex;
  std::map<std::string, std::weak_ptr<class StateCache>> caches;
};

inline StateGlobals& state_globals = *new StateGlobals;

inline thread_local int constructors_running = 0;

inline std::size_t configured_capacity() {
  const char* const text = std::getenv("FERRULE_MAX_STATES");
  char* end = nullptr;
  const long value = text ? std::strtol(text, &end, 10) : 0;
  return value > 0 && *end == '\0' ? value : kDefaultCapacity;
}

struct StateEntry {
  explicit StateEntry(const StateRequest& wanted)
      : device(wanted.device),
        words(wanted.words.begin(), wanted.words.end()),
        is_transient(wanted.is_transient),
        library(wanted.library) {}

  ~StateEntry() {
    if (!state.object) return;
    const std::lock_guard lock(state_globals.lifetimes);
    state.destroy(state.object);
  }

  bool matches(const StateRequest& wanted) const {
    return device == wanted.device && is_transient == wanted.is_transient &&
           std::equal(words.begin(), words.end(), wanted.words.begin(), wanted.words.end(),
                      [](std::uint64_t a, std::uint64_t b) { return a == b; });
  }

  std::int64_t device;
  std::vector<std::uint64_t> words;
  bool is_transient;
  std::shared_ptr<void> library;
  FerruleState state{};                              // Empty while it is being constructed.
  std::atomic<const StateHolder*> holder = nullptr;  // Cleared without the cache's lock.
  StateEntry* next_held = nullptr;
  bool is_spare = false;  // It lasts as long as its holder, and no other call finds it.
};

class StateCache {
 public:
  /// As `FerruleServices::take_state`. Safe on several threads at once.
  void* take(StateHolder& holder, const StateRequest& wanted) {
    std::unique_lock lock(mutex_);
    while (true) {
      for (const StateEntry* own = holder.held; own; own = own->next_held) {
        if (own->matches(wanted)) return own->state.object;
      }
      const auto entry = std::ranges::find_if(entries_, [&](const StateEntry& each) {
        return each.matches(wanted) && (!each.is_spare || each.holder.load() == &holder);
      });
      if (entry == entries_.end()) return construct(lock, holder, wanted, false);
      const StateHolder* const other = entry->holder.load();
      if (!other) {
        entry->holder.store(&holder, std::memory_order_relaxed);
        entries_.splice(entries_.begin(), entries_, entry);
        return hold(holder, *entry);
      }
      // No result depends on which object a call gets, so a spare one ends a deadlock.
      if (constructors_running > 0 || (other != &holder && waits_for(other, &holder))) {
        return construct(lock, holder, wanted, true);
      }
      wait(lock, holder, *entry, other);
    }
  }

  void release(StateHolder& holder, void* stream) noexcept {
    bool has_spare = false;
    for (StateEntry* next = std::exchange(holder.held, nullptr); next;) {
      StateEntry& entry = *std::exchange(next, next->next_held);
      if (entry.state.leave) entry.state.leave(entry.state.object, stream);
      has_spare = has_spare || entry.is_spare;
      entry.holder.store(nullptr, std::memory_order_release);
    }
    if (has_spare || overfull_.load()) trim(capacity_);
    if (waiting_.load() > 0) {
      const std::lock_guard lock(mutex_);
      for (auto& [_, awaited] : waits_) awaited = awaited == &holder ? nullptr : awaited;
      changed_.notify_all();
    }
  }

  /// Destroys spare states that no call holds, and the least recently used beyond `capacity`.
  [[gnu::noinline]] void trim(std::size_t capacity) {
    Entries evicted;  // Outlives the lock, as destructors may take long.
    const std::lock_guard lock(mutex_);
    for (auto after = entries_.end(); after != entries_.begin();) {
      const auto entry = std::prev(after);
      if (!entry->holder.load() && (entry->is_spare || entries_.size() > capacity)) {
        evicted.splice(evicted.end(), entries_, entry);
      } else {
        after = entry;
      }
    }
    overfull_.store(entries_.size() > capacity_);
  }

 private:
  using Entries = std::list<StateEntry>;

  static void* hold(StateHolder& holder, StateEntry& entry) {
    entry.next_held = std::exchange(holder.held, &entry);
    return entry.state.object;
  }

  void* construct(std::unique_lock<std::mutex>& lock, StateHolder& holder,
                  const StateRequest& wanted, bool is_spare) {
    const auto entry = entries_.emplace(entries_.begin(), wanted);
    entry->holder.store(&holder);
    entry->is_spare = is_spare || wanted.is_transient;
    lock.unlock();
    trim(capacity_);  // First, as the new state may need the memory of an old one.
    FerruleState state{};
    {
      const std::lock_guard one_at_a_time(state_globals.lifetimes);
      ++constructors_running;
      wanted.make(wanted.context, &state);
      --constructors_running;
    }
    lock.lock();
    changed_.notify_all();
    if (!state.object) {
      entries_.erase(entry);
      return nullptr;
    }
    entry->state = state;
    return hold(holder, *entry);
  }

  void wait(std::unique_lock<std::mutex>& lock, const StateHolder& waiter, const StateEntry& entry,
            const StateHolder* holder) {
    const auto place = waits_.insert(waits_.end(), {&waiter, holder});
    ++waiting_;
    // Letting go has no fence, so its notice may just be missed.
    if (entry.holder.load() == holder) changed_.wait_for(lock, std::chrono::milliseconds(2));
    --waiting_;
    waits_.erase(place);
  }

  /// Whether `first` waits for a state of `last`, directly or through other calls.
  bool waits_for(const StateHolder* first, const StateHolder* last) const {
    return std::ranges::any_of(waits_, [&](const auto& wait) {
      const auto [waiter, holder] = wait;
      return waiter == first && holder != first && (holder == last || waits_for(holder, last));
    });
  }

  const std::size_t capacity_ = configured_capacity();
  std::mutex mutex_;
  std::condition_variable changed_;
  Entries entries_;  // The most recently used first.
  // Who waits for whom. No wait that would close a cycle of calls gets in.
  std::list<std::pair<const StateHolder*, const StateHolder*>> waits_;
  std::atomic<int> waiting_ = 0;
  std::atomic<bool> overfull_ = false;
};

/// The cache of this name, for as long as it has an owner. An empty name gives a new one.
inline std::shared_ptr<StateCache> state_cache(const std::string& family) {
  if (family.empty()) return std::make_shared<StateCache>();
  const std::lock_guard lock(state_globals.mutex);
  std::erase_if(state_globals.caches, [](const auto& item) { return item.second.expired(); });
  std::weak_ptr<StateCache>& known = state_globals.caches[family];
  std::shared_ptr<StateCache> cache = known.lock();
  if (!cache) known = cache = std::make_shared<StateCache>();
  return cache;
}

/// For the end of the process, so that destructors flush what they own.
inline void destroy_idle_states() {
  // A daemon thread may be stuck in a constructor, and must not keep the process alive.
  const std::unique_lock lifetimes(state_globals.lifetimes, std::chrono::seconds(2));
  if (!lifetimes) return;
  const std::lock_guard lock(state_globals.mutex);
  for (const auto& [family, known] : state_globals.caches) {
    if (const auto cache = known.lock()) cache->trim(0);
  }
}

}  // namespace ferrule::runtime
