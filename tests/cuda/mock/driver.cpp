// The mock driver's answers.
#include <elf.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>
#include <map>
#include <memory>
#include <string_view>
#include <utility>

#include "log.hpp"
#include "tirpp/detail/toolkit/driver_api.hpp"

namespace {

int setting(const char* name, int otherwise) {
  const char* value = std::getenv(name);
  return value != nullptr ? std::atoi(value) : otherwise;
}

template <class T>
int answer(T* place, T value) {
  *place = value;
  return 0;
}

constexpr int invalid_value = 1;
constexpr int out_of_memory = 2;
constexpr int not_supported = 801;

struct UserObject {
  void* data;
  void (*end)(void*);
};

/// The one object of each graph. A graph has the handle of its stream.
std::map<void*, UserObject*>& graphs() {
  static auto& all = *new std::map<void*, UserObject*>;
  return all;
}

/// Whether a tensor map was encoded since the last launch. It is then the kernel's first argument.
bool has_map = false;

/// The size of each allocation, or zero. A launch is tested to take nothing from the heap, so this takes nothing.
std::array<std::size_t, 1024> sizes{};
/// The host can read none of the addresses from here on.
constexpr unsigned long long first_address = 1ULL << 50;

int allocate(unsigned long long* address, std::size_t bytes, std::uint64_t& total, std::uint64_t beside) {
  auto* const slot = std::ranges::find(sizes, 0);
  if (slot == sizes.end() || bytes > MockLog::memory_bytes - total - beside) return out_of_memory;
  *slot = bytes;
  total += bytes;
  return answer(address, first_address + (slot - sizes.begin()) * MockLog::memory_bytes);
}

int release(unsigned long long address, std::uint64_t& total) {
  total -= std::exchange(sizes.at((address - first_address) / MockLog::memory_bytes), 0);
  return 0;
}

int count_copy(std::size_t bytes) {
  ++mock_log.copies;
  mock_log.copied_bytes += bytes;
  return 0;
}

/// The version of CUDA that made a cubin or PTX.
int made_by(const char* image, bool is_cubin) {
  Elf64_Ehdr header{};
  if (is_cubin) std::memcpy(&header, image, sizeof header);
  // The older kind of cubin has it in its header, and the newer one in a note.
  if (is_cubin && header.e_ident[EI_ABIVERSION] < 8) return static_cast<int>(header.e_version / 10 * 1000);
  const std::string_view text(image, is_cubin ? header.e_shoff : std::strlen(image));
  char* rest = nullptr;
  const long major = std::strtol(text.substr(text.find(", release ")).data() + 10, &rest, 10);
  return static_cast<int>(major * 1000 + (is_cubin ? 0 : std::strtol(rest + 1, nullptr, 10) * 10));
}

}  // namespace

extern "C" {

MockLog mock_log{};

int cuDriverGetVersion(int* version) { return answer(version, setting("MOCK_VERSION", 99000)); }
int cuGetErrorName(int /*status*/, const char** /*name*/) { return 1; }
int cuDeviceGetCount(int* count) { return answer(count, 1); }
int cuDevicePrimaryCtxRetain(void** context, int /*device*/) { return answer<void*>(context, &mock_log); }
int cuCtxGetCurrent(void** context) { return answer<void*>(context, &mock_log); }
int cuStreamIsCapturing(void* /*stream*/, int* status) { return answer(status, setting("MOCK_CAPTURE", 0)); }
int cuDeviceTotalMem_v2(std::size_t* bytes, int /*device*/) {
  return answer<std::size_t>(bytes, MockLog::memory_bytes);
}

int cuDeviceGetAttribute(int* value, int which, int /*device*/) {
  const int sm = setting("MOCK_SM", 90);
  if (which == 97) return answer(value, 48 << 10);
  if (which == 115) return answer(value, setting("MOCK_POOLS", 1));
  return answer(value, which == 75 ? sm / 10 : which == 76 ? sm % 10 : 128);
}

int cuMemAlloc_v2(unsigned long long* address, std::size_t bytes) {
  ++mock_log.others;
  return allocate(address, bytes, mock_log.plain_bytes, std::max(mock_log.pooled_bytes, mock_log.kept_bytes));
}

int cuMemAllocAsync(unsigned long long* address, std::size_t bytes, void* /*stream*/) {
  ++mock_log.others;
  if (setting("MOCK_POOLS", 1) == 0) return not_supported;
  return allocate(address, bytes, mock_log.pooled_bytes, mock_log.plain_bytes);
}

int cuMemAllocFromPoolAsync(unsigned long long* address, std::size_t bytes, void* pool, void* stream) {
  const int status = pool == &mock_log.pools ? cuMemAllocAsync(address, bytes, stream) : invalid_value;
  mock_log.kept_bytes = std::max(mock_log.kept_bytes, mock_log.pooled_bytes);
  return status;
}

int cuMemFree_v2(unsigned long long address) { return release(address, mock_log.plain_bytes); }

int cuMemFreeAsync(unsigned long long address, void* /*stream*/) { return release(address, mock_log.pooled_bytes); }

int cuMemPoolCreate(void** pool, const void* /*properties*/) {
  if (setting("MOCK_POOLS", 2) < 2) return not_supported;
  ++mock_log.pools;
  return answer<void*>(pool, &mock_log.pools);
}

int cuMemPoolSetAttribute(void* /*pool*/, int /*which*/, void* value) {
  return answer(&mock_log.release_threshold, *static_cast<std::uint64_t*>(value));
}

int cuMemPoolTrimTo(void* /*pool*/, std::size_t bytes) { return answer<std::uint64_t>(&mock_log.kept_bytes, bytes); }

int cuStreamGetCaptureInfo_v3(void* stream, int* /*status*/, std::uint64_t* /*id*/, void** graph,
                              void* const** /*nodes*/, const void** /*edges*/, std::size_t* /*count*/) {
  return answer(graph, stream);
}

int cuUserObjectCreate(void** object, void* data, void (*end)(void*), unsigned /*count*/, unsigned /*flags*/) {
  return answer<void*>(object, new UserObject{data, end});
}

int cuGraphRetainUserObject(void* graph, void* object, unsigned /*count*/, unsigned /*flags*/) {
  return answer(&graphs()[graph], static_cast<UserObject*>(object));
}

int cuGraphDestroy(void* graph) {
  const std::unique_ptr<UserObject> object(graphs().extract(graph).mapped());
  object->end(object->data);
  return 0;
}

int cuMemcpyHtoD_v2(unsigned long long /*to*/, const void* /*from*/, std::size_t bytes) { return count_copy(bytes); }
int cuMemcpyDtoH_v2(void* /*to*/, unsigned long long /*from*/, std::size_t bytes) { return count_copy(bytes); }

int cuMemcpy2D_v2(const void* request) {
  const auto& copy = *static_cast<const tirpp::detail::cuda::Copy2D*>(request);
  const auto [least, most] = std::minmax(copy.from.pitch, copy.to.pitch);
  return least < copy.width || most > INT32_MAX ? invalid_value : count_copy(copy.width * copy.height);
}

int cuPointerGetAttribute(void* result, int which, unsigned long long address) {
  ++mock_log.others;
  if (which == 9 && setting("MOCK_OWNER", -1) >= 0) return answer(static_cast<int*>(result), setting("MOCK_OWNER", 0));
  if (which != 3 || setting("MOCK_UNMAPPED", 0) != 0) return invalid_value;
  return answer(static_cast<unsigned long long*>(result), address + setting("MOCK_SHIFT", 0));
}

int cuTensorMapEncodeTiled(void* map, int /*type*/, unsigned /*rank*/, void* /*address*/,
                           const std::uint64_t* /*extents*/, const std::uint64_t* /*strides*/, const unsigned* /*box*/,
                           const unsigned* /*steps*/, int /*interleave*/, int /*swizzle*/, int /*promotion*/,
                           int /*fill*/) {
  std::memset(map, 0xFF, 128);
  has_map = true;
  return 0;
}

int cuModuleLoadData(void** module, const void* image) {
  constexpr int invalid_image = 200;
  constexpr int unsupported_ptx_version = 222;
  const bool is_cubin = std::memcmp(image, "\177ELF", 4) == 0;
  ++(is_cubin ? mock_log.cubins : mock_log.ptx);
  if (made_by(static_cast<const char*>(image), is_cubin) > setting("MOCK_VERSION", 99000))
    return is_cubin ? invalid_image : unsupported_ptx_version;
  return answer<void*>(module, &mock_log);
}

int cuLaunchKernel(void* /*function*/, unsigned /*gx*/, unsigned /*gy*/, unsigned /*gz*/, unsigned /*x*/,
                   unsigned /*y*/, unsigned /*z*/, unsigned /*shared*/, void* /*stream*/, void** arguments,
                   void** /*extra*/) {
  ++mock_log.launches;
  if (std::exchange(has_map, false)) mock_log.map_word = static_cast<const std::uint64_t*>(arguments[0])[1];
  return 0;
}
}
