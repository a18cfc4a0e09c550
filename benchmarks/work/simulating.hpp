// An add and a softmax on the simulator, with all its checks.
#pragma once

#include <cmath>
#include <limits>
#include <random>
#include <stdexcept>
#include <string>
#include <vector>

#include "compiling.hpp"

namespace work {

/// For `rows` of 1,024 floats: the seconds of the call, and the bytes that it adds to the process's peak.
/// Throws if a result is wrong.
inline std::string simulate(const std::string& name, std::size_t rows) {
  constexpr std::size_t columns = 1024;
  const bool adds = name == "add";
  if (!adds && name != "softmax") throw std::invalid_argument("there is no kernel " + name);
  std::vector<float> x(rows * columns);
  std::vector<float> y(adds ? x.size() : 0);
  std::vector<float> out(x.size(), std::numeric_limits<float>::quiet_NaN());
  std::minstd_rand random(1);
  std::uniform_real_distribution<float> uniform(-3, 3);
  for (float& value : x) value = uniform(random);
  for (float& value : y) value = uniform(random);

  const long before = resident_bytes("VmRSS:");
  const double time = seconds([&] {
    if (adds) return void(tp::simulate(add, x, y, out));
    const auto input = tp::view(x, {rows, columns});
    const auto output = tp::view(out, {rows, columns});
    const tp::kernels::RowVariant usual = tp::kernels::detail::choose_row_variant(input, output);
    tp::simulate(tp::kernels::softmax_kernel<float>(usual), input, output);
  });
  const long added = resident_bytes("VmHWM:") - before;

  for (std::size_t row = 0; row < x.size(); row += columns) {
    double total = 0;
    for (std::size_t i = row; !adds && i < row + columns; ++i) total += std::exp(x[i]);
    for (std::size_t i = row; i < row + columns; ++i) {
      const double expected = adds ? x[i] + y[i] : std::exp(x[i]) / total;
      const bool close = std::abs(out[i] - expected) <= 1e-5 * std::abs(expected);
      if (!close) throw std::logic_error(concat(name, " is wrong at element ", i));
    }
  }
  return numbers({time, static_cast<double>(added)});
}

}  // namespace work
