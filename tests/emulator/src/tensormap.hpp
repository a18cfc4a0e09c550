// What ptxrun keeps in the opaque 128 bytes of a CUtensorMap.
#pragma once
#include "types.hpp"

namespace ptxrun {

struct TensorMap {
  u64 address;
  std::array<u64, 4> strides;  // in bytes, of dimensions 1 and up
  std::array<u64, 5> sizes;
  std::array<u32, 5> box;
  std::array<u8, 5> steps;
  u8 last_dimension;  // rank - 1
  u8 type;            // CUtensorMapDataType
  u8 interleave, swizzle, fill;

  Type element_type() const;
  u32 swizzle_bytes() const { return swizzle != 0 ? 16 << swizzle : 0; }
  std::string problem() const;  // the first rule of cuda.h that it breaks, or ""
};
static_assert(sizeof(TensorMap) <= sizeof(CUtensorMap));

}  // namespace ptxrun
