/* The C interface between the runtime and a kernel library.
 *
 * A library includes no XLA or Python header, so it builds quickly and outlives upgrades of
 * jaxlib. Bundles store libraries, so fields are only ever appended. No exception crosses this
 * interface. */

#pragma once

#include <stdint.h>

#define FERRULE_ABI_VERSION 2

typedef struct FerruleCall FerruleCall;

/* Where a string lies among the static values. */
typedef struct FerruleText {
  uint32_t offset;
  uint32_t size;
} FerruleText;

/* One static value. The text of all strings follows the last of them. */
typedef union FerruleStatic {
  int64_t integer; /* Also bool and the unsigned types. */
  double real;
  FerruleText text;
} FerruleStatic;

/* An object that the runtime keeps between calls. */
typedef struct FerruleState {
  void* object;
  void (*destroy)(void* object); /* Called once, on any thread, while no call holds the object. */
  void (*leave)(void* object, void* stream); /* Optional. Called as each holder lets go. */
} FerruleState;

#define FERRULE_MAX_DEVICES 64
#define FERRULE_AREAS 3

enum { FERRULE_MAILBOX_EMPTY, FERRULE_MAILBOX_CLAIMED, FERRULE_MAILBOX_FULL };

/* Mapped host memory, in which a CUDA device leaves the first failure of any op's kernels. The
 * runtime reads it without waiting for the device, and empties it. */
typedef struct FerruleMailbox {
  unsigned state;
  const char* op;
  char text[1008];
} FerruleMailbox;

/* Where a thread goes in place of ending the process: when its stack overflows, a division traps,
 * or `std::terminate` is called. `leave` does not return. It is null outside an op's code. */
typedef struct FerruleRescue {
  void (*leave)(const char* why);
} FerruleRescue;

/* What the runtime does for an op's code. Any thread of a call may ask. */
typedef struct FerruleServices {
  /* The size of XLA's CPU pool; 1 where there is none. */
  int64_t (*thread_count)(const FerruleCall* call);

  /* Runs `body` on ranges that cover [0, count), until it returns zero. In `*cost`, which starts at
   * zero, the runtime remembers what the iterations of this loop cost. */
  void (*parallel_for)(const FerruleCall* call, int64_t count,
                       int (*body)(void* context, int64_t begin, int64_t end), void* context,
                       int64_t* cost);

  /* The object of this library and device for `key`, which the call then holds. If there is none,
   * `make` fills one in. Returns null if that leaves `object` null, or memory runs out. */
  void* (*take_state)(const FerruleCall* call, const uint64_t* key, int64_t key_words,
                      void (*make)(void* context, FerruleState* state), void* context);

  /* Says that the code no longer refers to any state that it took. */
  void (*end_member)(const FerruleCall* call);

  /* CUDA: fails the call if the device's mailbox is full. */
  void (*collect_failure)(const FerruleCall* call);

  /* Makes one of this thread's FERRULE_AREAS at least `bytes` long, and returns its start, which is
   * aligned to 64 bytes; or null. The first `kept` bytes stay. With no `bytes`, the code is done
   * with the area. */
  void* (*grow_area)(int area, int64_t bytes, int64_t kept);

  /* From version 2 on. It lasts as long as the thread, which need not be one of a call. */
  FerruleRescue* (*rescue_of_this_thread)(void);
} FerruleServices;

/* Batch members and their arrays. All of it is valid only until `FerruleRun` returns.
 *
 * On the CPU the batch has one axis, and results already hold their starting values. On CUDA the
 * library gets the whole batch, and fills each `InOut` and `Sum` from `initial` itself.
 *
 * Where dims start with `...`, such arrays are dense along the CPU's one axis and all others are
 * shared, the range is the whole axis, and its length follows the last of `extents`. */
struct FerruleCall {
  void* const* data;          /* For each array parameter, its first member. */
  const void* const* initial; /* CUDA: for each array, its operand; null if it has none. */
  int64_t batch_rank;
  const int64_t* batch;   /* The length of each batch axis. */
  const int64_t* strides; /* In elements: for each array, one for each batch axis. */
  const int64_t* extents; /* The value of each dim name, then of each other dims expression. */
  const FerruleStatic* statics;
  int64_t statics_bytes;
  void* stream; /* XLA's CUDA stream; null on the CPU. */
  int64_t device;
  void* user; /* From the entry. */

  /* Fails the call. The message is copied; the runtime puts the op's name before it. */
  void (*fail)(const FerruleCall* call, const char* message);
  void* runtime; /* Private to the runtime. */
  const FerruleServices* services;

  /* The rest is for CUDA alone. There, each run of a program starts with a call whose `data` is
   * null, and which has only `device`, `fail`, `name` and `mailbox`: the library may then set up.
   * If such a call has a `stream`, the library waits for that. */
  const char* name;     /* With `data`, it lasts as long as the process. */
  const int64_t* sizes; /* For each array, the number of elements of its whole buffer. */
  void* workspace;      /* Device memory for this call's work. */
  int64_t workspace_bytes;
  FerruleMailbox** mailbox; /* The device's. The first library to find it null allocates it. */
};

/* Runs invocations [begin, end), which count the points of the `Index` within batch members. */
typedef void (*FerruleRun)(const FerruleCall* call, int64_t begin, int64_t end);

/* What a library exports, under the name `ferrule_entry`. */
typedef struct FerruleEntry {
  int64_t abi_version;
  FerruleRun run;
  void* user;
  void (*release)(void* user); /* Optional. Called once, on any thread, after the last run. */

  /* From version 2 on. For each array, '1' if the code sees to its starting value, so that nothing
   * has to be cleared for it. The text may end early, or be null; "*" stands for all arrays. */
  const char* self_cleared;
  /* For each array, '1' if it is a Sum to whose elements no two points of a member both add. */
  const char* exclusive;
  /* Optional. A quicker `run`, with the same results unless it gives a NaN. It updates no InOut. */
  FerruleRun hasty;
  int64_t cycles; /* Roughly, of an invocation; zero if that is not known. */
} FerruleEntry;

/* A CPU kernel whose points may store to one element has further entries, of which only `run`
 * counts: `ferrule_check` and `ferrule_turns`, as in src/compiler/passes/scatters.h. */

/* Optional, under the name `ferrule_runs_in_turn`. Given only a call's batch, strides and extents,
 * whether its invocations run one by one, though those of other calls would run together. */
typedef int (*FerruleRunsInTurn)(const FerruleCall* call);
