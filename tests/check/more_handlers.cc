// More plain FFI handlers: the kinds of fault in other shapes, and correct code that resembles
// them. more_cases.py says which is which. All share one binding, so that the file builds quickly.

#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cmath>
#include <complex>
#include <condition_variable>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <mutex>
#include <random>
#include <thread>
#include <utility>
#include <vector>

#include "xla/ffi/api/ffi.h"

namespace ffi = xla::ffi;

namespace {

struct Call {
  ffi::RemainingArgs args;
  ffi::RemainingRets rets;
  ffi::Dictionary attrs;
  ffi::ThreadPool pool;
  ffi::Error error = ffi::Error::Success();

  ffi::AnyBuffer arg(int i) const { return *args.get<ffi::AnyBuffer>(i); }
  ffi::AnyBuffer ret(int i) const { return **rets.get<ffi::AnyBuffer>(i); }
  template <class T = float>
  T* in(int i = 0) const {
    return static_cast<T*>(arg(i).untyped_data());
  }
  template <class T = float>
  T* out(int i = 0) const {
    return static_cast<T*>(ret(i).untyped_data());
  }
  int64_t size(int i = 0) const { return static_cast<int64_t>(arg(i).element_count()); }
  int64_t out_size(int i = 0) const { return static_cast<int64_t>(ret(i).element_count()); }

  /// Runs four tasks on XLA's threads and waits for them.
  void parallel(const std::function<void(int)>& task) {
    std::atomic<int> done = 0;
    for (int part = 0; part < 4; ++part) {
      pool.Schedule([&, part] {
        task(part);
        ++done;
      });
    }
    while (done < 4) std::this_thread::yield();
  }
};

XLA_FFI_Error* Dispatch(XLA_FFI_CallFrame* frame, void (*body)(Call&)) {
  const auto handler =
      ffi::Ffi::Bind().RemainingArgs().RemainingRets().Attrs().Ctx<ffi::ThreadPool>().To(
          [body](ffi::RemainingArgs args, ffi::RemainingRets rets, ffi::Dictionary attrs,
                 ffi::ThreadPool pool) {
            Call call{args, rets, attrs, pool};
            body(call);
            return call.error;
          });
  return handler->Call(frame);
}

void Double(const float* x, float* y, int64_t n) {
  for (int64_t i = 0; i < n; ++i) y[i] = 2 * x[i];
}

}  // namespace

#define HANDLER(name)                                                                              \
  static void name##Body(Call& c);                                                                 \
  extern "C" XLA_FFI_Error* name(XLA_FFI_CallFrame* frame) { return Dispatch(frame, name##Body); } \
  static void name##Body([[maybe_unused]] Call& c)

HANDLER(Twice) { Double(c.in(), c.out(), c.size()); }

// ---- Operands and bounds ----

HANDLER(SentinelSearch) {
  float* x = c.in();
  const float last = std::exchange(x[c.size() - 1], 1.0f);
  int32_t i = 0;
  while (x[i] <= 0) ++i;
  x[c.size() - 1] = last;
  *c.out<int32_t>() = i;
}

HANDLER(ClampedSqrt) {
  for (int64_t i = 0; i < c.size(); ++i) {
    if (c.in()[i] < 0) c.in()[i] = 0;
    c.out()[i] = std::sqrt(c.in()[i]);
  }
}

HANDLER(BackwardDiff) {
  for (int64_t i = 0; i < c.size(); ++i) c.out()[i] = c.in()[i] - c.in()[i - 1];
}

HANDLER(WordCopy) { std::memcpy(c.out(), c.in(), (c.size() + 3) / 4 * 4); }

HANDLER(FarStride) {
  for (int64_t i = 0; i < c.out_size(); ++i) c.out()[i] = c.in()[i * 5000];
}

HANDLER(AlignedTail) {
  if (reinterpret_cast<uintptr_t>(c.in()) % 16 != 0) {
    c.error = ffi::Error::InvalidArgument("unaligned");
    return;
  }
  const int64_t n = *c.attrs.get<bool>("masked") ? c.size() : (c.size() + 3) / 4 * 4;
  float sum = 0;
  for (int64_t i = 0; i < n; ++i) sum += c.in()[i];
  *c.out() = sum;
}

// ---- Garbage in results ----

HANDLER(PositiveMask) {
  for (int64_t i = 0; i < c.size(); ++i) {
    if (c.in()[i] > 0) c.out<bool>()[i] = true;
  }
}

HANDLER(ToComplex) {
  for (int64_t i = 0; i < c.size(); ++i) c.out<std::complex<float>>()[i].real(c.in()[i]);
}

HANDLER(HalfCopy) { std::memcpy(c.out(), c.in(), c.size()); }

HANDLER(KeepPositive) {
  int32_t count = 0;
  for (int64_t i = 0; i < c.size(); ++i) {
    if (c.in()[i] > 0) c.out()[count++] = c.in()[i];
  }
  *c.out<int32_t>(1) = count;
}

HANDLER(BetaZero) {
  for (int64_t i = 0; i < c.size(); ++i) c.out()[i] = c.in()[i] + 0.0f * c.out()[i];
}

HANDLER(RunningMax) {
  for (int64_t i = 0; i < c.size(); ++i) *c.out() = std::max(*c.out(), c.in()[i]);
}

HANDLER(DirtyWorkspace) {
  for (int64_t i = 0; i < c.size(); ++i) c.out()[i] = c.out(1)[0] += c.in()[i];
}

HANDLER(CleanWorkspace) {
  c.out(1)[0] = 0;
  DirtyWorkspaceBody(c);
}

// ---- Aliasing ----

HANDLER(AddInto) {
  for (int64_t i = 0; i < c.size(); ++i) c.out()[i] += c.in(1)[i];
}

HANDLER(ScaleOperand) { Double(c.in(), c.in(), c.size()); }

HANDLER(SmoothInterior) {
  for (int64_t i = 1; i + 1 < c.size(); ++i) c.out()[i] = (c.in()[i - 1] + c.in()[i + 1]) / 2;
}

HANDLER(PrefixSumInPlace) {
  for (int64_t i = 1; i < c.size(); ++i) c.out()[i] = c.out()[i - 1] + c.in()[i];
}

// ---- State ----

HANDLER(FirstWeights) {
  static const std::vector<float> weights(c.in(1), c.in(1) + c.size(1));
  for (int64_t i = 0; i < c.size(); ++i) c.out()[i] = c.in()[i] * weights[i];
}

HANDLER(FirstAttribute) {
  static const float gain = *c.attrs.get<float>("gain");
  for (int64_t i = 0; i < c.size(); ++i) c.out()[i] = c.in()[i] * gain;
}

HANDLER(FirstSize) {
  static const float scale = 1.0f / static_cast<float>(c.size());
  for (int64_t i = 0; i < c.size(); ++i) c.out()[i] = c.in()[i] * scale;
}

HANDLER(EveryHundredth) {
  static std::atomic<int> calls = 0;
  Double(c.in(), c.out(), c.size());
  if (++calls % 100 == 0) c.out()[0] = 0;
}

HANDLER(Dither) {
  static std::random_device device;
  for (int64_t i = 0; i < c.size(); ++i) c.out()[i] = c.in()[i] + static_cast<float>(device() % 99);
}

HANDLER(MemoByAddress) {
  thread_local const float* key = nullptr;
  thread_local float first;
  if (std::exchange(key, c.in()) != c.in()) first = c.in()[0];
  *c.out() = first;
}

HANDLER(MemoByValue) {
  static std::mutex mutex;
  static std::vector<float> key, value;
  static int misses = 0;
  const std::lock_guard lock(mutex);
  if (!std::equal(key.begin(), key.end(), c.in(), c.in() + c.size())) {
    ++misses;
    key.assign(c.in(), c.in() + c.size());
    value.resize(key.size());
    Double(key.data(), value.data(), c.size());
  }
  std::copy(value.begin(), value.end(), c.out());
}

template <class T>
void WriteToFirst(Call& c) {
  static T* const first = c.out<T>();
  Double(c.in(), first, c.size());
}
HANDLER(FirstResult) { WriteToFirst<float>(c); }

HANDLER(KeptAttribute) {
  static const float* const taps = c.attrs.get<ffi::Span<const float>>("taps")->begin();
  for (int64_t i = 0; i < c.size(); ++i) c.out()[i] = c.in()[i] * taps[0];
}

HANDLER(KeptShape) {
  static const ffi::Span<const int64_t> shape = c.arg(0).dimensions();
  Double(c.in(), c.out(), shape[0]);
}

HANDLER(RotatingSum) {
  static std::atomic<int64_t> start = 0;
  const int64_t first = start += 37;
  float sum = 0;
  for (int64_t i = 0; i < c.size(); ++i) sum += c.in()[(first + i) % c.size()];
  *c.out() = sum;
}

static std::atomic<float> configured_gain = 0;
extern "C" void set_gain(float gain) { configured_gain = gain; }
HANDLER(SetGain) { set_gain(*c.in()); }
HANDLER(ApplyGain) {
  for (int64_t i = 0; i < c.size(); ++i) c.out()[i] = c.in()[i] * configured_gain;
}

HANDLER(ReadTable) {
  const auto* table = reinterpret_cast<const float*>(*c.attrs.get<int64_t>("table"));
  for (int64_t i = 0; i < c.size(); ++i) c.out()[i] = table[c.in<int32_t>()[i]];
}

// ---- Threads ----

static void SumOfSquares(Call& c, float* scratch) {
  for (int64_t i = 0; i < c.size(); ++i) scratch[i] = c.in()[i] * c.in()[i];
  float sum = 0;
  for (int64_t i = 0; i < c.size(); ++i) sum += scratch[i];
  *c.out() = sum;
}

HANDLER(StaticScratch) {
  static float scratch[64];
  SumOfSquares(c, scratch);
}

HANDLER(LockedScratch) {
  static std::mutex mutex;
  static float scratch[64];
  const std::lock_guard lock(mutex);
  SumOfSquares(c, scratch);
}

HANDLER(PoolSum) {
  const bool locked = *c.attrs.get<bool>("locked");
  std::mutex mutex;
  float *x = c.in(), *total = c.out();
  const int64_t n = c.size();
  *total = 0;
  c.parallel([&](int part) {
    float sum = 0;
    for (int64_t i = part; i < n; i += 4) sum += x[i];
    std::unique_lock lock(mutex, std::defer_lock);
    if (locked) lock.lock();
    *total += sum;
  });
}

HANDLER(ThreadHistogram) {
  const int32_t* ids = c.in<int32_t>();
  float* counts = c.out();
  const int64_t n = c.size();
  std::fill_n(counts, c.out_size(), 0);
  const auto count = [&](int part) {
    for (int64_t i = part; i < n; i += 2) counts[ids[i]] += 1;
  };
  std::thread first(count, 0), second(count, 1);
  first.join();
  second.join();
}

HANDLER(PoolAppend) {
  std::atomic<int> next = 0;
  float *x = c.in(), *y = c.out();
  const int64_t n = c.size();
  c.parallel([&](int part) {
    for (int64_t i = part; i < n; i += 4) y[next++] = x[i];
  });
}

HANDLER(ForgottenTask) {
  c.pool.Schedule([x = c.in(), y = c.out(), n = c.size()] { Double(x, y, n); });
}

HANDLER(DetachedThread) { std::thread(Double, c.in(), c.out(), c.size()).detach(); }

HANDLER(OpenMpTwice) {
  float *x = c.in(), *y = c.out();
  const int64_t n = c.size();
#pragma omp parallel for num_threads(2)
  for (int64_t i = 0; i < n; ++i) y[i] = 2 * x[i];
}

// A worker that starts with the first call and lives on.
HANDLER(OwnWorker) {
  struct Worker {
    std::mutex turn, mutex;
    std::condition_variable changed;
    Call* job = nullptr;
  };
  static Worker& worker = *[] {
    auto* made = new Worker;
    std::thread([made] {
      for (std::unique_lock lock(made->mutex);; made->changed.notify_all()) {
        made->changed.wait(lock, [&] { return made->job; });
        TwiceBody(*std::exchange(made->job, nullptr));
      }
    }).detach();
    return made;
  }();
  const std::lock_guard turn(worker.turn);
  std::unique_lock lock(worker.mutex);
  worker.job = &c;
  worker.changed.notify_all();
  worker.changed.wait(lock, [&] { return !worker.job; });
}

static ffi::Future TwiceLaterImpl(ffi::ThreadPool pool, ffi::AnyBuffer x,
                                  ffi::Result<ffi::AnyBuffer> y) {
  ffi::Promise promise;
  ffi::Future future(promise);
  pool.Schedule([=]() mutable {
    Double(x.typed_data<float>(), y->typed_data<float>(), x.element_count());
    promise.SetAvailable();
  });
  return future;
}
XLA_FFI_DEFINE_HANDLER_SYMBOL(
    TwiceLater, TwiceLaterImpl,
    ffi::Ffi::Bind().Ctx<ffi::ThreadPool>().Arg<ffi::AnyBuffer>().Ret<ffi::AnyBuffer>());

// ---- XLA's state: more_cases.py registers these as bundles ----

struct Plan {
  static inline ffi::TypeId id;
  float gain;
};
extern "C" ffi::TypeId* plan_id() { return &Plan::id; }
extern "C" const ffi::TypeInfo* plan_info() {
  static const ffi::TypeInfo info = ffi::MakeTypeInfo<Plan>();
  return &info;
}

static ffi::ErrorOr<std::unique_ptr<Plan>> MakePlanImpl(ffi::Dictionary attrs) {
  return std::make_unique<Plan>(Plan{*attrs.get<float>("gain")});
}
XLA_FFI_DEFINE_HANDLER_SYMBOL(MakePlan, MakePlanImpl, ffi::Ffi::BindInstantiate().Attrs());

static ffi::Error UsePlanImpl(Plan* plan, ffi::AnyBuffer x, ffi::Result<ffi::AnyBuffer> y,
                              ffi::Dictionary attrs) {
  for (size_t i = 0; i < x.element_count(); ++i) {
    y->typed_data<float>()[i] = x.typed_data<float>()[i] * plan->gain;
  }
  if (*attrs.get<bool>("decay")) plan->gain /= 2;
  return ffi::Error::Success();
}
XLA_FFI_DEFINE_HANDLER_SYMBOL(
    UsePlan, UsePlanImpl,
    ffi::Ffi::Bind().Ctx<ffi::State<Plan>>().Arg<ffi::AnyBuffer>().Ret<ffi::AnyBuffer>().Attrs());

// ---- Batches and derivatives ----

HANDLER(Multiply) {
  for (int64_t i = 0; i < c.out_size(); ++i) c.out()[i] = c.in()[i] * c.in(1)[i];
}

HANDLER(MultiplyShared) {
  for (int64_t i = 0; i < c.out_size(); ++i) {
    c.out()[i] = c.in()[i % c.size()] * c.in(1)[i % c.size(1)];
  }
}

HANDLER(AddCount) {
  for (int64_t i = 0; i < c.size(); ++i) c.out()[i] = c.in()[i] + *c.in<int32_t>(1);
}

HANDLER(Demean) {
  float mean = 0;
  for (int64_t i = 0; i < c.size(); ++i) mean += c.in()[i] / static_cast<float>(c.size());
  for (int64_t i = 0; i < c.size(); ++i) c.out()[i] = c.in()[i] - mean;
}

// ---- Effects and failures ----

HANDLER(Print) { std::printf("%g\n", *c.in()); }

HANDLER(PrintAndPass) {
  std::fprintf(stderr, "%g\n", *c.in());
  std::copy_n(c.in(), c.size(), c.out());
}

HANDLER(StoreLatest) {
  set_gain(*c.in());
  *c.out<int32_t>() = 0;
}

HANDLER(Abort) {
  std::fputs("the plan is missing\n", stderr);
  std::abort();
}

HANDLER(Spin) {
  for (volatile bool forever = true; forever;) {
  }
}

HANDLER(Throw) { *c.out() = std::vector<float>().at(1); }

HANDLER(Exit) { _exit(3); }

HANDLER(SecondCallCrashes) {
  static std::atomic<int> calls = 0;
  if (++calls == 2) std::abort();
  TwiceBody(c);
}

HANDLER(NeedsSorted) {
  if (!std::is_sorted(c.in(), c.in() + c.size())) std::abort();
  if (*c.in() < 0) c.error = ffi::Error::InvalidArgument("x must not be negative");
  TwiceBody(c);
}

// ---- What must not be registered ----

extern "C" void PlainFunction(const float* x, float* y, int64_t n) { Double(x, y, n); }

extern "C" XLA_FFI_Error* FromTheFuture(XLA_FFI_CallFrame* frame) {
  XLA_FFI_Error* error = Twice(frame);
  if (auto* query = reinterpret_cast<XLA_FFI_Metadata_Extension*>(frame->extension_start)) {
    query->metadata->api_version.minor_version = 99;
  }
  return error;
}
