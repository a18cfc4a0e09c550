// The ready kernels against the host reference, in every variant.
#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>
#include <string>
#include <vector>

#include "../../examples/reference.hpp"
#include "devices.hpp"
#include "tirpp/kernels/rms_norm.hpp"
#include "tirpp/kernels/softmax.hpp"
#include "tirpp/kernels/sum.hpp"
#include "tirpp/kernels/transpose.hpp"

namespace {

namespace kernels = tp::kernels;
using reference::widened;

constexpr double infinity = std::numeric_limits<double>::infinity();

struct Layout {
  int m;
  int n;
  int gap = 0;     // Between rows.
  int offset = 0;  // From an aligned address.
};

/// A matrix in the middle of NaNs, which show a stray load in the result and a stray store in themselves.
template <class T>
struct Matrix {
  explicit Matrix(Layout layout)
      : memory(test::device(), {layout.offset + layout.m * (layout.n + layout.gap) + 8}),
        view(memory.view({layout.m, layout.n}, {layout.n + layout.gap, 1}, layout.offset)) {
    memory.copy_from(std::vector<T>(memory.size(), T(std::nanf(""))));
  }
  Matrix(Layout layout, const std::vector<T>& values) : Matrix(layout) { view.copy_from(values); }

  [[nodiscard]] std::vector<T> result() const {
    const auto written =
        std::ranges::count_if(widened(memory.to_vector()), [](double value) { return !std::isnan(value); });
    CHECK(written == view.size());
    return view.to_vector();
  }

  tp::Tensor<T> memory;
  tp::Tensor<T> view;
};

template <class Check>
void for_each_type(Check check) {
  check(float{});
  check(tp::f16{});
  check(tp::bf16{});
}

template <class T>
void check_rows(Layout in, Layout out, int weight_offset = 0) {
  INFO(tp::dtype_of<T>.name(), ' ', in.m, 'x', in.n, " gap ", in.gap, " offset ", in.offset);
  const auto values = reference::random<T>(in.m * in.n, 0, 3);
  const Matrix<T> x(in, values);
  const Matrix<T> weights(out);
  kernels::softmax(x.view, weights.view);
  CHECK(reference::excess(weights.result(), reference::softmax(widened(values), in.n)) <= 1);

  const auto scales = reference::random<T>(in.n, 1, 0.5, 2);
  const Matrix<T> scale({1, in.n, 0, weight_offset}, scales);
  const Matrix<T> normed(out);
  kernels::rms_norm(x.view, scale.view.view({in.n}), normed.view, {.eps = 0.25F});
  CHECK(reference::excess(normed.result(), reference::rms_norm(widened(values), widened(scales), 0.25)) <= 1);
}

template <class T>
std::vector<T> softmax_of(const std::vector<T>& row) {
  const tp::Tensor<T> x(test::device(), {1, row.size()}, row);
  kernels::softmax(x, x);
  return x.to_vector();
}

}  // namespace

DEVICE_TEST("softmax and rms_norm are right for rows in registers, in shared memory and too long for either") {
  for_each_type([]<class T>(T) {
    for (const Layout layout : {Layout{0, 8}, {3, 0}, {130, 8}, {9, 200}, {2, 4096}, {2, 20000}, {1, 131072}})
      check_rows<T>(layout, layout);
  });
  check_rows<float>({2, 16384}, {2, 16384});
}

DEVICE_TEST("softmax and rms_norm are right for odd rows, gaps between rows and unaligned views") {
  for_each_type([]<class T>(T) {
    for (const Layout layout : {Layout{131, 1}, {9, 1001}, {3, 20001}, {5, 64, 8}, {5, 61, 0, 1}})
      check_rows<T>(layout, layout);
  });
  check_rows<tp::f16>({2, 120001}, {2, 120001});
  check_rows<tp::f16>({2, 20000, 0, 3}, {2, 20000});
  check_rows<float>({2, 70001, 0, 3}, {2, 70001});
  check_rows<float>({5, 64, 1}, {5, 64, 2});
  check_rows<tp::bf16>({5, 64}, {5, 64}, 1);
}

DEVICE_TEST("CTAs share a long row, in a cluster or in two launches, in place too") {
  using Keep = kernels::RowVariant::Keep;
  using Access = kernels::RowVariant::Access;
  const auto check = [](const tp::Device& device, int n, const kernels::RowVariant& variant) {
    INFO(device.name(), ' ', n, ' ', kernels::detail::name_of(variant));
    auto values = reference::random<tp::bf16>(2 * n, 0, 3);
    const auto scales = reference::random<tp::bf16>(n, 1, 0.5, 2);
    const tp::Tensor<tp::bf16> x(device, {2, n}, values);
    tp::compile(kernels::rms_norm_kernel<tp::bf16>(variant), device)(x, tp::Tensor<tp::bf16>(device, {n}, scales), x,
                                                                     0.25F);
    CHECK(reference::excess(x.to_vector(), reference::rms_norm(widened(values), widened(scales), 0.25)) <= 1);
    // Most parts of the first row have nothing but minus infinity.
    std::fill_n(values.begin(), n - 5, tp::bf16(-infinity));
    x.copy_from(values);
    tp::compile(kernels::softmax_kernel<tp::bf16>(variant), device)(x, x);
    CHECK(reference::excess(x.to_vector(), reference::softmax(widened(values), n)) <= 1);
  };
  for (const tp::Device& device : test::devices(80)) {
    check(device, 3001, {64, 2, Keep::registers, Access::ragged, true, 3});
    check(device, 8192, {64, 2, Keep::registers, Access::chunks, true, 8});
    check(device, 30001, {64, 1, Keep::global, Access::elements, true, 40});
  }
  const tp::Tensor<tp::bf16> few(test::device(), {2, 131072});
  CHECK(2 * kernels::detail::choose_row_variant(few, few).parts >= std::min(test::device().sm_count() / 2, 64));
}

DEVICE_TEST("rms_norm is right where the squares leave the range of float") {
  const auto check = []<class T>(T, int n, float eps) {
    INFO(tp::dtype_of<T>.name(), ' ', n, " eps ", eps);
    std::vector<T> values;
    for (const double size : {1e20, 1.0, 8e37, 1e-25, 1e-39, 3e17}) {
      for (int j = 0; j < n; ++j)
        values.push_back(T(size * (j == 1 && size > 1 ? 1e-25 : j % 2 == 0 ? 1 + j % 3 : -2)));
    }
    const tp::Tensor<T> x(test::device(), {6, n}, values);
    kernels::rms_norm(x, tp::Tensor<T>(test::device(), {n}, std::vector(n, T(1))), x, {.eps = eps});
    CHECK(reference::excess(x.to_vector(), reference::rms_norm(widened(values), reference::Values(n, 1), eps)) <= 1);
  };
  for (const float eps : {1e-5F, 0.0F}) {
    for (const int n : {3, 2048, 40000}) check(float{}, n, eps);
    check(tp::bf16{}, 2048, eps);
  }
}

DEVICE_TEST("softmax takes masked and large logits, in place") {
  for (const int n : {200, 20000, 131072}) {
    std::vector<float> row = reference::random<float>(n, 3e4, 30);
    std::fill(row.begin(), row.end() - 70, -infinity);
    row[n - 2] = std::numeric_limits<float>::lowest();
    const std::vector<float> weights = softmax_of(row);
    CHECK(reference::excess(weights, reference::softmax(widened(row), n)) <= 1);
    CHECK(weights[0] == 0);

    std::ranges::fill(row, std::numeric_limits<float>::lowest());
    CHECK(reference::excess(softmax_of(row), reference::Values(n, 1.0 / n)) <= 1);
    for (const double poison : {std::nan(""), infinity}) {
      row[n / 2] = static_cast<float>(poison);
      CHECK(std::ranges::all_of(softmax_of(row), [](float value) { return std::isnan(value); }));
    }
    std::ranges::fill(row, -infinity);
    CHECK(std::ranges::all_of(softmax_of(row), [](float value) { return std::isnan(value); }));
  }
}

DEVICE_TEST("rms_norm squares in float, where f16 would overflow, and keeps a row of zeros") {
  const tp::f16 large(60000);
  const tp::Tensor<tp::f16> x(test::device(), {2, 2}, {large, large, tp::f16(0), tp::f16(0)});
  kernels::rms_norm(x, tp::Tensor<tp::f16>(test::device(), {2}, {tp::f16(1), tp::f16(-2)}), x);
  CHECK(widened(x.to_vector()) == reference::Values{1, -2, 0, 0});
}

DEVICE_TEST("sum adds every element once, whatever the size, the alignment and the strides") {
  for_each_type([]<class T>(T) {
    const tp::Tensor<float> total(test::device(), {1});
    for (const Layout layout :
         {Layout{1, 0}, {1, 2, 0, 1}, {1, 4099, 0, 3}, {7, 50001, 0, 5}, {30, 7, 2}, {300, 201, 2, 1}}) {
      INFO(tp::dtype_of<T>.name(), ' ', layout.m, 'x', layout.n);
      // Small integers add exactly, in any order, and their sum is far past what f16 holds.
      std::vector<T> values(layout.m * layout.n);
      double expected = 0;
      for (std::size_t i = 0; i < values.size(); ++i)
        expected += static_cast<double>(values[i] = T(static_cast<float>(1 + i % 7)));
      total.copy_from({std::nanf("")});
      kernels::sum(Matrix<T>(layout, values).view, total);
      CHECK(total.to_vector()[0] == expected);
    }
  });
  const auto values = reference::random<float>(100000, 1);
  const tp::Tensor<const float> x(test::device(), {10, 100, 100}, values);
  const tp::Tensor<float> total(test::device(), {});
  kernels::sum(x, total);
  CHECK(reference::sum_excess(total.to_vector()[0], widened(values)) <= 1);
  const std::vector<float> first = total.to_vector();
  kernels::sum(x, total);
  CHECK(total.to_vector() == first);
  CHECK(!test::contains(tp::emit_cuda(kernels::sum_kernel<float>()), "atom"));
  kernels::sum(x.view({2}, {5}), total);
  CHECK(total.to_vector()[0] == values[0] + values[5]);
}

DEVICE_TEST("transpose moves every element, whatever the shape and the alignment") {
  for_each_type([]<class T>(T) {
    for (const Layout in :
         {Layout{0, 8}, {8, 0}, {1, 1}, {136, 264}, {16, 24, 8}, {67, 131}, {16, 24, 0, 1}, {300, 3, 2}}) {
      INFO(tp::dtype_of<T>.name(), ' ', in.m, 'x', in.n);
      const auto values = reference::random<T>(in.m * in.n);
      const Matrix<T> y({in.n, in.m, in.gap});
      kernels::transpose(Matrix<T>(in, values).view, y.view);
      CHECK(widened(y.result()) == reference::transpose(widened(values), in.m, in.n));
    }
  });
}

DEVICE_TEST("a ready kernel refuses wrong tensors, and leaves them alone") {
  const std::vector<float> before = test::counting<float>(64);
  const tp::Tensor<float> x(test::device(), {8, 8}, before);
  const tp::Tensor<float> other(test::device(), {8, 4});
  test::check_throws<tp::LaunchError>({"'y'", "(8, 4)"}, [&] { kernels::softmax(x, other); });
  test::check_throws<tp::LaunchError>({"'x'", "2 dimensions"}, [&] { kernels::softmax(x.view({64}), x.view({64})); });
  test::check_throws<tp::LaunchError>({"overlaps"}, [&] { kernels::softmax(x.view({4, 8}), x.view({4, 8}, {}, 8)); });
  test::check_throws<tp::LaunchError>({"'weight'"}, [&] { kernels::rms_norm(x, other.view({4}), x); });
  test::check_throws<tp::LaunchError>({"overlaps"}, [&] { kernels::transpose(x, x); });
  test::check_throws<tp::LaunchError>({"'total'"}, [&] { kernels::sum(other, x); });
  const auto error = test::thrown<tp::LaunchError>([&] { kernels::transpose(x, x); });
  CHECK(test::contains(error.span().file, "ready_test.cpp"));
  CHECK(!(test::contains(error.what(), "may_alias") || test::contains(error.what(), "transpose.hpp")));
  CHECK(x.to_vector() == before);
}

TEST_CASE("on Hopper the aligned variants move 16 bytes at a time, and no variant spills") {
  using Keep = kernels::RowVariant::Keep;
  using Access = kernels::RowVariant::Access;
  const auto check = [](const tp::ir::Source& kernel, bool wide_loads, bool wide_stores) {
    const tp::Binary binary = tp::build(kernel, tp::Target::sm(90));
    INFO(binary.log());
    CHECK(test::contains(binary.log(), " 0 bytes spill stores"));
    CHECK_FALSE(test::contains(binary.ptx(), ".local"));
    const auto is_wide = [&](const std::string& instruction) {
      return test::contains(binary.ptx(), instruction + ".v4.f32") ||
             test::contains(binary.ptx(), instruction + ".v4.u32") ||
             test::contains(binary.ptx(), instruction + ".v4.b32");
    };
    CHECK(is_wide("ld.global.nc") == wide_loads);
    CHECK(is_wide("st.global") == wide_stores);
  };
  for_each_type([&]<class T>(T) {
    const int most_loads = 2 * sizeof(T);
    for (const kernels::RowVariant variant : {kernels::RowVariant{512, most_loads, Keep::registers, Access::chunks},
                                              {512, most_loads, Keep::registers, Access::ragged},
                                              {1024, most_loads, Keep::registers, Access::chunks},
                                              {512, most_loads, Keep::registers, Access::ragged, false, 4},
                                              {512, 4, Keep::shared, Access::chunks},
                                              {1024, 4, Keep::global, Access::chunks}}) {
      check(kernels::softmax_kernel<T>(variant), true, true);
      check(kernels::rms_norm_kernel<T>(variant), true, true);
    }
    check(kernels::sum_kernel<T>({.one_cta = true}), true, false);
    check(kernels::transpose_kernel<T>({.chunks = true}), true, true);
    check(kernels::transpose_kernel<T>(), false, false);
  });
}
