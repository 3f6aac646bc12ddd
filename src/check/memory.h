// Buffers that tell when a handler touches what it should not.
//
// Each buffer has pages of its own between inaccessible guards. A fault in or around one is
// logged, the page is opened and the handler goes on, so that one run shows all of its faults.
// Only the checker's child processes use this: it takes over the fatal signals.

#pragma once

#include <sys/mman.h>
#include <ucontext.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>
#include <unordered_map>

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

struct Region {
  char* base;  // of the lower guard
  std::int64_t span;
  char* pages;
  std::int64_t page_bytes;
  char* data;
  std::int64_t bytes;
  int label;
  bool retired;
};

// A handler that keeps a pointer keeps its first or a recent one. Those between are unmapped.
constexpr int kRegions = 8192;
constexpr int kKeptForEver = 1024;
constexpr std::int64_t kLeastGuard = std::int64_t{4} << 20;
// A runaway loop is stopped after it has been let into this many pages that are not its own.
constexpr int kStrayPages = 64;
constexpr int kStalls = 48;

inline const std::int64_t kPage = sysconf(_SC_PAGESIZE);
inline Region regions[kRegions];
inline int next_region = 0;
inline std::unordered_map<Address, Region*> live;
inline FaultLog* fault_log = nullptr;
inline std::atomic<int> stray_pages = 0;

inline std::mutex stall_mutex;
inline std::atomic<int> stalls_left = 0;
inline std::atomic<bool> stalling = false;
inline std::thread& staller = *new std::thread;  // A handler may exit while it runs.

struct Cause {
  std::uintptr_t code;
  bool write;
};

inline Cause cause_of(const ucontext_t& context) {
#if defined(__x86_64__)
  const auto& registers = context.uc_mcontext.gregs;
  return {static_cast<std::uintptr_t>(registers[REG_RIP]), (registers[REG_ERR] & 2) != 0};
#else
  return {0, true};  // A write that was taken for a read would fault for ever.
#endif
}

inline void record(const Fault& fault) {
  const int size = std::min(fault_log->size.load(), FaultLog::kCapacity);
  const auto is_alike = [&](const Fault& seen) {
    return seen.label == fault.label && seen.write == fault.write &&
           seen.outside == fault.outside && seen.retired == fault.retired;
  };
  if (std::any_of(fault_log->faults, fault_log->faults + size, is_alike)) return;
  const int slot = fault_log->size++;
  if (slot < FaultLog::kCapacity) fault_log->faults[slot] = fault;
}

/// Returns whether the faulting instruction may be tried again.
inline bool admit(const Region& region, char* address, Cause cause) {
  const bool own_pages = address >= region.pages && address < region.pages + region.page_bytes;
  if (stalling && own_pages && !region.retired) {
    --stalls_left;
    usleep(300);
    return mprotect(region.pages, region.page_bytes, PROT_READ | PROT_WRITE) == 0;
  }
  const std::int64_t offset = address - region.data;
  record({region.label, offset, cause.write, offset < 0 || offset >= region.bytes, region.retired,
          cause.code});
  const int access = cause.write ? PROT_READ | PROT_WRITE : PROT_READ;
  if (own_pages) return mprotect(region.pages, region.page_bytes, access) == 0;
  char* page = region.base + (address - region.base) / kPage * kPage;
  return ++stray_pages <= kStrayPages && mprotect(page, kPage, access) == 0;
}

inline void on_fault(int signal_number, siginfo_t* info, void* context) {
  const int saved_errno = errno;
  char* address = static_cast<char*>(info->si_addr);
  const Cause cause = cause_of(*static_cast<ucontext_t*>(context));
  for (const Region& region : regions) {
    if (!region.base) break;
    if (address < region.base || address >= region.base + region.span) continue;
    if (!admit(region, address, cause)) break;
    errno = saved_errno;
    return;
  }
  // The kernel gives no address for a misaligned vector access or a non-canonical pointer.
  if (info->si_code > 0 && info->si_code != SI_KERNEL) fault_log->fatal_address = Address(address);
  fault_log->fatal_code = cause.code;
  std::signal(signal_number, SIG_DFL);
  std::raise(signal_number);
}

inline char* reserve(char* at, std::int64_t bytes) {
  void* start = mmap(at, bytes, PROT_NONE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | (at ? MAP_FIXED : 0), -1, 0);
  if (start == MAP_FAILED) throw std::bad_alloc();
  return static_cast<char*>(start);
}

inline Region& free_region() {
  for (int tried = 0; tried < kRegions; ++tried) {
    if (next_region == kRegions) next_region = kKeptForEver;
    Region& region = regions[next_region++];
    if (region.retired) munmap(region.base, region.span);
    if (region.retired || !region.base) return region;
  }
  throw std::bad_alloc();
}

/// Installs the fault handler, which writes to `log`.
inline void watch(FaultLog* log) {
  fault_log = log;
  for (int number : {SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGTRAP}) std::signal(number, SIG_DFL);
  struct sigaction action {};
  action.sa_sigaction = on_fault;
  action.sa_flags = SA_SIGINFO;
  sigaction(SIGSEGV, &action, nullptr);
}

inline void clear_faults() {
  fault_log->size = 0;
  stray_pages = 0;
}

/// A writable buffer that starts on a page boundary, or with `flush_end` ends on one.
inline Address allocate(std::int64_t bytes, bool flush_end, int label) {
  const std::int64_t page_bytes = (bytes + kPage - 1) / kPage * kPage;
  const std::int64_t guard = kLeastGuard + 8 * page_bytes;
  const std::int64_t span = page_bytes + 2 * guard;
  Region& region = free_region();
  char* base = reserve(nullptr, span);
  char* pages = base + guard;
  if (mprotect(pages, page_bytes, PROT_READ | PROT_WRITE) != 0) throw std::bad_alloc();
  char* data = flush_end ? pages + page_bytes - bytes : pages;
  region = {base, span, pages, page_bytes, data, bytes, label, false};
  return live.insert_or_assign(reinterpret_cast<Address>(data), &region).first->first;
}

inline void set_writable(Address buffer, bool writable) {
  const Region& region = *live.at(buffer);
  mprotect(region.pages, region.page_bytes, writable ? PROT_READ | PROT_WRITE : PROT_READ);
}

/// Frees the buffer but keeps its addresses out of use, to catch pointers that outlive it.
inline void retire(Address buffer) {
  Region& region = *live.at(buffer);
  live.erase(buffer);
  region.retired = true;
  reserve(region.base, region.span);
}

/// For attributes and shapes, which XLA lends too: a handler must not keep pointers to them.
inline std::shared_ptr<void> guarded_copy(const void* data, std::size_t bytes) {
  const Address copy = allocate(static_cast<std::int64_t>(bytes) + 1, false, kAttributeLabel);
  std::copy_n(static_cast<const char*>(data), bytes, reinterpret_cast<char*>(copy));
  return {reinterpret_cast<void*>(copy), [copy](void*) { retire(copy); }};
}

inline void stall_next_access() {
  const std::lock_guard lock(stall_mutex);
  if (stalls_left <= 0) return;
  for (const auto& [buffer, region] : live) {
    if (region->label == kAttributeLabel) continue;
    mprotect(region->pages, region->page_bytes, region->label < 0 ? PROT_READ : PROT_NONE);
  }
}

/// Until `stop_stalling`, a thread that reads an operand or writes a result is often put to sleep
/// just before the access. That holds open the window of a race between a handler's threads.
inline void start_stalling() {
  stalls_left = kStalls;
  stalling = true;
  stall_next_access();
  staller = std::thread([] {
    while (stalls_left > 0) {
      stall_next_access();
      usleep(20);
    }
  });
}

inline void stop_stalling() {
  stalls_left = 0;
  staller.join();
  const std::lock_guard lock(stall_mutex);
  for (const auto& [buffer, region] : live) set_writable(buffer, true);
  stalling = false;
}

}  // namespace ferrule::check
