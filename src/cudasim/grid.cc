// The scheduler of a kernel's threads.
//
// Blocks run one after another. A fiber runs thread after thread in a plain loop; only when one
// has to wait does it keep that fiber, and another takes up the loop. So a kernel that never waits
// never switches.

#include "cudasim/grid.h"

#include <pthread.h>

#include <csetjmp>
#include <cstdio>
#include <cstring>

#include "cudasim/fiber.h"
#include "cudasim/races.h"
#include "cudasim/tracer.h"
#include "xla/signals.h"

namespace ferrule::cudasim {

Position position;
Tracer* tracer = nullptr;

namespace {

constexpr int kMaxThreads = 1024;
/// A block that polls this often with no other progress is waiting for a block yet to start.
constexpr int kMaxPolls = 30'000'000;

struct Thread {
  int fiber;
  uint3 index;
  // The warp operation that it waits at.
  Site site;
  WarpOp op;
  unsigned mask;
  int source;
  std::uint64_t value, result;
};

struct Warp {
  unsigned alive, waiting;
};

struct Barrier {
  Site site;
  int id, arrived, yes;
  int threads[kMaxThreads];
};

struct Grid {
  bool watched;
  int size, next, live;

  int polls;
  Barrier barrier;
  int votes;
  Warp warps[kMaxThreads / 32];
  Thread threads[kMaxThreads];

  int ready[kMaxThreads];
  unsigned ready_head, ready_tail;
  int fiber, fibers, idle_count;
  int idle[kMaxThreads];
  /// For each fiber, the way back to its loop from a thread that exits.
  std::jmp_buf exits[kMaxThreads];
} grid;

/// Steps through a 3-D extent. False when it wraps around.
bool step(uint3& index, dim3 extent) {
  if (++index.x < extent.x) return true;
  index.x = 0;
  if (++index.y < extent.y) return true;
  index.y = 0;
  return ++index.z < extent.z;
}

std::string coordinates(std::uint32_t flat, dim3 extent) {
  if (extent.y == 1 && extent.z == 1) return std::to_string(flat);
  const std::uint32_t row = flat / extent.x;
  return "(" + std::to_string(flat % extent.x) + ", " + std::to_string(row % extent.y) +
         (extent.z == 1 ? "" : ", " + std::to_string(row / extent.y)) + ")";
}

std::string hex(unsigned mask) {
  char text[16];
  std::snprintf(text, sizeof(text), "0x%08x", mask);
  return text;
}

[[noreturn]] void diverged(Site site, const std::string& seen, Site other = {}) {
  const std::string where =
      "in block " + coordinates(running.block, position.grid_size) + " of " + running.kernel->name;
  fault(cudaErrorLaunchFailure, {"crash", where + ", " + seen, {{}, site}, nullptr, {{}, other}});
}

std::string thread_name(int thread) { return "thread " + coordinates(thread, position.block_size); }

void make_ready(int thread) { grid.ready[grid.ready_tail++ % kMaxThreads] = thread; }

void switch_to(int fiber) { fiber::transfer(std::exchange(grid.fiber, fiber), fiber); }

void release_barrier() {
  Barrier& barrier = grid.barrier;
  if (barrier.arrived < grid.live) return;
  if (progress.finished >= 0) {
    diverged(barrier.site, "not all threads reach this barrier: " + thread_name(progress.finished) +
                               " goes around it to the kernel's end");
  }
  grid.votes = barrier.yes;
  std::for_each_n(barrier.threads, barrier.arrived, make_ready);
  barrier.arrived = barrier.yes = grid.polls = 0;
  if (grid.watched) races->on_barrier();
  for (int warp = 0; tracer && warp * 32 < grid.size; ++warp) tracer->converge(warp);
}

std::uint64_t reduce(WarpOp op, const Thread* lanes, unsigned group) {
  std::int64_t total = static_cast<std::int64_t>(lanes[std::countr_zero(group)].value);
  for_lanes(group & (group - 1), [&](int lane) {
    const auto value = static_cast<std::int64_t>(lanes[lane].value);
    total = op == WarpOp::kAdd   ? total + value
            : op == WarpOp::kMin ? std::min(total, value)
            : op == WarpOp::kMax ? std::max(total, value)
            : op == WarpOp::kAnd ? total & value
            : op == WarpOp::kOr  ? total | value
                                 : total ^ value;
  });
  return total;
}

std::uint64_t result_of(const Thread& thread, const Thread* lanes, unsigned group) {
  unsigned votes = 0;
  switch (thread.op) {
    case WarpOp::kSync:
    case WarpOp::kActive:
      return group;
    case WarpOp::kShuffle:
      // What an absent lane gives is undefined, so it is a NaN.
      return group >> thread.source & 1 ? lanes[thread.source].value : ~std::uint64_t{0};
    case WarpOp::kBallot:
    case WarpOp::kMatch:
      for_lanes(group, [&](int lane) {
        const std::uint64_t wanted = thread.op == WarpOp::kBallot ? 1 : thread.value;
        if (lanes[lane].value == wanted) votes |= 1U << lane;
      });
      return votes;
    default:
      return reduce(thread.op, lanes, group);
  }
}

Thread* lanes_of(int warp) { return grid.threads + std::ptrdiff_t{32} * warp; }

void release_lanes(int warp, unsigned group) {
  Thread* lanes = lanes_of(warp);
  grid.warps[warp].waiting &= ~group;
  for_lanes(group, [&](int lane) {
    lanes[lane].result = result_of(lanes[lane], lanes, group);
    make_ready(32 * warp + lane);
  });
}

/// Completes the operation that `thread` waits at, if all its lanes have come or exited.
void try_warp_op(int thread) {
  const Warp& warp = grid.warps[thread / 32];
  const Thread& first = grid.threads[thread];
  const unsigned group = first.mask & warp.alive;
  if (first.op == WarpOp::kActive || (group & ~warp.waiting)) return;
  bool same = true;
  for_lanes(group, [&](int lane) {
    const Thread& other = lanes_of(thread / 32)[lane];
    same &= other.op == first.op && (other.mask & warp.alive) == group;
  });
  if (!same) return;
  release_lanes(thread / 32, group);
  if (grid.watched) races->on_warp_sync(thread / 32, group);
  if (tracer && group == warp.alive) tracer->converge(thread / 32);
}

/// Once no other lane can join them, those at one `__activemask()` are the active ones.
void release_active_lanes() {
  for (int warp = 0; warp * 32 < grid.size; ++warp) {
    const Thread* lanes = lanes_of(warp);
    for_lanes(grid.warps[warp].waiting, [&](int first) {
      if (lanes[first].op != WarpOp::kActive) return;
      unsigned group = 0;
      for_lanes(grid.warps[warp].waiting, [&](int lane) {
        const bool here = lanes[lane].site.line == lanes[first].site.line;
        if (here && lanes[lane].op == WarpOp::kActive) group |= 1U << lane;
      });
      release_lanes(warp, group);
    });
  }
}

/// A barrier alone cannot stall, so some lanes wait for others that wait elsewhere.
[[noreturn]] void report_stall() {
  int warp = 0;
  while (!grid.warps[warp].waiting) ++warp;
  const int thread = 32 * warp + std::countr_zero(grid.warps[warp].waiting);
  diverged(grid.threads[thread].site,
           thread_name(thread) + " waits at a warp operation with the mask " +
               hex(grid.threads[thread].mask) +
               ", which not all of those lanes reach with the same operation and mask");
}

void resume_next() {
  if (grid.ready_head == grid.ready_tail) release_active_lanes();
  if (grid.ready_head == grid.ready_tail) report_stall();
  progress.thread = grid.ready[grid.ready_head++ % kMaxThreads];
  position.thread = grid.threads[progress.thread].index;
  switch_to(grid.threads[progress.thread].fiber);
}

void begin_block() {
  grid.next = grid.polls = 0;
  grid.live = grid.size;
  progress.finished = -1;
  for (int first = 0; first < grid.size; first += 32) {
    grid.warps[first / 32] = {~0U >> (32 - std::min(32, grid.size - first)), 0};
  }
  ++running.block_serial;
  if (grid.watched) races->on_block();
  if (tracer) tracer->begin_block(grid.size);
  hand_out_shared_memory();
}

void end_thread() {
  const unsigned thread = progress.thread;
  Warp& warp = grid.warps[thread / 32];
  warp.alive &= ~(1U << thread % 32);
  --grid.live;
  if (!progress.returned) progress.finished = progress.thread;
  if (grid.watched) races->settle();
  if (grid.barrier.arrived) release_barrier();
  for_lanes(warp.waiting, [&](int lane) {
    if (warp.waiting >> lane & 1) try_warp_op(progress.thread / 32 * 32 + lane);
  });
}

void run_threads() {
  while (grid.next < grid.size) {
    // While some have yet to start, the last to run is the last that started.
    if (grid.next == 0) {
      position.thread = {};
    } else {
      step(position.thread, position.block_size);
    }
    progress.thread = grid.next++;
    progress.returned = false;
    running.kernel->body(fiber::parameter_space());
    end_thread();
  }
}

void fiber_main() {
  static_cast<void>(setjmp(grid.exits[grid.fiber]));
  try {
    for (;;) {
      run_threads();
      if (grid.live > 0) {
        grid.idle[grid.idle_count++] = grid.fiber;
        resume_next();
      } else if (step(position.block, position.grid_size)) {
        ++running.block;
        begin_block();
      } else {
        switch_to(fiber::kHost);
      }
    }
  } catch (...) {  // NOLINT(bugprone-empty-catch): the fault must not abandon an open handler.
  }
  crash("throws an exception", {{}, running.site});
}

/// Starts the next thread on another fiber or, once all have started, resumes one.
void run_another() {
  if (grid.next >= grid.size) return resume_next();
  if (grid.idle_count) return switch_to(grid.idle[--grid.idle_count]);
  if (!fiber::reset(grid.fibers, fiber_main)) unsupported("enough memory for the threads' stacks");
  switch_to(grid.fibers++);
}

/// Returns when the running thread has been made ready and its turn has come.
void suspend() {
  if (grid.watched) races->settle();
  Thread& thread = grid.threads[progress.thread];
  thread.fiber = grid.fiber;
  thread.index = position.thread;
  run_another();
  progress.returned = false;
}

void yield() {
  make_ready(progress.thread);
  suspend();
}

void count_poll() {
  if (++grid.polls > kMaxPolls) {
    unsupported("blocks that wait for later ones, or threads that spin for ever");
  }
  if (grid.polls % 4096 == 0 && grid.next == grid.size) release_active_lanes();
}

// Not a `thread_local`, whose first use may allocate.
std::atomic<pthread_t> kernel_thread{};
xla::SignalChain chain;
alignas(64) char signal_stack[256 << 10];

void on_signal(int signal, siginfo_t* info, void* context) {
  const bool is_kernels = info->si_code > 0 && pthread_equal(kernel_thread, pthread_self());
  if (!is_kernels || (signal == SIGSEGV && !fiber::owns(info->si_addr))) {
    return chain.pass_on(signal, info, context);
  }
  crash(signal == SIGSEGV ? "runs out of stack: a local array is too large, or a recursion too deep"
        : signal == SIGFPE ? "makes an integer division that overflows, or is by zero"
                           : "traps",
        {{}, running.site});
}

}  // namespace

void run_grid(const Kernel& kernel, const Configuration& configuration) {
  position = {{}, {}, configuration.block, configuration.grid};
  running = {&kernel, configuration.site, 0, running.block_serial};
  grid.watched = observing && kernel.instrumented;
  grid.size =
      static_cast<int>(configuration.block.x * configuration.block.y * configuration.block.z);
  grid.barrier.arrived = grid.barrier.yes = grid.idle_count = 0;
  grid.ready_head = grid.ready_tail = 0;
  grid.fiber = fiber::kHost;
  grid.fibers = 1;
  if (!fiber::reset(0, fiber_main)) {
    device().sticky = cudaErrorLaunchOutOfResources;
    device().fault = "the CUDA simulator has no memory for a kernel's stack";
    return;
  }
  std::memcpy(fiber::parameter_space(), kernel.parameters, kernel.parameter_bytes);
  if (tracer) tracer->begin_kernel(kernel.name);
  begin_block();
  [[maybe_unused]] static const bool installed = (chain.install(on_signal), true);
  stack_t own{.ss_sp = signal_stack, .ss_size = sizeof signal_stack}, earlier{};
  sigaltstack(&own, &earlier);
  kernel_thread = pthread_self();
  self.in_kernel = true;
  switch_to(0);
  self.in_kernel = false;
  kernel_thread = pthread_t{};
  sigaltstack(&earlier, nullptr);
}

void fault(cudaError_t error, Finding finding) {
  report(finding);
  const Site other = finding.other.site;
  device().sticky = error;
  device().fault = prefix(finding.place.site) + finding.seen;
  if (other.file) device().fault += " (line " + std::to_string(other.line) + ")";
  // No destructor will run on this stack.
  finding = {};
  switch_to(fiber::kHost);
  std::abort();
}

void crash(const std::string& deed, Place place, cudaError_t error) {
  fault(error, {"crash", describe_running() + " " + deed, std::move(place)});
}

void unsupported(const std::string& feature) {
  fault(cudaErrorNotSupported,
        {"unchecked",
         std::string(running.kernel->name) + " needs what the CUDA simulator lacks: " + feature,
         caller(running.site)});
}

std::string describe_thread(int thread, std::uint32_t block) {
  return thread_name(thread) + " of block " + coordinates(block, position.grid_size);
}

std::string describe_running() {
  return describe_thread(progress.thread, running.block) + " of " + running.kernel->name;
}

bool on_device() { return self.in_kernel; }
int lane() { return progress.thread % 32; }

void note_return() {
  if (self.in_kernel) progress.returned = true;
}

int barrier(Site site, int id, bool vote) {
  // Host code that takes the device's side of an `#if` is a block of one thread.
  if (!self.in_kernel) return vote;
  Barrier& barrier = grid.barrier;
  if (barrier.arrived && barrier.id != id) {
    diverged(barrier.site,
             "not all threads reach this barrier: " + thread_name(barrier.threads[0]) +
                 " waits here, and " + thread_name(progress.thread) + " at another",
             site);
  }
  barrier.site = site;
  barrier.id = id;
  barrier.yes += vote;
  barrier.threads[barrier.arrived++] = progress.thread;
  release_barrier();
  suspend();
  return grid.votes;
}

std::uint64_t warp_op(Site site, WarpOp op, unsigned mask, std::uint64_t value, int source) {
  if (!self.in_kernel) return value;
  const unsigned own = 1U << lane();
  if (op != WarpOp::kActive && !(mask & own)) {
    diverged(site, thread_name(progress.thread) + " calls a warp operation whose mask " +
                       hex(mask) + " leaves out its own lane");
  }
  Thread& thread = grid.threads[progress.thread];
  thread = {0, {}, site, op, mask, source & 31, value};
  grid.warps[progress.thread / 32].waiting |= own;
  try_warp_op(progress.thread);
  suspend();
  return thread.result;
}

void poll() {
  if (!self.in_kernel) return;
  count_poll();
  if (grid.polls % 16 == 0) yield();
}

void step_in_turn(bool writes) {
  if (writes) grid.polls = 0;
  count_poll();
  yield();
}

void fence() {
  if (self.in_kernel && grid.watched) races->on_fence();
}

void exit_thread() {
  progress.returned = true;
  end_thread();
  std::longjmp(grid.exits[grid.fiber], 1);
}

void trap(Site site) {
  if (!self.in_kernel) std::abort();
  crash("calls __trap()", {{}, site});
}

}  // namespace ferrule::cudasim
