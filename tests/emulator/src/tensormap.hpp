// What ptxrun keeps in the opaque 128 bytes of a CUtensorMap.
#pragma once
#include "types.hpp"

namespace ptxrun {

struct TensorMap {
  u64 address;
  u64 strides[4];  // in bytes, of dimensions 1 and up
  u64 sizes[5];
  u32 box[5];
  u8 steps[5];
  u8 lastDimension;  // rank - 1
  u8 type;           // CUtensorMapDataType
  u8 interleave, swizzle, fill;

  Type elementType() const;
  u32 swizzleBytes() const { return swizzle ? 16 << swizzle : 0; }
  std::string problem() const;  // the first rule of cuda.h that it breaks, or ""
};
static_assert(sizeof(TensorMap) <= sizeof(CUtensorMap));

}  // namespace ptxrun
