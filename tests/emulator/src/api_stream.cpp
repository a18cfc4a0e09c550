// Streams and events.
#include <ctime>

#include "pools.hpp"

namespace ptxrun {
namespace {

constexpr size_t queue_depth = 1024;

struct Event {
  Context* context;
  unsigned flags;
  Marker marker{};                    // no stream until it is recorded
  std::shared_ptr<double> seconds{};  // when the record ran
  bool queried = false;
  std::shared_ptr<Capture> capture{};  // if it was recorded during one
  std::map<Stream*, size_t> captured{};
};

Registry<Stream, CUstream> streams{"stream"};
Registry<Event, CUevent> events{"event"};
thread_local CUstreamCaptureMode thread_capture_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;

std::shared_ptr<Stream> new_stream(Context& c, Stream::Kind kind) {
  auto s = c.streams.emplace_back(std::make_shared<Stream>());
  s->context = &c;
  s->kind = kind;
  return s;
}

// The legacy stream and the blocking streams wait for each other.
std::vector<Marker> implicit_dependencies(Stream& s) {
  std::vector<Marker> markers;
  for (auto& other : s.context->streams) {
    if (s.kind == other->kind || s.kind == Stream::NonBlocking || other->kind == Stream::NonBlocking) continue;
    if (other->capture)
      other->capture->invalidate(CUDA_ERROR_STREAM_CAPTURE_IMPLICIT,
                                 "the legacy stream was used while a blocking stream is capturing");
    if (!other->queue.empty()) markers.push_back(other->end());
  }
  return markers;
}

// The first query of unfinished work says "not ready"; the next one runs it.
void query(const Marker& marker, bool& queried) {
  if (!marker.reached() && !std::exchange(queried, true)) throw Error{CUDA_ERROR_NOT_READY, ""};
  marker.reach();
  queried = false;
  marker.stream->context->report_fault();
}

Event& uncaptured_event(CUevent handle) {
  Event& e = *events[handle];
  if (e.capture) e.capture->invalidate(CUDA_ERROR_CAPTURED_EVENT, "the event was last recorded in a capturing stream");
  e.context->check();
  return e;
}

void wait_in_capture(Stream& s, Event& e) {
  if (!e.capture)
    s.capture->invalidate(CUDA_ERROR_STREAM_CAPTURE_ISOLATION, "a capturing stream cannot wait for uncaptured work");
  if (e.capture->ended) fail(CUDA_ERROR_CAPTURED_EVENT, "the event belongs to a capture that has ended");
  if (s.capture && s.capture != e.capture)
    s.capture->invalidate(CUDA_ERROR_STREAM_CAPTURE_MERGE, "the event belongs to another capture");
  if (s.kind == Stream::Legacy)
    e.capture->invalidate(CUDA_ERROR_STREAM_CAPTURE_IMPLICIT, "the legacy stream cannot join a capture");
  s.capture = e.capture;
  for (auto [other, count] : e.captured) s.capture->seen[&s][other] = std::max(s.capture->seen[&s][other], count);
}

}  // namespace

u64 thread_id() {
  static thread_local u64 id = new_handle();
  return id;
}

void Capture::invalidate(CUresult code, const char* why) {
  invalid = true;
  fail(code, "%s", why);
}

bool Marker::reached() const { return stream->done >= count; }

void Marker::reach() const {
  Context& c = *stream->context;
  while (!reached()) {
    for (const Marker& earlier : std::exchange(stream->queue.front().after, {})) earlier.reach();
    Task task = std::move(stream->queue.front().task);
    stream->queue.pop_front();
    ++stream->done;
    try {
      if (task && c.fault == CUDA_SUCCESS) task();
    } catch (const Error& e) {
      const char* name;
      cuGetErrorName(c.fault = e.code, &name);
      say(format("%s: %s", name, e.text.c_str()));
    }
  }
}

void Stream::enqueue(Task task, std::vector<Marker> after) {
  if (capture) {
    if (capture->invalid) fail(CUDA_ERROR_STREAM_CAPTURE_INVALIDATED, "an earlier error invalidated the capture");
    capture->graph.tasks.push_back(std::move(task));
    capture->last[this] = capture->seen[this][this] = capture->graph.tasks.size();
    return;
  }
  for (Marker& m : implicit_dependencies(*this)) after.push_back(std::move(m));
  queue.push_back({std::move(after), std::move(task)});
  queried = false;
  if (settings().early || queue.size() > queue_depth) end().reach();
}

void Stream::refuse_if_capturing(const char* what) {
  if (capture)
    capture->invalidate(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED,
                        format("%s is not possible in a capturing stream", what).c_str());
}

void Stream::synchronize() {
  refuse_if_capturing("synchronising");
  if (kind == Legacy) enqueue({});
  end().reach();
  context->report_fault();
}

Stream& stream(CUstream handle) {
  if (handle != nullptr && handle != CU_STREAM_LEGACY && handle != CU_STREAM_PER_THREAD) {
    streams[handle]->context->check();
    return *streams[handle];
  }
  bool per_thread = handle == CU_STREAM_PER_THREAD;
  auto& s = context().default_streams[per_thread ? thread_id() : 0];
  if (!s) s = new_stream(context(), per_thread ? Stream::Blocking : Stream::Legacy);
  return *s;
}

void drain(Context& c) {
  for (size_t i = c.streams.size(); i-- > 0;)
    c.streams[i]->end().reach();  // newest first, to expose a missing dependency
}

void synchronize(Context& c) {
  for (auto& s : c.streams) s->refuse_if_capturing("synchronising the context");
  drain(c);
  c.report_fault();
  release_spare_memory();
}

void refuse_during_capture() {
  if (thread_capture_mode == CU_STREAM_CAPTURE_MODE_RELAXED) return;
  for (auto& s : context().streams) {
    Capture* c = s->capture.get();
    if (c == nullptr || c->mode == CU_STREAM_CAPTURE_MODE_RELAXED) continue;
    if (c->thread == thread_id() ||
        (c->mode == CU_STREAM_CAPTURE_MODE_GLOBAL && thread_capture_mode == CU_STREAM_CAPTURE_MODE_GLOBAL))
      c->invalidate(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "this call is not allowed during stream capture");
  }
}

void release_streams(Context& c) {
  streams.remove_if([&](Stream& s) { return s.context == &c; });
  events.remove_if([&](Event& e) { return e.context == &c; });
  c.streams.clear();
  c.default_streams.clear();
}

}  // namespace ptxrun

using namespace ptxrun;

CUresult cuStreamCreate(CUstream* handle, unsigned flags) { return cuStreamCreateWithPriority(handle, flags, 0); }
CUresult cuStreamCreateWithPriority(CUstream* handle, unsigned flags, int priority) {
  return api("cuStreamCreate", [&] {
    require(flags <= CU_STREAM_NON_BLOCKING, "unknown flags"), out(handle);
    *handle = streams.add(new_stream(context(), flags ? Stream::NonBlocking : Stream::Blocking));
    streams[*handle]->priority = std::clamp(priority, -5, 0);
  });
}

CUresult cuStreamDestroy(CUstream handle) {
  return api(__func__, [&] {
    auto s = streams[handle];
    s->end().reach();
    std::erase(s->context->streams, s);
    streams.remove(handle);
    s->context->check();
  });
}

CUresult cuStreamSynchronize(CUstream handle) {
  return api(__func__, [&] {
    stream(handle).synchronize();
    release_spare_memory();
  });
}

CUresult cuStreamQuery(CUstream handle) {
  return api(__func__, [&] {
    Stream& s = stream(handle);
    s.refuse_if_capturing("querying");
    if (s.kind == Stream::Legacy && s.queue.empty() && !implicit_dependencies(s).empty()) s.enqueue({});
    query(s.end(), s.queried);
  });
}

CUresult cuStreamGetFlags(CUstream handle, unsigned* flags) {
  return api(__func__, [&] { out(flags) = stream(handle).kind == Stream::NonBlocking; });
}

CUresult cuStreamGetPriority(CUstream handle, int* priority) {
  return api(__func__, [&] { out(priority) = stream(handle).priority; });
}

CUresult cuStreamGetDevice(CUstream handle, CUdevice* device) {
  return api(__func__, [&] { out(device) = stream(handle).context->device; });
}

CUresult cuStreamGetCtx(CUstream handle, CUcontext* context) { return cuStreamGetCtx_v2(handle, context, nullptr); }
CUresult cuStreamGetCtx_v2(CUstream handle, CUcontext* context, CUgreenCtx* green) {
  return api("cuStreamGetCtx", [&] {
    out(context) = stream(handle).context->handle;
    if (green) *green = nullptr;
  });
}

CUresult cuStreamWaitEvent(CUstream handle, CUevent event, unsigned flags) {
  return api(__func__, [&] {
    require(!flags, "flags must be 0");
    Stream& s = stream(handle);
    Event& e = *events[event];
    if (e.capture || (s.capture && e.marker.stream))
      wait_in_capture(s, e);
    else if (e.marker.stream)
      s.enqueue({}, {e.marker});
  });
}

// Runs at once, since the caller may wait for it without calling the driver.
CUresult cuLaunchHostFunc(CUstream handle, CUhostFn function, void* data) {
  return api(__func__, [&] {
    require(function, "the function is null");
    Stream& s = stream(handle);
    s.enqueue([=] { function(data); });
    if (!s.capture) s.end().reach();
  });
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode* mode) {
  return api(__func__, [&] { std::swap(out(mode), thread_capture_mode); });
}

// ---- Events ----

CUresult cuEventCreate(CUevent* handle, unsigned flags) {
  return api(__func__, [&] {
    require(flags < 8, "unknown flags"), out(handle);
    *handle = events.add(std::make_shared<Event>(Event{&context(), flags}));
  });
}

CUresult cuEventDestroy(CUevent handle) {
  return api(__func__, [&] { events.remove(handle); });
}

CUresult cuEventRecord(CUevent handle, CUstream on) { return cuEventRecordWithFlags(handle, on, 0); }
CUresult cuEventRecordWithFlags(CUevent handle, CUstream on, unsigned flags) {
  return api("cuEventRecord", [&] {
    require(!flags, "flags must be 0");
    Event& e = *events[handle];
    Stream& s = stream(on);
    if (e.context != s.context) fail(CUDA_ERROR_INVALID_HANDLE, "the event and the stream are in different contexts");
    e.capture = s.capture;
    if (e.capture) return void(e.captured = s.capture->seen[&s]);
    s.enqueue([seconds = e.seconds = std::make_shared<double>()] {
      timespec t;
      clock_gettime(CLOCK_MONOTONIC, &t);
      *seconds = t.tv_sec + t.tv_nsec * 1e-9;
    });
    e.marker = s.end();
    e.queried = false;
  });
}

CUresult cuEventQuery(CUevent handle) {
  return api(__func__, [&] {
    if (Event& e = uncaptured_event(handle); e.marker.stream) query(e.marker, e.queried);
  });
}

CUresult cuEventSynchronize(CUevent handle) {
  return api(__func__, [&] {
    Event& e = uncaptured_event(handle);
    if (e.marker.stream) e.marker.reach();
    e.context->report_fault();
    release_spare_memory();
  });
}

CUresult cuEventElapsedTime(float* milliseconds, CUevent first, CUevent second) {
  return api(__func__, [&] {
    Event &start = uncaptured_event(first), &end = uncaptured_event(second);
    if (!start.marker.stream || !end.marker.stream) fail(CUDA_ERROR_INVALID_HANDLE, "an event has not been recorded");
    if ((start.flags | end.flags) & CU_EVENT_DISABLE_TIMING)
      fail(CUDA_ERROR_INVALID_HANDLE, "an event has timing disabled");
    if (start.context != end.context) fail(CUDA_ERROR_INVALID_HANDLE, "the events are in different contexts");
    if (!start.marker.reached() || !end.marker.reached())
      fail(CUDA_ERROR_NOT_READY, "an event has not completed; synchronise first");
    out(milliseconds) = (*end.seconds - *start.seconds) * 1e3;
  });
}
