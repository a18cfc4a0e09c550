// The mock driver's answers.
#include <cstdlib>
#include <cstring>

#include "log.hpp"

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

}  // namespace

extern "C" {

MockLog mock_log{};

int cuDriverGetVersion(int* version) { return answer(version, setting("MOCK_VERSION", 99000)); }
int cuGetErrorName(int /*status*/, const char** /*name*/) { return 1; }
int cuDeviceGetCount(int* count) { return answer(count, 1); }
int cuDevicePrimaryCtxRetain(void** context, int /*device*/) { return answer<void*>(context, &mock_log); }
int cuCtxGetCurrent(void** context) { return answer<void*>(context, &mock_log); }
int cuStreamIsCapturing(void* /*stream*/, int* status) { return answer(status, 0); }

int cuDeviceGetAttribute(int* value, int which, int /*device*/) {
  const int sm = setting("MOCK_SM", 90);
  return answer(value, which == 75 ? sm / 10 : which == 76 ? sm % 10 : 128);
}

int cuMemAlloc_v2(unsigned long long* address, std::size_t bytes) {
  static unsigned long long end = 256;
  ++mock_log.others;
  *address = end;
  end += bytes / 256 * 256 + 256;
  return 0;
}

int cuPointerGetAttribute(void* mapped, int /*which*/, unsigned long long address) {
  ++mock_log.others;
  return answer(static_cast<unsigned long long*>(mapped), address + setting("MOCK_SHIFT", 0));
}

int cuModuleLoadData(void** module, const void* image) {
  constexpr int unsupported_ptx_version = 222;
  const bool is_cubin = std::memcmp(image, "\177ELF", 4) == 0;
  ++(is_cubin ? mock_log.cubins : mock_log.ptx);
  return is_cubin || setting("MOCK_VERSION", 0) == 0 ? answer<void*>(module, &mock_log) : unsupported_ptx_version;
}

int cuLaunchKernel(void* /*function*/, unsigned /*gx*/, unsigned /*gy*/, unsigned /*gz*/, unsigned /*x*/,
                   unsigned /*y*/, unsigned /*z*/, unsigned /*shared*/, void* /*stream*/, void** /*arguments*/,
                   void** /*extra*/) {
  ++mock_log.launches;
  return 0;
}
}
