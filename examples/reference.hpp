// Plain host versions of the ready kernels, in double, and how far a kernel may be from them.
#pragma once

#include <algorithm>
#include <cmath>
#include <concepts>
#include <cstddef>
#include <limits>
#include <numeric>
#include <random>
#include <span>
#include <tirpp/support/elements.hpp>
#include <vector>

namespace reference {

using Values = std::vector<double>;

template <class T>
std::vector<T> random(std::size_t count, double mean = 0, double deviation = 1, unsigned seed = 1) {
  std::mt19937 engine(seed);
  std::normal_distribution<double> normal(mean, deviation);
  std::vector<T> values(count);
  for (T& value : values) value = static_cast<T>(normal(engine));
  return values;
}

template <class T>
Values widened(const std::vector<T>& values) {
  Values wide(values.size());
  std::ranges::transform(values, wide.begin(), [](T value) { return static_cast<double>(value); });
  return wide;
}

inline Values softmax(Values x, std::size_t n) {
  for (std::size_t start = 0; start < x.size(); start += n) {
    const std::span row = std::span(x).subspan(start, n);
    const double top = std::ranges::max(row);
    for (double& value : row) value = std::exp(value - top);
    const double total = std::reduce(row.begin(), row.end());
    for (double& value : row) value /= total;
  }
  return x;
}

inline Values rms_norm(Values x, const Values& weight, double eps) {
  const std::size_t n = weight.size();
  for (std::size_t start = 0; start < x.size(); start += n) {
    const std::span row = std::span(x).subspan(start, n);
    const double mean = std::inner_product(row.begin(), row.end(), row.begin(), 0.0) / static_cast<double>(n);
    for (std::size_t j = 0; j < n; ++j) row[j] *= weight[j] / std::sqrt(mean + eps);
  }
  return x;
}

inline Values transpose(const Values& x, std::size_t m, std::size_t n) {
  Values y(x.size());
  for (std::size_t i = 0; i < x.size(); ++i) y[i % n * m + i / n] = x[i];
  return y;
}

inline constexpr double float_roundoff = 0x1p-24;

/// How far rounding to `T` moves a number, as a share of it, and at most if it is tiny.
template <class T>
inline constexpr double roundoff = std::same_as<T, tirpp::f16>    ? 0x1p-11
                                   : std::same_as<T, tirpp::bf16> ? 0x1p-8
                                                                  : 0;
template <class T>
inline constexpr double underflow = std::same_as<T, tirpp::f16> ? 0x1p-25 : 0x1p-126;

/// Exact results, and how far from each the arithmetic can be before it is rounded to its type.
struct Bounded {
  Values values;
  Values errors;
};

/// The largest error as a share of what is allowed: at most 1 for a right result, and infinite for a NaN.
template <class T>
double excess(const std::vector<T>& found, const Bounded& expected) {
  double worst = found.size() == expected.values.size() ? 0 : std::numeric_limits<double>::infinity();
  for (std::size_t i = 0; i < std::min(found.size(), expected.values.size()); ++i) {
    const double allowed = expected.errors[i] + roundoff<T> * std::abs(expected.values[i]) + underflow<T>;
    const double share = std::abs(static_cast<double>(found[i]) - expected.values[i]) / allowed;
    worst = std::isnan(share) ? std::numeric_limits<double>::infinity() : std::max(worst, share);
  }
  return worst;
}

/// The same, where the arithmetic may be off by 256 roundings of float. Softmax needs the most of those: the exponent
/// of its smallest normal weight is 87, and each of its three roundings grows by that much.
template <class T>
double excess(const std::vector<T>& found, const Values& expected) {
  Bounded bounded{expected, expected};
  for (double& error : bounded.errors) error = 256 * float_roundoff * std::abs(error);
  return excess(found, bounded);
}

/// The same for a sum, whose error grows with the magnitudes of its terms: by 64 roundings of float.
inline double sum_excess(float found, const Values& terms) {
  const double error = std::abs(found - std::reduce(terms.begin(), terms.end()));
  const double scale =
      std::transform_reduce(terms.begin(), terms.end(), 0.0, std::plus{}, [](double term) { return std::abs(term); });
  return std::isnan(error) ? std::numeric_limits<double>::infinity() : error / (64 * float_roundoff * scale + 0x1p-126);
}

/// Tensor cores truncate where other units round.
inline constexpr double truncation = 0x1p-23;

/// `a[m, k] b[k, n]`.
inline Bounded gemm(const Values& a, const Values& b, std::size_t m, std::size_t n, std::size_t k) {
  Bounded c{Values(m * n), Values(m * n)};
  for (std::size_t i = 0; i < m * k; ++i) {
    for (std::size_t j = 0; j < n; ++j) {
      const double product = a[i] * b[i % k * n + j];
      c.values[i / k * n + j] += product;
      c.errors[i / k * n + j] += std::abs(product) * static_cast<double>(k + 2) * truncation;
    }
  }
  return c;
}

struct Heads {
  std::size_t count;
  std::size_t queries;
  std::size_t keys;
  std::size_t size;
};

/// Each weight is off by its rounding to `T`, by twice the error of the scores, and by the sums that it goes through.
/// If `causal`, query `i` sees the keys up to `i + shift`.
template <class T>
Bounded attention(const Values& q, const Values& k, const Values& v, Heads heads, bool causal, double scale,
                  int shift = 0) {
  Bounded out{Values(q.size()), Values(q.size())};
  const std::size_t d = heads.size;
  for (std::size_t row = 0; row < heads.count * heads.queries && heads.keys > 0; ++row) {
    const std::size_t first = row / heads.queries * heads.keys * d;
    const int diagonal = static_cast<int>(row % heads.queries) + shift;
    if (causal && diagonal < 0) continue;
    Values scores(causal ? std::min<std::size_t>(heads.keys, diagonal + 1) : heads.keys);
    double largest = 0;
    for (std::size_t key = 0; key < scores.size(); ++key) {
      double magnitude = 0;
      for (std::size_t i = 0; i < d; ++i) {
        scores[key] += scale * q[row * d + i] * k[first + key * d + i];
        magnitude += std::abs(scale * q[row * d + i] * k[first + key * d + i]);
      }
      largest = std::max(largest, magnitude);
    }
    const double relative =
        roundoff<T> +
        (2 * largest * static_cast<double>(d + 8) + 2.0 * static_cast<double>(scores.size() + 8)) * truncation;
    const Values weights = softmax(scores, scores.size());
    for (std::size_t i = 0; i < weights.size() * d; ++i) {
      out.values[row * d + i % d] += weights[i / d] * v[first + i];
      out.errors[row * d + i % d] += (weights[i / d] * relative + underflow<T>)*std::abs(v[first + i]);
    }
  }
  return out;
}

}  // namespace reference
