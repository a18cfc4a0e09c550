#include "fragments.hpp"

namespace ptxrun {

Fragment::Fragment(Decoder& d, Type t, Layout shape, Access access) : type(t), layout(shape) {
  static auto& known = *new std::map<std::array<int, 5>, std::vector<u16>>;
  auto [role, rows, columns, copies] = layout;
  int elements = copies * rows * columns / 32, perRegister = elementsPerRegister(t);
  std::vector<u16>& list = known[{role, perRegister, rows, columns, copies}];
  for (int at = list.size(); at < 32 * elements; ++at) {
    int i = at / 32, l = at % 32;
    Cell c = role == 'a'   ? cellOfA(l, i, perRegister, rows)
             : role == 'b' ? cellOfB(l, i, perRegister)
             : role == 'c' ? cellOfC(l, i)
                           : Cell{at / columns % rows, at % columns};
    list.push_back(c.row * columns + c.column);
  }
  cells = list.data();
  Type held = t == F64 || t == F32 ? t : B32;
  registers = access == Write ? d.dsts(held, elements / perRegister) : d.srcs(held, elements / perRegister);
}

static void read(const Warp& w, const Fragment& f, double* matrix) {
  auto as = [&](auto type) {
    f.forEach([&](Operand r, int l, int shift, int at) { matrix[at] = elementValue(type, w.get(r, l) >> shift); });
  };
  if (f.type == F32)
    as(std::integral_constant<Type, F32>{});
  else if (f.type == F16)
    as(std::integral_constant<Type, F16>{});
  else
    as(f.type);
}

void emitMultiply(Decoder& d, Fragment out, Fragment a, Fragment b, Fragment c, bool saturating) {
  d.emit([=](Warp& w) {
    if (!w.convergeFullWarp()) return;
    int m = a.layout.rows, k = a.layout.columns, n = b.layout.columns;
    double left[1024], right[512], sums[256];
    read(w, a, left), read(w, b, right), read(w, c, sums);
    for (int i = 0; i < k; ++i)
      for (int row = 0; row < m; ++row)
        for (int first = 0; first < n; first += 8) {
          double *sum = &sums[row * n + first], *across = &right[i * n + first], scale = left[row * k + i];
          for (int column = 0; column < 8; ++column) sum[column] = std::fma(scale, across[column], sum[column]);
        }
    out.forEach([&](Operand r, int l, int shift, int at) {
      w.set(r, l, (shift ? w.get(r, l) : 0) | accumulatorBits(out.type, sums[at], saturating) << shift);
    });
  });
}

}  // namespace ptxrun
