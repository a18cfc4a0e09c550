// Every check of a launch, in order. A new one is one more entry here.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <string>
#include <utility>
#include <vector>

#include "tirpp/detail/lower/check_builder.hpp"
#include "tirpp/detail/lower/launch_checks.hpp"
#include "tirpp/detail/lower/tensor_map.hpp"
#include "tirpp/detail/support/ranges.hpp"
#include "tirpp/detail/support/vector.hpp"
#include "tirpp/ir/walk.hpp"
#include "tirpp/script/script.hpp"

namespace tirpp::detail::checks {

class Lister : Builder {
 public:
  Lister(const Program& program, List& list)
      : Builder(list),
        program_(program),
        params_(program.function.params()),
        given_(static_cast<int>(program.given)),
        arguments_(list.arguments),
        variables_(list.variables) {
    variables_.resize(program.variables.size(), -1);
    for (int i = 0; i < given_; ++i) {
      list.ranks.push_back(params_[i].buffer ? rank_of(i) : -1);
      arguments_.push_back(params_[i].buffer ? tensor_slots(rank_of(i)) : slots(2, sizes));
    }
    for (const auto& [var, param, bytes] : program.residues) {
      const Slot result = variables_[position_of(*var)] = slots(1, sizes);
      list.residues.push_back({TensorSlots{arguments_[param]}.address(), bytes, result});
    }
    for (int i = 0; i < given_; ++i) {
      if (!params_[i].buffer) take_scalar(i);
    }
    for_each_tensor(&Lister::take_tensor);
    for_each_tensor(&Lister::check_layout);
    for (const auto& assertion : program.checks) check_assertion(*assertion);
    list.launches.resize(program.launches.size());
    for (std::size_t k = 0; k < program.launches.size(); ++k) size_launch(static_cast<int>(k), list.launches[k]);
    for (std::size_t i = program.given; i < params_.size(); ++i)
      list.workspace_bytes.push_back(size_workspace(i, list.launches));
    for_each_tensor(&Lister::check_memory);
  }

 private:
  using Kind = Field::Kind;
  static constexpr std::int64_t most = std::numeric_limits<std::int64_t>::max();
  static constexpr std::int64_t terabyte = std::int64_t{1} << 40;

  void take_scalar(int i) {
    const ir::Var& var = *params_[i].var;
    const bool is_extent = var.is<ir::SizeVar>();
    const ScalarSlots scalar{arguments_[i]};
    variables_[position_of(var)] = scalar.value();
    refuse_argument(is_false(scalar.fits()), i,
                    {"is given ", Field{Kind::scalar, i}, ", which does not fit ", is_extent ? "an extent of " : "",
                     var.dtype.name()});
    if (is_extent && var.dtype.is_signed()) also_if(outside_range(scalar.value(), 0, most));
  }

  void take_tensor(int i, const ir::BufferNode& buffer, const ParamUse& use) {
    const int rank = rank_of(i);
    const TensorSlots tensor{arguments_[i]};
    if (const DataType dtype = use.is_pointer ? use.pointee : buffer.dtype; !dtype.is_void()) {
      refuse_argument(differs(tensor.type(), constant(std::bit_cast<std::uint32_t>(dtype))), i,
                      {"must hold ", dtype.name(), ", but holds ", Field{Kind::type, i}});
    }
    if (use.written) refuse_argument(is_false(tensor.writable()), i, {"is written, but is given const memory"});
    if (use.is_pointer) return take_size(i, buffer.shape[0], tensor.bytes());
    Refusal& refusal =
        refuse_argument(differs(tensor.rank(), constant(rank)), i,
                        {"must have ", concat(rank), " dimensions, but has the shape (", Field{Kind::shape, i}, ")"});
    refusal.exported = refusal.message;
    refusal.message.text += "; give it a view of that rank";
    for (int d = 0; d < rank; ++d) take_size(i, buffer.shape[d], tensor.extent(d));
    for (int d = 0; d < std::ssize(buffer.strides); ++d) take_size(i, buffer.strides[d], tensor.stride(d));
  }

  /// A variable takes its value from the first size that names it.
  void take_size(int i, const ir::Expr& size, Slot given) {
    const auto* var = size.as<ir::Var>();
    if (var == nullptr || variables_[position_of(*var)] >= 0) return;
    if (const int bits = var->dtype.bits() - (var->dtype.is_signed() ? 1 : 0); bits < 63) {
      refuse_argument(outside_range(given, 0, (std::int64_t{1} << bits) - 1), i,
                      {"makes '", var->name, "' ", number(given), ", which does not fit ", var->dtype.name()})
          .advice = "read that extent with extent64";
    }
    variables_[position_of(*var)] = given;
  }

  void check_layout(int i, const ir::BufferNode& buffer, const ParamUse& use) {
    const TensorSlots tensor{arguments_[i]};
    const Field shape{Kind::shape, i};
    const Field strides{Kind::strides, i};
    for (int d = 0; d < rank_of(i); ++d) {
      const Slot wanted = value(buffer.shape[d]);
      if (wanted == tensor.extent(d)) continue;
      Refusal& refusal = refuse_argument(differs(tensor.extent(d), wanted), i, {"must have the shape ("});
      for (int e = 0; e < rank_of(i); ++e)
        extend(refusal.message, {e > 0 ? ", " : "", label(buffer.shape[e]), shown(buffer.shape[e])});
      extend(refusal.message, {"), but has (", shape, ")"});
      extend(refusal.exported, {subject(i), "must have the extent ", label(buffer.shape[d]), number(wanted),
                                " in dimension ", concat(d), ", but has the shape (", shape, ")"});
    }
    for (int d = 0; d < std::ssize(buffer.strides); ++d) {
      guard = tensor.stride_matters(d);
      const Slot wanted = value(buffer.strides[d]);
      if (wanted == tensor.stride(d)) continue;
      refuse_argument(differs(tensor.stride(d), wanted), i,
                      {"must have the stride ", label(buffer.strides[d]), shown(buffer.strides[d]), " in dimension ",
                       concat(d), ", but has the strides (", strides, ")"});
    }
    if (!buffer.strides.empty()) return;
    Refusal& refusal = refuse_argument(
        is_false(tensor.compact()), i,
        {"must be compact and row-major, but has the shape (", shape, ") and the strides (", strides, ")"});
    refusal.exported = refusal.message;
    if (use.is_pointer) {
      refusal.message = {};
      extend(refusal.message,
             {subject(i), "is a pointer, so it takes a compact tensor, and not the strides (", strides, ")"});
    } else {
      refusal.advice = "a tp::Strided parameter takes outer strides";
    }
  }

  void check_assertion(const ir::AssertStmt& assertion) {
    Message& message = refuse_if(is_false(value(assertion.condition)), assertion.span, {"an assertion fails"}).message;
    std::vector<int> seen;
    ir::visit(assertion.condition, [&](const ir::Var& var) {
      if (ranges::count(seen, position_of(var)) > 0) return;
      extend(message, {seen.empty() ? " for " : ", ", var.name, " = ", shown(ir::Ptr(&var))});
      seen.push_back(position_of(var));
    });
    if (!assertion.message.empty()) extend(message, {": ", assertion.message});
  }

  void size_launch(int k, LaunchSize& size) {
    const Launch& launch = program_.launches[k];
    const Slot chosen = launch.condition ? value(launch.condition) : always;
    size.chosen = chosen;
    only_if(chosen);
    for (const auto& assertion : launch.checks) check_assertion(*assertion);
    PerAxis<Slot> extents{};
    for (std::size_t axis = 0; axis < extents.size(); ++axis) {
      size.extents[axis] = extents[axis] = launch.extents[axis] ? value(launch.extents[axis]) : always;
      // An empty grid runs nothing, whatever else it asks for.
      if (axis < 3) only_if(extents[axis]);
    }
    for (std::size_t axis = 0; axis < extents.size(); ++axis) {
      if (!launch.extents[axis]) continue;
      refuse_size(outside_range(extents[axis], 0, axis_limits[axis]), launch.axes[axis]->span,
                  {"with these arguments, ", concat(ir::name_of(thread_tags[axis])), " has the extent ",
                   number(extents[axis]), ", but it must be from 0 to ", concat(axis_limits[axis])});
    }
    const Slot threads = product(product(extents[3], extents[4]), extents[5]);
    refuse_size(
        outside_range(threads, 0, max_cta_threads), launch.span,
        {"with these arguments, a CTA has ", number(threads), " threads, but the limit is ", concat(max_cta_threads)});
    only_if(threads);
    if (launch.cluster > 1) {
      refuse_size(no_multiple(extents[0], launch.cluster), launch.span,
                  {"with these arguments, the grid has ", number(extents[0]),
                   " CTAs along x, which is not a multiple of a cluster's ", concat(launch.cluster)});
    }
    size.tensor_maps.resize(launch.tensor_maps.size());
    for (std::size_t j = 0; j < launch.tensor_maps.size(); ++j) size_map(launch.tensor_maps[j], size.tensor_maps[j]);
    size_shared(k, size);
    size.extents[0] = guarded(extents[0]);
    guard = always;
  }

  void size_map(const TensorMap& map, TensorLayout& layout) {
    const ir::BufferNode& buffer = *map.buffer;
    const Slot runs = guard;
    const Slot element = constant(buffer.dtype.bytes());
    Slot packed = element;
    for (std::size_t i = 0; i < map.box.size(); ++i) {
      const std::size_t d = map.box.size() - 1 - i;
      const auto check = [&](const char* what, Slot given, const char* unit, std::int64_t limit) {
        refuse_size(outside_range(given, 1, limit), buffer.span,
                    {"with these arguments, '", buffer.name, "' has ", what, number(given), unit, " in dimension ",
                     concat(d), ", but a tensor map takes from 1 to ", concat(limit)});
      };
      const Slot extent = value(buffer.shape[d]);
      check("the extent ", extent, "", max_tensor_map_extent);
      // A stride that leads to no other element can be anything, but the driver still checks it.
      const Slot matters = i == 0 ? always : calculate(Op::difference, extent, always);
      only_if(matters);
      const Slot own = buffer.strides.empty() ? packed : product(value(buffer.strides[d]), element);
      guard = runs;
      const Slot stride = calculate(Op::choose, matters, own, round_up(packed, tensor_map_alignment));
      check("a stride of ", stride, " bytes", max_tensor_map_stride);
      layout.extents[i] = extent;
      layout.strides[i] = stride;
      packed = product(stride, extent);
    }
  }

  void size_shared(int k, LaunchSize& size) {
    const Slot zero = constant(0);
    size.shared_bytes = zero;
    if (program_.launches[k].shared.empty()) return;
    const Slot runs = std::exchange(guard, always);
    const Slot limit = add({Op::shared_limit});
    const Slot declared = add({Op::static_shared, k});
    const Slot room = calculate(Op::difference, limit, declared);
    guard = runs;
    const Slot runs_beside = guarded(declared);
    Slot end = zero;
    for (const SharedBuffer& shared : program_.launches[k].shared) {
      const ir::BufferNode& buffer = *shared.buffer;
      const Slot offset = round_up(end, shared.alignment);
      end = calculate(Op::sum, offset, size_allocation(buffer));
      // NVRTC may join three neighbouring loads into one of 16 bytes, which then reads past the last buffer.
      const Slot padded = round_up(end, 16);
      for (const bool beside : {true, false}) {
        guard = beside ? runs_beside : runs;
        Message& message =
            refuse_size(outside(padded, zero, room), buffer.span,
                        {"with '", buffer.name, "', a CTA needs ", number(end), " bytes of shared memory"})
                .message;
        if (beside) extend(message, {" beside the ", number(declared), " that its device functions declare"});
        extend(message, {", but ", Field{Kind::device}, " has ", number(limit)});
      }
      size.shared_offsets.push_back(offset);
      size.shared_bytes = padded;
    }
  }

  /// Its bytes, or a terabyte if it has more.
  Slot size_allocation(const ir::BufferNode& buffer) {
    Slot bytes = constant(buffer.dtype.bytes());
    for (const ir::Expr& size : buffer.shape) {
      const Slot extent = value(size);
      refuse_size(outside_range(extent, 0, most), buffer.span,
                  {"with these arguments, '", buffer.name, "' has the extent ", number(extent)});
      bytes = product(bytes, extent, terabyte);
    }
    return bytes;
  }

  /// One that only conditional launches use is empty unless one of them is chosen.
  Slot size_workspace(std::size_t i, const Vector<LaunchSize>& launches) {
    const ir::BufferNode& buffer = *params_[i].buffer;
    const auto uses = [&](const Launch& launch) { return launch.uses[i]; };
    const auto always_uses = [&](const Launch& launch) { return uses(launch) && !launch.condition; };
    if (ranges::any_of(program_.launches, uses) && ranges::none_of(program_.launches, always_uses)) {
      Slot users = constant(0);
      for (std::size_t k = 0; k < launches.size(); ++k) {
        if (uses(program_.launches[k])) users = calculate(Op::sum, users, static_cast<Slot>(launches[k].chosen));
      }
      only_if(users);
    }
    const Slot bytes = guarded(size_allocation(buffer));
    refuse_if(outside_range(bytes, 0, terabyte - 1), program_.function.span(),
              {"its workspace '", buffer.name, "' needs 1 TB or more"});
    guard = always;
    return bytes;
  }

  void check_memory(int i, const ir::BufferNode& /*buffer*/, const ParamUse& use) {
    const TensorSlots tensor{arguments_[i]};
    guard = tensor.bytes();
    if (use.alignment > 1) {
      refuse_argument(no_multiple(tensor.address(), use.alignment), i,
                      {"must be aligned to ", concat(use.alignment), " bytes for the kernel's accesses, but starts ",
                       Field{Kind::result}, " bytes past that"});
    }
    for (int d = 0; d < rank_of(i); ++d) {
      if (use.stride_alignment[d] == 1) continue;
      refuse_argument(no_multiple(tensor.stride_bytes(d), use.stride_alignment[d]), i,
                      {"must have its rows aligned to ", concat(use.stride_alignment[d]),
                       " bytes for the kernel's accesses, but dimension ", concat(d), " has a stride of ",
                       number(tensor.stride_bytes(d)), " bytes"});
    }
    if (!use.written) return;
    refuse_argument(is_false(tensor.distinct()), i,
                    {"is written, but its strides (", Field{Kind::strides, i}, ") make its elements overlap"});
    refuse_argument(never, i, {"is written, but overlaps '", Field{Kind::other}, "'"}).advice =
        "if the kernel allows that, say so with tp::may_alias";
    for (int other = 0; other < given_; ++other) {
      if (other != i && params_[other].buffer && ranges::count(use.may_alias, static_cast<std::size_t>(other)) == 0)
        also_if({Op::overlap, i, other});
    }
  }

  void for_each_tensor(void (Lister::*list)(int, const ir::BufferNode&, const ParamUse&)) {
    for (int i = 0; i < given_; ++i) {
      if (params_[i].buffer) (this->*list)(i, *params_[i].buffer, program_.params[i]);
      guard = always;
    }
  }

  Slot tensor_slots(int rank) {
    constexpr TensorSlots place;
    const Slot first = slots(place.address(), forms);
    slots(1, addresses);
    slots(place.extent(rank) - place.compact(), sizes);
    return first;
  }

  /// A pointer takes a tensor of any shape, so no dimension of it is looked at.
  [[nodiscard]] int rank_of(int i) const {
    return program_.params[i].is_pointer ? 0 : static_cast<int>(params_[i].buffer->shape.size());
  }

  [[nodiscard]] int position_of(const ir::Var& var) const {
    const auto& all = program_.variables;
    return static_cast<int>(ranges::find(all, &var, &ir::Ptr<ir::Var>::get) - all.begin());
  }

  Slot value(const ir::Expr& expr) {
    if (const auto* var = expr.as<ir::Var>()) return variables_[position_of(*var)];
    const auto known = constant_of(expr);
    return known ? constant(known->integer()) : add({Op::evaluate, expression(expr)});
  }

  Slot product(Slot a, Slot b, std::int64_t cap = most / 2) {
    return calculate(Op::capped_product, a, b, constant(cap));
  }
  Slot round_up(Slot a, int unit) { return calculate(Op::round_up, a, constant(unit)); }

  Field shown(const ir::Expr& expr) { return {Kind::expression, expression(expr)}; }

  /// What stands before a size's value: nothing, or "n = ".
  static std::string label(const ir::Expr& size) {
    if (size->is<ir::IntImm>()) return {};
    return concat(size->is<ir::Var>() ? size.as<ir::Var>()->name : to_script(size), " = ");
  }

  [[nodiscard]] std::string subject(int i) const { return concat('\'', params_[i].name(), "' "); }

  Refusal& refuse_argument(Step failure, int i, Words words) {
    Refusal& refusal = refuse_if(failure, program_.function.span(), {subject(i)});
    extend(refusal.message, words);
    return refusal;
  }

  Refusal& refuse_size(Step failure, Span span, Words words) {
    Refusal& refusal = refuse_if(failure, span, words);
    refusal.names_kernel = false;
    return refusal;
  }

  const Program& program_;
  const std::vector<ir::Param>& params_;
  int given_;
  Vector<Slot>& arguments_;
  Vector<Slot>& variables_;  // Negative until it is defined.
};

TIRPP_INLINE List list_of(const Program& program) {
  List list;
  const Lister lister(program, list);
  return list;
}

}  // namespace tirpp::detail::checks
