// How matrices are spread over a warp's registers, for mma, wmma and wgmma.
#pragma once
#include "decoder.hpp"

namespace ptxrun {

struct Cell {
  int row, column;
};

// Element `i` of a lane's fragment. `perRegister` consecutive k values share a register.
inline Cell cellOfA(int lane, int i, int perRegister, int rows) {
  int r = i / perRegister, halves = rows / 8;
  return {lane / 4 + 8 * (r % halves), (lane % 4 + 4 * (r / halves)) * perRegister + i % perRegister};
}
inline Cell cellOfB(int lane, int i, int perRegister) {
  return {(lane % 4 + 4 * (i / perRegister)) * perRegister + i % perRegister, lane / 4};
}
inline Cell cellOfC(int lane, int i) { return {lane / 4 + 8 * (i / 2 % 2), 8 * (i / 4) + 2 * (lane % 4) + i % 2}; }

inline int elementsPerRegister(Type t) { return std::max(1, 32 / bitsOf(t)); }

// The value of the element in the low bits of `bits`.
inline double elementValue(Type t, u64 bits) {
  return isFloat(t) ? decodeFloat(t, bits) : double(s64(extend(t, bits)));
}

inline u64 accumulatorBits(Type t, double value, bool saturating) {
  if (t == F32 && value == value) return std::bit_cast<u32>(float(value));
  if (isFloat(t)) return encodeFloat(t, value);
  return u32(saturating ? std::clamp<s64>(value, INT32_MIN, INT32_MAX) : s64(value));
}

// A matrix operand of mma or wmma.
struct Fragment {
  struct Layout {
    char role;  // 'a', 'b' or 'c' for mma; 'w' for wmma, whose layout is unspecified
    int rows, columns, copies = 1;
  };
  Type type;
  Layout layout;
  const u16* cells;  // row-major positions, by element and then by lane
  std::vector<Operand> registers;

  Fragment(Decoder&, Type, Layout, Access);  // takes the next operand

  // Calls f(register, lane, shift, position) for every element.
  template <class F>
  void forEach(F f) const {
    const u16* cell = cells;
    for (Operand r : registers)
      for (int shift = 0; shift < 32; shift += bitsOf(type))
        for (int l = 0; l < 32; ++l) f(r, l, shift, *cell++);
  }
};

// d = a * b + c. Products are summed in double and rounded once.
void emitMultiply(Decoder&, Fragment d, Fragment a, Fragment b, Fragment c, bool saturating);

}  // namespace ptxrun
