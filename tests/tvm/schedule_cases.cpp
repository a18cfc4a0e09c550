// Programs to inline, with tirpp's verdict on each step. schedules.py says where TVM differs.
#include <cstddef>
#include <functional>
#include <string>

#include "trial.hpp"

namespace witness {
namespace {

using enum tp::Refusal;

/// `B = 2A` over `made` elements, and `C[i] = value(B, i)` over `count`.
tp::ir::PrimFunc feeding(const char* name, int made, int count, const std::function<Int(Line B, const Int& i)>& value) {
  return lines(name, [&](Line A, Line B, Line C) {
    doubles(A, B, made);
    stage("C", {count}, [&](At v) { C(v[0]) = value(B, v[0]); });
  });
}

/// `B[i] = value(A, i)`, and `C = B + 1`.
tp::ir::PrimFunc making(const char* name, const std::function<Int(Line A, const Int& i)>& value) {
  return lines(name, [&](Line A, Line B, Line C) {
    stage("B", {16}, [&](At v) { B(v[0]) = value(A, v[0]); });
    adds_one(B, C);
  });
}

tp::ir::PrimFunc after(const tp::ir::PrimFunc& function, const std::function<void(tp::Schedule&)>& steps) {
  tp::Schedule schedule(function);
  steps(schedule);
  return schedule.func();
}

/// The sum of `count` terms, as a balanced tree.
Int sum_of(int count, const std::function<Int()>& term) {
  return count == 1 ? term() : sum_of(count / 2, term) + sum_of(count - count / 2, term);
}

// clang-format off
void values(Cases& cases) {
  Trial(cases, feeding("elementwise", 16, 16, [](Line B, const Int& i) { return B(i) + 1; })).both();
  Trial(cases, feeding("read_twice", 16, 16, [](Line B, const Int& i) { return B(i) * B(i); })).both();
  Trial(cases, feeding("axis_as_value", 16, 16, [](Line B, const Int& i) { return B(i) + i; })).both();
  Trial(cases, making("constant", [](Line, const Int&) { return Int(5); })).both();
  Trial(cases, making("gathering_producer", [](Line A, const Int& i) { return A(tp::floormod(A(i), 16)); })).both();
  Trial(cases, making("padding_producer", [](Line A, const Int& i) { return tp::if_then_else(i < 15, A(i + 1), 0); }))
      .both();
  Trial(cases, feeding("gathering_consumer", 16, 16, [](Line B, const Int& i) { return B(tp::floormod(B(i), 16)); }))
      .forward().reverse(not_invertible);
  Trial(cases, lines("second_input", [](Line A, Line B, Line C) {
    doubles(A, B);
    stage("C", {16}, [&](At v) { C(v[0]) = B(v[0]) + A(15 - v[0]); });
  })).both();
  Trial(cases, lines("through_a_float", [](Line A, Line, Line C) {
    const auto F = tp::alloc_buffer<float>({16}, "F");
    stage("B", {16}, [&](At v) { F(v[0]) = tp::cast<float>(A(v[0])) * 0.75F; });
    stage("C", {16}, [&](At v) { C(v[0]) = tp::cast<int>(F(v[0])); });
  })).both();
  Trial(cases, lines("vast", [](Line A, Line B, Line C) {
    stage("B", {16}, [&](At v) { B(v[0]) = A(v[0]) + sum_of(512, [&] { return v[0]; }); });
    stage("C", {16}, [&](At v) { C(v[0]) = sum_of(128, [&] { return Int(B(v[0])); }); });
  })).forward(too_large);
}

void index_maps(Cases& cases) {
  Trial(cases, feeding("flipped", 16, 16, [](Line B, const Int& i) { return B(15 - i); })).both();
  Trial(cases, feeding("shifted", 16, 12, [](Line B, const Int& i) { return B(i + 3); })).both();
  Trial(cases, feeding("part", 16, 12, [](Line B, const Int& i) { return B(i); })).both();
  Trial(cases, feeding("strided", 16, 8, [](Line B, const Int& i) { return B(2 * i); }))
      .forward().reverse(not_invertible);
  Trial(cases, feeding("stencil", 16, 15, [](Line B, const Int& i) { return B(i) + B(i + 1); }))
      .forward().reverse(not_invertible);
  Trial(cases, feeding("repeated", 8, 16, [](Line B, const Int& i) { return B(tp::floordiv(i, 2)); }))
      .forward().reverse(not_invertible);
  Trial(cases, feeding("padded", 8, 10, [](Line B, const Int& i) { return tp::if_then_else(i < 8, B(i), 0); }))
      .forward().reverse(not_covered);

  using Map = std::function<Axes(const Int& i, const Int& j)>;
  const auto laid_out = [&](const char* name, int rows, int columns, const Map& map) {
    return Trial(cases, planes(name, rows, columns, [&](Plane A, Plane B, Plane C) {
      stage("B", {4, 6}, [&](At v) { const Axes at = map(v[0], v[1]); B(at[0], at[1]) = A(v[0], v[1]) * 2; });
      stage("C", {4, 6}, [&](At v) { const Axes at = map(v[0], v[1]); C(v[0], v[1]) = B(at[0], at[1]) + 1; });
    }));
  };
  laid_out("stored_transposed", 6, 4, [](const Int& i, const Int& j) { return Axes{j, i}; }).both();
  laid_out("stored_shifted", 6, 6, [](const Int& i, const Int& j) { return Axes{i + 2, j}; }).both();
  laid_out("stored_flipped", 4, 6, [](const Int& i, const Int& j) { return Axes{i, 5 - j}; }).both();
  laid_out("stored_flat", 1, 24, [](const Int& i, const Int& j) { return Axes{0, i * 6 + j}; }).both();
  laid_out("stored_skewed", 4, 9, [](const Int& i, const Int& j) { return Axes{i, i + j}; }).both();
  laid_out("stored_in_tiles", 8, 3, [](const Int& i, const Int& j) {
    return Axes{i * 2 + tp::floordiv(j, 3), tp::floormod(j, 3)};
  }).both();
  laid_out("stored_overlapping", 1, 9, [](const Int& i, const Int& j) { return Axes{0, i + j}; }).both(not_invertible);

  const auto read_as = [&](const char* name, int rows, int columns, const Map& map) {
    return Trial(cases, planes(name, rows, columns, [&](Plane A, Plane B, Plane C) {
      stage("B", {rows, columns}, [&](At v) { B(v[0], v[1]) = A(0, 0) + v[0] * 100 + v[1]; });
      stage("C", {4, 6}, [&](At v) { const Axes at = map(v[0], v[1]); C(v[0], v[1]) = B(at[0], at[1]) + 1; });
    }));
  };
  read_as("transposed", 6, 4, [](const Int& i, const Int& j) { return Axes{j, i}; }).both();
  read_as("window", 6, 8, [](const Int& i, const Int& j) { return Axes{i + 1, j + 2}; }).both();
  read_as("reshaped", 3, 8, [](const Int& i, const Int& j) {
    return Axes{tp::floordiv(i * 6 + j, 8), tp::floormod(i * 6 + j, 8)};
  }).both();
  read_as("one_row", 2, 24, [](const Int& i, const Int& j) { return Axes{0, i * 6 + j}; }).both();
  read_as("broadcast", 4, 1, [](const Int& i, const Int&) { return Axes{i, 0}; }).forward().reverse(not_invertible);

  Trial(cases, planes("diagonal", 4, 6, [](Plane A, Plane B, Plane C) {
    stage("B", {4, 6}, [&](At v) { B(v[0], v[1]) = A(v[0], v[1]) * 2; });
    stage("C", {4}, [&](At v) { C(v[0], 0) = B(v[0], v[0]); });
  })).forward().reverse(not_invertible);
  Trial(cases, lines("stored_strided", [](Line A, Line B, Line C) {
    stage("B", {8}, [&](At v) { B(2 * v[0]) = A(v[0]); });
    stage("C", {8}, [&](At v) { C(v[0]) = B(2 * v[0]); });
  })).both(not_invertible);
  Trial(cases, lines("colliding_consumer", [](Line A, Line B, Line C) {
    doubles(A, B);
    stage("C", {16}, [&](At v) { C(0) = B(15 - v[0]); });
  })).forward().reverse(not_invertible);
}

void scheduled_loops(Cases& cases) {
  Trial(cases, tp::kernel("unit_loop(A, C)", [](const tp::Buffer<int, 6>& A, const tp::Buffer<int, 1, 2, 3>& C) {
    const auto B = tp::alloc_buffer<int>({6}, "B");
    doubles(A, B, 6);
    stage("C", {1, 2, 3}, [&](At v) { C(v[0], v[1], v[2]) = B(3 * v[1] + v[2]); });
  })).both();
  Trial(cases, planes("unit_dimension", 1, 6, [](Plane A, Plane B, Plane C) {
    stage("B", {1, 6}, [&](At v) { B(v[0], v[1]) = A(v[0], v[1]) * 2; });
    stage("C", {1, 6}, [&](At v) { C(v[0], v[1]) = B(v[0], v[1]) + 1; });
  })).both();
  Trial(cases, lines("no_loops", [](Line A, Line B, Line C) {
    stage("B", {}, [&](At) { B(0) = A(3) * 2; });
    stage("C", {}, [&](At) { C(1) = B(0) + 1; });
  })).both();
  Trial(cases, lines("one_loop", [](Line A, Line B, Line C) {
    for (auto i : tp::serial(16)) {
      stage("B", {16}, [&](At v) { B(v[0]) = A(v[0]) * 2; }, "", {i});
      stage("C", {16}, [&](At v) { C(v[0]) = B(v[0]) + 1; }, "", {i});
    }
  })).both();

  const auto scheduled = [&](const char* name, const std::function<void(tp::Schedule&)>& steps) {
    Trial(cases, after(planes(name, 4, 6, [](Plane A, Plane B, Plane C) {
      stage("B", {4, 6}, [&](At v) { B(v[0], v[1]) = A(v[0], v[1]) * 2; });
      stage("C", {4, 6}, [&](At v) { C(v[0], v[1]) = B(v[0], v[1]) + 1; });
    }), steps)).both();
  };
  scheduled("split_producer", [](tp::Schedule& s) { s.split(s.get_loops("B")[1], 3); });
  scheduled("ragged_producer", [](tp::Schedule& s) { s.split(s.get_loops("B")[1], 4); });
  scheduled("ragged_consumer", [](tp::Schedule& s) { s.split(s.get_loops("C")[1], 4); });
  scheduled("fused_producer", [](tp::Schedule& s) { s.fuse(s.get_loops("B")); });
  scheduled("fused_and_split", [](tp::Schedule& s) {
    s.split(s.fuse(s.get_loops("B")), 8);
    s.split(s.fuse(s.get_loops("C")), 4);
  });

  const auto guarded = [](const char* name, Line from, Line to, int limit) {
    for (auto i : tp::serial(16)) {
      tp::block(name, [&] {
        const auto vi = tp::axis::spatial(16, i);
        tp::where(i < limit);
        to(vi) = from(vi) + 1;
      });
    }
  };
  Trial(cases, lines("guarded_consumer", [&](Line A, Line B, Line C) { doubles(A, B); guarded("C", B, C, 10); }))
      .both();
  Trial(cases, lines("guarded_producer", [&](Line A, Line B, Line C) { guarded("B", A, B, 12); adds_one(B, C, 12); }))
      .both();
  Trial(cases, lines("short_loop", [](Line A, Line B, Line C) {
    doubles(A, B);
    for (auto i : tp::serial(10)) tp::block("C", [&] { const auto vi = tp::axis::spatial(16, i); C(vi) = B(vi); });
  })).both();
}

void run_time_shapes(Cases& cases) {
  const Run sizes{.extents = {{"m", 3}, {"n", 5}}};
  const auto matrix = [&](const std::string& name, bool transposed) {
    using Matrix = const tp::Buffer<int, "m", "n">&;
    Trial(cases, tp::kernel(name + "(A, C)", [&](Matrix A, Matrix C) {
      const Axes shape{A.extent(0), A.extent(1)};
      const std::size_t row = transposed ? 1 : 0;
      const auto B = tp::alloc_buffer<int>({shape[row], shape[1 - row]}, "B");
      stage("B", shape, [&](At v) { B(v[row], v[1 - row]) = A(v[0], v[1]) * 2; });
      stage("C", shape, [&](At v) { C(v[0], v[1]) = B(v[row], v[1 - row]) + 1; });
    }), sizes).both();
  };
  matrix("symbolic", false);
  matrix("symbolic_transposed", true);

  const auto two_lengths = [&](const std::string& name, const std::function<void(Line A, Line B, Line C)>& consumer) {
    return Trial(cases, tp::kernel(name + "(A, C)", [&](const tp::Buffer<int, "m">& A, const tp::Buffer<int, "n">& C) {
      const auto B = tp::alloc_buffer<int>({A.extent(0)}, "B");
      doubles(A, B, A.extent(0));
      consumer(A, B, C);
    }), sizes);
  };
  two_lengths("symbolic_padded", [](Line A, Line B, Line C) {
    stage("C", {C.extent(0)}, [&](At v) { C(v[0]) = tp::if_then_else(v[0] < A.extent(0), B(v[0]), 0); });
  }).forward().reverse(not_covered);
  two_lengths("symbolic_flipped", [](Line A, Line B, Line C) {
    stage("C", {A.extent(0)}, [&](At v) { C(v[0]) = B(A.extent(0) - 1 - v[0]); });
  }).both();
  two_lengths("symbolic_part", [](Line A, Line B, Line C) { adds_one(B, C, A.extent(0) - 1); }).both();

  const auto reshape = [&](const std::string& name, bool stored_flat) {
    using Matrix = const tp::Buffer<int, "m", "n">&;
    Trial(cases, tp::kernel(name + "(A, C)", [&](Ints A, Matrix C) {
      const Int m = C.extent(0);
      const Int n = C.extent(1);
      const auto B = tp::alloc_buffer<int>({m * n}, "B");
      if (stored_flat) stage("B", {m, n}, [&](At v) { B(v[0] * n + v[1]) = A(v[0]) * v[1]; });
      if (!stored_flat) doubles(A, B, m * n);
      stage("C", {m, n}, [&](At v) { C(v[0], v[1]) = B(v[0] * n + v[1]) + 1; });
    }), sizes).both();
  };
  reshape("symbolic_reshaped", false);
  reshape("symbolic_stored_flat", true);
  using Cube = const tp::Buffer<int, 2, "m", "n">&;
  Trial(cases, tp::kernel("symbolic_cube(A, C)", [](Cube A, Cube C) {
    const Axes shape{2, A.extent(1), A.extent(2)};
    const auto B = tp::alloc_buffer<int>({2 * shape[1] * shape[2]}, "B");
    const auto flat = [&](At v) { return (v[0] * shape[1] + v[1]) * shape[2] + v[2]; };
    stage("B", shape, [&](At v) { B(flat(v)) = A(v[0], v[1], v[2]) * 2; });
    stage("C", shape, [&](At v) { C(v[0], v[1], v[2]) = B(flat(v)) + 1; });
  }), sizes).both();
}

void pipelines(Cases& cases) {
  const auto spare = [] { return tp::alloc_buffer<int>({16}, "D"); };
  const auto joins = [](Line B, Line D, Line C) { stage("C", {16}, [&](At v) { C(v[0]) = B(v[0]) - D(v[0]); }); };
  Trial(cases, lines("two_readers", [](Line A, Line B, Line C) {
    doubles(A, B);
    adds_one(B, C);
    adds_one(B, tp::arg_buffer<int>({16}, "D"), 16, "D");
  })).forward().reverse(another_consumer);
  Trial(cases, lines("two_producers", [&](Line A, Line B, Line C) {
    const auto D = spare();
    doubles(A, B);
    adds_one(A, D, 16, "D");
    joins(B, D, C);
  })).forward().reverse(several_inputs);
  Trial(cases, lines("middle_of_a_chain", [&](Line A, Line B, Line C) {
    const auto D = spare();
    adds_one(A, D, 16, "D");
    doubles(D, B);
    adds_one(B, C);
  })).forward().reverse(accepted, "B");
  Trial(cases, lines("no_reader", [](Line A, Line B, Line C) { doubles(A, B); adds_one(A, C); }))
      .forward().reverse(no_producer);
  Trial(cases, lines("both_outputs", [](Line A, Line, Line C) {
    const auto D = tp::arg_buffer<int>({16}, "D");
    doubles(A, D);
    adds_one(D, C);
  })).both(output_buffer);
  Trial(cases, making("the_root", [](Line A, const Int& i) { return A(i); }))
      .forward(root_block, "root").reverse(root_block, "root");
  Trial(cases, lines("two_writers", [](Line A, Line B, Line C) {
    doubles(A, B);
    adds_one(A, B, 4, "again");
    adds_one(B, C);
  })).forward(another_writer).reverse(incomplete_producer);
  Trial(cases, lines("two_outputs", [&](Line A, Line B, Line C) {
    const auto D = spare();
    stage("B", {16}, [&](At v) { B(v[0]) = A(v[0]) * 2; D(v[0]) = A(v[0]); });
    joins(B, D, C);
  })).forward(several_outputs);
  Trial(cases, lines("accumulating_consumer", [](Line A, Line B, Line C) {
    doubles(A, B);
    stage("C", {16}, [&](At v) { C(v[0]) += B(v[0]); });
  })).forward().reverse(reads_own_output);
  Trial(cases, lines("running_sum", [](Line A, Line B, Line C) {
    stage("B", {16}, [&](At v) { B(v[0]) = tp::if_then_else(v[0] > 0, B(v[0] - 1), 0) + A(v[0]); });
    adds_one(B, C);
  })).forward(reads_own_output).reverse(incomplete_producer);
  Trial(cases, lines("reader_outside_blocks", [](Line A, Line B, Line C) { doubles(A, B); C(0) = B(3); })).forward();
  Trial(cases, lines("reader_first", [](Line A, Line B, Line C) {
    for (auto step : tp::serial(2)) {
      tp::if_(step > 0, [&] { adds_one(B, C); });
      doubles(A, B);
    }
  })).forward(not_a_pipeline).reverse(no_producer);
  Trial(cases, lines("branching_producer", [](Line A, Line B, Line C) {
    stage("B", {16}, [&](At v) { tp::if_(v[0] < 12, [&] { B(v[0]) = A(v[0]); }); });
    adds_one(B, C, 12);
  })).forward(not_one_store).reverse();
  Trial(cases, lines("branch_too_narrow", [](Line A, Line B, Line C) {
    stage("B", {16}, [&](At v) { tp::if_(v[0] < 12, [&] { B(v[0]) = A(v[0]); }); });
    stage("C", {16}, [&](At v) { C(v[0]) = tp::if_then_else(v[0] < 12, B(v[0]), 0); });
  })).reverse(not_covered);
  Trial(cases, lines("binding_consumer", [](Line A, Line B, Line C) {
    doubles(A, B);
    stage("C", {16}, [&](At v) { const auto x = tp::let(B(v[0])); C(v[0]) = x * x; });
  })).both();
  Trial(cases, lines("barrier", [](Line A, Line B, Line C) { doubles(A, B); tp::cta_sync(); adds_one(B, C); }))
      .both(own_threads);
}

void reductions_and_nests(Cases& cases) {
  Trial(cases, lines("clamped_sum", [](Line A, Line B, Line C) {
    stage("B", {1, 2}, [&](At v) { tp::init([&] { B(v[0]) = 0; }); B(v[0]) += A(v[1]); }, "SR");
    stage("C", {1}, [&](At v) { C(v[0]) = tp::min(tp::max(B(v[0]), -5), 5); });
  }), {.first = {9, -3}}).forward(reduces).reverse(incomplete_producer);
  Trial(cases, lines("init_without_reduction", [](Line A, Line B, Line C) {
    stage("B", {16}, [&](At v) { tp::init([&] { B(v[0]) = 7; }); B(v[0]) += A(v[0]); });
    adds_one(B, C);
  })).forward(reduces).reverse(incomplete_producer);
  Trial(cases, lines("reducing_consumer", [](Line A, Line B, Line C) {
    doubles(A, B);
    stage("C", {4, 4}, [&](At v) { tp::init([&] { C(v[0]) = 0; }); C(v[0]) += B(v[0] * 4 + v[1]); }, "SR");
  })).forward().reverse(reduces);
  Trial(cases, planes("inside_a_block", 1, 1, [](Plane A, Plane, Plane C) {
    stage("row", {4}, [&](At row) {
      const auto D = tp::alloc_buffer<int>({6}, "D");
      stage("B", {6}, [&](At v) { D(v[0]) = A(row[0], v[0]) * 2; });
      stage("C", {6}, [&](At v) { C(row[0], v[0]) = D(v[0]) + 1; });
    });
  })).both();
  Trial(cases, lines("nested_reader", [](Line A, Line B, Line C) {
    doubles(A, B);
    stage("tile", {4}, [&](At tile) { stage("C", {4}, [&](At v) { C(tile[0] * 4 + v[0]) = B(tile[0] * 4 + v[0]); }); });
  })).forward().reverse(no_producer);
  Trial(cases, lines("nested_writer", [](Line A, Line B, Line C) {
    stage("all", {}, [&](At) { doubles(A, B); });
    adds_one(B, C);
  })).forward(output_buffer).reverse();
  Trial(cases, lines("tiled_writer", [](Line A, Line B, Line C) {
    stage("tile", {4}, [&](At tile) { stage("B", {4}, [&](At v) { B(tile[0] * 4 + v[0]) = A(v[0]) + tile[0]; }); });
    adds_one(B, C, 14);
  })).reverse();
}

void hazards(Cases& cases) {
  Trial(cases, lines("input_overwritten", [](Line A, Line B, Line C) {
    doubles(A, B);
    stage("clear", {16}, [&](At v) { A(v[0]) = 0; });
    adds_one(B, C);
  })).forward(overwritten).reverse();
  Trial(cases, lines("overwritten_in_a_while", [](Line A, Line B, Line C) {
    doubles(A, B);
    tp::while_([&] { return A(0) < 5; }, [&] {
      adds_one(B, C);
      stage("count", {1}, [&](At v) { A(v[0]) += 1; });
    });
  })).forward(overwritten);
  Trial(cases, lines("flipped_in_place", [](Line A, Line B, Line) {
    doubles(A, B);
    stage("C", {16}, [&](At v) { A(v[0]) = B(15 - v[0]); });
  })).both(overwritten);
  Trial(cases, lines("in_place", [](Line A, Line B, Line) { doubles(A, B); adds_one(B, A); })).both(overwritten);
  Trial(cases, lines("output_read_between", [](Line A, Line B, Line C) {
    doubles(A, B);
    adds_one(C, tp::arg_buffer<int>({16}, "D"), 16, "D");
    adds_one(B, C);
  })).forward().reverse(overwritten);
  Trial(cases, lines("atomic", [](Line A, Line B, Line C) {
    stage("B", {16}, [&](At v) { B(v[0]) = tp::atomic_add(A(0), 1); });
    stage("C", {16}, [&](At v) { C(v[0]) = B(v[0]) + B(15 - v[0]); });
  })).both(has_effect);
  Trial(cases, feeding("viewed", 16, 16, [](Line B, const Int& i) {
    return tp::decl_buffer<int>({4, 4}, B.data())(i / 4, i % 4);
  })).both(opaque_access);
  Trial(cases, feeding("matched", 16, 16, [](Line B, const Int& i) {
    return tp::match_buffer(B(tp::slice(i, i + 1)), {1})(0);
  })).both(opaque_access);
}
// clang-format on

}  // namespace

void add_inlinings(Cases& cases) {
  values(cases);
  index_maps(cases);
  scheduled_loops(cases);
  run_time_shapes(cases);
  pipelines(cases);
  reductions_and_nests(cases);
  hazards(cases);
}

}  // namespace witness
