#include "schedule/programs.hpp"

#include "tirpp/detail/lower/lower.hpp"

namespace test {
namespace {

void nest(std::string_view name, std::string_view kinds, const Axes& extents, Axes loops,
          const std::function<void(const Axes&)>& body, tp::Span at) {
  if (loops.size() < extents.size()) {
    for (auto i : tp::serial(extents[loops.size()], at)) {
      loops.push_back(i);
      nest(name, kinds, extents, loops, body, at);
      loops.pop_back();
    }
    return;
  }
  const auto with_axes = [&] {
    const std::vector<tp::Expr<tp::Any>> axes = tp::axis::remap(kinds, loops, at);
    body({axes.begin(), axes.end()});
  };
  tp::block(name, with_axes, {}, at);
}

}  // namespace

void stage(std::string_view name, std::string_view kinds, const Axes& extents,
           const std::function<void(const Axes&)>& body, tp::Span at) {
  nest(name, kinds, extents, {}, body, at);
}

std::vector<Words> outputs(const tp::ir::PrimFunc& function, const Sizes& sizes, const tp::Device* device,
                           bool scrambled) {
  std::vector<tp::Tensor<Word>> tensors;
  for (const tp::ir::Param& param : function.params()) {
    std::vector<std::int64_t> shape;
    std::size_t count = 1;
    for (const tp::ir::Expr& extent : param.buffer->shape) {
      const auto* constant = extent.as<tp::ir::IntImm>();
      count *= shape.emplace_back(constant != nullptr ? constant->value : sizes.at(extent.as<tp::ir::Var>()->name));
    }
    Words values = counting<Word>(count, 1);
    for (Word& value : values)
      value = scrambled ? (value + static_cast<Word>(tensors.size()) * 1000) * 2654435761U >> 7 : value;
    tensors.emplace_back(device != nullptr ? *device : tp::Device::simulator(), shape, values);
  }
  const std::vector<tp::AnyArgument> arguments(tensors.begin(), tensors.end());
  device != nullptr ? tp::compile(function, *device)(arguments) : void(tp::simulate(function, arguments));
  std::vector<Words> results;
  for (const tp::Tensor<Word>& tensor : tensors) results.push_back(tensor.to_vector());
  return results;
}

void check_same(const tp::ir::PrimFunc& original, const tp::ir::PrimFunc& scheduled, const std::vector<Sizes>& sizes,
                tp::Span at) {
  INFO("line ", at.line, ":\n", tp::to_script(scheduled));
  (void)lowered(scheduled);
  for (const Sizes& each : sizes) {
    const std::vector<Words> expected = outputs(original, each, nullptr, true);
    CHECK(outputs(scheduled, each, nullptr, true) == expected);
    CHECK(outputs(scheduled, each, &device(), true) == expected);
  }
}

tp::Schedule kept(const tp::ir::PrimFunc& function, const std::function<void(tp::Schedule&)>& steps,
                  const std::vector<Sizes>& sizes, tp::Span at) {
  tp::Schedule schedule(function);
  steps(schedule);
  check_same(function, schedule.func(), sizes, at);
  tp::Schedule replay(function);
  schedule.trace().apply_to(replay);
  CHECK_MESSAGE(tp::structural_equal(replay.func(), schedule.func()), "line ", at.line);
  return schedule;
}

void check_refused(tp::Schedule schedule, tp::Refusal reason, const std::function<void(tp::Schedule&)>& step,
                   tp::Span at) {
  const tp::Schedule before = schedule;
  const auto error = thrown<tp::ScheduleError>([&] { step(schedule); }, at);
  INFO("line ", at.line, ": ", std::string(error.what()));
  CHECK(error.reason() == reason);
  CHECK(!contains(error.what(), "\n"));
  CHECK(schedule.func().node().same_as(before.func().node()));
  CHECK(schedule.trace().size() == before.trace().size());
}

std::string lowered(const tp::ir::PrimFunc& function) {
  const auto verify = [](std::string_view /*pass*/, const tp::ir::PrimFunc& result) { tp::ir::verify(result); };
  return tp::to_script(tp::detail::lower(function, {}, tp::detail::Pipeline::optimized, verify).function);
}

int count_of(std::string_view text, std::string_view part) {
  int count = 0;
  for (std::size_t at = text.find(part); at != std::string_view::npos; at = text.find(part, at + 1)) ++count;
  return count;
}

}  // namespace test
