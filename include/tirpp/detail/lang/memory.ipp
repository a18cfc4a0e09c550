// A buffer's options, as the builder takes them.
#pragma once

#include <utility>
#include <vector>

#include "tirpp/lang/memory.hpp"

namespace tirpp::detail {

TIRPP_INLINE build::BufferSpec buffer_spec(DataType dtype, std::vector<Argument> shape, std::string_view name,
                                           const BufferOptions& options, bool read_only) {
  return {dtype,
          std::move(shape),
          name,
          options.scope,
          options.strides,
          options.elem_offset,
          read_only,
          options.alignment,
          options.offset_factor,
          options.buffer_type,
          options.axis_separators,
          options.condition};
}

}  // namespace tirpp::detail
