// Exported kernels, built by the C compiler and run. Their checks are held against those of an `Executable`.
#include <cmath>
#include <filesystem>
#include <future>
#include <limits>
#include <random>
#include <set>
#include <string>
#include <vector>

#include "devices.hpp"
#include "process.hpp"
#include "runtime/conditional.hpp"
#include "runtime/exported.hpp"

namespace {

using std::int64_t;
using test::check_has;
using test::CTensor;
using test::Exported;
using test::to_c;
using tp::detail::concat;

/// What a message says is wrong, without its place and its numbers.
std::string gist(std::string message) {
  for (const std::string_view start : {"cannot launch ", ": "}) {
    if (const std::size_t at = message.find(start); at != std::string::npos) message.erase(0, at + start.size());
  }
  if (const std::size_t at = message.find("have the extent"); at != std::string::npos)
    return message.substr(0, at) + "have the shape ";
  return message.substr(0, message.find_first_of("-(0123456789"));
}

/// Runs a kernel both ways, and checks that they refuse alike, and leave the same bytes.
struct Twins {
  explicit Twins(const tp::ir::Source& kernel) : exported(kernel), compiled(tp::compile(kernel, test::device())) {}

  template <class T, class... Arguments>
  void compare(const tp::Tensor<T>& memory, const Arguments&... arguments) {
    const std::vector<T> before = memory.to_vector();
    std::string expected;
    try {
      compiled(arguments...);
    } catch (const tp::LaunchError& error) {
      expected = error.what();
    }
    const std::vector<T> after = memory.to_vector();
    memory.copy_from(before);
    const std::string found = exported(arguments...);
    REQUIRE_MESSAGE(gist(found) == gist(expected), found, "\nbut tirpp says: ", expected);
    REQUIRE(memory.to_vector() == after);
    verdicts.insert(concat('<', gist(found), '>'));
    memory.copy_from(before);
  }

  template <class T>
  T pick(std::initializer_list<T> choices) {
    return choices.begin()[random() % choices.size()];
  }

  Exported exported;
  tp::Executable compiled;
  std::set<std::string> verdicts;
  std::mt19937 random{1};
};

constexpr auto version =
    tp::kernel("version(out)", [](const tp::Buffer<int, 1>& out) { out(0) = tp::target().version(); });

}  // namespace

DEVICE_TEST("an exported kernel takes and refuses the same layouts as a compiled one") {
  if (test::device().is_simulator()) return test::skip("it needs a GPU");
  using Rows = tp::Strided<float, "m", "n">;
  Twins twins(
      tp::kernel("mix(spare, x, bias, y)", [](const tp::Expr<int>& spare, const tp::Strided<const float, "m", "n">& x,
                                              const tp::Buffer<const float, "n">& bias, const Rows& y) {
        tp::assert_(x.extent(0) != 3, "not three rows");
        tp::may_alias(bias, x);
        const auto sums = tp::alloc_buffer<float>({x.extent(0), x.extent(1)}, "sums");
        tp::device_entry([&] {
          const auto i = tp::cta_id(x.extent(0));
          const auto j = tp::thread_id(x.extent(1) / 2) * 2;
          const auto first = tp::alloc_shared<float>({spare + 1}, "first");
          const auto second = tp::alloc_shared<float>({x.extent(1)}, "second");
          tp::if_(j == 0, [&] { first(spare) = tp::cast<float>(tp::sm_count()); });
          second(tp::lanes<2>(j)) = x(i, tp::lanes<2>(j));
          tp::cta_sync();
          sums(i, tp::lanes<2>(j)) = second(tp::lanes<2>(j)) + first(spare);
        });
        tp::device_entry([&] {
          const auto i = tp::cta_id(x.extent(0));
          for (auto j : tp::serial(x.extent(1))) y(i, j) = sums(i, j) + bias(j);
        });
      }));
  const tp::Tensor<float> memory(test::device(), {400}, test::counting<float>(400));
  for (int round = 0; round < 1500; ++round) {
    const int m = twins.pick({0, 1, 2, 2, 2, 3, 4});
    const int n = twins.pick({0, 2, 4, 4, 6});
    const auto matrix = [&] {
      const int rows = m + twins.pick({0, 0, 0, 0, 0, 0, 0, 1});
      const std::array strides{twins.pick({n, n, 12, 12, 12, 7, 2, 0}), twins.pick({1, 1, 1, 1, 1, 1, 1, 2})};
      return memory.view({rows, n}, strides, twins.pick({0, 1, 4, 6, 12, 100, 200}));
    };
    const auto x = matrix();
    const auto bias = memory.view({n}, {twins.pick({1, 1, 1, 1, 1, 3})}, twins.pick({0, 300, 300, 300}));
    twins.compare(memory, twins.pick<int64_t>({0, 5, 5, 5, 5, 14'000, 70'000, -2, int64_t{1} << 31}), x, bias,
                  matrix());
  }
  const auto x = memory.view({2, 4});
  const auto bias = memory.view({4});
  twins.compare(memory, int64_t{0}, bias, bias, x);
  twins.compare(memory, int64_t{0}, tp::Tensor<int>(test::device(), {2, 4}), bias, x);
  twins.compare(memory, int64_t{0}, memory.view({int64_t{1} << 31, 4}, {0, 1}), bias, x);
  const tp::Tensor<float> wide(test::device(), {1, 4096});
  twins.compare(memory, int64_t{0}, wide, wide.view({4096}), wide);
  check_has(tp::detail::join(twins.verdicts),
            {"<>", "'spare' is given", "'x' must hold", "'x' must have >", "'x' makes 'm'", "'y' must have the shape",
             "must have the stride", "'bias' must be compact", "an assertion fails", "threadIdx.x has the extent",
             "'first' has the extent", "a CTA needs", "must be aligned", "rows aligned", "overlaps 'x'",
             "overlaps 'bias'", "is written, but its strides"});

  // What no `tp::Tensor` can be.
  const auto y = memory.view({2, 4}, {}, 100);
  const auto with = [&](auto change) {
    CTensor odd = to_c(x);
    change(odd);
    return twins.exported(int64_t{0}, odd, bias, y);
  };
  static constexpr std::array<int64_t, 4> sizes{-1, 4, int64_t{1} << 62, 4};
  CHECK(with([](CTensor& odd) { odd.strides = nullptr; }).empty());
  check_has(with([](CTensor& odd) { odd.data = sizes.data(); }), {"export_test.cpp:", "mix: 'x' is not memory of"});
  check_has(with([](CTensor& odd) { odd.data = nullptr; }), {"'x' is not memory of CUDA device 0"});
  check_has(with([](CTensor& odd) { odd.type = 0; }), {"'x' has the type 0"});
  check_has(with([](CTensor& odd) { odd.rank = 99; }), {"its rank is 99"});
  check_has(with([](CTensor& odd) { odd.shape = nullptr; }), {"or it has none"});
  check_has(with([](CTensor& odd) { odd.strides = sizes.data(); }), {"negative extent or stride in dimension 0"});
  check_has(with([](CTensor& odd) { odd.shape = &sizes[2]; }), {"'x' is too large"});
  static constexpr std::array<int64_t, 2> far{int64_t{1} << 46, 1};
  check_has(with([](CTensor& odd) { odd.strides = far.data(); }), {"'x' spans", "ends before that"});
  for (const int device : {-1, 63})
    check_has(twins.exported.on(device, nullptr, int64_t{0}, x, bias, y), {"no CUDA device"});
}

DEVICE_TEST("an exported kernel gets the same tensor maps and clusters as a compiled one") {
  if (test::device().is_simulator() || test::device().target().version() < 90)
    return test::skip("it needs a GPU of sm_90 or later");
  // Each CTA moves one box, whose swizzle only the load has, so that it shows in the result.
  Twins twins(tp::kernel("boxes(ctas, x, y)", [](const tp::Expr<int>& ctas, const tp::Strided<const float, "m", "n">& x,
                                                 const tp::Buffer<float, "l", "k", 8>& y) {
    const auto cta = tp::cta_id(ctas);
    tp::cluster_rank(2);
    const auto box = tp::alloc_shared<float>({8, 8}, "box");
    const auto arrived = tp::alloc_shared<std::uint64_t>({1}, "arrived");
    tp::mbarrier_init(arrived(0), 1);
    tp::fence_proxy_async();
    tp::mbarrier_arrive_expect(arrived(0), 256);
    tp::tma_load(box(0, 0), x(cta, 0), {{8, 8}, 32}, arrived(0));
    tp::mbarrier_wait(arrived(0), 0);
    tp::tma_store(y(cta, 0, 0), box(0, 0), {{1, 8, 8}});
    tp::tma_commit();
    tp::tma_wait(0);
  }));
  const tp::Tensor<float> memory(test::device(), {600}, test::counting<float>(600));
  for (int round = 0; round < 300; ++round) {
    const auto x = memory.view({twins.pick({0, 1, 5, 12, 12}), twins.pick({3, 8, 8})},
                               {twins.pick({0, 8, 8, 10, 16}), 1}, twins.pick({0, 0, 0, 2, 4}));
    twins.compare(memory, twins.pick<int64_t>({0, 2, 2, 3, 4}), x, memory.view({4, twins.pick({1, 7, 8}), 8}, {}, 300));
  }
  check_has(tp::detail::join(twins.verdicts), {"<>", "the grid has", "'x' has the extent", "'x' has a stride of",
                                               "'x' must be aligned", "'x' must have its rows aligned"});
}

DEVICE_TEST("an exported kernel picks the same launches as a compiled one") {
  if (test::device().is_simulator()) return test::skip("it needs a GPU");
  const tp::Tensor<float> memory(test::device(), {200}, test::counting<float>(200));
  const auto verdicts = [&](const tp::ir::PrimFunc& kernel) {
    Twins twins(kernel);
    for (int round = 0; round < 300; ++round) {
      const std::array shape{twins.pick({0, 1, 3, 3}), twins.pick({4, 7, 8, 12})};
      const auto matrix = [&](int start) {
        return memory.view(shape, {twins.pick({12, 12, 12, 16, 16, 13, 0}), 1}, start + twins.pick({0, 0, 0, 4, 1, 2}));
      };
      const auto x = matrix(0);
      const auto y = matrix(twins.pick({100, 100, 100, 100, 0}));
      twins.compare(memory, twins.pick<int64_t>({0, -1, 1, 1, 2, 70'000}), x, y);
    }
    return tp::detail::join(twins.verdicts);
  };
  check_has(verdicts(test::by_vectors_or_elements()), {"<>", "an assertion fails", "a CTA needs", "overlaps 'x'"});
  if (test::device().target().version() < 90) return test::skip("the rest needs sm_90 or later");
  check_has(verdicts(test::by_tma_or_elements()), {"<>", "an assertion fails", "has the extent", "has a stride of"});
}

DEVICE_TEST("an exported launcher computes what the host would, faults included") {
  if (test::device().is_simulator()) return test::skip("it needs a GPU");
  int count = 0;
  Twins twins(tp::kernel("probe(which, bit, a, b, out)", [&](const tp::Expr<int>& which, const tp::Expr<int>& bit,
                                                             const tp::Expr<int64_t>& a, const tp::Expr<int64_t>& b,
                                                             const tp::Buffer<int, 1>& out) {
    using Value = const tp::Expr<tp::Any>&;
    using Formula = tp::Expr<tp::Any> (*)(Value, Value);
#define FORMULA(...) Formula([](Value x, [[maybe_unused]] Value y) -> tp::Expr<tp::Any> { return __VA_ARGS__; })
    const auto probe = [&](std::initializer_list<tp::DataType> types, std::initializer_list<Formula> formulas) {
      for (const tp::DataType type : types) {
        for (const Formula formula : formulas)
          tp::assert_(which != count++ ||
                      (tp::cast<int64_t>(formula(tp::cast(type, a), tp::cast(type, b))) >> bit & 1) == 0);
      }
    };
    count = 0;
    probe({tp::dtype_of<int>, tp::dtype_of<unsigned>, tp::dtype_of<int64_t>, tp::dtype_of<std::uint64_t>},
          {FORMULA(x + y), FORMULA(x - y), FORMULA(x * y), FORMULA(x / y), FORMULA(x % y), FORMULA(tp::floordiv(x, y)),
           FORMULA(tp::floormod(x, y)), FORMULA(tp::ceildiv(x, y)), FORMULA(tp::min(x, y) ^ ~tp::max(x, 3)),
           FORMULA(x << y), FORMULA(x >> y), FORMULA(tp::popcount(x) * 64 | tp::clz(y)),
           FORMULA(tp::if_then_else(y != 0 && x >= y, x / y, tp::select(x < y, x, 5))),
           FORMULA(tp::cast<std::int8_t>(x) + tp::cast<bool>(y))});
    probe(
        {tp::dtype_of<float>, tp::dtype_of<double>},
        {FORMULA(x * y + x - 0.1), FORMULA(x / y), FORMULA(tp::max(x / y, y)), FORMULA(tp::cast<unsigned>(tp::sqrt(x))),
         FORMULA(tp::ceil(tp::fma(x, 0.3, y))), FORMULA(tp::isnan(x / y) || x > y)});
#undef FORMULA
    out(0) = 1;
  }));
  const tp::Tensor<int> out(test::device(), {1});
  using Wide = std::numeric_limits<int64_t>;
  const auto number = [&] {
    return twins.pick<int64_t>({0, 1, -1, 2, 7, -7, 31, 32, 63, 300, -100'001, 0x7FFF'FFFF, -0x8000'0000LL,
                                0x1234'5678'9ABC, Wide::max(), Wide::min()});
  };
  for (int round = 0; round < count * 100; ++round) {
    const int64_t a = number();
    const int64_t b = number();
    twins.compare(out, int64_t{round % count}, twins.pick<int64_t>({0, 0, 1, 2, 6, 24, 31, 32, 63}), a, b, out);
  }
  check_has(tp::detail::join(twins.verdicts), {"<>", "assertion", "overflow", "division by zero", "shift"});
}

DEVICE_TEST("an exported launcher rounds and refuses scalars as tirpp does") {
  if (test::device().is_simulator()) return test::skip("it needs a GPU");
  Twins twins(tp::kernel("scalars(out)", [](const tp::Buffer<std::uint64_t, 8>& out) {
    int i = 0;
    for (const char* name :
         {"float64", "float32", "float16", "bfloat16", "float8_e4m3fn", "float8_e5m2", "bool", "int8"}) {
      const tp::DataType type = tp::DataType::parse(name);
      const auto value = tp::arg(type, concat(static_cast<char>('a' + i)));
      const auto bits =
          tp::cast<std::uint64_t>(type.is_bool() ? value : tp::reinterpret(tp::DataType::uint_(type.bits()), value));
      out(i++) = tp::select(value != value, 1, bits);  // NOLINT(misc-redundant-expression): all NaNs are alike.
    }
  }));
  const tp::Tensor<std::uint64_t> out(test::device(), {8});
  for (int round = 0; round < 2000; ++round) {
    std::array<double, 6> x{};
    const double mantissa =
        twins.pick({1.0, -1.0}) * static_cast<double>(twins.random() % twins.pick({32, 512, 4096, 1 << 25}));
    const double edge = twins.pick(
        {HUGE_VAL, -HUGE_VAL, std::nan(""), 65519.9, 65520.0, 464.0, 464.1, 61440.0, 1e300, 3.4028235e38, 1e-320});
    x[round % 6] = round % 7 == 0 ? edge : std::ldexp(mantissa, twins.pick({-152, -136, -26, -18, -11, -3, 0, 4, 110}));
    twins.compare(out, out, x[0], x[1], x[2], x[3], x[4], x[5], int64_t{round % 50 == 0 ? 2 : round % 2},
                  int64_t{round % 270 - 135});
  }
  check_has(tp::detail::join(twins.verdicts), {"<>", "'b'", "'c'", "'d'", "'e' is given inf", "'f'", "'g'", "'h'"});
}

DEVICE_TEST("a GPU takes the newest export that it can run, from any thread") {
  if (test::device().is_simulator()) return test::skip("it needs a GPU");
  const int own = test::device().target().version();
  const tp::Tensor<int> out(test::device(), {1});
  const Exported both(version, {tp::Target::sm(90), tp::Target::sm(75), tp::Target::sm(75)});
  std::array<std::future<std::string>, 4> calls;
  for (auto& call : calls) call = std::async(std::launch::async, [&] { return both(out); });
  for (auto& call : calls) CHECK(call.get().empty());
  CHECK(out.to_vector()[0] == (own == 90 ? 90 : 75));
  if (tp::Device::cuda_count() > 1) {
    const tp::Tensor<int> other(tp::Device::cuda(1), {1});
    CHECK(both.on(1, nullptr, other).empty());
    CHECK(other.to_vector()[0] != 0);
  } else {
    test::skip("it needs two GPUs");
  }
  CHECK(Exported(version, {tp::Target::sm(75)})(out).empty());
  CHECK(out.to_vector()[0] == 75);
  if (own < 100) {
    const Exported later(version, {tp::Target::named("sm_100a"), tp::Target::sm(100), tp::Target::named("sm_100f")});
    check_has(later(out), {concat("is sm_", own), "exported for sm_100, sm_100f, sm_100a"});
  }
}

DEVICE_TEST("an author's text stays text in an export, which is also C++") {
  // A GPU is given the cubin. An emulator refuses it, and is then given the PTX.
  const test::Setting native("CUDA_FORCE_PTX_JIT", "0");
  const std::string text = "*/ \"%s%n\\ ?\?/\n\xC3\xA9";
  const auto kernel = tp::kernel("", [&] {
    const auto out = tp::arg_buffer<int>({1}, text);
    const auto warps = tp::arg<int>("errno");
    tp::assert_(warps > 0, text);
    tp::thread_id(32, warps);
    tp::arg_pointer<float>("stream");
    out(0) = 1;
  });
  const Exported exported(kernel, {test::device().target()}, "c++ -std=c++11 -x c++");
  const tp::Tensor<int> out(test::device(), {2});
  const tp::Tensor<float> any(test::device(), {2, 3});
  if (tp::Device::cuda_count() == 0) check_has(exported(out, int64_t{1}, any), {"cannot launch main: ", "driver"});
  if (test::device().is_simulator()) return test::skip("it needs a GPU");
  check_has(exported(out, int64_t{1}, any), {concat('\'', text, "' must have the extent 1")});
  check_has(exported(out.view({1}), int64_t{0}, any), {"an assertion fails for errno = 0: " + text});
  check_has(exported(out.view({1}), int64_t{1}, any.view({2, 2}, {3, 1})), {"'stream' must be compact"});
  check_has(exported(out.view({1}), int64_t{33}, any), {"a CTA has 1056 threads"});
  CHECK(out.to_vector() == std::vector{0, 0});
  CHECK(exported(out.view({1}), int64_t{1}, any).empty());
  CHECK(out.to_vector() == std::vector{1, 0});
}

TEST_CASE("memory that the device knows by another address is refused") {
  if (!test::is_on_mock("memory that the device knows by another")) return;
  const tp::Tensor<int> out(tp::Device::cuda(), {1});
  const Exported exported(version, {out.device().target()});
  CHECK(exported(out).empty());
  const test::Setting shifted("MOCK_SHIFT", "4096");
  check_has(exported(out), {"'out' is not memory of CUDA device 0"});
  test::check_throws<tp::LaunchError>({"is not memory of"}, [&] { tp::borrow(out.device(), out.data(), {1}); });
}

TEST_CASE("an exported source does not compile under fast math, which would change its checks") {
  const test::TemporaryFolder folder;
  tp::export_kernel(version, "version", {.folder = folder.path});
  const std::string command =
      concat("cd ", test::shell_word(folder.path), " && cc -E version_launch.c >/dev/null 2>log -ffast-math");
  CHECK(std::system(command.c_str()) != 0);
  check_has(test::text_of(folder.path + "/log"), {"-fno-fast-math"});
  CHECK(std::system((command + " -fno-fast-math").c_str()) == 0);
}

TEST_CASE("what cannot be exported is refused, and leaves no file") {
  const test::TemporaryFolder folder;
  const auto refused = [&](const tp::ir::Source& kernel, const char* name, std::vector<tp::Target> targets,
                           const char* why) {
    test::check_throws<tp::CompileError>({"export_test.cpp:", why},
                                         [&] { tp::export_kernel(kernel, name, {folder.path, targets}); });
  };
  refused(version, "../up", {tp::Target{}}, "must be a C identifier");
  refused(version, "none", {}, "there is no target");
  refused(version, "future", {tp::Target{}, tp::Target::sm(999)}, "does not know sm_999");
  refused(tp::kernel("", [] { tp::arg(tp::DataType::int_(tp::target().version() == 80 ? 32 : 64), "n"); }), "shifting",
          {tp::Target{}, tp::Target::sm(90)}, "takes (int32) for sm_80, but (int64) for sm_90");
  refused(tp::kernel("", [](const tp::Expr<tp::f16>& x) { tp::assert_(x * x > 1); }), "half", {tp::Target{}},
          "cannot compute it");
  CHECK(std::filesystem::is_empty(folder.path));
}
