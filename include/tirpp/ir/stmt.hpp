// The statement nodes.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tirpp/ir/expr.hpp"

namespace tirpp {
namespace ir {

/// A key and a value, on a loop, an allocation, a block or a function.
struct Annotation {
  Keyword<AttrKey> key;  ///< What it is about.
  Expr value;            ///< Text, a number, or an expression of the parameters.
  static constexpr auto fields(auto list) {
    return list(detail::field("key", &Annotation::key), detail::field("value", &Annotation::value));
  }
};

/// Binds `var` for the rest of the sequence.
struct LetStmt : detail::NodeOf<Kind::LetStmt, StmtNode> {
  Ptr<Var> var;  ///< The variable that it defines.
  Expr value;    ///< Evaluated once, here.
  static constexpr auto fields(auto list) {
    return list(detail::field("value", &LetStmt::value), detail::field("var", &LetStmt::var, detail::Role::define));
  }
};

/// `body`, with a fact attached. `AttrKey` lists the keys that have a meaning.
struct AttrStmt : detail::NodeOf<Kind::AttrStmt, StmtNode> {
  Keyword<AttrKey> key;           ///< Which fact it is.
  Expr value;                     ///< The fact's value.
  Stmt body;                      ///< The statements that it applies to.
  std::optional<IterVar> axis{};  ///< The thread axis, if the key is `thread_extent`.
  static constexpr auto fields(auto list) {
    return list(detail::field("key", &AttrStmt::key), detail::field("value", &AttrStmt::value),
                detail::field("axis", &AttrStmt::axis), detail::field("body", &AttrStmt::body));
  }
};

/// Fails unless `condition` holds. The rest of the sequence may rely on it.
struct AssertStmt : detail::NodeOf<Kind::AssertStmt, StmtNode> {
  Expr condition;       ///< A scalar bool.
  std::string message;  ///< Reported if the condition is false.
  static constexpr auto fields(auto list) {
    return list(detail::field("condition", &AssertStmt::condition), detail::field("message", &AssertStmt::message));
  }
};

/// A branch. `else_case` may be null.
struct IfThenElse : detail::NodeOf<Kind::IfThenElse, StmtNode> {
  Expr condition;    ///< A scalar bool.
  Stmt then_case;    ///< Runs if the condition holds.
  Stmt else_case{};  ///< Runs otherwise.
  static constexpr auto fields(auto list) {
    return list(detail::field("condition", &IfThenElse::condition), detail::field("then_case", &IfThenElse::then_case),
                detail::field("else_case", &IfThenElse::else_case));
  }
};

/// Which of the language's loops a `For` is.
enum class ForKind : std::uint8_t {
  serial,          ///< `tp::serial`.
  parallel,        ///< `tp::parallel`.
  vectorized,      ///< `tp::vectorized`.
  unrolled,        ///< `tp::unroll`.
  thread_binding,  ///< `tp::thread_binding`.
};

/// Runs `var` from `min`, by `step`, while it is below `min + extent`. The three are evaluated once, and have the
/// type of `var`. A null step is one, and any other is positive.
struct For : detail::NodeOf<Kind::For, StmtNode> {
  Ptr<Var> var;                         ///< The loop variable.
  Expr min;                             ///< Its first value.
  Expr extent;                          ///< The length of its range, whatever the step.
  Stmt body;                            ///< One iteration.
  ForKind loop_kind = ForKind::serial;  ///< How the iterations run.
  Expr step{};                          ///< The increment. Null means one.
  /// The axis of a `thread_binding` loop.
  Keyword<ThreadTag> thread_tag{};
  std::vector<Annotation> annotations{};  ///< Set by `annotate`.
  static constexpr auto fields(auto list) {
    return list(detail::field("min", &For::min), detail::field("extent", &For::extent),
                detail::field("step", &For::step), detail::field("var", &For::var, detail::Role::define),
                detail::field("loop_kind", &For::loop_kind), detail::field("thread_tag", &For::thread_tag),
                detail::field("annotations", &For::annotations), detail::field("body", &For::body));
  }
};

/// Evaluates `condition` before every run of `body`.
struct While : detail::NodeOf<Kind::While, StmtNode> {
  Expr condition;  ///< A scalar bool.
  Stmt body;       ///< One iteration.
  static constexpr auto fields(auto list) {
    return list(detail::field("condition", &While::condition), detail::field("body", &While::body));
  }
};

/// New, uninitialised memory behind `buffer`, for the rest of the sequence. A null condition is true.
struct Allocate : detail::NodeOf<Kind::Allocate, StmtNode> {
  Buffer buffer;                          ///< Gives the type, the shape and the scope.
  Expr condition{};                       ///< The memory is used only where this holds.
  std::vector<Annotation> annotations{};  ///< Extra facts for passes.
  static constexpr auto fields(auto list) {
    return list(detail::field("buffer", &Allocate::buffer, detail::Role::allocate),
                detail::field("condition", &Allocate::condition), detail::field("annotations", &Allocate::annotations));
  }
};

/// Read-only memory behind `buffer`, holding the bytes `data`, for the rest of the sequence.
struct AllocateConst : detail::NodeOf<Kind::AllocateConst, StmtNode> {
  Buffer buffer;                   ///< Gives the type and the shape.
  std::vector<std::uint8_t> data;  ///< The elements' bytes, in row-major order.
  static constexpr auto fields(auto list) {
    return list(detail::field("buffer", &AllocateConst::buffer, detail::Role::allocate),
                detail::field("data", &AllocateConst::data));
  }
};

/// Another view of memory that is already there, for the rest of the sequence.
struct DeclBuffer : detail::NodeOf<Kind::DeclBuffer, StmtNode> {
  Buffer buffer;  ///< The view. Its data pointer is already defined.
  static constexpr auto fields(auto list) {
    return list(detail::field("buffer", &DeclBuffer::buffer, detail::Role::define));
  }
};

/// Writes `value` where a `BufferLoad` with these indices would read. A predicate has a lane for each of the last
/// index, and only those where it holds are written. Null means all.
struct BufferStore : detail::NodeOf<Kind::BufferStore, StmtNode> {
  Buffer buffer;                ///< The buffer that is written.
  Expr value;                   ///< What is stored.
  std::vector<Expr> indices{};  ///< One for each dimension.
  Expr predicate{};             ///< The mask of a masked store, or null.
  static constexpr auto fields(auto list) {
    return list(detail::field("buffer", &BufferStore::buffer), detail::field("indices", &BufferStore::indices),
                detail::field("value", &BufferStore::value), detail::field("predicate", &BufferStore::predicate));
  }
};

/// Gives the part `bounds` of `buffer` memory while `body` runs. A null condition is true.
struct BufferRealize : detail::NodeOf<Kind::BufferRealize, StmtNode> {
  Buffer buffer;              ///< The buffer, with its full shape.
  std::vector<Range> bounds;  ///< The range of each dimension that has memory.
  Stmt body;                  ///< The statements that may use it.
  Expr condition{};           ///< The memory is used only where this holds.
  static constexpr auto fields(auto list) {
    return list(detail::field("buffer", &BufferRealize::buffer, detail::Role::allocate),
                detail::field("bounds", &BufferRealize::bounds), detail::field("condition", &BufferRealize::condition),
                detail::field("body", &BufferRealize::body));
  }
};

/// Statements in order. With none, it does nothing.
struct SeqStmt : detail::NodeOf<Kind::SeqStmt, StmtNode> {
  std::vector<Stmt> stmts{};  ///< The statements.
  static constexpr auto fields(auto list) { return list(detail::field("stmts", &SeqStmt::stmts)); }
};

/// Evaluates `value` for its effect.
struct Evaluate : detail::NodeOf<Kind::Evaluate, StmtNode> {
  Expr value;  ///< The expression, whose result is discarded.
  static constexpr auto fields(auto list) { return list(detail::field("value", &Evaluate::value)); }
};

/// A box inside a buffer: one range for each dimension.
struct BufferRegion {
  Buffer buffer;              ///< The buffer that contains it.
  std::vector<Range> region;  ///< One range for each dimension.
  static constexpr auto fields(auto list) {
    return list(detail::field("buffer", &BufferRegion::buffer), detail::field("region", &BufferRegion::region));
  }
};

/// `buffer` as another name for `source`.
struct MatchBuffer {
  Buffer buffer;        ///< The new buffer.
  BufferRegion source;  ///< The region whose memory it shows.
  static constexpr auto fields(auto list) {
    return list(detail::field("source", &MatchBuffer::source),
                detail::field("buffer", &MatchBuffer::buffer, detail::Role::match));
  }
};

/// A unit of scheduling: a body, its axes, and what it reads and writes. `init`, which may be null, runs first
/// when every reduce axis is at its start.
struct Block : detail::NodeOf<Kind::Block, StmtNode> {
  std::string name;                          ///< How a schedule finds it.
  std::vector<IterVar> axes;                 ///< The variables that its body is written in.
  Stmt body;                                 ///< What it computes at one point of its axes.
  Stmt init{};                               ///< Initialises a reduction's result.
  std::vector<BufferRegion> reads{};         ///< The regions that it reads, declared or inferred.
  std::vector<BufferRegion> writes{};        ///< The regions that it writes, declared or inferred.
  std::vector<Buffer> alloc_buffers{};       ///< The buffers that it owns.
  std::vector<MatchBuffer> match_buffers{};  ///< Regions that it presents as buffers.
  std::vector<Annotation> annotations{};     ///< Set by `tp::block_attr` or by a schedule.
  std::uint64_t identity = 0;  ///< Internal: what a schedule's handles know it by. No part of the structure.
  static constexpr auto fields(auto list) {
    return list(detail::field("name", &Block::name, detail::Role::label), detail::field("axes", &Block::axes),
                detail::field("alloc_buffers", &Block::alloc_buffers, detail::Role::allocate),
                detail::field("match_buffers", &Block::match_buffers), detail::field("reads", &Block::reads),
                detail::field("writes", &Block::writes), detail::field("annotations", &Block::annotations),
                detail::field("init", &Block::init), detail::field("body", &Block::body));
  }
};

/// Runs `block` with its axes bound to `values`, if `predicate` holds. A null predicate is true.
struct BlockRealize : detail::NodeOf<Kind::BlockRealize, StmtNode> {
  std::vector<Expr> values;  ///< One for each axis of the block.
  Ptr<Block> block;          ///< The block that runs.
  Expr predicate{};          ///< Set by `tp::where`, or by an uneven split.
  static constexpr auto fields(auto list) {
    return list(detail::field("values", &BlockRealize::values), detail::field("predicate", &BlockRealize::predicate),
                detail::field("block", &BlockRealize::block));
  }
};

/// `Break`, `Continue` or `Return`.
struct Jump : StmtNode {
  static constexpr detail::KindRange kinds{Kind::Break, Kind::Return};
  static constexpr auto fields(auto list) { return list(); }
};

using Break = detail::NodeOf<Kind::Break, Jump>;        ///< Leaves the innermost loop.
using Continue = detail::NodeOf<Kind::Continue, Jump>;  ///< Starts the innermost loop's next run.

/// Ends the thread, or gives the result of a function that has one.
struct Return : detail::NodeOf<Kind::Return, Jump> {
  Expr value{};  ///< The result, or null.
  static constexpr auto fields(auto list) { return list(detail::field("value", &Return::value)); }
};

}  // namespace ir

namespace detail {

/// The thread axes, in the order in which a launch declares them. The first `grid_axis_count` count CTAs.
inline constexpr std::array thread_tags{ir::ThreadTag::cta_x,    ir::ThreadTag::cta_y,    ir::ThreadTag::cta_z,
                                        ir::ThreadTag::thread_x, ir::ThreadTag::thread_y, ir::ThreadTag::thread_z};
inline constexpr std::size_t grid_axis_count = 3;
inline constexpr std::array<std::string_view, 6> axis_names{"bx", "by", "bz", "tx", "ty", "tz"};

/// One value for each of them.
template <class T>
using PerAxis = std::array<T, thread_tags.size()>;

inline constexpr PerAxis<std::int64_t> axis_limits{0x7FFF'FFFF, 65535, 65535, max_cta_threads, max_cta_threads, 64};

/// The place of `tag` among them, or their number if it is none.
constexpr std::size_t thread_position(ir::ThreadTag tag) { return static_cast<std::size_t>(tag); }
inline std::size_t thread_position(const ir::Keyword<ir::ThreadTag>& tag) { return thread_position(tag.id()); }

}  // namespace detail
}  // namespace tirpp
