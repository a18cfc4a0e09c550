// The PTX of each instruction, as a helper function whose operands are those that are not constants.
#pragma once

#include <array>
#include <bit>
#include <string>
#include <string_view>
#include <vector>

#include "tirpp/detail/arith/facts.hpp"
#include "tirpp/detail/codegen/prelude.hpp"
#include "tirpp/detail/ir/instruction.hpp"

namespace tirpp::detail::cuda {

/// The bits of a matrix descriptor that do not depend on its address.
inline Bits descriptor_bits(const MatrixOperand& matrix) {
  const Bits mode = matrix.swizzle == 0 ? 0 : matrix.swizzle == 128 ? 1 : matrix.swizzle == 64 ? 2 : 3;
  return static_cast<Bits>(matrix.leading_bytes >> 4) << 16 | static_cast<Bits>(matrix.stride_bytes >> 4) << 32 |
         mode << 62;
}

class InstructionCode {
  using enum ir::Intrinsic;

 public:
  /// With `everywhere`, a proxy fence covers global memory too.
  InstructionCode(Prelude& prelude, const ir::Call& call, const Facts& facts, bool everywhere)
      : prelude_(prelude), call_(call), facts_(facts), name_(row_of(call.op).name), everywhere_(everywhere) {}

  /// The name of the helper, which is defined from here on.
  std::string function() && {
    if (!call_.dtype.is_void()) result_ = registers("result", call_.dtype, "=");
    const std::string code = ptx();
    const std::string type = call_.dtype.is_void() ? "void" : prelude_.type(call_.dtype);
    const bool gives = !call_.dtype.is_void();
    const bool touches_memory = call_.op > ex2;
    return prelude_.function(
        type, name_, join(parameters_),
        concat(gives ? concat("  ", call_.op == elect ? "unsigned" : type, " result;\n") : "", "  asm volatile(",
               call_.op == tma_load ? into_own_cta(code) : string_literal(code), "\n      : ", join(outputs_), " : ",
               join(inputs_), touches_memory ? " : \"memory\");" : ");", gives ? "\n  return result;" : ""));
  }

  static std::string shared_address(Prelude& prelude) {
    return prelude.function("unsigned", "shared_address", "const void* element",
                            "  return (unsigned)__cvta_generic_to_shared(element);");
  }

 private:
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

  std::string registers(const std::string& variable, DataType dtype, std::string_view mode = {}) {
    const std::string constraint = concat(mode, dtype.is_float() ? 'f' : 'r');
    if (dtype.is_vector()) return each_of(dtype.lanes(), constraint, variable + ".lane");
    return dtype != dtype_of<unsigned> ? bind(constraint, variable) : concat('{', bind(constraint, variable), '}');
  }

  // Each of these adds the next parameter, and gives the operand that it makes.

  std::string parameter(std::string_view type, const std::string& name) {
    parameters_.push_back(concat(type, ' ', name));
    return name;
  }
  std::string integer(const std::string& name) { return bind("r", parameter("int", name)); }
  std::string shared(const std::string& name) {
    return bind("r", call(shared_address(prelude_), parameter("const void*", name)).code);
  }
  std::string vector(const std::string& name, std::size_t i) {
    const DataType dtype = call_.args[i]->dtype;
    return registers(parameter(prelude_.type(dtype), name), dtype);
  }
  std::string tensor() {
    std::vector<std::string> parts{
        bind("l", '&' + parameter(concat("const ", prelude_.tensor_map_type(), '&'), "map"))};
    // PTX takes the last dimension first.
    std::vector<std::string> corner(box_of(call_).size());
    for (std::size_t d = 0; d < corner.size(); ++d) corner[corner.size() - 1 - d] = integer(concat('i', d));
    return concat('[', parts[0], ", {", join(corner), "}]");
  }

  /// The constant operand `i`, which becomes part of the helper's name.
  int constant(std::size_t i) {
    name_ += concat('_', constant_at(call_, i));
    return constant_at(call_, i);
  }

  /// `form`, with each `$` replaced by the next of `operands`. A braced list evaluates them in order.
  static std::string fill(std::string_view form, const std::vector<std::string>& operands) {
    std::string code;
    auto next = operands.begin();
    for (const char letter : form) letter == '$' ? code += * next++ : code += letter;
    return code;
  }

  std::string matrices(DataType words, std::size_t transposed) {
    const bool turns = constant_at(call_, transposed) != 0;
    name_ += concat("_x", words.lanes(), turns ? "_trans" : "");
    return concat(row_of(call_.op).name, ".sync.aligned.m8n8.x", words.lanes(), turns ? ".trans" : "", ".shared.b16");
  }

  std::string multiply() {
    const std::string type(row_of(call_.op).name.substr(4));
    return fill(
        "mma.sync.aligned.m16n8k$.row.col.f32.$.$.f32 $, $, $, $;",
        {call_.op == mma_tf32 ? "8" : "16", type, type, result_, vector("a", 0), vector("b", 1), vector("c", 2)});
  }

  std::string multiply_async() {
    const DataType dtype = addressed(call_.args[WgmmaOperand::b])->dtype;
    const std::string type = dtype.bits() == 32 ? "tf32" : scalar_name(dtype);
    const int n = constant_at(call_, WgmmaOperand::n);
    const std::string shape = concat("m64n", n, 'k', 32 / dtype.bytes());
    name_ = concat("wgmma_", shape, '_', type);
    std::string transposes;
    for (const std::size_t i : {WgmmaOperand::a, WgmmaOperand::b}) {
      if (operand_kind(call_.op, i) != 's' || dtype.bits() == 32) continue;
      transposes += MatrixOperand(call_, i).transposed ? ", 1" : ", 0";
      name_ += MatrixOperand(call_, i).transposed ? "_t" : "_n";
    }
    const std::string d = each_of(n / 2, "+f", parameter("float*", "d"));
    const std::string accumulates = integer("accumulates");
    const std::string b = bind("l", parameter("unsigned long long", "b"));
    const std::string a = call_.op == wgmma ? bind("l", parameter("unsigned long long", "a"))
                                            : each_of(4, "r", parameter("const unsigned*", "a"));
    return fill("{ .reg .pred p; setp.ne.b32 p, $, 0; wgmma.mma_async.sync.aligned.$.f32.$.$ $, $, $, p, 1, 1$; }",
                {accumulates, shape, type, type, d, a, b, transposes});
  }

  std::string copy_box() {
    const std::string head = concat("cp.async.bulk.tensor.", box_of(call_).size(), "d.");
    const std::string tile = shared("tile");
    const std::string box = tensor();
    if (call_.op == tma_store) return fill("$global.shared::cta.bulk_group $, [$];", {head, box, tile});
    const std::string barrier = shared("barrier");
    const bool to_many = call_.op == tma_multicast;
    return fill("$shared::cluster.global.mbarrier::complete_tx::bytes$ [$], $, [$]$;",
                {head, to_many ? ".multicast::cluster" : "", tile, box, barrier,
                 to_many ? ", " + bind("h", "(unsigned short)" + parameter("int", "ctas")) : ""});
  }

  /// A load that names the cluster is slow on sm_120. PTX has the other spelling from CUDA 12.8.
  static std::string into_own_cta(const std::string& load) {
    constexpr std::string_view cluster = "shared::cluster";
    return concat("\n#if __CUDACC_VER_MAJOR__ * 100 + __CUDACC_VER_MINOR__ >= 1208\n      ",
                  string_literal(std::string(load).replace(load.find(cluster), cluster.size(), "shared::cta")),
                  "\n#else\n      ", string_literal(load), "\n#endif");
  }

  /// With an id in a register, the assembler reserves all 16 barriers. So each id that it can be is spelled out.
  std::string named_barrier(std::string_view action) {
    const ValueRange ids = facts_.about(call_.args[0]);
    const std::string id = integer("id");
    const int threads = constant(1);
    if (ids.low < 0 || ids.high >= 15) return concat(action, ' ', id, ", ", threads, ';');
    const auto first = static_cast<int>(ids.low);
    const auto last = static_cast<int>(ids.high);
    name_ += concat("_ids_", first, '_', last);
    if (first == last) return concat(action, ' ', first, ", ", threads, ';');
    std::string code = "{ .reg .pred p; ";
    for (int each = first; each <= last; ++each)
      code += concat("setp.eq.s32 p, ", id, ", ", each, "; @p ", action, ' ', each, ", ", threads, "; ");
    return code + '}';
  }

  std::string copy_bytes() {
    const int bytes = constant(3);
    return fill("cp.async.$.shared.global [$], [$], $, $;",
                {bytes == 16 ? "cg" : "ca", shared("to"), bind("l", parameter("const void*", "from")), concat(bytes),
                 bind("r", concat(parameter("bool", "valid"), " ? ", bytes, " : 0"))});
  }

  std::string ptx() {
    switch (call_.op) {
      case mma_f16:
      case mma_bf16:
      case mma_tf32: return multiply();
      case ex2: return fill("ex2.approx.ftz.f32 $, $;", {result_, bind("f", parameter("float", "x"))});
      case ldmatrix: return fill("$ $, [$];", {matrices(call_.dtype, 1), result_, shared("row")});
      case stmatrix: return fill("$ [$], $;", {matrices(call_.args[1]->dtype, 2), shared("row"), vector("words", 1)});
      case cp_async: return copy_bytes();
      case cp_async_commit: return "cp.async.commit_group;";
      case cp_async_wait: return concat("cp.async.wait_group ", constant(0), ';');
      case wgmma:
      case wgmma_registers: return multiply_async();
      case wgmma_fence: return "wgmma.fence.sync.aligned;";
      case wgmma_commit: return "wgmma.commit_group.sync.aligned;";
      case wgmma_wait: return concat("wgmma.wait_group.sync.aligned ", constant(0), ';');
      case setmaxnreg_inc: return concat("setmaxnreg.inc.sync.aligned.u32 ", constant(0), ';');
      case setmaxnreg_dec: return concat("setmaxnreg.dec.sync.aligned.u32 ", constant(0), ';');
      // TMA must see the new barrier too.
      case mbarrier_init:
        return fill("mbarrier.init.shared::cta.b64 [$], $; fence.proxy.async.shared::cta;",
                    {shared("barrier"), integer("count")});
      case mbarrier_arrive: return fill("mbarrier.arrive.shared::cta.b64 _, [$];", {shared("barrier")});
      case mbarrier_arrive_expect:
        return fill("mbarrier.arrive.expect_tx.shared::cta.b64 _, [$], $;", {shared("barrier"), integer("bytes")});
      // A release at the cluster's scope would be a fence for the whole device.
      case mbarrier_arrive_remote:
        return fill("{ .reg .b32 at; mapa.shared::cluster.u32 at, $, $; mbarrier.arrive.shared::cluster.b64 _, [at]; }",
                    {shared("barrier"), integer("rank")});
      case mbarrier_wait:
        return fill("{ .reg .pred p; again: mbarrier.try_wait.parity.shared::cta.b64 p, [$], $; @!p bra again; }",
                    {shared("barrier"), integer("parity")});
      case tma_load:
      case tma_multicast:
      case tma_store: return copy_box();
      case tma_commit: return "cp.async.bulk.commit_group;";
      case tma_wait: return concat("cp.async.bulk.wait_group ", constant(0), ';');
      case tma_wait_read: return concat("cp.async.bulk.wait_group.read ", constant(0), ';');
      case fence_proxy_async:
        name_ += everywhere_ ? "" : "_shared";
        return everywhere_ ? "fence.proxy.async;" : "fence.proxy.async.shared::cta;";
      case cluster_sync: return "barrier.cluster.arrive; barrier.cluster.wait;";
      case elect: return fill("{ .reg .pred p; elect.sync _|p, 0xffffffff; selp.b32 $, 1, 0, p; }", {result_});
      case barrier_sync: return named_barrier("bar.sync");
      case barrier_arrive: return named_barrier("bar.arrive");
      default: throw CompileError(call_.span, concat("the emitter has no ", name_));
    }
  }

  Prelude& prelude_;
  const ir::Call& call_;
  const Facts& facts_;
  std::string name_;
  bool everywhere_;
  std::string result_;
  std::vector<std::string> parameters_;
  std::vector<std::string> outputs_;
  std::vector<std::string> inputs_;
};

}  // namespace tirpp::detail::cuda
