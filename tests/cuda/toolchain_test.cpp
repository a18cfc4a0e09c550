// What lies between a kernel and the GPU: its source, NVRTC, the driver, and the settings that steer them.
#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <future>
#include <map>
#include <optional>

#include "devices.hpp"
#include "process.hpp"
#include "tirpp/detail/lower/lower.hpp"
#include "tirpp/detail/nvrtc/nvrtc_release.hpp"
#include "tirpp/detail/toolkit/driver_api.hpp"
#include "tirpp/detail/toolkit/nvrtc_api.hpp"

#if __has_include(<nvrtc.h>)
#include <cuda.h>
#include <nvrtc.h>
#endif

namespace {

namespace cuda = tp::detail::cuda;
namespace fs = std::filesystem;
using test::contains;
using test::is_alone;
using test::Setting;
using test::TemporaryFolder;
using test::text_of;
using tp::detail::concat;

constexpr int saxpy_line = tp::Span::here().line;
constexpr auto saxpy = tp::kernel("saxpy(a, x, y)", [](const tp::Expr<float>& a, const tp::Buffer<const float, "n">& x,
                                                       const tp::Buffer<float, "n">& y) {
  const auto i = tp::let(tp::cta_id(tp::ceildiv(x.extent(0), 128)) * 128 + tp::thread_id(128), "i");
  tp::if_(i < x.extent(0), [&] { y(i) = a * x(i) + y(i); });
});

}  // namespace

TEST_CASE("the CUDA reads as a person's would") {
  CHECK(tp::emit_cuda(saxpy) == R"(extern "C" __global__ void __launch_bounds__(128) saxpy_kernel(
    float a, const float* __restrict__ x, float* __restrict__ y, int n) {
  const int bx = blockIdx.x;
  const int tx = threadIdx.x;
  const int i = bx * 128 + tx;
  if (i < n) {
    y[i] = a * x[i] + y[i];
  }
}
)");
}

DEVICE_TEST("parentheses stand wherever the meaning needs them") {
  const auto formulas = [](const auto& a, const auto& b, const auto& c) {
    return std::array{a - (b - c),
                      a / (b * c),
                      a * (b / c),
                      (a + b) % c,
                      -(-a),
                      a - -b,
                      (a & b) + c,
                      a << (b & c),
                      (a | b) & c,
                      ~(a + b),
                      +((a < b) == (c < b)),
                      +((a > b || b > c) && c > a),
                      +!(a < b && b < c)};
  };
  const auto nested = tp::kernel("nested", [&](const tp::Buffer<int, 13>& x) {
    for (int i = 0; const auto& value : formulas(tp::let(x(0)), tp::let(x(1)), tp::let(x(2)))) x(i++) = value;
  });
  std::vector<int> x{100, 7, 3};
  x.resize(13);
  test::run(nested, {x});
  CHECK(std::ranges::equal(x, formulas(100, 7, 3)));
}

DEVICE_TEST("any name and any message compiles, and stays text") {
  const std::vector<std::string> names{"int",
                                       "threadIdx",
                                       "warpSize",
                                       "min",
                                       "expf",
                                       "isnan",
                                       "l",
                                       "t",
                                       "tp",
                                       "Vec",
                                       "f16",
                                       "_shared",
                                       "__syncthreads",
                                       "NULL",
                                       "INFINITY",
                                       "linux",
                                       "asm",
                                       "x",
                                       "x",
                                       "x_1",
                                       "v_int",
                                       "9 lives",
                                       "a\"b",
                                       "%d %s",
                                       "*/",
                                       "\\",
                                       "\n#error",
                                       "\xc3\xa9",
                                       "assert",
                                       "sm_count",
                                       "size_t",
                                       "main",
                                       "cudaStreamLegacy",
                                       std::string(300, 'n')};
  const auto hostile =
      tp::kernel("main(float, blockIdx)", [&](const tp::Buffer<float, "for">& x, const tp::Expr<int>& k) {
        auto sum = tp::local(tp::cast<float>(tp::thread_id(1) + tp::cta_id(k) + tp::sm_count() * 0 + x.extent(0)));
        for (const std::string& name : names) {
          const auto cell = tp::alloc_shared<float>({k + 1}, name);
          cell(tp::lanes<2>(0)) = tp::let(sum + 1, name);
          sum = tp::min(tp::cast<float>(tp::cast<tp::f16>(cell(1))), tp::exp(tp::let(sum + 5, name)));
          tp::assert_(!tp::isnan(sum), name + "\"); ?\?/");
        }
        x(0) = sum;
      });
  std::vector<float> x(1);
  test::run(hostile, {x, 1});
  CHECK(x[0] == 1 + names.size());
  test::check_has(tp::emit_cuda(hostile), {R"("a\"b\"); )", R"("%d %s\"); )", R"("\012#error\"); )"});
}

TEST_CASE("each release of NVRTC is given the options that it has") {
  const auto options = [](int major, int minor) {
    return tp::detail::join(cuda::NvrtcRelease{major, minor}.options());
  };
  CHECK((!contains(options(12, 3), "--minimal") && contains(options(12, 4), "--minimal")));
  CHECK((!contains(options(12, 8), "--no-cache") && contains(options(12, 9), "--no-cache")));
  test::check_has(options(13, 0), {"--minimal", "--no-cache"});
}

TEST_CASE("TIRPP_DEVICE chooses the device, and a wrong choice is refused") {
  const auto chosen = [](const char* value) {
    const Setting setting("TIRPP_DEVICE", value);
    return tp::Device::automatic();
  };
  CHECK(chosen("simulator").name() == "simulator (sm_80)");
  CHECK(chosen("").is_simulator() == (tp::Device::cuda_count() == 0));
  test::check_throws<tp::LaunchError>({"no CUDA device"}, [&] { chosen("cuda:99"); });
  for (const char* wrong : {"gpu", "cuda:", "cuda:0x"})
    test::check_throws<tp::LaunchError>({"TIRPP_DEVICE", wrong}, [&] { chosen(wrong); });
}

DEVICE_TEST("TIRPP_DUMP saves each stage, and says so if it cannot") {
  const TemporaryFolder folder;
  const Setting setting("TIRPP_DUMP", folder.path + "/new");
  (void)tp::compile(saxpy, test::device());
  std::map<std::string, std::string> by_extension;
  for (const fs::directory_entry& file : fs::directory_iterator(folder.path + "/new"))
    by_extension[file.path().extension()] += file.path().filename().string() + text_of(file);
  test::check_has(by_extension[".py"], {"0_input.py", "_simplify.py", "def saxpy("});
  if (!test::device().is_simulator()) {
    test::check_has(by_extension[".cu"], {tp::emit_cuda(saxpy, test::device().target())});
    test::check_has(by_extension[".ptx"], {".entry saxpy_kernel"});
  }
  std::ofstream(folder.path + "/file").put('x');
  const Setting blocked("TIRPP_DUMP", folder.path + "/file");
  test::check_throws<tp::CompileError>({"TIRPP_DUMP", "/file/"}, [] { (void)tp::compile(saxpy, test::device()); });
}

TEST_CASE("with no toolkit and no driver, the rest works and the errors say what is missing") {
  // The loader stops at the first file of the right name, so an empty one hides any driver.
  const TemporaryFolder folder;
  std::ofstream(folder.path + "/libcuda.so.1").flush();
  const char* path = std::getenv("LD_LIBRARY_PATH");
  const Setting driver("LD_LIBRARY_PATH", concat(folder.path, ':', path != nullptr ? path : ""));
  const Setting toolkit("TIRPP_NVRTC", folder.path + "/nowhere.so");
  const Setting choice("TIRPP_DEVICE", "");
  if (!is_alone("with no toolkit and no driver")) return;
  test::check_throws<tp::CompileError>({"nowhere.so", "CUDA Toolkit"}, [] { tp::build(saxpy); });
  test::check_throws<tp::LaunchError>({"toolchain_test.cpp:", "libcuda.so.1", "driver"}, [] { tp::Device::cuda(); });
  CHECK(tp::Device::cuda_count() == 0);
  CHECK(tp::Device::automatic().is_simulator());
  CHECK(contains(tp::emit_cuda(saxpy), "saxpy_kernel"));
}

namespace {
// These are made before the libraries are opened, and so destroyed after all that those set up.
std::optional<tp::Executable> kept_kernel;
std::optional<tp::Tensor<float>> kept_tensor;
}  // namespace

DEVICE_TEST("a kernel and a tensor in static objects let the process end well") {
  if (!is_alone("a kernel and a tensor in static objects")) return;
  kept_kernel.emplace(tp::compile(saxpy, test::device()))(2, tp::Tensor<float>(test::device(), {4}),
                                                          kept_tensor.emplace(test::device(), tp::detail::Sizes{4}));
  CHECK(kept_tensor->to_vector() == std::vector<float>(4));
}

DEVICE_TEST("host threads compile and launch at once, and each keeps its own context") {
  const tp::Device device = test::device();
  const auto current = [&] {
    void* context = nullptr;
    if (!device.is_simulator()) cuda::Driver::get().cuCtxGetCurrent(&context);
    return context;
  };
  const auto shared = tp::compile(saxpy, device);
  const auto work = [&](float a) {
    const tp::Tensor<float> x(device, {2}, {1, 2});
    const tp::Tensor<float> y(device, {2});
    shared(a, x, y);
    tp::compile(saxpy, device)(10, x, y);
    return y.to_vector() == std::vector{a + 10, 2 * a + 20} && current() == nullptr;
  };
  auto first = std::async(std::launch::async, work, 1);
  auto second = std::async(std::launch::async, work, 2);
  CHECK((first.get() && second.get()));
}

#if __has_include(<nvrtc.h>)
namespace {

/// A type as tirpp declares it: an enumeration is an int, and a handle is a void*.
template <class T>
struct Erased : std::conditional<std::is_enum_v<T>, int, T> {
  static_assert(!std::is_enum_v<T> || sizeof(std::conditional_t<std::is_enum_v<T>, T, int>) == sizeof(int));
};
template <class T>
struct Erased<T*> : std::conditional<std::is_class_v<T>, void*, typename Erased<T>::type*> {};
template <class T>
struct Erased<const T*> : std::conditional<std::is_class_v<T>, const void*, const typename Erased<T>::type*> {};
template <class Result, class... Parameters>
struct Erased<Result(Parameters...)>
    : std::type_identity<typename Erased<Result>::type(typename Erased<Parameters>::type...)> {};

#define SAME_FUNCTION(name, result, ...) \
  static_assert(std::is_same_v<Erased<decltype(::name)>::type, result(__VA_ARGS__)>, #name);
#define SAME_CONSTANT(name, original, value) static_assert((original) == (value), #name);
TIRPP_DRIVER_FUNCTIONS(SAME_FUNCTION)
TIRPP_POOL_FUNCTIONS(SAME_FUNCTION)
TIRPP_GRAPH_FUNCTIONS(SAME_FUNCTION)
TIRPP_NVRTC_FUNCTIONS(SAME_FUNCTION)
TIRPP_DRIVER_CONSTANTS(SAME_CONSTANT)
static_assert(CUDA_SUCCESS == 0 && NVRTC_SUCCESS == 0);
static_assert(sizeof(cuda::PoolProperties) == sizeof(CUmemPoolProps) &&
              offsetof(cuda::PoolProperties, location_type) == offsetof(CUmemPoolProps, location));
static_assert(sizeof(cuda::Copy2D) == sizeof(CUDA_MEMCPY2D) &&
              offsetof(cuda::Copy2D, to) == offsetof(CUDA_MEMCPY2D, dstXInBytes) &&
              offsetof(cuda::Copy2D::Side, on_device) == offsetof(CUDA_MEMCPY2D, srcDevice));
static_assert(sizeof(cuda::LaunchAttribute) == sizeof(CUlaunchAttribute) &&
              offsetof(cuda::LaunchAttribute, value) == offsetof(CUlaunchAttribute, value));
static_assert(sizeof(cuda::LaunchConfig) == sizeof(CUlaunchConfig) &&
              offsetof(cuda::LaunchConfig, shared_bytes) == offsetof(CUlaunchConfig, sharedMemBytes) &&
              offsetof(cuda::LaunchConfig, attributes) == offsetof(CUlaunchConfig, attrs));

}  // namespace

DEVICE_TEST("a launch goes on the caller's stream, and leaves the caller's own context current") {
  const tp::Device device = test::device();
  const auto run = tp::compile(saxpy, device);
  const tp::Tensor<float> x(device, {2}, {1, 2});
  const tp::Tensor<float> y(device, {2});
  run.on({})(1, x, y);
  CHECK(y.to_vector() == std::vector<float>{1, 2});
  if (device.is_simulator()) return test::skip("it needs a GPU");

  cuda::SharedLibrary library({"libcuda.so.1"});
#define CALL(name, ...) REQUIRE(library.find<decltype(name)>(#name)(__VA_ARGS__) == CUDA_SUCCESS)
  CUcontext primary = nullptr;
  CUstream stream = nullptr;
  CUgraph graph = nullptr;
  CALL(cuDevicePrimaryCtxRetain, &primary, 0);
  CALL(cuCtxPushCurrent_v2, primary);
  CALL(cuStreamCreate, &stream, CU_STREAM_NON_BLOCKING);
  run.on(stream)(10, x, y);
  // A captured launch does not run, which shows that it went to this stream and no other.
  CALL(cuStreamBeginCapture_v2, stream, CU_STREAM_CAPTURE_MODE_GLOBAL);
  run.on(stream)(100, x, y);
  CALL(cuStreamEndCapture, stream, &graph);
  CHECK(y.to_vector() == std::vector<float>{11, 22});
  CALL(cuGraphDestroy, graph);
  CALL(cuStreamDestroy_v2, stream);
  CUcontext current = nullptr;
  CALL(cuCtxPopCurrent_v2, &current);
  CHECK(current == primary);
#undef CALL
}

TEST_CASE("every small float compiles with no header, for old and new targets") {
  const auto convert = tp::kernel("convert", [](const tp::Buffer<double, 1>& x) {
    x(0) = tp::cast<double>(tp::cast<tp::f8e4m3>(tp::cast<tp::f8e5m2>(tp::cast<tp::bf16>(tp::cast<tp::f16>(x(0))))));
  });
  for (const int version : {75, 80, 89, 90, 120}) {
    const tp::Binary binary = tp::build(convert, tp::Target::sm(version));
    CHECK_FALSE(binary.cubin().empty());
    CHECK(contains(binary.ptx(), concat(".target sm_", version)));
    CHECK(contains(binary.ptx(), "e4m3x2") == (version >= 89));
    CHECK_FALSE(contains(tp::emit_cuda(convert, tp::Target::sm(version)), "#include"));
  }
}

TEST_CASE("a vector moves in one instruction, and fast math and line information come only on request") {
  const auto divide =
      tp::kernel("divide", [](const tp::Buffer<float, 4>& x) { x(tp::lanes<4>(0)) = 3 / x(tp::lanes<4>(0)); });
  const tp::Binary plain = tp::build(divide);
  test::check_has(plain.ptx(), {"ld.global.v4", "st.global.v4", "div.rn.f32"});
  test::check_has(plain.log(), {"registers", "0 bytes spill"});
  CHECK_FALSE(contains(plain.ptx(), ".loc\t"));
  CHECK(contains(tp::build(divide, {}, {.fast_math = true}).ptx(), "approx.ftz.f32"));
  test::check_has(tp::build(saxpy, {}, {.line_info = true}).ptx(), {".loc\t", "toolchain_test.cpp"});
  CHECK(contains(tp::emit_cuda(saxpy, {}, {.line_info = true}), concat("#line ", saxpy_line + 4, " \"")));
}

TEST_CASE("the a and f variants are compiled as such, with the instructions that they add") {
  const auto sparing = tp::kernel("sparing", [] {
    tp::thread_id(128);
    tp::setmaxnreg_dec(24);
  });
  for (const std::string name : {"sm_100a", "sm_120f"})
    test::check_has(tp::build(sparing, tp::Target::named(name)).ptx(), {".target " + name, "setmaxnreg"});
  test::check_throws<tp::CompileError>({"for sm_100: it needs sm_90, sm_100a/f, sm_103a/f"},
                                       [&] { tp::build(sparing, tp::Target::sm(100)); });
}

TEST_CASE("NVRTC's refusals are CompileErrors, and a GPU newer than it gets PTX") {
  const auto program = tp::detail::lower(saxpy, tp::Target::sm(990), tp::detail::Pipeline::optimized);
  const auto compile = [&](const std::string& source) {
    return tp::Binary(cuda::compile_cached(source, program, {}, cuda::Output::any));
  };
  test::check_throws<tp::CompileError>({"NVRTC", "saxpy", "\"nonsense\" is undefined"},
                                       [&] { compile("int x = nonsense;"); });
  test::check_throws<tp::CompileError>({"NVRTC", "sm_990"}, [] { tp::build(saxpy, tp::Target::sm(990)); });
  const tp::Binary binary = compile(tp::emit_cuda(saxpy));
  CHECK((binary.cubin().empty() && contains(binary.ptx(), ".entry saxpy_kernel")));
}

TEST_CASE("a setting that is empty counts as none") {
  const Setting toolkit("TIRPP_NVRTC", std::getenv("TIRPP_NVRTC") != nullptr ? std::getenv("TIRPP_NVRTC") : "");
  if (is_alone("a setting that is empty")) CHECK_FALSE(tp::build(saxpy).cubin().empty());
}
#else
CASES_NEED("nvrtc.h")
#endif
