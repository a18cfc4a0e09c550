// The features and the limits of each architecture, as CUDA 13.0's assembler and headers have them.
#pragma once

#include <array>
#include <cstdint>
#include <initializer_list>
#include <string>

#include "tirpp/detail/support/text.hpp"
#include "tirpp/support/feature.hpp"

namespace tirpp::detail {

inline constexpr int warp_size = 32;
inline constexpr int warpgroup_size = 128;
inline constexpr int max_cta_threads = 1024;
inline constexpr int max_cluster_ctas = 8;
inline constexpr int max_thread_registers = 255;

/// The most registers that each thread can start with, if `ctas` CTAs of `threads` share a multiprocessor.
constexpr int register_budget(int threads, int ctas = 1) {
  const int fair = 65536 / ((threads * ctas + warpgroup_size - 1) / warpgroup_size * warpgroup_size) / 8 * 8;
  return fair < max_thread_registers ? fair : max_thread_registers;
}

using FeatureSet = std::uint64_t;

constexpr FeatureSet features(std::initializer_list<Feature> list) {
  FeatureSet set = 0;
  for (const Feature feature : list) set |= FeatureSet{1} << static_cast<int>(feature);
  return set;
}

inline constexpr FeatureSet turing_features = features({Feature::base, Feature::ldmatrix, Feature::mma_turing});
inline constexpr FeatureSet ampere_features =
    turing_features | features({Feature::mma_ampere, Feature::cp_async, Feature::redux, Feature::bfloat16,
                                Feature::packed_cvt, Feature::packed_min_max});
inline constexpr FeatureSet ada_features = ampere_features | features({Feature::fp8, Feature::mma_fp8});
inline constexpr FeatureSet hopper_features =
    ada_features | features({Feature::bf16_arithmetic, Feature::stmatrix, Feature::elect, Feature::mbarrier,
                             Feature::tma, Feature::clusters});

struct Architecture {
  int version = 0;
  int shared_kib = 0;  ///< For one CTA. From sm_80 the multiprocessor has one more, which the driver keeps.
  int threads_per_sm = 0;
  int ctas_per_sm = 0;
  FeatureSet portable = 0;
  FeatureSet family = 0;    ///< What its `f` and `a` variants add. With none, it has no `f` variant.
  FeatureSet specific = 0;  ///< What only its `a` variant adds.
};

/// By rising version.
inline constexpr std::array architectures{
    Architecture{75, 64, 1024, 16, turing_features},
    Architecture{80, 163, 2048, 32, ampere_features},
    Architecture{86, 99, 1536, 16, ampere_features},
    Architecture{87, 163, 1536, 16, ampere_features},
    Architecture{88, 99, 1536, 16, ampere_features},
    Architecture{89, 99, 1536, 24, ada_features},
    Architecture{90, 227, 2048, 32, hopper_features, 0, features({Feature::setmaxnreg, Feature::wgmma})},
    Architecture{100, 227, 2048, 32, hopper_features, features({Feature::setmaxnreg, Feature::tcgen05})},
    Architecture{103, 227, 2048, 32, hopper_features, features({Feature::setmaxnreg, Feature::tcgen05})},
    Architecture{110, 227, 1536, 24, hopper_features, features({Feature::setmaxnreg, Feature::tcgen05})},
    Architecture{120, 99, 1536, 24, hopper_features, features({Feature::setmaxnreg})},
    Architecture{121, 99, 1536, 24, hopper_features, features({Feature::setmaxnreg})},
};

/// The one version that always stands for its `a` variant, and whose name does not say so.
inline constexpr int hopper = 90;

/// The last row that is no newer than `version`.
constexpr const Architecture& architecture_of(int version) {
  const Architecture* found = architectures.data();
  for (const Architecture& row : architectures) found = row.version <= version ? &row : found;
  return *found;
}

/// For a message: "sm_80 or later", or "sm_90, sm_100a/f".
inline std::string targets_with(Feature feature) {
  const FeatureSet wanted = features({feature});
  std::string names;
  for (const Architecture& row : architectures) {
    const char* comma = names.empty() ? "" : ", ";
    if ((row.portable & wanted) != 0) return concat(names, comma, "sm_", row.version, " or later");
    if ((row.family & wanted) != 0) names += concat(comma, "sm_", row.version, "a/f");
    if ((row.specific & wanted) != 0) names += concat(comma, "sm_", row.version, row.version == hopper ? "" : "a");
  }
  return names;
}

}  // namespace tirpp::detail
