// The repetition loop and the timers that interleave it.

#pragma once

#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <chrono>
#include <csignal>
#include <cstring>
#include <ctime>
#include <functional>
#include <thread>

#include "check/host.h"

namespace ferrule::check {

/// A frame and, for each result, its address, that of the bytes that it should get, and their
/// count.
using Job = std::pair<Frame*, std::vector<std::tuple<Address, Address, std::size_t>>>;

/// How often a job ran, and how its last call failed.
using End = std::pair<std::int64_t, Failure>;

inline constexpr int kInterruptions = 200;

inline thread_local timer_t timer;
inline thread_local std::atomic<int> interruptions = 0;

inline void arm() {
  // Uneven periods do not lock on to one phase of the call.
  const itimerspec once{{}, {0, 30'000 + interruptions * 7'919 % 30'000}};
  timer_settime(timer, 0, &once, nullptr);
}

inline void interrupt(int) {
  const int saved_errno = errno;
  usleep(20);
  if (++interruptions < kInterruptions) arm();
  errno = saved_errno;
}

/// Repeats `step` while this thread is interrupted every few tens of microseconds.
inline void jostle(const std::function<bool()>& step) {
  std::signal(SIGRTMAX, interrupt);
  sigevent event{.sigev_signo = SIGRTMAX, .sigev_notify = SIGEV_THREAD_ID};
  event._sigev_un._tid = static_cast<pid_t>(syscall(SYS_gettid));
  const bool timed = timer_create(CLOCK_MONOTONIC, &event, &timer) == 0;
  if (timed) arm();
  while (step() && interruptions < kInterruptions) continue;
  if (timed) timer_delete(timer);
}

/// Gives the results their first bytes, `before`, and runs the job.
inline bool run_once(const Job& job, std::vector<std::string>& before, Failure& failure) {
  std::size_t next = 0;
  for (const auto& [result, after, bytes] : job.second) {
    if (next == before.size()) before.emplace_back(reinterpret_cast<char*>(result), bytes);
    before[next++].copy(reinterpret_cast<char*>(result), bytes);
  }
  failure = job.first->run();
  for (const auto& [result, after, bytes] : job.second) {
    if (std::memcmp(reinterpret_cast<char*>(result), reinterpret_cast<char*>(after), bytes) != 0)
      return false;
  }
  return !failure;
}

/// Runs the jobs side by side until one fails or gives other bytes than it should, which stay in
/// its buffers, or until `calls` calls or `seconds` have passed. Returns whether all was as
/// expected. With several jobs, timers keep putting each to sleep in the middle of a call, so that
/// calls overlap however short they are and however few cores there are.
inline std::pair<bool, std::vector<End>> repeat(const std::vector<Job>& jobs, std::int64_t calls,
                                                double seconds) {
  const auto deadline = Clock::now() + std::chrono::duration<double>(seconds);
  std::atomic<bool> same = true;
  std::vector<End> ends(jobs.size());
  std::vector<std::vector<std::string>> before(jobs.size());
  auto again = [&](std::size_t job) {
    if (!run_once(jobs[job], before[job], ends[job].second)) same = false;
    return ++ends[job].first < calls && same && Clock::now() < deadline;
  };
  if (jobs.size() == 1) {
    while (again(0)) continue;
  } else {
    std::atomic<std::size_t> started = 0;
    std::vector<std::jthread> threads;
    threads.reserve(jobs.size());
    for (std::size_t job = 0; job < jobs.size(); ++job) {
      threads.emplace_back([&, job] {
        for (++started; started < jobs.size();) std::this_thread::yield();
        jostle([&] { return again(job); });
      });
    }
  }
  wait_for_tasks();
  return {same, ends};
}

}  // namespace ferrule::check
