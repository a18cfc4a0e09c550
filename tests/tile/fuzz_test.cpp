// Random tile programs give what their reference meaning gives: compiled and under the checker, after each pass of the
// tile compiler, and as PTX.
//
// TIRPP_TILE_FUZZ="FIRST COUNT" picks the seeds. A seed is for sm_75, sm_80 or sm_90, by its remainder modulo 3, and
// with
// `--cuda` only those for the device's generation run. The first two failures are shrunk and shown in full.
#include <array>
#include <cstdio>
#include <cstdlib>
#include <optional>
#include <set>
#include <sstream>
#include <string>
#include <vector>

#include "devices.hpp"
#include "fuzz_arguments.hpp"
#include "fuzz_generator.hpp"
#include "fuzz_tracer.hpp"

namespace {

using tile_fuzz::Arguments;
using tile_fuzz::Node;
using tile_fuzz::Op;
using tile_fuzz::Program;
using tile_fuzz::Style;
using tp::detail::concat;
using Tamper = tp::detail::Callback<tp::ir::PrimFunc(const tp::ir::PrimFunc&)>;

constexpr std::array generations{75, 80, 90};

struct Trial {
  unsigned seed = 0;
  tp::Device simulator = tp::Device::simulator();
  Program program{};
  std::vector<Style> styles{Style::long_and_aligned, Style::short_and_aligned, Style::unaligned};
  bool with_snapshots = false;
  bool on_cuda = false;
  Tamper tamper{};  ///< Changes what is compiled.
};

Trial trial_of(unsigned seed) {
  const int generation = generations.at(seed % 3);
  return {seed, tp::Device::simulator(tp::Target::sm(generation)), tile_fuzz::Generator::draw(seed, generation == 90)};
}

struct Failure {
  std::string way;   ///< With `kind`, what must stay the same while the program shrinks.
  std::string kind;  ///< "refused" is a documented refusal of a hint or of a size.
  std::string detail;
  Style style{};
};

std::optional<Failure> failure_of(const Trial& trial) {
  const Program& program = trial.program;
  const tp::Target target = trial.simulator.target();
  Failure at{"tracing", "a wrong value", ""};
  try {
    const tp::ir::PrimFunc kernel = tile_fuzz::Tracer::trace(program, target);
    at.way = "compiling";
    const tp::Executable compiled = tp::compile(trial.tamper ? trial.tamper(kernel) : kernel, trial.simulator);
    std::optional<tp::Executable> on_cuda;
    for (const Style style : trial.styles) {
      at.style = style;
      const Arguments arguments(program, trial.seed, style);
      const auto as_written = [&](const tp::ir::PrimFunc& function) {
        return arguments.launch(program, trial.simulator, [&](const std::vector<tp::AnyArgument>& all) {
          tp::simulate({.target = target}, function, all);
        });
      };
      at.way = "the reference";
      const std::vector<tile_fuzz::Bytes> expected = as_written(kernel);
      const auto differs = [&](const std::vector<tile_fuzz::Bytes>& found) {
        at.detail = arguments.difference(program, found, expected);
        return !at.detail.empty();
      };
      if (differs(expected)) return at;
      // A snapshot is of the fast variant, which may assume that the scale is positive.
      if (trial.with_snapshots && style != Style::unaligned) {
        at.way = "explaining";
        for (const tp::tile::Snapshot& snapshot : tp::tile::explain(kernel, target).snapshots) {
          at.way = "the snapshot after " + snapshot.pass;
          if (differs(as_written(snapshot.function))) return at;
        }
      }
      at.way = "the compiled kernel";
      if (differs(arguments.launch(program, trial.simulator, compiled))) return at;
      // The general variant is a second module for NVRTC, so only some seeds pay for it.
      if (!trial.on_cuda || (style == Style::unaligned && trial.seed % 4 != 0)) continue;
      at.way = "CUDA";
      if (!on_cuda) on_cuda = tp::compile(kernel, test::device());
      if (differs(arguments.launch(program, test::device(), *on_cuda))) return at;
    }
    return std::nullopt;
  } catch (const tp::SimulationError& error) {
    return {{at.way, concat("fault ", static_cast<int>(error.kind())), error.what(), at.style}};
  } catch (const tp::CompileError& error) {
    const bool is_documented =
        test::contains(error.what(), "cannot be met") || test::contains(error.what(), "cut smaller pieces");
    return {{at.way, is_documented && at.way == "compiling" ? "refused" : "CompileError", error.what(), at.style}};
  } catch (const std::exception& error) {
    return {{at.way, "an exception", error.what(), at.style}};
  }
}

/// Removes the statements that `is_doomed` picks, in the order of the text, and tells whether there were any.
bool erase_statements(Node& node, tp::detail::Callback<bool(const Node&)> is_doomed) {
  bool found = false;
  for (auto child = node.children.begin(); child != node.children.end();) {
    const bool goes = node.op == Op::sequence && is_doomed(*child);
    found = goes || erase_statements(*child, is_doomed) || found;
    child = goes ? node.children.erase(child) : child + 1;
  }
  return found;
}

/// Removes the definitions and the buffers that nothing names.
void prune(Program& program) {
  std::set<int> named;
  const auto is_unused = [&](const Node& node) {
    const bool has_two = (node.op == Op::reduce || node.op == Op::scan) && node.numbers[1] == 2;
    return node.only_defines() && !named.contains(node.id) && !(has_two && named.contains(node.id + 1));
  };
  do {
    named.clear();
    for (tile_fuzz::Buffer& buffer : program.buffers) buffer.is_used = false;
    each_node(program.body, [&](const Node& node) {
      if (!node.is_statement()) named.insert(node.id);
      for (int id = node.buffer; id >= 0; id = program.buffers[id].twin) program.buffers[id].is_used = true;
    });
  } while (erase_statements(program.body, is_unused));
}

/// Drops hints and statements while it still goes wrong in the same way.
void shrink(Trial& trial, Failure& failure) {
  trial.styles = {failure.style};
  const auto keeps = [&](Trial candidate) {
    prune(candidate.program);
    const std::optional<Failure> again = failure_of(candidate);
    if (!again || again->way != failure.way || again->kind != failure.kind) return false;
    trial = std::move(candidate);
    failure = *again;
    return true;
  };
  Trial plain = trial;
  plain.program.hints = {};
  keeps(plain);
  for (int position = 0;;) {
    Trial candidate = trial;
    int seen = 0;
    if (!erase_statements(candidate.program.body,
                          [&](const Node& node) { return !node.only_defines() && seen++ == position; }))
      return;
    if (!keeps(candidate)) ++position;
  }
}

std::string headline(const Trial& trial, const Failure& failure) {
  return concat("seed ", trial.seed, " for ", trial.simulator.target().name(), ", ", failure.way, ": ", failure.kind,
                ": ", failure.detail);
}

/// `trial` is left as it was shrunk to.
std::string full_report(Trial& trial, Failure failure) {
  // After a fault, a CUDA context is of no more use.
  if (failure.way != "CUDA" || failure.kind == "a wrong value") shrink(trial, failure);
  const Program& program = trial.program;
  std::string text = concat(headline(trial, failure), "\nwith ",
                            Arguments(program, trial.seed, failure.style).text(program), show(program.body), '\n');
  if (failure.way == "the compiled kernel") {
    Trial by_passes = trial;
    by_passes.with_snapshots = true;
    text += concat("The first to go wrong is ", failure_of(by_passes).value_or(failure).way, ".\n");
  }
  try {
    const tp::ir::PrimFunc kernel = tile_fuzz::Tracer::trace(program, trial.simulator.target());
    text += tp::to_script(kernel);
    return text + tp::tile::explain(kernel, trial.simulator.target()).text();
  } catch (const std::exception&) {
    return text;
  }
}

}  // namespace

DEVICE_TEST("random tile programs agree with their reference meaning") {
  const bool on_cuda = !test::device().is_simulator();
  unsigned first = 0;
  // The runs with `--cuda` use the simulator too.
  unsigned count = (on_cuda ? 200 : 20) * (test::is_long_run() ? 50 : 1);
  const char* seeds = std::getenv("TIRPP_TILE_FUZZ");
  if (seeds != nullptr) {
    const bool understood = !(std::istringstream(seeds) >> first >> count).fail() && count > 0;
    REQUIRE_MESSAGE(understood, "TIRPP_TILE_FUZZ must be the first seed and how many");
  }
  const int version = test::device().target().version();
  const unsigned remainder = version < 80 ? 0 : version < 90 ? 1 : 2;
  int runs = 0;
  int failures = 0;
  int refused_hints = 0;
  int refused_sizes = 0;
  for (unsigned seed = first; seed - first < count; ++seed) {
    if (on_cuda && seed % 3 != remainder) continue;
    // So that a crash or a hang has a seed too.
    if (seeds != nullptr || test::is_long_run()) std::fprintf(stderr, "\rseed %u ", seed);
    ++runs;
    Trial trial = trial_of(seed);
    trial.on_cuda = on_cuda;
    trial.with_snapshots = seed % 20 == 0;
    std::optional<Failure> failure = failure_of(trial);
    if (failure && failure->kind == "refused") {
      trial.program.hints = {};
      failure = failure_of(trial);
      const bool is_too_large = failure && failure->kind == "refused";
      ++(is_too_large ? refused_sizes : refused_hints);
      if (is_too_large) continue;
    }
    if (!failure) continue;
    FAIL_CHECK((++failures <= 2 ? full_report(trial, *failure) : headline(trial, *failure)));
    if (failure->way == "CUDA" && failure->kind == "an exception") break;
  }
  REQUIRE_MESSAGE(runs > 0, "none of these seeds is for this device");
  // Most refusals are of clusters, which are asked of one program in 12 for sm_90, and need a regular one.
  CHECK(refused_hints <= 2 + runs / 12);
  CHECK(refused_sizes <= 1 + runs / 100);
}

TEST_CASE("the tile fuzzer draws every operation, and tiles of every type") {
  std::set<int> operations;
  std::set<std::string> types;
  for (unsigned seed = 0; seed < 200; ++seed) {
    each_node(trial_of(seed).program.body, [&](const Node& node) {
      operations.insert(static_cast<int>(node.op));
      if (node.op == Op::load) types.insert(node.type.name());
    });
  }
  CHECK(operations.size() == tile_fuzz::op_names.size());
  CHECK(types.size() == tile_fuzz::all_types.size());
}

TEST_CASE("a planted fault in a tile program is found, shrunk, and reported with its seed") {
  const auto truncating = [](const tp::ir::PrimFunc& kernel) {
    return tp::ir::rewrite(
        kernel, [](const tp::ir::FloorMod& rest) { return tp::ir::make<tp::ir::Mod>(rest.span, rest.a, rest.b); });
  };
  for (unsigned seed = 0; seed < 20; ++seed) {
    Trial trial = trial_of(seed);
    trial.tamper = truncating;
    const std::optional<Failure> failure = failure_of(trial);
    if (!failure || failure->kind != "a wrong value") continue;
    const std::size_t before = show(trial.program.body).size();
    test::check_has(full_report(trial, *failure),
                    {concat("seed ", seed, " for sm_"), "the compiled kernel", "@T.prim_func", "warps compute"});
    CHECK(show(trial.program.body).size() < before);
    return;
  }
  FAIL("no seed has shown the fault");
}
