// Random kernels give what a plain evaluator gives: as written, after the passes, and on the CUDA path.
#include <cstring>
#include <set>

#include "devices.hpp"
#include "evaluator.hpp"
#include "generator.hpp"
#include "seeds.hpp"
#include "tracer.hpp"

namespace {

using fuzz::Node;
using fuzz::Op;
using fuzz::Program;
using tp::detail::concat;

enum class Way : std::uint8_t { as_written, after_the_passes, on_cuda };

/// What a kernel leaves in the program's parameters.
std::vector<fuzz::Value> launch(const Program& program, const tp::ir::PrimFunc& kernel, Way way) {
  const tp::Device device = way == Way::on_cuda ? test::device() : tp::Device::simulator();
  std::vector<tp::detail::Array> arrays;
  std::vector<tp::AnyArgument> arguments{program.parameter};
  for (const fuzz::Buffer& buffer : program.buffers) {
    if (!buffer.is_parameter()) break;
    std::vector<std::uint8_t> bytes;
    for (const fuzz::Lane& lane : buffer.values) {
      const std::uint64_t bits = to_bits(buffer.type, lane);
      for (int bit = 0; bit < buffer.type->bits; bit += 8) bytes.push_back(bits >> bit);
    }
    arrays.push_back(tp::detail::Array::allocate(device, dtype(buffer.type), {buffer.values.size()}, {}));
    arrays.back().write(bytes.data(), buffer.values.size(), {});
    arguments.emplace_back(tp::Tensor<std::uint8_t>(arrays.back()));
  }
  way == Way::as_written ? void(tp::simulate(kernel, std::as_const(arguments)))
                         : tp::compile(kernel, device)(arguments);
  std::vector<fuzz::Value> results;
  for (const tp::detail::Array& array : arrays) {
    const fuzz::Type type = program.buffers[results.size()].type;
    const int size = type->bits / 8;
    std::vector<std::uint8_t> bytes(array.size * size);
    array.read(bytes.data());
    fuzz::Value& lanes = results.emplace_back();
    for (std::size_t at = 0; at < bytes.size(); at += size) {
      std::uint64_t bits = 0;
      std::memcpy(&bits, &bytes[at], size);
      lanes.push_back(type.is(fuzz::Kind::boolean) ? fuzz::Lane{bits} : from_bits(type, bits));
    }
  }
  return results;
}

std::string show(fuzz::Type type, const fuzz::Lane& lane) {
  if (type.is(fuzz::Kind::real)) return tp::detail::to_string(lane.real);
  return lane.integer < 0 ? concat(static_cast<std::int64_t>(lane.integer))
                          : concat(static_cast<std::uint64_t>(lane.integer));
}

/// The program as the fuzzer has it. Tracing may already have folded what went wrong.
std::string show(const Node& node, const std::string& indent = "\n") {
  if (node.op == Op::literal) return concat(node.number);
  std::string text = node.is_statement() ? indent : "";
  text += name_of(node.op);
  if (node.variable >= 0) text += concat(" v", node.variable);
  if (node.buffer >= 0) text += concat(" b", node.buffer);
  if (!node.is_statement()) text += concat(':', dtype(node.type).name());
  if (node.op == Op::constant) return concat(text, ' ', show(node.type, node.constant));
  if (node.children.empty()) return text;
  return concat(text, '(',
                tp::detail::join(node.children, [&](const Node& child) { return show(child, indent + "  "); }), ')');
}

struct Disagreement {
  Way way{};
  std::string kind;  ///< What must stay the same while the program shrinks.
  std::string detail{};
};

using Tamper = std::function<tp::ir::PrimFunc(const tp::ir::PrimFunc&)>;

/// The simulator fuses nothing and its math is the host's, so it gets no slack.
std::optional<Disagreement> disagreement(Program& program, std::span<const Way> ways, const Tamper& tamper) {
  const std::vector<fuzz::Value> expected = fuzz::Evaluator::settle(program);
  for (const Way way : ways) {
    try {
      const auto found = launch(program, tamper(fuzz::Tracer::trace(program)), way);
      for (std::size_t id = 0; id < found.size(); ++id) {
        const fuzz::Type type = program.buffers[id].type;
        for (std::size_t i = 0; i < found[id].size(); ++i) {
          const auto& [got, wanted] = std::tie(found[id][i], expected[id][i]);
          const bool near = way == Way::on_cuda && wanted.slack > 0 && std::abs(got.real - wanted.real) <= wanted.slack;
          if (near || to_bits(type, got) == to_bits(type, wanted)) continue;
          return {{way, "a wrong value",
                   concat(": element ", i, " of buffer ", id, " is ", show(type, got), ", not ", show(type, wanted))}};
        }
      }
    } catch (const tp::SimulationError& error) {
      return {{way, concat("fault ", static_cast<int>(error.kind())), concat(": ", error.what())}};
    } catch (const std::runtime_error& error) {
      const std::string what = error.what();
      return {{way, what.substr(0, 100), what.substr(std::min<std::size_t>(100, what.size()))}};
    }
  }
  return std::nullopt;
}

/// Parents first.
void collect(Node& node, std::vector<Node*>& all) {
  all.push_back(&node);
  for (Node& child : node.children) collect(child, all);
}

std::vector<Node*> nodes_of(Program& program) {
  std::vector<Node*> all;
  collect(program.body, all);
  return all;
}

/// Smaller nodes that could stand in the place of `node`.
std::vector<Node> simpler(const Node& node) {
  std::vector<Node> choices;
  if (node.children.empty()) return choices;
  if (!node.is_statement()) choices = {constant(node.type, 1), constant(node.type, 0)};
  for (std::size_t i = node.children.size(); i-- > 0;) {
    const Node& child = node.children[i];
    if (node.op == Op::sequence) {
      std::vector<Node>& rest = choices.emplace_back(node).children;
      rest.erase(rest.begin() + static_cast<std::ptrdiff_t>(i));
    } else if (node.is_statement() ? child.is_statement() : child.type == node.type && child.op != Op::literal) {
      choices.push_back(child);
    }
  }
  return choices;
}

/// Makes `program` as small as it can be while it still goes wrong in the same way.
void shrink(Program& program, Disagreement& failure, const Tamper& tamper) {
  const auto improves = [&](std::size_t at) {
    for (const Node& choice : simpler(*nodes_of(program)[at])) {
      Program candidate = program;
      *nodes_of(candidate)[at] = choice;
      try {
        const auto again = disagreement(candidate, std::array{failure.way}, tamper);
        if (!again || again->kind != failure.kind || nodes_of(candidate).size() >= nodes_of(program).size()) continue;
        program = std::move(candidate);
        failure = *again;
        return true;
      } catch (const std::logic_error&) {
        continue;  // It uses a variable that is gone.
      }
    }
    return false;
  };
  for (bool changed = true; std::exchange(changed, false);) {
    for (std::size_t at = 0; at < nodes_of(program).size(); ++at) {
      while (at < nodes_of(program).size() && improves(at)) changed = true;
    }
  }
}

/// Empty if the seed's program agrees everywhere. `program` is left as it was shrunk to.
std::string complaint(unsigned seed, Program& program, const Tamper& tamper = std::identity{}) {
  constexpr std::array ways{Way::as_written, Way::after_the_passes, Way::on_cuda};
  program = fuzz::Generator(seed).run();
  auto failure = disagreement(program, std::span(ways).first(test::device().is_simulator() ? 2 : 3), tamper);
  if (!failure) return "";
  shrink(program, *failure, tamper);
  std::string text = concat(
      "seed ", seed, ", ", std::array{"as written", "after the passes", "on CUDA"}.at(static_cast<int>(failure->way)),
      ", with n = ", program.parameter, ": ", failure->kind, failure->detail, show(program.body), '\n');
  try {
    return text + tp::to_script(fuzz::Tracer::trace(program));
  } catch (const std::runtime_error&) {
    return text;
  }
}

}  // namespace

DEVICE_TEST("random kernels agree with the host evaluator") {
  for (const unsigned seed : fuzz::seeds(300, 40)) {
    Program program;
    const std::string text = complaint(seed, program);
    CHECK_MESSAGE(text.empty(), text);
  }
}

TEST_CASE("the generator uses every operation and every type, in scalars and vectors") {
  std::set<Op> operations;
  std::set<std::pair<int, bool>> types;
  for (unsigned seed = 0; seed < 1000; ++seed) {
    Program program = fuzz::Generator(seed).run();
    for (const Node* node : nodes_of(program)) {
      operations.insert(node->op);
      types.emplace(node->type.scalar, node->type.lanes > 1);
    }
  }
  CHECK(operations.size() == static_cast<std::size_t>(Op::return_thread) + 1);
  CHECK(types.size() == 2 * fuzz::scalars.size());
}

TEST_CASE("a C++ variable is refused wherever a loop or a branch changes it, if anything later reads it") {
  for (unsigned seed = 0; seed < 60; ++seed) {
    INFO("seed ", seed);
    Program program = fuzz::Generator(seed).run();
    std::vector<Node*> statements = nodes_of(program);
    std::erase_if(statements, [](const Node* node) { return !node->is_statement(); });
    std::mt19937 random(seed);
    const std::size_t first = random() % statements.size();
    const Node* writer = statements[first];
    const Node* reader = statements[first + random() % (statements.size() - first)];
    const auto addition = [&](const Node& node, const tp::Expr<int>& n, int& state) {
      const auto set = [&](int value) { return [&, value] { tp::evaluate(n), state = value; }; };
      if (&node == writer && seed % 3 == 0) tp::if_(n > 1, set(1));
      if (&node == writer && seed % 3 == 1) tp::if_(n > 1, set(1)).else_(set(0));
      if (&node == writer && seed % 3 == 2) {
        for ([[maybe_unused]] auto i : tp::serial(3)) ++state;
      }
      if (&node == reader) tp::evaluate(state);
    };
    test::check_throws<tp::BuildError>({"a C++ variable changes"}, [&] { fuzz::Tracer::trace(program, addition); });
    reader = nullptr;
    CHECK_NOTHROW(fuzz::Tracer::trace(program, addition));
  }
}

TEST_CASE("a planted compiler bug is found, shrunk, and reported with its seed") {
  const Tamper off_by_one = [](const tp::ir::PrimFunc& kernel) {
    return tp::ir::rewrite(kernel,
                           [](const tp::ir::LT& less) { return tp::ir::make<tp::ir::LE>(less.span, less.a, less.b); });
  };
  Program program;
  std::string text;
  unsigned seed = 0;
  for (; text.empty() && seed < 50; ++seed) text = complaint(seed, program, off_by_one);
  test::check_has(text, {concat("seed ", seed - 1, ", as written"), "@T.prim_func"});
  CHECK(nodes_of(program).size() <= 25);
}
