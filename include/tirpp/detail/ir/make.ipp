// What a new node derives from its operands.
#pragma once

#include <algorithm>

#include "tirpp/detail/ir/reflect.hpp"
#include "tirpp/detail/support/items.hpp"
#include "tirpp/ir/make.hpp"
#include "tirpp/support/error.hpp"

namespace tirpp {
namespace detail {

/// The type that a node's operands give it. It tolerates missing operands, which the verifier reports.
inline DataType inferred_dtype(const ir::Node& node) {
  const auto type = [](const ir::Expr& expr) { return expr ? expr->dtype : DataType{}; };
  const auto widened = [](DataType dtype, int lanes) {
    return DataType{dtype.dl_code, dtype.dl_bits, static_cast<std::uint16_t>(lanes)};
  };
  const auto type_at = [&](const std::vector<ir::Expr>& list, std::size_t index) {
    return index < list.size() ? type(list[index]) : DataType{};
  };
  if (const auto* binary = node.as<ir::Binary>()) {
    return node.kind < ir::Kind::EQ ? type(binary->a) : widened(dtype_of<bool>, type(binary->a).lanes());
  }
  if (const auto* load = node.as<ir::BufferLoad>(); load != nullptr && load->buffer) {
    const DataType element = load->buffer->dtype;
    return load->indices.empty() ? element : widened(element, element.lanes() * type(load->indices.back()).lanes());
  }
  if (const auto* negation = node.as<ir::Not>()) return type(negation->a);
  if (const auto* select = node.as<ir::Select>()) return type(select->true_value);
  if (const auto* let = node.as<ir::Let>()) return type(let->body);
  if (const auto* reduce = node.as<ir::Reduce>()) return type_at(reduce->source, reduce->value_index);
  if (const auto* ramp = node.as<ir::Ramp>()) return widened(type(ramp->base), ramp->lanes);
  if (const auto* broadcast = node.as<ir::Broadcast>()) return widened(type(broadcast->value), broadcast->lanes);
  if (const auto* shuffle = node.as<ir::Shuffle>()) {
    return widened(type_at(shuffle->vectors, 0), static_cast<int>(shuffle->indices.size()));
  }
  return node.is<ir::StringImm>() ? DataType::handle() : node.dtype;
}

TIRPP_INLINE void complete(ir::Node& node) {
  int deepest = 0;
  auto inherit = [&](const auto& child, Role /*role*/) {
    if (!child) return;
    deepest = std::max(deepest, child->ownership.depth);
    if (!node.span.known()) node.span = child->span;
  };
  with_layout(node, [&](const auto& fields) { for_each_pointer(fields, Role::use, inherit); });
  if (deepest >= max_depth) {
    throw TooDeep(node.span, concat("the IR is nested more than ", max_depth,
                                    " nodes deep; bind parts of it to variables, or use a loop"));
  }
  node.ownership.depth = deepest + 1;
  node.dtype = inferred_dtype(node);
  if (node.is<ir::FloatImm>() && node.dtype.is_float() && is_runnable(node.dtype)) {
    double& value = static_cast<ir::FloatImm&>(node).value;
    value = float_value(node.dtype, float_bits(node.dtype, value));
  }
}

TIRPP_INLINE ir::Expr make_binary(ir::Kind kind, ir::Expr a, ir::Expr b, Span span) {
  return [&]<int... Offset>(std::integer_sequence<int, Offset...>) {
    constexpr int first = static_cast<int>(ir::Kind::Add);
    static constexpr std::array makers{+[](Span at, ir::Expr& left, ir::Expr& right) -> ir::Expr {
      return ir::make<NodeOf<static_cast<ir::Kind>(first + Offset), ir::Binary>>(at, std::move(left), std::move(right));
    }...};
    return makers.at(static_cast<int>(kind) - first)(span, a, b);
  }(std::make_integer_sequence<int, ir::Binary::kinds.size()>{});
}

TIRPP_INLINE ir::Expr make_integer(DataType dtype, std::int64_t value, Span span) {
  return ir::make<ir::IntImm>(span, dtype, value);
}

TIRPP_INLINE std::optional<Number> constant_of(const ir::Expr& expr) {
  if (const auto* integer = expr.as<ir::IntImm>()) return Number(expr->dtype, static_cast<Bits>(integer->value));
  if (const auto* real = expr.as<ir::FloatImm>()) return Number(expr->dtype, float_bits(expr->dtype, real->value));
  return std::nullopt;
}

TIRPP_INLINE ir::StorageScope memory_of(const ir::Keyword<ir::StorageScope>& scope) {
  using enum ir::StorageScope;
  if (scope != other) return scope == shared_dynamic ? shared : scope.id();
  for (const ir::StorageScope memory : {global, shared, local}) {
    if (scope.starts_with(name_of(memory))) return memory;
  }
  return other;
}

TIRPP_INLINE Items<ir::Stmt> statements_of(const ir::Stmt& stmt) {
  const auto* sequence = stmt.as<ir::SeqStmt>();
  return sequence != nullptr ? ArrayView(sequence->stmts) : ArrayView(&stmt, 1);
}

TIRPP_INLINE ir::Expr loop_extent(const ir::Expr& min, const ir::Expr& stop) {
  if (is_integer(min, 0)) return stop;
  const auto* first = min.as<ir::IntImm>();
  const auto* last = stop.as<ir::IntImm>();
  std::int64_t extent = 0;
  if (first != nullptr && last != nullptr && !__builtin_sub_overflow(last->value, first->value, &extent) &&
      fit(extent, stop->dtype)) {
    return make_integer(stop->dtype, extent, stop->span);
  }
  return ir::make<ir::Sub>(stop, min);
}

TIRPP_INLINE ir::Expr loop_stop(const ir::For& loop) {
  if (is_integer(loop.min, 0)) return loop.extent;
  if (const auto* span = loop.extent.as<ir::Sub>(); span != nullptr && span->b.same_as(loop.min)) return span->a;
  const auto* first = loop.min.as<ir::IntImm>();
  const auto* extent = loop.extent.as<ir::IntImm>();
  std::int64_t stop = 0;
  if (first != nullptr && extent != nullptr && !__builtin_add_overflow(first->value, extent->value, &stop) &&
      fit(stop, loop.min->dtype)) {
    return make_integer(loop.min->dtype, stop, loop.span);
  }
  return ir::make<ir::Add>(loop.span, loop.min, loop.extent);
}

TIRPP_INLINE ir::Stmt thread_scope(const ir::Ptr<ir::Var>& var, ir::ThreadTag tag, const ir::Expr& extent,
                                   const ir::Stmt& body, Span span) {
  const ir::IterVar axis{var, {make_integer(var->dtype, 0, span), extent}, ir::AxisKind::thread, tag};
  return ir::make<ir::AttrStmt>(span, ir::AttrKey::thread_extent, extent, body, axis);
}

TIRPP_INLINE std::string thread_tag_list() {
  return join(thread_tags, [](ir::ThreadTag tag) { return name_of(tag); });
}

TIRPP_INLINE ir::PrimFunc with_body(const ir::PrimFunc& function, ir::Stmt body) {
  ir::Function copy = *function.node();
  copy.body = std::move(body);
  return ir::make(std::move(copy));
}

}  // namespace detail

namespace ir {

TIRPP_INLINE Expr constant(detail::Number value, Span span) {
  if (value.dtype.is_float()) return make<FloatImm>(span, value.dtype, detail::float_value(value.dtype, value.bits));
  return detail::make_integer(value.dtype, value.integer(), span);
}

TIRPP_INLINE Buffer make_buffer(const std::string& name, DataType dtype, std::vector<Expr> shape,
                                const Keyword<StorageScope>& scope, Span span) {
  auto data = make<Var>(span, DataType::handle(), name, Type::pointer(Type::primitive(dtype), scope));
  return make<BufferNode>(span, dtype, name, std::move(data), std::move(shape));
}

TIRPP_INLINE Stmt sequence(std::vector<Stmt> stmts, Span span) {
  std::vector<Stmt> flat;
  flat.reserve(stmts.size());
  for (Stmt& stmt : stmts) {
    if (const auto* nested = stmt.as<SeqStmt>()) {
      flat.insert(flat.end(), nested->stmts.begin(), nested->stmts.end());
    } else {
      flat.push_back(std::move(stmt));
    }
  }
  if (flat.size() == 1) return flat.front();
  return make<SeqStmt>(span, std::move(flat));
}

}  // namespace ir
}  // namespace tirpp
