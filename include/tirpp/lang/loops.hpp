// Traced loops. What one run of the C++ body traces becomes the body of a loop in the kernel.
#pragma once

#include <array>
#include <concepts>
#include <cstddef>
#include <exception>
#include <iterator>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>

#include "tirpp/lang/value.hpp"

namespace tirpp {
namespace detail {

/// Spoils the trace if some loops are still open when it dies: their C++ body did not reach its end.
struct OpenLoops {
  explicit OpenLoops(Span at) : span(at) {}
  OpenLoops(const OpenLoops&) = delete;
  OpenLoops& operator=(const OpenLoops&) = delete;
  ~OpenLoops() {
    if (open > 0) build::abandon_loops(trace, open, std::uncaught_exceptions() > exceptions, span);
  }

  Span span;
  std::uint32_t trace = Mark::now().trace;
  int exceptions = std::uncaught_exceptions();
  int open = 0;
};

/// A nest of loops as a range of one element: an `Expr` for one loop, and a tuple of them for a `grid`.
template <bool AsTuple, class... Index>
class Loops {
  static constexpr int count = sizeof...(Index);

 public:
  using Bounds = build::LoopBounds;

  /// The loops are open from its making until its increment.
  class Iterator {
   public:
    explicit Iterator(const Loops& loops)
        : loops_(loops), scope_(loops.span_), rounds_(build::begin_rounds(loops.bounds_, loops.span_)) {
      if (rounds_) open();
    }

    auto operator*() const {
      if constexpr (AsTuple) {
        return std::apply([](const auto&... each) { return std::tuple(Access::make<Expr<Index>>(each)...); },
                          variables_);
      } else {
        return Access::make<Expr<Index...>>(variables_[0]);
      }
    }
    void operator++() {
      build::close_loops(std::exchange(scope_.open, 0), scope_.span);
      if (rounds_ && build::another_round(*rounds_, scope_.span)) open();
    }
    bool operator==(std::default_sentinel_t /*end*/) const { return scope_.open == 0; }

   private:
    void open() {
      for (const auto& [start, stop, step] : loops_.bounds_) {
        variables_[scope_.open] = build::open_loop(loops_.spec_, start, stop, step, scope_.span, scope_.open > 0);
        ++scope_.open;
      }
    }

    Loops loops_;
    OpenLoops scope_;
    std::optional<int> rounds_;
    std::array<Handle, count> variables_;
  };

  Loops(build::LoopSpec spec, const std::array<Bounds, count>& bounds, Span span)
      : spec_(std::move(spec)), bounds_(bounds), span_(span) {}

  /// The same loops with an annotation: text, a number, or a value that depends only on parameters.
  [[nodiscard]] Loops annotate(std::string_view key, const TextOrInput& value) const {
    Loops annotated = *this;
    annotated.spec_.annotations.push_back({key, value});
    return annotated;
  }

  [[nodiscard]] Iterator begin() const { return Iterator(*this); }
  [[nodiscard]] std::default_sentinel_t end() const { return {}; }

 private:
  build::LoopSpec spec_;
  std::array<Bounds, count> bounds_;
  Span span_;
};

template <class Start, class Stop, class Step>
inline constexpr DataType loop_type = common_type(type_of<Start>, type_of<Stop>, type_of<Step>);

template <class Start, class Stop, class Step>
concept signed_and_unsigned_bounds_need_a_tp_cast = !loop_type<Start, Stop, Step>.is_void();

template <ir::ForKind Kind>
struct LoopFunction {
  template <must_be_a_scalar_integer Stop>
  [[nodiscard]] auto operator()(const Stop& stop, Span span = Span::here()) const {
    return (*this)(0, stop, 1, span);
  }

  template <must_be_a_scalar_integer Start, must_be_a_scalar_integer Stop, must_be_a_scalar_integer Step = int>
    requires signed_and_unsigned_bounds_need_a_tp_cast<Start, Stop, Step>
  [[nodiscard]] auto operator()(const Start& start, const Stop& stop, const Step& step = 1,
                                Span span = Span::here()) const {
    return Loops<false, element_t<loop_type<Start, Stop, Step>>>(
        {Kind}, {{{argument(start, span), argument(stop, span), argument(step, span)}}}, span);
  }
};

}  // namespace detail

/// `for (auto i : tp::serial(stop))`, or `(start, stop)`, or `(start, stop, step)`. The bounds are evaluated once.
/// A negative step counts down. A step of zero is refused, or fails an assertion if only the kernel can tell.
inline constexpr detail::LoopFunction<ir::ForKind::serial> serial;

/// Like `serial`, with `#pragma unroll`. Unlike a C++ loop, it is traced only once.
inline constexpr detail::LoopFunction<ir::ForKind::unrolled> unroll;

/// Like `serial`, for iterations that do not depend on each other. On a GPU it runs serially.
inline constexpr detail::LoopFunction<ir::ForKind::parallel> parallel;

/// Like `serial`, with loads and stores of up to 16 bytes, if they are proved aligned and the iterations independent.
inline constexpr detail::LoopFunction<ir::ForKind::vectorized> vectorized;

/// A loop whose iterations are the threads or the CTAs along the axis `tag`, from "blockIdx.x" to "threadIdx.z".
template <detail::must_be_a_scalar_integer Start, detail::must_be_a_scalar_integer Stop>
  requires detail::signed_and_unsigned_bounds_need_a_tp_cast<Start, Stop, int>
[[nodiscard]] auto thread_binding(const Start& start, const Stop& stop, std::string_view tag,
                                  Span span = Span::here()) {
  return detail::Loops<false, detail::element_t<detail::loop_type<Start, Stop, int>>>(
      {ir::ForKind::thread_binding, tag},
      {{{detail::argument(start, span), detail::argument(stop, span), {.number = 1}}}}, span);
}
/// The form that starts at zero.
template <detail::must_be_a_scalar_integer Stop>
[[nodiscard]] auto thread_binding(const Stop& stop, std::string_view tag, Span span = Span::here()) {
  return thread_binding(0, stop, tag, span);
}

/// Nested serial loops, the first outermost: `for (auto [i, j] : tp::grid(m, n))`.
template <detail::must_be_a_scalar_integer... Extents>
class [[nodiscard]] grid  // NOLINT(readability-identifier-naming): a class only so that a span can follow the extents.
    : public detail::Loops<true, detail::element_t<detail::loop_type<int, Extents, int>>...> {
 public:
  /// Takes the extent of each loop.
  explicit grid(const Extents&... extents, Span span = Span::here())
      : detail::Loops<true, detail::element_t<detail::loop_type<int, Extents, int>>...>(
            {}, {{{{.number = 0}, detail::argument(extents, span), {.number = 1}}...}}, span) {}
};

/// Deduces the types of the extents.
template <class... Extents>
grid(const Extents&...) -> grid<Extents...>;

/// Runs `body` for as long as `condition()` gives true. Both are lambdas, and the condition is evaluated every time.
template <std::invocable Condition, std::invocable Body>
  requires std::convertible_to<std::invoke_result_t<Condition&>, detail::Integer>
void while_(Condition&& condition, Body&& body, Span span = Span::here()) {
  detail::build::repeat([&]() -> detail::Argument { return detail::Integer(condition(), span); },
                        [&] { static_cast<void>(body()); }, span);
}

/// Leaves the innermost traced loop, and of a `grid` all the loops.
inline void break_(Span span = Span::here()) { detail::build::jump(ir::Kind::Break, span); }

/// Starts the next iteration of the innermost traced loop.
inline void continue_(Span span = Span::here()) { detail::build::jump(ir::Kind::Continue, span); }

/// Ends the thread, from a helper too.
inline void return_(Span span = Span::here()) { detail::build::jump(ir::Kind::Return, span); }

}  // namespace tirpp
