// What the tile compiler chooses, and how `explain` and `to_svg` show it.
#include <algorithm>
#include <functional>
#include <string>
#include <vector>

#include "tables.hpp"

namespace {

namespace tile = tp::tile;
using tile_test::In;
using tile_test::Out;
using Line = tile::Tile<int, 1>;

/// How 1,024 elements in four warps come to where `function` wants them.
std::string route_of(const std::function<Line(const Line&)>& function) {
  const auto body = [&](In<int> x, Out<int> y) {
    tile::hint({.warps = 4});
    const auto all = tile::whole(1024);
    const Line t = x(0, all);
    y(0, all) = t + function(t);
  };
  const std::string cuda = tp::emit_cuda(tile_test::traced(body), tp::Target::sm(80));
  const std::string fast = cuda.substr(0, cuda.find("__global__", cuda.find("__global__") + 1));
  return test::contains(fast, "__shared__") ? "shared" : test::contains(fast, "shfl") ? "shuffles" : "registers";
}

std::string explained(const tile_test::Body<float, float>& body, int sm = 80) {
  return tile::explain(tile_test::traced<float, float>(body, tp::Target::sm(sm)), tp::Target::sm(sm)).text();
}

/// One product of 64 by 64. With `reads_y`, each step reads what the one before has stored.
void product(In<float> x, Out<float> y, bool reads_y) {
  const auto all = tile::whole(64);
  auto sums = tile::full<float>({all, all}, 0);
  for (auto depth : tile::cut(x.extent(1), 32)) {
    if (reads_y) {
      sums += tile::dot(y(all, depth), tile::transposed(x(all, depth)), {.tf32 = true});
      y(all, depth + 32) = x(all, depth);
    } else {
      sums += tile::dot(x(all, depth), tile::transposed(x(all + 64, depth)), {.tf32 = true});
    }
  }
  y(all, all) = sums;
}

}  // namespace

TEST_CASE("elements move in registers if they can, else by shuffles, else through shared memory") {
  const auto partner = [](int mask) {
    return route_of(
        [&](const Line& t) { return tile::generate({1024}, [&](const tp::Expr<int>& i) { return t(i ^ mask); }); });
  };
  CHECK(partner(1) == "registers");
  CHECK(partner(16) == "shuffles");
  CHECK(partner(256) == "shared");
}

TEST_CASE("tiles that are never live together share their memory") {
  const auto bytes = [](int turns) {
    const std::string text = explained([&](In<float> x, Out<float> y) {
      const auto all = tile::whole(64);
      for (int i = 0; i < turns; ++i) y(all + 64 * i, all) = tile::transposed(tp::exp(x(all + 64 * i, all)));
    });
    return std::stoi(text.substr(text.rfind(' ', text.find(" bytes of shared memory") - 1)));
  };
  CHECK(bytes(1) >= 64 * 64 * 4);
  CHECK(bytes(4) == bytes(1));
}

TEST_CASE("a loop loads ahead in its target's way, but not what it stores") {
  const auto plain = [](In<float> x, Out<float> y) {
    tile::hint({.stages = 4});
    product(x, y, false);
  };
  test::check_has(explained(plain), {"choices_test.cpp:", "loads x, x in 4 stages by cp.async", "mma.sync m16n8k8",
                                     "128-byte swizzle", "general variant unless"});
  test::check_has(explained(plain, 90), {"a producer warp", "loads x, x in 4 stages by TMA", "wgmma m64"});
  for (const int sm : {80, 90}) {
    const std::string text = explained([](In<float> x, Out<float> y) { product(x, y, true); }, sm);
    const std::string loop = text.substr(text.find("this loop loads") + 15);
    CHECK_MESSAGE(!test::contains(loop.substr(0, loop.find(" in ")), " y"), text);
  }
}

TEST_CASE("explain has a layout to draw for each tile in registers, and a kernel that runs after each pass") {
  const tile::Explanation explanation = tile::explain(tile_test::traced([](In<int> x, Out<int> y) {
    tile::hint({.warps = 1});
    const auto rows = tile::whole(4);
    const auto columns = tile::whole(32);
    const auto values = x(rows, columns);
    y(rows, columns) = values - tile::sum(values * 2, 1);
  }));
  test::check_has(explanation.choices.at(0).text, {"1 warp"});
  const auto load = std::ranges::find_if(explanation.choices,
                                         [](const tile::Choice& each) { return each.text.starts_with("x_tile"); });
  REQUIRE(load != explanation.choices.end());
  test::check_has(load->text, {"[4, 32] int32", "4 registers", "coalesced"});
  const std::string svg = tile::to_svg(load->layout.value_or(tile::Distribution{}));
  test::check_has(svg, {R"(height="80")", "T0 V0", "T31 V3"});
  CHECK(std::ranges::count(svg, '\n') == 4 * 32 + 2);

  const tile_test::Table<> x = tile_test::cells(4, 32);
  const tile_test::Table<> expected(4, 32, [](int i, int j) {
    return tile_test::cell(i, j) - 2 * tile_test::sum_of(32, [&](int k) { return tile_test::cell(i, k); });
  });
  CHECK(explanation.snapshots.size() > 2);
  for (const auto& [pass, function] : explanation.snapshots) {
    std::vector<int> y(x.values.size());
    tp::simulate(function, tp::view(x.values, {4, 32}), tp::view(y, {4, 32}));
    CHECK_MESSAGE(y == expected.values, pass);
  }
}
