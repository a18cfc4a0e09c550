// Bad input to tiles as values: each refusal has the author's line, the figures and what to change.
#include <cstdint>
#include <initializer_list>
#include <string>
#include <string_view>

#include "tables.hpp"

namespace {

namespace tile = tp::tile;
using Matrix = tile::Tile<float, 2>;
using X = tile_test::In<float>;
using Y = tile_test::Out<float>;

int marked_line = 0;

/// Marks the line that is to be blamed.
void here(tp::Span at = tp::Span::here()) { marked_line = at.line; }

template <class Error>
void refused(std::initializer_list<std::string_view> parts, const tile_test::Body<float, float>& body, int sm = 80,
             tp::Span at = tp::Span::here()) {
  const tp::Target target = tp::Target::sm(sm);
  const auto error =
      test::thrown<Error>([&] { (void)tp::emit_cuda(tile_test::traced<float, float>(body, target), target); }, at);
  test::check_has(error.what(), parts, at);
  test::check_has(error.what(), {"refusals_test.cpp:" + std::to_string(marked_line) + ": "}, at);
}

Matrix zeros(int rows, int columns) { return tile::full<float>({rows, columns}, 0); }

constexpr auto by_tracing = [](std::initializer_list<std::string_view> parts, void (*body)(Matrix&),
                               tp::Span at = tp::Span::here()) {
  refused<tp::BuildError>(
      parts,
      [&](X /*x*/, Y /*y*/) {
        Matrix t = zeros(4, 6);
        body(t);
      },
      80, at);
};

void product(X x, Y y, int side) {
  for (auto [rows, columns] : tile::grid(tile::cut(y.extent(0), side), tile::cut(y.extent(1), side))) {
    auto sums = tile::full<float>({rows, columns}, 0);
    for (auto depth : tile::cut(x.extent(1), 64))
      sums += tile::dot(x(rows, depth), tile::transposed(x(columns, depth)), {.tf32 = true});
    y(rows, columns) = sums;
  }
}

}  // namespace

TEST_CASE("sides that do not agree are refused with their shapes") {
  by_tracing({"[4, 6] and [4]", "tile::column"}, [](Matrix& t) { here(), t + tile::full<float>({4}, 0); });
  by_tracing({"[4, 6] and [4, 3]"}, [](Matrix& t) { here(), t += zeros(4, 3); });
  by_tracing({"[4, 6] and [2, 6]"}, [](Matrix& t) { here(), tp::max(t, zeros(2, 6)); });
  by_tracing({"[6, 4] cannot be assigned to one of [4, 6]"}, [](Matrix& t) { here(), t = tile::transposed(t); });
  by_tracing({"[4, 6] and [4, 6]", "tile::transposed"}, [](Matrix& t) { here(), tile::dot(t, t); });
  by_tracing({"[4, 6] has no axis 2"}, [](Matrix& t) { here(), tile::sum(t, 2); });
  by_tracing({"[4, 6] cannot be reshaped to [5, 5]"}, [](Matrix& t) { here(), tile::reshape(t, {5, 5}); });
  by_tracing({"(1, 1) must name each axis once"}, [](Matrix& t) { here(), tile::permute(t, {1, 1}); });
  by_tracing({"a side of 6 has no slice from 2 to 7"}, [](Matrix& t) { here(), tile::slice(t, 1, 2, 7); });
  by_tracing({"[4, 6] and [3, 6]", "axis 1"}, [](Matrix& t) { here(), tile::concatenate(t, zeros(3, 6), 1); });
  by_tracing({"[4, 6]", "only a side of one"}, [](Matrix& t) { here(), tile::squeeze(t, 0); });
  by_tracing({"[4, 6] has more than one element"}, [](Matrix& t) { here(), (void)t.item(); });
  by_tracing({"from 1 to 6", "not 7"}, [](Matrix& t) { here(), tile::top_k(t, 1, 7); });
  refused<tp::BuildError>({"[8] cannot be assigned to one of [4]"},
                          [](X x, Y y) { here(), y(0, tile::whole(4)) = x(0, tile::whole(8)); });
}

TEST_CASE("a number that does not fit is refused where it meets the tile") {
  by_tracing({"does not fit float32", "tp::cast"}, [](Matrix& t) { here(), t += 1e300; });
  by_tracing({"does not fit float32"}, [](Matrix& t) { here(), t * 1e300; });
  by_tracing({"does not fit float32"}, [](Matrix& t) { here(), tp::select(t > 0, t, 1e300); });
  by_tracing({"300 does not fit int8"}, [](Matrix&) { here(), tile::full<std::int8_t>({4}, 300); });
}

TEST_CASE("a piece or a tile that cannot exist is refused") {
  by_tracing({"from 1 to 262144, not 0"}, [](Matrix&) { here(), (void)tile::cut(8, 0); });
  by_tracing({"from 0 to 8 indices, not 9"}, [](Matrix&) { here(), (void)tile::whole(9, 8); });
  by_tracing({"a piece of 8", "groups of 3"}, [](Matrix&) { here(), (void)tile::whole(8).divided(3); });
  by_tracing({"[512, 512] float32", "smaller pieces"}, [](Matrix&) { here(), tile::full<float>({512, 512}, 0); });
  refused<tp::BuildError>({"give it a capacity"}, [](X x, Y) { here(), (void)tile::whole(x.extent(0)); });
}

TEST_CASE("a tile that is too large for the registers or for shared memory is refused with the figures") {
  refused<tp::CompileError>({"[128, 128] float32", "512 registers in each of 32 threads", "hint of warps"},
                            [](X x, Y y) {
                              tile::hint({.warps = 1});
                              const auto all = tile::whole(128);
                              auto sums = (here(), tile::full<float>({all, all}, 0));
                              for (auto rows : tile::cut(x.extent(0), 128)) sums += x(rows, all);
                              y(all, all) = sums;
                            });
  refused<tp::CompileError>(
      {"bytes of shared memory, but sm_75 has 65536", "smaller pieces"},
      [](X x, Y y) {
        const auto all = tile::whole(32'768);
        const auto row = (here(), x(0, all));
        y(0, all) = tile::take_along(row, tp::cast<int>(x(1, all)), 0);
      },
      75);
}

TEST_CASE("a hint that cannot be met is refused at the hint") {
  by_tracing({"'warps' is from 1 to 32", "not 33"}, [](Matrix&) { here(), tile::hint({.warps = 33}); });
  refused<tp::CompileError>({"16 stages", "but sm_80 has 166912", "ask for fewer"}, [](X x, Y y) {
    here(), tile::hint({.stages = 16});
    product(x, y, 64);
  });
  refused<tp::CompileError>({"a cluster of 2", "sm_80", "leave it out"}, [](X x, Y y) {
    here(), tile::hint({.cluster = 2});
    product(x, y, 64);
  });
}

TEST_CASE("what has no meaning in a kernel of tiles is refused with the way round it") {
  refused<tp::CompileError>({"picks the threads", "tp::device_entry"}, [](X x, Y y) {
    y(0, tile::whole(4)) = x(0, tile::whole(4));
    here(), tp::cta_sync();
  });
  refused<tp::CompileError>({"a tile::grid is a launch"}, [](X x, Y y) {
    for (auto i : tp::serial(x.extent(0))) {
      for (auto piece : (here(), tile::grid(tile::cut(8, 4)))) y(i, piece) = 0;
    }
  });
  refused<tp::CompileError>({"independent", "tile::atomic_add"}, [](X x, Y y) {
    auto total = tile::full<float>({4}, 0);
    for (auto i : (here(), tile::grid(8))) total += x(i, tile::whole(4));
    y(0, tile::whole(4)) = total;
  });
  refused<tp::CompileError>({"no local, branch, loop or effect", "tp::select"}, [](X x, Y y) {
    const auto counted = [&](const tp::Expr<float>& value) { return tp::atomic_add(y(1, 0), value) + 1; };
    here(), y(0, tile::whole(4)) = tile::elementwise(counted, x(0, tile::whole(4)));
  });
}
