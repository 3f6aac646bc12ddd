// The repetition loop and the timers that interleave it.

#include "check/repeat.h"

#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <chrono>
#include <csignal>
#include <cstring>
#include <ctime>
#include <thread>

namespace ferrule::check {
namespace {

constexpr int kInterruptions = 200;

/// Interrupts the thread that made it every few tens of microseconds.
class Jostler {
 public:
  Jostler() {
    struct sigaction action {};
    action.sa_sigaction = interrupt;
    action.sa_flags = SA_SIGINFO | SA_RESTART;
    sigaction(SIGRTMAX, &action, nullptr);
    sigevent event{};
    event.sigev_notify = SIGEV_THREAD_ID;
    event.sigev_signo = SIGRTMAX;
    event.sigev_value.sival_ptr = this;
    event._sigev_un._tid = static_cast<pid_t>(syscall(SYS_gettid));
    created_ = timer_create(CLOCK_MONOTONIC, &event, &timer_) == 0;
    if (created_) arm();
  }
  Jostler(const Jostler&) = delete;
  Jostler& operator=(const Jostler&) = delete;
  ~Jostler() {
    // A signal that is already queued must not find this object gone.
    sigset_t blocked;
    sigemptyset(&blocked);
    sigaddset(&blocked, SIGRTMAX);
    pthread_sigmask(SIG_BLOCK, &blocked, nullptr);
    if (created_) timer_delete(timer_);
  }

  bool done() const { return interruptions_ >= kInterruptions; }

 private:
  void arm() {
    // Uneven periods do not lock on to one phase of the call.
    const itimerspec once{{}, {0, 30'000 + interruptions_ * 7'919 % 30'000}};
    timer_settime(timer_, 0, &once, nullptr);
  }

  static void interrupt(int, siginfo_t* info, void*) {
    const int saved_errno = errno;
    auto& self = *static_cast<Jostler*>(info->si_value.sival_ptr);
    const timespec pause{0, 20'000};
    nanosleep(&pause, nullptr);
    if (++self.interruptions_ < kInterruptions) self.arm();
    errno = saved_errno;
  }

  timer_t timer_{};
  bool created_;
  std::atomic<int> interruptions_ = 0;
};

/// Gives the results their first bytes, `before`, and runs the job.
bool run_once(const Job& job, std::vector<std::string>& before, Failure& failure) {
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

}  // namespace

std::pair<bool, std::vector<End>> repeat(const std::vector<Job>& jobs, std::int64_t calls,
                                         double seconds) {
  using Clock = std::chrono::steady_clock;
  const auto deadline = Clock::now() + std::chrono::duration<double>(seconds);
  std::atomic<bool> same = true;
  std::vector<End> ends(jobs.size());
  std::vector<std::vector<std::string>> before(jobs.size());
  auto again = [&](std::size_t job) {
    if (!run_once(jobs[job], before[job], ends[job].second)) same = false;
    return ++ends[job].first < calls && same && Clock::now() < deadline;
  };
  if (jobs.size() == 1) {
    while (again(0)) {
    }
  } else {
    std::atomic<std::size_t> started = 0;
    std::vector<std::jthread> threads;
    threads.reserve(jobs.size());
    for (std::size_t job = 0; job < jobs.size(); ++job) {
      threads.emplace_back([&, job] {
        for (++started; started < jobs.size();) std::this_thread::yield();
        const Jostler jostler;
        while (again(job) && !jostler.done()) {
        }
      });
    }
  }
  wait_for_tasks();
  return {same, ends};
}

}  // namespace ferrule::check
