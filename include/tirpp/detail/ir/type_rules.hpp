// The verifier's rules about types and ranks, which each look at one node and its operands.
#pragma once

#include <algorithm>
#include <bit>
#include <string>
#include <vector>

#include "tirpp/detail/ir/instruction_rules.hpp"
#include "tirpp/detail/support/vector.hpp"
#include "tirpp/ir/make.hpp"
#include "tirpp/support/error.hpp"

namespace tirpp::detail {

template <class... Parts>
[[noreturn]] void malformed(const ir::Node& node, Parts... parts) {
  throw BuildError(node.span, concat("malformed ", name_of(node.kind), ": ", parts...));
}

inline bool is_number(DataType dtype) { return dtype.is_integer() || dtype.is_float(); }
inline bool is_element(DataType dtype) { return is_number(dtype) || dtype.is_bool(); }

/// A scalable vector is a type only for a variable, since nothing can say how many lanes it has.
inline bool exists(DataType dtype) {
  if (dtype.has_code(TypeCode::handle)) return dtype == DataType{} || dtype == DataType::handle();
  if (dtype.dl_lanes < 1 || dtype.dl_lanes > max_lanes) return false;
  if (dtype.is_integer()) return std::has_single_bit(dtype.dl_bits) && dtype.bits() <= 64;
  return dtype.has_code(TypeCode::floating) ? is_runnable(dtype)
                                            : dtype.bits() == fixed_bits(dtype.code()) && !dtype.is_void();
}

/// The rules for one node.
class TypeRules {
 public:
  explicit TypeRules(const ir::Node& node) : node_(node) {}

  /// The type of an operand that must be there.
  [[nodiscard]] DataType type(const ir::Expr& operand) const {
    if (!operand) malformed(node_, "an operand is missing");
    return operand->dtype;
  }
  void expect(const ir::Expr& operand, DataType wanted, const char* what) const {
    if (type(operand) != wanted) malformed(node_, what, " must be ", wanted.name(), ", not ", operand->dtype.name());
  }
  void expect(const ir::Expr& operand, bool (*accepts)(DataType), const char* what) const {
    if (!accepts(type(operand))) malformed(node_, what, " cannot be ", operand->dtype.name());
  }
  void require(bool holds, const char* rule) const {
    if (!holds) malformed(node_, rule);
  }
  void condition(const ir::Expr& operand) const { expect(operand, dtype_of<bool>, "the condition"); }
  void optional_condition(const ir::Expr& operand) const {
    if (operand) condition(operand);
  }
  void range(const ir::Range& range) const {
    expect(range.min, is_index, "a range's start");
    expect(range.extent, range.min->dtype, "a range's extent");
  }
  void rank(const ir::Buffer& buffer, std::size_t count) const {
    require(bool(buffer), "the buffer is missing");
    if (count != buffer->shape.size()) {
      malformed(node_, '\'', buffer->name, "' has rank ", buffer->shape.size(), ", but is given ", count, " indices");
    }
  }
  void region(const ir::Buffer& buffer, const std::vector<ir::Range>& ranges) const {
    rank(buffer, ranges.size());
    for (const ir::Range& side : ranges) range(side);
  }

  /// The type of the value at `indices`.
  DataType access(const ir::Buffer& buffer, const std::vector<ir::Expr>& indices) const {
    rank(buffer, indices.size());
    int lanes = 1;
    for (const ir::Expr& index : indices) {
      require(lanes == 1, "only the last index may be a vector");
      require(type(index).is_integer(), "an index must be an integer");
      lanes = index->dtype.lanes();
    }
    return buffer->dtype.with_lanes(buffer->dtype.lanes() * lanes);
  }

  void expression() const {
    require(exists(node_.is<ir::Var>() && node_.dtype.is_scalable_vector() ? node_.dtype.scalar() : node_.dtype),
            "its type does not exist");
    if (const auto* binary = node_.as<ir::Binary>()) return check(*binary);
    if (const auto* call = node_.as<ir::Call>()) return check(*call);
    if (const auto* shuffle = node_.as<ir::Shuffle>()) return check(*shuffle);
    if (const auto* integer = node_.as<ir::IntImm>()) {
      const auto bits = static_cast<Bits>(integer->value);
      require(
          node_.dtype == dtype_of<bool> ? bits <= 1 : is_index(node_.dtype) && from_memory(node_.dtype, bits) == bits,
          "the value must fit a scalar integer type or bool");
    } else if (node_.is<ir::FloatImm>()) {
      require(node_.dtype.is_float() && !node_.dtype.is_vector(), "its type must be a scalar float");
    } else if (const auto* cast = node_.as<ir::Cast>()) {
      require(is_element(node_.dtype) && is_element(type(cast->value)), "only numbers and bools convert");
      require(cast->value->dtype.lanes() == node_.dtype.lanes(), "a cast keeps the number of lanes");
    } else if (const auto* negation = node_.as<ir::Not>()) {
      require(type(negation->a).is_bool(), "the operand must be bool");
    } else if (const auto* select = node_.as<ir::Select>()) {
      expect(select->true_value, is_element, "a value");
      expect(select->false_value, node_.dtype, "the second value");
      if (type(select->condition) != dtype_of<bool>.with_lanes(node_.dtype.lanes())) condition(select->condition);
    } else if (const auto* load = node_.as<ir::BufferLoad>()) {
      access(load->buffer, load->indices);
    } else if (const auto* producer = node_.as<ir::ProducerLoad>()) {
      for (const ir::Expr& index : producer->indices) expect(index, is_index, "an index");
    } else if (const auto* ramp = node_.as<ir::Ramp>()) {
      expect(ramp->base, is_index, "the base");
      expect(ramp->stride, ramp->base->dtype, "the stride");
      require(ramp->lanes > 1, "it needs at least two lanes");
    } else if (const auto* broadcast = node_.as<ir::Broadcast>()) {
      require(type(broadcast->value).lanes() == 1 && broadcast->lanes > 1, "it makes at least two lanes from a scalar");
    }
  }

 private:
  void check(const ir::Binary& binary) const {
    const DataType operands = type(binary.a);
    expect(binary.b, operands, "the second operand");
    bool accepted = is_element(operands);
    if (binary.kind >= ir::Kind::And) {
      accepted = operands.is_bool();
    } else if (binary.kind >= ir::Kind::Mod && binary.kind <= ir::Kind::FloorMod) {
      accepted = operands.is_integer();
    } else if (binary.kind <= ir::Kind::Div) {
      accepted = is_number(operands);
    }
    if (!accepted) malformed(node_, "the operands cannot be ", operands.name());
  }

  void check(const ir::Shuffle& shuffle) const {
    require(!shuffle.vectors.empty(), "it needs a vector");
    std::int64_t lanes = 0;
    for (const ir::Expr& vector : shuffle.vectors) {
      require(type(vector).scalar() == node_.dtype.scalar(), "the vectors must have one element type");
      lanes += vector->dtype.lanes();
    }
    for (const ir::Expr& index : shuffle.indices) {
      expect(index, is_index, "an index");
      const auto* constant = index.as<ir::IntImm>();
      require(constant != nullptr ? constant->value >= 0 && constant->value < lanes
                                  : shuffle.indices.size() == 1 && shuffle.vectors.size() == 1 && lanes > 1,
              "an index must be a constant inside the vectors, or the only index of one vector");
    }
  }

  void signature(const ir::Call& call, bool result_is_right, const Vector<DataType>& wanted) const {
    const auto show = [](DataType dtype) { return dtype.name(); };
    Vector<DataType> found;
    found.reserve(call.args.size());
    for (const ir::Expr& arg : call.args) found.push_back(type(arg));
    if (result_is_right && found == wanted) return;
    malformed(call, row_of(call.op).name, " has no form (", join(found, show), ") -> ", call.dtype.name());
  }

  /// `texts` strings and then values, among which `print` takes more strings and the others take addresses.
  void free_form(const ir::Call& call, std::size_t texts, bool result_is_right) const {
    require(result_is_right && call.args.size() >= texts, "its result or its code is missing or wrong");
    for (std::size_t i = 0; i < call.args.size(); ++i) {
      const ir::Expr& argument = call.args[i];
      const bool is_value = is_element(type(argument));
      const bool is_text = argument->is<ir::StringImm>();
      require(i < texts ? is_text : is_value || (texts == 0 ? is_text : addressed(argument) != nullptr),
              "an argument is of the wrong kind");
    }
  }

  void ordering(const ir::Call& call) const {
    const auto* order = call.args[call.args.size() - 2].as<ir::IntImm>();
    const auto* scope = call.args.back().as<ir::IntImm>();
    const auto within = [](const ir::IntImm* given, auto last) {
      return given != nullptr && given->value >= 0 && given->value <= static_cast<int>(last);
    };
    require(within(order, MemoryOrder::seq_cst) && allows_order(call.op, static_cast<MemoryOrder>(order->value)) &&
                within(scope, MemoryScope::system),
            "the order and the scope must be constants that this operation allows");
  }

  void atomic(const ir::Call& call, int values) const {
    const ir::BufferLoad* element = call.args.empty() ? nullptr : addressed(call.args[0]);
    if (element == nullptr || !element->buffer) malformed(call, "an atomic starts with the address_of an element");
    Vector<DataType> wanted(values + 1, element->dtype);
    wanted[0] = DataType::handle();
    wanted.resize(wanted.size() + 2, dtype_of<int>);
    const DataType result = call.op == ir::Intrinsic::atomic_store ? DataType{} : element->dtype;
    signature(call, call.dtype == result && has_atomic(call.op, element->dtype), wanted);
    ordering(call);
    require(element->buffer->scope() != ir::StorageScope::local, "local memory has no atomics");
    require(call.op == ir::Intrinsic::atomic_load || !element->buffer->read_only, "the buffer is read-only");
  }

  void check(const ir::Call& call) const {
    require(static_cast<std::size_t>(call.op) < intrinsic_table.size(), "the intrinsic does not exist");
    const DataType own = call.dtype;
    const DataType first = call.args.empty() ? DataType{} : type(call.args.front());
    const DataType last = call.args.empty() ? DataType{} : type(call.args.back());
    const DataType flag = dtype_of<bool>.with_lanes(std::max(first.lanes(), 1));
    switch (row_of(call.op).signature) {
      case Signature::float_unary: return signature(call, own.is_float(), {own});
      case Signature::float_binary: return signature(call, own.is_float(), {own, own});
      case Signature::float_ternary: return signature(call, own.is_float(), {own, own, own});
      case Signature::float_test: return signature(call, first.is_float() && own == flag, {first});
      case Signature::int_unary: return signature(call, own.is_integer(), {own});
      case Signature::int_binary: return signature(call, own.is_integer(), {own, own});
      case Signature::shift:
        return signature(call, own.is_integer() && last.is_integer() && last.lanes() == own.lanes(), {own, last});
      case Signature::reinterpret:
        if (first.is_handle()) return signature(call, own == dtype_of<Bits> && call.args[0]->is<ir::Var>(), {first});
        return signature(call, is_number(own) && is_number(first) && own.bytes() == first.bytes(), {first});
      case Signature::choice: return signature(call, is_element(own), {dtype_of<bool>, own, own});
      case Signature::address:
        return signature(call, own.is_handle() && call.args.size() == 1 && call.args[0]->is<ir::BufferLoad>(), {first});
      case Signature::query: return signature(call, own == dtype_of<int>, {});
      case Signature::alias: return signature(call, own.is_void(), {DataType::handle(), DataType::handle()});
      case Signature::prefetch:
        return signature(call, own.is_void() && first.is_handle() && addressed(call.args[0]) != nullptr, {first});
      case Signature::print: return free_form(call, 0, own.is_void());
      case Signature::external:
        return free_form(call, call.op == ir::Intrinsic::call_extern ? 2 : 1, own.is_void() || is_element(own));
      case Signature::barrier: return signature(call, own.is_void(), {});
      case Signature::warp_barrier: return signature(call, own.is_void(), {dtype_of<unsigned>});
      case Signature::fence: signature(call, own.is_void(), {dtype_of<int>, dtype_of<int>}); return ordering(call);
      case Signature::shuffle: {
        signature(call, is_element(own), {dtype_of<unsigned>, own, dtype_of<int>, dtype_of<int>});
        const auto* width = call.args.back().as<ir::IntImm>();
        return require(width != nullptr && is_shuffle_width(width->value), "the width must be 1, 2, 4, 8, 16 or 32");
      }
      case Signature::vote: return signature(call, own == dtype_of<unsigned>, {dtype_of<unsigned>, dtype_of<bool>});
      case Signature::instruction: return InstructionRules(call).check();
      case Signature::atomic_load: return atomic(call, 0);
      case Signature::atomic_store:
      case Signature::atomic_update: return atomic(call, 1);
      case Signature::atomic_compare: return atomic(call, 2);
    }
  }

  const ir::Node& node_;
};

}  // namespace tirpp::detail
