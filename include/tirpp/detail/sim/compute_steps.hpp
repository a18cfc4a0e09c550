// The steps that work on registers alone.
#pragma once

#include <bit>
#include <string>

#include "tirpp/detail/sim/state.hpp"

namespace tirpp::detail::sim {

[[noreturn]] inline void fail_arithmetic(const Active& lanes, const Step& step, int lane, Fault fault) {
  const auto* call = step.node->as<ir::Call>();
  const DataType first = step.arithmetic.dtype;
  const DataType second = call != nullptr ? call->args.back()->dtype.scalar() : first;
  lanes.fail(fault, step, lane,
             concat(describe(fault), ": ", call != nullptr ? row_of(call->op).name : name_of(step.node->kind), " of ",
                    to_string({first, lanes.in(step.a)[lane]}), " and ", to_string({second, lanes.in(step.b)[lane]}),
                    " as ", first.name()));
}

/// A row of operations.hpp, for each lane.
template <class Row>
void compute(Active& lanes, const Step& step) {
  OperationContext context{step.arithmetic.dtype, step.arithmetic.math};
  const Lanes& a = lanes.in(step.a);
  const Lanes& b = lanes.in(step.b);
  const Lanes& c = lanes.in(step.c);
  Lanes& result = lanes.out(step.result);
  lanes.each([&](int lane) {
    const Bits value = Row{}(a[lane], b[lane], c[lane], context);
    if (context.fault) fail_arithmetic(lanes, step, lane, *context.fault);
    result[lane] = value;
  });
}

// Further rows, for what the IR has no operation for.

struct Move {
  Bits operator()(Bits a, Bits /*b*/, Bits /*c*/, OperationContext& /*context*/) const { return a; }
};

struct Choose {
  Bits operator()(Bits condition, Bits yes, Bits no, OperationContext& /*context*/) const {
    return condition != 0 ? yes : no;
  }
};

/// The low bits of `a` as the step's type.
struct Truncate {
  Bits operator()(Bits a, Bits /*b*/, Bits /*c*/, OperationContext& context) const {
    return from_memory(context.dtype, a);
  }
};

/// Whether a loop at `index` has no room for another step below `stop`. The distance is exact in 64 unsigned bits.
struct IsLast {
  Bits operator()(Bits index, Bits stop, Bits step, OperationContext& /*context*/) const {
    return stop - index <= step ? 1 : 0;
  }
};

inline void cast(Active& lanes, const Step& step) {
  const Lanes& a = lanes.in(step.a);
  Lanes& result = lanes.out(step.result);
  const DataType to = step.node->dtype.scalar();
  lanes.each([&](int lane) { result[lane] = convert({step.arithmetic.dtype, a[lane]}, to); });
}

inline void check_assertion(Active& lanes, const Step& step) {
  lanes.each([&](int lane) {
    if (lanes.in(step.a)[lane] != 0) return;
    const std::string& message = step.node->as<ir::AssertStmt>()->message;
    lanes.fail(Fault::assertion, step, lane, concat("an assertion failed", message.empty() ? "" : ": ", message));
  });
}

/// Checks the step `a` of a loop, where `b` says that the loop runs.
inline void check_loop_step(Active& lanes, const Step& step) {
  lanes.each([&](int lane) {
    const Number size(step.arithmetic.dtype, lanes.in(step.a)[lane]);
    if (lanes.in(step.b)[lane] == 0 || (size.dtype.is_signed() ? size.integer() > 0 : size.bits != 0)) return;
    lanes.fail(Fault::assertion, step, lane,
               concat("a loop's step is ", to_string(size), ", but one that is not a constant must be positive"));
  });
}

/// Checks that `a` names one of `target` lanes of a vector.
inline void check_vector_lane(Active& lanes, const Step& step) {
  lanes.each([&](int lane) {
    const Number index(step.arithmetic.dtype, lanes.in(step.a)[lane]);
    if (index.bits < static_cast<Bits>(step.target)) return;
    lanes.fail(Fault::out_of_bounds, step, lane,
               concat("a vector of ", step.target, " lanes has no lane ", to_string(index)));
  });
}

/// Checks that the mask `a`, of the elements of a local that have been written, has those of the mask `b`.
inline void check_written(Active& lanes, const Step& step) {
  lanes.each([&](int lane) {
    const Bits missing = lanes.in(step.b)[lane] & ~lanes.in(step.a)[lane];
    if (missing == 0) return;
    lanes.fail(Fault::uninitialized_read, step, lane,
               concat('\'', step.node->as<ir::BufferLoad>()->buffer->name, "'[", std::countr_zero(missing),
                      "] is read, but nothing has written it"));
  });
}

/// The lane that `lane` reads in a shuffle, as PTX's `shfl.sync` has it.
inline int source_lane(ir::Intrinsic op, int lane, Bits operand, int width) {
  const int given = static_cast<int>(operand % warp_size);
  const int first = lane / width * width;
  if (op == ir::Intrinsic::shfl_idx) return first + given % width;
  if (op == ir::Intrinsic::shfl_up) return lane - given >= first ? lane - given : lane;
  const int source = op == ir::Intrinsic::shfl_down ? lane + given : lane ^ given;
  return source < first + width ? source : lane;
}

/// Moves `b` between lanes by `c`, in groups of `target`. A lane that takes no part gives junk, as on the GPU.
inline void shuffle(Active& lanes, const Step& step) {
  const ir::Intrinsic op = step.node->as<ir::Call>()->op;
  const DataType dtype = step.arithmetic.dtype;
  lanes.each([&](int lane) {
    const int source = source_lane(op, lane, lanes.in(step.c)[lane], step.target);
    const bool takes_part = (((lanes.mask & lanes.in(step.a)[lane]) >> source) & 1) != 0;
    lanes.out(step.result)[lane] =
        takes_part ? lanes.in(step.b)[source] : from_memory(dtype, dtype.is_bool() ? 1 : junk);
  });
}

/// Gives each lane those lanes of its mask `a` in which `b` holds.
inline void ballot(Active& lanes, const Step& step) {
  Bits votes = 0;
  lanes.each([&](int lane) { votes |= Bits{lanes.in(step.b)[lane] != 0} << lane; });
  lanes.each([&](int lane) { lanes.out(step.result)[lane] = votes & lanes.in(step.a)[lane]; });
}

}  // namespace tirpp::detail::sim
