// A launch's statements as steps.
#pragma once

#include <algorithm>
#include <utility>
#include <vector>

#include "tirpp/detail/ir/node_map.hpp"
#include "tirpp/detail/lower/addressing.hpp"
#include "tirpp/detail/lower/expand_reduce.hpp"
#include "tirpp/detail/lower/refuse.hpp"
#include "tirpp/detail/sim/host_steps.hpp"
#include "tirpp/detail/sim/translate_instruction.hpp"
#include "tirpp/detail/support/ranges.hpp"
#include "tirpp/detail/support/vector.hpp"
#include "tirpp/ir/walk.hpp"

namespace tirpp::detail::sim {

class Translator final : InstructionTranslator {
 public:
  Translator(const Program& program, const Launch& launch)
      : InstructionTranslator(program), program_(program), launch_(launch) {}

  Code run() && {
    for (const auto& axis : launch_.axes) variables_[axis.get()] = {fresh()};
    code_.cluster = launch_.cluster;
    code_.min_ctas = std::max(launch_.min_ctas, 1);
    find_arrays(launch_.body);
    const std::vector<ir::Param>& params = program_.function.params();
    for (std::size_t i = 0; i < params.size(); ++i) {
      if (!params[i].buffer) continue;
      storages_[params[i].var.get()] = {Space::global, i};
      // The extents of another launch's workspace may have a value only under that launch's condition.
      if (i < program_.given || launch_.uses[i]) declare(*params[i].buffer);
    }
    scoped(launch_.body);
    add({.node = launch_.body.get(), .flow = Flow::end});
    return std::move(code_);
  }

 private:
  struct Loop {
    std::vector<int> breaks;
    std::vector<int> continues;
  };

  /// A local array lives in registers, unless it has a view, an address, or an index that is not a constant inside it.
  void find_arrays(const ir::Stmt& code) {
    const auto note = [&](const ir::BufferNode& buffer, const std::vector<ir::Expr>& indices) {
      const bool simple = indices.size() == 1 && !buffer.dtype.is_vector();
      const ir::Ramp* ramp = simple ? contiguous_ramp(buffer, indices) : nullptr;
      const auto* first = simple ? (ramp != nullptr ? ramp->base : indices[0]).as<ir::IntImm>() : nullptr;
      const auto* extent = simple ? buffer.shape[0].as<ir::IntImm>() : nullptr;
      if (first == nullptr || extent == nullptr || first->value < 0 ||
          first->value > extent->value - indices[0]->dtype.lanes()) {
        arrays_.insert(buffer.data.get());
      }
    };
    ir::visit(
        code, [&](const ir::BufferLoad& load) { note(*load.buffer, load.indices); },
        [&](const ir::BufferStore& store) { note(*store.buffer, store.indices); },
        [&](const ir::Call& call) {
          for (const ir::Expr& argument : call.args) {
            if (const ir::BufferLoad* element = addressed(argument)) arrays_.insert(element->buffer->data.get());
          }
        },
        [&](const ir::DeclBuffer& view) { arrays_.insert(view.buffer->data.get()); });
  }

  void declare(const ir::BufferNode& buffer) {
    View view{&buffer, storages_.at(buffer.data.get())};
    const auto size = [&](const ir::Expr& expr) { return (expr->is<ir::Var>() ? value(expr) : keep(expr))[0]; };
    for (const ir::Expr& extent : buffer.shape) view.shape.push_back(size(extent));
    for (const ir::Expr& stride : buffer.strides) view.strides.push_back(size(stride));
    view.offset = buffer.elem_offset ? size(buffer.elem_offset) : constant(0);
    views_[&buffer] = code_.views.size();
    code_.views.push_back(std::move(view));
  }

  void allocate(const ir::Allocate& node) {
    const ir::BufferNode& buffer = *node.buffer;
    if (buffer.scope() == ir::StorageScope::shared) {
      const auto* const position =
          ranges::find(launch_.shared, &buffer, [](const SharedBuffer& shared) { return shared.buffer.get(); });
      storages_[buffer.data.get()] = {Space::shared, static_cast<std::size_t>(position - launch_.shared.begin())};
      return declare(buffer);
    }
    const std::int64_t bytes = allocation_bytes(buffer, {});
    if (const std::int64_t count = bytes / buffer.dtype.bytes();
        count <= max_lanes && !arrays_.contains(buffer.data.get())) {
      const RegisterArray& array = held_[&buffer] = {fresh(count), fresh(), 0, depth_};
      return move(node, {array.written}, {constant(0)});
    }
    storages_[buffer.data.get()] = {Space::local, 0, code_.local_bytes, bytes};
    // A register is a word, and no two arrays share one.
    code_.local_bytes += (bytes + 3) / 4 * 4;
    declare(buffer);
    if (!loops_.empty()) add({.run = &forget, .node = &node, .target = static_cast<int>(views_.at(&buffer))});
  }

  void assign(const ir::BufferStore& node) {
    const Part part = in_registers(*node.buffer, node.indices);
    if (part.array == nullptr) return access(node, &store, *node.buffer, node.indices, value(node.value));
    move(node, part.registers, part.registers.size() > 1 ? keep(node.value) : value(node.value));
    if (depth_ == part.array->depth) {
      part.array->certain |= part.uncertain;
    } else if (part.uncertain != 0) {
      emit(ir::Intrinsic::bitwise_or, node, dtype_of<Bits>, part.array->written, constant(part.uncertain));
      code_.steps.back().result = part.array->written;
    }
  }

  Registers reduced(const ir::Reduce& reduce) override {
    const auto [loops, total] = expand_reduce(reduce);
    code_.made.insert(code_.made.end(), {loops, total});
    find_arrays(loops);
    for (const ir::Stmt& stmt : statements_of(loops)) {
      if (!definition(stmt)) action(stmt);
    }
    return keep(total);
  }

  void scoped(const ir::Stmt& body) {
    if (!body) return;
    const Register top = top_;
    ++depth_;
    for (const ir::Stmt& stmt : statements_of(body)) {
      const Register before = top_;
      if (!definition(stmt)) {
        action(stmt);
        top_ = before;
      }
    }
    --depth_;
    top_ = top;
  }

  /// Translates a statement whose registers last for the rest of the sequence, if `stmt` is one.
  bool definition(const ir::Stmt& stmt) {
    if (const auto* let = stmt.as<ir::LetStmt>()) {
      Registers bound = has_effect(let->value) ? effect(*let->value.as<ir::Call>()) : keep(let->value);
      variables_[let->var.get()] = std::move(bound);
      if (const auto* call = let->value.as<ir::Call>(); call != nullptr && is_atomic(call->op))
        code_.accesses.back().listens = true;
    } else if (const auto* allocation = stmt.as<ir::Allocate>()) {
      allocate(*allocation);
    } else if (const auto* view = stmt.as<ir::DeclBuffer>()) {
      declare(*view->buffer);
    } else if (const auto* table = stmt.as<ir::AllocateConst>()) {
      storages_[table->buffer->data.get()] = {
          .space = Space::constant, .bytes = std::ssize(table->data), .table = table->data.data()};
      declare(*table->buffer);
    } else {
      return false;
    }
    return true;
  }

  void action(const ir::Stmt& stmt) {
    if (const auto* write = stmt.as<ir::BufferStore>()) {
      assign(*write);
    } else if (const auto* choice = stmt.as<ir::IfThenElse>()) {
      branch(
          *stmt, value(choice->condition)[0], [&] { scoped(choice->then_case); }, [&] { scoped(choice->else_case); });
    } else if (const auto* counted = stmt.as<ir::For>()) {
      for_loop(*counted);
    } else if (const auto* repeat = stmt.as<ir::While>()) {
      while_loop(*repeat);
    } else if (const auto* evaluate = stmt.as<ir::Evaluate>()) {
      has_effect(evaluate->value) ? effect(*evaluate->value.as<ir::Call>()) : value(evaluate->value);
    } else if (const auto* assertion = stmt.as<ir::AssertStmt>()) {
      add({.run = &check_assertion, .node = assertion, .a = value(assertion->condition)[0]});
    } else if (stmt->is<ir::Return>()) {
      add({.node = stmt.get(), .flow = Flow::leave});
    } else if (stmt->is<ir::Jump>()) {
      (stmt->is<ir::Break>() ? loops_.back().breaks : loops_.back().continues)
          .push_back(add({.node = stmt.get(), .flow = Flow::jump}));
    } else {
      scoped(stmt->is<ir::AttrStmt>() ? stmt.as<ir::AttrStmt>()->body : stmt);
    }
  }

  void land(const std::vector<int>& jumps) {
    for (const int jump : jumps) code_.steps[jump].target = here();
  }

  /// The body of a loop that is left where `runs` is zero. `advance` ends an iteration.
  template <class Advance>
  void loop(const ir::Node& node, Register runs, const ir::Stmt& body, Advance advance) {
    loops_.push_back({{add({.node = &node, .a = runs, .flow = Flow::branch})}, {}});
    scoped(body);
    land(loops_.back().continues);
    advance();
    land(loops_.back().breaks);
    loops_.pop_back();
  }

  void for_loop(const ir::For& node) {
    const DataType dtype = node.var->dtype;
    const Register index = fresh();
    move(node, {index}, value(node.min));
    const ir::Expr end = loop_stop(node);
    code_.made.emplace_back(end);
    const Register stop = keep(end)[0];
    const Register step = node.step ? keep(node.step)[0] : constant(1);
    const Register runs = emit(ir::Kind::LT, node, dtype, index, stop);
    variables_[node.var.get()] = {index};
    // The simplifier can make a constant of a step that is not positive.
    if (node.step && constant_of(node.step).value_or(0).integer() <= 0)
      add({.run = &check_loop_step, .node = &node, .a = step, .b = runs, .arithmetic = {dtype}});
    const int first = here() + 1;
    // The index takes no step past the end, which could overflow.
    loop(node, runs, node.body, [&] {
      const Register last = emit(&compute<IsLast>, node, dtype, index, stop, step);
      emit(ir::Kind::Add, node, dtype_of<Bits>, index, step);
      code_.steps.back().result = index;
      add({.node = &node, .a = last, .b = cost_of_waiting(node), .target = first, .flow = Flow::repeat});
    });
  }

  void while_loop(const ir::While& node) {
    const int first = here();
    loop(node, value(node.condition)[0], node.body, [&] {
      add({.node = &node, .a = constant(0), .b = cost_of_waiting(node), .target = first, .flow = Flow::repeat});
    });
  }

  /// How much of a turn each iteration of `loop` takes. It is zero if no other thread can make the loop end sooner.
  [[nodiscard]] int cost_of_waiting(const ir::StmtNode& loop) const {
    bool polls = false;
    bool reads = false;
    bool ends_early = loop.is<ir::While>();
    ir::visit(
        ir::Stmt(&loop),
        [&](const ir::LetStmt& let) {
          const auto* call = let.value.as<ir::Call>();
          polls = polls || (call != nullptr && is_atomic(call->op));
        },
        [&](const ir::Call& call) { polls = polls || call.twin; },
        [&](const ir::BufferLoad& load) {
          const auto* known = storages_.find(load.buffer->data.get());
          const Storage storage = known != storages_.end() ? known->second : Storage{Space::local};
          reads = reads || storage.space == Space::shared ||
                  (storage.space == Space::global && launch_.writes[storage.position]);
        },
        [&](const ir::Jump& jump) { ends_early = ends_early || !jump.is<ir::Continue>(); });
    return polls ? poll_cost : reads && ends_early ? 1 : 0;
  }

  Registers effect(const ir::Call& call) {
    const IntrinsicRow& row = row_of(call.op);
    if (is_atomic(call.op)) return atomic_call(call);
    if (is_instruction(call.op)) return instruction(call);
    if (row.signature == Signature::print || row.signature == Signature::external) return host_call(call);
    if (row.signature == Signature::shuffle) return shuffle_call(call);
    if (row.signature == Signature::vote) return ballot_call(call);
    if (call.op == ir::Intrinsic::fence) add({.run = &fence, .node = &call});
    if (call.op == ir::Intrinsic::cta_sync) add({.node = &call, .flow = Flow::barrier});
    if (call.op == ir::Intrinsic::warp_sync) add({.node = &call, .a = value(call.args[0])[0], .flow = Flow::together});
    if (call.op == ir::Intrinsic::fence ||
        (call.op == ir::Intrinsic::warp_sync && !is_integer(call.args[0], all_lanes)))
      code_.needs_clocks = true;
    return {};
  }

  Registers host_call(const ir::Call& call) {
    const bool prints = call.op == ir::Intrinsic::print;
    if (!prints && !call.twin) {
      throw CompileError(call.span,
                         concat("the simulator cannot run ",
                                call.op == ir::Intrinsic::inline_ptx ? "the PTX \"" : "the device function \"",
                                call.args[0].as<ir::StringImm>()->value, "\": give it a host twin"));
    }
    if (!prints) code_.has_twins = true;
    Registers result = fresh(call.dtype.lanes());
    const Register top = top_;
    Registers list;
    for (const ir::Expr& argument : call.args) {
      if (const ir::BufferLoad* element = addressed(argument)) {
        access(call, &address, *element->buffer, element->indices, {list.emplace_back(fresh())});
      } else if (!argument->is<ir::StringImm>()) {
        for (const Register lane : value(argument)) list.push_back(lane);
      }
    }
    list.insert(list.end(), result.begin(), result.end());
    add({.run = prints ? &print : &call_twin, .node = &call, .target = static_cast<int>(code_.lists.size())});
    code_.lists.push_back(std::move(list));
    top_ = top;
    return result;
  }

  Registers shuffle_call(const ir::Call& call) {
    Registers result = fresh(call.dtype.lanes());
    const Register top = top_;
    const Register mask = value(call.args[0])[0];
    const Registers sent = value(call.args[1]);
    const Register lane = value(call.args[2])[0];
    const auto width = static_cast<int>(call.args[3].as<ir::IntImm>()->value);
    for (std::size_t i = 0; i < sent.size(); ++i) {
      add({&shuffle, &call, result[i], mask, sent[i], lane, width, Flow::together, {call.dtype.scalar()}});
    }
    top_ = top;
    return result;
  }

  Registers ballot_call(const ir::Call& call) {
    const Register result = fresh();
    const Register mask = value(call.args[0])[0];
    const Register vote = value(call.args[1])[0];
    add({.run = &ballot, .node = &call, .result = result, .a = mask, .b = vote, .flow = Flow::together});
    top_ = result + 1;
    return {result};
  }

  Registers atomic_call(const ir::Call& call) {
    if (memory_order_of(call) != MemoryOrder::relaxed) code_.needs_clocks = true;
    const ir::BufferLoad& element = *addressed(call.args[0]);
    const Register result = fresh();
    const auto operand = [&](std::size_t i) { return i + 2 < call.args.size() ? value(call.args[i])[0] : 0; };
    const Register first = operand(1);
    const Register second = operand(2);
    access(call, &atomic, *element.buffer, element.indices, {result});
    top_ = result + 1;
    Step& step = code_.steps.back();
    step.result = result;
    step.a = first;
    step.b = second;
    // An atomic addition wraps, even on signed integers.
    const bool wraps = call.op == ir::Intrinsic::atomic_add && element.dtype.is_signed();
    step.arithmetic = {wraps ? dtype_of<Bits> : element.dtype};
    auto& combine = code_.accesses.back().combine;
    const auto use = [&](Operation operation) { combine = function_of(operation, step.arithmetic.dtype); };
    switch (call.op) {
      case ir::Intrinsic::atomic_load: break;
      case ir::Intrinsic::atomic_add: use(ir::Kind::Add); break;
      case ir::Intrinsic::atomic_min: use(ir::Kind::Min); break;
      case ir::Intrinsic::atomic_max: use(ir::Kind::Max); break;
      case ir::Intrinsic::atomic_and: use(ir::Intrinsic::bitwise_and); break;
      case ir::Intrinsic::atomic_or: use(ir::Intrinsic::bitwise_or); break;
      case ir::Intrinsic::atomic_xor: use(ir::Intrinsic::bitwise_xor); break;
      case ir::Intrinsic::atomic_cas:
        combine = [](Bits, Bits, Bits desired, OperationContext&) { return desired; };
        break;
      default: combine = [](Bits, Bits given, Bits, OperationContext&) { return given; };
    }
    return {result};
  }

  const Program& program_;
  const Launch& launch_;
  NodeMap<Storage> storages_;
  NodeSet arrays_;
  Vector<Loop> loops_;
  int depth_ = 0;
};

}  // namespace tirpp::detail::sim
