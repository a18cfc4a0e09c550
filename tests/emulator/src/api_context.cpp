// Contexts and each thread's stack of current ones.
#include "driver.hpp"

namespace ptxrun {

Registry<Context, CUcontext> contexts{"context", CUDA_ERROR_INVALID_CONTEXT};

namespace {

// No destructor, so that static destructors can still call the driver.
thread_local struct {
  CUcontext items[256];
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

Context& primaryOf(CUdevice device) {
  checkedDevice(device);
  for (auto& [handle, c] : contexts.objects)
    if (c->primary && c->device == device) return *c;
  return create(device, true);
}

// Destroyed contexts stay in the registry, inactive, since other threads may still have them current.
void deactivate(Context& c) {
  drain(c);
  releaseModules(c);
  releaseStreams(c);
  releaseOwnedBy(&c);
  c.active = c.faultReported = false;
  c.fault = CUDA_SUCCESS;
  c.peers = 0;
  c.limits.clear();
}

CUcontext existing(CUcontext handle) {
  if (Context& c = *contexts[handle]; !c.primary && !c.active)
    fail(CUDA_ERROR_CONTEXT_IS_DESTROYED, "the context has been destroyed");
  return handle;
}

Context& givenOrCurrent(CUcontext handle) {
  if (!handle) return context();
  contexts[handle]->check();
  return *contexts[handle];
}

void checkFlags(unsigned flags) { require(!(flags & ~CU_CTX_FLAGS_MASK), "unknown context flags"); }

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
  if (faultReported) throw Error{fault, ""};
}

void Context::reportFault() {
  faultReported = fault != CUDA_SUCCESS;
  check();
}

Context* contextIfAny() { return stack.size ? contexts[stack.items[stack.size - 1]].get() : nullptr; }

Context& context() {
  Context* c = contextIfAny();
  if (!c) fail(CUDA_ERROR_INVALID_CONTEXT, "no context is current on this thread");
  c->check();
  return *c;
}

}  // namespace ptxrun

using namespace ptxrun;

CUresult cuDevicePrimaryCtxRetain(CUcontext* handle, CUdevice device) {
  return api(__func__, [&] {
    Context& c = primaryOf(device);
    out(handle) = c.handle;
    ++c.retains;
    c.active = true;
  });
}

CUresult cuDevicePrimaryCtxRelease(CUdevice device) {
  return api(__func__, [&] {
    Context& c = primaryOf(device);
    if (!c.retains) fail(CUDA_ERROR_INVALID_CONTEXT, "the primary context is not retained");
    if (!--c.retains) deactivate(c);
  });
}

CUresult cuDevicePrimaryCtxReset(CUdevice device) {
  return api(__func__, [&] { deactivate(primaryOf(device)); });
}

CUresult cuDevicePrimaryCtxSetFlags(CUdevice device, unsigned flags) {
  return api(__func__, [&] { checkFlags(flags), primaryOf(device).flags = flags; });
}

CUresult cuDevicePrimaryCtxGetState(CUdevice device, unsigned* flags, int* active) {
  return api(__func__, [&] { out(flags) = primaryOf(device).flags, out(active) = primaryOf(device).active; });
}

CUresult cuCtxCreate(CUcontext* handle, CUctxCreateParams*, unsigned flags, CUdevice device) {
  return api(__func__, [&] {
    checkFlags(flags), out(handle);
    Context& c = create(checkedDevice(device), false);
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
    stack.size -= contextIfAny() == &c;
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
    Context* c = handle ? contexts[handle].get() : contextIfAny();
    out(device) = (c && c->active ? *c : givenOrCurrent(handle)).device;  // answers even after a fault
  });
}

CUresult cuCtxSynchronize() { return cuCtxSynchronize_v2(nullptr); }
CUresult cuCtxSynchronize_v2(CUcontext handle) {
  return api("cuCtxSynchronize", [&] { synchronize(givenOrCurrent(handle)); });
}

CUresult cuCtxGetFlags(unsigned* flags) {
  return api(__func__, [&] { out(flags) = context().flags; });
}

CUresult cuCtxGetId(CUcontext handle, unsigned long long* id) {
  return api(__func__, [&] { out(id) = u64(givenOrCurrent(handle).handle); });
}

CUresult cuCtxGetApiVersion(CUcontext handle, unsigned* version) {
  return api(__func__, [&] { givenOrCurrent(handle), out(version) = 3020; });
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
