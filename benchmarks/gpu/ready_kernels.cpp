// The ready kernels and those of tile_kernels.hpp behind C functions, on the caller's device memory and stream.
#include <cstdint>
#include <exception>
#include <string>
#include <string_view>
#include <tirpp/kernels/attention.hpp>
#include <tirpp/kernels/gemm.hpp>
#include <tirpp/kernels/rms_norm.hpp>
#include <tirpp/kernels/softmax.hpp>
#include <tirpp/kernels/sum.hpp>
#include <tirpp/kernels/transpose.hpp>
#include <vector>

#include "../tile_kernels.hpp"

namespace {

namespace tp = tirpp;

struct Call {
  const char* kernel;
  const void* x;
  const void* weight;
  void* out;
  std::int64_t m;
  std::int64_t n;
  CUstream_st* stream;
};

template <class T>
void run(const Call& call) {
  const tp::Device device = tp::Device::cuda();
  const std::string_view kernel = call.kernel;
  const auto x = tp::borrow(device, static_cast<const T*>(call.x), {call.m, call.n});
  const auto out = [&](std::int64_t m, std::int64_t n) {
    return tp::borrow(device, static_cast<T*>(call.out), {m, n});
  };
  if (kernel == "sum")
    return tp::kernels::sum(x, tp::borrow(device, static_cast<float*>(call.out), {1}), {call.stream});
  if (kernel == "softmax") return tp::kernels::softmax(x, out(call.m, call.n), {call.stream});
  if (kernel == "transpose") return tp::kernels::transpose(x, out(call.n, call.m), {call.stream});
  const auto weight = tp::borrow(device, static_cast<const T*>(call.weight), {call.n});
  tp::kernels::rms_norm(x, weight, out(call.m, call.n), {.eps = 1e-5F, .stream = call.stream});
}

std::string message;

/// Gives 0, or keeps what went wrong for `last_error`.
template <class Action>
int status_of(Action action) try {
  action();
  return 0;
} catch (const std::exception& error) {
  message = error.what();
  return 1;
}

/// The hints that are swept for a kernel of tile_kernels.hpp: warps, stages and cluster.
std::vector<tp::tile::Hints> swept_hints(std::string_view kernel) {
  if (kernel == "tiles_softmax") return {{.warps = 2}, {.warps = 8}, {.warps = 16}};
  if (kernel == "tiles_attention") return {{.stages = 1}, {.stages = 2}};
  return {{.warps = 4}, {.stages = 3}, {.stages = 4}, {.cluster = 2}, {.warps = 4, .cluster = 2}};
}

std::string to_string(const tp::tile::Hints& hints) {
  const auto given = [](const char* name, int value) { return value == 0 ? "" : tp::detail::concat(' ', name, value); };
  return "with" + given("warps ", hints.warps) + given("stages ", hints.stages) + given("cluster ", hints.cluster);
}

/// `make(hints)` with one of the hints of `kernel`, or with none if `index` is negative. It is compiled once.
template <class Make>
tp::Executable with_hints(std::string_view kernel, std::int64_t index, Make make) {
  return tp::kernels::detail::compiled(tp::Device::cuda(), index, [&](std::int64_t i) {
    return make(i < 0 ? tp::tile::Hints{} : swept_hints(kernel).at(i));
  });
}

}  // namespace

extern "C" const char* last_error() { return message.c_str(); }

extern "C" int run_kernel(const char* kernel, const char* dtype, const void* x, const void* weight, void* out,
                          std::int64_t m, std::int64_t n, CUstream_st* stream) {
  const Call call{kernel, x, weight, out, m, n, stream};
  const std::string_view type = dtype;
  return status_of([&] {
    type == "float32" ? run<float>(call) : type == "float16" ? run<tp::f16>(call) : run<tp::bf16>(call);
  });
}

/// The name of one of the tiles that tuning tries or of the hints that are swept, or null past the last.
extern "C" const char* tiles_name(const char* kernel, int specialized, int index) {
  static std::string name;
  const auto name_in = [&](const auto& all) {
    return index < std::ssize(all) ? (name = to_string(all[index])).c_str() : nullptr;
  };
  if (std::string_view(kernel).starts_with("tiles_")) return name_in(swept_hints(kernel));
  return std::string_view(kernel) == "gemm" ? name_in(tp::kernels::detail::promising_gemm_tiles(specialized != 0))
                                            : name_in(tp::kernels::detail::promising_attention_tiles(specialized != 0));
}

/// With negative `tiles`, the call chooses its own.
extern "C" int run_gemm(const tp::bf16* a, const tp::bf16* b, tp::bf16* c, std::int64_t m, std::int64_t n,
                        std::int64_t k, std::int64_t a_stride, std::int64_t b_stride, std::int64_t transposed,
                        std::int64_t specialized, std::int64_t tiles, CUstream_st* stream) {
  return status_of([&] {
    const tp::Device device = tp::Device::cuda();
    tp::kernels::GemmOptions options{.transposed_b = transposed != 0, .stream = stream};
    if (tiles >= 0) options.tiles = tp::kernels::detail::promising_gemm_tiles(specialized != 0).at(tiles);
    tp::kernels::gemm(tp::borrow(device, a, {m, k}, {a_stride, 1}),
                      tp::borrow(device, b, {transposed != 0 ? n : k, transposed != 0 ? k : n}, {b_stride, 1}),
                      tp::borrow(device, c, {m, n}), options);
  });
}

extern "C" int run_attention(const tp::bf16* q, const tp::bf16* k, const tp::bf16* v, tp::bf16* out, std::int64_t batch,
                             std::int64_t heads, std::int64_t length, std::int64_t size, std::int64_t causal,
                             std::int64_t specialized, std::int64_t tiles, CUstream_st* stream) {
  return status_of([&] {
    const auto tensor = [&](auto* data) { return tp::borrow(tp::Device::cuda(), data, {batch, heads, length, size}); };
    tp::kernels::AttentionOptions options{.causal = causal != 0, .stream = stream};
    if (tiles >= 0) options.tiles = tp::kernels::detail::promising_attention_tiles(specialized != 0).at(tiles);
    tp::kernels::attention(tensor(q), tensor(k), tensor(v), tensor(out), options);
  });
}

extern "C" int run_tiles_matmul(const tp::bf16* a, const tp::bf16* b, tp::bf16* c, std::int64_t m, std::int64_t n,
                                std::int64_t k, std::int64_t hints, CUstream_st* stream) {
  return status_of([&] {
    const tp::Device device = tp::Device::cuda();
    const auto make = [](const tp::tile::Hints& given) { return tile_kernels::matmul<tp::bf16>(64, given); };
    with_hints("tiles_matmul", hints, make)
        .on(stream)(tp::borrow(device, a, {m, k}), tp::borrow(device, b, {n, k}), tp::borrow(device, c, {m, n}));
  });
}

extern "C" int run_tiles_attention(const tp::bf16* q, const tp::bf16* k, const tp::bf16* v, tp::bf16* out,
                                   std::int64_t heads, std::int64_t length, std::int64_t size, std::int64_t hints,
                                   CUstream_st* stream) {
  return status_of([&] {
    const auto tensor = [&](auto* data) { return tp::borrow(tp::Device::cuda(), data, {heads, length, size}); };
    const auto make = [](const tp::tile::Hints& given) { return tile_kernels::attention(given); };
    with_hints("tiles_attention", hints, make).on(stream)(tensor(q), tensor(k), tensor(v), tensor(out));
  });
}

extern "C" int run_tiles_softmax(const float* x, float* y, std::int64_t m, std::int64_t n, std::int64_t hints,
                                 CUstream_st* stream) {
  return status_of([&] {
    const auto tensor = [&](auto* data) { return tp::borrow(tp::Device::cuda(), data, {m, n}); };
    const auto make = [](const tp::tile::Hints& given) { return tile_kernels::softmax(given); };
    with_hints("tiles_softmax", hints, make).on(stream)(tensor(x), tensor(y));
  });
}
