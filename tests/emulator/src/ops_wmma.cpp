// wmma. Which lane holds which element is unspecified, and differs here from hardware.
#include "fragments.hpp"

namespace ptxrun {
namespace {

Fragment::Layout layout_of(Decoder& d, char matrix, Type t, std::array<int, 3> shape) {
  auto [m, n, k] = shape;
  bool wide = k == 16 && m * n == 256 && (m == 8 || m == 16 || m == 32), tf32 = shape == std::array{16, 16, 8},
       f64 = shape == std::array{8, 8, 4};
  d.require(t == F64 ? f64 : t == TF32 ? tf32 : wide || (t == F32 && tf32), "unsupported shape");
  int rows = matrix == 'b' ? k : m, columns = matrix == 'a' ? k : n;
  return {'w', rows, columns,
          t == F16 && matrix < 'c' ? 512 / (rows * columns) : 1};  // f16 inputs always fill eight registers
}

void load_or_store(Decoder& d, Access access) {
  char matrix = access == Write ? 'd' + d.choose({"d"}) : 'a' + d.choose({"a", "b", "c"});
  bool column_major = d.choose({"row", "col"}) != 0;
  Space space = d.space();
  Type t = matrix < 'c' ? d.type({F16, BF16, TF32, F64, S8, U8}) : d.type({F16, F32, F64, S32});
  Fragment::Layout layout = layout_of(d, matrix, t, d.shape());
  Address a = access == Write ? d.address(space) : Address{};
  Fragment f(d, t, layout, access == Write ? Read : Write);
  if (access == Read) a = d.address(space);
  u32 size = bytes_of(t), length = column_major ? layout.rows : layout.columns,
      lines = layout.rows * layout.columns / length;
  Operand stride = d.remaining() != 0 ? d.src(U32) : d.constant(length, 32);
  d.emit([=](Warp& w) {
    if (!w.converge_full_warp()) return;
    u64 base = w.address(a, 0), pitch = w.get(stride, 0) * size;
    for (int l = 1; l < 32; ++l)
      if (w.address(a, l) != base || w.get(stride, l) * size != pitch)
        w.illegal(l, "the lanes of a warp give wmma different addresses or strides");
    std::array<u8*, 32> line;
    for (u32 i = 0; i < lines; ++i)
      line[i] = w.resolve(a.space, base + i * pitch, length * size, std::min(16u, length * size), access, 0);
    f.for_each([&](Operand r, int l, int shift, int at) {
      int row = at / layout.columns, column = at % layout.columns;
      u8* element = column_major ? line[column] + row * size : line[row] + column * size;
      if (access == Write)
        store_bytes(element, w.get(r, l) >> shift, size);
      else
        w.set(r, l, (shift ? w.get(r, l) : 0) | load_bytes(element, size) << shift);
    });
    w.grid->changed |= access == Write;
  });
}

void multiply_fragments(Decoder& d) {
  d.choose({"row", "col"}), d.choose({"row", "col"});
  std::array<int, 3> shape = d.shape();
  Type td = d.type({F16, F32, F64, S32}), ta = F16, tb = F16, tc = d.type();
  if (d.peek_type() != NoType)
    ta = tc, tb = d.type({BF16, TF32, F64, S8, U8}), tc = d.type({td});  // f16 inputs are not named
  d.require(ta == tb && (ta != F16 || tc == F16 || tc == F32), "unsupported combination of types");
  bool saturating = td == S32 && d.has("satfinite");
  if (td == F64) d.has("rn");
  Fragment out(d, td, layout_of(d, 'd', td, shape), Write), a(d, ta, layout_of(d, 'a', ta, shape), Read);
  Fragment b(d, tb, layout_of(d, 'b', tb, shape), Read), c(d, tc, layout_of(d, 'c', tc, shape), Read);
  emit_multiply(d, out, a, b, c, saturating);
}

void wmma(Decoder& d) {
  int action = d.choose({"load", "store", "mma"});
  d.choose({"sync"}), d.choose({"aligned"});
  action == 2 ? multiply_fragments(d) : load_or_store(d, action != 0 ? Write : Read);
}

const Opcodes wmma_opcodes{{"wmma", wmma}};

}  // namespace
}  // namespace ptxrun
