// The GPU architecture that a kernel is traced and compiled for.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "tirpp/detail/support/architectures.hpp"
#include "tirpp/support/error.hpp"
#include "tirpp/support/feature.hpp"

namespace tirpp {

/// An NVIDIA architecture, sm_75 or later. The default is sm_80. One that is newer than this library has the portable
/// features and the limits of the nearest older one.
class Target {
 public:
  /// Which GPUs its code runs on. The fewer they are, the more instructions it has.
  enum class Variant : std::uint8_t {
    portable,  ///< "sm_100": that GPU, and every later one.
    family,    ///< "sm_100f": that GPU, and the later ones of its major version.
    specific,  ///< "sm_100a": that GPU alone.
  };

  /// sm_80.
  constexpr Target() = default;

  /// The portable variant, but `Target::sm(90)` is Hopper with its sm_90a instructions. Throws `CompileError` below
  /// sm_75.
  static constexpr Target sm(int version, Span span = Span::here()) {
    if (version < detail::architectures[0].version)
      throw CompileError(span, detail::concat("sm_", version, " is not supported: use sm_75 or later"));
    Target target;
    target.version_ = version;
    if (version == detail::hopper) target.variant_ = Variant::specific;
    return target;
  }

  /// The target that nvcc spells so: "sm_86", "sm_100a", "sm_120f". Both "sm_90" and "sm_90a" are `sm(90)`. Throws
  /// `CompileError` if there is no such target.
  static constexpr Target named(std::string_view name, Span span = Span::here()) {
    const Variant variant = name.ends_with('a')   ? Variant::specific
                            : name.ends_with('f') ? Variant::family
                                                  : Variant::portable;
    std::string_view digits = name.starts_with("sm_") ? name.substr(3) : "";
    if (variant != Variant::portable && !digits.empty()) digits.remove_suffix(1);
    if (digits.empty() || digits.size() > 4 || digits.find_first_not_of("0123456789") != std::string_view::npos) {
      throw CompileError(span, detail::concat(detail::string_literal(name),
                                              R"( names no target: write "sm_80", "sm_100a" or "sm_120f")"));
    }
    int version = 0;
    for (const char digit : digits) version = version * 10 + (digit - '0');
    Target target = sm(version, span);
    if (variant == Variant::portable) return target;
    const detail::Architecture& row = target.row();
    if (row.version != version || (row.family | (variant == Variant::specific ? row.specific : 0)) == 0)
      throw CompileError(span, detail::concat("sm_", version, " has no variant ", name));
    target.variant_ = variant;
    return target;
  }

  /// The compute capability times ten: 90 for sm_90. To choose between instructions, ask `has` instead.
  [[nodiscard]] constexpr int version() const { return version_; }

  /// Whether it is the portable, the `f` or the `a` variant.
  [[nodiscard]] constexpr Variant variant() const { return variant_; }

  /// "sm_90" or "sm_100a", which `named` reads back.
  [[nodiscard]] std::string name() const {
    return version_ == detail::hopper ? detail::concat("sm_", version_) : detail::concat("sm_", version_, suffix());
  }

  /// What follows the version in the name that CUDA's compilers are given: "", "f" or "a".
  [[nodiscard]] constexpr std::string_view suffix() const {
    return variant_ == Variant::specific ? "a" : variant_ == Variant::family ? "f" : "";
  }

  /// Whether a kernel for it can use `feature`.
  [[nodiscard]] constexpr bool has(Feature feature) const {
    detail::FeatureSet all = row().portable;
    if (variant_ != Variant::portable) all |= row().family;
    if (variant_ == Variant::specific) all |= row().specific;
    return (all & detail::features({feature})) != 0;
  }

  /// The most shared memory that one CTA can have, in bytes.
  [[nodiscard]] constexpr std::int64_t max_shared_bytes() const { return std::int64_t{1024} * row().shared_kib; }

  /// The most threads that one multiprocessor holds at once.
  [[nodiscard]] constexpr int max_threads_per_sm() const { return row().threads_per_sm; }

  /// The most CTAs that one multiprocessor holds at once.
  [[nodiscard]] constexpr int max_ctas_per_sm() const { return row().ctas_per_sm; }

  /// The most CTAs in a cluster, which is one where there are no clusters.
  [[nodiscard]] constexpr int max_cluster_ctas() const { return has(Feature::clusters) ? detail::max_cluster_ctas : 1; }

  /// Whether both are the same variant of the same architecture.
  friend constexpr bool operator==(Target, Target) = default;

 private:
  [[nodiscard]] constexpr const detail::Architecture& row() const { return detail::architecture_of(version_); }

  int version_ = 80;
  Variant variant_ = Variant::portable;
};

}  // namespace tirpp
