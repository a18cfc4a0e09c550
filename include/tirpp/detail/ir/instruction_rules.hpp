// The verifier's rules for an instruction: the operands that its descriptor lists, and what its family asks of them.
#pragma once

#include <cstddef>
#include <string>

#include "tirpp/detail/ir/instruction.hpp"
#include "tirpp/detail/support/ranges.hpp"
#include "tirpp/support/error.hpp"

namespace tirpp::detail {

class InstructionRules {
 public:
  explicit InstructionRules(const ir::Call& call) : call_(call), instruction_(instruction_of(call.op)) {}

  void check() const {
    const std::size_t fixed = instruction_.operands.size();
    require(is_tensor_copy(call_.op) ? call_.args.size() >= fixed : call_.args.size() == fixed, "takes ", fixed,
            " operands, not ", call_.args.size());
    require(instruction_.result.takes(call_.dtype), "gives no ", call_.dtype.name());
    for (std::size_t i = 0; i < call_.args.size(); ++i) {
      require(bool(call_.args[i]), "lacks operand ", i);
      const OperandSpec& spec = operand_spec(call_.op, i);
      spec.is_address() ? check_address(spec, i) : check_value(spec, i);
    }
    switch (instruction_.family) {
      case Family::async_copy:
        require(last_constant(call_) >= element(0).dtype.bytes(), "cannot copy a part of an element");
        return check_same_type();
      case Family::wgmma: return check_wgmma();
      case Family::tensor_copy: return check_box();
      case Family::warp_reduction: return require(call_.dtype == call_.args[0]->dtype, "gives the type that it takes");
      case Family::named_barrier:
        return require(constant_of(call_.args[0]).value_or(1).bits - 1 < 15,
                       "takes a barrier from 1 to 15; 0 is cta_sync's");
      default: break;
    }
  }

 private:
  template <class... Rule>
  void require(bool holds, const Rule&... rule) const {
    if (!holds) throw BuildError(call_.span, concat(row_of(call_.op).name, ' ', rule...));
  }

  [[nodiscard]] const ir::BufferLoad& element(std::size_t i) const { return *addressed(call_.args[i]); }

  void check_value(const OperandSpec& spec, std::size_t i) const {
    const ir::Expr& operand = call_.args[i];
    require(spec.takes(operand->dtype), "cannot take a ", operand->dtype.name(), " as operand ", i);
    require(!spec.is_constant() || operand->is<ir::IntImm>(), "takes a constant as operand ", i);
    if (spec.allows != nullptr) require(spec.allows(constant_at(call_, i)), spec.rule, ", not ", constant_at(call_, i));
  }

  void check_address(const OperandSpec& spec, std::size_t i) const {
    const ir::Expr& operand = call_.args[i];
    require(addressed(operand) != nullptr && element(i).buffer, "takes the address of an element as operand ", i);
    const ir::BufferNode& buffer = *element(i).buffer;
    require(memory_of(buffer.scope()) == spec.space, "takes ", ir::name_of(spec.space), " memory as operand ", i,
            ", but '", buffer.name, "' is ", buffer.scope());
    require(!spec.written || !buffer.read_only, "writes '", buffer.name, "', which is const");
    require(element(i).dtype.is_scalar(), "takes the address of a scalar, but that of '", buffer.name, "' is a ",
            element(i).dtype.name());
    require(buffer.strides.empty() || is_integer(buffer.strides.back(), 1), "needs the last dimension of '",
            buffer.name, "' to be contiguous");
    require(spec.dtype.is_void() || buffer.dtype == spec.dtype, "takes ", spec.dtype.name(), " elements as operand ", i,
            ", but '", buffer.name, "' holds ", buffer.dtype.name());
  }

  void check_same_type() const {
    require(element(0).dtype == element(1).dtype, "converts nothing, but '", element(0).buffer->name, "' holds ",
            element(0).dtype.name(), " and '", element(1).buffer->name, "' holds ", element(1).dtype.name());
  }

  void check_box() const {
    const ir::BufferNode& tensor = *element(1).buffer;
    const std::vector<int> box = box_of(call_);
    const int swizzle = swizzle_of(call_);
    check_same_type();
    require(!tensor.shape.empty() && tensor.shape.size() <= 5, "takes a buffer of 1 to 5 dimensions, but '",
            tensor.name, "' has ", tensor.shape.size());
    require(box.size() == tensor.shape.size(), "takes a box of ", tensor.shape.size(), " dimensions for '", tensor.name,
            "', not (", join(box), ')');
    require(ranges::all_of(box, [](int side) { return side >= 1 && side <= 256; }),
            "takes a box whose sides are from 1 to 256, not (", join(box), ')');
    const int row = box.back() * tensor.dtype.bytes();
    require(row % 16 == 0, "takes a box whose rows are a multiple of 16 bytes, not ", row);
    require(swizzle == 0 || row == swizzle, "takes a box whose rows are as long as its swizzle, ", swizzle,
            " bytes, not ", row);
    for (const ir::Expr& index : element(1).indices)
      require(index && index->dtype == dtype_of<int>, "takes the corner of its box as int32");
  }

  void check_wgmma() const {
    const ir::BufferLoad& b = element(WgmmaOperand::b);
    const auto type_name = [](const WgmmaRow& row) { return row.ptx; };
    require(find_wgmma(b.dtype) != nullptr, "multiplies ", join(wgmma_table, type_name), ", but '", b.buffer->name,
            "' holds ", b.dtype.name());
    const WgmmaRow& row = wgmma_row(call_);
    const int n = constant_at(call_, WgmmaOperand::n);
    require(row.allows(n), "takes an n that is a multiple of 8 from 8 to 256",
            row.sum.is_integer() ? ", and for integers of 16 above 32" : "", ", not ", n);
    const ir::BufferLoad& sums = element(WgmmaOperand::accumulator);
    require(sums.dtype == row.sum, "sums ", b.dtype.name(), " in ", row.sum.name(), ", but '", sums.buffer->name,
            "' holds ", sums.dtype.name());
    for (const std::size_t i : {WgmmaOperand::b, WgmmaOperand::a}) {
      if (instruction_.operands[i].kind != OperandKind::matrix) continue;
      require(element(i).dtype == b.dtype, "multiplies matrices of one type");
      require(!MatrixOperand(call_, i).transposed || row.transposes(), "transposes only f16 and bf16");
    }
  }

  const ir::Call& call_;
  const Instruction& instruction_;
};

}  // namespace tirpp::detail
