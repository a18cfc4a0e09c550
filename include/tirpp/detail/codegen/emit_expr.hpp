// Expressions as CUDA C++.
//
// A vector expression is written as its lane `l`, to stand in an unrolled loop. What has no such form, such as one wide
// load, gets a variable first, on a line of its own. Under a guard, those lines go into a lambda that is called at
// once.
#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "tirpp/detail/codegen/packed_code.hpp"
#include "tirpp/detail/codegen/scalar_code.hpp"
#include "tirpp/detail/ir/node_map.hpp"
#include "tirpp/detail/lower/addressing.hpp"
#include "tirpp/detail/support/name_table.hpp"
#include "tirpp/detail/support/vector.hpp"

namespace tirpp::detail::cuda {

class ExprEmitter {
 public:
  ExprEmitter(const ExprEmitter&) = delete;
  ExprEmitter& operator=(const ExprEmitter&) = delete;
  virtual ~ExprEmitter() = default;

 protected:
  /// A `Reduce` needs statements.
  virtual Text reduced(const ir::Reduce& reduce) = 0;
  /// The call of an instruction's helper.
  virtual Text instruction(const ir::Call& node) = 0;

  explicit ExprEmitter(Prelude& prelude) : prelude_(prelude), scalars_(prelude), lane_{table_.fresh("l")} {}

  template <class... Parts>
  void line(const Parts&... parts) {
    out_.append(static_cast<std::size_t>(indent_) * 2, ' ');
    (append(out_, parts), ...);
    out_ += '\n';
  }

  template <class Named>
  const std::string& define(const Named& node) {
    return names_[&node] = table_.fresh(node.name);
  }

  const std::string& name(const ir::Node& node) {
    used_.insert(&node);
    return names_.at(&node);
  }

  /// `statement`, which names the lane, for each lane.
  template <class... Parts>
  void each_lane(int lanes, const Parts&... statement) {
    line("#pragma unroll");
    line("for (int ", lane_, " = 0; ", lane_, " < ", lanes, "; ++", lane_, ") ", statement...);
  }

  /// Declares `variable` with the value of `expr`.
  void bind(const std::string& variable, const ir::Expr& expr) {
    const std::string type = prelude_.type(expr->dtype);
    if (!is_lanewise(expr)) return line("const ", type, ' ', variable, " = ", whole(expr), ';');
    const Text value = lane(expr, lane_);
    line(type, ' ', variable, ';');
    each_lane(expr->dtype.lanes(), variable, ".lane[", lane_, "] = ", value, ';');
  }

  void bind(const ir::Var& var, const ir::Expr& value) {
    std::string variable = table_.fresh(var.name);
    bind(variable, value);
    names_[&var] = std::move(variable);
  }

  /// A variable with the value of `expr`.
  Text variable(const ir::Expr& expr, std::string_view hint = "t") {
    if (expr->is<ir::Var>()) return {name(*expr)};
    const std::string temporary = table_.fresh(hint);
    bind(temporary, expr);
    return {temporary};
  }

  /// A scalar, or all the lanes of a vector as one object.
  Text whole(const ir::Expr& expr) {
    if (!expr->dtype.is_vector()) return lane(expr, {});
    if (is_lanewise(expr) || expr->is<ir::Var>()) return variable(expr);
    return indivisible(expr);
  }

  /// `expr`, with nothing of it evaluated before the place where it stands.
  Text guarded(const ir::Expr& expr) {
    const std::size_t mark = out_.size();
    ++indent_;
    Text value = whole(expr);
    if (out_.size() > mark) line("return ", value, ';');
    --indent_;
    if (out_.size() == mark) return value;
    value = {concat("[&] {\n", std::string_view(out_).substr(mark),
                    std::string(static_cast<std::size_t>(indent_) * 2, ' '), "}()")};
    out_.resize(mark);
    return value;
  }

  /// Lane `which` of a vector, or a scalar.
  Text lane(const ir::Expr& expr, const Text& which) {
    if (const auto number = constant_of(expr)) {
      prelude_.type(expr->dtype);
      return literal(*number);
    }
    if (const auto* let = expr.as<ir::Let>()) {
      bind(*let->var, let->value);
      return lane(let->body, which);
    }
    if (!expr->dtype.is_vector()) return is_indivisible(expr) ? indivisible(expr) : elementwise(expr, which);
    return is_lanewise(expr) ? elementwise(expr, which) : Text{concat(variable(expr), ".lane[", which, ']')};
  }

  /// Whether `buffer[indices]` is a single object in memory.
  static bool is_one_object(const ir::BufferNode& buffer, const std::vector<ir::Expr>& indices) {
    return indices.empty() || !indices.back()->dtype.is_vector() || moved_type(buffer, indices) != buffer.dtype;
  }

  /// The first element of that object.
  Text element(const ir::BufferNode& buffer, std::vector<ir::Expr> indices) {
    if (plain_variables_.contains(&buffer)) return {name(buffer)};
    if (moved_type(buffer, indices) != buffer.dtype) indices.back() = ir::Expr(indices.back().as<ir::Ramp>()->base);
    return {concat(name(buffer), '[', whole(flat_offset(buffer, indices)), ']')};
  }

  /// All of it, as a `qualifier` lvalue.
  Text object(const ir::BufferNode& buffer, const std::vector<ir::Expr>& indices, std::string_view qualifier = {}) {
    const DataType moved = moved_type(buffer, indices);
    const Text first = element(buffer, indices);
    return moved == buffer.dtype ? first
                                 : Text{concat("*(", qualifier, prelude_.type(moved), "*)&", first), Level::prefix};
  }

  /// Lane `which` of an access that is not a single object, as an lvalue.
  Text scattered(const ir::BufferNode& buffer, const std::vector<ir::Expr>& indices, const Text& which) {
    const ir::Expr offsets = flat_offset(buffer, indices);
    if (!buffer.dtype.is_vector()) return {concat(name(buffer), '[', lane(offsets, which), ']')};
    const Text width{concat(buffer.dtype.lanes())};
    return {concat(name(buffer), '[', lane(offsets, infix(which, "/", width, Level::product)), "].lane[",
                   infix(which, "%", width, Level::product), ']')};
  }

  Prelude& prelude_;
  ScalarCode scalars_;
  NameTable table_{&is_reserved};
  const Text lane_;
  std::string out_;
  int indent_ = 1;
  std::string sm_count_;  // The names of two hidden parameters, once they are used.
  std::string clusters_;
  NodeMap<std::string> names_;
  NodeMap<const ir::BufferNode*> owners_;  // The buffer that names each data pointer.
  NodeSet used_;
  NodeSet plain_variables_;  // Local buffers of one element.

 private:
  /// Whether `expr` is computed as a whole, and not from the same lane of each operand.
  [[nodiscard]] bool is_indivisible(const ir::Expr& expr) const {
    if (is_packed(expr)) return true;
    if (const auto* load = expr.as<ir::BufferLoad>()) return is_one_object(*load->buffer, load->indices);
    if (const auto* called = expr.as<ir::Call>()) return !is_arithmetic(called->op);
    return expr->is<ir::Var>() || expr->is<ir::Shuffle>() || expr->is<ir::Reduce>();
  }

  [[nodiscard]] bool is_packed(const ir::Expr& expr) const { return packed_form(expr, prelude_.target) != nullptr; }

  [[nodiscard]] bool is_lanewise(const ir::Expr& expr) const {
    return expr->dtype.is_vector() && !is_indivisible(expr);
  }

  Text indivisible(const ir::Expr& expr) {
    if (is_packed(expr)) return scalars_.reinterpret(packed(expr), expr->dtype);
    if (expr->is<ir::Var>()) return {name(*expr)};
    if (const auto* load = expr.as<ir::BufferLoad>()) return object(*load->buffer, load->indices, "const ");
    if (const auto* shuffle = expr.as<ir::Shuffle>()) return shuffled(*shuffle);
    if (const auto* reduce = expr.as<ir::Reduce>()) return reduced(*reduce);
    const auto& called = *expr.as<ir::Call>();
    if (is_instruction(called.op)) return instruction(called);
    if (row_of(called.op).signature == Signature::query) {
      std::string& hidden = called.op == ir::Intrinsic::sm_count ? sm_count_ : clusters_;
      return {hidden.empty() ? hidden = table_.fresh(std::string(row_of(called.op).name)) : hidden};
    }
    if (const ir::Var* data = pointer_in(called)) return c_cast(scalar_name(called.dtype), {name(*owners_.at(data))});
    if (called.op == ir::Intrinsic::reinterpret) return reinterpreted(called.args[0], expr->dtype);
    const Text condition = whole(called.args[0]);
    const Text yes = guarded(called.args[1]);
    return conditional(condition, yes, guarded(called.args[2]));
  }

  /// A bit cast of a whole vector is a copy of memory to the CUDA compiler, which then keeps every earlier copy in the
  /// narrowest lanes. So a load is read as its new type, and wide lanes are cut up by shifts.
  Text reinterpreted(const ir::Expr& value, DataType to) {
    const DataType from = value->dtype;
    if (const ir::Call* inner = as_call(value, ir::Intrinsic::reinterpret);
        inner != nullptr && inner->args[0]->dtype == to)
      return whole(inner->args[0]);
    const auto* load = value.as<ir::BufferLoad>();
    if (load != nullptr && from.is_vector() && load->buffer->scope() != ir::StorageScope::local &&
        is_one_object(*load->buffer, load->indices)) {
      return {concat("*(const ", prelude_.type(to), "*)&", element(*load->buffer, load->indices)), Level::prefix};
    }
    if (is_packed(value) && to == pairs_of(from)) return packed(value);
    if (!from.is_unsigned() || from.bits() <= to.bits()) return scalars_.reinterpret(whole(value), to);
    const Text source = variable(value);
    const Text parts{concat(from.bits() / to.bits())};
    const Text word = from.is_vector() ? Text{concat(source, ".lane[", lane_, " / ", parts, ']')} : source;
    Text part = c_cast(scalar_name(unsigned_like(to)),
                       {concat(word, " >> (", lane_, " % ", parts, " * ", to.bits(), ')'), Level::bitwise});
    const std::string result = table_.fresh("t");
    line(prelude_.type(to), ' ', result, ';');
    each_lane(to.lanes(), result, ".lane[", lane_,
              "] = ", to.is_unsigned() ? part : scalars_.reinterpret(part, to.scalar()), ';');
    return {result};
  }

  /// The pairs of an expression that has a packed form.
  Text packed(const ir::Expr& expr) {
    const DataType pairs = pairs_of(expr->dtype);
    Text value = pair(expr);
    if (!pairs.is_vector()) return value;
    const std::string result = table_.fresh("pairs");
    line(prelude_.type(pairs), ' ', result, ';');
    each_lane(pairs.lanes(), result, ".lane[", lane_, "] = ", value, ';');
    return {result};
  }

  /// Pair `l` of a vector of small floats, or its only one.
  Text pair(const ir::Expr& expr) {
    const DataType pairs = pairs_of(expr->dtype);
    const PackedForm* form = packed_form(expr, prelude_.target);
    if (form == nullptr) {
      const Text bits = reinterpreted(expr, pairs);
      const std::string saved = table_.fresh("pairs");
      line("const ", prelude_.type(pairs), ' ', saved, " = ", bits, ';');
      return {pairs.is_vector() ? concat(saved, ".lane[", lane_, ']') : saved};
    }
    const std::vector<ir::Expr> operands = packed_operands(expr);
    std::string arguments;
    if (is_small_float(form->from)) {
      arguments = join(operands, [&](const ir::Expr& operand) { return pair(operand).code; });
    } else {
      const Text floats = variable(operands[0]);
      arguments = pairs.is_vector() ? concat(floats, ".lane[2 * ", lane_, "], ", floats, ".lane[2 * ", lane_, " + 1]")
                                    : concat(floats, ".lane[0], ", floats, ".lane[1]");
    }
    return call(packed_function(prelude_, *form, static_cast<int>(operands.size())), arguments);
  }

  Text shuffled(const ir::Shuffle& node) {
    if (!node.indices[0]->is<ir::IntImm>()) {
      const Text source = variable(node.vectors[0]);
      return {concat(source, ".lane[", whole(node.indices[0]), ']')};
    }
    // A lane's number is an int, whatever the index's type, since a ramp computes with it.
    if (node.indices.size() == 1 && node.vectors.size() == 1)
      return lane(node.vectors[0], {concat(node.indices[0].as<ir::IntImm>()->value)});
    std::vector<std::string> all;
    for (const ir::Expr& source : node.vectors) {
      const Text named = source->dtype.is_vector() ? variable(source) : whole(source);
      for (int i = 0; i < source->dtype.lanes(); ++i)
        all.push_back(source->dtype.is_vector() ? concat(named, ".lane[", i, ']') : concat(named));
    }
    const std::string picked =
        join(node.indices, [&](const ir::Expr& index) { return all[index.as<ir::IntImm>()->value]; });
    return node.dtype.is_vector() ? Text{concat(prelude_.type(node.dtype), "{{", picked, "}}")}
                                  : Text{picked, Level::conditional};
  }

  Text elementwise(const ir::Expr& expr, const Text& which) {
    const DataType dtype = expr->dtype.scalar();
    const auto operation = [&](Operation op, const std::vector<ir::Expr>& operands) {
      Vector<Text> texts;
      for (const ir::Expr& operand : operands) {
        const bool short_circuits =
            op.kind >= ir::Kind::And && op.kind <= ir::Kind::Or && !texts.empty() && !expr->dtype.is_vector();
        texts.push_back(short_circuits ? guarded(operand) : lane(operand, which));
      }
      return scalars_.apply(op, operands[0]->dtype.scalar(), std::move(texts));
    };
    if (const auto* binary = expr.as<ir::Binary>()) {
      return is_negation(*binary) ? Text{'-' + lane(binary->a, which).at(Level::postfix), Level::prefix}
                                  : operation(expr->kind, {binary->a, binary->b});
    }
    if (const auto* called = expr.as<ir::Call>()) return operation(called->op, called->args);
    if (const auto* negation = expr.as<ir::Not>()) return operation(ir::Kind::Not, {negation->a});
    if (const auto* cast = expr.as<ir::Cast>()) {
      // An f16 holds every fp8, and a pair widens to it at once.
      const ir::Expr halves = ir::make<ir::Cast>(dtype_of<f16>.with_lanes(expr->dtype.lanes()), cast->value);
      const ir::Expr& value = cast->value->dtype.bits() == 8 && is_packed(halves) ? halves : cast->value;
      return scalars_.convert(lane(value, which), value->dtype.scalar(), dtype);
    }
    if (const auto* broadcast = expr.as<ir::Broadcast>()) return whole(broadcast->value);
    if (const auto* load = expr.as<ir::BufferLoad>()) return scattered(*load->buffer, load->indices, which);
    if (const auto* select = expr.as<ir::Select>()) {
      const Text condition = lane(select->condition, which);
      const Text yes = lane(select->true_value, which);
      return conditional(condition, yes, lane(select->false_value, which));
    }
    const auto& ramp = *expr.as<ir::Ramp>();
    Text distance = scalars_.convert(which, dtype_of<int>, dtype);
    if (!is_integer(ramp.stride, 1)) distance = scalars_.apply(ir::Kind::Mul, dtype, {distance, whole(ramp.stride)});
    return is_integer(ramp.base, 0) ? distance : scalars_.apply(ir::Kind::Add, dtype, {whole(ramp.base), distance});
  }

  static bool is_negation(const ir::Binary& node) {
    const auto* broadcast = node.b.as<ir::Broadcast>();
    const auto* factor = (broadcast != nullptr ? broadcast->value : node.b).as<ir::FloatImm>();
    return node.is<ir::Mul>() && factor != nullptr && factor->value == -1 && !is_small_float(node.dtype);
  }
};

}  // namespace tirpp::detail::cuda
