// How a strided view is copied: its elements, and no others, are packed on the host in the order of few, long copies.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

#include "tirpp/detail/driver/gpu.hpp"
#include "tirpp/detail/runtime/array.hpp"
#include "tirpp/detail/support/ranges.hpp"
#include "tirpp/detail/support/vector.hpp"

namespace tirpp::detail {

/// Calls `visit` with the offset of each element of a shape that is not empty, in row-major order.
template <class Visit>
void for_each_offset(const std::vector<std::int64_t>& shape, const std::vector<std::int64_t>& strides, Visit visit) {
  std::vector<std::int64_t> index(shape.size());
  for (std::int64_t offset = 0;;) {
    visit(offset);
    std::size_t d = shape.size();
    for (; d > 0 && ++index[d - 1] == shape[d - 1]; --d)
      offset -= (std::exchange(index[d - 1], 0) - 1) * strides[d - 1];
    if (d == 0) return;
    offset += strides[d - 1];
  }
}

struct Packing {
  explicit Packing(const Array& array) : strides(array.shape.size()), bytes(array.dtype.bytes()) {
    const auto stride = [&](std::size_t d) { return array.strides[d] * array.dtype.bytes(); };
    const auto pack = [&](std::size_t d) { strides[d] = std::exchange(bytes, bytes * array.shape[d]); };
    // The dimensions that lead to other elements, from the innermost in memory. Those with no gaps make a row.
    Vector<std::size_t> left;
    for (std::size_t d = 0; d < array.shape.size(); ++d) {
      if (array.shape[d] > 1 && array.strides[d] > 0) left.push_back(d);
    }
    ranges::sort(left, {}, stride);
    for (; !left.empty() && stride(left.front()) == bytes; left.erase(left.begin())) pack(left.front());
    rows.width = bytes;

    // Of the rest, one copy takes the longest run of evenly spaced rows.
    std::pair<std::size_t, std::size_t> run;
    for (std::size_t first = 0; first < left.size(); ++first) {
      const std::int64_t pitch = stride(left[first]);
      if (pitch < rows.width || pitch > cuda::max_pitch) continue;
      std::int64_t height = 1;
      std::size_t end = first;
      for (; end < left.size() && stride(left[end]) == pitch * height; ++end) height *= array.shape[left[end]];
      if (height <= rows.height) continue;
      rows.height = height;
      rows.pitch = pitch;
      run = {first, end};
    }
    for (std::size_t i = run.first; i < run.second; ++i) pack(left[i]);

    for (std::size_t i = 0; i < left.size(); ++i) {
      if (i >= run.first && i < run.second) continue;
      pack(left[i]);
      const std::size_t inner = rows.starts.size();
      for (std::size_t next = 0; next < inner * (array.shape[left[i]] - 1); ++next)
        rows.starts.push_back(rows.starts[next] + stride(left[i]));
    }
  }

  /// Calls `visit` with the offsets of each row: among the packed bytes, and in the view.
  template <class Visit>
  void for_each_row(Visit visit) const {
    std::int64_t packed = 0;
    for (const std::int64_t start : rows.starts) {
      for (std::int64_t row = 0; row < rows.height; ++row, packed += rows.width)
        visit(packed, start + row * rows.pitch);
    }
  }

  std::vector<std::int64_t> strides;  ///< Of the view's dimensions, among the packed bytes.
  std::int64_t bytes;
  cuda::PitchedRegion rows;
};

}  // namespace tirpp::detail
