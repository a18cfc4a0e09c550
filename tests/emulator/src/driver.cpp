// The lock, error names, and finding entry points by name.
#include "driver.hpp"

#include <dlfcn.h>

#include <mutex>

namespace ptxrun {

bool initialized = false;

u64 new_handle() {
  static u64 last = 0xCD00'0000'0000;
  return last += 16;
}

void require(bool ok, const char* why) {
  if (!ok) fail(CUDA_ERROR_INVALID_VALUE, "%s", why);
}

CUresult guarded(const char* name, bool needs_init, void (*body)(const void*), const void* closure) {
  static std::recursive_mutex mutex;
  std::lock_guard lock(mutex);
  try {
    if (needs_init && !initialized) fail(CUDA_ERROR_NOT_INITIALIZED, "cuInit has not succeeded");
    body(closure);
    return CUDA_SUCCESS;
  } catch (const Error& e) {
    const char* code;
    cuGetErrorName(e.code, &code);
    if (!e.text.empty() && !settings().quiet) say(format("%s: %s: %s", name, code, e.text.c_str()));
    return e.code;
  } catch (const std::bad_alloc&) {
    say(format("%s: the host is out of memory", name));
    return CUDA_ERROR_OUT_OF_MEMORY;
  }
}

struct ErrorText {
  CUresult code;
  const char *name, *text;
};
#define ERROR(name, text) {CUDA_ERROR_##name, "CUDA_ERROR_" #name, text}
static constexpr auto error_texts = std::to_array<ErrorText>({
    {CUDA_SUCCESS, "CUDA_SUCCESS", "no error"},
    ERROR(INVALID_VALUE, "invalid argument"),
    ERROR(OUT_OF_MEMORY, "out of memory"),
    ERROR(NOT_INITIALIZED, "initialization error"),
    ERROR(DEINITIALIZED, "driver shutting down"),
    ERROR(STUB_LIBRARY, "CUDA driver is a stub library"),
    ERROR(NO_DEVICE, "no CUDA-capable device is detected"),
    ERROR(INVALID_DEVICE, "invalid device ordinal"),
    ERROR(INVALID_IMAGE, "device kernel image is invalid"),
    ERROR(INVALID_CONTEXT, "invalid device context"),
    ERROR(NO_BINARY_FOR_GPU, "no kernel image is available for execution on the device"),
    ERROR(UNSUPPORTED_LIMIT, "limit is not supported on this architecture"),
    ERROR(INVALID_PTX, "a PTX JIT compilation failed"),
    ERROR(JIT_COMPILER_NOT_FOUND, "PTX JIT compiler library not found"),
    ERROR(UNSUPPORTED_PTX_VERSION, "the provided PTX was compiled with an unsupported toolchain"),
    ERROR(INVALID_SOURCE, "device kernel source is invalid"),
    ERROR(FILE_NOT_FOUND, "file not found"),
    ERROR(INVALID_HANDLE, "invalid resource handle"),
    ERROR(ILLEGAL_STATE, "the operation cannot be performed in the present state"),
    ERROR(NOT_FOUND, "named symbol not found"),
    ERROR(NOT_READY, "device not ready"),
    ERROR(ILLEGAL_ADDRESS, "an illegal memory access was encountered"),
    ERROR(LAUNCH_OUT_OF_RESOURCES, "too many resources requested for launch"),
    ERROR(LAUNCH_TIMEOUT, "the launch timed out and was terminated"),
    ERROR(PEER_ACCESS_ALREADY_ENABLED, "peer access is already enabled"),
    ERROR(PEER_ACCESS_NOT_ENABLED, "peer access has not been enabled"),
    ERROR(PRIMARY_CONTEXT_ACTIVE, "cannot set while device is active in this process"),
    ERROR(CONTEXT_IS_DESTROYED, "context is destroyed"),
    ERROR(ASSERT, "device-side assert triggered"),
    ERROR(HOST_MEMORY_ALREADY_REGISTERED, "part or all of the requested memory range is already mapped"),
    ERROR(HOST_MEMORY_NOT_REGISTERED, "pointer does not correspond to a registered memory region"),
    ERROR(HARDWARE_STACK_ERROR, "hardware stack error"),
    ERROR(ILLEGAL_INSTRUCTION, "an illegal instruction was encountered"),
    ERROR(MISALIGNED_ADDRESS, "misaligned address"),
    ERROR(INVALID_ADDRESS_SPACE, "operation not supported on global/shared address space"),
    ERROR(INVALID_PC, "invalid program counter"),
    ERROR(LAUNCH_FAILED, "unspecified launch failure"),
    ERROR(COOPERATIVE_LAUNCH_TOO_LARGE, "too many blocks in cooperative launch"),
    ERROR(NOT_PERMITTED, "operation not permitted"),
    ERROR(NOT_SUPPORTED, "operation not supported"),
    ERROR(SYSTEM_DRIVER_MISMATCH, "system has unsupported display driver / cuda driver combination"),
    ERROR(STREAM_CAPTURE_UNSUPPORTED, "operation not permitted when stream is capturing"),
    ERROR(STREAM_CAPTURE_INVALIDATED, "operation failed due to a previous error during capture"),
    ERROR(STREAM_CAPTURE_MERGE, "operation would result in a merge of separate capture sequences"),
    ERROR(STREAM_CAPTURE_UNMATCHED, "capture was not ended in the same stream as it began"),
    ERROR(STREAM_CAPTURE_UNJOINED, "capturing stream has unjoined work"),
    ERROR(STREAM_CAPTURE_ISOLATION, "dependency created on uncaptured work in another stream"),
    ERROR(STREAM_CAPTURE_IMPLICIT, "operation would make the legacy stream depend on a capturing blocking stream"),
    ERROR(CAPTURED_EVENT, "operation not permitted on an event last recorded in a capturing stream"),
    ERROR(STREAM_CAPTURE_WRONG_THREAD, "attempt to terminate a thread-local capture sequence from another thread"),
    ERROR(INVALID_CLUSTER_SIZE, "a kernel launch error has occurred due to cluster misconfiguration"),
    ERROR(UNKNOWN, "unknown error"),
});

namespace {

CUresult describe_error(CUresult code, const char** result, const char* ErrorText::* field) {
  if (result == nullptr) return CUDA_ERROR_INVALID_VALUE;
  *result = nullptr;
  for (const ErrorText& e : error_texts)
    if (e.code == code) *result = e.*field;
  return *result != nullptr ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

}  // namespace

// Entry points that cuda.h renames: the old name, the current suffix, and the CUDA version that introduced it.
#define RENAMED(X)                          \
  X(cuDeviceTotalMem, _v2, 3020)            \
  X(cuCtxCreate, _v4, 12050)                \
  X(cuCtxDestroy, _v2, 4000)                \
  X(cuCtxPushCurrent, _v2, 4000)            \
  X(cuCtxPopCurrent, _v2, 4000)             \
  X(cuDeviceGetUuid, _v2, 11040)            \
  X(cuDevicePrimaryCtxRelease, _v2, 11000)  \
  X(cuDevicePrimaryCtxReset, _v2, 11000)    \
  X(cuDevicePrimaryCtxSetFlags, _v2, 11000) \
  X(cuModuleGetGlobal, _v2, 3020)           \
  X(cuMemGetInfo, _v2, 3020)                \
  X(cuMemAlloc, _v2, 3020)                  \
  X(cuMemAllocPitch, _v2, 3020)             \
  X(cuMemFree, _v2, 3020)                   \
  X(cuMemGetAddressRange, _v2, 3020)        \
  X(cuMemAllocHost, _v2, 3020)              \
  X(cuMemHostGetDevicePointer, _v2, 3020)   \
  X(cuMemHostRegister, _v2, 6050)           \
  X(cuMemcpyHtoD, _v2, 3020)                \
  X(cuMemcpyDtoH, _v2, 3020)                \
  X(cuMemcpyDtoD, _v2, 3020)                \
  X(cuMemcpyHtoDAsync, _v2, 3020)           \
  X(cuMemcpyDtoHAsync, _v2, 3020)           \
  X(cuMemcpyDtoDAsync, _v2, 3020)           \
  X(cuMemcpy2D, _v2, 3020)                  \
  X(cuMemcpy2DUnaligned, _v2, 3020)         \
  X(cuMemcpy2DAsync, _v2, 3020)             \
  X(cuMemsetD8, _v2, 3020)                  \
  X(cuMemsetD16, _v2, 3020)                 \
  X(cuMemsetD32, _v2, 3020)                 \
  X(cuMemsetD2D8, _v2, 3020)                \
  X(cuMemsetD2D16, _v2, 3020)               \
  X(cuMemsetD2D32, _v2, 3020)               \
  X(cuStreamDestroy, _v2, 4000)             \
  X(cuEventDestroy, _v2, 4000)              \
  X(cuEventElapsedTime, _v2, 12080)         \
  X(cuStreamBeginCapture, _v2, 10010)       \
  X(cuGraphInstantiate, WithFlags, 12000)   \
  X(cuGetProcAddress, _v2, 12000)

namespace {

CUresult refuse_old_name(const char* name, const char* suffix) {
  say(format("%s is an obsolete entry point, which may have other parameters; cuda.h means %s%s", name, name, suffix));
  return CUDA_ERROR_NOT_SUPPORTED;
}

}  // namespace

#define OLD_NAME(name, suffix, version)                                        \
  __attribute__((visibility("default"))) CUresult old_##name() __asm__(#name); \
  CUresult old_##name() { return refuse_old_name(#name, #suffix); }
RENAMED(OLD_NAME)

namespace {

void* find_entry_point(std::string name, int version) {
#define CURRENT_NAME(old, suffix, since) \
  if (name == #old && version >= (since)) name += #suffix;
  RENAMED(CURRENT_NAME)
  // From 13.0 these names mean the variants with more parameters, although cuda.h does not rename them.
  if (version >= 13000 && (name == "cuCtxGetDevice" || name == "cuCtxSynchronize")) name += "_v2";
  if (version >= 12050 && name == "cuStreamGetCtx") name += "_v2";
  Dl_info self;
  dladdr(reinterpret_cast<void*>(&find_entry_point), &self);
  static void* library = dlopen(self.dli_fname, RTLD_NOW | RTLD_NOLOAD);
  return dlsym(library, name.c_str());
}

}  // namespace

}  // namespace ptxrun

using namespace ptxrun;

CUresult cuGetErrorName(CUresult code, const char** name) { return describe_error(code, name, &ErrorText::name); }
CUresult cuGetErrorString(CUresult code, const char** text) { return describe_error(code, text, &ErrorText::text); }

CUresult cuGetProcAddress(const char* symbol, void** address, int version, cuuint64_t flags,
                          CUdriverProcAddressQueryResult* status) {
  return api(
      __func__,
      [&] {
        require(symbol, "the symbol is null");
        require(version <= settings().driver_version, "cudaVersion is newer than this driver");
        if (flags > CU_GET_PROC_ADDRESS_LEGACY_STREAM)
          fail(CUDA_ERROR_NOT_SUPPORTED, "ptxrun has no per-thread-stream entry points");
        Text name = symbol;  // the real driver knows base names only
        bool plain = name.starts_with("cu") && name.find('_') == Text::npos;
        out(address) = plain ? find_entry_point(symbol, version) : nullptr;
        if (status) *status = *address ? CU_GET_PROC_ADDRESS_SUCCESS : CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND;
        if (!*address && !settings().quiet) say(format("cuGetProcAddress: no entry point %s", symbol));
      },
      false);
}

// NVRTC asks for this too, to find the driver's compilation cache, and does without.
CUresult cuGetExportTable(const void** /*unused*/, const CUuuid* /*unused*/) {
  Dl_info caller;
  if (dladdr(__builtin_return_address(0), &caller) != 0 && std::strstr(caller.dli_fname, "nvrtc") != nullptr)
    return CUDA_ERROR_NOT_SUPPORTED;
  return api(
      __func__, [] { fail(CUDA_ERROR_NOT_SUPPORTED, "ptxrun serves the driver API only, not libcudart"); }, false);
}
