// How a grid's work is spread over CTAs: persistent where a producer can load ahead into the next item, in an order
// that suits L2.
#pragma once

#include <algorithm>
#include <vector>

#include "tirpp/detail/tiling/context.hpp"

namespace tirpp::detail::tiling {

class GridSchedule {
 public:
  explicit GridSchedule(const Plan& plan)
      : plan_(plan), loops_(plan.launch.grid), on_host_(host_counts(plan.launch, plan.scalars)) {
    is_known_ = on_host_.size() == loops_.size();
    // Items of unequal length each get a CTA, which the GPU starts wherever another has ended.
    const bool gains = plan.has_producer && plan.ragged_axis < 0 && !leaves(plan.launch.body, ir::Kind::Return);
    is_persistent = !loops_.empty() && (!is_known_ || gains);
    const auto is_cut = [&](std::size_t back) { return loops_.size() >= back && loops_[loops_.size() - back]->step; };
    is_rasterized = plan.has_products && plan.ragged_axis < 0 && is_cut(1) && is_cut(2);
  }

  /// As the host computes it.
  [[nodiscard]] Term cta_count() const {
    if (!is_known_) return resident() * plan_.cluster;
    const Term items = product_of(in_clusters(on_host_));
    return (is_persistent ? least(items, resident()) : items) * plan_.cluster;
  }

  /// Emits `body` for each item of this CTA, with the grid's variables bound.
  void run(Context& context, const Term& cta, Block body) const {
    Code& code = context.code;
    code.span = plan_.launch.span;
    std::vector<Term> counts;
    for (const ir::For* loop : loops_) counts.push_back(code.let("count", iteration_count(*loop)));
    const auto item = [&](const Term& index) {
      std::vector<Term> at = decode(code, in_clusters(counts), index);
      if (const int axis = plan_.cluster_axis; plan_.cluster > 1) {
        const Term own = code.let("own", at[axis] * plan_.cluster + cta % plan_.cluster);
        context.is_real = own < counts[axis];
        at[axis] = least(own, counts[axis] - 1);
      }
      for (std::size_t i = 0; i < loops_.size(); ++i) code.bind(loops_[i]->var, index_at(*loops_[i], at[i]));
      body();
      context.is_real = nullptr;
    };
    if (!is_persistent) return item(cta / plan_.cluster);
    const Stmt loop =
        code.loop(ir::ForKind::serial, cta / plan_.cluster, product_of(in_clusters(counts)), item, "item", resident());
    context.mark_uniform(loop);
    context.marks.grid = loop.get();
  }

  bool is_persistent = false;
  bool is_rasterized = false;
  static constexpr int band = 8;  ///< How many rows of tiles take turns, so that they share their columns in L2.

 private:
  [[nodiscard]] Term resident() const {
    if (plan_.cluster > 1) return call(ir::Intrinsic::max_active_clusters, dtype_of<int>, {}, plan_.launch.span);
    const int by_memory = static_cast<int>((plan_.target.max_shared_bytes() + 1024) / (plan_.shared_bytes + 1024));
    const int each = plan_.has_producer ? plan_.resident : std::clamp(1024 / plan_.threads, 1, std::max(by_memory, 1));
    return Term(call(ir::Intrinsic::sm_count, dtype_of<int>, {}, plan_.launch.span)) * each;
  }

  [[nodiscard]] std::vector<Term> in_clusters(std::vector<Term> counts) const {
    if (plan_.cluster > 1)
      counts[plan_.cluster_axis] = iteration_count(0, counts[plan_.cluster_axis], Term(plan_.cluster));
    return counts;
  }

  [[nodiscard]] std::vector<Term> decode(Code& code, const std::vector<Term>& counts, Term rest) const {
    std::vector<Term> at(counts.size());
    std::size_t axis = counts.size();
    if (is_rasterized) {
      const Term& across = counts[--axis];
      const Term& down = counts[--axis];
      const Term own = code.let("tile", axis == 0 ? rest : rest % (down * across));
      // In two steps, since a whole band may have more tiles than an int counts.
      const Term top = code.let("band_top", own / across / band * band);
      const Term height = code.let("band_height", least(down - top, band));
      const Term place = code.let("place", own - top * across);
      at[axis] = top + place % height;
      at[axis + 1] = place / height;
      rest = rest / (down * across);
    }
    while (axis-- > 0) {
      at[axis] = axis == 0 ? rest : rest % counts[axis];
      // Later pieces usually have more to do, as under a causal mask, so they go first.
      if (static_cast<int>(axis) == plan_.ragged_axis) at[axis] = counts[axis] - 1 - at[axis];
      rest = rest / counts[axis];
    }
    return at;
  }

  const Plan& plan_;
  const std::vector<const ir::For*>& loops_;
  std::vector<Term> on_host_;
  bool is_known_ = false;
};

}  // namespace tirpp::detail::tiling
