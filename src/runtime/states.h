// The objects of `ctx.state`: a bounded cache for each library, with one holder for each object.

#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>

#include "ferrule/abi.h"

namespace ferrule::runtime {

struct StateKey {
  std::int64_t device;
  std::span<const std::uint64_t> words;
  bool is_transient;  // It means nothing to another batch member or call, so its state is not kept.
};

struct StateEntry;
class StateCache;

/// What a call needs to take states.
struct StateAccess {
  std::shared_ptr<void> library;  // Each state keeps the code of its destructor loaded.
  std::shared_ptr<StateCache> cache;
};

/// The states that one call holds. It lets go of them when it is destroyed.
class StateHolder {
 public:
  explicit StateHolder(const StateAccess& access) : access_(access) {}
  StateHolder(const StateHolder&) = delete;
  StateHolder& operator=(const StateHolder&) = delete;
  ~StateHolder() {
    if (held_) release();
  }

  /// As `FerruleServices::take_state`. Safe on several threads at once.
  void* take(const StateKey& key, void* stream, void (*make)(void*, FerruleState*), void* context);

  /// A batch whose members all want other states must not pin them all.
  void end_member() {
    if (count_ > kMaxHeldAcrossMembers || holds_transient_) release();
  }

 private:
  friend class StateCache;
  static constexpr int kMaxHeldAcrossMembers = 8;

  void release() noexcept;

  const StateAccess& access_;
  StateEntry* held_ = nullptr;  // A list.
  int count_ = 0;
  bool holds_transient_ = false;
  void* stream_ = nullptr;
};

/// The cache of this name, for as long as it has an owner. An empty name gives a new one.
std::shared_ptr<StateCache> state_cache(const std::string& family);

/// Whether this thread is inside the constructor of a state.
bool is_constructing_state();

/// For the end of the process, so that destructors flush what they own.
void destroy_idle_states();

}  // namespace ferrule::runtime
