// Finds what the launches do with each buffer parameter: which they write, and what alignment they need. A
// conditional launch needs none, since its condition sees to that.
#pragma once

#include <algorithm>
#include <numeric>
#include <vector>

#include "tirpp/arith/specialize.hpp"
#include "tirpp/detail/arith/walk_with_facts.hpp"
#include "tirpp/detail/ir/node_map.hpp"
#include "tirpp/detail/lower/addressing.hpp"
#include "tirpp/detail/lower/program.hpp"
#include "tirpp/detail/lower/tensor_map.hpp"
#include "tirpp/detail/support/hash_map.hpp"
#include "tirpp/detail/support/ranges.hpp"
#include "tirpp/detail/support/vector.hpp"

namespace tirpp::detail {

class ParamUses {
 public:
  explicit ParamUses(Program& program)
      : program_(program), params_(program.function.params()), environment_(launch_environment(program.function)) {}

  void find() {
    program_.params.resize(params_.size());
    for (std::size_t i = 0; i < params_.size(); ++i) {
      const ir::Buffer& buffer = params_[i].buffer;
      if (!buffer) continue;
      positions_[buffer->data.get()] = i;
      program_.params[i].alignment = std::max(buffer->alignment, access_alignment(buffer->dtype));
      program_.params[i].stride_alignment.assign(buffer->shape.size(), 1);
    }
    for (const auto& variable : program_.variables) sizes_.insert(variable.get());
    for (const auto& check : program_.checks) facts_.assume(check->condition);
    for (Launch& launch : program_.launches) find_in(launch);
  }

 private:
  struct Uses {
    int sizes = 0;
    int remainders = 0;
  };

  struct StrideNeed {
    std::size_t param;
    std::size_t dimension;
    int bytes;
  };

  void find_in(Launch& launch) {
    launch.writes.assign(params_.size(), false);
    by_threads_.assign(params_.size(), 0);
    stored_if_chosen_ = {};
    strides_.clear();
    column_checks_.clear();
    inspects_sizes_ = false;
    (void)ir::rewrite(launch.body, [&](const ir::Node& node, ir::Rewriter& walk) -> AnyNode {
      const Uses before = uses_;
      const std::size_t outer = tested_.size();
      if (const auto* branch = node.as<ir::IfThenElse>()) note_tests(branch->condition);
      WalkWithFacts(facts_, walk).children(node);
      tested_.resize(outer);
      note_sizes(node, before);
      if (const auto* load = node.as<ir::BufferLoad>()) access(launch, *load->buffer, load->indices, false);
      if (const auto* store = node.as<ir::BufferStore>()) access(launch, *store->buffer, store->indices, true);
      if (const auto* call = node.as<ir::Call>()) note_call(launch, *call);
      return AnyNode(&node);
    });
    for (const int accesses : by_threads_) launch.uses.push_back(accesses > 0);
    for (const TensorMap& map : launch.tensor_maps) launch.uses[map.param] = true;
    launch.mixes_proxies = ranges::any_of(launch.tensor_maps, [&](const TensorMap& map) {
      return (launch.writes[map.param] && by_threads_[map.param] > 0) || !program_.params[map.param].may_alias.empty();
    });
    // A kernel that tests the remainder of a size may be choosing its accesses by it, so nothing is asked of its rows
    // and columns.
    if (inspects_sizes_) return;
    program_.checks.insert(program_.checks.end(), column_checks_.begin(), column_checks_.end());
    for (const auto& [param, dimension, bytes] : strides_) {
      int& needed = program_.params[param].stride_alignment[dimension];
      needed = std::max(needed, bytes);
    }
  }

  /// Only the vectorizer tests an address, and it moves vectors only where that is aligned for them.
  void note_tests(const ir::Expr& condition) {
    ir::visit(condition, [&](const ir::Call& call) {
      if (const ir::Var* data = pointer_in(call)) tested_.push_back(data);
    });
  }

  /// `before` are the counts from before the walk entered `node`.
  void note_sizes(const ir::Node& node, Uses before) {
    const auto* call = node.as<ir::Call>();
    const bool takes_remainder =
        node.is<ir::Mod>() || node.is<ir::FloorMod>() || (call != nullptr && call->op == ir::Intrinsic::bitwise_and);
    if (sizes_.contains(&node)) ++uses_.sizes;
    if (remainders_.contains(&node) || (takes_remainder && uses_.sizes != before.sizes)) ++uses_.remainders;
    if (const auto* let = node.as<ir::LetStmt>()) {
      if (uses_.sizes != before.sizes) sizes_.insert(let->var.get());
      if (uses_.remainders != before.remainders) remainders_.insert(let->var.get());
    }
    if (node.kind < ir::Kind::EQ || node.kind > ir::Kind::GE || uses_.remainders == before.remainders) return;
    const auto& comparison = *node.as<ir::Binary>();
    inspects_sizes_ = inspects_sizes_ || constant_of(comparison.a) || constant_of(comparison.b);
  }

  void note_call(Launch& launch, const ir::Call& call) {
    const IntrinsicRow& row = row_of(call.op);
    if (row.signature == Signature::alias) {
      const std::size_t a = positions_.at(call.args[0].get());
      const std::size_t b = positions_.at(call.args[1].get());
      program_.params[a].may_alias.push_back(b);
      program_.params[b].may_alias.push_back(a);
    }
    if (!is_ordered(call.op) || row.signature == Signature::shuffle || row.signature == Signature::vote ||
        row.signature == Signature::print || instruction_of(call.op).family == Family::warp_reduction)
      return;
    launch.synchronizes = true;
    if (is_instruction(call.op)) return note_instruction(launch, call);
    launch.fences = launch.fences || call.op == ir::Intrinsic::fence || row.signature == Signature::external ||
                    (is_atomic(call.op) && memory_order_of(call) != MemoryOrder::relaxed);
    for (const ir::Expr& argument : call.args) {
      const ir::BufferLoad* element = addressed(argument);
      if (element != nullptr && row.effect == Effect::writes)
        access(launch, *element->buffer, element->indices, !element->buffer->read_only);
    }
  }

  void note_instruction(Launch& launch, const ir::Call& call) {
    if (call.op == ir::Intrinsic::cp_async) {
      const ir::BufferLoad& source = *addressed(call.args[1]);
      std::vector<ir::Expr> indices = source.indices;
      const int count = constant_at(call, 3) / source.dtype.bytes();
      if (count > 1 && !indices.empty())
        indices.back() = ir::make<ir::Ramp>(indices.back(), make_integer(indices.back()->dtype, 1, {}), count);
      access(launch, *source.buffer, indices, false);
    }
    if (!is_tensor_copy(call.op)) return;
    const TensorMap map = tensor_map_of(call, positions_.at(addressed(call.args[1])->buffer->data.get()));
    if (ranges::none_of(launch.tensor_maps, [&](const TensorMap& known) { return known.same_as(map); }))
      launch.tensor_maps.push_back(map);
    --by_threads_[map.param];  // The walk has counted the corner as a load.
    ParamUse& use = program_.params[map.param];
    if (call.op == ir::Intrinsic::tma_store) {
      use.written = launch.writes[map.param] = true;
      if ((launch.condition ? stored_if_chosen_ : stored_).insert(map.param).second)
        (launch.condition ? launch.checks : program_.checks).push_back(whole_chunks_check(*map.buffer, call.span));
    }
    if (launch.condition) return;
    note_column(call, *map.buffer);
    use.alignment = std::max(use.alignment, tensor_map_alignment);
    std::fill_n(use.stride_alignment.begin(), map.box.size() - 1, tensor_map_alignment);
  }

  void note_column(const ir::Call& copy, const ir::BufferNode& buffer) {
    const ir::Expr residue = column_residue(copy, facts_);
    if (is_integer(residue, 0) || !is_host_computable(residue, environment_)) return;
    (constant_of(residue) ? program_.checks : column_checks_)
        .push_back(ir::make<ir::AssertStmt>(
            copy.span, index_op(ir::Kind::EQ, residue, 0),
            concat("TMA moves a box of '", buffer.name, "' only at a column that is a multiple of 16 bytes")));
  }

  void access(Launch& launch, const ir::BufferNode& buffer, const std::vector<ir::Expr>& indices, bool writes) {
    const auto* known = positions_.find(buffer.data.get());
    if (known == positions_.end()) return;
    ParamUse& use = program_.params[known->second];
    ++by_threads_[known->second];
    if (writes) use.written = launch.writes[known->second] = true;
    // A rare launch is the one for all other arguments, so its condition vouches for nothing.
    if (launch.condition && !launch.is_rare) return;
    const bool is_tested = ranges::count(tested_, buffer.data.get()) != 0;
    const int bytes = access_alignment(is_tested ? buffer.dtype : moved_type(buffer, indices));
    use.alignment = std::max(use.alignment, bytes);

    // Where the place in a row is aligned, the rows must be too. Anywhere else the author's own arithmetic sees to it.
    const ir::Ramp* ramp = contiguous_ramp(buffer, indices);
    const auto element = static_cast<std::uint64_t>(buffer.dtype.bytes());
    const auto missing = [&](std::uint64_t multiple) {
      return bytes / static_cast<int>(std::gcd<std::uint64_t>(bytes, multiple));
    };
    if (ramp == nullptr || &buffer != params_[known->second].buffer.get()) return;
    if (missing(facts_.about(ramp->base).multiple * element) > 1) return;
    for (std::size_t d = 0; d + 1 < indices.size(); ++d) {
      strides_.push_back({known->second, d, missing(facts_.about(indices[d]).multiple)});
    }
  }

  Program& program_;
  const std::vector<ir::Param>& params_;
  Environment environment_;         // What the host knows.
  NodeMap<std::size_t> positions_;  // By data pointer.
  Facts facts_;
  HashSet<std::size_t> stored_;            // The parameters that TMA writes in any call,
  HashSet<std::size_t> stored_if_chosen_;  // and in this launch, if it is conditional.
  std::vector<int> by_threads_;            // For each parameter, how many accesses threads make themselves.
  Vector<StrideNeed> strides_;
  Vector<ir::Ptr<ir::AssertStmt>> column_checks_;
  Vector<const ir::Var*> tested_;  // The data pointers whose alignment a branch around the walk has tested.
  NodeSet sizes_;                  // The launch's variables, and the variables made from them.
  NodeSet remainders_;             // The variables made from remainders of those.
  Uses uses_;
  bool inspects_sizes_ = false;
};

}  // namespace tirpp::detail
