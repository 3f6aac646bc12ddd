// Mistakes in code that the host's compiler builds as it is written. Each is harmless for k = 1.

#include <ferrule/ferrule.h>
#include <pthread.h>

#include <array>
#include <cassert>
#include <future>
#include <mutex>
#include <optional>
#include <span>
#include <thread>
#include <vector>

using namespace ferrule;

struct Vec3 {
  float& operator[](int i) { return parts[i]; }
  float parts[3];
};

[[gnu::noinline]] inline float quietly(In<float, "h,w"> x, int k) noexcept { return x(0, k); }

[[gnu::noinline]] inline float on_a_large_stack(int k) {
  float large[1 << 26];
  for (int i = 0; i < k; ++i) large[i] = 1;
  asm volatile("" : : "r"(large) : "memory");
  return large[0];
}

[[gnu::noinline]] inline float on_a_growing_stack(int k) {
  float large[k];
  for (int i = 0; i < k; ++i) large[i] = 1;
  asm volatile("" : : "r"(large) : "memory");
  return large[0];
}

[[gnu::noinline]] inline float recursing(int k) {
  volatile float kept = 1;
  return k == 1 ? kept : recursing(k - 1) * kept;
}

[[gnu::noinline]] inline float allocating(int k) {
  const std::vector<float> kept(300, 1);
  return k == 1 ? kept[0] : allocating(k - 1) * kept[k % 300];
}

#pragma GCC diagnostic ignored "-Wreturn-type"
[[gnu::noinline]] inline float ending(int k) {
  if (k == 1) return 1;
}

[[gnu::noinline]] inline float mistake(In<float, "h,w"> x, int k, std::string_view name) {
  float local[4] = {1, 1, 1, 1};
  if (name == "row") return x(k, 0);
  if (name == "column") return x(1, k);
  if (name == "axis") return x.shape(k) == 4;
  if (name == "noexcept") return quietly(x, k);
  if (name == "quotient") return 2 / k == 2;
  if (name == "remainder") return 1 + 7 % k;
  if (name == "overflow") return (INT32_MIN + (k > 0)) / k < 0;
  if (name == "assert") assert(k == 1);
  if (name == "local") return local[k];
  if (name == "pointer") return *(local + k);
  if (name == "member") return Vec3{1, 1, 1}[k];
  if (name == "std::array") return std::array<float, 4>{1, 1, 1, 1}[k];
  if (name == "front") return std::vector<float>(k, 1).front();
  if (name == "back") return std::span(local, k).back();
  if (name == "text") return name[k] == 'e';
  if (name == "optional") return *(k ? std::optional(1.f) : std::nullopt);
  if (name == "large") return k == 1 ? 1 : on_a_large_stack(k);
  if (name == "growing") return on_a_growing_stack(k);
  if (name == "negative") return on_a_growing_stack(k);
  if (name == "recursion") return recursing(k);
  if (name == "allocating") return allocating(k);
  if (name == "return") return ending(k);
  if (name == "null") {
    const float* volatile found = k == 1 ? local : nullptr;
    return *found;  // NOLINT(clang-analyzer-core.NullDereference)
  }
  return 1;
}

FERRULE_KERNEL void in_a_kernel(In<float, "h,w"> x, In<int32_t> k, Out<float> y,
                                std::string_view name, std::string_view where) {
  asm volatile("");  // Ferrule's compiler refuses this.
  y = mistake(x, k, name);
}

FERRULE_FUNCTION void in_a_function(Context& ctx, In<float, "h,w"> x, In<int32_t> k, Out<float> y,
                                    std::string_view name, std::string_view where) {
  auto work = [&] { y = mistake(x, k, name); };
  if (where == "function") work();
  if (where == "parallel_for") ctx.parallel_for(64, [&](int64_t i) { i == 63 ? work() : void(); });
  if (where == "thread") std::thread(work).join();
  if (where == "async") std::async(std::launch::async, work).wait();
  if (where == "pthread") {
    const auto start = [](void* f) -> void* { return (*static_cast<decltype(work)*>(f))(), f; };
    pthread_t thread;
    pthread_create(&thread, nullptr, start, &work);
    pthread_join(thread, nullptr);
  }
  if (where == "beside a thread") {
    std::thread other([] { std::this_thread::sleep_for(std::chrono::milliseconds(20)); });
    work();
    other.join();
  }
  if (where == "lock") {
    static std::mutex mutex;
    const std::lock_guard lock(mutex);
    work();
  }
  if (where == "catch") {
    try {
      work();
    } catch (...) {
    }
  }
  if (where == "state") {
    struct State {
      State(decltype(work)* f, int) { (*f)(); }
    };
    ctx.state<State>(&work, k);
  }
}
