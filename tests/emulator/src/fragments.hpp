// How matrices are spread over a warp's registers, for mma, wmma and wgmma.
#pragma once
#include "decoder.hpp"

namespace ptxrun {

struct Cell {
  int row, column;
};

// Element `i` of a lane's fragment. `per_register` consecutive k values share a register.
inline Cell cell_of_a(int lane, int i, int per_register, int rows) {
  int r = i / per_register, halves = rows / 8;
  return {lane / 4 + 8 * (r % halves), (lane % 4 + 4 * (r / halves)) * per_register + i % per_register};
}
inline Cell cell_of_b(int lane, int i, int per_register) {
  return {(lane % 4 + 4 * (i / per_register)) * per_register + i % per_register, lane / 4};
}
inline Cell cell_of_c(int lane, int i) { return {lane / 4 + 8 * (i / 2 % 2), 8 * (i / 4) + 2 * (lane % 4) + i % 2}; }

inline int elements_per_register(Type t) { return std::max(1, 32 / bits_of(t)); }

// The value of the element in the low bits of `bits`.
inline double element_value(Type t, u64 bits) {
  return is_float(t) ? decode_float(t, bits) : double(s64(extend(t, bits)));
}

inline u64 accumulator_bits(Type t, double value, bool saturating) {
  if (t == F32 && value == value) return std::bit_cast<u32>(float(value));
  if (is_float(t)) return encode_float(t, value);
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

  Fragment(Decoder& d, Type t, Layout shape, Access access);  // takes the next operand

  // Calls f(register, lane, shift, position) for every element.
  template <class F>
  void for_each(F f) const {
    const u16* cell = cells;
    for (Operand r : registers)
      for (int shift = 0; shift < 32; shift += bits_of(type))
        for (int l = 0; l < 32; ++l) f(r, l, shift, *cell++);
  }
};

// out = a * b + c. Products are summed in double and rounded once.
void emit_multiply(Decoder& d, Fragment out, Fragment a, Fragment b, Fragment c, bool saturating);

}  // namespace ptxrun
