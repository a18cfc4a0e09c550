// mma.sync, ldmatrix, stmatrix and movmatrix.
#include "fragments.hpp"

namespace ptxrun {
namespace {

void multiply(Decoder& d) {
  d.choose({"sync"}), d.choose({"aligned"}), d.choose({"row"}), d.choose({"col"});
  std::array<int, 3> shape = d.shape();
  int m = shape[0], n = shape[1], k = shape[2];
  Type td = d.type({F16, F32, F64, S32}), ta = d.type({F16, BF16, TF32, F64, E4M3, E5M2, U8, S8, U4, S4}),
       tb = d.type(), tc = d.type({td});
  bool small = bits_of(ta) <= 8;
  d.require(tb == ta || (small && bits_of(tb) == bits_of(ta) && is_float(tb) == is_float(ta) && tb != B8),
            "A and B have incompatible types");
  d.require(!is_float(ta) ? td == S32
            : ta == F64   ? td == F64
                          : td == F32 || (td == F16 && (ta == F16 || small)),
            "unsupported accumulator type");
  int steps = k / (4 * elements_per_register(ta));  // registers of B
  bool known = m == 8 ? steps == 1 && (ta == F64 || !is_float(ta))
                      : m == 16 && (steps == 1 || steps == 2 || (steps == 4 && ta == F64));
  d.require(known && n == 8 && k == steps * 4 * elements_per_register(ta), "unsupported shape");
  bool on_turing = ta == F16 ? k == 8 : m == 8 && !is_float(ta);
  d.needs_target(ta == F64 && m == 16 ? 90 : small && is_float(ta) ? 89 : on_turing ? 75 : 80);
  bool saturating = td == S32 && d.has("satfinite");
  if (ta == F64) d.has("rn");
  Fragment out(d, td, {'c', m, n}, Write), a(d, ta, {'a', m, k}, Read), b(d, tb, {'b', k, n}, Read),
      c(d, tc, {'c', m, n}, Read);
  emit_multiply(d, out, a, b, c, saturating);
}

// Lanes 8i to 8i+7 give the row addresses of matrix i. Lane l holds row l/4, columns 2(l%4) and 2(l%4)+1.
void move_matrices(Decoder& d) {
  bool store = d.opcode == "stmatrix";
  d.needs_target(store ? 90 : 75);
  d.choose({"sync"}), d.choose({"aligned"}), d.choose({"m8n8"}), d.type({B16});
  int count = 1 << d.choose({"x1", "x2", "x4"});
  bool transposed = d.has("trans");
  Space space = d.space();
  d.require(space == Space::Shared || space == Space::Generic, "unsupported state space");
  std::vector<Operand> registers;
  if (!store) registers = d.dsts(B32, count);
  Address a = d.address(space);
  if (store) registers = d.srcs(B32, count);
  d.emit([=](Warp& w) {
    if (!w.converge_full_warp()) return;
    std::array<u8*, 32> rows;
    if (space == Space::Generic) w.resolve_shared(space, w.address(a, 0), 16, 16, 0);
    w.resolve_lanes(a, low_bits(8 * count), 16, store ? Write : Read, rows.data());
    for (int i = 0; i < count; ++i) {
      u16* held = w.lanes<u16>(registers[i]);  // the matrix, row-major
      for (int row = 0; row < 8; ++row)
        for (int column = 0; column < 8; ++column) {
          u16 &in_memory = reinterpret_cast<u16*>(rows[8 * i + row])[column],
              &in_register = held[transposed ? column * 8 + row : row * 8 + column];
          store ? in_memory = in_register : in_register = in_memory;
        }
    }
  });
}

void transpose(Decoder& d) {
  d.choose({"sync"}), d.choose({"aligned"}), d.choose({"m8n8"}), d.choose({"trans"}), d.type({B16});
  Operand dst = d.dst(B32), src = d.src(B32);
  d.emit([=](Warp& w) {
    if (!w.converge_full_warp()) return;
    std::array<u16, 64> flipped;
    for (int i = 0; i < 64; ++i) flipped[i] = w.lanes<u16>(src)[i % 8 * 8 + i / 8];
    std::memcpy(w.lanes<u16>(dst), flipped.data(), sizeof flipped);
  });
}

const Opcodes mma_opcodes{
    {"mma", multiply}, {"ldmatrix", move_matrices}, {"stmatrix", move_matrices}, {"movmatrix", transpose}};

}  // namespace
}  // namespace ptxrun
