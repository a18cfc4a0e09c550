// A program of the tile fuzzer as a kernel, through the untyped builder that the typed tiles call.
#pragma once

#include <array>
#include <map>
#include <optional>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "fuzz_program.hpp"

namespace tile_fuzz {

namespace build = tp::detail::build;
namespace tiles = tp::tile::detail;

class Tracer {
 public:
  /// The kernel takes the buffers that are used, all the bounds in a buffer, those that are parameters, and a scale.
  static tp::ir::PrimFunc trace(const Program& program, tp::Target target) {
    std::vector<std::string> names;
    std::vector<build::ParamSpec> specs;
    std::vector<std::string> stops;
    for (std::size_t i = 0; i < program.ranges.size(); ++i) stops.push_back(concat("stop", i));
    std::vector<std::vector<build::Dimension>> shapes(program.buffers.size());
    for (std::size_t i = 0; i < program.buffers.size(); ++i) {
      const Buffer& buffer = program.buffers[i];
      if (!buffer.is_used) continue;
      for (const Dimension& each : buffer.dimensions) {
        shapes[i].push_back({each.size > 0 ? each.size : -1});
        if (each.ends_at_stop) shapes[i].back().name = stops[each.range];
      }
      names.push_back(concat('b', i));
      specs.push_back({buffer.type, true, shapes[i], buffer.is_const, buffer.is_strided});
    }
    const std::array<build::Dimension, 1> line{{{2 * std::ssize(program.ranges)}}};
    names.emplace_back("bounds");
    specs.push_back({dtype_of<int>, true, line, true});
    for (std::size_t i = 0; i < program.ranges.size(); ++i) {
      if (program.ranges[i].start == Source::parameter) names.push_back(concat("start", i));
      if (program.ranges[i].stop == Source::parameter) names.push_back(stops[i]);
    }
    specs.resize(names.size(), {dtype_of<int>});
    names.emplace_back("scale");
    specs.push_back({dtype_of<float>});
    const auto body = [&](Items<Handle> handles) {
      Tracer tracer(program);
      for (std::size_t i = 0; i < names.size(); ++i) tracer.parameters_[names[i]] = handles[i];
      tracer.run();
    };
    return build::function(concat("fuzzed(", tp::detail::join(names), ')'), specs, target, body, {"fuzzed", 0});
  }

 private:
  using Argument = tp::detail::Argument;
  using Handle = tp::detail::Handle;
  template <class T>
  using Items = tp::detail::Items<T>;

  explicit Tracer(const Program& program) : program_(program) {}

  void run() {
    tp::trace_once();
    tp::tile::hint(program_.hints);
    for (int i = 0; i < std::ssize(program_.buffers); ++i) {
      const Buffer& each = program_.buffers[i];
      if (each.is_used && each.twin >= 0) build::may_alias(buffer(each.twin), buffer(i), span_);
    }
    statement(program_.body);
  }

  [[nodiscard]] Handle buffer(int which) const { return parameters_.at(concat('b', which)); }
  [[nodiscard]] const tiles::AnyTile& tile(const Node& node) const { return tiles_.at(node.id); }

  [[nodiscard]] Argument bound(int which, bool is_stop) const {
    const Range& range = program_.ranges[which];
    const Source source = is_stop ? range.stop : range.start;
    if (source == Source::constant) return {.number = range.offset + (is_stop ? range.length : 0)};
    if (source == Source::parameter) return {parameters_.at(concat(is_stop ? "stop" : "start", which))};
    const Argument place{.number = 2 * which + (is_stop ? 1 : 0)};
    return {build::element(parameters_.at("bounds"), {place}, dtype_of<int>, span_)};
  }

  std::vector<Argument> values(const Node& node, std::size_t count) {
    std::vector<Argument> all;
    for (std::size_t i = 0; i < count; ++i) all.push_back(value(node.children[i]));
    return all;
  }

  Argument value(const Node& node) {
    const std::vector<Argument> parts = values(node, node.children.size());
    switch (node.op) {
      case Op::constant: {
        const tp::detail::Number number(node.type, tp::detail::convert(node.values.low, node.type));
        return {build::cast({.number = number}, node.type, span_)};
      }
      case Op::scale: return {parameters_.at("scale")};
      case Op::bound: return bound(node.numbers[0], node.numbers[1] == 1);
      case Op::scalar: return {build::read(scalars_.at(node.id), span_)};
      case Op::start: return tp::detail::argument(pieces_.at(node.id).start(), span_);
      case Op::extent: return tp::detail::argument(pieces_.at(node.id).extent(), span_);
      case Op::tile_extent: return {tile(node).shape.sides.at(node.numbers[0]).extent};
      case Op::buffer_extent: return {build::extent(buffer(node.buffer), node.numbers[0], dtype_of<int>, span_)};
      case Op::index: return at_[node.numbers[0]];
      case Op::element: return {tiles::element(tile(node), at_, true, span_)};
      case Op::element_at: return {tiles::element(tile(node), parts, false, span_)};
      case Op::read: return {build::element(buffer(node.buffer), parts, node.type, span_)};
      case Op::left: return {left_[node.numbers[0]]};
      case Op::right: return {right_[node.numbers[0]]};
      case Op::cast: return {build::cast(parts[0], node.type, span_)};
      case Op::select: return {build::select(parts[0], parts[1], parts[2], span_)};
      default: {
        const Handle result = parts.size() == 1   ? build::apply(node.operation, {parts[0]}, span_)
                              : parts.size() == 2 ? build::apply(node.operation, {parts[0], parts[1]}, span_)
                                                  : build::apply(node.operation, {parts[0], parts[1], parts[2]}, span_);
        return {build::cast({result}, node.type, span_)};
      }
    }
  }

  tiles::Selection selection(const Node& node, std::size_t count) {
    tiles::Selection result{buffer(node.buffer), {}};
    const auto add = [&](const tp::tile::Piece& piece) { result.subscripts.push_back(tiles::subscript(piece, span_)); };
    for (const Node& each : Items<Node>(node.children).first(count)) {
      if (each.op == Op::gather) {
        result.subscripts.push_back({{}, {}, tile(each)});
      } else if (each.op != Op::piece) {
        result.subscripts.push_back({tiles::freeze(value(each), span_)});
      } else if (each.numbers[1] > 1) {
        add(pieces_.at(each.id).divided(each.numbers[1], span_));
      } else {
        each.numbers[0] == 0 ? add(pieces_.at(each.id)) : add(pieces_.at(each.id) + each.numbers[0]);
      }
    }
    return result;
  }

  /// `node` as a function of a position.
  auto elements(const Node& node) {
    return [this, &node](Items<Argument> at) {
      at_ = at;
      return value(node);
    };
  }

  void loop(const Node& node) {
    std::vector<tiles::Cutting> cuts;
    for (const Node& cut : Items<Node>(node.children).first(node.children.size() - 1)) {
      const std::vector<Argument> ends = values(cut, 2);
      const int size = cut.numbers[0];
      cuts.push_back(tiles::cutting(ends[0], ends[1], size == 0 ? std::nullopt : std::optional(size), span_));
    }
    const int rounds = tiles::begin_cuts(cuts, span_).value_or(0);
    tp::detail::OpenLoops scope(span_);
    std::vector<std::pair<Handle, Handle>> made(cuts.size());
    tiles::open_cuts(cuts, node.op == Op::grid, scope, made.data());
    for (std::size_t i = 0; i < cuts.size(); ++i) {
      const tiles::Side side = cuts[i].size == 0 ? tiles::Side(1) : tiles::Side(made[i].second, cuts[i].size);
      pieces_.try_emplace(node.children[i].id, made[i].first, side, span_);
    }
    statement(node.children.back());
    build::close_loops(std::exchange(scope.open, 0), scope.span);
    if (build::another_round(rounds, scope.span)) throw std::logic_error("a body that is traced once ran again");
  }

  void fold(const Node& node) {
    const int count = node.numbers[1];
    std::vector<tiles::AnyTile> given;
    std::vector<Argument> identities;
    for (int i = 0; i < count; ++i) {
      given.push_back(tile(node.children[i]));
      if (node.op == Op::reduce) identities.push_back(value(node.children[2 * count + i]));
    }
    const auto combine = [&](Items<Handle> left, Items<Handle> right, Argument* results) {
      left_ = left;
      right_ = right;
      for (int i = 0; i < count; ++i) results[i] = value(node.children[count + i]);
    };
    std::array<tiles::AnyTile, 2> results;
    node.op == Op::reduce ? tiles::reduce(given, node.numbers[0], identities, combine, results.data(), span_)
                          : tiles::scan(given, node.numbers[0], combine, results.data(), span_);
    for (int i = 0; i < count; ++i) tiles_[node.id + i] = results.at(i);
  }

  tiles::AnyTile new_tile(const Node& node) {
    const std::vector<Node>& parts = node.children;
    const std::vector<int>& numbers = node.numbers;
    const std::string name = concat('t', node.id);
    switch (node.op) {
      case Op::load: return tiles::load(selection(node, parts.size()), span_);
      case Op::generate: {
        std::vector<tiles::Side> sides;
        for (const Node& side : Items<Node>(parts).subspan(1))
          sides.push_back(side.id < 0 ? tiles::Side(1) : tiles::Side(pieces_.at(side.id)));
        return tiles::generate(node.type, tiles::shape_of(sides, span_), elements(parts[0]), span_, name);
      }
      case Op::map: {
        std::vector<const tiles::AnyTile*> operands;
        for (const Node& operand : Items<Node>(parts).subspan(1)) operands.push_back(&tile(operand));
        return tiles::generate(node.type, tiles::broadcast(operands, span_), elements(parts[0]), span_, name);
      }
      case Op::dot: return tiles::dot(tile(parts[0]), tile(parts[1]), node.type, numbers[0] == 1, span_);
      case Op::permute: return tiles::permute(tile(parts[0]), numbers, span_);
      case Op::reshape: return tiles::reshape(tile(parts[0]), numbers, span_);
      case Op::slice: return tiles::slice(tile(parts[0]), numbers[0], numbers[1], numbers[2], numbers[3], span_);
      case Op::concatenate: return tiles::concatenate(tile(parts[0]), tile(parts[1]), numbers[0], span_);
      default: return tiles::repeat(tile(parts[0]), numbers[0], numbers[1], span_);
    }
  }

  void set(int id, const Argument& to) const {
    build::store(build::variable_element(scalars_.at(id), nullptr, span_), to, span_);
  }

  void statement(const Node& node) {
    const std::vector<Node>& parts = node.children;
    if (node.id >= 0) span_.line = node.id;
    switch (node.op) {
      case Op::sequence:
        for (const Node& child : parts) statement(child);
        return;
      case Op::loop:
      case Op::grid: return loop(node);
      case Op::while_: return build::repeat([&] { return value(parts[0]); }, [&] { statement(parts[1]); }, span_);
      case Op::branch: {
        const tp::detail::Mark after = build::branch(value(parts[0]), [&] { statement(parts[1]); }, span_);
        if (parts.size() > 2) build::otherwise(after, [&] { statement(parts[2]); }, span_);
        return;
      }
      case Op::jump: return build::jump(node.operation.kind, span_);
      case Op::let: return void(scalars_[node.id] = tiles::freeze(value(parts[0]), span_).value);
      case Op::local:
        scalars_[node.id] = build::allocate_variable(parts[0].type, concat('v', node.id), span_);
        return set(node.id, value(parts[0]));
      case Op::set: return set(parts[0].id, value(parts[1]));
      case Op::write:
      case Op::ticket: {
        const Argument stored = value(parts.back());
        const Handle place = build::element(buffer(node.buffer), values(node, parts.size() - 1), node.type, span_);
        if (node.op == Op::write) return build::store(place, stored, span_);
        scalars_[node.id] = build::atomic(Intrinsic::atomic_add, place, {stored}, tp::MemoryOrder::relaxed,
                                          tp::MemoryScope::device, span_);
        return;
      }
      case Op::whole: {
        const auto extent = tp::detail::Access::make<tp::Expr<int>>(build::cast(value(parts[0]), dtype_of<int>, span_));
        return void(pieces_.try_emplace(node.id, tp::tile::whole(extent, node.numbers[0], span_)));
      }
      case Op::assign: return tiles::assign(tile(parts[0]), &tile(parts[1]), elements(parts[1]), span_);
      case Op::store:
      case Op::atomic: {
        const tiles::Selection place = selection(node, parts.size() - 1);
        return tiles::store(place, tiles::load(place, span_).shape, &tile(parts.back()), elements(parts.back()),
                            node.op == Op::atomic ? &node.operation.intrinsic : nullptr, span_);
      }
      case Op::reduce:
      case Op::scan: return fold(node);
      default: tiles_[node.id] = new_tile(node);
    }
  }

  const Program& program_;
  tp::Span span_{"fuzzed", 0};
  std::map<std::string, Handle> parameters_;
  std::map<int, Handle> scalars_;
  std::map<int, tp::tile::Piece> pieces_;
  std::map<int, tiles::AnyTile> tiles_;
  Items<Argument> at_;  // The position, inside an operation.
  Items<Handle> left_;  // The operands, inside a reduction or a scan.
  Items<Handle> right_;
};

}  // namespace tile_fuzz
