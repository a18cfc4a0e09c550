// The PTX of an instruction's descriptor, as a helper function whose operands are those that are not constants.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "tirpp/detail/arith/facts.hpp"
#include "tirpp/detail/codegen/prelude.hpp"
#include "tirpp/detail/ir/instruction.hpp"
#include "tirpp/detail/support/ranges.hpp"
#include "tirpp/detail/support/vector.hpp"

namespace tirpp::detail::cuda {

/// The bits of a matrix descriptor that do not depend on its address.
inline Bits descriptor_bits(const MatrixOperand& matrix) {
  const Bits mode = matrix.swizzle == 0 ? 0 : matrix.swizzle == 128 ? 1 : matrix.swizzle == 64 ? 2 : 3;
  return static_cast<Bits>(matrix.leading_bytes >> 4) << 16 | static_cast<Bits>(matrix.stride_bytes >> 4) << 32 |
         mode << 62;
}

class InstructionCode {
 public:
  /// With `everywhere`, a proxy fence covers global memory too.
  InstructionCode(Prelude& prelude, const ir::Call& call, const Facts& facts, bool everywhere)
      : prelude_(prelude),
        call_(call),
        instruction_(instruction_of(call.op)),
        facts_(facts),
        name_(row_of(call.op).name),
        everywhere_(everywhere) {}

  /// The name of the helper, which is defined from here on.
  std::string function() && {
    const bool gives = !call_.dtype.is_void();
    if (gives) spell("result", registers("result", call_.dtype, instruction_.result.kind, "="));
    for (std::size_t i = 0; i < instruction_.operands.size(); ++i) spell(instruction_.operands[i].name, operand(i));
    const std::string code = ptx();
    const std::string type = gives ? prelude_.type(call_.dtype) : "void";
    return prelude_.function(
        type, name_, join(parameters_),
        concat(gives ? concat("  ", call_.dtype.is_bool() ? "unsigned" : type, " result;\n") : "",
               row_of(call_.op).effect == Effect::none ? "  asm(" : "  asm volatile(",
               call_.op == ir::Intrinsic::tma_load ? into_own_cta(code) : string_literal(code),
               "\n      : ", join(outputs_), " : ", join(inputs_),
               instruction_.touches_memory ? " : \"memory\");" : ");", gives ? "\n  return result;" : ""));
  }

  static std::string shared_address(Prelude& prelude) {
    return prelude.function("unsigned", "shared_address", "const void* element",
                            "  return (unsigned)__cvta_generic_to_shared(element);");
  }

 private:
  /// From here on, `$name` in the descriptor's PTX stands for `text`.
  void spell(std::string_view name, const std::string& text) {
    spellings_.insert(spellings_.begin(), {concat('$', name), text});
  }

  [[nodiscard]] std::string filled() const {
    std::string code;
    for (std::string_view rest = instruction_.ptx; !rest.empty();) {
      const std::size_t end = rest[0] == '$' ? rest.find_first_not_of("abcdefghijklmnopqrstuvwxyz", 1) : rest.find('$');
      const std::string_view part = rest.substr(0, end);
      const auto* const known = ranges::find_if(spellings_, [&](const Spelling& each) { return each.name == part; });
      code += known != spellings_.end() ? known->text : part;
      rest.remove_prefix(part.size());
    }
    return code;
  }

  /// Adds an operand of the `asm`, and gives its name there. All outputs come before any input.
  std::string bind(std::string_view constraint, const std::string& value) {
    std::string number = concat('%', outputs_.size() + inputs_.size());
    (constraint.size() > 1 ? outputs_ : inputs_).push_back(concat('"', constraint, "\"(", value, ')'));
    return number;
  }

  std::string each_of(int count, std::string_view constraint, const std::string& array) {
    std::vector<std::string> numbers;
    for (int i = 0; i < count; ++i) numbers.push_back(bind(constraint, concat(array, '[', i, ']')));
    return concat('{', join(numbers), '}');
  }

  static char register_class(DataType dtype) { return dtype.is_float() ? 'f' : 'r'; }

  std::string registers(const std::string& variable, DataType dtype, OperandKind kind, std::string_view mode = {}) {
    const std::string constraint = concat(mode, register_class(dtype));
    if (dtype.is_vector()) return each_of(dtype.lanes(), constraint, variable + ".lane");
    const std::string one = bind(constraint, variable);
    return kind == OperandKind::fragment ? concat('{', one, '}') : one;
  }

  /// Adds the helper's next parameter, and gives its name.
  std::string parameter(std::string_view type, std::string_view name) {
    parameters_.push_back(concat(type, ' ', name));
    return std::string(name);
  }

  /// Adds the parameters of operand `i`, and gives what stands for it in the PTX.
  std::string operand(std::size_t i) {
    const OperandSpec& spec = instruction_.operands[i];
    const DataType dtype = call_.args[i]->dtype;
    switch (spec.kind) {
      case OperandKind::value:
      case OperandKind::member_mask:
      case OperandKind::fragment: return registers(parameter(prelude_.type(dtype), spec.name), dtype, spec.kind);
      case OperandKind::predicate: return bind("r", parameter("int", spec.name));
      case OperandKind::source_size:
        return bind("r", concat(parameter("bool", spec.name), " ? ", last_constant(call_), " : 0"));
      case OperandKind::cta_mask: return bind("h", "(unsigned short)" + parameter("int", spec.name));
      case OperandKind::immediate: name_ += concat('_', constant_at(call_, i)); return concat(constant_at(call_, i));
      case OperandKind::address:
        if (spec.space == ir::StorageScope::global) return bind("l", parameter("const void*", spec.name));
        return bind("r", call(shared_address(prelude_), parameter("const void*", spec.name)).code);
      case OperandKind::registers: {
        const DataType element = addressed(call_.args[i])->dtype;
        const std::string array = parameter(concat(spec.written ? "" : "const ", scalar_name(element), '*'), spec.name);
        return each_of(wgmma_register_count(call_, i), concat(spec.written ? "+" : "", register_class(element)), array);
      }
      case OperandKind::matrix: return bind("l", parameter("unsigned long long", spec.name));
      case OperandKind::box: return tensor();
      case OperandKind::option: break;
    }
    return {};
  }

  std::string tensor() {
    const std::string map = bind("l", '&' + parameter(concat("const ", prelude_.tensor_map_type(), '&'), "map"));
    // PTX takes the last dimension first.
    std::vector<std::string> corner(box_of(call_).size());
    for (std::size_t d = 0; d < corner.size(); ++d)
      corner[corner.size() - 1 - d] = bind("r", parameter("int", concat('i', d)));
    return concat('[', map, ", {", join(corner), "}]");
  }

  /// The descriptor's PTX, once its family has spelled the parts that are no operand.
  std::string ptx() {
    switch (instruction_.family) {
      case Family::plain: break;
      case Family::mma:
        spell("shape", concat('m', instruction_.mma->m, 'n', instruction_.mma->n, 'k', instruction_.mma->k));
        spell("types", std::string(instruction_.mma->ptx));
        break;
      case Family::matrix_move: spell_matrices(); break;
      case Family::async_copy: spell("cache", last_constant(call_) == 16 ? "cg" : "ca"); break;
      case Family::wgmma: spell_wgmma(); break;
      case Family::tensor_copy: spell("rank", concat(box_of(call_).size(), 'd')); break;
      case Family::proxy_fence:
        name_ += everywhere_ ? "" : "_shared";
        spell("space", everywhere_ ? "" : ".shared::cta");
        break;
      case Family::warp_reduction: spell("type", call_.dtype.is_signed() ? "s32" : "u32"); break;
      case Family::named_barrier: return named_barrier();
    }
    return filled();
  }

  void spell_matrices() {
    const int count = (call_.dtype.is_void() ? call_.args[1]->dtype : call_.dtype).lanes();
    const bool turns = last_constant(call_) != 0;
    name_ += concat("_x", count, turns ? "_trans" : "");
    spell("form", concat(".x", count, turns ? ".trans" : ""));
  }

  void spell_wgmma() {
    const WgmmaRow& row = wgmma_row(call_);
    const std::string shape = concat("m64n", constant_at(call_, WgmmaOperand::n), 'k', row.k());
    name_ = concat("wgmma_", shape, '_', row.ptx);
    // Floats take a sign for each of `a` and `b`.
    std::string flags = row.sum.is_float() ? ", 1, 1" : "";
    for (const std::size_t i : {WgmmaOperand::a, WgmmaOperand::b}) {
      if (instruction_.operands[i].kind != OperandKind::matrix || !row.transposes()) continue;
      flags += MatrixOperand(call_, i).transposed ? ", 1" : ", 0";
      name_ += MatrixOperand(call_, i).transposed ? "_t" : "_n";
    }
    spell("shape", shape);
    spell("types", concat(row.sum.is_float() ? "f32." : "s32.", row.ptx, '.', row.ptx));
    spell("flags", flags);
  }

  /// A load that names the cluster is slow on sm_120. PTX has the other spelling from CUDA 12.8.
  static std::string into_own_cta(const std::string& load) {
    constexpr std::string_view cluster = "shared::cluster";
    return concat("\n#if __CUDACC_VER_MAJOR__ * 100 + __CUDACC_VER_MINOR__ >= 1208\n      ",
                  string_literal(std::string(load).replace(load.find(cluster), cluster.size(), "shared::cta")),
                  "\n#else\n      ", string_literal(load), "\n#endif");
  }

  /// With an id in a register, `%0`, the assembler reserves all 16 barriers. So each id that it can be is spelled out.
  std::string named_barrier() {
    const ValueRange ids = facts_.about(call_.args[0]);
    if (ids.low < 0 || ids.high >= 15) return filled();
    const auto first = static_cast<int>(ids.low);
    const auto last = static_cast<int>(ids.high);
    name_ += concat("_ids_", first, '_', last);
    std::string code = "{ .reg .pred p; ";
    for (int each = first; each <= last; ++each) {
      spell("id", concat(each));
      code += concat("setp.eq.s32 p, %0, ", each, "; @p ", filled(), ' ');
    }
    return first == last ? filled() : code + '}';
  }

  struct Spelling {
    std::string name;
    std::string text;
  };

  Prelude& prelude_;
  const ir::Call& call_;
  const Instruction& instruction_;
  const Facts& facts_;
  std::string name_;
  bool everywhere_;
  Vector<Spelling> spellings_;  // The latest first.
  std::vector<std::string> parameters_;
  std::vector<std::string> outputs_;
  std::vector<std::string> inputs_;
};

}  // namespace tirpp::detail::cuda
