// The verifier's rules for an instruction: the operands that its row lists, and what PTX asks of their values.
#pragma once

#include <cstddef>
#include <string>

#include "tirpp/detail/ir/instruction.hpp"
#include "tirpp/detail/support/ranges.hpp"
#include "tirpp/support/error.hpp"

namespace tirpp::detail {

class InstructionRules {
  using enum ir::Intrinsic;

 public:
  explicit InstructionRules(const ir::Call& call) : call_(call), row_(row_of(call.op)) {}

  void check() const {
    const std::size_t fixed = row_.operands.size() - (is_tensor_copy(call_.op) ? 1 : 0);
    require(is_tensor_copy(call_.op) ? call_.args.size() >= fixed : call_.args.size() == fixed, "takes ", fixed,
            " operands, not ", call_.args.size());
    require(row_.result.empty() ? call_.dtype.is_void() : has_type(call_.dtype, row_.result[0]), "gives no ",
            call_.dtype.name());
    for (std::size_t i = 0; i < call_.args.size(); ++i) check_operand(i);
    if (is_tensor_copy(call_.op)) return check_box();
    if (is_wgmma(call_.op)) return check_wgmma();
    if (row_.operands.ends_with('c')) check_constant(constant_at(call_, fixed - 1));
  }

 private:
  template <class... Rule>
  void require(bool holds, const Rule&... rule) const {
    if (!holds) throw BuildError(call_.span, concat(row_.name, ' ', rule...));
  }

  [[nodiscard]] const ir::BufferLoad& element(std::size_t i) const { return *addressed(call_.args[i]); }

  static bool has_type(DataType dtype, char kind) {
    const bool words = dtype.scalar() == dtype_of<unsigned>;
    switch (kind) {
      case 'p': return dtype == dtype_of<bool>;
      case 'f': return dtype == dtype_of<float>;
      case 'F': return dtype == dtype_of<Vec<float, 4>>;
      case 'w': return words && (dtype.lanes() == 1 || dtype.lanes() == 2 || dtype.lanes() == 4);
      case '2':
      case '4': return words && dtype.lanes() == kind - '0';
      default: return dtype == dtype_of<int>;
    }
  }

  void check_operand(std::size_t i) const {
    const ir::Expr& operand = call_.args[i];
    const char kind = operand_kind(call_.op, i);
    require(bool(operand), "lacks operand ", i);
    if (std::string_view("sSgGlLB").find(kind) == std::string_view::npos) {
      require(has_type(operand->dtype, kind), "cannot take a ", operand->dtype.name(), " as operand ", i);
      return require(kind != 'c' || operand->is<ir::IntImm>(), "takes a constant as operand ", i);
    }
    require(addressed(operand) != nullptr && element(i).buffer, "takes the address of an element as operand ", i);
    const ir::BufferNode& buffer = *element(i).buffer;
    const ir::StorageScope space = kind == 'g' || kind == 'G'   ? ir::StorageScope::global
                                   : kind == 'l' || kind == 'L' ? ir::StorageScope::local
                                                                : ir::StorageScope::shared;
    require(memory_of(buffer.scope()) == space, "takes ", ir::name_of(space), " memory as operand ", i, ", but '",
            buffer.name, "' is ", buffer.scope());
    require(kind >= 'a' || !buffer.read_only, "writes '", buffer.name, "', which is const");
    require(element(i).dtype.is_scalar(), "takes the address of a scalar, but that of '", buffer.name, "' is a ",
            element(i).dtype.name());
    require(buffer.strides.empty() || is_integer(buffer.strides.back(), 1), "needs the last dimension of '",
            buffer.name, "' to be contiguous");
    require(kind != 'B' || buffer.dtype == dtype_of<std::uint64_t>, "takes a uint64 as its mbarrier, but '",
            buffer.name, "' holds ", buffer.dtype.name());
  }

  void check_constant(int value) const {
    switch (call_.op) {
      case ldmatrix:
      case stmatrix: return require(value == 0 || value == 1, "is transposed or not, by 1 or 0");
      case cp_async:
        require(value == 4 || value == 8 || value == 16, "copies 4, 8 or 16 bytes, not ", value);
        require(value >= element(0).dtype.bytes(), "cannot copy a part of an element");
        return check_same_type();
      case barrier_sync:
      case barrier_arrive:
        require(constant_of(call_.args[0]).value_or(1).bits - 1 < 15, "takes a barrier from 1 to 15; 0 is cta_sync's");
        return require(value > 0 && value <= max_cta_threads && value % warp_size == 0,
                       "counts the threads of whole warps, not ", value);
      case setmaxnreg_inc:
      case setmaxnreg_dec:
        return require(value >= 24 && value <= 256 && value % 8 == 0, "takes a multiple of 8 from 24 to 256, not ",
                       value);
      default: return require(value >= 0 && value <= 63, "lets from 0 to 63 groups stay in flight, not ", value);
    }
  }

  void check_same_type() const {
    require(element(0).dtype == element(1).dtype, "converts nothing, but '", element(0).buffer->name, "' holds ",
            element(0).dtype.name(), " and '", element(1).buffer->name, "' holds ", element(1).dtype.name());
  }

  void check_swizzle(int bytes) const {
    require(bytes == 0 || bytes == 32 || bytes == 64 || bytes == 128, "takes a swizzle of 0, 32, 64 or 128 bytes, not ",
            bytes);
  }

  void check_box() const {
    const ir::BufferNode& tensor = *element(1).buffer;
    const std::vector<int> box = box_of(call_);
    const int swizzle = swizzle_of(call_);
    check_same_type();
    check_swizzle(swizzle);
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

  void check_matrix(std::size_t i) const {
    const MatrixOperand matrix(call_, i);
    const DataType dtype = element(i).dtype;
    check_swizzle(matrix.swizzle);
    require(dtype == dtype_of<f16> || dtype == dtype_of<bf16> || dtype == dtype_of<float>,
            "multiplies f16, bf16, or floats as tf32, but '", element(i).buffer->name, "' holds ", dtype.name());
    require(dtype == element(WgmmaOperand::b).dtype, "multiplies matrices of one type");
    require(!matrix.transposed || dtype.bits() == 16, "transposes only f16 and bf16");
    for (const int bytes : {matrix.stride_bytes, matrix.leading_bytes})
      require(bytes >= 0 && bytes < 1 << 18 && bytes % 16 == 0, "takes offsets that are multiples of 16, not ", bytes);
  }

  void check_wgmma() const {
    const int n = constant_at(call_, WgmmaOperand::n);
    require(n >= 8 && n <= 256 && n % 8 == 0, "takes an n that is a multiple of 8 from 8 to 256, not ", n);
    require(element(WgmmaOperand::accumulator).dtype == dtype_of<float>, "accumulates in floats");
    check_matrix(WgmmaOperand::b);
    if (call_.op == wgmma) return check_matrix(WgmmaOperand::a);
    require(element(WgmmaOperand::a).dtype == dtype_of<unsigned>, "takes a matrix in registers as four uint32");
  }

  const ir::Call& call_;
  const IntrinsicRow& row_;
};

}  // namespace tirpp::detail
