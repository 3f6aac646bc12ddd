// CUDA's streams and events.

#include "cudasim/streams.h"

#include <chrono>
#include <map>
#include <optional>

#include "cudasim/accesses.h"

namespace ferrule::cudasim {
namespace {

struct Stream {
  const char* name;
  std::uint32_t lane;
  /// Whether it takes turns with the legacy default stream.
  bool blocking;
  Clock clock;
};

struct Event {
  unsigned flags;
  Clock clock;
  std::optional<std::chrono::steady_clock::time_point> time;
};

/// Handles are counted, never reused, and never dereferenced. This bit marks XLA's.
constexpr std::uintptr_t kXlaBit = 8;

struct Streams {
  Stream legacy{"the legacy default stream", 0, true};
  /// Successive calls are in order, whichever handle each is given.
  Stream xla{"XLA's stream", 1, false};
  Stream stale{"a stream kept from an earlier call", 2, false};
  std::map<cudaStream_t, Stream> created;
  std::map<cudaEvent_t, Event> events;
  /// Lanes of destroyed streams. They are reused only by later calls, whose buffers are new.
  std::vector<std::uint32_t> retired_lanes, free_lanes;
  std::uint32_t lanes = 3;
  std::uint64_t tick = 0;
  std::uintptr_t handle = 0x1000;
  Clock everything, all_blocking;
};

Streams& streams = *new Streams;

cudaStream_t create(const char* name, bool blocking) {
  if (streams.free_lanes.empty()) streams.free_lanes.push_back(streams.lanes++);
  const auto handle = reinterpret_cast<cudaStream_t>(streams.handle += 2 * kXlaBit);
  streams.created.emplace(handle, Stream{name, streams.free_lanes.back(), blocking});
  streams.free_lanes.pop_back();
  return handle;
}

Stream* find(cudaStream_t handle) {
  const Call* call = device().call;
  if (!handle) {
    const bool per_thread = call && call->per_thread_stream;
    handle = per_thread ? cudaStreamPerThread : cudaStreamLegacy;
  }
  if (handle == cudaStreamLegacy) return &streams.legacy;
  if (handle == cudaStreamPerThread) {
    thread_local cudaStream_t own = create("the per-thread default stream", true);
    handle = own;
  }
  if (call && handle == call->stream) return &streams.xla;
  const auto number = reinterpret_cast<std::uintptr_t>(handle);
  if ((number & kXlaBit) && number <= streams.handle + kXlaBit) return &streams.stale;
  const auto found = streams.created.find(handle);
  return found == streams.created.end() ? nullptr : &found->second;
}

/// Adds one step to `stream`, after all that CUDA puts before it.
Epoch advance(Stream& stream) {
  stream.clock.join(host_clock);
  if (stream.blocking)
    stream.clock.join(&stream == &streams.legacy ? streams.all_blocking : streams.legacy.clock);
  const Epoch epoch{stream.lane, ++streams.tick};
  stream.clock.join(epoch);
  streams.everything.join(epoch);
  if (stream.blocking) streams.all_blocking.join(stream.clock);
  return epoch;
}

Stream& stream_of(cudaStream_t handle) {
  Stream* stream = find(handle);
  require(stream != nullptr, cudaErrorInvalidResourceHandle);
  return *stream;
}

Event& event_of(cudaEvent_t handle) {
  require(streams.events.contains(handle), cudaErrorInvalidResourceHandle);
  return streams.events[handle];
}

cudaError_t wait_for(cudaStream_t handle, const char* function, const char* effect) {
  return api([&] {
    Stream& stream = stream_of(handle);
    forbid_in_capture(function, effect);
    advance(stream);
    host_clock.join(stream.clock);
  });
}

cudaError_t run_on_host(cudaStream_t stream, auto&& function) {
  return api([&] {
    const Watch watch(enqueue(stream, "a host function"));
    self.in_host_function = true;
    function();
    self.in_host_function = false;
  });
}

}  // namespace

void wait_for_device() { host_clock.join(streams.everything); }

Work enqueue(cudaStream_t handle, const std::string& what, Site site) {
  Stream* stream = find(handle);
  const Place place = site.file ? Place{{}, site} : caller();
  if (!stream) {
    const std::string seen = what + " is given a stream that was destroyed or never created";
    drop(cudaErrorInvalidResourceHandle, {"wrong-stream", seen, place});
  }
  Work work{0, advance(*stream), stream->clock};
  if (observing) {
    work.id = records.size();
    records.push_back({work.epoch, what + " on " + stream->name, place, stream == &streams.xla});
  }
  // What a library does as it loads is long over when a program runs.
  if (!device().call) wait_for_device();
  return work;
}

cudaStream_t begin_xla_stream(Epoch& produced) {
  produced = advance(streams.xla);
  // XLA usually repeats its stream, but promises not to: a check must not rely on it.
  const std::uintptr_t handle = observing ? streams.handle += 2 * kXlaBit : 0x1000;
  return reinterpret_cast<cudaStream_t>(handle | kXlaBit);
}

Clock end_xla_stream() {
  advance(streams.xla);
  streams.stale.clock.join(streams.xla.clock);
  streams.free_lanes.insert(streams.free_lanes.end(), streams.retired_lanes.begin(),
                            streams.retired_lanes.end());
  streams.retired_lanes.clear();
  return streams.xla.clock;
}

}  // namespace ferrule::cudasim

using namespace ferrule::cudasim;

cudaError_t cudaDeviceSynchronize() {
  return api([] {
    if (self.call && self.call->phase != Phase::kSetUp) {
      report({"host-sync", "cudaDeviceSynchronize waits for every stream of the device", caller()});
    }
    wait_for_device();
  });
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned flags) {
  return api([&] {
    require(stream && flags <= cudaStreamNonBlocking);
    *stream = create("a stream that the handler created", flags != cudaStreamNonBlocking);
  });
}

cudaError_t cudaStreamGetFlags(cudaStream_t handle, unsigned* flags) {
  return api([&] { *flags = stream_of(handle).blocking ? 0 : cudaStreamNonBlocking; });
}

cudaError_t cudaStreamIsCapturing(cudaStream_t handle, cudaStreamCaptureStatus* status) {
  *status = cudaStreamCaptureStatusNone;
  return api([&] { stream_of(handle); });
}

cudaError_t cudaStreamDestroy(cudaStream_t handle) {
  const auto destroy = [&] {
    const auto removed = streams.created.extract(handle);
    if (removed) streams.retired_lanes.push_back(removed.mapped().lane);
    if (!removed && find(handle) == &streams.xla) {
      report({"wrong-stream", "cudaStreamDestroy destroys XLA's stream", caller()});
    }
    require(!removed.empty(), cudaErrorInvalidResourceHandle);
  };
  return api(destroy, AfterFault::kRun);
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  return wait_for(stream, "cudaStreamSynchronize", "makes the host wait");
}

cudaError_t cudaStreamQuery(cudaStream_t stream) {
  return wait_for(stream, "cudaStreamQuery", "asks whether work has finished");
}

cudaError_t cudaStreamWaitEvent(cudaStream_t handle, cudaEvent_t event, unsigned /*flags*/) {
  return api([&] {
    stream_of(handle).clock.join(event_of(event).clock);
    advance(stream_of(handle));
  });
}

cudaError_t cudaLaunchHostFunc(cudaStream_t stream, cudaHostFn_t function, void* data) {
  return run_on_host(stream, [&] { function(data); });
}

cudaError_t cudaStreamAddCallback(cudaStream_t stream, cudaStreamCallback_t callback, void* data,
                                  unsigned /*flags*/) {
  return run_on_host(stream, [&] { callback(stream, cudaSuccess, data); });
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned flags) {
  return api([&] {
    require(event != nullptr);
    *event = reinterpret_cast<cudaEvent_t>(streams.handle += 2 * kXlaBit);
    streams.events.emplace(*event, Event{flags});
  });
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  return api([&] { require(streams.events.erase(event) > 0, cudaErrorInvalidResourceHandle); },
             AfterFault::kRun);
}

cudaError_t cudaEventRecord(cudaEvent_t handle, cudaStream_t on) {
  return api([&] {
    Event& event = event_of(handle);
    advance(stream_of(on));
    event.clock = stream_of(on).clock;
    if (!(event.flags & cudaEventDisableTiming)) event.time = std::chrono::steady_clock::now();
  });
}

cudaError_t cudaEventQuery(cudaEvent_t event) {
  return api([&] { host_clock.join(event_of(event).clock); });
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  forbid_in_capture("cudaEventSynchronize", "makes the host wait");
  return cudaEventQuery(event);
}

cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t start, cudaEvent_t end) {
  return api([&] {
    const auto from = event_of(start).time, to = event_of(end).time;
    if (!from || !to) throw cudaErrorInvalidResourceHandle;
    *milliseconds = std::chrono::duration<float, std::milli>(*to - *from).count();
  });
}
