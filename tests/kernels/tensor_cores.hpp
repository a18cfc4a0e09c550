// What the tests of gemm and attention share: guarded tensors, and reading the assembler's work.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <string>
#include <vector>

#include "../../examples/reference.hpp"
#include "devices.hpp"

namespace test::tensor_cores {

using Shape = std::vector<std::int64_t>;

inline constexpr tp::Target sm_80 = tp::Target::sm(80);
inline constexpr tp::Target sm_90 = tp::Target::sm(90);

/// A tensor in the middle of NaNs, which show a stray load in the result and a stray store in themselves. Its rows are
/// `gap` apart.
template <class T>
struct Padded {
  Padded(const tp::Device& device, const Shape& shape, int gap, const std::vector<T>& values = {})
      : memory(device, {strides(shape, gap)[0] * shape[0] + 16}), view(memory.view(shape, strides(shape, gap), 8)) {
    memory.copy_from(std::vector<T>(memory.size(), T(std::nanf(""))));
    if (!values.empty()) view.copy_from(values);
  }

  static Shape strides(const Shape& shape, int gap) {
    Shape all(shape.size(), 1);
    for (std::size_t d = shape.size() - 1; d-- > 0;)
      all[d] = all[d + 1] * shape[d + 1] + (d + 2 == shape.size() ? gap : 0);
    return all;
  }

  [[nodiscard]] std::vector<T> result() const {
    CHECK(std::ranges::count_if(reference::widened(memory.to_vector()),
                                [](double value) { return !std::isnan(value); }) == view.size());
    return view.to_vector();
  }

  tp::Tensor<T> memory;
  tp::Tensor<T> view;
};

inline tp::Tensor<tp::bf16> ones(const Shape& shape) {
  tp::Tensor<tp::bf16> made(tp::Device::simulator(sm_90), shape);
  made.copy_from(std::vector<tp::bf16>(made.size(), tp::bf16(1)));
  return made;
}

inline int count(const std::string& text, const std::string& part) {
  int found = 0;
  for (std::size_t at = text.find(part); at != std::string::npos; at = text.find(part, at + 1)) ++found;
  return found;
}

/// The shortest loop of the PTX that has `instruction`: from a label to a branch back to it.
inline std::string loop_with(const std::string& ptx, const std::string& instruction) {
  std::string shortest = ptx;
  for (std::size_t label = ptx.find("\n$L__"); label != std::string::npos; label = ptx.find("\n$L__", label + 1)) {
    const std::size_t back = ptx.rfind(ptx.substr(label + 1, ptx.find(':', label) - label - 1) + ';');
    if (back == std::string::npos || back < label || back - label >= shortest.size()) continue;
    if (const std::string loop = ptx.substr(label, back - label); test::contains(loop, instruction)) shortest = loop;
  }
  REQUIRE(shortest.size() < ptx.size());
  return shortest;
}

/// The PTX, once the assembler has taken it with no spill, no serialized wgmma and no ignored setmaxnreg.
inline std::string cleanly_built(const tp::ir::Source& kernel, tp::Target target) {
  const tp::Binary binary = tp::build(kernel, target);
  INFO(binary.log());
  test::check_has(binary.log(), {" 0 bytes stack frame, 0 bytes spill stores, 0 bytes spill loads"});
  for (const char* complaint : {"C75", "serialized", "ignored", "Performance Loss"})
    CHECK(!test::contains(binary.log(), complaint));
  return binary.ptx();
}

}  // namespace test::tensor_cores
