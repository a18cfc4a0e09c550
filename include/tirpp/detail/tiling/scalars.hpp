// What is known of a tile kernel's integers: which is the shorter extent, what divides an offset, and where an edge
// lies.
#pragma once

#include <cstdint>
#include <numeric>
#include <optional>
#include <vector>

#include "tirpp/arith/specialize.hpp"
#include "tirpp/detail/arith/linear.hpp"
#include "tirpp/detail/ir/node_map.hpp"
#include "tirpp/detail/tiling/code.hpp"

namespace tirpp::detail::tiling {

class Scalars {
 public:
  explicit Scalars(const ir::PrimFunc& function) : known_(launch_environment(function)) {
    ir::visit(
        function.body(), [](const ir::ExprNode&, ir::Visitor&) {},
        [&](const ir::LetStmt& let) {
          if (!reads_memory(let.value) && !has_effect(let.value)) values_[let.var.get()] = let.value;
        },
        [&](const ir::For& loop) { loops_[loop.var.get()] = &loop; });
  }

  /// `expr` without its names, if the host can compute it, and otherwise null.
  [[nodiscard]] Expr on_host(const Expr& expr) const {
    int budget = 500;
    Expr result = ir::rewrite(expr, [&](const ir::ExprNode& node, ir::Rewriter& walk) -> Expr {
      if (--budget < 0 || node.is<ir::BufferLoad>()) return Expr(&node);
      return values_.contains(&node) ? walk(values_.at(&node)) : fold(walk.children(node));
    });
    return is_host_computable(result, known_) ? result : nullptr;
  }

  /// Whether `a` is never below `b`, which is at most `capacity`.
  [[nodiscard]] bool at_least(const Expr& a, const Expr& b, int capacity) const {
    if (a.same_as(b)) return true;
    std::vector<Linear> uppers = minimands(b);
    uppers.push_back({{}, capacity});
    return ranges::all_of(minimands(a, true), [&](const Linear& lower) {
      return ranges::any_of(uppers, [&](const Linear& upper) { return surplus(lower, upper) >= 0; });
    });
  }

  /// Whether it is never negative, as the extent of a cut's piece is not.
  [[nodiscard]] bool is_count(const Expr& expr) const {
    return ranges::all_of(minimands(expr),
                          [&](const Linear& each) { return surplus(each, {}) >= 0 || is_positive(each); });
  }

  /// A condition on the arguments under which `expr` is a multiple of `factor`. It is null if none is known.
  [[nodiscard]] Expr multiple_if(const Expr& expr, std::int64_t factor) const {
    Expr all = truth(true);
    for (const Linear& each : factor > 1 ? minimands(expr) : std::vector<Linear>{}) {
      if (!also(all, multiple_if(each, factor))) return nullptr;
    }
    return all;
  }

  /// Whether a side that starts at `offset` is shorter than `size` only where it ends at `bound`.
  [[nodiscard]] bool ends_at(const Expr& extent, const Expr& offset, const Expr& bound, int size) const {
    const Linear room = sum(linear(bound), linear(offset), -1);
    return ranges::all_of(minimands(extent), [&](const Linear& each) {
      if (surplus(each, room) >= 0 || surplus(each, {{}, size}) >= 0) return true;
      return is_integer(multiple_if(each, size), 1) && is_positive(each);
    });
  }

 private:
  static constexpr std::size_t max_minimands = 32;

  static bool also(Expr& all, const Expr& condition) {
    if (!condition || is_integer(condition, 0)) return false;
    all = is_integer(all, 1) ? condition : conjunction(all, condition);
    return true;
  }

  /// If the numbers grow past 64 bits, the result is an unknown that equals nothing.
  static Linear sum(const Linear& a, const Linear& b, std::int64_t factor = 1) {
    if (std::optional<Linear> total = a.plus(b, factor)) return *total;
    return {{{ir::make<ir::Var>(dtype_of<int>, std::string("unknown")), 1}}};
  }

  /// `a - b` if that is a constant, and otherwise a negative number.
  static std::int64_t surplus(const Linear& a, const Linear& b) {
    const Linear difference = sum(a, b, -1);
    return difference.terms.empty() ? difference.constant : -1;
  }

  [[nodiscard]] Linear linear(const Expr& expr) const {
    const Linear shallow = Linear::of(expr);
    Linear result{{}, shallow.constant};
    for (const auto& [atom, times] : shallow.terms) {
      const auto* value = values_.find(atom.get());
      if (value != nullptr && !expanded_.contains(atom.get())) expanded_.try_emplace(atom.get(), linear(value->second));
      result = sum(result, value != nullptr ? expanded_.at(atom.get()) : Linear{{{atom, 1}}}, times);
    }
    return result;
  }

  static const ir::Call* as_groups(const Expr& atom) {
    const ir::Call* groups = as_call(atom, ir::Intrinsic::ceildiv);
    const auto* size = groups != nullptr ? groups->args[1].as<ir::IntImm>() : nullptr;
    return size != nullptr && size->value > 0 ? groups : nullptr;
  }

  /// The sums whose minimum `expr` is. With `or_less`, that minimum may be smaller.
  [[nodiscard]] std::vector<Linear> minimands(const Expr& expr, bool or_less = false) const {
    std::vector<Linear> open{linear(expr)};
    std::vector<Linear> found;
    for (std::size_t rounds = 0; !open.empty(); ++rounds) {
      Linear each = std::move(open.back());
      open.pop_back();
      const auto term = ranges::find_if(each.terms, [&](const auto& entry) {
        const ir::Call* groups = or_less ? as_groups(entry.first) : nullptr;
        return entry.second > 0 && (entry.first->template is<ir::Min>() ||
                                    (groups != nullptr && entry.second % constant_at(*groups, 1) == 0));
      });
      if (term == each.terms.end() || rounds > max_minimands) {
        found.push_back(std::move(each));
        continue;
      }
      const auto [atom, times] = *term;
      each.terms.erase(term);
      if (const auto* minimum = atom.as<ir::Min>()) {
        open.push_back(sum(each, linear(minimum->a), times));
        open.push_back(sum(each, linear(minimum->b), times));
      } else {
        open.push_back(sum(each, linear(as_groups(atom)->args[0]), times / constant_at(*as_groups(atom), 1)));
      }
    }
    return found;
  }

  static int constant_at(const ir::Call& node, int i) { return static_cast<int>(node.args[i].as<ir::IntImm>()->value); }

  /// Whether it is what a loop around has left to go.
  [[nodiscard]] bool is_positive(const Linear& value) const {
    return ranges::any_of(value.terms, [&](const auto& term) {
      const auto* loop = loops_.find(term.first.get());
      if (loop == nullptr) return false;
      const Linear stop = sum(value, linear(term.first));
      return ranges::any_of(minimands(loop_stop(*loop->second)),
                            [&](const Linear& each) { return surplus(stop, each) >= 0; });
    });
  }

  [[nodiscard]] Expr multiple_if(Linear value, std::int64_t factor) const {
    Expr all = truth(true);
    std::vector<std::pair<Term, int>> parts;
    while (!value.terms.empty()) {
      const auto [atom, times] = value.terms.back();
      value.terms.pop_back();
      const std::int64_t needed = factor / std::gcd(factor, times % factor);
      if (needed == 1) continue;
      const Expr by_parts = multiple_by_parts(atom, needed);
      const Expr known = is_integer(by_parts, 1) ? nullptr : on_host(atom);
      if (known && is_index(known->dtype) && known->dtype.is_signed()) {
        parts.emplace_back(known, static_cast<int>(times % factor));
      } else if (!also(all, by_parts)) {
        return nullptr;
      }
    }
    const auto modulus = static_cast<int>(factor);
    Term rest = make_integer(dtype_of<std::int64_t>, value.constant % factor, {});
    const bool is_plain = parts.size() == 1 && is_integer(rest, 0) && std::gcd(parts[0].second, modulus) == 1;
    for (const auto& [known, times] : parts)
      rest = is_plain ? known : rest + Term(cast_to(rest->dtype, known % modulus)) * times;
    return also(all, equals(rest % modulus, 0)) ? all : nullptr;
  }

  [[nodiscard]] Expr multiple_by_parts(const Expr& atom, std::int64_t factor) const {
    constexpr std::int64_t largest = 1 << 24;
    const auto of_both = [&](const Expr& a, const Expr& b) {
      Expr all = truth(true);
      return also(all, multiple_if(a, factor)) && also(all, multiple_if(b, factor)) ? all : nullptr;
    };
    if (const auto* loop = loops_.find(atom.get()))
      return loop->second->step ? of_both(loop->second->min, loop->second->step) : nullptr;
    if (const ir::Call* groups = as_groups(atom); groups != nullptr && factor * constant_at(*groups, 1) < largest)
      return multiple_if(groups->args[0], factor * constant_at(*groups, 1));
    const auto* binary = atom.as<ir::Binary>();
    if (binary == nullptr || !atom->dtype.is_signed() || atom->dtype.bits() < 32) return nullptr;
    if (atom->is<ir::Min>() || atom->is<ir::Max>()) return of_both(binary->a, binary->b);
    if (atom->is<ir::Mul>()) {
      const Expr left = multiple_if(binary->a, factor);
      const Expr right = is_integer(left, 1) ? nullptr : multiple_if(binary->b, factor);
      return right ? right : left;
    }
    const auto* divisor = binary->b.as<ir::IntImm>();
    const bool divides = atom->is<ir::Div>() || atom->is<ir::FloorDiv>();
    if (!divides || divisor == nullptr || divisor->value < 1 || divisor->value >= largest / factor) return nullptr;
    return multiple_if(binary->a, factor * divisor->value);
  }

  Environment known_;
  NodeMap<Expr> values_;  // Of the names that read no memory.
  NodeMap<const ir::For*> loops_;
  mutable NodeMap<Linear> expanded_;
};

}  // namespace tirpp::detail::tiling
