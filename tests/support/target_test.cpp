// Targets: their names, their features and their limits.
#include <cstdint>
#include <string>
#include <vector>

#include "devices.hpp"

namespace {

using tp::Feature;
using tp::Target;

static_assert(Target::named("sm_100a").has(Feature::tcgen05));

/// Every target that has a name, and one that is newer than the table.
std::vector<Target> every_target() {
  std::vector<Target> all;
  for (const int version : {75, 80, 86, 87, 88, 89, 90, 100, 103, 110, 120, 121, 130}) {
    all.push_back(Target::sm(version));
    if (version < 100 || version > 121) continue;
    for (const char suffix : {'f', 'a'}) all.push_back(Target::named(tp::detail::concat("sm_", version, suffix)));
  }
  return all;
}

std::string those_with(Feature feature) {
  std::string names;
  for (const Target target : every_target()) names += target.has(feature) ? target.name().substr(2) : "";
  return names;
}

}  // namespace

TEST_CASE("a target's name reads back, and a name that is no target's is refused") {
  for (const Target target : every_target()) CHECK(Target::named(target.name()) == target);
  CHECK(Target::named("sm_90a") == Target::sm(90));
  CHECK(Target::sm(90).name() == "sm_90");
  CHECK(Target::named("sm_100a").name() == "sm_100a");
  CHECK(Target::named("sm_100a").version() == 100);
  CHECK(Target::named("sm_100a") != Target::named("sm_100f"));
  for (const char* name : {"", "a", "sm_", "sm_a", "90", "sm_9x", "sm_100af", "sm_-80", "sm_99999999999"})
    test::check_throws<tp::CompileError>({"names no target", "target_test.cpp:"}, [&] { Target::named(name); });
  for (const char* name : {"sm_80a", "sm_90f", "sm_104f", "sm_130a"})
    test::check_throws<tp::CompileError>({"has no variant", name}, [&] { Target::named(name); });
  test::check_throws<tp::CompileError>({"sm_70 is not supported"}, [] { Target::named("sm_70"); });
}

TEST_CASE("a portable feature is on every later target, and the others only on their variants") {
  const auto from = [](int first, Feature feature) {
    for (const Target target : every_target()) CHECK(target.has(feature) == (target.version() >= first));
  };
  using enum Feature;
  for (const Feature feature : {base, ldmatrix, mma_turing}) from(75, feature);
  for (const Feature feature : {mma_ampere, cp_async, redux, bfloat16, packed_cvt, packed_min_max}) from(80, feature);
  for (const Feature feature : {fp8, mma_fp8}) from(89, feature);
  for (const Feature feature : {bf16_arithmetic, stmatrix, elect, mbarrier, tma, clusters}) from(90, feature);
  CHECK(those_with(wgmma) == "_90");
  CHECK(those_with(tcgen05) == "_100f_100a_103f_103a_110f_110a");
  CHECK(those_with(setmaxnreg) == "_90_100f_100a_103f_103a_110f_110a_120f_120a_121f_121a");
}

TEST_CASE("each architecture has its own limits") {
  std::vector<std::int64_t> kib;
  for (const auto& row : tp::detail::architectures) kib.push_back(Target::sm(row.version).max_shared_bytes() / 1024);
  CHECK(kib == std::vector<std::int64_t>{64, 163, 99, 163, 99, 99, 227, 227, 227, 227, 99, 99});
  CHECK(Target::sm(130).max_shared_bytes() == 99 * 1024);
  CHECK(Target::sm(89).max_threads_per_sm() == 1536);
  CHECK(Target::sm(89).max_ctas_per_sm() == 24);
  CHECK(Target::sm(89).max_cluster_ctas() == 1);
  CHECK(Target::sm(120).max_cluster_ctas() == 8);
}

TEST_CASE("simulate traces a kernel for the target that it is given, and holds it to that target") {
  std::vector<int> out(1);
  const auto version = tp::kernel("version", [](tp::Buffer<int, 1> x) { x(0) = tp::target().version(); });
  tp::simulate(version, out);
  CHECK(out[0] == 80);
  tp::simulate({.target = Target::named("sm_120a")}, version, out);
  CHECK(out[0] == 120);
  tp::simulate({.target = Target::sm(75)}, version.ir(Target::sm(86)), out);
  CHECK(out[0] == 86);

  const auto large = tp::kernel("large", [](tp::Buffer<int, 1> x) {
    tp::thread_id(32);
    auto table = tp::alloc_shared<int>({30 * 1024}, "table");
    tp::if_(tp::elect(), [&] {
      table(0) = 7;
      x(0) = table(0);
    });
  });
  tp::simulate(large, out);
  CHECK(out[0] == 7);
  test::check_throws<tp::CompileError>({"elect for sm_80"}, [&] { tp::simulate({.target = Target{}}, large, out); });
  test::check_throws<tp::Error>({"shared memory", "sm_120"},
                                [&] { tp::simulate({.target = Target::sm(120)}, large, out); });
}
