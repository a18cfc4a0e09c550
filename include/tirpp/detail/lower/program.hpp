// A lowered function, as both back ends and the launch checks read it.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "tirpp/detail/arith/evaluate.hpp"
#include "tirpp/detail/support/config.hpp"
#include "tirpp/detail/support/vector.hpp"
#include "tirpp/ir/function.hpp"

namespace tirpp::detail {

/// A buffer in the CTA's one arena of shared memory.
struct SharedBuffer {
  ir::Buffer buffer;
  int alignment = 0;
  std::optional<std::int64_t> offset{};  ///< In bytes, unless it depends on the arguments.
};

/// How TMA sees a buffer parameter: as boxes of one shape.
struct TensorMap {
  std::size_t param = 0;
  ir::Buffer buffer;
  std::vector<int> box;
  int swizzle = 0;  ///< In bytes, or zero.

  [[nodiscard]] bool same_as(const TensorMap& other) const {
    return param == other.param && box == other.box && swizzle == other.swizzle;
  }
};

/// One kernel launch.
struct Launch {
  Span span;
  PerAxis<ir::Ptr<ir::Var>> axes{};  ///< Null where the launch has no such axis.
  PerAxis<ir::Expr> extents{};
  ir::Stmt body{};
  int min_ctas = 0;
  Vector<SharedBuffer> shared{};
  Vector<bool> writes{};      ///< For each parameter.
  bool synchronizes = false;  ///< Its threads can hand data to each other,
  bool fences = false;        ///< and even take it from outside the launch.
  int cluster = 1;            ///< How many neighbouring CTAs along x are one.
  Vector<TensorMap> tensor_maps{};
  bool mixes_proxies = false;  ///< Threads and TMA may meet in global memory.
  bool has_clusters = false;   ///< It declares them, if only of one CTA.
  Vector<bool> uses{};         ///< For each parameter.
  /// Unless it is null, there is this launch only where it holds. It vouches for the alignment of the accesses.
  ir::Expr condition{};
  Vector<ir::Ptr<ir::AssertStmt>> checks{};  ///< What the host checks only there.
  bool is_rare = false;                      ///< A GPU gets its code only when a call first needs it.
};

/// What the launches need of one buffer parameter.
struct ParamUse {
  bool written = false;
  bool is_pointer = false;              ///< It takes a tensor of any shape, as bytes,
  DataType pointee{};                   ///< whose elements are these, unless this is void.
  int alignment = 1;                    ///< Of its first element, in bytes.
  std::vector<int> stride_alignment{};  ///< For each dimension, in bytes.
  Vector<std::size_t> may_alias{};
};

/// The launch that `max_active_clusters()` is about.
struct ClusterQuery {
  std::size_t launch = 0;
  int cluster = 1;
  std::array<unsigned, 3> threads{};
  std::int64_t shared_bytes = 0;
};

/// A variable of the launches' conditions: the address of a parameter, modulo `bytes`.
struct AddressResidue {
  ir::Ptr<ir::Var> var;
  std::size_t param = 0;
  int bytes = 1;
};

struct Program {
  ir::PrimFunc function;
  Target target;
  std::vector<ir::Ptr<ir::Var>> variables{};  ///< What the arguments give: scalars, extents, strides and residues.
  Vector<ir::Ptr<ir::AssertStmt>> checks{};   ///< On those alone.
  Vector<Launch> launches{};
  Vector<ParamUse> params{};
  std::size_t given = 0;  ///< How many of the parameters take arguments. The rest are workspaces.
  std::optional<ClusterQuery> cluster_query{};
  Vector<AddressResidue> residues{};
};

/// What is known of a program only once it is compiled and on its device.
struct LoadFacts {
  int max_active_clusters = 0;
  /// For each launch, what the author's own CUDA declares. It is empty on the simulator, which runs none of that.
  std::vector<int> static_shared_bytes{};
};

/// A tensor as the driver takes it for a tensor map: the last dimension first, and the strides in bytes.
struct TensorLayout {
  std::array<std::uint64_t, 5> extents{};
  std::array<std::uint64_t, 5> strides{};
};

/// A launch with its sizes worked out.
struct LaunchSize {
  PerAxis<std::int64_t> extents{};
  std::vector<std::int64_t> shared_offsets{};
  std::int64_t shared_bytes = 0;
  Vector<TensorLayout> tensor_maps{};
  std::int64_t chosen = 0;  ///< Zero if its condition is false, and then so are its extents.

  [[nodiscard]] std::int64_t ctas() const { return extents[0] * extents[1] * extents[2]; }
  [[nodiscard]] int threads() const { return static_cast<int>(extents[3] * extents[4] * extents[5]); }
};

/// The memory behind a buffer argument.
struct BoundBuffer {
  std::byte* pointer = nullptr;
  std::int64_t bytes = 0;     ///< From its first element to the end of its last.
  std::uint64_t address = 0;  ///< Where it counts as lying, for its alignment.
};

/// Arguments that have passed every check.
struct BoundArguments {
  Environment environment;      ///< In the order of `Program::variables`.
  Vector<BoundBuffer> buffers;  ///< For each parameter.
  Vector<LaunchSize> sizes;     ///< For each launch.
};

/// Reads the launches off what the passes have made of `original`.
Program describe_program(const ir::PrimFunc& original, const ir::PrimFunc& function, Target target);

}  // namespace tirpp::detail

#ifndef TIRPP_PREBUILT
#include "tirpp/detail/lower/program.ipp"
#endif
