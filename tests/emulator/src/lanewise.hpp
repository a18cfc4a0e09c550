// Emits an instruction from a function of one lane's values. The function's signature gives the operands:
//   lanewise(d, [](u32 a, bool p) -> u32 { ... })    decodes    op d, a, p;
#pragma once
#include "decoder.hpp"

namespace ptxrun {

template <class T>
constexpr Type kTypeOf = std::is_same_v<T, bool>     ? Pred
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
  bool operator[](u32 l) const { return bits >> l & 1; }
};

template <class T>
inline void commit(Warp& w, Operand dst, const T* values) {
  T* out = w.lanes<T>(dst);
  if (w.mask == kAllLanes)
    std::memcpy(out, values, 32 * sizeof(T));
  else
    for (int l : Lanes{w.mask}) out[l] = values[l];
}

template <bool Vectorize, class R, class F, class... S>
inline void applyToLanes(Warp& w, Operand dst, F f, S... sources) {
  if constexpr (Vectorize) {  // all 32 lanes, active or not
    Stored<R> results[32];
    for (u32 l = 0; l < 32; ++l) results[l] = f(sources[l]...);
    commit(w, dst, results);
  } else {
    for (int l : Lanes{w.mask}) w.lanes<Stored<R>>(dst)[l] = f(sources[l]...);
  }
}

template <bool Vectorize, class F, class R, class... A, size_t... I>
void emitLanewise(Decoder& d, F f, R (F::*)(A...) const, std::index_sequence<I...>) {
  Operand dst = d.dst(kTypeOf<R>);
  std::array<Operand, sizeof...(A)> src{d.src(kTypeOf<A>)...};
  d.emit([=](Warp& w) { applyToLanes<Vectorize, R>(w, dst, f, Source<A>(w, src[I])...); });
}

template <class F, class R, class... A>
std::index_sequence_for<A...> operandIndices(R (F::*)(A...) const);

// For cheap functions that the compiler can vectorise.
template <class F>
void lanewise(Decoder& d, F f) {
  emitLanewise<true>(d, f, &F::operator(), decltype(operandIndices(&F::operator())){});
}

// For everything else: visits active lanes only.
template <class F>
void eachLane(Decoder& d, F f) {
  emitLanewise<false>(d, f, &F::operator(), decltype(operandIndices(&F::operator())){});
}

// Calls f(T{}) with the unsigned C++ type of the same width as `t`.
template <class F>
void withWidth(Decoder& d, Type t, F f) {
  if (bitsOf(t) == 16)
    f(u16{});
  else if (bitsOf(t) == 32)
    f(u32{});
  else if (bitsOf(t) == 64)
    f(u64{});
  else
    d.refuse("unsupported type");
}

// Calls f(T{}) with the C++ type for integer or bit type `t`.
template <class F>
void withInteger(Decoder& d, Type t, F f) {
  withWidth(d, t, [&]<class T>(T) { isSigned(t) ? f(std::make_signed_t<T>{}) : f(T{}); });
}

// add, mul, min and so on, for floating-point types (ops_float.cpp, ops_half.cpp).
void decodeFloatArithmetic(Decoder&);
void decodeHalfArithmetic(Decoder&);

// Takes .rn, .rz, .rm or .rp. Returns false if there is none.
inline bool takeRounding(Decoder& d, Round& round) {
  int index = d.pick({"rn", "rz", "rm", "rp"});
  round = Round(std::max(index, 0));
  return index >= 0;
}

}  // namespace ptxrun
