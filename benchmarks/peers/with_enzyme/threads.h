// Runs the items on threads. It follows the kernels, and first drops their names for the maths.
#pragma once

#undef cos
#undef exp
#undef log
#undef sqrt

extern "C" int pthread_create(unsigned long*, const void*, void* (*)(void*), void*);
extern "C" int pthread_join(unsigned long, void**);

/// Calls `work(thread)` on each of some threads.
template <int Threads, class Work>
static void on_threads(Work work) {
  struct Task {
    Work* work;
    long thread;
    unsigned long handle;
  } tasks[Threads];
  auto start = [](void* task) -> void* {
    (*static_cast<Task*>(task)->work)(static_cast<Task*>(task)->thread);
    return nullptr;
  };
  for (int t = 0; t < Threads; ++t) tasks[t] = {&work, t, 0};
  for (int t = 1; t < Threads; ++t) pthread_create(&tasks[t].handle, nullptr, start, &tasks[t]);
  work(0);
  for (int t = 1; t < Threads; ++t) pthread_join(tasks[t].handle, nullptr);
}
