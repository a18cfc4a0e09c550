// The kinds of statement that the passes which form launches tell apart.
#pragma once

#include <string>

#include "tirpp/arith/specialize.hpp"
#include "tirpp/detail/arith/index_ops.hpp"
#include "tirpp/detail/schedule/launches.hpp"

namespace tirpp::detail {

inline bool has_axis(const ir::Stmt& stmt) {
  return any_statement(stmt, [](const ir::StmtNode& each) { return has_key(each, ir::AttrKey::thread_extent); });
}

inline bool has_barrier(const ir::Stmt& stmt) {
  return any_node(stmt, [](const ir::Node& node) {
    const auto* call = node.as<ir::Call>();
    return call != nullptr && (call->op == ir::Intrinsic::cta_sync || is_stateful_instruction(call->op));
  });
}

/// Whether the host can check `stmt`, an assertion.
inline bool is_host_check(const ir::Stmt& stmt, const Environment& known) {
  return stmt->is<ir::AssertStmt>() && is_host_computable(stmt.as<ir::AssertStmt>()->condition, known);
}

/// Whether each thread of each launch may repeat `stmt`, with the same outcome.
inline bool is_definition(const ir::Stmt& stmt) {
  if (const auto* evaluate = stmt.as<ir::Evaluate>())
    return as_call(evaluate->value, ir::Intrinsic::may_alias) != nullptr;
  if (const auto* let = stmt.as<ir::LetStmt>()) return !reads_memory(let->value) && !has_effect(let->value);
  return stmt->is<ir::DeclBuffer>() || stmt->is<ir::AllocateConst>();
}

inline ir::Stmt device_entry(const ir::Stmt& body, Span span) {
  return ir::make<ir::AttrStmt>(span, ir::AttrKey::device_entry, ir::constant(true, span), body);
}

inline void check_extent(const ir::AttrStmt& attribute, const ir::Keyword<ir::ThreadTag>& tag,
                         const Environment& known) {
  if (is_host_computable(attribute.value, known)) return;
  throw CompileError(attribute.span, concat("the extent of ", tag, " may depend only on the kernel's parameters"));
}

}  // namespace tirpp::detail
