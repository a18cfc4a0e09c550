// Runs a program on the host, all its threads in step.
//
// It also makes the program well defined: an expression that turns out to have no meaning for some thread is replaced
// by a simpler one, and the program runs again.
#pragma once

#include <map>
#include <numeric>
#include <stdexcept>

#include "numbers.hpp"

namespace fuzz {

class Evaluator {
 public:
  /// What `program` leaves in each buffer. Throws `std::logic_error` if shrinking has made nonsense of it.
  static std::vector<Value> settle(Program& program) {
    while (true) {
      Evaluator evaluator(program);
      Threads all(evaluator.threads_.size());
      std::iota(all.begin(), all.end(), 0);
      evaluator.run(program.body, all);
      if (!evaluator.repaired_) return std::move(evaluator.memory_);
    }
  }

 private:
  using Threads = std::vector<int>;
  using Role = Buffer::Role;

  struct Thread {
    std::map<int, Value> variables;
    Op jump = Op::sequence;
  };

  explicit Evaluator(const Program& program) : program_(program), threads_(program.ctas * program.threads) {
    for (const Buffer& buffer : program.buffers) {
      memory_.push_back(buffer.values);
      if (!buffer.is_parameter()) memory_.back().resize(threads_.size() * buffer_size);
    }
  }

  /// The `lanes` elements of a node's buffer that thread `t` names with its first child.
  Lane* elements(Node& node, int lanes, int t) {
    const Role role = program_.buffers[node.buffer].role;
    const int size = role == Role::shared ? program_.threads : buffer_size;
    Wide index = value(node.children[0], t)[0].integer;
    if (index < 0 || (index + 1) * lanes > size) {
      node.children[0] = constant(i32, 0);
      repaired_ = true;
      index = 0;
    }
    const int owner = role == Role::shared ? t / size : role == Role::output || role == Role::array ? t : 0;
    return &memory_[node.buffer][owner * size + index * lanes];
  }

  Value value(Node& node, int t) {
    try {
      return computed(node, t);
    } catch (const Undefined&) {
      const bool keeps =
          node.op != Op::cast && node.children[0].op != Op::literal && (node.children[0].type.lanes == node.type.lanes);
      node = keeps ? converted(std::move(node.children[0]), node.type) : constant(node.type, 1);
      repaired_ = true;
      return value(node, t);
    }
  }

  /// Child `i` as a `type`.
  Value operand(Node& node, std::size_t i, Type type, int t) {
    if (i >= node.children.size()) return Value(type.lanes);
    Value lanes = value(node.children[i], t);
    for (Lane& lane : lanes) lane = convert(lane, node.children[i].type, type);
    lanes.resize(type.lanes, Lane(lanes[0]));
    return lanes;
  }

  /// Whether a small float meets an integer that may be past its range.
  static bool needs_float(const Node& node) {
    if (!node.operand.is(Kind::real) || !within(node.op, Op::add, Op::hypot) || within(node.op, Op::min, Op::max))
      return false;
    return std::ranges::any_of(node.children, [&](const Node& child) {
      const int digits = child.type->bits - (child.type.is(Kind::signed_int) ? 1 : 0);
      const long double size = child.op == Op::literal ? std::abs(child.number) : std::ldexp(1.0L, digits);
      return child.type.is_integer() && size > largest(node.operand);
    });
  }

  Value computed(Node& node, int t) {
    const Type type = node.type;
    switch (node.op) {
      case Op::constant: return {Value(type.lanes, node.constant)};
      case Op::literal: return {{node.number}};
      case Op::thread: return {{t % program_.threads}};
      case Op::cta: return {{t / program_.threads}};
      case Op::parameter: return {{program_.parameter}};
      case Op::variable: return threads_[t].variables.at(node.variable);
      case Op::current: return current_;
      case Op::load: {
        const Lane* first = elements(node, type.lanes, t);
        return {first, first + type.lanes};
      }
      case Op::gather: {
        Value lanes = value(node.children[0], t);
        for (Lane& lane : lanes) lane = memory_[node.buffer][lane.integer & (buffer_size - 1)];
        return lanes;
      }
      case Op::logical_and:
      case Op::logical_or: {
        Value left = operand(node, 0, type, t);
        const Wide decided = node.op == Op::logical_or ? 1 : 0;
        if (type.lanes == 1 && left[0].integer == decided) return left;
        const Value right = operand(node, 1, type, t);
        for (int l = 0; l < type.lanes; ++l) left[l] = left[l].integer == decided ? left[l] : right[l];
        return left;
      }
      case Op::if_then_else: return operand(node, value(node.children[0], t)[0].integer != 0 ? 1 : 2, type, t);
      case Op::select: {
        const Value mask = operand(node, 0, flag.by(type.lanes), t);
        Value yes = operand(node, 1, type, t);
        const Value no = operand(node, 2, type, t);
        for (int l = 0; l < type.lanes; ++l) yes[l] = mask[l].integer != 0 ? yes[l] : no[l];
        return yes;
      }
      case Op::reinterpret: return reinterpreted(node, t);
      case Op::pack: {
        Value lanes = value(node.children[0], t);
        std::ranges::copy(value(node.children[1], t), std::back_inserter(lanes));
        if (node.number != 0) std::ranges::reverse(lanes);
        return lanes;
      }
      case Op::lane: return {value(node.children[0], t).at(value(node.children[1], t)[0].integer)};
      case Op::ramp: {
        Value lanes = value(node.children[0], t);
        const Lane stride = value(node.children[1], t)[0];
        while (std::ssize(lanes) < type.lanes) lanes.push_back(apply(Op::add, type, lanes.back(), stride, {}));
        apply(Op::mul, type, {type.lanes - 1}, stride, {});
        return lanes;
      }
      default: {
        const bool shifts = within(node.op, Op::shift_left, Op::shift_right);
        const Type in = needs_float(node) ? f32.by(type.lanes) : node.operand;
        Value a = operand(node, 0, in, t);
        const Value b = operand(node, 1, shifts ? node.children[1].type.by(type.lanes) : in, t);
        const Value c = operand(node, 2, in, t);
        for (int l = 0; l < type.lanes; ++l) {
          a[l] = apply(node.op, in, a[l], b[l], c[l]);
          if (type.is(Kind::real)) a[l] = convert(a[l], in, type);
        }
        return a;
      }
    }
  }

  Value reinterpreted(Node& node, int t) {
    const Type from = node.children[0].type;
    std::vector<std::uint8_t> bytes;
    double residue = 0;
    for (const Lane& lane : value(node.children[0], t)) {
      if (lane.slack != 0 || std::isnan(lane.real)) throw Undefined{};
      residue += lane.residue;
      for (int bit = 0; bit < from->bits; bit += 8) bytes.push_back(to_bits(from, lane) >> bit);
    }
    Value lanes;
    for (auto next = bytes.begin(); next != bytes.end();) {
      std::uint64_t bits = 0;
      for (int bit = 0; bit < node.type->bits; bit += 8) bits |= std::uint64_t{*next++} << bit;
      lanes.emplace_back(from_bits(node.type, bits)).residue = residue;
    }
    return lanes;
  }

  Threads those(const Threads& threads, Node& condition, bool wanted) {
    Threads chosen;
    for (const int t : threads) {
      if ((value(condition, t)[0].integer != 0) == wanted) chosen.push_back(t);
    }
    return chosen;
  }

  void run(Node& node, Threads threads) {
    if (node.op == Op::sequence) {
      for (Node& child : node.children) {
        run(child, threads);
        std::erase_if(threads, [&](int t) { return threads_[t].jump != Op::sequence; });
      }
    } else if (node.op == Op::branch) {
      const Threads others = those(threads, node.children[0], false);
      run(node.children[1], those(threads, node.children[0], true));
      if (node.children.size() > 2) run(node.children[2], others);
    } else if (within(node.op, Op::serial, Op::repeat)) {
      loop(node, std::move(threads));
    } else if (within(node.op, Op::shfl_idx, Op::shfl_xor)) {
      std::vector<Value> sent(threads_.size());
      for (const int t : threads) sent[t] = value(node.children[0], t);
      for (const int t : threads) threads_[t].variables[node.variable] = sent[source(node, t)];
    } else {
      for (const int t : threads) run_alone(node, t);
      if (node.op == Op::share) run(node.children[1], threads);
    }
  }

  void loop(Node& node, Threads threads) {
    std::vector<Wide> start(threads_.size());
    std::vector<Wide> stop(threads_.size(), 3);
    std::vector<Wide> step(threads_.size(), node.number);
    for (const int t : node.op == Op::repeat ? Threads{} : threads) {
      start[t] = value(node.children[0], t)[0].integer;
      stop[t] = value(node.children[1], t)[0].integer;
      if (node.op == Op::stepped) step[t] = value(node.children[2], t)[0].integer;
      if (step[t] == 0) throw std::length_error("a loop has lost its step");
      if (node.op == Op::grid) stop[t] = std::max(stop[t], Wide{0}) * std::exchange(start[t], 0);
    }
    for (int trip = 0; !threads.empty(); ++trip) {
      if (trip > 100) throw std::length_error("a loop has lost its bounds");
      const auto index = [&](int t) { return start[t] + trip * step[t]; };
      std::erase_if(threads, [&](int t) { return (stop[t] - index(t)) * step[t] <= 0; });
      if (node.op == Op::repeat) threads = those(threads, node.children[0], true);
      for (const int t : threads) threads_[t].variables[node.variable] = {{index(t)}};
      run(node.children.back(), threads);
      std::erase_if(threads, [&](int t) {
        return threads_[t].jump == Op::return_thread || std::exchange(threads_[t].jump, Op::sequence) == Op::break_loop;
      });
    }
  }

  int source(Node& shuffle, int t) {
    const int given = static_cast<int>(value(shuffle.children[1], t)[0].integer & 31);
    const int width = shuffle.number;
    const int place = t % width;
    switch (shuffle.op) {
      case Op::shfl_idx: return t - place + given % width;
      case Op::shfl_up: return place >= given ? t - given : t;
      case Op::shfl_down: return place + given < width ? t + given : t;
      default: return (t ^ given) / width <= t / width ? t ^ given : t;
    }
  }

  void run_alone(Node& node, int t) {
    auto& variables = threads_[t].variables;
    if (within(node.op, Op::save, Op::local)) {
      variables[node.variable] = value(node.children[0], t);
    } else if (within(node.op, Op::assign, Op::store)) {
      Lane* target = node.op == Op::store ? elements(node, node.type.lanes, t) : variables.at(node.variable).data();
      if (node.op == Op::assign_lane) target = &variables.at(node.variable).at(value(node.children[0], t)[0].integer);
      current_.assign(target, target + node.type.lanes);
      std::ranges::copy(value(node.children.back(), t), target);
    } else if (within(node.op, Op::atomic_add, Op::atomic_cas)) {
      atomic(node, t);
    } else if (node.op == Op::array) {
      std::fill_n(&memory_[node.buffer][t * buffer_size], buffer_size, value(node.children[0], t)[0]);
    } else if (node.op == Op::share) {
      memory_[node.buffer][t] = value(node.children[0], t)[0];
    } else {
      threads_[t].jump = node.op;
    }
  }

  void atomic(Node& node, int t) {
    constexpr std::array combine{Op::add, Op::min, Op::max, Op::bit_and, Op::bit_or, Op::bit_xor};
    Lane& cell = *elements(node, 1, t);
    const Lane old = cell;
    Lane given = value(node.children.back(), t)[0];
    if (given.slack != 0) {
      node.children.back() = constant(node.type, 1);
      repaired_ = true;
      return;
    }
    given.residue = 0;
    if (node.op == Op::atomic_add && node.type.is_integer()) {
      cell = {wrapped(node.type, old.integer + given.integer)};
    } else if (node.op <= Op::atomic_xor) {
      cell = apply(combine.at(static_cast<int>(node.op) - static_cast<int>(Op::atomic_add)), node.type, old, given, {});
    } else if (node.op == Op::atomic_exchange ||
               (node.op == Op::atomic_cas && value(node.children[1], t)[0].integer == old.integer)) {
      cell = given;
    }
    threads_[t].variables[node.variable] = {old};
  }

  const Program& program_;
  std::vector<Thread> threads_;
  std::vector<Value> memory_;
  Value current_;
  bool repaired_ = false;
};

}  // namespace fuzz
