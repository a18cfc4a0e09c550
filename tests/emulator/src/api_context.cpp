// Contexts and each thread's stack of current ones.
#include "driver.hpp"

namespace ptxrun {

Registry<Context, CUcontext> contexts{"context", CUDA_ERROR_INVALID_CONTEXT};

namespace {

// No destructor, so that static destructors can still call the driver.
thread_local struct {
  std::array<CUcontext, 256> items;
  size_t size;
} stack;

void push(CUcontext handle) {
  if (stack.size == std::size(stack.items))
    fail(CUDA_ERROR_OUT_OF_MEMORY, "256 contexts are pushed on this thread; is a pop missing?");
  stack.items[stack.size++] = handle;
}

Context& create(int device, bool primary) {
  auto c = std::make_shared<Context>();
  c->device = device;
  c->primary = primary;
  c->handle = contexts.add(c);
  return *c;
}

Context& primary_of(CUdevice device) {
  checked_device(device);
  for (auto& [handle, c] : contexts.objects)
    if (c->primary && c->device == device) return *c;
  return create(device, true);
}

// Destroyed contexts stay in the registry, inactive, since other threads may still have them current.
void deactivate(Context& c) {
  drain(c);
  release_modules(c);
  release_streams(c);
  release_owned_by(&c);
  c.active = c.fault_reported = false;
  c.fault = CUDA_SUCCESS;
  c.peers = 0;
  c.limits.clear();
}

CUcontext existing(CUcontext handle) {
  if (Context& c = *contexts[handle]; !c.primary && !c.active)
    fail(CUDA_ERROR_CONTEXT_IS_DESTROYED, "the context has been destroyed");
  return handle;
}

Context& given_or_current(CUcontext handle) {
  if (handle == nullptr) return context();
  contexts[handle]->check();
  return *contexts[handle];
}

void check_flags(unsigned flags) { require((flags & ~CU_CTX_FLAGS_MASK) == 0, "unknown context flags"); }

size_t& limit(CUlimit which) {
  require(which >= 0 && which < CU_LIMIT_MAX, "unknown limit");
  size_t initial = which == CU_LIMIT_STACK_SIZE                                               ? 1024
                   : which == CU_LIMIT_PRINTF_FIFO_SIZE || which == CU_LIMIT_MALLOC_HEAP_SIZE ? 8 << 20
                                                                                              : 0;
  return context().limits.insert({which, initial}).first->second;
}

}  // namespace

void Context::check() const {
  if (!active) fail(CUDA_ERROR_CONTEXT_IS_DESTROYED, "the context has been destroyed, released or reset");
  if (fault_reported) throw Error{fault, ""};
}

void Context::report_fault() {
  fault_reported = fault != CUDA_SUCCESS;
  check();
}

Context* context_if_any() { return stack.size != 0 ? contexts[stack.items[stack.size - 1]].get() : nullptr; }

Context& context() {
  Context* c = context_if_any();
  if (c == nullptr) fail(CUDA_ERROR_INVALID_CONTEXT, "no context is current on this thread");
  c->check();
  return *c;
}

}  // namespace ptxrun

using namespace ptxrun;

CUresult cuDevicePrimaryCtxRetain(CUcontext* handle, CUdevice device) {
  return api(__func__, [&] {
    Context& c = primary_of(device);
    out(handle) = c.handle;
    ++c.retains;
    c.active = true;
  });
}

CUresult cuDevicePrimaryCtxRelease(CUdevice device) {
  return api(__func__, [&] {
    Context& c = primary_of(device);
    if (!c.retains) fail(CUDA_ERROR_INVALID_CONTEXT, "the primary context is not retained");
    if (!--c.retains) deactivate(c);
  });
}

CUresult cuDevicePrimaryCtxReset(CUdevice device) {
  return api(__func__, [&] { deactivate(primary_of(device)); });
}

CUresult cuDevicePrimaryCtxSetFlags(CUdevice device, unsigned flags) {
  return api(__func__, [&] { check_flags(flags), primary_of(device).flags = flags; });
}

CUresult cuDevicePrimaryCtxGetState(CUdevice device, unsigned* flags, int* active) {
  return api(__func__, [&] { out(flags) = primary_of(device).flags, out(active) = primary_of(device).active; });
}

CUresult cuCtxCreate(CUcontext* handle, CUctxCreateParams* /*unused*/, unsigned flags, CUdevice device) {
  return api(__func__, [&] {
    check_flags(flags), out(handle);
    Context& c = create(checked_device(device), false);
    c.active = true;
    c.flags = flags;
    push(*handle = c.handle);
  });
}

CUresult cuCtxDestroy(CUcontext handle) {
  return api(__func__, [&] {
    require(handle, "the context is null");
    Context& c = *contexts[existing(handle)];
    if (c.primary) fail(CUDA_ERROR_INVALID_CONTEXT, "a primary context is released, not destroyed");
    deactivate(c);
    stack.size -= context_if_any() == &c;
  });
}

CUresult cuCtxPushCurrent(CUcontext handle) {
  return api(__func__, [&] { require(handle, "the context is null"), push(existing(handle)); });
}

CUresult cuCtxPopCurrent(CUcontext* handle) {
  return api(__func__, [&] {
    if (!stack.size) fail(CUDA_ERROR_INVALID_CONTEXT, "no context is current on this thread");
    --stack.size;
    if (handle) *handle = stack.items[stack.size];
  });
}

CUresult cuCtxSetCurrent(CUcontext handle) {
  return api(__func__, [&] {
    if (handle) existing(handle);
    stack.size -= stack.size > 0;
    if (handle) push(handle);
  });
}

CUresult cuCtxGetCurrent(CUcontext* handle) {
  return api(__func__, [&] { out(handle) = stack.size ? stack.items[stack.size - 1] : nullptr; });
}

CUresult cuCtxGetDevice(CUdevice* device) { return cuCtxGetDevice_v2(device, nullptr); }
CUresult cuCtxGetDevice_v2(CUdevice* device, CUcontext handle) {
  return api("cuCtxGetDevice", [&] {
    Context* c = handle ? contexts[handle].get() : context_if_any();
    out(device) = (c && c->active ? *c : given_or_current(handle)).device;  // answers even after a fault
  });
}

CUresult cuCtxSynchronize() { return cuCtxSynchronize_v2(nullptr); }
CUresult cuCtxSynchronize_v2(CUcontext handle) {
  return api("cuCtxSynchronize", [&] { synchronize(given_or_current(handle)); });
}

CUresult cuCtxGetFlags(unsigned* flags) {
  return api(__func__, [&] { out(flags) = context().flags; });
}

CUresult cuCtxGetId(CUcontext handle, unsigned long long* id) {
  return api(__func__, [&] { out(id) = u64(given_or_current(handle).handle); });
}

CUresult cuCtxGetApiVersion(CUcontext handle, unsigned* version) {
  return api(__func__, [&] { given_or_current(handle), out(version) = 3020; });
}

CUresult cuCtxGetLimit(size_t* value, CUlimit which) {
  return api(__func__, [&] { out(value) = limit(which); });
}

CUresult cuCtxSetLimit(CUlimit which, size_t value) {
  return api(__func__, [&] { limit(which) = value; });
}

CUresult cuCtxGetStreamPriorityRange(int* least, int* greatest) {
  return api(__func__, [&] {
    context();
    if (least) *least = 0;
    if (greatest) *greatest = -5;
  });
}

CUresult cuCtxEnablePeerAccess(CUcontext peer, unsigned flags) {
  return api(__func__, [&] {
    require(!flags, "flags must be 0");
    int device = contexts[peer]->device;
    if (device == context().device) fail(CUDA_ERROR_INVALID_DEVICE, "the peer is on the same device");
    if (context().peers >> device & 1) throw Error{CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED, ""};
    context().peers |= 1u << device;
  });
}

CUresult cuCtxDisablePeerAccess(CUcontext peer) {
  return api(__func__, [&] {
    if (!(context().peers >> contexts[peer]->device & 1))
      fail(CUDA_ERROR_PEER_ACCESS_NOT_ENABLED, "peer access is not enabled");
    context().peers &= ~(1u << contexts[peer]->device);
  });
}
