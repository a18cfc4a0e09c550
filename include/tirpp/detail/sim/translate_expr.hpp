// Expressions as steps.
#pragma once

#include <algorithm>
#include <utility>
#include <vector>

#include "tirpp/detail/ir/node_map.hpp"
#include "tirpp/detail/lower/addressing.hpp"
#include "tirpp/detail/sim/compute_steps.hpp"
#include "tirpp/detail/sim/memory_steps.hpp"
#include "tirpp/detail/support/hash_map.hpp"
#include "tirpp/detail/support/vector.hpp"

namespace tirpp::detail::sim {

/// The registers of a value, one for each of its lanes.
using Registers = std::vector<Register>;

class ExprTranslator {
 public:
  ExprTranslator(const ExprTranslator&) = delete;
  ExprTranslator& operator=(const ExprTranslator&) = delete;
  virtual ~ExprTranslator() = default;

 protected:
  /// A `Reduce` needs statements.
  virtual Registers reduced(const ir::Reduce& reduce) = 0;
  virtual Registers instruction(const ir::Call& call) = 0;

  explicit ExprTranslator(const Program& program)
      : sm_count_(~static_cast<Register>(program.variables.size())),
        max_active_clusters_(~static_cast<Register>(program.variables.size() + 1)) {
    for (const auto& variable : program.variables) {
      variables_[variable.get()] = {~static_cast<Register>(code_.constants.size())};
      code_.constants.push_back(0);
    }
    code_.constants.resize(program.variables.size() + 2);
    for (const ir::Param& param : program.function.params()) {
      if (param.buffer) variables_[param.var.get()] = {~static_cast<Register>(code_.constants.size())};
      code_.constants.push_back(0);
    }
  }

  Register fresh() {
    code_.registers = std::max(code_.registers, top_ + 1);
    return top_++;
  }

  Register constant(Bits bits) {
    const auto [known, added] = constants_.try_emplace(bits, ~static_cast<Register>(code_.constants.size()));
    if (added) code_.constants.push_back(bits);
    return known->second;
  }

  [[nodiscard]] int here() const { return static_cast<int>(code_.steps.size()); }

  int add(const Step& step) {
    code_.steps.push_back(step);
    return here() - 1;
  }

  /// Adds a step that leaves its result in a new register.
  Register emit(void (*run)(Active&, const Step&), const ir::Node& node, DataType dtype, Register a, Register b = 0,
                Register c = 0) {
    add({.run = run, .node = &node, .result = fresh(), .a = a, .b = b, .c = c, .arithmetic = {dtype.scalar()}});
    return code_.steps.back().result;
  }

  Register emit(Operation operation, const ir::Node& node, DataType dtype, Register a, Register b = 0, Register c = 0) {
    const Register result = emit(nullptr, node, dtype, a, b, c);
    Step& step = code_.steps.back();
    step.arithmetic = context_for(operation, dtype);
    with_operation(operation, dtype, [&](auto row) { step.run = &compute<decltype(row)>; });
    if (step.run == nullptr)
      throw CompileError(node.span, concat("the simulator cannot run this ", name_of(node.kind)));
    return result;
  }

  void move(const ir::Node& node, const Registers& to, const Registers& from) {
    for (std::size_t i = 0; i < to.size(); ++i)
      add({.run = &compute<Move>, .node = &node, .result = to[i], .a = from[i]});
  }

  Registers fresh(std::size_t count) {
    Registers registers(count);
    for (Register& each : registers) each = fresh();
    return registers;
  }

  /// `expr` in registers that nothing else writes. Those that it needed on the way are free again.
  Registers keep(const ir::Expr& expr) {
    if (const auto number = constant_of(expr)) return {constant(number->bits)};
    Registers kept = fresh(expr->dtype.lanes());
    const Register top = top_;
    move(*expr, kept, value(expr));
    top_ = top;
    return kept;
  }

  /// Runs `yes` where `condition` holds, and `no` elsewhere.
  template <class Yes, class No>
  void branch(const ir::Node& node, Register condition, Yes yes, No no) {
    const int test = add({.node = &node, .a = condition, .flow = Flow::branch});
    yes();
    const int skip = add({.node = &node, .flow = Flow::jump});
    code_.steps[test].target = here();
    no();
    code_.steps[skip].target = here();
  }

  Registers value(const ir::Expr& expr) {
    if (const auto number = constant_of(expr)) return {constant(number->bits)};
    if (const auto* var = expr.as<ir::Var>()) return variables_.at(var);
    if (const auto* binary = expr.as<ir::Binary>()) {
      if (expr->kind < ir::Kind::And || expr->dtype.is_vector())
        return lanewise(*expr, expr->kind, {binary->a, binary->b});
      const ir::Expr decided = ir::constant(expr->is<ir::Or>(), expr->span);
      return expr->is<ir::Or>() ? guarded(*expr, binary->a, decided, binary->b)
                                : guarded(*expr, binary->a, binary->b, decided);
    }
    if (const auto* load = expr.as<ir::BufferLoad>()) return read(*load);
    if (const auto* call = expr.as<ir::Call>()) return pure_call(*call);
    if (const auto* conversion = expr.as<ir::Cast>()) return converted(*conversion);
    if (const auto* negation = expr.as<ir::Not>()) return lanewise(*expr, ir::Kind::Not, {negation->a});
    if (const auto* select = expr.as<ir::Select>()) return selected(*select);
    if (const auto* broadcast = expr.as<ir::Broadcast>())
      return {Registers(broadcast->lanes, value(broadcast->value)[0])};
    if (const auto* ramp = expr.as<ir::Ramp>()) return counted(*ramp);
    if (const auto* let = expr.as<ir::Let>()) {
      Registers bound = keep(let->value);
      variables_[let->var.get()] = std::move(bound);
      return value(let->body);
    }
    if (const auto* reduce = expr.as<ir::Reduce>()) return reduced(*reduce);
    return shuffled(*expr.as<ir::Shuffle>());
  }

  /// Adds a step for each separate access to `buffer[indices]`, which moves its part of `values`.
  void access(const ir::Node& node, void (*run)(Active&, const Step&), const ir::BufferNode& buffer,
              const std::vector<ir::Expr>& indices, const Registers& values) {
    const ir::Ramp* ramp = contiguous_ramp(buffer, indices);
    MemoryAccess one{
        views_.at(&buffer), {}, ramp != nullptr ? ramp->lanes : 1, access_alignment(moved_type(buffer, indices))};
    Registers last{0};
    for (const ir::Expr& index : indices) {
      last = value(ramp != nullptr && &index == &indices.back() ? ramp->base : index);
      one.indices.push_back(last[0]);
    }
    const auto share = static_cast<std::ptrdiff_t>(values.size() / last.size());
    auto next = values.begin();
    for (const Register index : last) {
      if (!indices.empty()) one.indices.back() = index;
      one.values.assign(next, next + share);
      next += share;
      add({.run = run, .node = &node, .target = static_cast<int>(code_.accesses.size())});
      code_.accesses.push_back(one);
    }
  }

  /// A local array that lives in registers.
  struct RegisterArray {
    Registers elements;
    Register written = 0;  ///< A bit for each of those that a thread has written,
    Bits certain = 0;      ///< which is not kept up for those that every thread has.
    int depth = 0;         ///< How many scopes are around it.
  };

  /// The elements that an access to such an array names.
  struct Part {
    RegisterArray* array = nullptr;
    Registers registers{};
    Bits uncertain = 0;
  };

  /// Its array is null if the buffer lives in memory.
  Part in_registers(const ir::BufferNode& buffer, const std::vector<ir::Expr>& indices) {
    auto* known = held_.find(&buffer);
    if (known == held_.end()) return {};
    RegisterArray& array = known->second;
    const auto* ramp = indices[0].as<ir::Ramp>();
    const std::int64_t first = (ramp != nullptr ? ramp->base : indices[0]).as<ir::IntImm>()->value;
    const int count = indices[0]->dtype.lanes();
    return {&array, Registers(array.elements.begin() + first, array.elements.begin() + first + count),
            wrap_unsigned(~Bits{0}, count) << first & ~array.certain};
  }

  Code code_;
  Register top_ = 0;  // Registers are a stack, and this is the first that is free.
  NodeMap<Registers> variables_;
  NodeMap<RegisterArray> held_;
  NodeMap<std::size_t> views_;

 private:
  Registers lanewise(const ir::Node& node, Operation operation, const std::vector<ir::Expr>& operands) {
    Vector<Registers> given;
    given.reserve(operands.size());
    for (const ir::Expr& operand : operands) given.push_back(value(operand));
    Registers result;
    for (std::size_t lane = 0; lane < given[0].size(); ++lane) {
      const auto at = [&](std::size_t i) { return i < given.size() ? given[i][lane] : 0; };
      result.push_back(emit(operation, node, operands[0]->dtype, at(0), at(1), at(2)));
      code_.steps.back().operations = operation.intrinsic == ir::Intrinsic::fma ? 2 : 1;
    }
    return result;
  }

  Registers guarded(const ir::Node& node, const ir::Expr& condition, const ir::Expr& yes, const ir::Expr& no) {
    Registers result = fresh(node.dtype.lanes());
    const Register top = top_;
    branch(node, value(condition)[0], [&] { move(node, result, value(yes)); }, [&] { move(node, result, value(no)); });
    top_ = top;
    return result;
  }

  Registers read(const ir::BufferLoad& node) {
    if (Part part = in_registers(*node.buffer, node.indices); part.array != nullptr) {
      if (part.uncertain != 0)
        add({.run = &check_written, .node = &node, .a = part.array->written, .b = constant(part.uncertain)});
      return std::move(part.registers);
    }
    Registers result = fresh(node.dtype.lanes());
    access(node, &load, *node.buffer, node.indices, result);
    return result;
  }

  Registers pure_call(const ir::Call& call) {
    if (is_instruction(call.op)) return instruction(call);
    if (call.op == ir::Intrinsic::sm_count) return {sm_count_};
    if (call.op == ir::Intrinsic::max_active_clusters) return {max_active_clusters_};
    if (call.op == ir::Intrinsic::if_then_else) return guarded(call, call.args[0], call.args[1], call.args[2]);
    return call.op == ir::Intrinsic::reinterpret ? reinterpreted(call) : lanewise(call, call.op, call.args);
  }

  Registers converted(const ir::Cast& node) {
    const DataType from = node.value->dtype;
    Registers result = value(node.value);
    for (Register& lane : result) {
      lane = !from.is_float() && node.dtype.is_integer() ? emit(&compute<Truncate>, node, node.dtype, lane)
                                                         : emit(&cast, node, from, lane);
    }
    return result;
  }

  /// Lane 0 is at the lowest address, and so in the lowest bits.
  Registers reinterpreted(const ir::Call& call) {
    constexpr DataType word = dtype_of<Bits>;
    const Registers source = value(call.args[0]);
    const int from = call.args[0]->dtype.bits();
    const int to = call.dtype.bits();
    Registers result;
    for (int start = 0; start < to * call.dtype.lanes(); start += to) {
      Register bits = emit(ir::Intrinsic::shift_right, call, word, source[start / from], constant(start % from));
      for (int filled = from; filled < to; filled += from) {
        const Register low = emit(ir::Intrinsic::bitwise_and, call, word, bits, constant((Bits{1} << filled) - 1));
        const Register high =
            emit(ir::Intrinsic::shift_left, call, word, source[(start + filled) / from], constant(filled));
        bits = emit(ir::Intrinsic::bitwise_or, call, word, low, high);
      }
      result.push_back(emit(&compute<Truncate>, call, call.dtype, bits));
    }
    return result;
  }

  Registers selected(const ir::Select& node) {
    const Registers condition = value(node.condition);
    const Registers yes = value(node.true_value);
    Registers result = value(node.false_value);
    for (std::size_t i = 0; i < result.size(); ++i) {
      result[i] = emit(&compute<Choose>, node, node.dtype, condition[i % condition.size()], yes[i], result[i]);
    }
    return result;
  }

  Registers counted(const ir::Ramp& ramp) {
    Registers result = value(ramp.base);
    const Register stride = value(ramp.stride)[0];
    for (int i = 1; i < ramp.lanes; ++i) result.push_back(emit(ir::Kind::Add, ramp, ramp.dtype, result.back(), stride));
    return result;
  }

  Registers shuffled(const ir::Shuffle& node) {
    Registers all;
    for (const ir::Expr& vector : node.vectors) {
      for (const Register lane : value(vector)) all.push_back(lane);
    }
    Registers result;
    for (const ir::Expr& index : node.indices) {
      const auto* known = index.as<ir::IntImm>();
      result.push_back(known != nullptr ? all[known->value] : pick(node, all, index));
    }
    return result;
  }

  Register pick(const ir::Node& node, const Registers& all, const ir::Expr& index) {
    const Register wanted = value(index)[0];
    add({.run = &check_vector_lane,
         .node = &node,
         .a = wanted,
         .target = static_cast<int>(all.size()),
         .arithmetic = {index->dtype}});
    Register picked = all[0];
    for (std::size_t i = 1; i < all.size(); ++i) {
      picked = emit(&compute<Choose>, node, node.dtype, emit(ir::Kind::EQ, node, index->dtype, wanted, constant(i)),
                    all[i], picked);
    }
    return picked;
  }

  Register sm_count_;
  Register max_active_clusters_;
  HashMap<Bits, Register> constants_;
};

}  // namespace tirpp::detail::sim
