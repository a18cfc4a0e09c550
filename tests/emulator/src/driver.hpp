// The objects behind the driver API's handles. One lock covers every call, kernel execution included.
#pragma once
#include "machine.hpp"
#include "memory.hpp"

namespace ptxrun {

// Runs an entry point's body under the lock, turning an Error into a message and a return code.
// An Error without text is an ordinary answer, such as "not ready", and is not printed.
CUresult guarded(const char* name, bool needs_init, void (*body)(const void*), const void* closure);
template <class F>
CUresult api(const char* name, const F& body, bool needs_init = true) {
  return guarded(name, needs_init, [](const void* closure) { (*static_cast<const F*>(closure))(); }, &body);
}
extern bool initialized;

void require(bool ok, const char* why);  // CUDA_ERROR_INVALID_VALUE unless ok
template <class T>
T& out(T* pointer) {
  return require(pointer, "a pointer argument is null"), *pointer;
}

// Handles are numbers that are never reused, so a stale or mistyped one is always noticed.
u64 new_handle();
template <class T, class Handle>
struct Registry {
  const char* what;
  CUresult error = CUDA_ERROR_INVALID_HANDLE;
  std::map<Handle, std::shared_ptr<T>>& objects =
      *new std::map<Handle, std::shared_ptr<T>>;  // outlives static destructors

  Handle add(std::shared_ptr<T> object) {
    return objects.emplace(reinterpret_cast<Handle>(new_handle()), std::move(object)).first->first;
  }
  const std::shared_ptr<T>& operator[](Handle h) const {
    auto found = objects.find(h);
    if (found == objects.end()) fail(error, "%p is not a live %s", static_cast<void*>(h), what);
    return found->second;
  }
  void remove(Handle h) { (*this)[h], objects.erase(h); }
  template <class F>
  void remove_if(F f) {
    std::erase_if(objects, [&](auto& entry) { return f(*entry.second); });
  }
};

// ---- Contexts (api_context.cpp) ----

struct Stream;

struct Context {
  CUcontext handle = nullptr;
  int device = 0;
  bool primary = false, active = false;
  int retains = 0;
  unsigned flags = 0;
  u32 peers = 0;
  CUresult fault = CUDA_SUCCESS;  // sticky
  bool fault_reported = false;    // by a synchronising call; from then on every call fails
  std::map<CUlimit, size_t> limits;
  std::map<u64, std::shared_ptr<Stream>> default_streams;  // 0: the legacy stream; others: per thread
  std::vector<std::shared_ptr<Stream>> streams;            // all of them

  void check() const;
  void report_fault();
};

extern Registry<Context, CUcontext> contexts;
Context& context();  // the current one, which must be usable
Context* context_if_any();
int checked_device(CUdevice device);

// ---- Streams (api_stream.cpp) ----
// Work is queued, and runs only when something has to wait for it.

using Task = std::function<void()>;

struct Marker {  // the first `count` tasks of a stream
  std::shared_ptr<Stream> stream;
  u64 count = 0;
  bool reached() const;
  void reach() const;
};

struct GraphAllocation;  // api_graph.cpp

struct Graph {
  std::vector<Task> tasks;  // in an order that respects every dependency
  std::vector<std::shared_ptr<GraphAllocation>> allocates, frees;
  bool instantiated = false;
};

struct Capture {
  Graph graph;
  std::map<Stream*, size_t> last;                     // for each stream, one past its last task
  std::map<Stream*, std::map<Stream*, size_t>> seen;  // how much of the others each stream waits for
  Stream* origin;
  CUstreamCaptureMode mode;
  u64 thread, id;
  bool invalid = false, ended = false;

  [[noreturn]] void invalidate(CUresult code, const char* why);
};

struct Stream : std::enable_shared_from_this<Stream> {
  struct Work {
    std::vector<Marker> after;
    Task task;
  };
  Context* context;
  enum Kind : u8 { Legacy, Blocking, NonBlocking } kind;
  int priority = 0;
  std::deque<Work> queue;
  u64 done = 0;
  bool queried = false;
  std::shared_ptr<Capture> capture;

  Marker end() { return {shared_from_this(), done + queue.size()}; }
  void enqueue(Task task, std::vector<Marker> after = {});
  void synchronize();
  void refuse_if_capturing(const char* what);
};

Stream& stream(CUstream handle);
void drain(Context& c);  // runs everything queued, without reporting a fault
void synchronize(Context& c);
void refuse_during_capture();  // for calls that cannot be captured
void release_streams(Context& c);
u64 thread_id();

// ---- Modules (api_module.cpp) ----

using Attributes = std::map<CUfunction_attribute, int>;  // those that have been set

struct KernelCost {  // from ptxas when PTXRUN_PTXAS is set; otherwise a guess
  int registers = 32;
};
using Costs = std::map<std::string, KernelCost>;
Costs assemble(const Syntax& syntax);  // ptxas.cpp

struct LoadedFunction {
  std::shared_ptr<const Module> module;
  const Kernel* kernel;
  Context* context;
  CUmodule module_handle;
  KernelCost cost;
  Attributes own;
  std::shared_ptr<std::map<int, Attributes>> inherited;  // from cuKernelSetAttribute, by device

  int attribute(CUfunction_attribute which, int device) const;
  int attribute(CUfunction_attribute a) const { return attribute(a, context->device); }
};

// Accepts a CUkernel too, as the launch and occupancy calls do.
LoadedFunction& launchable(CUfunction handle, Context& c);
void release_modules(Context& c);

}  // namespace ptxrun
