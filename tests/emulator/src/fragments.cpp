#include "fragments.hpp"

namespace ptxrun {

Fragment::Fragment(Decoder& d, Type t, Layout shape, Access access) : type(t), layout(shape) {
  static auto& known = *new std::map<std::array<int, 5>, std::vector<u16>>;
  auto [role, rows, columns, copies] = layout;
  int elements = copies * rows * columns / 32, per_register = elements_per_register(t);
  std::vector<u16>& list = known[{role, per_register, rows, columns, copies}];
  for (int at = list.size(); at < 32 * elements; ++at) {
    int i = at / 32, l = at % 32;
    Cell c = role == 'a'   ? cell_of_a(l, i, per_register, rows)
             : role == 'b' ? cell_of_b(l, i, per_register)
             : role == 'c' ? cell_of_c(l, i)
                           : Cell{at / columns % rows, at % columns};
    list.push_back(c.row * columns + c.column);
  }
  cells = list.data();
  Type held = t == F64 || t == F32 ? t : B32;
  registers = access == Write ? d.dsts(held, elements / per_register) : d.srcs(held, elements / per_register);
}

namespace {

void read(const Warp& w, const Fragment& f, double* matrix) {
  auto as = [&](auto type) {
    f.for_each([&](Operand r, int l, int shift, int at) { matrix[at] = element_value(type, w.get(r, l) >> shift); });
  };
  if (f.type == F32)
    as(std::integral_constant<Type, F32>{});
  else if (f.type == F16)
    as(std::integral_constant<Type, F16>{});
  else
    as(f.type);
}

}  // namespace

void emit_multiply(Decoder& d, Fragment out, Fragment a, Fragment b, Fragment c, bool saturating) {
  d.emit([=](Warp& w) {
    if (!w.converge_full_warp()) return;
    int m = a.layout.rows, k = a.layout.columns, n = b.layout.columns;
    std::array<double, 1024> left;
    std::array<double, 512> right;
    std::array<double, 256> sums;
    read(w, a, left.data()), read(w, b, right.data()), read(w, c, sums.data());
    for (int i = 0; i < k; ++i)
      for (int row = 0; row < m; ++row)
        for (int first = 0; first < n; first += 8) {
          double *sum = &sums[row * n + first], *across = &right[i * n + first], scale = left[row * k + i];
          for (int column = 0; column < 8; ++column) sum[column] = std::fma(scale, across[column], sum[column]);
        }
    out.for_each([&](Operand r, int l, int shift, int at) {
      w.set(r, l, (shift ? w.get(r, l) : 0) | accumulator_bits(out.type, sums[at], saturating) << shift);
    });
  });
}

}  // namespace ptxrun
