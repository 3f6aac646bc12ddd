// Buffers that tell when a handler touches what it should not.
//
// Each buffer has pages of its own between inaccessible guards. A fault in or around one is
// logged, the page is opened and the handler goes on, so that one run shows all of its faults.
// Only the checker's child processes use this: it takes over the fatal signals.

#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>

namespace ferrule::check {

using Address = std::uintptr_t;

/// Marks the memory of attributes and shapes. Operands have labels from 0, and results below it.
inline constexpr int kAttributeLabel = 1 << 30;

struct Fault {
  int label;            // of the buffer
  std::int64_t offset;  // in bytes from its start
  bool write;
  bool outside;
  bool retired;
  std::uintptr_t code;  // the faulting instruction
};

/// Lies in memory that the parent shares, since the child may not live to report.
struct FaultLog {
  static constexpr int kCapacity = 32;
  std::atomic<int> size;
  Fault faults[kCapacity];
  std::optional<Address> fatal_address;  // of a fault that belongs to no buffer
  std::uintptr_t fatal_code;
};

/// Installs the fault handler, which writes to `log`.
void watch(FaultLog* log);
void clear_faults();

/// A writable buffer that starts on a page boundary, or with `flush_end` ends on one.
Address allocate(std::int64_t bytes, bool flush_end, int label);
void set_writable(Address buffer, bool writable);

/// Frees the buffer but keeps its addresses out of use, to catch pointers that outlive it.
void retire(Address buffer);

/// For attributes and shapes, which XLA lends too: a handler must not keep pointers to them.
std::shared_ptr<void> guarded_copy(const void* data, std::size_t bytes);

/// Until `stop_stalling`, a thread that reads an operand or writes a result is often put to sleep
/// just before the access. That holds open the window of a race between a handler's threads.
void start_stalling();
void stall_next_access();
void stop_stalling();

}  // namespace ferrule::check
