// The instructions of the tensor cores and of asynchrony, as calls of their helpers.
#pragma once

#include <string>
#include <vector>

#include "tirpp/detail/arith/facts.hpp"
#include "tirpp/detail/arith/linear.hpp"
#include "tirpp/detail/codegen/emit_effect.hpp"
#include "tirpp/detail/codegen/instruction_code.hpp"
#include "tirpp/detail/ir/node_map.hpp"
#include "tirpp/detail/lower/program.hpp"
#include "tirpp/detail/lower/tensor_map.hpp"
#include "tirpp/detail/support/ranges.hpp"
#include "tirpp/detail/support/vector.hpp"

namespace tirpp::detail::cuda {

class InstructionEmitter : protected EffectEmitter {
 protected:
  InstructionEmitter(Prelude& prelude, const Launch& launch) : EffectEmitter(prelude), launch_(launch) {
    ir::visit(launch.body, [&](const ir::Call& node) {
      if (!is_wgmma(node.op)) return;
      in_wgmma_.insert(addressed(node.args[WgmmaOperand::accumulator])->buffer->data.get());
      in_wgmma_.insert(addressed(node.args[WgmmaOperand::a])->buffer->data.get());
    });
  }

  /// Any call that has an effect. `result`, which may be null, gets its value.
  void perform(const ir::Call& node, const ir::Var* result) {
    if (!is_instruction(node.op)) return effect(node, result);
    const Text code = instruction(node);
    if (node.op == ir::Intrinsic::wgmma_fence) pin_registers();
    line(result != nullptr ? concat("const ", prelude_.type(node.dtype), ' ', define(*result), " = ") : "", code, ';');
    if (node.op == ir::Intrinsic::wgmma_wait) pin_registers();
  }

  /// A tensor map comes from memory when a copy first needs it, unless one thread has asked for it before.
  void prefetch_tensor_maps() {
    if (tensor_maps_.empty()) return;
    const std::string prefetch =
        prelude_.function("void", "prefetch_tensor_map", concat("const ", prelude_.tensor_map_type(), "& map"),
                          R"(  asm volatile("prefetch.tensormap [%0];" :: "l"(&map));)");
    line("if (threadIdx.x == 0) {");
    for (const std::string& map : tensor_maps_) line("  ", call(prefetch, map), ';');
    line('}');
  }

  const Launch& launch_;
  Facts facts_;
  std::vector<std::string> tensor_maps_;        // The names of the launch's.
  NodeSet in_wgmma_;                            // The data pointers that a wgmma has,
  Vector<const ir::BufferNode*> wgmma_arrays_;  // and the local arrays of those that are in scope.

 private:
  Text instruction(const ir::Call& node) override {
    std::vector<std::string> arguments;
    for (std::size_t i = 0; i < node.args.size(); ++i) {
      if (!operand_spec(node.op, i).is_constant()) arguments.push_back(operand(node, i));
    }
    return call(InstructionCode(prelude_, node, facts_, launch_.mixes_proxies).function(), join(arguments));
  }

  std::string operand(const ir::Call& node, std::size_t i) {
    const OperandKind kind = operand_spec(node.op, i).kind;
    if (kind == OperandKind::box) return tensor(node);
    if (kind != OperandKind::matrix) return argument(node.args[i]);
    return descriptor(*addressed(node.args[i]), descriptor_bits(MatrixOperand(node, i)));
  }

  /// A descriptor's address counts in 16 bytes. The terms of the index that are such multiples are added to it as they
  /// are, so that once the loops are unrolled, each descriptor is one base and a constant.
  std::string descriptor(const ir::BufferLoad& start, Bits layout) {
    const int unit = 16 / start.dtype.bytes();
    const Linear index = Linear::of(flat_offset(*start.buffer, start.indices));
    std::string units = concat(static_cast<unsigned>(index.constant / unit), 'u');
    std::string rest;
    for (const auto& [atom, times] : index.terms) {
      const bool is_whole = times % unit == 0;
      (is_whole ? units : rest) += concat(" + ", c_cast("unsigned", whole(atom)), " * ",
                                          static_cast<unsigned>(is_whole ? times / unit : times), 'u');
    }
    if (!rest.empty()) units += concat(" + (int)(", index.constant % unit, rest, ") / ", unit);
    const std::string describe = prelude_.function(
        "unsigned long long", "descriptor", "const void* buffer, unsigned units, unsigned long long layout",
        concat("  const unsigned low = (unsigned)layout + ((", InstructionCode::shared_address(prelude_),
               "(buffer) & 0x3ffff) >> 4) + units;\n  return layout >> 32 << 32 | low;"));
    return call(describe, name(*start.buffer), units, hex(layout)).code;
  }

  /// The tensor map, and the corner of the box.
  std::string tensor(const ir::Call& node) {
    const auto* const map = ranges::find_if(launch_.tensor_maps, [&](const TensorMap& known) {
      return known.buffer.same_as(addressed(node.args[1])->buffer) && known.same_as(tensor_map_of(node, known.param));
    });
    return concat(tensor_maps_[map - launch_.tensor_maps.begin()], ", ",
                  join(addressed(node.args[1])->indices, [&](const ir::Expr& index) { return whole(index).code; }));
  }

  /// The CUDA compiler takes a wgmma to end where it starts. This keeps it from moving their registers' other uses past
  /// a fence or a wait, and leaves no instruction.
  void pin_registers() {
    for (const ir::BufferNode* array : wgmma_arrays_) {
      const bool floats = array->dtype == dtype_of<float>;
      each_lane(static_cast<int>(allocation_bytes(*array, {}) / 4), R"(asm volatile("" : "+)", floats ? 'f' : 'r',
                "\"(",
                floats || isa::is_32_bit_integer(array->dtype) ? name(*array) : "((unsigned*)" + name(*array) + ')',
                '[', lane_, "]) :: \"memory\");");
    }
  }
};

}  // namespace tirpp::detail::cuda
