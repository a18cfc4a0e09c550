// Statements as CUDA C++.
#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include "tirpp/detail/codegen/emit_instruction.hpp"
#include "tirpp/detail/ir/node_map.hpp"
#include "tirpp/detail/lower/expand_reduce.hpp"
#include "tirpp/detail/support/items.hpp"
#include "tirpp/detail/support/vector.hpp"
#include "tirpp/ir/equal.hpp"
#include "tirpp/ir/walk.hpp"

namespace tirpp::detail::cuda {

class StmtEmitter : protected InstructionEmitter {
 protected:
  StmtEmitter(Prelude& prelude, const Launch& launch, bool line_info)
      : InstructionEmitter(prelude, launch), line_info_(line_info) {
    find_arrays(launch.body);
  }

  void block(const ir::Stmt& body) {
    const std::size_t outer = wgmma_arrays_.size();
    for (auto stmts = statements_of(body); !stmts.empty(); stmts = stmts.subspan(1)) {
      const ir::Stmt& stmt = stmts.front();
      if (line_info_ && stmt->span.known())
        out_ += concat("#line ", stmt->span.line, ' ', string_literal(stmt->span.file), '\n');
      const auto* allocate = stmt.as<ir::Allocate>();
      if (allocate == nullptr) {
        statement(stmt);
      } else if (allocation(*allocate->buffer, stmts.size() > 1 ? stmts[1].as<ir::BufferStore>() : nullptr)) {
        stmts = stmts.subspan(1);
      }
    }
    wgmma_arrays_.resize(outer);
  }

 private:
  void find_arrays(const ir::Stmt& code) {
    const auto note = [&](const ir::BufferNode& buffer, const std::vector<ir::Expr>& indices) {
      if (indices.size() != 1 || !is_integer(indices[0], 0)) indexed_.insert(buffer.data.get());
    };
    ir::visit(
        code, [&](const ir::DeclBuffer& view) { viewed_.insert(view.buffer->data.get()); },
        [&](const ir::BufferLoad& load) { note(*load.buffer, load.indices); },
        [&](const ir::BufferStore& store) { note(*store.buffer, store.indices); });
  }

  Text reduced(const ir::Reduce& reduce) override {
    const auto [loops, total] = expand_reduce(reduce);
    temporaries_.emplace_back(loops);
    block(loops);
    return whole(total);
  }

  /// A table is words, since only those can be given any bits by a constant initialiser.
  void table(const ir::AllocateConst& node) {
    Vector<std::uint32_t> words(node.data.size() / 4 + 1);
    for (std::size_t i = 0; i < node.data.size(); ++i) words[i / 4] |= std::uint32_t{node.data[i]} << (i % 4 * 8);
    const ir::BufferNode& buffer = *(owners_[node.buffer->data.get()] = node.buffer.get());
    const std::string storage = table_.fresh(buffer.name + "_words");
    const std::string type = prelude_.type(buffer.dtype);
    line("alignas(16) static const unsigned ", storage, "[] = {", join(words, hex), "};");
    line("const ", type, "* const ", define(buffer), " = (const ", type, "*)", storage, ';');
  }

  void nested(const ir::Stmt& body) {
    ++indent_;
    block(body);
    --indent_;
  }

  void statement(const ir::Stmt& stmt) {
    if (const auto* write = stmt.as<ir::BufferStore>()) return store(*write);
    if (const auto* choice = stmt.as<ir::IfThenElse>()) return branches(*choice);
    if (const auto* loop = stmt.as<ir::For>()) return for_loop(*loop);
    if (const auto* constants = stmt.as<ir::AllocateConst>()) return table(*constants);
    if (const auto* let = stmt.as<ir::LetStmt>()) {
      facts_.bind(*let->var, let->value);
      return has_effect(let->value) ? perform(*let->value.as<ir::Call>(), let->var.get()) : bind(*let->var, let->value);
    }
    if (const auto* evaluate = stmt.as<ir::Evaluate>()) {
      if (has_effect(evaluate->value)) perform(*evaluate->value.as<ir::Call>(), nullptr);
    } else if (const auto* repeat = stmt.as<ir::While>()) {
      line("while (", guarded(repeat->condition), ") {");
      nested(repeat->body);
      line('}');
    } else if (const auto* view = stmt.as<ir::DeclBuffer>()) {
      const std::string type = prelude_.type(view->buffer->dtype);
      const std::string source = name(*owners_.at(view->buffer->data.get()));
      line(type, "* const ", define(*view->buffer), " = (", type, "*)", source, ';');
    } else if (const auto* assertion = stmt.as<ir::AssertStmt>()) {
      line("if (!", whole(assertion->condition).at(Level::prefix), ") __assertfail(",
           string_literal(assertion->message), ", ", string_literal(stmt->span.known() ? stmt->span.file : ""), ", ",
           stmt->span.line, ", __func__, 1);");
    } else if (stmt->is<ir::Jump>()) {
      line(stmt->is<ir::Break>() ? "break;" : stmt->is<ir::Continue>() ? "continue;" : "return;");
    } else {
      block(stmt->is<ir::AttrStmt>() ? stmt.as<ir::AttrStmt>()->body : stmt);
    }
  }

  /// Tells whether it has written `next` too, as an initialiser. Shared memory is declared at the top of the kernel.
  bool allocation(const ir::BufferNode& buffer, const ir::BufferStore* next) {
    if (buffer.scope() != ir::StorageScope::local) return false;
    owners_[buffer.data.get()] = &buffer;
    const std::string type = prelude_.type(buffer.dtype);
    const std::int64_t count = allocation_bytes(buffer, {}) / buffer.dtype.bytes();
    const bool viewed = viewed_.contains(buffer.data.get());
    // NVRTC 12.3 to 12.8 serialize a wgmma whose registers may have no value, even if it only overwrites them.
    const bool cleared = in_wgmma_.contains(buffer.data.get());
    if (cleared) wgmma_arrays_.push_back(&buffer);
    if (count != 1 || viewed || indexed_.contains(buffer.data.get())) {
      const int alignment = std::max(buffer.alignment, viewed ? 16 : 0);
      line(alignment > 0 ? concat("alignas(", std::max(alignment, access_alignment(buffer.dtype)), ") ") : "", type,
           ' ', define(buffer), '[', std::max<std::int64_t>(count, 1), cleared ? "] = {};" : "];");
      return false;
    }
    plain_variables_.insert(&buffer);
    const std::string& variable = define(buffer);
    const bool initialises = next != nullptr && next->buffer.get() == &buffer && !reads_elsewhere(*next, {});
    initialises ? line(type, ' ', variable, " = ", whole(next->value), ';') : line(type, ' ', variable, ';');
    return initialises;
  }

  /// Whether `store` reads its own memory anywhere but at `own`, each lane for itself.
  static bool reads_elsewhere(const ir::BufferStore& store, Items<ir::Expr> own) {
    bool found = false;
    int mixers = 0;  // Under a scalar or a shuffle, one lane can be read for another.
    ir::visit(ir::Ptr(&store), [&](const ir::ExprNode& node, ir::Visitor& walk) {
      const int mixes = !node.dtype.is_vector() || node.is<ir::Shuffle>() ? 1 : 0;
      mixers += mixes;
      if (const auto* load = node.as<ir::BufferLoad>();
          load != nullptr && load->buffer->data.same_as(store.buffer->data)) {
        found = found || mixers > 0 || !load->buffer.same_as(store.buffer) || !same_indices(load->indices, own);
      }
      walk.children(node);
      mixers -= mixes;
    });
    return found;
  }

  void store(const ir::BufferStore& node) {
    if (const ir::Call* bits = as_call(node.value, ir::Intrinsic::reinterpret);
        bits != nullptr && moved_type(*node.buffer, node.indices) != node.buffer->dtype &&
        node.value->dtype.bytes() <= 16) {
      // Words are stored as they are, and not cut into lanes first.
      const Text words = whole(bits->args[0]);
      return line("*(", prelude_.type(bits->args[0]->dtype), "*)&", element(*node.buffer, node.indices), " = ", words,
                  ';');
    }
    if (is_one_object(*node.buffer, node.indices)) {
      // A vector that is larger than its alignment can overlap another in part, which an assignment does not allow.
      const bool may_overlap = node.value->dtype.bytes() > access_alignment(node.value->dtype);
      const Text value = may_overlap ? variable(node.value) : whole(node.value);
      return line(object(*node.buffer, node.indices), " = ", value, ';');
    }
    // Lane by lane, a store could change what a later lane reads. Another global pointer may show the same memory.
    const bool distinct =
        node.buffer->scope() == ir::StorageScope::local && contiguous_ramp(*node.buffer, node.indices) != nullptr;
    std::vector<ir::Expr> indices = node.indices;
    ir::Expr value = node.value;
    if (!distinct || reads_elsewhere(node, indices)) {
      for (ir::Expr& index : indices) index = saved(index);
      value = saved(value);
    }
    const Text source = lane(value, lane_);
    each_lane(value->dtype.lanes(), scattered(*node.buffer, indices, lane_), " = ", source, ';');
  }

  /// `expr`, or a variable that has its value if it reads memory.
  ir::Expr saved(const ir::Expr& expr) {
    if (!reads_memory(expr)) return expr;
    const auto var = ir::make<ir::Var>(expr->span, expr->dtype, "t");
    temporaries_.emplace_back(var);
    bind(*var, expr);
    return var;
  }

  void branches(const ir::IfThenElse& first) {
    for (const ir::IfThenElse* branch = &first; branch != nullptr; branch = branch->else_case.as<ir::IfThenElse>()) {
      branch == &first ? line("if (", whole(branch->condition), ") {")
                       : line("} else if (", guarded(branch->condition), ") {");
      nested(branch->then_case);
      if (!branch->else_case || branch->else_case->is<ir::IfThenElse>()) continue;
      line("} else {");
      nested(branch->else_case);
    }
    line('}');
  }

  void for_loop(const ir::For& loop) {
    const DataType dtype = loop.var->dtype;
    const ir::Expr end = loop_stop(loop);
    const Text start = whole(loop.min);
    const Text stop = whole(saved(end));
    const Text step = loop.step ? whole(saved(loop.step)) : Text{};
    const std::string type = scalar_name(dtype);
    const std::string index = define(*loop.var);
    facts_.bind_range(*loop.var, loop.min, end, loop.step);
    // The step that ends the loop may pass the end of the type. Then a wider counter takes it, if there is one.
    const Wide largest = (Wide{1} << (dtype.is_signed() ? dtype.bits() - 1 : dtype.bits())) - 1;
    const bool overflows = loop.step && facts_.about(end).high - 1 + facts_.about(loop.step).high > largest;
    const bool widens = overflows && dtype.bits() < 64;
    const std::string counter = widens ? table_.fresh(index + "_wide") : index;
    std::string advance = loop.step ? concat(counter, " += ", step) : "++" + counter;
    if (overflows && !widens) {
      const std::string helper =
          prelude_.function(type, "advance", concat(type, " index, ", type, " step, ", type, " stop"),
                            "  return (unsigned long long)stop - index > step ? index + step : stop;");
      advance = concat(index, " = ", call(helper, index, step, stop));
    }
    if (loop.loop_kind == ir::ForKind::unrolled || loop.loop_kind == ir::ForKind::vectorized) {
      line("#pragma unroll");
    } else if (ranges::any_of(loop.annotations, [](const ir::Annotation& each) {
                 return each.key == ir::AttrKey::disable_unroll && is_integer(each.value, 1);
               })) {
      line("#pragma unroll 1");
    }
    line("for (", widens ? "long long" : type, ' ', counter, " = ", start, "; ",
         infix({counter}, "<", stop, Level::comparison), "; ", advance, ") {");
    if (widens) line("  const ", type, ' ', index, " = ", counter, ';');
    nested(loop.body);
    line('}');
  }

  bool line_info_;
  NodeSet viewed_;                         // Data pointers that have a view.
  NodeSet indexed_;                        // Those with any index but a single zero.
  Vector<ir::Ptr<ir::Node>> temporaries_;  // Nodes that have names, and that the function does not hold.
};

}  // namespace tirpp::detail::cuda
