// The table of instructions, and those that move data: what each does, and what each refuses.
#include <cstdint>
#include <functional>
#include <set>
#include <string>
#include <vector>

#include "devices.hpp"
#include "every_instruction.hpp"
#include "tirpp/tile/layout.hpp"

namespace {

using tp::f16;
using Floats = std::vector<float>;
const tp::Target sm_90 = tp::Target::sm(90);

/// The kernel `y = x`, by a box from `corner` and to `corner + 1` in all but the last dimension. `raw` gets the tile.
template <class T, std::size_t Rank>
auto box_copy(const tp::TmaBox& box, const std::vector<int>& corner) {
  return tp::kernel("box_copy(x, y, raw)",
                    [=](tp::BufferOf<const T, Rank> x, tp::BufferOf<T, Rank> y, tp::Buffer<T, "n"> raw) {
                      int size = 1;
                      for (const int side : box.shape) size *= side;
                      auto tile = tp::alloc_shared<T>({size}, "tile");
                      auto barrier = tp::alloc_shared<std::uint64_t>({1}, "barrier");
                      tp::mbarrier_init(barrier(0), 1);
                      tp::mbarrier_arrive_expect(barrier(0), size * static_cast<int>(sizeof(T)));
                      tp::tma_load(tile(0), tp::AnyBuffer(x).at(corner), box, barrier(0));
                      tp::mbarrier_wait(barrier(0), 0);
                      for (auto i : tp::serial(size)) raw(i) = tile(i);
                      std::vector<int> goal = corner;
                      for (std::size_t d = 0; d + 1 < Rank; ++d) ++goal[d];
                      tp::tma_store(tp::AnyBuffer(y).at(goal), tile(0), box);
                      tp::tma_commit();
                      tp::tma_wait(0);
                    });
}

template <class T, std::size_t Rank>
void check_box(const tp::Device& device, const std::vector<int>& shape, const tp::TmaBox& box,
               const std::vector<int>& corner) {
  INFO("rank ", Rank, " swizzle ", box.swizzle);
  int size = 1;
  int cells = 1;
  for (std::size_t d = 0; d < Rank; ++d) std::tie(size, cells) = std::pair(size * shape[d], cells * box.shape[d]);
  const std::vector<T> values = test::counting<T>(size, 1);
  std::vector<T> moved(size, T(-1));
  std::vector<T> tile(cells);
  const tp::Tensor<T> y(device, shape, moved);
  const tp::Tensor<T> raw(device, {cells});
  tp::compile(box_copy<T, Rank>(box, corner), device)(tp::Tensor<T>(device, shape, values), y, raw);
  for (int cell = 0; cell < cells; ++cell) {
    const auto place = [&](int shift) {
      int offset = 0;
      for (int d = Rank - 1, rest = cell, stride = 1; d >= 0; rest /= box.shape[d], stride *= shape[d--]) {
        const int index = corner[d] + rest % box.shape[d] + (d + 1 < static_cast<int>(Rank) ? shift : 0);
        offset = offset < 0 || index < 0 || index >= shape[d] ? -1 : offset + index * stride;
      }
      return offset;
    };
    const T value = place(0) < 0 ? T(0) : values[place(0)];
    if (place(1) >= 0) moved[place(1)] = value;
    const int width = box.shape.back();
    tile[box.swizzle == 0
             ? cell
             : tp::tile::Layout::swizzled(cells / width, width, tp::dtype_of<T>)(cell / width, cell % width)] = value;
  }
  CHECK(raw.to_vector() == tile);
  CHECK(y.to_vector() == moved);
}

using Halves = tp::Strided<f16, "m", "n">;
using Shared = tp::BufferOf<f16, 1>;

tp::ir::PrimFunc with_memory(
    const std::function<void(const Halves&, const Shared&, const tp::BufferOf<std::uint64_t, 1>&)>& body) {
  return tp::kernel("one(x)", [&](const Halves& x) {
    tp::thread_id(128);
    const auto tile = tp::alloc_shared<f16>({4096}, "tile");
    body(x, tile, tp::alloc_shared<std::uint64_t>({1}, "barrier"));
  });
}

}  // namespace

DEVICE_TEST("every instruction of the table runs") {
  std::set<tp::ir::Intrinsic> used;
  for (const auto& kernel : {test::every_instruction.ir(), test::word_instructions.ir()})
    tp::ir::visit(kernel, [&](const tp::ir::Call& call) { used.insert(call.op); });
  for (const auto& row : tp::detail::intrinsic_table)
    CHECK_MESSAGE((used.contains(row.id) || !tp::detail::is_instruction(row.id)), std::string(row.name));
  for (const tp::Device& device : test::devices(90, 90)) {
    const tp::Tensor<f16> copies(device, {128, 16});
    const tp::Tensor<float> out(device, {256, 8});
    tp::compile(test::every_instruction, device)(tp::Tensor<f16>(device, {64, 16}, std::vector(1024, f16(1))), copies,
                                                 out);
    CHECK(copies.to_vector() == std::vector(2048, f16(1)));
    Floats expected;
    for (int thread = 0; thread < 256; ++thread) expected.insert(expected.end(), {16, 32, 16, 16, 8, 0.25, 1, 0});
    CHECK(out.to_vector() == expected);

    const tp::Tensor<int> words(device, {32, 19});
    tp::compile(test::word_instructions, device)(words);
    std::vector<int> sums;
    for (int lane = 0; lane < 32; ++lane)
      sums.insert(sums.end(), {32, 32, 32, 32, 8, 16, 16, 4, 4, 4, 4, 9, 5, 528, 1, 32, 0, 63, 32});
    CHECK(words.to_vector() == sums);
  }
}

DEVICE_TEST("ldmatrix and stmatrix move one, two or four matrices, transposed or not") {
  for (const tp::Device& device : test::devices(75)) {
    const bool stores = device.target().has(tp::Feature::stmatrix);
    const tp::Tensor<std::uint16_t> loaded(device, {14, 32, 2});
    const tp::Tensor<std::uint16_t> stored(device, {14, 64});
    tp::compile(tp::kernel("matrices(loaded, stored)",
                           [&](tp::Buffer<std::uint16_t, 14, 32, 2> words, tp::Buffer<std::uint16_t, 14, 64> back) {
                             const auto lane = tp::thread_id(32);
                             auto in = tp::alloc_shared<std::uint16_t>({32, 8}, "in");
                             auto out = tp::alloc_shared<std::uint16_t>({14 * 8, 8}, "out");
                             for (int i = 0; i < 8; ++i) in(31 - lane, i) = tp::cast<std::uint16_t>(lane * 8 + i);
                             tp::warp_sync();
                             int done = 0;
                             for (const bool transposed : {false, true}) {
                               tp::static_for<3>([&](auto power) {
                                 constexpr int count = 1 << power;
                                 const auto got = tp::ldmatrix<count>(in(31 - lane, 0), transposed);
                                 const auto halves = tp::reinterpret<tp::Vec<std::uint16_t, 2 * count>>(got);
                                 for (int i = 0; i < 2 * count; ++i) words(done + i / 2, lane, i % 2) = halves[i];
                                 if (stores) tp::stmatrix(out(done * 8 + lane % (8 * count), 0), got, transposed);
                                 done += count;
                               });
                             }
                             tp::warp_sync();
                             for (auto i : tp::serial(lane, stores ? 14 * 64 : 0, 32))
                               back(i / 64, i % 64) = out(i / 8, i % 8);
                           }),
                device)(loaded, stored);
    std::vector<std::uint16_t> in_lanes;
    std::vector<std::uint16_t> in_memory;
    for (const bool transposed : {false, true}) {
      for (const int matrix : {0, 0, 1, 0, 1, 2, 3}) {
        for (int i = 0; i < 64; ++i) {
          in_lanes.push_back(matrix * 64 + (transposed ? i % 8 * 8 + i / 8 : i));
          in_memory.push_back(stores ? matrix * 64 + i : 0);
        }
      }
    }
    CHECK(loaded.to_vector() == in_lanes);
    CHECK(stored.to_vector() == in_memory);
  }
}

DEVICE_TEST("cp_async copies each size, in groups, and fills with zeros from anywhere") {
  for (const tp::Device& device : test::devices(80)) {
    const tp::Tensor<int> y(device, {12});
    tp::compile(tp::kernel("copies(x, y)",
                           [](tp::Buffer<const int, 8> x, tp::Buffer<int, 12> out) {
                             auto staged = tp::alloc_shared<int>({12}, "staged");
                             tp::cp_async(staged(0), x(4), 16);
                             tp::cp_async(staged(4), x(2), 8);
                             tp::cp_async_commit();
                             tp::cp_async(staged(6), x(1), 4);
                             tp::cp_async(staged(7), x(-1), 4, false);
                             tp::cp_async(staged(8), x(x(0) * 1000), 16, x(0) < 0);
                             tp::cp_async_commit();
                             for (int half = 0; half < 2; ++half) {
                               tp::cp_async_wait(1 - half);
                               for (auto i : tp::serial(6 * half, 6 * half + 6)) out(i) = staged(i);
                             }
                           }),
                device)(tp::Tensor<int>(device, {8}, test::counting<int>(8, 1)), y);
    CHECK(y.to_vector() == std::vector{5, 6, 7, 8, 3, 4, 2, 0, 0, 0, 0, 0});
  }
}

DEVICE_TEST("TMA moves boxes of each rank and swizzle, reads zeros outside, and writes nothing there") {
  for (const tp::Device& device : test::devices(90, 90)) {
    check_box<std::int64_t, 1>(device, {10}, {{8}}, {4});
    for (const int swizzle : {32, 64, 128})
      check_box<std::int16_t, 2>(device, {13, 72}, {{16, swizzle / 2}, swizzle}, {-1, 64 - swizzle / 4});
    check_box<int, 3>(device, {3, 5, 12}, {{2, 4, 8}, 32}, {1, 2, 8});
    check_box<std::uint8_t, 4>(device, {2, 1, 3, 32}, {{2, 2, 2, 16}}, {0, -1, 1, 16});
    check_box<float, 5>(device, {2, 3, 2, 3, 4}, {{1, 2, 2, 3, 4}}, {0, 1, 0, -1, 0});
  }
}

TEST_CASE("an instruction that the target lacks is an error at the author's line") {
  const auto refused = [](int sm, const char* why, const std::function<void()>& body, tp::Span at = tp::Span::here()) {
    const auto error =
        test::thrown<tp::CompileError>([&] { tp::emit_cuda(tp::kernel("one", [&] { body(); }), tp::Target::sm(sm)); });
    test::check_has(error.what(), {why, "instructions_test.cpp:"}, at);
    CHECK(error.span().line == at.line);
  };
  refused(75, "cp_async_commit for sm_75: it needs sm_80 or later", [] { tp::cp_async_commit(); });
  refused(75, "mma_bf16 for sm_75", [] { tp::mma_sync<tp::bf16>(0, 0, 0); });
  refused(75, "redux_add for sm_75: it needs sm_80 or later", [] { tp::redux_add(1); });
  refused(75, "mma_s8 for sm_75", [] { tp::mma_sync<std::int8_t>(0, 0, 0); });
  refused(86, "mma_e4m3 for sm_86: it needs sm_89 or later", [] { tp::mma_sync<tp::f8e4m3>(0, 0, 0); });
  refused(89, "elect for sm_89: it needs sm_90 or later", [] { tp::elect(); });
  refused(80, "a cluster for sm_80", [] { tp::cluster_rank(2); });
  refused(100, "wgmma_fence for sm_100: it needs sm_90;", [] { tp::wgmma_fence(); });
  refused(120, "setmaxnreg_dec for sm_120", [] { tp::setmaxnreg_dec(40); });
}

TEST_CASE("an operand that breaks a rule of its instruction is refused while tracing") {
  const auto refused = [](const char* why, const auto& body, tp::Span at = tp::Span::here()) {
    test::check_throws<tp::BuildError>({why, "instructions_test.cpp:"}, [&] { with_memory(body); }, at);
  };
  using Barrier = const tp::BufferOf<std::uint64_t, 1>&;
  using Body = std::function<void(const Halves&, const Shared&, Barrier)>;
  const auto box = [](const tp::TmaBox& shape) -> Body {
    return [=](const Halves& x, const Shared& s, Barrier b) { tp::tma_load(s(0), x(0, 0), shape, b(0)); };
  };
  refused("a box of 2 dimensions", box({{8}}));
  refused("from 1 to 256, not (257, 8)", box({{257, 8}}));
  refused("multiple of 16 bytes, not 24", box({{8, 12}}));
  refused("as long as its swizzle, 128 bytes, not 64", box({{8, 32}, 128}));
  refused("swizzle of 0, 32, 64 or 128", box({{8, 8}, 16}));
  const auto with = [](const std::function<void(const Halves&, const Shared&)>& body) -> Body {
    return [=](const Halves& x, const Shared& s, Barrier) { body(x, s); };
  };
  refused("4, 8 or 16 bytes, not 12", with([](auto& x, auto& s) { tp::cp_async(s(0), x(0, 0), 12); }));
  refused("shared memory as operand 0, but 'x' is global",
          with([](auto& x, auto& s) { tp::cp_async(x(0, 0), s(0), 16); }));
  refused("converts nothing", with([](auto& x, auto&) { tp::cp_async(tp::alloc_shared<int>({4})(0), x(0, 0), 16); }));
  refused("uint64 elements as operand 0, but 'tile'", with([](auto&, auto& s) { tp::mbarrier_arrive(s(0)); }));
  refused("cannot take a float32", with([](auto&, auto& s) { tp::stmatrix(s(0), 1.0F); }));
  refused("not 12", with([](auto&, auto& s) { tp::wgmma(12, tp::alloc_local<float>({8})(0), {s(0), 0, 16}, {s(0)}); }));
  refused("multiples of 16, not 8",
          with([](auto&, auto& s) { tp::wgmma(8, tp::alloc_local<float>({4})(0), {s(0), 0, 8}, {s(0)}); }));
  const auto product = [&]<class T, class Sum>(T /*operand*/, Sum /*sum*/, int n, bool transposed = false) {
    return with([=](auto&, auto&) {
      const auto s = tp::alloc_shared<T>({4096}, "s");
      tp::wgmma(n, tp::alloc_local<Sum>({128}, "d")(0), tp::SharedMatrix{s(0)}, {s(0), 0, 0, 0, transposed});
    });
  };
  refused("for integers of 16 above 32, not 40", product(std::int8_t{}, 0, 40));
  refused("sums uint8 in int32, but 'd' holds float32", product(std::uint8_t{}, 0.0F, 8));
  refused("in float32, but 'd' holds int32", product(tp::f8e4m3{}, 0, 8));
  refused("transposes only f16 and bf16", product(tp::f8e5m2{}, 0.0F, 8, true));
  refused("but 's' holds int16", product(std::int16_t{}, 0, 8));
  refused("a table from 0 to 255, not -241",
          with([](auto& x, auto&) { x(0, 0) = tp::cast<f16>(tp::lop3(1, 2, 3, ~0xF0)); }));
  refused("from 1 to 15", with([](auto&, auto&) { tp::barrier_sync(0, 32); }));
  refused("whole warps, not 48", with([](auto&, auto&) { tp::barrier_arrive(1, 48); }));
  refused("from 24 to 256, not 100", with([](auto&, auto&) { tp::setmaxnreg_inc(100); }));
  refused("from 1 to 8 CTAs", with([](auto&, auto&) { tp::cluster_rank(9); }));
}

DEVICE_TEST("the rules of a tensor map and of a cluster are checked before the launch") {
  for (const tp::Device& device : test::devices(90, 90)) {
    const auto run = tp::compile(box_copy<f16, 2>({{8, 8}}, {0, 0}), device);
    const tp::Tensor<f16> memory(device, {256});
    const tp::Tensor<f16> y(device, {8, 8});
    const tp::Tensor<f16> raw(device, {64}, std::vector(64, f16(1)));
    test::check_throws<tp::LaunchError>({"'x' must be aligned to 16"},
                                        [&] { run(memory.view({8, 8}, {8, 1}, 4), y, raw); });
    test::check_throws<tp::LaunchError>({"'x'", "stride of 24 bytes"}, [&] { run(memory.view({8, 12}), y, raw); });
    test::check_throws<tp::LaunchError>({"'x' has a stride of 0 bytes"},
                                        [&] { run(memory.view({8, 8}, {0, 1}), y, raw); });
    test::check_throws<tp::LaunchError>({"'x' has the extent 0"}, [&] { run(memory.view({0, 8}), y, raw); });
    test::check_throws<tp::LaunchError>({"each row of 'y'", "= 10"},
                                        [&] { run(y, memory.view({8, 10}, {16, 1}), raw); });
    test::check_throws<tp::LaunchError>({"'y' is written, but overlaps"}, [&] { run(y, y, raw); });
    CHECK(raw.to_vector() == std::vector(64, f16(1)));
    run(memory.view({1, 5}, {3, 1}), y, raw);
    CHECK(raw.to_vector() == std::vector(64, f16(0)));

    const auto pairs = tp::compile(
        tp::kernel("pairs(ranks)",
                   [](tp::Buffer<int, "n"> ranks) { ranks(tp::cta_id(ranks.extent(0))) = tp::cluster_rank(2); }),
        device);
    const tp::Tensor<int> ranks(device, {4});
    test::check_throws<tp::LaunchError>({"3 CTAs", "cluster's 2"}, [&] { pairs(ranks.view({3})); });
    pairs(ranks);
    CHECK(ranks.to_vector() == std::vector{0, 1, 0, 1});
  }
  test::check_throws<tp::CompileError>({"'flat'", "not a view"}, [] {
    tp::emit_cuda(with_memory([](auto& x, auto& s, auto& b) {
                    tp::tma_load(s(0), tp::decl_buffer<f16>({8}, x.data(), "flat")(0), {{8}}, b(0));
                  }),
                  sm_90);
  });
}

TEST_CASE("a proxy fence covers global memory only where threads and TMA meet there") {
  const auto source = [](bool meets) {
    return tp::emit_cuda(with_memory([&](auto& x, auto& s, auto& b) {
                           if (meets) x(0, 0) = 1;
                           tp::fence_proxy_async();
                           tp::tma_load(s(0), x(0, 0), {{8, 8}}, b(0));
                           tp::tma_store(x(8, 0), s(0), {{8, 8}});
                         }),
                         sm_90);
  };
  test::check_has(source(true), {"\"fence.proxy.async;\""});
  test::check_has(source(false), {"\"fence.proxy.async.shared::cta;\""});
}
