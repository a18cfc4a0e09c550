// Writing small programs of blocks, and recording what a step of a schedule makes of one.
#pragma once

#include <functional>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#include "cases.hpp"
#include "tirpp/schedule/schedule.hpp"

namespace witness {

using Int = tp::Expr<int>;
using Axes = std::vector<Int>;
using At = const Axes&;
using Line = const tp::BufferOf<int, 1>&;
using Plane = const tp::BufferOf<int, 2>&;
using Verdict = std::optional<tp::Refusal>;
inline constexpr Verdict accepted;

/// Writes the program, and for each step `NAME.PRIMITIVE.step` with the block's name. A step that is accepted also gets
/// its result, `NAME.PRIMITIVE.py`. Throws if a verdict is not the expected one.
class Trial {
 public:
  Trial(Cases& cases, const tp::ir::PrimFunc& function, const Run& how = {}) : cases_(cases), function_(function) {
    cases.run(function, how);
  }

  Trial& forward(Verdict expected = accepted, const char* block = "B") {
    return take("compute_inline", block, expected, [&](tp::Schedule& s) { s.compute_inline(block); });
  }
  Trial& reverse(Verdict expected = accepted, const char* block = "C") {
    return take("reverse_compute_inline", block, expected, [&](tp::Schedule& s) { s.reverse_compute_inline(block); });
  }
  void both(Verdict expected = accepted) { forward(expected).reverse(expected); }

 private:
  Trial& take(const char* primitive, const char* block, Verdict expected,
              const std::function<void(tp::Schedule&)>& step) {
    const std::string name = tp::detail::concat(function_.name(), '.', primitive);
    tp::Schedule schedule(function_);
    try {
      step(schedule);
      if (expected) throw std::logic_error(name + " is accepted");
      cases_.write(name + ".py", tp::to_script(schedule.func()));
    } catch (const tp::ScheduleError& error) {
      if (error.reason() != expected)
        throw std::logic_error(tp::detail::concat(name, " has another verdict: ", error.what()));
    }
    cases_.write(name + ".step", block);
    return *this;
  }

  Cases& cases_;
  tp::ir::PrimFunc function_;
};

/// Loops over `extents` around a block with an axis for each, which is spatial unless `kinds` says otherwise.
inline void stage(const char* name, At extents, const std::function<void(At)>& body, std::string kinds = "",
                  Axes loops = {}) {
  kinds.resize(extents.size(), 'S');
  if (loops.size() == extents.size()) {
    return tp::block(name, [&] {
      const std::vector<tp::Expr<tp::Any>> axes = tp::axis::remap(kinds, loops);
      body({axes.begin(), axes.end()});
    });
  }
  for (auto i : tp::serial(extents[loops.size()])) {
    loops.push_back(i);
    stage(name, extents, body, kinds, loops);
    loops.pop_back();
  }
}

/// `body`, with parameters `A` and `C` and a temporary `B`, of 16 elements each.
inline tp::ir::PrimFunc lines(const std::string& name, const std::function<void(Line A, Line B, Line C)>& body) {
  return tp::kernel(name + "(A, C)", [&](Ints A, Ints C) { body(A, tp::alloc_buffer<int>({16}, "B"), C); });
}

/// The same with 4 x 6 elements, and a `B` of `rows` x `columns`.
inline tp::ir::PrimFunc planes(const std::string& name, int rows, int columns,
                               const std::function<void(Plane A, Plane B, Plane C)>& body) {
  return tp::kernel(name + "(A, C)", [&](const tp::Buffer<int, 4, 6>& A, const tp::Buffer<int, 4, 6>& C) {
    body(A, tp::alloc_buffer<int>({rows, columns}, "B"), C);
  });
}

inline void doubles(Line from, Line to, const Int& count = 16, const char* name = "B") {
  stage(name, {count}, [&](At v) { to(v[0]) = from(v[0]) * 2; });
}
inline void adds_one(Line from, Line to, const Int& count = 16, const char* name = "C") {
  stage(name, {count}, [&](At v) { to(v[0]) = from(v[0]) + 1; });
}

}  // namespace witness
