// A fuzzer's program as a kernel, through the public language alone.
#pragma once

#include <functional>
#include <map>
#include <stdexcept>
#include <string>

#include "numbers.hpp"
#include "tirpp/lang.hpp"

namespace fuzz {

namespace tp = tirpp;

inline tp::DataType dtype(Type type) { return tp::DataType::parse(type->name).with_lanes(type.lanes); }

class Tracer {
 public:
  /// Traces more before a statement. It is given the kernel's parameter, and a C++ variable of the kernel's body.
  using Addition = std::function<void(const Node&, const tp::Expr<int>&, int&)>;

  /// The kernel takes the program's parameter, and then those of its buffers that are parameters.
  static tp::ir::PrimFunc trace(const Program& program, const Addition& addition = nullptr) {
    return tp::kernel("fuzzed(n)",
                      [&](const tp::Expr<int>& n) { Tracer(program, n, addition).statement(program.body); });
  }

 private:
  using Expr = tp::Expr<tp::Any>;
  using Role = Buffer::Role;

  Tracer(const Program& program, const tp::Expr<int>& parameter, Addition addition)
      : program_(program),
        addition_(std::move(addition)),
        parameter_(parameter),
        cta_(tp::cta_id(program.ctas)),
        thread_(tp::thread_id(program.threads)) {
    for (int id = 0; id < std::ssize(program.buffers) && program.buffers[id].is_parameter(); ++id) {
      const Buffer& buffer = program.buffers[id];
      const std::string name =
          std::array{"in_", "out_", "total_"}.at(static_cast<int>(buffer.role)) + std::string(buffer.type->name);
      buffers_.emplace(id, tp::arg_buffer(dtype(buffer.type), {buffer.values.size()}, name));
    }
  }

  /// A loop's body may be traced again, and then defines its variables anew.
  template <class Item, class Given>
  static void define(std::map<int, Item>& known, int id, const Given& given) {
    known.erase(id);
    known.try_emplace(id, given);
  }

  tp::Ref<tp::Any> element(const Node& node) {
    const int lanes = node.type.lanes;
    const Expr own = value(node.children[0]) * lanes;
    const bool parted = program_.buffers[node.buffer].role == Role::output;
    const Expr first = parted ? (cta_ * program_.threads + thread_) * buffer_size + own : own;
    return buffers_.at(node.buffer)(lanes == 1 ? first : tp::ramp(first, 1, lanes));
  }

  template <class A, class B>
  static Expr binary(Op op, const A& a, const B& b) {
    switch (op) {
      case Op::add: return a + b;
      case Op::sub: return a - b;
      case Op::mul: return a * b;
      case Op::div: return a / b;
      case Op::min: return tp::min(a, b);
      case Op::max: return tp::max(a, b);
      case Op::mod: return a % b;
      case Op::floordiv: return tp::floordiv(a, b);
      case Op::floormod: return tp::floormod(a, b);
      case Op::ceildiv: return tp::ceildiv(a, b);
      case Op::bit_and: return a & b;
      case Op::bit_or: return a | b;
      case Op::bit_xor: return a ^ b;
      case Op::shift_left: return a << b;
      case Op::shift_right: return a >> b;
      case Op::eq: return a == b;
      case Op::ne: return a != b;
      case Op::lt: return a < b;
      case Op::le: return a <= b;
      case Op::gt: return a > b;
      case Op::ge: return a >= b;
      case Op::fmod: return tp::fmod(a, b);
      case Op::copysign: return tp::copysign(a, b);
      case Op::pow: return tp::pow(a, b);
      case Op::atan2: return tp::atan2(a, b);
      default: return tp::hypot(a, b);
    }
  }

  static Expr unary(const Node& node, const Expr& a) {
#define FUZZ_CASE(name) \
  case Op::name: return tp::name(a);
    switch (node.op) {
      // clang-format off
      FUZZ_EXACT_MATH(FUZZ_CASE) FUZZ_INEXACT_MATH(FUZZ_CASE) FUZZ_CASE(rsqrt) FUZZ_CASE(abs)
      FUZZ_CASE(popcount) FUZZ_CASE(clz) FUZZ_CASE(isnan) FUZZ_CASE(isinf) FUZZ_CASE(isfinite)
      case Op::negate: return -a;
    // clang-format on
    case Op::bit_not: return ~a;
    case Op::logical_not: return !a;
      default : return tp::cast(dtype(node.type), a);
    }
#undef FUZZ_CASE
  }

  static Expr number(const Node& node) {
    const Lane& lane = node.constant;
    if (node.type.is(Kind::real)) return tp::cast(dtype(node.type), lane.real);
    return tp::cast(dtype(node.type), static_cast<std::int64_t>(lane.integer));
  }

  Expr value(const Node& node) {
    Expr result = unchecked(node);
    if (result.dtype() != dtype(node.type))
      throw std::runtime_error("an expression is " + result.dtype().name() + ", not " + dtype(node.type).name());
    return result;
  }

  Expr unchecked(const Node& node) {
    const auto child = [&](int i) { return value(node.children[i]); };
    if (within(node.op, Op::add, Op::hypot)) {
      if (node.children[0].op == Op::literal) return binary(node.op, node.children[0].number, child(1));
      if (node.children[1].op == Op::literal) return binary(node.op, child(0), node.children[1].number);
      return binary(node.op, child(0), child(1));
    }
    switch (node.op) {
      case Op::constant: return number(node);
      case Op::thread: return thread_;
      case Op::cta: return cta_;
      case Op::parameter: return parameter_;
      case Op::variable:
        return locals_.contains(node.variable) ? Expr(locals_.at(node.variable)) : values_.at(node.variable);
      case Op::current: return current_();
      case Op::load: return element(node);
      case Op::gather: return buffers_.at(node.buffer)(child(0) & (buffer_size - 1));
      case Op::fma: return tp::fma(child(0), child(1), child(2));
      case Op::logical_and: return child(0) && child(1);
      case Op::logical_or: return child(0) || child(1);
      case Op::select: return tp::select(child(0), child(1), child(2));
      case Op::if_then_else:
        if (node.number != 0) return tp::if_then_else(child(0), child(1), child(2));
        return tp::if_then_else(child(0), [&] { return child(1); }, [&] { return child(2); });
      case Op::reinterpret: return tp::reinterpret(dtype(node.type), child(0));
      case Op::pack: {
        if (node.number == 0) return tp::pack(child(0), child(1));
        std::vector<int> order;
        for (int lane = node.type.lanes; lane-- > 0;) order.push_back(lane);
        return tp::shuffle({child(0), child(1)}, order);
      }
      case Op::lane: return child(0)[child(1)];
      case Op::ramp: return tp::ramp(child(0), child(1), node.type.lanes);
      default: return unary(node, child(0));
    }
  }

  /// `target()` gives what can be stored to.
  template <class Target>
  void assign(const Node& source, Target target) {
    current_ = [&] { return Expr(target()); };
    const Node& inner = source.op == Op::cast ? source.children[0] : source;
    if (inner.children.size() != 2 || inner.children[0].op != Op::current || inner.children[1].op == Op::literal)
      return void(target() = value(source));
    switch (inner.op) {
      case Op::add: return target() += value(inner.children[1]);
      case Op::sub: return target() -= value(inner.children[1]);
      case Op::mul: return target() *= value(inner.children[1]);
      case Op::bit_xor: return target() ^= value(inner.children[1]);
      default: target() = value(source);
    }
  }

  Expr effect(const Node& node) {
    const Expr last = value(node.children.back());
    switch (node.op) {
      case Op::save: return last;
      case Op::let: return tp::let(last, "v" + std::to_string(names_++));
      case Op::shfl_idx: return tp::shfl_idx(value(node.children[0]), last & 31, {node.number});
      case Op::shfl_up: return tp::shfl_up(value(node.children[0]), last & 31, {node.number});
      case Op::shfl_down: return tp::shfl_down(value(node.children[0]), last & 31, {node.number});
      case Op::shfl_xor: return tp::shfl_xor(value(node.children[0]), last & 31, {node.number});
      case Op::atomic_add: return tp::atomic_add(element(node), last);
      case Op::atomic_min: return tp::atomic_min(element(node), last);
      case Op::atomic_max: return tp::atomic_max(element(node), last);
      case Op::atomic_and: return tp::atomic_and(element(node), last);
      case Op::atomic_or: return tp::atomic_or(element(node), last);
      case Op::atomic_xor: return tp::atomic_xor(element(node), last);
      case Op::atomic_exchange: return tp::atomic_exchange(element(node), last);
      case Op::atomic_load: return tp::atomic_load(element(node));
      default: return tp::atomic_cas(element(node), value(node.children[1]), last);
    }
  }

  template <class Loop, class Step>
  void counted(const Node& node, const Loop& loop, const Step& step) {
    for (const auto index :
         loop(tp::Expr<int>(value(node.children[0])), tp::Expr<int>(value(node.children[1])), step)) {
      define(values_, node.variable, index);
      statement(node.children.back());
    }
  }

  void grid(const Node& node) {
    const tp::Expr<int> width = value(node.children[1]);
    for (const auto [i, j] : tp::grid(tp::Expr<int>(value(node.children[0])), width)) {
      define(values_, node.variable, i * width + j);
      statement(node.children[2]);
    }
  }

  void repeat(const Node& node) {
    auto trips = tp::local(0, "trips");
    tp::while_([&] { return trips < 3 && value(node.children[0]); },
               [&] {
                 define(values_, node.variable, trips++);
                 statement(node.children[1]);
               });
  }

  void allocate(const Node& node) {
    const Expr first = value(node.children[0]);
    const bool shares = node.op == Op::share;
    const tp::AnyBuffer buffer = shares ? tp::alloc_shared(dtype(node.type), {program_.threads})
                                        : tp::alloc_local(dtype(node.type), {buffer_size});
    define(buffers_, node.buffer, buffer);
    if (!shares) {
      for (const auto i : tp::unroll(buffer_size)) buffer(i) = first;
      return;
    }
    buffer(thread_) = first;
    tp::cta_sync();
    statement(node.children[1]);
    tp::cta_sync();
  }

  void statement(const Node& node) {
    if (addition_) addition_(node, parameter_, host_state_);
    switch (node.op) {
      case Op::sequence:
        for (const Node& child : node.children) statement(child);
        return;
      case Op::local: return define(locals_, node.variable, value(node.children[0]));
      case Op::assign: return assign(node.children[0], [&]() -> auto& { return locals_.at(node.variable); });
      case Op::assign_lane:
        return assign(node.children[1], [&] { return locals_.at(node.variable)[value(node.children[0])]; });
      case Op::store: return assign(node.children[1], [&] { return element(node); });
      case Op::array:
      case Op::share: return allocate(node);
      case Op::branch: {
        const auto branch = tp::if_(value(node.children[0]), [&] { statement(node.children[1]); });
        if (node.children.size() > 2) branch.else_([&] { statement(node.children[2]); });
        return;
      }
      case Op::serial: return counted(node, tp::serial, node.number);
      case Op::unroll: return counted(node, tp::unroll, node.number);
      case Op::vectorized: return counted(node, tp::vectorized, node.number);
      case Op::stepped: return counted(node, tp::serial, tp::Expr<int>(value(node.children[2])));
      case Op::grid: return grid(node);
      case Op::repeat: return repeat(node);
      case Op::break_loop: return tp::break_();
      case Op::continue_loop: return tp::continue_();
      case Op::return_thread: return tp::return_();
      default: define(values_, node.variable, effect(node));
    }
  }

  const Program& program_;
  Addition addition_;
  int host_state_ = 0;
  int names_ = 0;
  tp::Expr<int> parameter_;
  tp::Expr<int> cta_;
  tp::Expr<int> thread_;
  std::map<int, tp::AnyBuffer> buffers_;
  std::map<int, Expr> values_;
  std::map<int, tp::Local<tp::Any>> locals_;
  std::function<Expr()> current_;
};

}  // namespace fuzz
