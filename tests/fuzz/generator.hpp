// Writes a random program from a seed. It has no race, and the evaluator takes out what has no meaning.
//
// Braced lists are evaluated from left to right, so a seed gives the same program under every compiler.
#pragma once

#include <random>

#include "numbers.hpp"

namespace fuzz {

class Generator {
 public:
  explicit Generator(unsigned seed) : random_(seed) {}

  Program run() && {
    program_.ctas = 1 + below(2);
    program_.threads = 32 << below(2);
    program_.parameter = below(5);
    palette_ = {flag, i32};
    while (palette_.size() < 5) {
      const Type type{below(scalars.size())};
      if (std::ranges::count(palette_, type) == 0) palette_.push_back(type);
    }
    for (const Type type : palette_) {
      add_parameter(Role::input, type, buffer_size);
      add_parameter(Role::output, type, buffer_size * program_.ctas * program_.threads);
      if (type->bits >= 32) add_parameter(Role::total, type, buffer_size);
    }
    // No thread returns before the last shuffle or barrier.
    for (int left = 10; left > 0; --left)
      program_.body.children.push_back(statement({.together = left > 2, .may_return = left <= 2}, 2));
    keep_results(program_.body, 0);
    return std::move(program_);
  }

 private:
  using Role = Buffer::Role;

  struct Variable {
    int id;
    Type type;
    bool is_local = false;
  };

  struct Place {
    bool together = false;  ///< All threads are here at once.
    bool may_return = false;
    bool may_jump = false;
  };

  int below(std::size_t count) { return static_cast<int>(random_() % count); }
  bool one_in(int count) { return below(count) == 0; }
  template <class T>
  T any(const std::vector<T>& choices) {
    return choices[below(choices.size())];
  }
  Op any(Op first, Op last) {
    return static_cast<Op>(static_cast<int>(first) + below(1 + static_cast<int>(last) - static_cast<int>(first)));
  }
  int any_width() { return any<int>({2, 4, 4, 8, 3}); }
  Type any_type() { return any(palette_); }
  Type any_value_type() {
    const Type type = one_in(4) ? i32 : any_type();
    return one_in(4) ? type.by(any_width()) : type;
  }

  Lane any_lane(Type type, bool wild) {
    if (type.is(Kind::boolean)) return {below(2)};
    if (!wild)
      return type.is_integer() ? Lane{wrapped(type, below(41) - 20)} : Lane{0, rounded(type, (below(81) - 40) / 4.0)};
    if (one_in(2)) return from_bits(type, random_());
    if (type.is_integer()) {
      const Wide power = Wide{1} << (one_in(2) ? type->bits - 1 : below(type->bits + 1));
      return {wrapped(type, power + below(3) - 1)};
    }
    const auto edge = any<long double>({0, 1, 0.1L, 2.5, 255.5, 0x1p31, HUGE_VALL, NAN, largest(type), ulp(type, 0)});
    return {.real = rounded(type, one_in(2) ? edge : -edge)};
  }

  void add_parameter(Role role, Type type, int size) {
    Buffer buffer{role, type};
    const bool wild = one_in(3) && role != Role::total;
    while (std::ssize(buffer.values) < size) buffer.values.push_back(any_lane(type, wild));
    visible_.push_back(std::ssize(program_.buffers));
    program_.buffers.push_back(std::move(buffer));
  }

  /// A buffer of that scalar type, or -1.
  int any_buffer(Type type, std::initializer_list<Role> roles) {
    std::vector<int> fitting;
    for (const int id : visible_) {
      const Buffer& buffer = program_.buffers[id];
      if (buffer.type.scalar == type.scalar && std::ranges::count(roles, buffer.role) > 0) fitting.push_back(id);
    }
    return fitting.empty() ? -1 : any(fitting);
  }

  static Node literal(int value) { return {.op = Op::literal, .type = i32, .number = value}; }
  static Node read(const Variable& variable) { return {Op::variable, variable.type, {}, variable.id}; }
  static Node with_int(Op op, Node left, int right) {
    return {.op = op, .type = i32, .children = {std::move(left), literal(right)}, .operand = i32};
  }

  /// From 0 to below `count`.
  Node index(int count, int depth) {
    if (const auto given = loop_index_; given && !one_in(12)) return read(*given);
    if (one_in(3)) return constant(i32, below(count));
    Node free = expression(i32, depth);
    if (one_in(3)) return with_int(Op::min, with_int(Op::max, std::move(free), 0), count - 1);
    return one_in(2) ? with_int(Op::bit_and, std::move(free), count - 1)
                     : with_int(Op::floormod, std::move(free), count);
  }

  Node lane_index(int lanes) {
    return one_in(3) ? with_int(Op::floormod, leaf(i32), lanes) : constant(i32, below(lanes));
  }

  Node leaf(Type type) {
    std::vector<Variable> fitting;
    std::ranges::copy_if(variables_, std::back_inserter(fitting), [&](const Variable& v) { return v.type == type; });
    if (!fitting.empty() && !one_in(3)) return read(any(fitting));
    if (type.is_integer() && one_in(2))
      return converted({any<Op>({Op::thread, Op::thread, Op::thread, Op::cta, Op::parameter}), i32}, type);
    if (!one_in(4)) return load(type, 0);
    Lane number = any_lane(type, one_in(3));
    // It is written as a cast, which to an fp8 type saturates.
    if (type.is(Kind::real)) number.real = rounded(type, number.real);
    return {.op = Op::constant, .type = type, .constant = number};
  }

  Node load(Type type, int depth) {
    const int input = any_buffer(type, {Role::input});
    if (input < 0) return converted(load(any_type().by(type.lanes), depth), type);
    if (type.lanes > 1 && depth > 0 && one_in(3))
      return {Op::gather, type, {expression(i32.by(type.lanes), depth)}, -1, input};
    const int buffer = any_buffer(type, {Role::input, Role::output, Role::array, Role::shared});
    const int size = program_.buffers[buffer].role == Role::shared ? program_.threads : buffer_size;
    return {Op::load, type, {index(size / type.lanes, depth)}, -1, buffer};
  }

  /// Something that `left` already has, so that the simplifier finds terms to cancel.
  Node part_of(const Node& left, Type type) {
    const Node* part = &left;
    while (!part->children.empty() && !one_in(3)) part = &part->children[below(part->children.size())];
    return part->op != Op::literal && part->type == type ? *part : left;
  }

  Node binary(Op op, Node left, int depth) {
    const Type type = left.type;
    const bool shifts = within(op, Op::shift_left, Op::shift_right);
    const bool chooses = within(op, Op::min, Op::max);
    Node node{.op = op, .operand = promoted(type)};
    Node right;
    if (type.is(Kind::real) && !chooses && op < Op::fmod && one_in(12)) {
      right = literal(100'000);  // No f16 or fp8 holds it.
    } else if (op < Op::fmod && one_in(3)) {
      right = literal(one_in(2) ? 1 << below(6) : below(13) - (type.is(Kind::unsigned_int) ? 0 : 3));
    } else if (shifts) {
      right = with_int(Op::bit_and, expression(i32, depth), node.operand->bits - 1);
    } else {
      Type other = (one_in(4) ? any_type() : type).by(one_in(5) ? 1 : type.lanes);
      if (!common(type, other) || (other.is(Kind::real) && within(op, Op::mod, Op::bit_xor))) other = type;
      right = one_in(4) ? part_of(left, type) : expression(other, depth);
      node.operand = chooses && right.type.scalar == type.scalar ? type : common(type, right.type).value_or(type);
    }
    node.type = within(op, Op::eq, Op::ge) ? flag.by(type.lanes) : node.operand;
    node.children = {std::move(left), std::move(right)};
    if (!shifts && node.children[0].op != Op::current && one_in(4)) std::swap(node.children[0], node.children[1]);
    return node;
  }

  Node unary(Op op, Type type, int depth) {
    const Type operand = within(op, Op::negate, Op::bit_not) ? promoted(type) : type;
    const Type result = within(op, Op::logical_not, Op::isfinite) ? flag.by(type.lanes) : operand;
    return {.op = op, .type = result, .children = {expression(type, depth)}, .operand = operand};
  }

  Node arithmetic(Type type, int depth) {
    const auto two = [&](Op op) { return binary(op, expression(type, depth), depth); };
    if (type.is(Kind::boolean)) {
      const Type tested = (one_in(2) ? i32 : any_type()).by(type.lanes);
      if (one_in(3))
        return {any(Op::logical_and, Op::logical_or), type, {expression(type, depth), expression(type, depth)}};
      if (one_in(6))
        return tested.is(Kind::real) ? unary(any(Op::isnan, Op::isfinite), tested, depth)
                                     : unary(Op::logical_not, tested, depth);
      const Op op = any(Op::eq, Op::ge);
      return binary(op, expression(tested, depth), depth);
    }
    if (one_in(2)) return two(any(Op::add, one_in(2) ? Op::mul : Op::max));
    if (type.is_integer())
      return one_in(5) ? unary(any(Op::negate, Op::clz), type, depth) : two(any(Op::mod, Op::shift_right));
    switch (below(8)) {
      case 0: return two(any(Op::fmod, one_in(4) ? Op::hypot : Op::copysign));
      case 1: return unary(any(Op::exp, Op::rsqrt), type, depth);
      case 2:
      case 3: return unary(any(Op::negate, Op::abs), type, depth);
      case 4:
      case 5: return unary(any(Op::sqrt, Op::fabs), type, depth);
      default:
        return {.op = Op::fma,
                .type = type,
                .children = {expression(type, depth), expression(type, depth), expression(type, depth)},
                .operand = type};
    }
  }

  Node rearranged(Type type, int depth) {
    const Type source = any_type();
    const int lanes = type->bits * type.lanes / source->bits;
    if (one_in(3) && !type.is(Kind::boolean) && !source.is(Kind::boolean) && lanes <= 8 &&
        lanes * source->bits == type->bits * type.lanes) {
      return {Op::reinterpret, type, {expression(source.by(lanes), depth)}};
    }
    if (type.lanes == 1) {
      const int width = any_width();
      return {Op::lane, type, {expression(type.by(width), depth), lane_index(width)}};
    }
    if (type.is_integer() && one_in(2)) {
      const Type counted = promoted(type.by(1));
      return {Op::ramp,
              counted.by(type.lanes),
              {expression(counted, depth), one_in(2) ? constant(counted, 1) : leaf(counted)}};
    }
    if (one_in(3)) return expression(type.by(1), depth);
    const int first = 1 + below(type.lanes - 1);
    return {.op = Op::pack,
            .type = type,
            .children = {expression(type.by(first), depth), expression(type.by(type.lanes - first), depth)},
            .number = below(2)};
  }

  /// Index arithmetic, whose bounds and divisors the simplifier knows.
  Node affine(int depth) {
    if (depth-- <= 0)
      return one_in(2) ? leaf(i32) : Node{any<Op>({Op::thread, Op::thread, Op::cta, Op::parameter}), i32};
    const Op op = any<Op>(
        {Op::add, Op::add, Op::sub, Op::mul, Op::mul, any(Op::div, Op::ceildiv), any(Op::div, Op::shift_right)});
    Node node = with_int(op, affine(depth), 0);
    const bool sums = op <= Op::sub || within(op, Op::min, Op::max);
    node.children[1] = !sums || one_in(3) ? literal(any<int>({1, 2, 2, 3, 4, 4, 8, 16, 31, 32, 64, -1, -4}))
                       : one_in(3)        ? part_of(node.children[0], i32)
                                          : affine(depth);
    return node;
  }

  Node expression(Type type, int depth) {
    if (depth-- <= 0 || one_in(8)) return leaf(type);
    if (type == i32 && one_in(4)) return affine(1 + below(4));
    switch (below(12)) {
      case 0: return converted(expression(any_type().by(type.lanes), depth), type);
      case 1: return converted(rearranged(type, depth), type);
      case 2: return load(type, depth);
      case 3: {
        const Op op = any(Op::select, Op::if_then_else);
        const Type mask = flag.by(op == Op::select && one_in(2) ? type.lanes : 1);
        return {.op = op,
                .type = type,
                .children = {expression(mask, depth), expression(type, depth), expression(type, depth)},
                .number = below(2)};
      }
      default: return converted(arithmetic(type, depth), type);
    }
  }

  /// What is stored: now and then in the form of `+=` and its kin.
  Node stored(Type type) {
    if (type.is(Kind::boolean) || !one_in(3)) return expression(type, 3);
    const Op op = type.is_integer() && one_in(4) ? Op::bit_xor : any(Op::add, Op::mul);
    return converted(binary(op, {Op::current, type}, 2), type);
  }

  Node store(Node value, bool anywhere) {
    const Type type = value.type;
    const int buffer = anywhere ? any_buffer(type, {Role::output, Role::array}) : any_buffer(type, {Role::output});
    return {Op::store, type, {index(buffer_size / type.lanes, 1), std::move(value)}, -1, buffer};
  }

  Node define(Node node) {
    node.variable = next_variable_++;
    variables_.push_back({node.variable, node.type, node.op == Op::local});
    return node;
  }

  /// Stores the variables from the `first` on, and ends their scope.
  void keep_results(Node& sequence, std::size_t first) {
    for (std::size_t i = first; i < variables_.size(); ++i)
      sequence.children.push_back(store(read(variables_[i]), false));
    variables_.resize(first);
  }

  Node body(Place place, int depth) {
    const std::size_t variables = variables_.size();
    const std::size_t buffers = visible_.size();
    Node sequence;
    for (int left = below(3); left > 0; --left) sequence.children.push_back(statement(place, depth));
    sequence.children.push_back(store(stored(any_value_type()), true));
    keep_results(sequence, variables);
    visible_.resize(buffers);
    return sequence;
  }

  Node loop(Place place, int depth) {
    Node node{.op = any(Op::serial, Op::repeat), .type = i32, .number = 1};
    const bool uniform = node.op == Op::vectorized || (node.op != Op::repeat && one_in(2));
    if (node.op == Op::repeat) {
      node.children = {expression(flag, 2)};
    } else if (node.op == Op::vectorized) {
      node.children = {constant(i32, one_in(4) ? 1 : 0), constant(i32, any<int>({4, 8, 7, 16}))};
    } else if (node.op != Op::serial && node.op != Op::unroll) {
      const auto below_five = [&] {
        return uniform ? with_int(Op::mod, with_int(Op::add, {Op::parameter, i32}, below(5)), 5)
                       : with_int(Op::floormod, expression(i32, 2), 5);
      };
      node.children = {below_five(), below_five()};
      // An odd number, of either sign.
      if (node.op == Op::stepped) node.children.push_back(with_int(Op::sub, with_int(Op::mul, below_five(), 2), 5));
    } else {
      node.number = any<int>({1, 1, 2, -1});
      node.children = {constant(i32, below(3) - 1), !uniform    ? with_int(Op::floormod, expression(i32, 2), 5)
                                                    : one_in(2) ? Node{Op::parameter, i32}
                                                                : constant(i32, below(5))};
      if (node.number < 0) std::swap(node.children[0], node.children[1]);
    }
    node = define(std::move(node));
    if (node.op == Op::vectorized) {
      loop_index_ = variables_.back();
      Node inner{Op::sequence, {}, {store(stored(any_type()), true)}};
      if (one_in(3)) inner = {Op::sequence, {}, {{Op::branch, {}, {expression(flag, 2), inner}}}};
      node.children.push_back(std::move(inner));
      loop_index_.reset();
    } else {
      const bool together = place.together && uniform && one_in(2);
      node.children.push_back(body({together, place.may_return, !together}, depth));
    }
    variables_.pop_back();
    return node;
  }

  Node allocation(Role role, Place place, int depth) {
    const Type type = any_type();
    Node node{role == Role::array ? Op::array : Op::share, type, {expression(type, 2)}};
    node.buffer = std::ssize(program_.buffers);
    program_.buffers.push_back({role, type});
    visible_.push_back(node.buffer);
    if (role == Role::array) return node;
    node.children.push_back(body(place, depth));
    node.children.back().children.push_back(
        store({Op::load, type, {index(program_.threads, 2)}, -1, node.buffer}, false));
    visible_.pop_back();
    return node;
  }

  Node atomic() {
    Type type = any_type();
    if (type->bits < 32) type = i32;
    if (type.is_integer() && one_in(2)) {
      Node node{any(Op::atomic_add, Op::atomic_cas), type, {index(buffer_size, 1), expression(type, 2)}};
      node.buffer = any_buffer(type, {Role::output});
      if (node.op == Op::atomic_cas) node.children.push_back(expression(type, 1));
      return define(std::move(node));
    }
    const Op op = any(Op::atomic_add, type.is_integer() ? Op::atomic_xor : Op::atomic_max);
    const int cell = static_cast<int>(op) - static_cast<int>(Op::atomic_add);
    // Small integers add exactly, in any order.
    const bool sums_floats = op == Op::atomic_add && !type.is_integer();
    return {op,
            type,
            {with_int(Op::add, with_int(Op::bit_and, leaf(i32), 1), 2 * cell),
             sums_floats ? converted(with_int(Op::bit_and, expression(i32, 2), 7), type) : expression(type, 2)},
            -1,
            any_buffer(type, {Role::total})};
  }

  Node assignment() {
    std::vector<Variable> locals;
    std::ranges::copy_if(variables_, std::back_inserter(locals), &Variable::is_local);
    if (locals.empty()) {
      const Type type = any_value_type();
      return define({Op::local, type, {expression(type, 2)}});
    }
    const auto [id, type, is_local] = any(locals);
    if (type.lanes > 1 && one_in(2))
      return {Op::assign_lane, type.by(1), {lane_index(type.lanes), stored(type.by(1))}, id};
    return {Op::assign, type, {stored(type)}, id};
  }

  Node statement(Place place, int depth) {
    const Type type = any_value_type();
    const int choice = below(depth-- > 0 ? 16 : 11);
    if (choice < 2) return define({any(Op::save, Op::local), type, {expression(type, 3)}});
    if (choice == 2) return define({Op::save, type, {load(type, 1)}});
    if (choice < 6) return assignment();
    if (choice == 6) return one_in(2) ? atomic() : allocation(Role::array, place, depth);
    if (choice == 7 && place.together) {
      return define({.op = any(Op::shfl_idx, Op::shfl_xor),
                     .type = type,
                     .children = {expression(type, 2), index(32, 1)},
                     .number = 32 >> below(4)});
    }
    if (choice <= 8 && (place.may_jump || place.may_return)) {
      const Op jump = any(place.may_jump ? Op::break_loop : Op::return_thread,
                          place.may_return ? Op::return_thread : Op::continue_loop);
      return {Op::branch, {}, {expression(flag, 2), {Op::sequence, {}, {{jump}}}}};
    }
    if (choice < 11) return store(stored(type), true);
    if (choice == 11 && place.together) return allocation(Role::shared, place, depth);
    if (choice >= 14 || one_in(4)) return loop(place, depth);
    place.together = false;
    Node branch{Op::branch, {}, {expression(flag, 3), body(place, depth)}};
    if (one_in(2)) branch.children.push_back(body(place, depth));
    return branch;
  }

  std::mt19937_64 random_;
  Program program_;
  std::vector<Type> palette_;
  std::vector<Variable> variables_;
  std::vector<int> visible_;            // Buffers.
  std::optional<Variable> loop_index_;  // Of a vectorized loop, which most of its accesses use.
  int next_variable_ = 0;
};

}  // namespace fuzz
