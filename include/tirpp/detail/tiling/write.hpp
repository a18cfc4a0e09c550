// Steps as IR again, to show what the rewrites have made of a launch. The simulator runs it as it does the author's.
#pragma once

#include <utility>
#include <vector>

#include "tirpp/detail/tiling/steps.hpp"

namespace tirpp::detail::tiling {

/// `head`, a loop or a branch, with other bodies.
inline Stmt with_bodies(const Stmt& head, const Stmt& body, const Stmt& otherwise = nullptr) {
  if (const auto* branch = head.as<ir::IfThenElse>())
    return ir::make<ir::IfThenElse>(head->span, branch->condition, body, otherwise);
  if (const auto* repeat = head.as<ir::While>()) return ir::make<ir::While>(head->span, repeat->condition, body);
  ir::For loop = *head.as<ir::For>();
  loop.body = body;
  return ir::make(std::move(loop));
}

inline Stmt atomic_update(const Op& op, const Expr& place, const Expr& value) {
  ir::Call update = *op.atomic;
  update.args[0] = address(place);
  update.args[1] = value;
  return ir::make<ir::Evaluate>(op.span, ir::make(std::move(update)));
}

class StepWriter {
 public:
  static Stmt write(const Step& root, const TileLaunch& launch) { return StepWriter(launch).block(root.body); }

 private:
  explicit StepWriter(const TileLaunch& launch) : launch_(launch) {}

  Stmt block(const Steps& steps) {
    return code_.capture([&] {
      for (const Step& step : steps) {
        if (step.op) {
          operation(*step.op);
        } else if (step.is_grid()) {
          Stmt nest = block(step.body);
          for (std::size_t i = launch_.grid.size(); i-- > 0;) nest = with_bodies(Stmt(launch_.grid[i]), nest);
          code_.add(nest);
        } else {
          const Stmt otherwise = step.otherwise.empty() ? nullptr : block(step.otherwise);
          code_.add(step.is_control ? with_bodies(step.stmt, block(step.body), otherwise) : step.stmt);
        }
      }
    });
  }

  void along(const Axis& axis, ir::AttrKey key, Block body) {
    const Stmt inner = code_.capture(body);
    code_.add(ir::make<ir::For>(code_.span, axis.var, Term(0), axis.extent, inner, ir::ForKind::serial, nullptr,
                                ir::Keyword<ir::ThreadTag>{}, std::vector<ir::Annotation>{{key, Term(axis.capacity)}}));
  }

  void nest(const std::vector<Axis>& sides, std::size_t first, Block body) {
    if (first == sides.size()) return body();
    along(sides[first], ir::AttrKey::tile_axis, [&] { nest(sides, first + 1, body); });
  }

  void combine(const Op& op, const std::vector<Expr>& before, const std::vector<Expr>& at) {
    for (std::size_t i = 0; i < op.targets.size(); ++i) code_.bind(op.combiner.left[i], element(op.targets[i], before));
    for (std::size_t i = 0; i < op.targets.size(); ++i) code_.bind(op.combiner.right[i], op.values[i]);
    for (std::size_t i = 0; i < op.targets.size(); ++i) code_.store(element(op.targets[i], at), op.combiner.results[i]);
  }

  void operation(const Op& op) {
    code_.span = op.span;
    if (op.kind == Op::Kind::extract) return code_.bind(op.result, op.values[0]);
    for (const ir::Buffer& tile : op.targets) {
      if (op.defines) code_.add(ir::make<ir::Allocate>(op.span, tile));
    }
    std::vector<Axis> sides = op.sides();
    std::vector<Expr> at;
    for (const Axis& side : sides) at.emplace_back(side.var);
    if (op.kind == Op::Kind::scan)
      sides[op.along] = {ir::make<ir::Var>(op.span, dtype_of<int>, std::string("kept")), Term(1)};
    nest(sides, 0, [&] { body(op, at); });
  }

  void body(const Op& op, const std::vector<Expr>& at) {
    const auto start = [&](const std::vector<Expr>& values) {
      for (std::size_t i = 0; i < op.targets.size(); ++i)
        code_.store(element(op.targets[i], at), has_effect(values[i]) ? code_.let("power", values[i]) : values[i]);
    };
    if (op.kind == Op::Kind::map) return start(op.values);
    if (op.kind == Op::Kind::store)
      return op.atomic ? code_.add(atomic_update(op, op.place, op.values[0])) : code_.store(op.place, op.values[0]);
    if (op.kind == Op::Kind::reduce) {
      start(op.combiner.identities);
      return along(op.axes[op.along], ir::AttrKey::tile_reduce, [&] { combine(op, at, at); });
    }
    if (op.kind == Op::Kind::scan) {
      std::vector<Expr> before = at;
      before[op.along] = Term(at[op.along]) - 1;
      return along(op.axes[op.along], ir::AttrKey::tile_scan, [&] {
        code_.when(equals(at[op.along], 0), [&] { start(op.values); }, [&] { combine(op, before, at); });
      });
    }
    const Expr sum = element(op.targets[0], at);
    if (op.defines) start({zero_of(sum->dtype)});
    along(op.axes[2], op.tf32 ? ir::AttrKey::tile_dot_tf32 : ir::AttrKey::tile_dot, [&] {
      const Expr term = ir::make<ir::Mul>(cast_to(sum->dtype, op.values[0]), cast_to(sum->dtype, op.values[1]));
      code_.store(sum, ir::make<ir::Add>(sum, term));
    });
  }

  const TileLaunch& launch_;
  Code code_;
};

}  // namespace tirpp::detail::tiling
