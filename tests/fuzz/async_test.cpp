// Random programs of mma.sync, ldmatrix, stmatrix, cp.async, mbarriers, TMA and wgmma give what the host works out, and
// the simulator finds no fault in them: as written, after the passes, and on the CUDA path.
#include <algorithm>
#include <array>
#include <cstring>
#include <functional>
#include <random>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "async_evaluator.hpp"
#include "async_tracer.hpp"
#include "devices.hpp"
#include "seeds.hpp"
#include "sim/mutation.hpp"

namespace {

using namespace fuzz::async;
using tp::detail::concat;
using Tamper = std::function<tp::ir::PrimFunc(const tp::ir::PrimFunc&)>;

constexpr int usual_length = 14;

template <class T>
Bytes bytes_of(const std::vector<T>& values) {
  Bytes bytes(values.size() * sizeof(T));
  std::memcpy(bytes.data(), values.data(), bytes.size());
  return bytes;
}

template <class T>
std::string difference(const char* name, const std::vector<T>& found, const std::vector<T>& wanted) {
  const auto at = std::ranges::mismatch(found, wanted).in1 - found.begin();
  return found == wanted ? ""
                         : concat(name, '[', at, "] is ", std::to_string(found.at(at)), ", not ",
                                  std::to_string(wanted.at(at)), ". ");
}

/// Empty if the program agrees with the evaluator.
template <class T>
std::string disagreement(const Program& program, const tp::Device& device, const Tamper& tamper) {
  constexpr int size = sizeof(T);
  std::mt19937 random(1);
  std::vector<T> values(rows * row_bytes / size);
  for (T& value : values) value = T(static_cast<int>(random() % 63) - 31);
  const Results wanted = Evaluator::run(program, bytes_of(values));
  const tp::ir::PrimFunc kernel = tamper(Tracer<T>::trace(program));
  for (const bool as_written : {true, false}) {
    if (as_written && !device.is_simulator()) continue;
    const tp::Tensor<T> x(device, {rows, row_bytes / size}, values);
    const tp::Tensor<T> y(device, {program.ctas * (program.rounds * program.stores + 1), rows, row_bytes / size});
    const tp::Tensor<T> shared(device, {wanted.shared.size() / size});
    const tp::Tensor<unsigned> words(device, {wanted.words.size()});
    const tp::Tensor<float> accumulators(device, {wanted.accumulators.size()});
    const std::vector<tp::AnyArgument> arguments{x, y, shared, words, accumulators};
    std::string text;
    try {
      as_written ? void(tp::simulate(kernel, arguments)) : tp::compile(kernel, device)(arguments);
      text = difference("y's bytes", bytes_of(y.to_vector()), wanted.y) +
             difference("shared's bytes", bytes_of(shared.to_vector()), wanted.shared) +
             difference("words", words.to_vector(), wanted.words) +
             difference("accumulators", accumulators.to_vector(), wanted.accumulators);
    } catch (const tp::Error& error) {
      text = error.what();
    }
    if (!text.empty()) return concat(as_written ? "as written: " : "compiled: ", text, '\n', tp::to_script(kernel));
  }
  return "";
}

/// Empty if the seed's program agrees. If not, it is about the shortest start of that program that does not.
std::string complaint(unsigned seed, bool hopper, const tp::Device& device, const Tamper& tamper = std::identity{}) {
  const auto with = [&](int length) {
    const Program program = Generator(seed, hopper).run(length);
    const std::array checks{disagreement<tp::f16>, disagreement<tp::bf16>, disagreement<float>};
    const std::string text = checks.at(static_cast<int>(program.element))(program, device, tamper);
    return text.empty() ? text : concat("seed ", seed, " with ", length, " operations on ", device.name(), ", ", text);
  };
  std::string whole = with(usual_length);
  for (int length = 0; !whole.empty() && length < usual_length; ++length) {
    if (std::string text = with(length); !text.empty()) return text;
  }
  return whole;
}

void check_programs(const std::vector<unsigned>& seeds, bool hopper, const tp::Device& device) {
  for (const unsigned seed : seeds) {
    const std::string text = complaint(seed, hopper, device);
    REQUIRE_MESSAGE(text.empty(), text);
  }
}

}  // namespace

DEVICE_TEST("random programs of cp.async, ldmatrix and mma.sync agree with the host evaluator") {
  for (const tp::Device& device : test::devices(80)) check_programs(fuzz::seeds(10, 4), false, device);
}

DEVICE_TEST("random programs of mbarriers, TMA and wgmma agree with the host evaluator") {
  for (const tp::Device& device : test::devices(90, 90)) check_programs(fuzz::seeds(40, 10), true, device);
}

TEST_CASE("the seeds of a usual run draw every instruction and layout, and leave groups in flight") {
  std::set<Op> operations;
  std::set<Op> partial_waits;
  std::set<std::pair<int, bool>> layouts;
  std::set<Element> elements;
  for (unsigned seed = 0; seed < 40; ++seed) {
    const Program program = Generator(seed, true).run(usual_length);
    elements.insert(program.element);
    for (const Step& step : program.steps) {
      operations.insert(step.op);
      if (step.op >= Op::cp_async_wait && step.op <= Op::wgmma_wait && step.count > 0) partial_waits.insert(step.op);
      if (step.op == Op::wgmma)
        layouts.insert({{step.a.swizzle, step.a.transposed}, {step.b.swizzle, step.b.transposed}});
    }
  }
  CHECK(operations.size() == static_cast<std::size_t>(Op::cluster_sync) + 1);
  CHECK((partial_waits.size() == 4 && layouts.size() == 8 && elements.size() == 3));
}

TEST_CASE("a planted wrong layout or lost wait is found, shrunk, and reported with its seed") {
  namespace ir = tp::ir;
  const auto first_complaint = [](const auto& change) {
    const Tamper tamper = [&](const ir::PrimFunc& kernel) { return ir::rewrite(kernel, change); };
    std::string text;
    for (unsigned seed = 0; text.empty() && seed < 10; ++seed)
      text = complaint(seed, true, tp::Device::simulator(tp::Target::sm(90)), tamper);
    return text;
  };
  test::check_has(first_complaint([](const ir::Call& call) {
                    return call.op == ir::Intrinsic::ldmatrix ? test::with_operand(call, 1, 1) : nullptr;
                  }),
                  {"seed ", " operations", "as written: ", ", not ", "@T.prim_func"});
  test::check_has(first_complaint([](const ir::Call& call) {
                    return call.op == ir::Intrinsic::wgmma_wait ? test::with_operand(call, 0, 7) : nullptr;
                  }),
                  {"seed ", "as written: ", "wgmma"});
}
