// A parallel loop on XLA's thread pool, for the tuned handlers.

#ifndef FERRULE_BENCHMARKS_HANDLERS_PARALLEL_H_
#define FERRULE_BENCHMARKS_HANDLERS_PARALLEL_H_

#include <algorithm>
#include <atomic>
#include <memory>

#include "common.h"

inline auto with_pool() { return ffi::Ffi::Bind().Ctx<ffi::ThreadPool>(); }

/// Calls `body(begin, end)` for pieces of [0, count). The caller takes part, and then spins.
template <class Body>
void parallel_for(ffi::ThreadPool& pool, int64_t count, int64_t piece, const Body& body) {
  struct Progress {
    std::atomic<int64_t> next = 0, done = 0;
  };
  const auto progress = std::make_shared<Progress>();
  const auto work = [progress, count, piece, &body] {
    for (int64_t begin = 0; (begin = progress->next.fetch_add(piece)) < count;) {
      const int64_t end = std::min(count, begin + piece);
      body(begin, end);
      progress->done += end - begin;
    }
  };
  for (int64_t helper = 1; helper < pool.num_threads(); ++helper) pool.Schedule([work] { work(); });
  work();
  while (progress->done < count) {
  }
}

#endif  // FERRULE_BENCHMARKS_HANDLERS_PARALLEL_H_
