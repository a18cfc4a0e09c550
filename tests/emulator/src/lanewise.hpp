// Emits an instruction from a function of one lane's values. The function's signature gives the operands:
//   lanewise(d, [](u32 a, bool p) -> u32 { ... })    decodes    op d, a, p;
#pragma once
#include "decoder.hpp"

namespace ptxrun {

template <class T>
constexpr Type type_of = std::is_same_v<T, bool>     ? Pred
                         : std::is_same_v<T, float>  ? F32
                         : std::is_same_v<T, double> ? F64
                         : sizeof(T) == 8            ? B64
                         : sizeof(T) == 4            ? B32
                                                     : B16;

template <class T>
using Stored = std::conditional_t<(sizeof(T) < 4), u32, T>;

template <class T>
struct Source {
  const Stored<T>* lanes;
  Source(const Warp& w, Operand o) : lanes(w.lanes<Stored<T>>(o)) {}
  T operator[](u32 l) const { return T(lanes[l]); }
};
template <>
struct Source<bool> {
  u32 bits;
  Source(const Warp& w, Operand o) : bits(w.predicate(o)) {}
  bool operator[](u32 l) const { return (bits >> l & 1) != 0; }
};

template <class T>
inline void commit(Warp& w, Operand dst, const T* values) {
  T* out = w.lanes<T>(dst);
  if (w.mask == all_lanes)
    std::memcpy(out, values, 32 * sizeof(T));
  else
    for (int l : Lanes{w.mask}) out[l] = values[l];
}

template <bool Vectorize, class R, class F, class... S>
inline void apply_to_lanes(Warp& w, Operand dst, F f, S... sources) {
  if constexpr (Vectorize) {  // all 32 lanes, active or not
    std::array<Stored<R>, 32> results;
    for (u32 l = 0; l < 32; ++l) results[l] = f(sources[l]...);
    commit(w, dst, results.data());
  } else {
    for (int l : Lanes{w.mask}) w.lanes<Stored<R>>(dst)[l] = f(sources[l]...);
  }
}

template <bool Vectorize, class F, class R, class... A, size_t... I>
void emit_lanewise(Decoder& d, F f, R (F::* /*unused*/)(A...) const, std::index_sequence<I...> /*unused*/) {
  Operand dst = d.dst(type_of<R>);
  std::array<Operand, sizeof...(A)> src{d.src(type_of<A>)...};
  d.emit([=](Warp& w) { apply_to_lanes<Vectorize, R>(w, dst, f, Source<A>(w, src[I])...); });
}

template <class F, class R, class... A>
std::index_sequence_for<A...> operand_indices(R (F::*)(A...) const);

// For cheap functions that the compiler can vectorise.
template <class F>
void lanewise(Decoder& d, F f) {
  emit_lanewise<true>(d, f, &F::operator(), decltype(operand_indices(&F::operator())){});
}

// For everything else: visits active lanes only.
template <class F>
void each_lane(Decoder& d, F f) {
  emit_lanewise<false>(d, f, &F::operator(), decltype(operand_indices(&F::operator())){});
}

// Calls f(T{}) with the unsigned C++ type of the same width as `t`.
template <class F>
void with_width(Decoder& d, Type t, F f) {
  if (bits_of(t) == 16)
    f(u16{});
  else if (bits_of(t) == 32)
    f(u32{});
  else if (bits_of(t) == 64)
    f(u64{});
  else
    d.refuse("unsupported type");
}

// Calls f(T{}) with the C++ type for integer or bit type `t`.
template <class F>
void with_integer(Decoder& d, Type t, F f) {
  with_width(d, t, [&]<class T>(T) { is_signed(t) ? f(std::make_signed_t<T>{}) : f(T{}); });
}

// add, mul, min and so on, for floating-point types (ops_float.cpp, ops_half.cpp).
void decode_float_arithmetic(Decoder& d);
void decode_half_arithmetic(Decoder& d);

// Takes .rn, .rz, .rm or .rp. Returns false if there is none.
inline bool take_rounding(Decoder& d, Round& round) {
  int index = d.pick({"rn", "rz", "rm", "rp"});
  round = Round(std::max(index, 0));
  return index >= 0;
}

}  // namespace ptxrun
