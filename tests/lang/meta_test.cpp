// A kernel's signature and buffers, and the C++ that builds it but leaves nothing in the IR.
#include <array>
#include <boost/hana/define_struct.hpp>
#include <cstddef>
#include <cstdint>
#include <map>
#include <string>

#include "lang/one_buffer.hpp"

using test::check_refused;
using test::expect;
using test::Ints;
using test::traced;

namespace {

enum : std::uint8_t { width = 2 };

std::string names_in(std::string_view signature) {
  const auto function = tp::kernel(signature, [](const tp::Expr<float>& a, tp::Buffer<float, 1>& x) { x(0) = a; }).ir();
  return function.name() + '|' + function.params()[0].name() + '|' + function.params()[1].name();
}

tp::Expr<int> tree_sum(const tp::BufferOf<const int, 1>& x, int first, int size) {
  if (size == 1) return x(first);
  return tree_sum(x, first, size / 2) + tree_sum(x, first + size / 2, size / 2);
}

struct Stage {
  BOOST_HANA_DEFINE_STRUCT(Stage, (tp::BufferOf<int, 1>, tile), (tp::Local<int>, filled));
  Stage() : tile(tp::alloc_shared<int>({4})), filled(0) {}
};

struct Pipeline {
  BOOST_HANA_DEFINE_STRUCT(Pipeline, (std::array<Stage, 2>, stages), (tp::BufferOf<int, 1>, source), (int, depth));
  explicit Pipeline(const Ints& given) : source(given), depth(2) {}
};

struct Halves {
  BOOST_HANA_DEFINE_STRUCT(Halves, (tp::BufferOf<tp::f16, 2>, view));
  Halves(const tp::BufferOf<std::uint8_t, 1>& bytes, const tp::Expr<int>& rows)
      : view(tp::decl_buffer<tp::f16>({rows, 2}, bytes.data())) {}
};

template <int N>
constexpr auto add_up = tp::kernel("add_up(A)", [](const tp::Buffer<int, N>& A) {
  for (int i = 1; i < N; ++i) A(0) += A(i);
});

constexpr auto scale = tp::kernel("scale(a, x)", [](const tp::Expr<int>& a, const tp::Buffer<int, "n">& x) {
  const auto i = tp::cta_id(tp::ceildiv(x.extent(0), 2)) * 2 + tp::thread_id(2);
  tp::if_(i < x.extent(0), [&] { x(i) *= a; });
});

}  // namespace

TEST_CASE("a signature names the kernel, and its parameters if it likes") {
  CHECK(names_in("saxpy(a, x)") == "saxpy|a|x");
  CHECK(names_in("  saxpy ( a,\n\tx ) ") == "saxpy|a|x");
  CHECK(names_in("saxpy") == "saxpy|arg0|arg1");
  CHECK(names_in("saxpy()") == "saxpy|arg0|arg1");
  CHECK(names_in("(a, x)") == "main|a|x");
  CHECK(names_in("gemm<128, 64>(a, x)") == "gemm<128, 64>|a|x");
  CHECK(names_in("gemm (tuned)(a, x)") == "gemm (tuned)|a|x");
  CHECK(names_in("saxpy(a, x[m, n])") == "saxpy|a|x[m, n]");
  test::check_throws<tp::BuildError>({"meta_test.cpp", "names 1", "takes 2"}, [] { names_in("saxpy(a)"); });
  test::check_throws<tp::BuildError>({"')'"}, [] { names_in("saxpy(a, x"); });
  test::check_throws<tp::BuildError>({"'('"}, [] { names_in("saxpy a, x)"); });
  test::check_throws<tp::BuildError>({"'x' twice"}, [] { names_in("saxpy(x, x)"); });
  test::check_throws<tp::BuildError>({"at most 512"}, [] { names_in(std::string(600, 'k')); });
}

TEST_CASE("one name is one extent, in every buffer and as a scalar") {
  const auto copy = tp::kernel("copy(n, x, y)", [](const tp::Expr<int>& n, const tp::Buffer<const int, "n">& x,
                                                   const tp::Buffer<int, "n">& y) { y(n - 1) = x(0); });
  const std::vector<int> x{5, 6};
  std::vector<int> y(2);
  tp::simulate(copy, 2, x, y);
  CHECK(y == std::vector{0, 5});
  test::check_throws<tp::LaunchError>({"'y'"}, [&] { tp::simulate(copy, 2, x, std::vector<int>(3)); });
  test::check_throws<tp::LaunchError>({"'x'", "n = 1"}, [&] { tp::simulate(copy, 1, x, y); });
  test::check_throws<tp::BuildError>({"'n'", "name of an extent"}, [] {
    (void)tp::kernel("k(n, x)", [](const tp::Expr<float>& /*n*/, const Ints& /*x*/) {}).ir();
  });
}

TEST_CASE("an extent past int is refused at the launch, unless only extent64 reads it") {
  constexpr std::int64_t rows = std::int64_t{1} << 32;
  const auto rows_seen = [&](bool as_int, bool as_int64) {
    const std::vector<int> x(1);
    std::vector<std::int64_t> out(1);
    const auto body = [&](const tp::Strided<const int, "m", 1>& in, const tp::Buffer<std::int64_t, 1>& seen) {
      if (as_int) seen(0) = in.extent(0);
      if (as_int64) seen(0) = in.extent64(0);
    };
    tp::simulate(tp::kernel("k(x, out)", body), tp::view(x, {rows, 1}, {0, 1}), out);
    return out[0];
  };
  CHECK(rows_seen(false, true) == rows);
  test::check_throws<tp::LaunchError>({"'m'"}, [&] { rows_seen(true, false); });
  test::check_throws<tp::LaunchError>({"'m'", "extent64"}, [&] { rows_seen(true, true); });
  check_refused(__LINE__, {"'A'", "no dimension 1"}, [](const Ints& A) { A(0) = A.extent(1); });
}

DEVICE_TEST("Strided and BufferOf follow their arguments' strides") {
  const auto transpose =
      tp::kernel("transpose(x, y)", [](const tp::Strided<const int, "m", width>& x, const tp::BufferOf<int, 2>& y) {
        for (auto [i, j] : tp::grid(y.extent(0), x.extent(0))) y(i, j) = x(j, i);
      });
  const tp::Tensor<int> x(test::device(), {6}, test::counting<int>(6, 1));
  const tp::Tensor<int> y(test::device(), {6});
  tp::compile(transpose, test::device())(x.view({2, 2}, {3, 1}, 1), y.view({2, 2}, {4, 1}));
  CHECK(y.to_vector() == std::vector{2, 5, 0, 0, 3, 6});
}

static_assert(std::same_as<tp::Buffer<int, width>, tp::Buffer<int, 2>>);
static_assert(std::same_as<tp::Buffer<int, std::size_t{2}>, tp::Buffer<int, boost::hana::int_c<2>>>);
static_assert(std::convertible_to<tp::Buffer<int, 2, "n">, tp::Strided<const int, 2, "n">>);
static_assert(std::convertible_to<tp::Strided<int, 2, "n">, tp::BufferOf<const int, 2>>);
static_assert(!std::convertible_to<tp::Strided<int, 2, "n">, tp::Buffer<int, 2, "n">>);
static_assert(!std::convertible_to<tp::Buffer<const int, 2>, tp::BufferOf<int, 1>>);

DEVICE_TEST("a view has its own type, shape, strides and offset, fixed where it is declared") {
  expect({1, 0, 3, 4, 0, 0x01000006}, [](const Ints& A) {
    auto offset = tp::local(A(0));
    const auto column = tp::decl_buffer<int>({2, 1}, A.data(), "column", {.strides = {3, 1}, .elem_offset = offset});
    offset = 0;
    for (auto i : tp::serial(column.extent(0))) column(i, 0) = 0;
    tp::decl_buffer<std::uint8_t>({A.extent(0), sizeof(int)}, A.data())(5, 3) = 1;
  });
}

TEST_CASE("memory that cannot be laid out is refused") {
  check_refused(__LINE__, {"'r'", "constants"}, [](const Ints& A) { tp::alloc_local<int>({A.extent(0)}, "r"); });
  check_refused(__LINE__, {"'s'", "parameters"}, [](const Ints& A) { tp::alloc_shared<int>({A(0)}, "s"); });
  check_refused(__LINE__, {"-1", "negative"}, [](const Ints& /*A*/) { tp::alloc_shared<int>({-1}); });
  check_refused(__LINE__, {"power of two"}, [](const Ints&) { tp::alloc_shared<int>({1}, "s", {.alignment = 24}); });
  check_refused(__LINE__ + 1, {"2 strides"},
                [](const Ints& A) { tp::decl_buffer<int>({1}, A.data(), "v", {.strides = {1, 1}}); });
  check_refused(__LINE__, {"no atomics"}, [](const Ints& /*A*/) { tp::atomic_add(tp::alloc_local<int>({1})(0), 1); });
}

TEST_CASE("C++ values, loops, lambdas and recursion build the tree that writing it out builds") {
  const auto with_helpers = traced([](const Ints& A) {
    const auto twice = [](const auto& step) { return [step](const auto& x) { return step(step(x)); }; };
    const std::map<int, int> factors{{0, 3}, {1, 0}, {2, 5}};
    for (const auto& entry : factors) {
      if (entry.second != 0) A(entry.first) = twice([&](const auto& x) { return x * entry.second; })(A(1));
    }
    A(3) = tree_sum(A, 0, 4);
    tp::static_for<3>([&](auto j) {
      if constexpr (j != 1) A(j) = j * A(j + 1) - j;
    });
  });
  const auto by_hand = traced([](const Ints& A) {
    A(0) = A(1) * 3 * 3;
    A(2) = A(1) * 5 * 5;
    A(3) = (A(0) + A(1)) + (A(2) + A(3));
    A(0) = 0 * A(1) - 0;
    A(2) = 2 * A(3) - 2;
  });
  CHECK(tp::structural_diff(with_helpers, by_hand).value_or("") == "");
}

DEVICE_TEST("the index of static_for is a number wherever one is taken") {
  expect({0, 3, 6, 1}, [](const Ints& A) {
    auto last = tp::local(0);
    tp::static_for<3>([&](auto j) {
      last = j;
      last *= j + 1;
      A(j) = last + (A(j) == 2 && j);
      if constexpr (j >= 2 || j * 2 < -j) A(3) = j % 2 == 0 && A(3) > j;
    });
  });
}

DEVICE_TEST("each call of a helper has its own locals, and takes the caller's by reference") {
  expect({1, 2, 3, 10}, [](const Ints& A) {
    auto total = tp::local(0);
    const auto add_first = [&](const auto& self, int size) -> void {
      auto own = tp::local(A(size - 1), "own");
      if (size > 1) self(self, size - 1);
      total += own;
    };
    add_first(add_first, 4);
    A(3) = total;
  });
}

DEVICE_TEST("meta_class names what its constructor makes, through nested structs and arrays") {
  const auto body = [](const Ints& A) {
    auto p = tp::meta_class<Pipeline>("p", A);
    for (auto i : tp::serial(2)) {
      for (int s = 0; s < p.depth; ++s) p.stages[s].tile(p.stages[s].filled++) = p.source(i) * (s + 2);
    }
    A(0) = p.stages[0].tile(1) + p.stages[1].tile(0);
    A(1) = p.stages[1].filled;
  };
  expect({7, 2}, body);
  const auto function = traced(body);
  test::check_has(tp::to_script(function), {"p_stages_0_tile", "p_stages_1_tile", "p_stages_1_filled"});
  CHECK(function.params()[0].name() == "A");
}

DEVICE_TEST("a meta_class can declare an f16 view over dynamic shared memory") {
  const auto body = [](const Ints& A) {
    const auto n = A.extent(0);
    const auto tx = tp::thread_id(n);
    const auto halves = tp::meta_class<Halves>("h", tp::alloc_shared<std::uint8_t>({n * 4}), n);
    for (int j = 0; j < 2; ++j) halves.view(tx, j) = tp::cast<tp::f16>(A(tx)) * (j + 0.5);
    tp::cta_sync();
    A(tx) = tp::cast<int>(halves.view(n - 1 - tx, 0) + halves.view(n - 1 - tx, 1));
  };
  expect({6, 4, 2}, body);
  test::check_has(tp::to_script(traced(body)), {"h_view"});
}

TEST_CASE("a template parameter, a captured value and the target are constants of the trace") {
  const auto add_up_to = [](int size) {
    return tp::kernel("other(B)", [size, next = 1](const tp::Buffer<int, 3>& B) mutable {
      while (next < size) B(0) += B(next++);
    });
  };
  const auto captured = add_up_to(3);
  CHECK(tp::structural_equal(add_up<3>, captured));
  CHECK(tp::structural_equal(captured, captured));
  CHECK_FALSE(tp::structural_equal(add_up<3>, add_up_to(2)));
  const auto by_target = tp::kernel("k", [](const Ints& A) { A(0) = tp::target() == tp::Target::sm(80); });
  CHECK(tp::structural_equal(by_target.ir(), traced([](const Ints& A) { A(0) = 1; })));
  CHECK(tp::structural_equal(by_target.ir(tp::Target::sm(90)), traced([](const Ints& A) { A(0) = 0; })));
}

DEVICE_TEST("specialize gives the function that constants would have given") {
  const auto fixed = tp::kernel("scale(x)", [](const tp::Buffer<int, 3>& x) {
    const auto i = tp::cta_id(2) * 2 + tp::thread_id(2);
    tp::if_(i < 3, [&] { x(i) *= -4; });
  });
  const auto bound = tp::specialize(scale, {{"n", std::size_t{3}}, {"a", -4}});
  CHECK(tp::structural_diff(bound, fixed).value_or("") == "");
  std::vector<int> x{1, 2, 3};
  test::run(bound, {x});
  test::run(tp::specialize(scale, {{"n", 3}}), {2, x});
  CHECK(x == std::vector{-8, -16, -24});
}

TEST_CASE("specialize refuses a name that is unknown or given twice, and a value that does not fit") {
  const auto refused = [](std::initializer_list<std::string_view> parts, const std::vector<tp::Binding>& bindings) {
    test::check_throws<tp::BuildError>(parts, [&] { tp::specialize(scale, bindings); });
  };
  refused({"meta_test.cpp", "'m'", "(a, n)"}, {{"m", 1}});
  refused({"'n'", "twice"}, {{"n", 1}, {"n", 1}});
  refused({"-1 does not fit"}, {{"n", -1}});
  refused({"1.5 does not fit int32"}, {{"a", 1.5}});
}

namespace {

tp::Expr<int> join(const tp::Expr<int>& high, const tp::Expr<int>& low) { return high * 10 + low; }
tp::Expr<int> concat(const tp::Expr<int>& high, const tp::Expr<int>& low) { return high * 100 + low; }

}  // namespace

DEVICE_TEST("an author's helpers are not hidden by the library's own functions of the same name") {
  std::vector<int> x{1, 2};
  test::run(tp::kernel("digits", [](const tp::Buffer<int, 2>& a) { a(0) = join(a(0), a(1)) + concat(a(0), a(1)); }),
            {x});
  CHECK(x[0] == 114);
}
