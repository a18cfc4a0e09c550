// Statements and functions as TVMScript.
#pragma once

#include <array>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "tirpp/detail/script/buffer.hpp"
#include "tirpp/detail/support/vector.hpp"
#include "tirpp/script/script.hpp"

namespace tirpp {
namespace detail {

class Script : BufferScript {
 public:
  std::string run(const AnyNode& root, const ir::Stmt& marked = nullptr) && {
    marked_ = marked;
    if (const auto* whole = root.as<ir::Function>()) {
      function(*whole);
    } else if (const auto* stmt = root.as<ir::StmtNode>()) {
      suite(ir::Stmt(stmt), 0);
    } else if (const auto* buffer = root.as<ir::BufferNode>()) {
      put("T.Buffer(");
      description(*buffer);
      put(')');
    } else {
      put(ir::Expr(root.as<ir::ExprNode>()));
    }
    return std::move(out_);
  }

 private:
  void function(const ir::Function& node) {
    put("@T.prim_func(", node.is_private ? "private=True, " : "", "s_tir=True)\ndef ",
        NameTable(&is_script_word).fresh(node.name), '(');
    const Vector<Handle> handles = parameters(node.params);
    const ir::Type& result = node.return_type;
    put(result.dtype.is_void() ? ")" : ") -> " + script_type(result, result.dtype, "result"), ":\n");
    const std::size_t top = out_.size();
    indent_ = 1;
    for (const Handle& handle : handles) match_parameter(handle);
    dictionary_call("T.func_attr(", node.attrs);
    suite(node.body, 0);
    out_.insert(top, names_.declarations());
  }

  void dictionary_call(std::string_view lead, const std::vector<ir::Annotation>& list) {
    if (list.empty()) return;
    line();
    annotations(lead, list);
    put(")\n");
  }

  /// Python has no empty suite.
  void suite(const ir::Stmt& stmt, int deeper = 1) {
    indent_ += deeper;
    const std::size_t before = out_.size();
    statement(stmt, true);
    if (out_.size() == before) line("pass\n");
    indent_ -= deeper;
  }

  /// `last` says that nothing follows in this suite, so that a body can be the rest of it, with no indentation.
  void statement(const ir::Stmt& stmt, bool last) {
    const std::size_t start = out_.size();
    unmarked(stmt, last);
    if (!stmt || !stmt.same_as(marked_) || out_.size() == start) return;
    const std::size_t text = out_.find_first_not_of(' ', start);
    const std::size_t end = out_.find('\n', text);
    out_.insert(end, concat('\n', out_.substr(start, text - start), std::string(end - text, '^'), ' ', stmt->span));
  }

  void unmarked(const ir::Stmt& stmt, bool last) {
    if (!stmt) return line("None\n");
    if (const auto* sequence = stmt.as<ir::SeqStmt>()) {
      const std::vector<ir::Stmt>& stmts = sequence->stmts;
      for (std::size_t i = 0; i < stmts.size(); ++i) {
        // Launches in a row read best in one form.
        statement(stmts[i], last && i + 1 == stmts.size() && (i == 0 || stmts[i - 1].as<ir::AttrStmt>() == nullptr));
      }
    } else if (const auto* branch = stmt.as<ir::IfThenElse>()) {
      branches(*branch);
    } else if (const auto* loop = stmt.as<ir::For>()) {
      for_loop(*loop);
    } else if (const auto* repeat = stmt.as<ir::While>()) {
      line("while ", repeat->condition, ":\n");
      suite(repeat->body);
    } else if (const auto* attr = stmt.as<ir::AttrStmt>()) {
      attribute(*attr, last);
    } else if (const auto* realized = stmt.as<ir::BlockRealize>()) {
      realized->block ? block(*realized->block, realized) : line("None\n");
    } else if (const auto* bare = stmt.as<ir::Block>()) {
      block(*bare, nullptr);
    } else if (const auto* realize = stmt.as<ir::BufferRealize>()) {
      realization(*realize);
      statement(realize->body, last);
    } else {
      simple(*stmt);
    }
  }

  void simple(const ir::Node& node) {
    if (const auto* let = node.as<ir::LetStmt>()) {
      binding(let->var, let->value);
    } else if (const auto* store = node.as<ir::BufferStore>()) {
      assignment(*store);
    } else if (const auto* evaluate = node.as<ir::Evaluate>()) {
      evaluation(evaluate->value);
    } else if (const auto* assertion = node.as<ir::AssertStmt>()) {
      line("assert ", assertion->condition, ", ", python_string(assertion->message), '\n');
    } else if (const auto* allocate = node.as<ir::Allocate>()) {
      allocation(allocate->buffer, allocate->annotations);
      allocate->condition ? put("  # only if ", allocate->condition, '\n') : put('\n');
    } else if (const auto* table = node.as<ir::AllocateConst>()) {
      constants(*table);
    } else if (const auto* declaration = node.as<ir::DeclBuffer>()) {
      view(declaration->buffer);
    } else if (const auto* result = node.as<ir::Return>(); result != nullptr && result->value) {
      line("return ", result->value, '\n');
    } else {
      line(node.is<ir::Break>() ? "break\n" : node.is<ir::Continue>() ? "continue\n" : "T.thread_return()\n");
    }
  }

  void evaluation(const ir::Expr& value) {
    const auto* call = value.as<ir::Call>();
    // In TVM any two parameters may overlap, unless the function says "tirx.noalias".
    if (call != nullptr && call->op == ir::Intrinsic::may_alias) return line("pass  # may_alias(", call->args, ")\n");
    call != nullptr && call->dtype.is_void() ? line(value, '\n') : line("T.evaluate(", value, ")\n");
  }

  void assignment(const ir::BufferStore& store) {
    if (store.predicate) {
      return line("T.masked_store(", names_.use(store.buffer), ", ", store.value, ", ",
                  plain_indices(store.buffer, store.indices), store.indices.empty() ? "" : ", ", store.predicate,
                  ")\n");
    }
    line();
    element(store.buffer, store.indices);
    put(" = ", store.value, '\n');
  }

  /// A plain assignment would make a variable in memory.
  void binding(const ir::Ptr<ir::Var>& var, const ir::Expr& value) {
    const std::string name = names_.define(var);
    const bool annotated = var && var->type.form != ir::Type::Form::missing;
    line(name, ": T.let", annotated ? concat('[', script_type(var->type, var->dtype, name), ']') : "", " = ", value,
         '\n');
  }

  void branches(const ir::IfThenElse& first) {
    for (const ir::IfThenElse* branch = &first; branch != nullptr; branch = branch->else_case.as<ir::IfThenElse>()) {
      line(branch == &first ? "if " : "elif ", branch->condition, ":\n");
      suite(branch->then_case);
      if (!branch->else_case || branch->else_case->is<ir::IfThenElse>()) continue;
      line("else:\n");
      suite(branch->else_case);
    }
  }

  void for_loop(const ir::For& loop) {
    constexpr std::array kinds{"T.serial(", "T.parallel(", "T.vectorized(", "T.unroll(", "T.thread_binding("};
    const bool bound = loop.loop_kind == ir::ForKind::thread_binding;
    const bool plain = loop.loop_kind == ir::ForKind::serial && loop.annotations.empty();
    const bool stepped = loop.step && !is_integer(loop.step, 1);
    // TVM's loops count in 32 or 64 bits, and a thread binding has no step. Then the variable comes from a counter.
    const DataType dtype = loop.var ? loop.var->dtype : dtype_of<int>;
    const bool counted = (bound && stepped) || dtype.bits() < 32;
    const std::string name = counted ? names_.fresh("count") : names_.define(loop.var);
    line("for ", name, " in ", plain ? "range(" : kinds.at(static_cast<std::size_t>(loop.loop_kind)));
    if (counted) {
      stepped ? put("T.ceildiv(", loop.extent, ", ", loop.step, ')') : put(loop.extent);
    } else {
      if (stepped || !is_integer(loop.min, 0)) put(loop.min, ", ");
      put(loop_stop(loop));
      if (stepped) put(plain ? ", " : ", step=", loop.step);
    }
    if (bound) put(", thread=", python_string(loop.thread_tag));
    annotations(", annotations=", loop.annotations);
    put("):\n");
    if (counted) {
      line("    ", names_.define(loop.var), ": T.let = T.Add(", loop.min, ", T.Mul(T.Cast(", dtype, ", ", name, "), ",
           stepped ? loop.step : make_integer(dtype, 1, {}), "))\n");
    }
    suite(loop.body);
  }

  void attribute(const ir::AttrStmt& node, bool last) {
    const bool launches = node.key == ir::AttrKey::thread_extent && node.axis;
    const bool enters = node.key == ir::AttrKey::device_entry;
    const ir::Expr value = node.value ? node.value : ir::constant(true);
    line(last ? "" : "with ");
    if (launches) {
      const std::string name = names_.define(node.axis->var);
      put(last ? name + " = " : "", "T.launch_thread(", python_string(node.axis->thread_tag), ", ", node.value,
          last ? ")" : ") as " + name);
    } else if (enters) {
      put(last ? "T.device_entry()" : "T.attr({\"tirx.device_entry\": True})");
    } else if (node.axis) {
      names_.declare(node.axis->var);
      put("T.attr(");
      iter_var(*node.axis);
      put(", ", python_string(node.key), ", ", value, ')');
    } else {
      put("T.attr({",
          python_string(node.key == ir::AttrKey::min_ctas_per_sm ? "tirx.launch_bounds_min_blocks_per_sm"
                                                                 : node.key.text()),
          ": ", value, "})");
    }
    put(last ? "\n" : ":\n");
    suite(node.body, last ? 0 : 1);
  }

  void block_axis(const ir::IterVar& axis, const ir::Expr& value) {
    constexpr std::array kinds{"spatial(", "reduce(", "scan(", "opaque(", "opaque("};
    const ir::Range& domain = axis.domain;
    line(names_.define(axis.var), " = T.axis.", kinds.at(static_cast<std::size_t>(axis.kind)));
    is_integer(domain.min, 0) ? put(domain.extent) : put('(', domain.min, ", ", stop_of(domain), ')');
    put(", ", value);
    if (axis.var && axis.var->dtype != dtype_of<int>) put(", ", axis.var->dtype);
    put(")\n");
  }

  /// In TVM every axis has a value, so one that has none gets a loop over its domain. Gives the loops' variables.
  std::vector<ir::Expr> open_axis_loops(const std::vector<ir::IterVar>& axes) {
    std::vector<ir::Expr> values;
    for (const ir::IterVar& axis : axes) {
      const auto index = ir::make<ir::Var>(axis.var ? axis.var->dtype : dtype_of<int>, "unbound");
      line("for ", names_.define(index), " in range(", axis.domain.min, ", ", stop_of(axis.domain),
           "):  # the block has no realize\n");
      ++indent_;
      values.emplace_back(index);
    }
    return values;
  }

  void block(const ir::Block& node, const ir::BlockRealize* realize) {
    const int outside = indent_;
    const std::vector<ir::Expr> values = realize != nullptr ? realize->values : open_axis_loops(node.axes);
    const bool bare = realize == nullptr && node.axes.empty();
    line("with T.sblock(", python_string(node.name), bare ? ", no_realize=True):\n" : "):\n");
    ++indent_;
    for (std::size_t i = 0; i < node.axes.size(); ++i)
      block_axis(node.axes[i], i < values.size() ? values[i] : nullptr);
    if (realize != nullptr && realize->predicate) line("T.where(", realize->predicate, ")\n");
    for (const ir::Buffer& buffer : node.alloc_buffers) block_allocation(buffer);
    for (const ir::MatchBuffer& match : node.match_buffers) match_region(match);
    regions("T.reads(", node.reads);
    regions("T.writes(", node.writes);
    dictionary_call("T.sblock_attr(", node.annotations);
    if (node.init) {
      line("with T.init():\n");
      suite(node.init);
    }
    suite(node.body, 0);
    indent_ = outside;
  }

  ir::Stmt marked_;
};

TIRPP_INLINE std::string marked_script(const ir::Tree& tree, const ir::Stmt& marked) {
  return Script().run(tree.root, marked);
}

}  // namespace detail

TIRPP_INLINE std::string to_script(const ir::Tree& tree) { return detail::Script().run(tree.root); }

}  // namespace tirpp
