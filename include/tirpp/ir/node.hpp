// What every IR node has, and the pointer that shares it.
//
// The IR is a tree of immutable nodes, from a closed set. Its meaning:
// - Unsigned, 8-bit and 16-bit integers wrap after every operation. Overflow of signed 32- and 64-bit integers,
//   division by zero and a shift past the width are faults of the program.
// - Floats are IEEE. `Min` and `Max` skip a NaN. A cast to an integer saturates, and turns NaN into 0.
// - On scalars, `And`, `Or` and the `if_then_else` call evaluate an operand only when it decides the result.
//   Every other node evaluates all of its operands, in no fixed order. So a call that has an effect stands alone,
//   as the whole value of a `LetStmt` or an `Evaluate`.
// - Bindings, allocations and assertions have no body: they scope over the rest of their sequence.
// - Variables and buffers are known by identity. Their names are hints for people.
#pragma once

#include <atomic>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <string_view>
#include <utility>

#include "tirpp/ir/data_type.hpp"
#include "tirpp/support/span.hpp"

// clang-format off
#define TIRPP_EXPR_NODES(X) \
  X(Var) X(SizeVar) X(IntImm) X(FloatImm) X(StringImm) X(Cast) \
  X(Add) X(Sub) X(Mul) X(Div) X(Mod) X(FloorDiv) X(FloorMod) X(Min) X(Max) \
  X(EQ) X(NE) X(LT) X(LE) X(GT) X(GE) X(And) X(Or) \
  X(Not) X(Select) X(Let) X(Call) X(BufferLoad) X(ProducerLoad) X(Reduce) X(Ramp) X(Broadcast) X(Shuffle)
#define TIRPP_STMT_NODES(X) \
  X(LetStmt) X(AttrStmt) X(AssertStmt) X(IfThenElse) X(For) X(While) X(Allocate) X(AllocateConst) X(DeclBuffer) \
  X(BufferStore) X(BufferRealize) X(SeqStmt) X(Evaluate) X(Block) X(BlockRealize) X(Break) X(Continue) X(Return)
#define TIRPP_NODES(X) TIRPP_EXPR_NODES(X) TIRPP_STMT_NODES(X) X(BufferNode) X(Function)
// clang-format on

namespace tirpp {
namespace ir {

/// Which node type a node is. Each enumerator has its type's name.
enum class Kind : std::uint8_t {
#define TIRPP_ENUMERATOR(name) name,
  TIRPP_NODES(TIRPP_ENUMERATOR)
#undef TIRPP_ENUMERATOR
};

/// "Add" for `Kind::Add`.
constexpr std::string_view name_of(Kind kind) {
  switch (kind) {
#define TIRPP_CASE(name) \
  case Kind::name: return #name;
    TIRPP_NODES(TIRPP_CASE)
#undef TIRPP_CASE
  }
  return {};
}

struct Node;

}  // namespace ir

namespace detail {

/// The kinds of one node type, or of a family: neighbours in the lists above.
struct KindRange {
  ir::Kind first;
  ir::Kind last;

  [[nodiscard]] constexpr bool contains(ir::Kind kind) const { return first <= kind && kind <= last; }
  [[nodiscard]] constexpr int size() const { return static_cast<int>(last) - static_cast<int>(first) + 1; }
};

constexpr KindRange ends_of(std::initializer_list<ir::Kind> list) { return {*list.begin(), *(list.end() - 1)}; }

#define TIRPP_KIND(name) ir::Kind::name,
inline constexpr KindRange expr_kinds = ends_of({TIRPP_EXPR_NODES(TIRPP_KIND)});
inline constexpr KindRange stmt_kinds = ends_of({TIRPP_STMT_NODES(TIRPP_KIND)});
inline constexpr KindRange all_kinds = ends_of({TIRPP_NODES(TIRPP_KIND)});
#undef TIRPP_KIND

constexpr bool is_one_of(ir::Kind kind, std::initializer_list<ir::Kind> list) {
  bool found = false;
  for (const ir::Kind each : list) found = found || each == kind;
  return found;
}

/// No tree is deeper than this, so every pass may recurse.
inline constexpr int max_depth = 1500;

/// The bookkeeping of a shared node. A copy of a node starts unshared.
struct Ownership {
  Ownership() = default;
  Ownership(const Ownership& /*other*/) noexcept {}
  Ownership& operator=(const Ownership&) = delete;
  ~Ownership() = default;

  mutable std::atomic<std::uint32_t> references = 0;
  int depth = 1;
  void (*destroy)(const ir::Node*) = nullptr;
};

/// How a field takes part in scoping and in equality.
enum class Role : std::uint8_t {
  use,       ///< An ordinary operand or value.
  label,     ///< A name for people, which equality ignores.
  define,    ///< Introduces its variable or buffer.
  allocate,  ///< Introduces its buffer, and the buffer's data pointer.
  match,     ///< As `allocate`, and also each new variable that stands alone as an extent, a stride or an offset.
};

/// One entry of a node's `fields` list, from which walking, rebuilding, equality and hashing derive.
template <class Owner, class Member>
struct Field {
  const char* name;
  Member Owner::* member;
  Role role;
};

template <class Owner, class Member>
constexpr Field<Owner, Member> field(const char* name, Member Owner::* member, Role role = Role::use) {
  return {name, member, role};
}

}  // namespace detail

namespace ir {

/// The part that all nodes share. `ir::make` fills it in.
struct Node {
  /// The kinds that a handler for this type meets. Each node also lists its members for walks, in `fields`.
  static constexpr detail::KindRange kinds = detail::all_kinds;

  /// Which node it is.
  Kind kind{};
  /// An expression's type, or a buffer's element type. A statement's is `void`.
  DataType dtype{};
  /// The author's line.
  Span span{};
  /// Internal: the reference count, and the depth of the tree.
  detail::Ownership ownership{};

  /// Whether this node is an `N`, which may be a family such as `Binary`.
  template <class N>
  [[nodiscard]] bool is() const {
    return N::kinds.contains(kind);
  }

  /// This node as an `N`, or null.
  template <class N>
  [[nodiscard]] const N* as() const {
    return is<N>() ? static_cast<const N*>(this) : nullptr;
  }
};

/// Any expression.
struct ExprNode : Node {
  static constexpr detail::KindRange kinds = detail::expr_kinds;
};

/// Any statement.
struct StmtNode : Node {
  static constexpr detail::KindRange kinds = detail::stmt_kinds;
};

/// A shared pointer to an immutable node, or null. It has no `==`: say `same_as` or `structural_equal`.
template <class N>
class Ptr {
 public:
  /// A null pointer.
  Ptr() = default;
  /// A null pointer.
  Ptr(std::nullptr_t) {}
  /// Shares a node that `ir::make` made, such as the one a handler is given.
  explicit Ptr(const N* node) : node_(node) { retain(); }
  /// Shares the other's node.
  Ptr(const Ptr& other) noexcept : node_(other.node_) { retain(); }
  /// Takes the other's node, and leaves it null.
  Ptr(Ptr&& other) noexcept : node_(std::exchange(other.node_, nullptr)) {}
  /// Converts from a pointer to a more specific node.
  template <std::derived_from<N> Derived>
  Ptr(Ptr<Derived> other) : node_(other.node_) {
    other.node_ = nullptr;
  }
  /// Points at the other's node.
  Ptr& operator=(Ptr other) noexcept {
    std::swap(node_, other.node_);
    return *this;
  }
  ~Ptr() {
    if (node_ != nullptr && node_->ownership.references.fetch_sub(1, std::memory_order_acq_rel) == 1) {
      node_->ownership.destroy(node_);
    }
  }

  /// The node, or null.
  [[nodiscard]] const N* get() const { return static_cast<const N*>(node_); }
  /// The node. The pointer must not be null.
  const N& operator*() const { return *get(); }
  /// Reaches the node's members. The pointer must not be null.
  const N* operator->() const { return get(); }
  /// Whether there is a node.
  explicit operator bool() const { return node_ != nullptr; }

  /// The node as an `Other`; null if it is not one, or if there is no node.
  template <class Other>
  [[nodiscard]] const Other* as() const {
    return node_ != nullptr ? node_->as<Other>() : nullptr;
  }

  /// Whether both point at the very same node.
  template <class Other>
  [[nodiscard]] bool same_as(const Ptr<Other>& other) const {
    return node_ == other.node_;
  }

 private:
  template <class>
  friend class Ptr;

  void retain() const {
    if (node_ != nullptr) node_->ownership.references.fetch_add(1, std::memory_order_relaxed);
  }

  const Node* node_ = nullptr;
};

/// Any expression, or null.
using Expr = Ptr<ExprNode>;
/// Any statement, or null.
using Stmt = Ptr<StmtNode>;

}  // namespace ir

namespace detail {

/// The base of the node type whose kind is `K`.
template <ir::Kind K, class Base>
struct NodeOf : Base {
  static constexpr KindRange kinds{K, K};
};

}  // namespace detail
}  // namespace tirpp
