// Stacks for a block's threads, and the switch between them.
//
// It switches with a few instructions on x86-64, and with `ucontext` elsewhere, which costs a
// system call for each switch. FERRULE_CUDASIM_PORTABLE=1 chooses `ucontext` everywhere.

#pragma once

#include <sys/mman.h>
#include <ucontext.h>

#include <cstdint>
#include <cstdlib>

#include "cudasim/memory.h"

#if defined(__x86_64__)
extern "C" void ferrule_switch_stack(void** save, void* load);
asm(R"(
  .pushsection .text
  .p2align 4
  .type ferrule_switch_stack, @function
ferrule_switch_stack:
  .irp name, rbp, rbx, r12, r13, r14, r15
  pushq %\name
  .endr
  movq %rsp, (%rdi)
  movq %rsi, %rsp
  .irp name, r15, r14, r13, r12, rbx, rbp
  popq %\name
  .endr
  ret
  .size ferrule_switch_stack, . - ferrule_switch_stack
  .popsection
)");
constexpr bool kHasFastSwitch = true;
#else
inline void ferrule_switch_stack(void** /*save*/, void* /*load*/) { std::abort(); }
constexpr bool kHasFastSwitch = false;
#endif

namespace ferrule::cudasim::fiber {

/// Fibers are numbered from 0. This number stands for the host thread's own stack.
constexpr int kHost = 1024;
constexpr std::size_t kGuard = 64 << 10;
/// A CUDA thread has at most 512 KiB of local memory.
constexpr std::size_t kSlot = (640 << 10) + kGuard;
/// The host's slot holds the parameters.
constexpr std::size_t kBytes = (kHost + 1) * kSlot;

inline const bool portable = !kHasFastSwitch || std::getenv("FERRULE_CUDASIM_PORTABLE");
inline char* slots = nullptr;
inline bool mapped[kHost + 1];
inline void* stack_pointers[kHost + 1];
inline ucontext_t contexts[kHost + 1];

inline char* stack_of(int fiber) { return slots + fiber * kSlot + kGuard; }

inline bool map(int fiber) {
  if (!slots) slots = reserve(nullptr, kBytes);
  if (!slots) return false;
  if (!mapped[fiber]) {
    mapped[fiber] = mprotect(stack_of(fiber), kSlot - kGuard, PROT_READ | PROT_WRITE) == 0;
  }
  return mapped[fiber];
}

/// Makes `fiber` start afresh in `entry`, which must not return. False if there is no memory.
inline bool reset(int fiber, void (*entry)()) {
  if (!map(fiber) || !map(kHost)) return false;
  // Staggered, or the top of every stack would fall in the same few cache sets.
  const std::size_t size = kSlot - kGuard - static_cast<std::size_t>(fiber % 128) * 448;
  if (portable) {
    ucontext_t& context = contexts[fiber];
    getcontext(&context);
    context.uc_stack.ss_sp = stack_of(fiber);
    context.uc_stack.ss_size = size;
    context.uc_link = nullptr;
    makecontext(&context, entry, 0);
  } else {
    // Six registers, where the switch returns to, and a null return address that ends backtraces.
    auto** top = reinterpret_cast<void**>(stack_of(fiber) + size);
    top[-1] = nullptr;
    top[-2] = reinterpret_cast<void*>(entry);
    stack_pointers[fiber] = top - 8;
  }
  return true;
}

inline void transfer(int from, int to) {
  if (from == to) return;
  if (portable) {
    swapcontext(&contexts[from], &contexts[to]);
  } else {
    ferrule_switch_stack(&stack_pointers[from], stack_pointers[to]);
  }
}

/// Room for a kernel's parameters. Valid once a fiber has been reset.
inline void* parameter_space() { return stack_of(kHost); }

/// Whether `address` is on a fiber's stack or among the parameters.
inline bool owns(const void* address) {
  return reinterpret_cast<std::uintptr_t>(address) - reinterpret_cast<std::uintptr_t>(slots) <
         kBytes;
}

}  // namespace ferrule::cudasim::fiber
