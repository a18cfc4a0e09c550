// What a target may have, or lack.
#pragma once

#include <cstdint>

namespace tirpp {

/// A group of PTX instructions that come together. `Target::has` says whether a target has it.
enum class Feature : std::uint8_t {
  base,             ///< What every target has.
  ldmatrix,         ///< From sm_75.
  mma_turing,       ///< `mma.sync` as m16n8k8 on f16, and m8n8k16 on 8-bit integers. From sm_75.
  mma_ampere,       ///< `mma.sync` as m16n8 and 32 bytes deep, on f16, bf16, tf32 and 8-bit integers. From sm_80.
  cp_async,         ///< From sm_80.
  redux,            ///< From sm_80.
  bfloat16,         ///< Conversion to bf16, and its `fma`. From sm_80.
  packed_cvt,       ///< One conversion of two floats to f16x2 or bf16x2. From sm_80.
  packed_min_max,   ///< `min` and `max` on f16x2 and bf16x2. From sm_80.
  fp8,              ///< Conversions to and from e4m3 and e5m2. From sm_89.
  mma_fp8,          ///< `mma.sync` on those. From sm_89.
  bf16_arithmetic,  ///< `add`, `sub`, `mul` and the atomic `add` on bf16. From sm_90.
  stmatrix,         ///< From sm_90.
  elect,            ///< From sm_90.
  mbarrier,         ///< Barriers in shared memory that count bytes as well as threads. From sm_90.
  tma,              ///< Bulk copies through a tensor map, and the proxy fence. From sm_90.
  clusters,         ///< From sm_90.
  wgmma,            ///< Only on sm_90.
  setmaxnreg,       ///< On sm_90, and on the `a` and `f` variants from sm_100.
  tcgen05,          ///< Blackwell's tensor cores, for `inline_ptx`. On those variants of sm_100, sm_103 and sm_110.
};

}  // namespace tirpp
