// The C in which an exported source opens the driver, loads a binary, sizes its launches and starts them.
#pragma once

#include <string>
#include <string_view>

#include "tirpp/cuda/driver_api.hpp"

namespace tirpp::detail::exported {

inline constexpr std::string_view devices_text = R"c(
/* The launch that max_active_clusters() is about. With none, `cluster` is zero. */
typedef struct { int launch; unsigned cluster, threads[3]; int64_t shared_bytes; } tirpp_cluster_query;

typedef struct {
  int version;
  const unsigned char *cubin, *ptx;
  const char* kernels[tirpp_most_kernels + 1]; /* Up to a null. */
  tirpp_cluster_query query;
} tirpp_binary;

typedef struct {
  int ready, ordinal, sm_count, max_active_clusters, shared_limit;
  const tirpp_binary* binary;
  void* context;
  void* functions[tirpp_most_kernels + 1];
  int static_shared_bytes[tirpp_most_kernels + 1]; /* What the author's own CUDA declares. */
} tirpp_gpu;

static int tirpp_went_well(int status, const char* doing) {
  const char* name = "an unknown error";
  if (status == 0) return 1;
  tirpp_cuda.cuGetErrorName(status, &name);
  tirpp_fail("the CUDA driver failed while %s (%s)", doing, name != NULL ? name : "an unknown error");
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
  if (!native || tirpp_cuda.cuModuleLoadData(&module, binary->cubin) != 0)
    tirpp_went_well(tirpp_cuda.cuModuleLoadData(&module, binary->ptx), "loading the PTX, which may need a newer driver");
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

/* The binaries rise by version. A GPU takes the last that is no newer than itself, but sm_90a runs on sm_90 alone. */
static void tirpp_prepare(tirpp_gpu* gpu, const tirpp_binary* binaries, int count) {
  int device = 0;
  if (!tirpp_find_driver() || !tirpp_went_well(tirpp_cuda.cuInit(0), "starting")) return;
  if (tirpp_cuda.cuDeviceGet(&device, gpu->ordinal) != 0) tirpp_fail("there is no CUDA device %d", gpu->ordinal);
  if (tirpp_message[0]) return;
  const int version = tirpp_attribute(device, tirpp_cu_capability_major) * 10 + tirpp_attribute(device, tirpp_cu_capability_minor);
  gpu->sm_count = tirpp_attribute(device, tirpp_cu_multiprocessor_count);
  gpu->shared_limit = tirpp_attribute(device, tirpp_cu_most_shared_bytes);
  for (int i = 0; i < count; ++i) {
    if (binaries[i].version == 90 ? version == 90 : binaries[i].version <= version) gpu->binary = &binaries[i];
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

static void tirpp_check_device(const tirpp_gpu* gpu, const tirpp_array* array) {
  if (array->bytes == 0) return;
  if (!tirpp_reaches(array->address)) tirpp_fail("'%s' is not memory of CUDA device %d", array->name, gpu->ordinal);
  if (!tirpp_reaches(array->address + array->bytes - 1))
    tirpp_fail("'%s' spans %lld bytes, but its memory ends before that", array->name, (long long)array->bytes);
}

/* The grid, then the CTA. */
typedef struct { unsigned extents[6]; int64_t shared_bytes; } tirpp_size;

static unsigned tirpp_axis(const char* tag, tirpp_int extent, int limit) {
  if (extent >= 0 && extent <= limit) return (unsigned)extent;
  tirpp_fail("with these arguments, %s has the extent %s, but it must be from 0 to %d", tag, tirpp_show_int(extent).text, limit);
  return 0;
}

static int tirpp_has_threads(const tirpp_size* size) {
  const unsigned threads = size->extents[3] * size->extents[4] * size->extents[5];
  if (threads > tirpp_max_threads)
    tirpp_fail("with these arguments, a CTA has %u threads, but the limit is %d", threads, tirpp_max_threads);
  return threads > 0;
}

static void tirpp_check_cluster(const tirpp_size* size, unsigned cluster) {
  if (size->extents[0] % cluster == 0) return;
  tirpp_fail("with these arguments, the grid has %u CTAs along x, which is not a multiple of a cluster's %u",
             size->extents[0], cluster);
}

/* Adds a buffer to the CTA's shared memory, and gives its offset. */
static int64_t tirpp_share(const tirpp_gpu* gpu, int launch, tirpp_size* size, const char* name, tirpp_int bytes, int alignment) {
  const int64_t offset = (size->shared_bytes + alignment - 1) / alignment * alignment;
  const int taken = gpu->static_shared_bytes[launch];
  size->shared_bytes = offset + (int64_t)bytes;
  if ((size->shared_bytes + 15) / 16 * 16 + taken > gpu->shared_limit) {
    char beside[64] = "";
    if (taken > 0) snprintf(beside, sizeof beside, " beside the %d that its device functions declare", taken);
    tirpp_fail("with '%s', a CTA needs %lld bytes of shared memory%s, but device %d has %d", name,
               (long long)size->shared_bytes, beside, gpu->ordinal, gpu->shared_limit);
  }
  return offset;
}

static unsigned long long tirpp_take_workspace(tirpp_int bytes, void* stream) {
  unsigned long long address = 0;
  if (bytes == 0 || tirpp_message[0]) return 0;
  return tirpp_went_well(tirpp_cuda.cuMemAllocAsync(&address, (size_t)bytes, stream), "allocating a workspace") ? address : 0;
}

static void tirpp_drop_workspace(unsigned long long address, void* stream) {
  if (address != 0) tirpp_cuda.cuMemFreeAsync(address, stream);
}

static void tirpp_start(void* function, const tirpp_size* size, void* stream, void** values) {
  const unsigned* e = size->extents;
  if (tirpp_message[0] || !(e[0] && e[1] && e[2] && e[3] && e[4] && e[5])) return;
  /* Three neighbouring loads may have been joined into one of 16 bytes, which reads past the last buffer. */
  const unsigned shared = (unsigned)(size->shared_bytes + 15) / 16 * 16;
  tirpp_went_well(tirpp_cuda.cuLaunchKernel(function, e[0], e[1], e[2], e[3], e[4], e[5], shared, stream, values, NULL),
                  "launching");
}
)c";

/// Only for a kernel that has tensor maps. It follows lower/tensor_map.hpp and cuda/tensor_map.hpp.
inline constexpr std::string_view tensor_maps_text = R"c(
/* The last dimension comes first, and strides are in bytes. */
typedef struct {
  __attribute__((aligned(128))) unsigned char encoded[128];
  uint64_t extents[5], strides[5];
  unsigned box[5], rank;
} tirpp_map;

/* Adds the next dimension outwards. `stride` is in elements, or negative in a compact buffer. */
static void tirpp_measure(tirpp_map* map, const char* name, int d, int element, tirpp_int extent, tirpp_int stride,
                          unsigned box) {
  const unsigned i = map->rank++;
  const tirpp_int packed = i == 0 ? element : (tirpp_int)map->strides[i - 1] * map->extents[i - 1];
  /* A stride that leads to no other element can be anything, but the driver still checks it. */
  const tirpp_int bytes = i > 0 && extent == 1 ? (packed + 15) / 16 * 16 : stride < 0 ? packed : stride * element;
  if (extent < 1 || extent > tirpp_most_map_extent) {
    tirpp_fail("with these arguments, '%s' has the extent %s in dimension %d, but a tensor map takes from 1 to %lld",
               name, tirpp_show_int(extent).text, d, tirpp_most_map_extent);
  }
  if (bytes < 1 || bytes > tirpp_most_map_stride) {
    tirpp_fail("with these arguments, '%s' has a stride of %s bytes in dimension %d, but a tensor map takes from 1 to "
               "%lld", name, tirpp_show_int(bytes).text, d, tirpp_most_map_stride);
  }
  if (tirpp_message[0]) return;
  map->extents[i] = (uint64_t)extent;
  map->strides[i] = (uint64_t)bytes;
  map->box[i] = box;
}

/* The map of an empty launch has no dimensions. */
static void tirpp_encode(tirpp_map* map, uint64_t address, int type, int swizzle) {
  static const unsigned every_element[] = {1, 1, 1, 1, 1};
  if (tirpp_message[0] || map->rank == 0) return;
  tirpp_went_well(tirpp_cuda.cuTensorMapEncodeTiled(map->encoded, type, map->rank, (void*)(uintptr_t)address,
                                                    map->extents, map->strides + 1, map->box, every_element,
                                                    tirpp_cu_not_interleaved, swizzle, tirpp_cu_promoted_to_128,
                                                    tirpp_cu_filled_with_zero),
                  "making a tensor map");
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
  const auto function = [&](std::string_view name, std::string_view result, std::string parameters) {
    if (code.find(concat("tirpp_cuda.", name, '(')) == std::string_view::npos) return;
    for (std::size_t at = 0; (at = parameters.find("std::")) != std::string::npos;) parameters.erase(at, 5);
    members += concat("  ", result, " (*", name, ")(", parameters, ");\n");
    lookups += concat("  tirpp_find(library, \"", name, "\", &tirpp_cuda.", name, ");\n");
  };
#define TIRPP_CONSTANT(name, original, value) constant(#name, value);
#define TIRPP_FUNCTION(name, result, ...) function(#name, #result, #__VA_ARGS__);
  TIRPP_DRIVER_CONSTANTS(TIRPP_CONSTANT)
  TIRPP_DRIVER_FUNCTIONS(TIRPP_FUNCTION)
#undef TIRPP_CONSTANT
#undef TIRPP_FUNCTION
  return concat("\nenum {\n", constants, "};\n\nstatic struct {\n  int found;\n", members, R"c(} tirpp_cuda;

static void tirpp_find(void* library, const char* name, void* function) {
  void* address = dlsym(library, name);
  if (address == NULL) tirpp_fail("NVIDIA's driver is too old to have %s", name);
  memcpy(function, &address, sizeof address);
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
