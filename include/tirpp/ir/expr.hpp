// The expression nodes, and the buffers that they read.
//
// Each node lists its fields for reflection in `fields`, a definition before its uses.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "tirpp/ir/intrinsic.hpp"
#include "tirpp/ir/node.hpp"
#include "tirpp/ir/type.hpp"

namespace tirpp::ir {

/// A variable. A handler for `Var` also meets every `SizeVar`.
struct Var : ExprNode {
  static constexpr detail::KindRange kinds{Kind::Var, Kind::SizeVar};
  std::string name;  ///< For printing only. A variable is identified by its address.
  Type type{};       ///< Its type annotation, which may be missing.
  static constexpr auto fields(auto list) {
    return list(detail::field("name", &Var::name, detail::Role::label), detail::field("type", &Var::type));
  }
};

/// A variable that is never negative, such as an extent.
using SizeVar = detail::NodeOf<Kind::SizeVar, Var>;

/// An integer or a bool. A uint64 above 2^63 is held in two's complement.
struct IntImm : detail::NodeOf<Kind::IntImm, ExprNode> {
  std::int64_t value{};  ///< The constant.
  static constexpr auto fields(auto list) { return list(detail::field("value", &IntImm::value)); }
};

/// A float, already rounded to its type.
struct FloatImm : detail::NodeOf<Kind::FloatImm, ExprNode> {
  double value{};  ///< The constant.
  static constexpr auto fields(auto list) { return list(detail::field("value", &FloatImm::value)); }
};

/// Text, for annotations and attributes.
struct StringImm : detail::NodeOf<Kind::StringImm, ExprNode> {
  std::string value;  ///< The text.
  static constexpr auto fields(auto list) { return list(detail::field("value", &StringImm::value)); }
};

/// `value`, converted to `dtype` lane by lane.
struct Cast : detail::NodeOf<Kind::Cast, ExprNode> {
  Expr value;  ///< The operand.
  static constexpr auto fields(auto list) { return list(detail::field("value", &Cast::value)); }
};

/// Any node from `Add` to `Or`. Both operands have one type.
struct Binary : ExprNode {
  static constexpr detail::KindRange kinds{Kind::Add, Kind::Or};
  Expr a;  ///< The left operand.
  Expr b;  ///< The right operand.
  static constexpr auto fields(auto list) {
    return list(detail::field("a", &Binary::a), detail::field("b", &Binary::b));
  }
};

/// `a + b`, lane by lane.
using Add = detail::NodeOf<Kind::Add, Binary>;
/// `a - b`, lane by lane.
using Sub = detail::NodeOf<Kind::Sub, Binary>;
/// `a * b`, lane by lane.
using Mul = detail::NodeOf<Kind::Mul, Binary>;
/// `a / b`. On integers it truncates.
using Div = detail::NodeOf<Kind::Div, Binary>;
/// The remainder of `Div`, which has the sign of `a`. Integers only.
using Mod = detail::NodeOf<Kind::Mod, Binary>;
/// `a / b`, rounded down. Integers only.
using FloorDiv = detail::NodeOf<Kind::FloorDiv, Binary>;
/// The remainder of `FloorDiv`, which has the sign of `b`. Integers only.
using FloorMod = detail::NodeOf<Kind::FloorMod, Binary>;
/// The smaller operand. It ignores a NaN.
using Min = detail::NodeOf<Kind::Min, Binary>;
/// The larger operand. It ignores a NaN.
using Max = detail::NodeOf<Kind::Max, Binary>;
/// `a == b`. Like every comparison, it gives a bool for each lane.
using EQ = detail::NodeOf<Kind::EQ, Binary>;
/// `a != b`.
using NE = detail::NodeOf<Kind::NE, Binary>;
/// `a < b`.
using LT = detail::NodeOf<Kind::LT, Binary>;
/// `a <= b`.
using LE = detail::NodeOf<Kind::LE, Binary>;
/// `a > b`.
using GT = detail::NodeOf<Kind::GT, Binary>;
/// `a >= b`.
using GE = detail::NodeOf<Kind::GE, Binary>;
/// `a && b`. It short-circuits on scalars.
using And = detail::NodeOf<Kind::And, Binary>;
/// `a || b`. It short-circuits on scalars.
using Or = detail::NodeOf<Kind::Or, Binary>;

/// Logical negation.
struct Not : detail::NodeOf<Kind::Not, ExprNode> {
  Expr a;  ///< The operand.
  static constexpr auto fields(auto list) { return list(detail::field("a", &Not::a)); }
};

/// Evaluates both values and picks one. The condition is a scalar, or has one lane for each of theirs.
struct Select : detail::NodeOf<Kind::Select, ExprNode> {
  Expr condition;    ///< A bool, or a vector of bools.
  Expr true_value;   ///< The result where the condition holds.
  Expr false_value;  ///< The result elsewhere.
  static constexpr auto fields(auto list) {
    return list(detail::field("condition", &Select::condition), detail::field("true_value", &Select::true_value),
                detail::field("false_value", &Select::false_value));
  }
};

/// `body`, with `var` bound to `value`.
struct Let : detail::NodeOf<Kind::Let, ExprNode> {
  Ptr<Var> var;  ///< Visible only in `body`.
  Expr value;    ///< Evaluated once.
  Expr body;     ///< The result.
  static constexpr auto fields(auto list) {
    return list(detail::field("value", &Let::value), detail::field("var", &Let::var, detail::Role::define),
                detail::field("body", &Let::body));
  }
};

/// What the simulator runs in place of the author's PTX or CUDA. It has one number for each lane of each argument and
/// of the result: an integer extended to 64 bits, a float's own encoding, or a host address.
using HostTwin = std::function<void(std::span<const std::uint64_t> arguments, std::span<std::uint64_t> result)>;

/// A call of a row of the intrinsic table.
struct Call : detail::NodeOf<Kind::Call, ExprNode> {
  Intrinsic op{};            ///< What is called.
  std::vector<Expr> args{};  ///< The operands, in the order that `op` defines.
  /// What the simulator runs for inline PTX or CUDA. Structural equality ignores it.
  std::shared_ptr<const HostTwin> twin{};
  static constexpr auto fields(auto list) {
    return list(detail::field("op", &Call::op), detail::field("args", &Call::args));
  }
};

/// How a buffer takes its indices.
enum class BufferType : std::uint8_t {
  standard,        ///< Each index must lie within its dimension.
  auto_broadcast,  ///< A dimension whose extent is one takes any index, and has the stride zero.
};

/// A view of memory as an array of `dtype`. Buffers with one `data` pointer share their bytes.
struct BufferNode : detail::NodeOf<Kind::BufferNode, Node> {
  std::string name;  ///< For printing only. A buffer is identified by its address.
  /// A variable of pointer type, which holds the storage scope.
  Ptr<Var> data;
  std::vector<Expr> shape{};  ///< The extent of each dimension, outermost first.
  /// In elements. None means compact and row-major.
  std::vector<Expr> strides{};
  /// In elements, from `data`. Null means zero.
  Expr elem_offset{};
  bool read_only = false;  ///< Whether stores to it are refused.
  /// Of `data`, in bytes. Zero asks for no more than the accesses need.
  int alignment = 0;
  /// The offset is a multiple of this. Zero says nothing.
  int offset_factor = 0;
  BufferType buffer_type = BufferType::standard;  ///< Whether dimensions of size one broadcast.
  /// The dimensions at which a target with memory of several axes starts another. They change no address here.
  std::vector<int> axis_separators{};

  /// "global", "shared" or "local".
  [[nodiscard]] const Keyword<StorageScope>& scope() const { return data->type.scope; }

  static constexpr auto fields(auto list) {
    return list(detail::field("name", &BufferNode::name, detail::Role::label), detail::field("data", &BufferNode::data),
                detail::field("shape", &BufferNode::shape), detail::field("strides", &BufferNode::strides),
                detail::field("elem_offset", &BufferNode::elem_offset),
                detail::field("read_only", &BufferNode::read_only), detail::field("alignment", &BufferNode::alignment),
                detail::field("offset_factor", &BufferNode::offset_factor),
                detail::field("buffer_type", &BufferNode::buffer_type),
                detail::field("axis_separators", &BufferNode::axis_separators));
  }
};

/// A shared `BufferNode`, whose address is its identity.
using Buffer = Ptr<BufferNode>;

/// One element, or one for each lane of the last index. A `Ramp` of stride one is a single access, and must be
/// aligned to its size, up to 16 bytes.
struct BufferLoad : detail::NodeOf<Kind::BufferLoad, ExprNode> {
  Buffer buffer;                ///< The buffer that is read.
  std::vector<Expr> indices{};  ///< One for each dimension.
  static constexpr auto fields(auto list) {
    return list(detail::field("buffer", &BufferLoad::buffer), detail::field("indices", &BufferLoad::indices));
  }
};

/// An element of a tensor that has a name but no memory yet.
struct ProducerLoad : detail::NodeOf<Kind::ProducerLoad, ExprNode> {
  std::string producer;         ///< The tensor's name.
  std::vector<Expr> indices{};  ///< One for each dimension.
  static constexpr auto fields(auto list) {
    return list(detail::field("producer", &ProducerLoad::producer), detail::field("indices", &ProducerLoad::indices));
  }
};

/// The integers from `min` up to, and without, `min + extent`.
struct Range {
  Expr min;     ///< The first integer.
  Expr extent;  ///< How many there are.
  static constexpr auto fields(auto list) {
    return list(detail::field("min", &Range::min), detail::field("extent", &Range::extent));
  }
};

/// What an axis means to the block, reduction or launch that has it.
enum class AxisKind : std::uint8_t {
  spatial,  ///< Each iteration produces a different result.
  reduce,   ///< The iterations contribute to one result, in any order.
  scan,     ///< The iterations must keep their order.
  opaque,   ///< Nothing is promised.
  thread,   ///< An axis of a launch, such as `threadIdx.x`.
};

/// A variable that runs over a range.
struct IterVar {
  Ptr<Var> var;                       ///< The variable that it defines.
  Range domain;                       ///< The values that the variable takes.
  AxisKind kind = AxisKind::spatial;  ///< What the axis means.
  /// For a thread axis: "blockIdx.x" to "threadIdx.z".
  Keyword<ThreadTag> thread_tag{};
  static constexpr auto fields(auto list) {
    return list(detail::field("domain", &IterVar::domain), detail::field("var", &IterVar::var, detail::Role::define),
                detail::field("kind", &IterVar::kind), detail::field("thread_tag", &IterVar::thread_tag));
  }
};

/// A commutative, associative function of two tuples, and its identity.
struct Reducer {
  std::vector<Ptr<Var>> lhs;   ///< The variables that stand for the first tuple.
  std::vector<Ptr<Var>> rhs;   ///< The variables that stand for the second tuple.
  std::vector<Expr> result;    ///< The combined tuple, in terms of `lhs` and `rhs`.
  std::vector<Expr> identity;  ///< The result of an empty reduction.
  static constexpr auto fields(auto list) {
    return list(detail::field("lhs", &Reducer::lhs, detail::Role::define),
                detail::field("rhs", &Reducer::rhs, detail::Role::define), detail::field("result", &Reducer::result),
                detail::field("identity", &Reducer::identity));
  }
};

/// Element `value_index` of `source` combined over `axes`, wherever `condition` holds. Null means everywhere.
struct Reduce : detail::NodeOf<Kind::Reduce, ExprNode> {
  Reducer combiner;           ///< How two partial results are combined.
  std::vector<Expr> source;   ///< The tuple of terms, as a function of the axes.
  std::vector<IterVar> axes;  ///< The axes that are reduced.
  Expr condition{};           ///< Which terms count. Null means all of them.
  int value_index = 0;        ///< Which element of the reduced tuple is the result.
  static constexpr auto fields(auto list) {
    return list(detail::field("combiner", &Reduce::combiner), detail::field("axes", &Reduce::axes),
                detail::field("source", &Reduce::source), detail::field("condition", &Reduce::condition),
                detail::field("value_index", &Reduce::value_index));
  }
};

/// The vector whose lane `l` is `base + l * stride`.
struct Ramp : detail::NodeOf<Kind::Ramp, ExprNode> {
  Expr base;    ///< The value of lane 0.
  Expr stride;  ///< The difference between neighbouring lanes.
  int lanes{};  ///< The length of the vector.
  static constexpr auto fields(auto list) {
    return list(detail::field("base", &Ramp::base), detail::field("stride", &Ramp::stride),
                detail::field("lanes", &Ramp::lanes));
  }
};

/// The vector with a scalar in every lane.
struct Broadcast : detail::NodeOf<Kind::Broadcast, ExprNode> {
  Expr value;   ///< The scalar.
  int lanes{};  ///< The length of the vector.
  static constexpr auto fields(auto list) {
    return list(detail::field("value", &Broadcast::value), detail::field("lanes", &Broadcast::lanes));
  }
};

/// The lanes at `indices` of `vectors`, laid end to end. An index is a constant, unless it is the only one and
/// there is one vector.
struct Shuffle : detail::NodeOf<Kind::Shuffle, ExprNode> {
  std::vector<Expr> vectors;  ///< The inputs, whose lanes are numbered consecutively.
  std::vector<Expr> indices;  ///< The input lane for each lane of the result.
  static constexpr auto fields(auto list) {
    return list(detail::field("vectors", &Shuffle::vectors), detail::field("indices", &Shuffle::indices));
  }
};

}  // namespace tirpp::ir
