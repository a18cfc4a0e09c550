// Copies of a strided view.
#pragma once

#include <cstdint>
#include <string>

#include "meters.hpp"

namespace work {

/// The heap's peak in bytes, while one column of a matrix of 1,000 rows is read and written back.
inline std::string copy_column(std::int64_t columns) {
  constexpr std::int64_t rows = 1000;
  const auto column = tp::Tensor<float>(tp::Device::simulator(), {rows, columns}).view({rows}, {columns});
  heap = {.counts_bytes = true};
  column.copy_from(column.to_vector());
  heap.counts_bytes = false;
  return numbers({static_cast<double>(heap.peak_bytes)});
}

}  // namespace work
