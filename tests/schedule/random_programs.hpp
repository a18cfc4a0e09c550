// Programs of blocks drawn from seeds: one seed for the sizes, and one for each stage.
#pragma once

#include <cstdint>
#include <random>
#include <string>
#include <vector>

#include "schedule/programs.hpp"

namespace test {

class Dice {
 public:
  explicit Dice(std::uint64_t seed) : engine_(seed) {}
  /// From zero to below `count`.
  int operator()(std::size_t count) { return static_cast<int>(engine_() % count); }
  std::uint64_t seed() { return engine_(); }
  template <class List>
  auto among(const List& list) {
    return list.at((*this)(list.size()));
  }
  template <class T>
  T among(std::initializer_list<T> list) {
    return list.begin()[(*this)(list.size())];
  }

 private:
  std::mt19937_64 engine_;
};

/// Its parameters are `A[m, n]`, `W[n, n]`, and the outputs `X[m, n]`, `Y[m, n]` and `Z[m]`.
class RandomProgram {
 public:
  RandomProgram(std::uint64_t shape, const std::vector<std::uint64_t>& stages) : function_(traced(shape, stages)) {}

  [[nodiscard]] const tp::ir::PrimFunc& function() const { return function_; }
  /// The sizes to run it with.
  [[nodiscard]] const std::vector<Sizes>& sizes() const { return sizes_; }

 private:
  using Matrix = tp::BufferOf<Word, 2>;
  using Vector = tp::BufferOf<Word, 1>;
  using Value = tp::Expr<Word>;
  using Reader = std::function<Value(const Index&, const Index&)>;

  struct Stages {
    Index m;
    Index n;
    Matrix W;
    std::vector<Matrix> outputs;
    Vector Z;
    std::vector<Reader> readers{};  ///< Each gives an element of an earlier result, as if that were m by n.
    int count = 0;

    /// An earlier result, most often the latest, at this point or near it.
    Value read(Dice& dice, const Index& i, const Index& j) const {
      const Reader& from = dice(3) > 0 ? readers.back() : readers[dice(readers.size())];
      switch (dice(12)) {
        case 0: return from(m - 1 - i, j);
        case 1: return tp::if_then_else(j >= 1, from(i, j - 1), 7U);
        case 2: return from(tp::min(i + 1, m - 1), j);
        case 3: return tp::if_then_else(i >= 1 && i < m - 1, from(i - 1, j) + from(i + 1, j), 3U) + from(i, j);
        default: return from(i, j);
      }
    }

    Value formula(Dice& dice, const Index& i, const Index& j) const {
      const Value first = read(dice, i, j);
      if (dice(3) == 0) return first * 5U + read(dice, i, j);
      return dice(2) == 0 ? first * 3U + 1U : first ^ tp::cast<Word>(i * 7 + j);
    }

    void add(Dice& dice) {
      const std::string name = "T" + std::to_string(count++);
      switch (dice(20)) {
        case 0:
        case 1:
        case 2: return reduction(dice, name);
        case 3: return product(dice, name);
        case 4: return transposed(dice, name);
        case 5: return reshaped(dice, name);
        case 6: return scan(dice, name);
        case 7: return output(dice, name);
        case 8: return sharing_a_loop(dice, name);
        case 9:
        case 10: return irregular_reduction(dice, name);
        case 11: return scatter(dice, name);
        case 12: return void(tp::if_(dice(2) == 0 ? m > 3 : m <= n, [&] { output(dice, name); }));
        default: break;
      }
      const Matrix T = tp::alloc_buffer<Word>({m, n}, name);
      stage(name, "SS", {m, n}, [&](const Axes& v) { T(v[0], v[1]) = formula(dice, v[0], v[1]); });
      keep(T);
    }

    void keep(const Matrix& T) {
      readers.emplace_back([T](const Index& i, const Index& j) -> Value { return T(i, j); });
    }

    void reduction(Dice& dice, const std::string& name) {
      const bool rows = dice(3) > 0;
      const bool is_output = rows && dice(4) == 0;
      const Vector T = is_output ? Z : Vector(tp::alloc_buffer<Word>({rows ? m : n}, name));
      stage(name, rows ? "SR" : "RS", {m, n}, [&](const Axes& v) {
        const Index& own = v[rows ? 0 : 1];
        if (!is_output || dice(2) == 0) tp::init([&] { T(own) = 9U; });
        const auto update = [&] {
          const Value value = read(dice, v[0], v[1]);
          const int op = dice(6);
          T(own) = op == 0   ? tp::max(T(own), value)
                   : op == 1 ? tp::min(value, T(own))
                   : op == 2 ? T(own) * 3U + value
                             : T(own) + value;
        };
        dice(5) == 0 ? void(tp::if_(v[1] % 3 != 1, update)) : update();
      });
      readers.emplace_back([T, rows, first = readers.front()](const Index& i, const Index& j) -> Value {
        return T(rows ? i : j) + first(i, j);
      });
    }

    /// Its terms descend, start late, or are guarded, so that some rows have none.
    void irregular_reduction(Dice& dice, const std::string& name) {
      const Vector T = dice(3) == 0 ? Z : Vector(tp::alloc_buffer<Word>({m}, name));
      const int form = dice(6);
      for (auto i : tp::serial(m)) {
        for (auto k : form == 0 ? tp::serial(n - 1, -1, -1) : tp::serial(form == 1 ? Index(1) : Index(0), n, 1)) {
          tp::block(name, [&] {
            const Index vi = tp::axis::spatial(m, i);
            const Index vk = tp::axis::reduce(n, k);
            if (form > 1)
              tp::where(form == 2 ? k > 0 : form == 3 ? k < i : form == 4 ? k % 3 != 0 : W(k, k) % 3U != 0U);
            tp::init([&] { T(vi) = 9U; });
            T(vi) += read(dice, vi, vk);
          });
        }
      }
      readers.emplace_back([T](const Index& i, const Index& /*j*/) -> Value { return T(i); });
    }

    /// Rows go to loaded places, which may be the same. Each row's place has a name.
    void scatter(Dice& dice, const std::string& name) {
      const Matrix target = dice.among(outputs);
      for (auto i : tp::serial(m)) {
        const Index row = tp::cast<int>(Z(i) % 64U) % m;
        for (auto j : tp::serial(n)) {
          tp::block(name, [&] {
            const auto [vi, vj] = tp::axis::remap<"SS">(i, j);
            const Value value = tp::let(formula(dice, vi, vj));
            target(row, vj) = dice(2) == 0 ? value : value * value + target(row, vj);
          });
        }
      }
    }

    void product(Dice& dice, const std::string& name) {
      const Matrix T = dice(3) == 0 ? outputs[1] : Matrix(tp::alloc_buffer<Word>({m, n}, name));
      stage(name, "SSR", {m, n, n}, [&](const Axes& v) {
        tp::init([&] { T(v[0], v[1]) = 0U; });
        T(v[0], v[1]) += read(dice, v[0], v[2]) * W(v[2], v[1]);
      });
      keep(T);
    }

    void transposed(Dice& dice, const std::string& name) {
      const Matrix T = tp::alloc_buffer<Word>({n, m}, name);
      stage(name, "SS", {m, n}, [&](const Axes& v) { T(n - 1 - v[1], v[0]) = formula(dice, v[0], v[1]); });
      readers.emplace_back([T, n = n](const Index& i, const Index& j) -> Value { return T(n - 1 - j, i); });
    }

    void reshaped(Dice& dice, const std::string& name) {
      const Vector T = tp::alloc_buffer<Word>({m * n}, name);
      if (dice(2) == 0) {
        stage(name, "SS", {m, n}, [&](const Axes& v) { T(v[0] * n + v[1]) = formula(dice, v[0], v[1]); });
      } else {
        stage(name, "S", {m * n}, [&](const Axes& v) { T(v[0]) = formula(dice, v[0] / n, v[0] % n); });
      }
      readers.emplace_back([T, n = n](const Index& i, const Index& j) -> Value { return T(i * n + j); });
    }

    /// Each element needs the one to its left, or the one above and to the right.
    void scan(Dice& dice, const std::string& name) {
      const Matrix T = tp::alloc_buffer<Word>({m, n}, name);
      stage(name, "SS", {m, n}, [&](const Axes& v) {
        const Value earlier = dice(2) == 0 ? tp::if_then_else(v[1] > 0, T(v[0], v[1] - 1), 1U)
                                           : tp::if_then_else(v[0] > 0 && v[1] + 1 < n, T(v[0] - 1, v[1] + 1), 1U);
        T(v[0], v[1]) = earlier * 3U + read(dice, v[0], v[1]);
      });
      keep(T);
    }

    void sharing_a_loop(Dice& dice, const std::string& name) {
      const Matrix T = tp::alloc_buffer<Word>({m, n}, name);
      const Matrix U = tp::alloc_buffer<Word>({m, n}, name + "b");
      const bool looks_back = dice(2) == 0;
      for (auto i : tp::serial(m)) {
        for (const bool second : {false, true}) {
          for (auto j : tp::serial(n)) {
            tp::block(second ? name + "b" : name, [&] {
              const auto [vi, vj] = tp::axis::remap<"SS">(i, j);
              (second ? U : T)(vi, vj) =
                  second ? T(looks_back ? tp::max(vi - 1, 0) : vi, n - 1 - vj) + 1U : formula(dice, vi, vj);
            });
          }
        }
      }
      keep(U);
    }

    /// All of an output, or a guarded or a triangular part. It may be an update in place, and later stages may read it.
    void output(Dice& dice, const std::string& name) {
      const Matrix target = dice.among(outputs);
      const int form = dice(8);
      for (auto i : tp::serial(form == 0 ? 1 : 0, m)) {
        for (auto j : tp::serial(form == 1 ? tp::min(i + 1, n) : n)) {
          tp::block(name, [&] {
            const auto vi = tp::axis::spatial(m, i);
            const auto vj = tp::axis::spatial(n, j);
            if (form == 2) tp::where(i + j < n);
            target(vi, vj) = form == 3 ? target(vi, vj) * 3U + formula(dice, vi, vj) : formula(dice, vi, vj);
          });
        }
      }
      if (dice(2) == 0) keep(target);
    }
  };

  tp::ir::PrimFunc traced(std::uint64_t shape, const std::vector<std::uint64_t>& seeds) {
    Dice dice(shape);
    const bool symbolic = dice(3) == 0;
    const auto size = [&] { return dice.among({1, 2, 3, 4, 5, 6, 7, 8, 12, 16, 19}); };
    for (int i = 0; i < (symbolic ? 2 : 1); ++i) sizes_.push_back({{"m", size()}, {"n", size()}});
    if (symbolic && dice(2) == 0) sizes_.back().at(dice(2) == 0 ? "m" : "n") = 0;
    return tp::kernel("drawn", [&] {
      tp::trace_once();  // The dice are thrown inside loops.
      const auto extent = [&](const char* name) { return symbolic ? tp::size_var(name) : Index(sizes_[0].at(name)); };
      const Index m = extent("m");
      const Index n = extent("n");
      const Matrix A = tp::arg_buffer<Word>({m, n}, "A");
      Stages stages{m,
                    n,
                    tp::arg_buffer<Word>({n, n}, "W"),
                    {tp::arg_buffer<Word>({m, n}, "X"), tp::arg_buffer<Word>({m, n}, "Y")},
                    tp::arg_buffer<Word>({m}, "Z")};
      if (dice(4) == 0) stages.outputs.push_back(A);
      stages.keep(A);
      for (const std::uint64_t seed : seeds) {
        Dice own(seed);
        stages.add(own);
      }
      stages.output(dice, "out");
    });
  }

  std::vector<Sizes> sizes_;
  tp::ir::PrimFunc function_;
};

}  // namespace test
