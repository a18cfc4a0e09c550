// gemm and attention with one piece missing: the simulator faults without any barrier, wait or fence that they need.
//
// A run takes a seeded third of the mutants, and `./dev test all` takes them all.
#include <cstdint>
#include <map>
#include <random>
#include <string>
#include <utility>
#include <vector>

#include "sim/mutation.hpp"
#include "tensor_cores.hpp"
#include "tirpp/detail/arith/simplify.hpp"
#include "tirpp/kernels/attention.hpp"
#include "tirpp/kernels/gemm.hpp"

namespace {

namespace kernels = tp::kernels;
using namespace test::tensor_cores;
using tp::f16;
using Shapes = std::vector<Shape>;
/// Mutants by their loss, and by which of those they are, from 1. A failure names a mutant so.
using Mutants = std::multimap<std::string, std::vector<int>>;
using tp::detail::concat;

/// The bits that a kernel leaves in the last of its tensors.
std::vector<std::uint16_t> result(const tp::ir::PrimFunc& kernel, tp::Target target, const Shapes& shapes) {
  std::vector<tp::Tensor<f16>> tensors;
  for (const Shape& shape : shapes) {
    const tp::Tensor<f16>& tensor = tensors.emplace_back(tp::Device::simulator(target), shape);
    tensor.copy_from(reference::random<f16>(tensor.size(), 0, 1, tensors.size()));
  }
  std::vector<tp::AnyArgument> arguments(tensors.begin(), tensors.end());
  if (kernel.params().size() > tensors.size()) arguments.emplace_back(0.125F);
  tp::simulate(kernel, std::as_const(arguments));
  std::vector<std::uint16_t> bits;
  for (const f16 value : tensors.back().to_vector()) bits.push_back(value.bits());
  return bits;
}

/// Every mutant must fault on one of the inputs, but for `spare`, without which nothing may change, and `masks`, guards
/// without which the result is only wrong.
void check_mutants(const tp::ir::Source& source, tp::Target target, const std::vector<Shapes>& inputs,
                   const Mutants& spare, const std::vector<int>& masks = {}) {
  // As traced, a copy also has an arm for a corner that is not aligned, which no input reaches.
  const tp::ir::PrimFunc kernel = tp::detail::simplify(source(target));
  const auto results = [&](const tp::ir::PrimFunc& function) {
    std::vector<std::vector<std::uint16_t>> all;
    all.reserve(inputs.size());
    for (const Shapes& shapes : inputs) all.push_back(result(function, target, shapes));
    return all;
  };
  const auto expected = results(kernel);
  std::map<std::string, int> losses;
  std::map<std::string, std::string> exceptions;
  for (const auto& [loss, numbers] : spare) {
    for (const int number : numbers) exceptions[concat(loss, ' ', number)] = "right";
  }
  for (const int number : masks) exceptions[concat("guard ", number)] = "wrong";
  std::mt19937 random(1);
  for (int number = 0; const auto mutant = test::mutate(kernel, number); ++number) {
    const std::string name = concat(mutant->loss, ' ', ++losses[mutant->loss]);
    const auto exception = exceptions.extract(name);
    const std::string wanted = exception ? exception.mapped() : "faulty";
    if (random() % 3 != 0 && !test::is_long_run()) continue;
    std::string found = "faulty";
    try {
      found = results(mutant->kernel) == expected ? "right" : "wrong";
    } catch (const tp::SimulationError& error) {
      CHECK_MESSAGE(error.kind() != tp::Fault::step_limit, name);
    }
    CHECK_MESSAGE(found == wanted, "without ", name, ", at ", concat(mutant->site));
  }
  CHECK(losses.size() >= 4);
  CHECK(exceptions.empty());
}

Shapes product(int m, int n, int k) { return {{m, k}, {k, n}, {m, n}}; }
Shapes heads(int count, int queries, int keys) {
  return {{1, count, queries, 64}, {1, count, keys, 64}, {1, count, keys, 64}, {1, count, queries, 64}};
}

}  // namespace

TEST_CASE("the general gemm faults without any barrier, wait or guard that it needs") {
  // Loads past the last step only bring zeros, and nothing uses shared memory after the last barrier.
  check_mutants(kernels::gemm_kernel<f16>({{false, 32, 32, 32, 3}}), sm_80, {product(9, 8, 104), product(9, 8, 8)},
                {{"guard", {7, 14}}, {"cta_sync", {2}}});
  check_mutants(kernels::gemm_kernel<f16>({{false, 32, 32, 16, 2}, false, false, true, false}), sm_80,
                {product(9, 8, 35), product(9, 8, 3)}, {{"guard", {8, 16}}, {"cta_sync", {2}}});
}

TEST_CASE("Hopper's gemm faults without any barrier, wait, fence or guard that it needs") {
  // A stage that only wgmma has read is free once any lane has waited for it.
  const Mutants::value_type releases{"warp_sync", {1, 2}};
  // With no cluster, the producer need not outlive its consumers.
  const Mutants::value_type drain{"mbarrier_wait", {2}};
  // Any thread may commit and wait for stores that it does not have, and nothing follows the last barrier.
  check_mutants(kernels::gemm_kernel<f16>({{true, 64, 128, 32, 2}}), sm_90, {product(9, 8, 72), product(9, 520, 8)},
                {releases, drain, {"guard", {7, 9, 10, 12, 13}}, {"barrier_sync", {5}}});
  check_mutants(kernels::gemm_kernel<f16>({{true, 64, 32, 32, 2, 2}}), sm_90, {product(9, 72, 72)},
                {releases, {"guard", {7, 9, 10}}, {"barrier_sync", {3}}});
  // The grid has no part of k past the last, and no chunk that starts past a row's end.
  check_mutants(kernels::gemm_kernel<f16>({{true, 64, 32, 32, 2, 1, 8, 2}, false, false, false, false}), sm_90,
                {product(9, 7, 163), product(9, 1, 35)}, {releases, drain, {"guard", {14, 19}}});
}

TEST_CASE("the general attention faults without any barrier, wait or guard that it needs") {
  const Mutants spare{
      // The grid has no batch and no head past the last.
      {"guard", {1, 2, 4, 6, 7, 9, 11, 12, 14, 16, 17, 19, 21, 22, 24, 30, 31, 33}},
      // These only save work: loads past the last step, a mask that hides nothing, and a maximum that has not moved.
      {"guard", {26, 27, 28}},
      // Two stand side by side before the store, and nothing follows the last.
      {"cta_sync", {3, 4, 6}}};
  check_mutants(kernels::attention_kernel<f16>({{false, 32, 16}, 64, true}), sm_80, {heads(1, 41, 41), heads(1, 3, 3)},
                spare, {29});
}

TEST_CASE("Hopper's attention faults without any barrier, wait, fence or guard that it needs") {
  const auto spare = [](Mutants own) {
    // The queries' stage is released after the store's own fence and barrier, and the others were read by wgmma alone.
    own.insert({{"warp_sync", {1, 2, 3, 4, 5, 6}}, {"fence_proxy_async", {2}}});
    // One fence serves two products in a row, and each tile has waited for its own store.
    own.insert({{"wgmma_fence", {3}}, {"weak tma_wait_read", {1}}});
    return own;
  };
  // The last pipeline's barrier publishes all three, and its drain is enough. The guards only save work, as above. A
  // warp stores over the queries that it has read itself, and releases their stage only with thread 0's warp.
  check_mutants(kernels::attention_kernel<f16>({{true, 64, 32, 2, 2}, 64}), sm_90, {heads(1, 9, 100), heads(5, 9, 9)},
                spare({{"cta_sync", {1}},
                       {"cluster_sync", {1}},
                       {"mbarrier_wait", {5}},
                       {"guard", {8, 9, 14, 15, 20, 22, 23}},
                       {"barrier_sync", {1, 3}}}),
                {12, 18});
  // Also, a causal CTA has one tile: its first stages are free, and nobody waits for its last releases or its last
  // turn.
  check_mutants(kernels::attention_kernel<f16>({{true, 128, 32}, 64, true}), sm_90,
                {heads(1, 100, 100), heads(1, 9, 9)},
                spare({{"cta_sync", {1, 2}},
                       {"mbarrier_wait", {1, 2}},
                       {"mbarrier_arrive", {4, 5, 6}},
                       {"guard", {9, 10, 15, 16, 21, 23, 24}},
                       {"barrier_sync", {3, 5, 6}}}),
                {13, 19});
}
