// ready_code FOLDER [PART_OF_A_NAME], under the emulator: for each shape, writes the cubin that the kernel's call takes
// and the assembler's log, and prints a line of JSON about its launches. Those do not run, so the shapes are real.
#include <algorithm>
#include <cstdint>
#include <filesystem>
#include <fstream>
#include <functional>
#include <iostream>
#include <map>
#include <numeric>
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
#include <tuple>
#include <vector>

#include "../tile_kernels.hpp"

namespace {

namespace tp = tirpp;
namespace kernels = tp::kernels;
using tp::bf16;
using tp::detail::concat;

std::filesystem::path folder;
std::string_view wanted;
std::vector<std::string> launches;
bool runs_launches = false;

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
  static const auto launch = driver.cuLaunchKernel;
  driver.cuLaunchKernel = [](void* function, unsigned gx, unsigned gy, unsigned gz, unsigned x, unsigned y, unsigned z,
                             unsigned shared, void* stream, void** arguments, void** extra) {
    if (runs_launches) return launch(function, gx, gy, gz, x, y, z, shared, stream, arguments, extra);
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
  double fill = 0;                  ///< Of its main launch's waves, where the grid alone does not tell.
  std::int64_t bank_conflicts = 0;  ///< Of a kernel in tiles as values, at a small size.
};

template <class Call>
void describe(std::string_view kind, const std::vector<int>& sizes, Call call) {
  std::string name(kind);
  for (const int size : sizes) name += concat(name == kind ? '_' : 'x', size);
  const tp::Target target = tp::Device::cuda().target();
  if (target.version() != 90) name += '_' + target.name();
  if (name.find(wanted) == std::string::npos) return;
  launches.clear();
  const Made made = call();
  const tp::Binary binary = tile_kernels::build_fast_variants(made.kernel, target);
  std::ofstream(folder / (name + ".cubin"), std::ios::binary).write(binary.cubin().data(), std::ssize(binary.cubin()));
  std::ofstream(folder / (name + ".log")) << binary.log();
  std::cout << R"({"name": ")" << name << R"(", "kind": ")" << kind << R"(", "sizes": [)" << tp::detail::join(sizes)
            << R"(], "variant": ")" << made.variant << R"(", "fill": )" << made.fill << R"(, "bank_conflicts": )"
            << made.bank_conflicts << R"(, "launches": [)" << tp::detail::join(launches) << "]}\n"
            << std::flush;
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

/// An argument that is all zeros.
template <class T>
struct Zeros {
  std::vector<std::int64_t> shape;
  std::vector<T> values{};

  [[nodiscard]] tp::Tensor<T> untouched() const { return {tp::Device::cuda(), shape}; }
  [[nodiscard]] tp::Tensor<T> on_device() { return {tp::Device::cuda(), shape, filled()}; }
  [[nodiscard]] auto on_host() { return tp::view(filled(), shape); }

 private:
  std::vector<T>& filled() {
    values.resize(std::accumulate(shape.begin(), shape.end(), std::int64_t{1}, std::multiplies{}));
    return values;
  }
};

/// A kernel in tiles as values, where `arguments(sizes)` is a tuple of `Zeros`. At the `small` sizes it does run: the
/// simulator counts its bank conflicts, and the emulator its instructions.
template <class Arguments>
void tiles(std::string_view kind, const std::vector<int>& sizes, const std::vector<int>& small, const Made& given,
           Arguments arguments) {
  describe(kind, sizes, [&] {
    Made made = given;
    const tp::Executable run = tp::compile(made.kernel, tp::Device::cuda());
    std::apply([&](const auto&... each) { run(each.untouched()...); }, arguments(sizes));
    const auto try_out = [&](auto&&... each) {
      runs_launches = true;
      run(each.on_device()...);
      tp::Device::cuda().synchronize();
      runs_launches = false;
      const tp::Target target = tp::Device::cuda().target();
      return tp::simulate({.optimized = true, .target = target}, made.kernel(target), each.on_host()...)
          .bank_conflicts();
    };
    made.bank_conflicts = std::apply(try_out, arguments(small));
    return made;
  });
}

template <class T>
auto matrices(const std::vector<int>& sizes) {
  const auto [m, n, k] = std::tie(sizes[0], sizes[1], sizes[2]);
  return std::tuple{Zeros<T>{{m, k}}, Zeros<T>{{n, k}}, Zeros<T>{{m, n}}};
}

void all_tiles() {
  namespace own = tile_kernels;
  const std::vector cube{4096, 4096, 4096};
  tiles("tiles_matmul", cube, {128, 128, 256}, {own::matmul<bf16>(), "128x128x64"}, matrices<bf16>);
  tiles("tiles_causal", {32, 8192, own::head_size}, {1, 256, own::head_size}, {own::attention(), "128x128"},
        [](const std::vector<int>& sizes) {
          const Zeros<bf16> heads{{sizes.begin(), sizes.end()}};
          return std::tuple{heads, heads, heads, heads};
        });
  tiles("tiles_softmax", {65536, 1024}, {8, 1024}, {own::softmax(), "4 rows"}, [](const std::vector<int>& sizes) {
    return std::tuple{Zeros<float>{{sizes[0], sizes[1]}}, Zeros<float>{{sizes[0], sizes[1]}}};
  });
  const std::vector one_tile{128, 128, 1024};
  tiles("tiles_weights_f16", cube, one_tile, {own::matmul<tp::f16>(own::group_size), "128x128x128"}, matrices<tp::f16>);
  tiles("tiles_weights_int4", cube, one_tile, {own::matmul_int4(), "128x128x128"}, [](const std::vector<int>& sizes) {
    const auto [a, b, c] = matrices<tp::f16>(sizes);
    return std::tuple{a, Zeros<unsigned>{{sizes[1], sizes[2] / own::weights_in_word}},
                      Zeros<tp::f16>{{sizes[2] / own::group_size, sizes[1]}}, c};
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
  all_tiles();
  return 0;
} catch (const tp::Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
