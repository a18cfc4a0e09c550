// The checker on the ready kernels: it misses the loss of no barrier and no guard, and its report agrees with theirs.
#include <algorithm>

#include "devices.hpp"
#include "mutation.hpp"
#include "tirpp/kernels/rms_norm.hpp"
#include "tirpp/kernels/softmax.hpp"
#include "tirpp/kernels/sum.hpp"
#include "tirpp/kernels/transpose.hpp"
#include "traffic.hpp"

namespace {

namespace ir = tp::ir;
namespace kernels = tp::kernels;
using Access = kernels::RowVariant::Access;
using Keep = kernels::RowVariant::Keep;
using Shapes = std::vector<std::vector<int>>;

/// What a kernel leaves in the last of its tensors.
std::vector<float> result(const ir::PrimFunc& kernel, const Shapes& shapes) {
  std::vector<tp::Tensor<float>> tensors;
  for (const auto& shape : shapes) {
    const tp::Tensor<float>& tensor = tensors.emplace_back(tp::Device::simulator(), shape);
    std::vector<float> values(tensor.size());
    // Values this large take rms_norm through both of its sums.
    const float unit = kernel.name() == "rms_norm" ? 1e20F : 1;
    for (std::size_t i = 0; i < values.size(); ++i) values[i] = unit * static_cast<float>(1 + i % 7);
    tensor.copy_from(values);
  }
  std::vector<tp::AnyArgument> arguments(tensors.begin(), tensors.end());
  if (kernel.params().size() > tensors.size()) arguments.emplace_back(0.25F);
  tp::simulate(kernel, arguments);
  return tensors.back().to_vector();
}

/// Every mutant must fault on one of the inputs. The exceptions are `shortcuts`, branches that only save work, without
/// which nothing may change.
void check_mutants(const ir::PrimFunc& kernel, const std::vector<Shapes>& inputs, int shortcuts = 0) {
  std::vector<std::vector<float>> expected;
  expected.reserve(inputs.size());
  for (const Shapes& shapes : inputs) expected.push_back(result(kernel, shapes));
  int number = 0;
  for (; const auto mutant = test::mutate(kernel, number); ++number) {
    try {
      bool differs = false;
      for (std::size_t i = 0; i < inputs.size(); ++i)
        differs = result(mutant->kernel, inputs[i]) != expected[i] || differs;
      CHECK_MESSAGE((!differs && shortcuts-- > 0), kernel.name(),
                    std::string(differs ? " is only wrong" : " is still right"), " without the barrier or guard at ",
                    tp::detail::concat(mutant->site));
    } catch (const tp::SimulationError& error) {
      CHECK(error.kind() <= tp::Fault::uninitialized_read);
    }
  }
  CHECK(number > 0);
  CHECK(shortcuts == 0);
}

}  // namespace

TEST_CASE("the row kernels fault without any one of their barriers and guards") {
  for (const Keep keep : {Keep::registers, Keep::shared, Keep::global}) {
    for (const Access access : {Access::chunks, Access::ragged, Access::elements}) {
      for (const int threads : {4, 64}) {
        INFO("keep ", static_cast<int>(keep), ", access ", static_cast<int>(access), ", threads ", threads);
        std::vector<Shapes> matrices;
        std::vector<Shapes> weighted;
        for (const int n : access == Access::chunks ? std::vector{4, 28} : std::vector{1, 6, 27}) {
          matrices.push_back({{3, n}, {3, n}});
          weighted.push_back({{3, n}, {n}, {3, n}});
        }
        check_mutants(kernels::softmax_kernel<float>({threads, 2, keep, access}), matrices);
        check_mutants(kernels::rms_norm_kernel<float>({threads, 2, keep, access}), weighted,
                      keep == Keep::registers || access == Access::ragged ? 3 : 2);
      }
    }
  }
  check_mutants(kernels::softmax_kernel<float>({64, 1, Keep::registers, Access::chunks, false, 3}),
                {{{2, 520}, {2, 520}}});
}

TEST_CASE("sum and transpose fault without any one of their barriers and guards") {
  for (const bool one_cta : {true, false}) {
    check_mutants(kernels::sum_kernel<float>({.one_cta = one_cta}), {{{2}, {4107}, {1}}});
    check_mutants(kernels::detail::sum_rows_kernel<float>(one_cta), {{{3, 343}, {1}}});
  }
  check_mutants(kernels::transpose_kernel<float>({.chunks = true}), {{{68, 72}, {72, 68}}});
  check_mutants(kernels::transpose_kernel<float>(), {{{67, 70}, {70, 67}}});
}

DEVICE_TEST("the ready kernels move each byte once, with no bank conflict") {
  const auto check = [](const ir::PrimFunc& kernel, const Shapes& shapes, int floats, bool whole_sectors) {
    INFO(kernel.name(), " of ", floats, " floats");
    const bool has_eps = kernel.params().size() > shapes.size();
    const test::Traffic found = test::traffic(kernel, shapes, std::vector<tp::AnyArgument>(has_eps ? 1 : 0, 0.25F));
    CHECK((found.bytes == floats * 4 && found.conflicts == 0));
    CHECK((found.sectors == (floats + 7) / 8) == whole_sectors);
  };
  for (const Keep keep : {Keep::registers, Keep::shared}) {
    check(kernels::softmax_kernel<float>({64, 4, keep, Access::chunks}), {{3, 1000}, {3, 1000}}, 6000, true);
    check(kernels::softmax_kernel<float>({64, 4, keep, Access::ragged}), {{3, 1001}, {3, 1001}}, 6006, false);
    check(kernels::rms_norm_kernel<float>({64, 4, keep, Access::chunks}), {{3, 1000}, {1000}, {3, 1000}}, 9000, true);
  }
  check(kernels::sum_kernel<float>({.one_cta = true}), {{0}, {4096}, {1}}, 4097, true);
  check(kernels::transpose_kernel<float>({.chunks = true}), {{64, 72}, {72, 64}}, 2 * 64 * 72, true);
  check(kernels::transpose_kernel<float>(), {{67, 70}, {70, 67}}, 2 * 67 * 70, false);
}
