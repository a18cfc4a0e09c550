// ready_code FOLDER [PART_OF_A_NAME], under the emulator: for each shape, writes the cubin that the ready kernel's call
// takes and the assembler's log, and prints a line of JSON about its launches. Nothing runs, so the shapes are real.
#include <algorithm>
#include <cstdint>
#include <filesystem>
#include <fstream>
#include <functional>
#include <iostream>
#include <map>
#include <queue>
#include <string>
#include <string_view>
#include <tirpp/detail/toolkit/driver_api.hpp>
#include <tirpp/kernels/attention.hpp>
#include <tirpp/kernels/gemm.hpp>
#include <tirpp/kernels/rms_norm.hpp>
#include <tirpp/kernels/softmax.hpp>
#include <tirpp/kernels/sum.hpp>
#include <tirpp/kernels/transpose.hpp>
#include <tirpp/nvrtc/build.hpp>
#include <vector>

namespace {

namespace tp = tirpp;
namespace kernels = tp::kernels;
using tp::bf16;
using tp::detail::concat;

std::filesystem::path folder;
std::string_view wanted;
std::vector<std::string> launches;

/// Has the driver note each launch instead of running it, and leave new memory untouched.
void listen_to_driver() {
  auto& driver = const_cast<tp::detail::cuda::Driver&>(tp::detail::cuda::Driver::get());
  static std::map<void*, std::string> names;
  static const auto get_function = driver.cuModuleGetFunction;
  driver.cuModuleGetFunction = [](void** function, void* module, const char* name) {
    const int status = get_function(function, module, name);
    names[*function] = name;
    return status;
  };
  driver.cuLaunchKernel = [](void* function, unsigned gx, unsigned gy, unsigned gz, unsigned x, unsigned y, unsigned z,
                             unsigned shared, void* /*stream*/, void** /*arguments*/, void** /*extra*/) {
    launches.push_back(concat(R"({"kernel": ")", names[function], R"(", "ctas": )", gx * gy * gz, R"(, "threads": )",
                              x * y * z, R"(, "shared": )", shared, '}'));
    return 0;
  };
  driver.cuMemsetD8_v2 = [](unsigned long long /*address*/, unsigned char /*value*/, std::size_t /*count*/) {
    return 0;
  };
}

template <class T = bf16, class... Sizes>
tp::Tensor<T> tensor(Sizes... sizes) {
  return tp::Tensor<T>(tp::Device::cuda(), {sizes...});
}

/// What a call that has just been made was compiled from.
struct Made {
  tp::ir::Source kernel;
  std::string variant;
  double fill = 0;  ///< Of its main launch's waves, where the grid alone does not tell.
};

template <class Call>
void describe(std::string_view kind, const std::vector<int>& sizes, Call call) {
  std::string name(kind);
  for (const int size : sizes) name += concat(name == kind ? '_' : 'x', size);
  if (name.find(wanted) == std::string::npos) return;
  launches.clear();
  const Made made = call();
  const tp::Binary binary = tp::build(made.kernel, tp::Device::cuda().target());
  std::ofstream(folder / (name + ".cubin"), std::ios::binary).write(binary.cubin().data(), std::ssize(binary.cubin()));
  std::ofstream(folder / (name + ".log")) << binary.log();
  std::cout << R"({"name": ")" << name << R"(", "kind": ")" << kind << R"(", "sizes": [)" << tp::detail::join(sizes)
            << R"(], "variant": ")" << made.variant << R"(", "fill": )" << made.fill << R"(, "launches": [)"
            << tp::detail::join(launches) << "]}\n";
}

void gemm(int m, int n, int k, std::string_view kind = "gemm") {
  describe(kind, {m, n, k}, [&]() -> Made {
    const auto matrix = [&](int rows, int columns) {
      const int stride = kind == "gemm_padded" ? tp::ceildiv(columns, 8) * 8 : columns;
      return tensor(rows, stride).view({rows, columns}, {stride, 1});
    };
    const kernels::GemmOptions options{.transposed_b = kind == "gemm_transposed"};
    const auto a = matrix(m, k);
    const auto b = options.transposed_b ? matrix(n, k) : matrix(k, n);
    const auto c = matrix(m, n);
    kernels::gemm(a, b, c, options);
    const kernels::GemmVariant variant = kernels::detail::choose_gemm(a, b, c, options);
    return {kernels::gemm_kernel<bf16>(variant), to_string(variant.tiles),
            kernels::detail::GemmWaves(variant.tiles, kernels::detail::gemm_problem(a, c)).fill};
  });
}

/// A model: each tile starts, in the kernel's order, on the multiprocessor that is free first, and takes as long as it
/// has steps.
double attention_fill(const kernels::AttentionVariant& variant, int heads, int length) {
  const int sm_count = tp::Device::cuda().sm_count();
  const int queries = variant.tiles.queries * variant.tiles.cluster;
  const int down = tp::ceildiv(length, queries);
  std::priority_queue ends(std::greater{}, std::vector<int>(sm_count / variant.tiles.cluster));
  double busy = 0;
  int last = 0;
  for (int turn = 0; turn < heads * down; ++turn) {
    const int tile = kernels::detail::causal_order(turn, down, heads, sm_count).second;
    const int steps = tp::ceildiv(variant.causal ? std::min(length, (tile + 1) * queries) : length, variant.tiles.keys);
    const int end = ends.top() + steps;
    ends.pop();
    ends.push(end);
    busy += steps * variant.tiles.cluster;
    last = std::max(last, end);
  }
  return busy / sm_count / last;
}

void attention(bool causal, int heads, int length, int size) {
  describe(causal ? "causal" : "attention", {heads, length, size}, [&]() -> Made {
    const auto in = tensor(1, heads, length, size);
    const auto out = tensor(1, heads, length, size);
    kernels::attention(in, in, in, out, {.causal = causal});
    const auto variant = kernels::detail::choose_attention(in, in, in, out, {.causal = causal});
    return {kernels::attention_kernel<bf16>(variant), to_string(variant.tiles), attention_fill(variant, heads, length)};
  });
}

void rows(std::string_view kind, int m, int n) {
  describe(kind, {m, n}, [&]() -> Made {
    const auto x = tensor(m, n);
    const auto y = tensor(m, n);
    kind == "softmax" ? kernels::softmax(x, y) : kernels::rms_norm(x, tensor(n), y);
    const kernels::RowVariant variant = kernels::detail::choose_row_variant(x, y);
    return {kind == "softmax" ? tp::ir::Source(kernels::softmax_kernel<bf16>(variant))
                              : tp::ir::Source(kernels::rms_norm_kernel<bf16>(variant)),
            kernels::detail::name_of(variant)};
  });
}

}  // namespace

int main(int count, char** arguments) try {
  if (count < 2) throw tp::Error({}, "usage: ready_code FOLDER [PART_OF_A_NAME]");
  folder = arguments[1];
  wanted = count > 2 ? arguments[2] : "";
  listen_to_driver();
  for (const int side : {2048, 2304, 2560, 3072, 4096, 8192}) gemm(side, side, side);
  gemm(4096, 4096, 4096, "gemm_transposed");
  for (const int m : {1, 16, 64, 128, 512}) gemm(m, 4096, 4096);
  gemm(256, 256, 65536);
  for (const char* kind : {"gemm", "gemm_padded"}) {
    gemm(4096, 4096, 4095, kind);
    gemm(4096, 50257, 768, kind);
  }
  for (const int size : {128, 64}) attention(false, 32, 8192, size);
  for (const int heads : {8, 12, 16, 32}) attention(true, heads, 8192, 128);
  for (const char* kind : {"softmax", "rms_norm"}) {
    rows(kind, 32768, 4096);
    rows(kind, 4096, 32768);
    rows(kind, 2670, 50257);
    rows(kind, 1024, 128256);
    rows(kind, 8, 131072);
    rows(kind, 1, 1 << 20);
  }
  describe("sum", {1 << 27}, []() -> Made {
    kernels::sum(tensor(1 << 27), tensor<float>(1));
    return {kernels::sum_kernel<bf16>(), "many CTAs"};
  });
  describe("transpose", {16384, 8192}, []() -> Made {
    kernels::transpose(tensor(16384, 8192), tensor(8192, 16384));
    return {kernels::transpose_kernel<bf16>({.chunks = true}), "chunks"};
  });
  return 0;
} catch (const tp::Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
