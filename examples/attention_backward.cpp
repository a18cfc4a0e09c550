// The backward pass of causal attention, in tiles as values. The weights are recomputed from `lse`, a tile at a time.
// One launch owns rows of dq, and another rows of dk and dv, so there is no atomic, and every run gives the same bits.
#include <algorithm>
#include <cmath>
#include <iostream>
#include <tirpp/tile.hpp>
#include <tirpp/tirpp.hpp>
#include <vector>

#include "reference.hpp"

namespace tp = tirpp;
namespace tile = tp::tile;

namespace {

using tp::bf16;

constexpr int size = 64;
constexpr float scale = 0.125F;

using In = tp::Buffer<const bf16, "heads", "length", size>;
using Out = tp::Buffer<bf16, "heads", "length", size>;

/// `out` and `lse` are what the forward pass gave, and `dout` is the gradient of `out`.
constexpr auto attention_backward = tp::kernel(
    "attention_backward(q, k, v, out, dout, lse, dq, dk, dv)",
    [](In q, In k, In v, In out, In dout, tp::Buffer<const float, "heads", "length"> lse, Out dq, Out dk, Out dv) {
      auto heads = q.extent(0), length = q.extent(1);
      auto all = tile::whole(size);
      auto deltas = tp::alloc_buffer<float>({heads, length}, "deltas");

      for (auto [head, rows] : tile::grid(heads, tile::cut(length, 128))) {
        auto queries = q(head, rows, all), douts = dout(head, rows, all);
        auto delta = tile::sum(tp::cast<float>(douts) * out(head, rows, all), 1);
        deltas(head, rows) = tile::reshape(delta, {128});
        auto row_lse = tile::column(lse(head, rows));
        auto dqueries = tile::full<float>({rows, all}, 0);
        for (auto columns : tile::cut(rows.stop(), 64)) {
          auto keys = k(head, columns, all);
          auto weights = tp::exp(tile::dot(queries, tile::transposed(keys)) * scale - row_lse);
          weights = tp::select(tile::indices(columns) <= tile::column(tile::indices(rows)), weights, 0);
          auto dscores = weights * (tile::dot(douts, tile::transposed(v(head, columns, all))) - delta);
          dqueries += tile::dot(tp::cast<bf16>(dscores), keys);
        }
        dq(head, rows, all) = tp::cast<bf16>(dqueries * scale);
      }

      // Here the weights are transposed: a row is a key, and a column a query.
      for (auto [head, rows] : tile::grid(heads, tile::cut(length, 128))) {
        auto keys = k(head, rows, all), values = v(head, rows, all);
        auto dkeys = tile::full<float>({rows, all}, 0), dvalues = tile::full<float>({rows, all}, 0);
        for (auto columns : tile::cut(rows.start(), length, 64)) {
          auto queries = q(head, columns, all), douts = dout(head, columns, all);
          auto weights = tp::exp(tile::dot(keys, tile::transposed(queries)) * scale - lse(head, columns));
          weights = tp::select(tile::column(tile::indices(rows)) <= tile::indices(columns), weights, 0);
          auto dscores = weights * (tile::dot(values, tile::transposed(douts)) - deltas(head, columns));
          dvalues += tile::dot(tp::cast<bf16>(weights), douts);
          dkeys += tile::dot(tp::cast<bf16>(dscores), queries);
        }
        dk(head, rows, all) = tp::cast<bf16>(dkeys * scale);
        dv(head, rows, all) = tp::cast<bf16>(dvalues);
      }
    });

using reference::Bounded;
using reference::Values;

double dot(const Values& a, int i, const Values& b, int j) {
  double sum = 0;
  for (int l = 0; l < size; ++l) sum += a[i * size + l] * b[j * size + l];
  return sum;
}

/// Row `i` of `sums` gains `factor` times row `j` of `rows`. The kernel rounds the factor to bf16, and `slack` covers
/// its arithmetic in float.
void add_row(Bounded& sums, int i, double factor, double slack, const Values& rows, int j) {
  for (int l = 0; l < size; ++l) {
    sums.values[i * size + l] += factor * rows[j * size + l];
    sums.errors[i * size + l] += (std::abs(factor) * reference::roundoff<bf16> + slack) * std::abs(rows[j * size + l]);
  }
}

}  // namespace

int main() {
  constexpr int heads = 2, length = 140, count = heads * length * size;
  const auto rounded = [](const Values& values) { return std::vector<bf16>(values.begin(), values.end()); };
  const auto random = [](unsigned seed) { return reference::widened(reference::random<bf16>(count, 0, 1, seed)); };
  const Values q = random(1), k = random(2), v = random(3), dout = random(4);
  const Values out = reference::widened(
      rounded(reference::attention<bf16>(q, k, v, {heads, length, length, size}, true, scale).values));

  std::vector<float> lse(heads * length);
  Bounded dq{Values(count), Values(count)}, dk = dq, dv = dq;
  for (int i = 0; i < heads * length; ++i) {
    const int first = i / length * length;
    double total = 0;
    for (int j = first; j <= i; ++j) total += std::exp(scale * dot(q, i, k, j));
    lse[i] = static_cast<float>(std::log(total));
    for (int j = first; j <= i; ++j) {
      const double weight = std::exp(scale * dot(q, i, k, j)) / total;
      const double dscore = weight * (dot(dout, i, v, j) - dot(dout, i, out, i));
      const double slack = weight * size * size * reference::truncation;  // `size` products near 1, added up.
      add_row(dq, i, scale * dscore, scale * slack, k, j);
      add_row(dk, j, scale * dscore, scale * slack, q, i);
      add_row(dv, j, weight, slack, dout, i);
    }
  }

  const auto device = tp::Device::automatic();
  const auto tensor = [&](const Values& values) {
    return tp::Tensor<bf16>(device, {heads, length, size}, rounded(values));
  };
  const tp::Tensor<bf16> found_dq(device, {heads, length, size}), found_dk(device, {heads, length, size}),
      found_dv(device, {heads, length, size});
  const auto run = tp::compile(attention_backward, device);
  run(tensor(q), tensor(k), tensor(v), tensor(out), tensor(dout), tp::Tensor<float>(device, {heads, length}, lse),
      found_dq, found_dk, found_dv);
  const double error =
      std::max({reference::excess(found_dq.to_vector(), dq), reference::excess(found_dk.to_vector(), dk),
                reference::excess(found_dv.to_vector(), dv)});
  std::cout << "the worst error is " << error << " of what rounding allows\n";
  return error <= 1 ? 0 : 1;
}
