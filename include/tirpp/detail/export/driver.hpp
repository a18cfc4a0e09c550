// The C in which an exported source opens the driver, loads a binary and starts its launches.
#pragma once

#include <string>
#include <string_view>

#include "tirpp/detail/toolkit/driver_api.hpp"

namespace tirpp::detail::exported {

inline constexpr std::string_view devices_text = R"c(
/* The launch that max_active_clusters() is about. With none, `cluster` is zero. */
typedef struct { int launch; unsigned cluster, threads[3]; int64_t shared_bytes; } tirpp_cluster_query;

typedef struct {
  int version, last_version; /* Of the GPUs that it runs on. */
  const unsigned char *cubin, *ptx;
  const char* kernels[tirpp_most_kernels + 1]; /* Up to a null. */
  tirpp_cluster_query query;
} tirpp_binary;

typedef struct {
  int ready, ordinal, device, driver_version, has_pools, sm_count, max_active_clusters, shared_limit;
  const tirpp_binary* binary;
  void* context;
  void* functions[tirpp_most_kernels + 1];
  int static_shared_bytes[tirpp_most_kernels + 1]; /* What the author's own CUDA declares. */
} tirpp_gpu;

static const char* tirpp_error_name(int status) {
  const char* name = NULL;
  return tirpp_cuda.cuGetErrorName(status, &name) == 0 && name != NULL ? name : "an unknown error";
}

static int tirpp_went_well(int status, const char* doing) {
  if (status == 0) return 1;
  tirpp_fail("the CUDA driver failed while %s (%s)", doing, tirpp_error_name(status));
  return 0;
}

/* Makes the GPU's context current, and says whether it must be popped. */
static int tirpp_enter(const tirpp_gpu* gpu) {
  void* current = NULL;
  tirpp_cuda.cuCtxGetCurrent(&current);
  return current != gpu->context && tirpp_went_well(tirpp_cuda.cuCtxPushCurrent_v2(gpu->context), "entering a context");
}

static void tirpp_leave(int pushed) {
  void* popped = NULL;
  if (pushed) tirpp_cuda.cuCtxPopCurrent_v2(&popped);
}

static int tirpp_attribute(int device, int which) {
  int value = 0;
  tirpp_went_well(tirpp_cuda.cuDeviceGetAttribute(&value, which, device), "opening the device");
  return value;
}

static int tirpp_count_clusters(const tirpp_gpu* gpu, const tirpp_cluster_query* query) {
  /* With too much shared memory, it is for the launch to say so. */
  if (query->shared_bytes + gpu->static_shared_bytes[query->launch] > gpu->shared_limit) return 1;
  const struct { int id; __attribute__((aligned(8))) unsigned value[16]; } cluster = {
      tirpp_cu_cluster_dimension, {query->cluster, 1, 1}};
  const struct { unsigned extents[6], shared_bytes; const void *stream, *attributes; unsigned attribute_count; } config = {
      {query->cluster, 1, 1, query->threads[0], query->threads[1], query->threads[2]},
      (unsigned)query->shared_bytes, NULL, &cluster, 1};
  int count = 0;
  tirpp_went_well(tirpp_cuda.cuOccupancyMaxActiveClusters(&count, gpu->functions[query->launch], &config), "counting clusters");
  return count > 1 ? count : 1;
}

static void tirpp_load(tirpp_gpu* gpu, int version) {
  const tirpp_binary* binary = gpu->binary;
  const char* forced = getenv("CUDA_FORCE_PTX_JIT");
  void* module = NULL;
  const int native = binary->version / 10 == version / 10 && (forced == NULL || strcmp(forced, "1") != 0);
  if (!native || tirpp_cuda.cuModuleLoadData(&module, binary->cubin) != 0) {
    const int status = tirpp_cuda.cuModuleLoadData(&module, binary->ptx);
    if (status != 0) {
      tirpp_fail("the driver, for CUDA %d.%d, cannot load what %s made (%s); if the driver is the older, update it, or "
                 "export with an NVRTC of its age", gpu->driver_version / 1000, gpu->driver_version % 1000 / 10,
                 tirpp_compiler, tirpp_error_name(status));
    }
  }
  for (int i = 0; binary->kernels[i] != NULL && !tirpp_message[0]; ++i) {
    if (!tirpp_went_well(tirpp_cuda.cuModuleGetFunction(&gpu->functions[i], module, binary->kernels[i]), "loading")) break;
    void* function = gpu->functions[i];
    int* taken = &gpu->static_shared_bytes[i];
    tirpp_went_well(tirpp_cuda.cuFuncGetAttribute(taken, tirpp_cu_static_shared_bytes, function), "loading");
    tirpp_went_well(tirpp_cuda.cuFuncSetAttribute(function, tirpp_cu_max_dynamic_shared_bytes, gpu->shared_limit - *taken),
                    "allowing shared memory");
  }
  if (!tirpp_message[0] && binary->query.cluster > 0) gpu->max_active_clusters = tirpp_count_clusters(gpu, &binary->query);
  if (tirpp_message[0] && module != NULL) tirpp_cuda.cuModuleUnload(module);
}

/* The binaries rise by version, and then by how few GPUs they run on. A GPU takes the last that it can run. */
static void tirpp_prepare(tirpp_gpu* gpu, const tirpp_binary* binaries, int count) {
  int device = 0;
  if (!tirpp_find_driver() || !tirpp_went_well(tirpp_cuda.cuInit(0), "starting")) return;
  if (tirpp_cuda.cuDeviceGet(&device, gpu->ordinal) != 0) tirpp_fail("there is no CUDA device %d", gpu->ordinal);
  if (tirpp_message[0]) return;
  const int version = tirpp_attribute(device, tirpp_cu_capability_major) * 10 + tirpp_attribute(device, tirpp_cu_capability_minor);
  gpu->device = device;
  tirpp_cuda.cuDriverGetVersion(&gpu->driver_version);
  gpu->has_pools = tirpp_attribute(device, tirpp_cu_has_pools);
  gpu->sm_count = tirpp_attribute(device, tirpp_cu_multiprocessor_count);
  gpu->shared_limit = tirpp_attribute(device, tirpp_cu_most_shared_bytes);
  for (int i = 0; i < count; ++i) {
    if (binaries[i].version <= version && version <= binaries[i].last_version) gpu->binary = &binaries[i];
  }
  if (gpu->binary == NULL)
    tirpp_fail("device %d is sm_%d, but the kernel was exported for %s; export it for that too", gpu->ordinal, version, tirpp_targets);
  if (!tirpp_message[0] && gpu->context == NULL)
    tirpp_went_well(tirpp_cuda.cuDevicePrimaryCtxRetain(&gpu->context, device), "opening the device");
  if (tirpp_message[0]) return;
  const int pushed = tirpp_enter(gpu);
  if (!tirpp_message[0]) tirpp_load(gpu, version);
  tirpp_leave(pushed);
}

/* Null if that fails, and then the next call tries again. */
static const tirpp_gpu* tirpp_open(int ordinal, const tirpp_binary* binaries, int count) {
  static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
  static tirpp_gpu gpus[64];
  if (ordinal < 0 || ordinal >= 64) {
    tirpp_fail("there is no CUDA device %d", ordinal);
    return NULL;
  }
  tirpp_gpu* gpu = &gpus[ordinal];
  if (__atomic_load_n(&gpu->ready, __ATOMIC_ACQUIRE)) return gpu;
  pthread_mutex_lock(&mutex);
  if (!gpu->ready) {
    gpu->ordinal = ordinal;
    tirpp_prepare(gpu, binaries, count);
    __atomic_store_n(&gpu->ready, !tirpp_message[0], __ATOMIC_RELEASE);
  }
  pthread_mutex_unlock(&mutex);
  return tirpp_message[0] ? NULL : gpu;
}

/* Registered host memory may have another address on the device. */
static int tirpp_reaches(unsigned long long address) {
  unsigned long long mapped = 0;
  return tirpp_cuda.cuPointerGetAttribute(&mapped, tirpp_cu_device_pointer, address) == 0 && mapped == address;
}

static int tirpp_is_capturing(void* stream) {
  int status = tirpp_cu_not_capturing;
  return stream != NULL && tirpp_cuda.cuStreamIsCapturing(stream, &status) == 0 && status != tirpp_cu_not_capturing;
}

/* It is no memory of the host's or another GPU's. So is what was allocated during a capture, until its graph runs. */
static int tirpp_is_unmapped(const tirpp_gpu* gpu, unsigned long long address) {
  unsigned long long mapped = 0;
  int owner = 0;
  char byte = 0;
  const struct iovec to = {&byte, 1}, from = {(void*)(uintptr_t)address, 1};
  if (address == 0 || tirpp_cuda.cuPointerGetAttribute(&mapped, tirpp_cu_device_pointer, address) == 0) return 0;
  if (tirpp_cuda.cuPointerGetAttribute(&owner, tirpp_cu_owning_device, address) == 0 && owner != gpu->ordinal) return 0;
  return process_vm_readv(getpid(), &to, 1, &from, 1, 0) != 1;
}

static void tirpp_check_device(const tirpp_gpu* gpu, void* stream, const tirpp_array* array) {
  if (array->bytes == 0) return;
  if (tirpp_reaches(array->address)) {
    if (!tirpp_reaches(array->address + array->bytes - 1))
      tirpp_fail("'%s' spans %lld bytes, but its memory ends before that", array->name, (long long)array->bytes);
  } else if (!tirpp_is_capturing(stream) || !tirpp_is_unmapped(gpu, array->address)) {
    tirpp_fail("'%s' is not memory of CUDA device %d", array->name, gpu->ordinal);
  }
}

/* `e` has the extents of the grid and of the CTA, and then the bytes of shared memory. */
static void tirpp_start(void* function, const unsigned* e, void* stream, void** values) {
  if (tirpp_message[0] || e[0] == 0) return;
  tirpp_went_well(tirpp_cuda.cuLaunchKernel(function, e[0], e[1], e[2], e[3], e[4], e[5], e[6], stream, values, NULL),
                  "launching");
}
)c";

/// Declares and finds what `code` uses of the driver, from the tables that are held against cuda.h.
inline std::string driver_text(std::string_view code) {
  std::string constants;
  std::string members;
  std::string lookups;
  const auto constant = [&](std::string_view name, int value) {
    if (code.find(concat("tirpp_cu_", name)) != std::string_view::npos)
      constants += concat("  tirpp_cu_", name, " = ", value, ",\n");
  };
  const auto function = [&](std::string_view name, std::string_view result, std::string parameters, bool for_pools) {
    if (code.find(concat("tirpp_cuda.", name, '(')) == std::string_view::npos) return;
    for (std::size_t at = 0; (at = parameters.find("std::")) != std::string::npos;) parameters.erase(at, 5);
    members += concat("  ", result, " (*", name, ")(", parameters, ");\n");
    const std::string found = concat("tirpp_find(library, \"", name, "\", &tirpp_cuda.", name, ')');
    lookups += concat("  if (!", found, ") ",
                      for_pools ? "tirpp_cuda.lacks_pools = 1" : concat("tirpp_too_old(\"", name, "\")"), ";\n");
  };
#define TIRPP_CONSTANT(name, original, value) constant(#name, value);
#define TIRPP_FUNCTION(name, result, ...) function(#name, #result, #__VA_ARGS__, false);
#define TIRPP_POOL_FUNCTION(name, result, ...) function(#name, #result, #__VA_ARGS__, true);
  TIRPP_DRIVER_CONSTANTS(TIRPP_CONSTANT)
  TIRPP_DRIVER_FUNCTIONS(TIRPP_FUNCTION)
  TIRPP_POOL_FUNCTIONS(TIRPP_POOL_FUNCTION)
#undef TIRPP_POOL_FUNCTION
#undef TIRPP_CONSTANT
#undef TIRPP_FUNCTION
  return concat("\nenum {\n", constants, "};\n\nstatic struct {\n  int found, lacks_pools;\n", members,
                R"c(} tirpp_cuda;

static int tirpp_find(void* library, const char* name, void* function) {
  void* address = dlsym(library, name);
  memcpy(function, &address, sizeof address);
  return address != NULL;
}

static void tirpp_too_old(const char* name) {
  int version = 0;
  if (tirpp_cuda.cuDriverGetVersion != NULL) tirpp_cuda.cuDriverGetVersion(&version);
  tirpp_fail("NVIDIA's driver, for CUDA %d.%d, is too old to have %s; update it to one for what %s makes", version / 1000,
             version % 1000 / 10, name, tirpp_compiler);
}

static int tirpp_find_driver(void) {
  if (tirpp_cuda.found) return 1;
  void* library = dlopen("libcuda.so.1", RTLD_NOW);
  if (library == NULL) {
    tirpp_fail("NVIDIA's driver cannot be opened (%s)", dlerror());
    return 0;
  }
)c",
                lookups, "  return tirpp_cuda.found = !tirpp_message[0];\n}\n");
}

}  // namespace tirpp::detail::exported
