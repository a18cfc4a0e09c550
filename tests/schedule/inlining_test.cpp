// `compute_inline` and `reverse_compute_inline`: what they accept, and each reason to refuse.
#include <string>

#include "schedule/programs.hpp"

namespace {

using namespace test;
using tp::Refusal;
using Line = tp::BufferOf<Word, 1>;
using Source = tp::BufferOf<const Word, 1>;
using Body = std::function<void(const Source& A, const Line& B, const Line& C)>;

/// `body`, with eight inputs in `A`, ten temporaries in `B` and ten outputs in `C`.
tp::ir::PrimFunc program(const Body& body) {
  return tp::kernel("f(A, C)", [&](In<8> A, Out<10> C) { body(A, tp::alloc_buffer<Word>({10}, "B"), C); });
}

void doubles(const Source& A, const Line& B, int count = 8) {
  stage("B", "S", {count}, [&](const Axes& v) { B(v[0]) = A(v[0]) * 2U; });
}
void adds_one(const Source& B, const Line& C, const char* name = "C", int count = 8) {
  stage(name, "S", {count}, [&](const Axes& v) { C(v[0]) = B(v[0]) + 1U; });
}

/// `B = 2A`, and then `C` by `consumer`.
tp::ir::PrimFunc feeding(int count, const std::function<tp::Expr<Word>(const Line& B, const Index& i)>& consumer) {
  return program([&](auto A, auto B, auto C) {
    doubles(A, B);
    stage("C", "S", {count}, [&](const Axes& v) { C(v[0]) = consumer(B, v[0]); });
  });
}

void forward_refused(Refusal reason, const tp::ir::PrimFunc& function, const char* block = "B",
                     tp::Span at = tp::Span::here()) {
  CHECK_FALSE(tp::Schedule(function).can_compute_inline(block));
  check_refused(tp::Schedule(function), reason, [&](tp::Schedule& s) { s.compute_inline(block); }, at);
}
void reverse_refused(Refusal reason, const tp::ir::PrimFunc& function, const char* block = "C",
                     tp::Span at = tp::Span::here()) {
  CHECK_FALSE(tp::Schedule(function).can_reverse_compute_inline(block));
  check_refused(tp::Schedule(function), reason, [&](tp::Schedule& s) { s.reverse_compute_inline(block); }, at);
}

void forward(tp::Schedule& s) { s.compute_inline("B"); }
void reverse(tp::Schedule& s) { s.reverse_compute_inline("C"); }

}  // namespace

DEVICE_TEST("inlining drops the block, its loops and its buffer, updates regions, and keeps other handles") {
  const tp::ir::PrimFunc function = tp::kernel("f(A, C, D)", [](In<"m", "n"> A, Out<"m", "n"> C, Out<"m"> D) {
    const Axes shape{A.extent(0), A.extent(1)};
    const auto B = tp::alloc_buffer<Word>({shape[0], shape[1]}, "B");
    stage("B", "SS", shape, [&](const Axes& v) { B(v[0], v[1]) = A(v[0], v[1]) * 2U; });
    stage("C", "SS", shape, [&](const Axes& v) { C(v[0], v[1]) = B(v[0], v[1]) + B(v[0], 0); });
    stage("D", "SR", shape, [&](const Axes& v) { D(v[0]) += B(v[0], v[1]); });
  });
  const auto steps = [](tp::Schedule& s) {
    const tp::BlockHandle gone = s.get_block("B");
    const tp::LoopHandle gone_loop = s.get_loops("B")[0];
    const tp::BlockHandle consumer = s.get_block("D");
    const std::vector<tp::LoopHandle> loops = s.get_loops("D");
    CHECK(s.get_consumers("B") == std::vector{s.get_block("C"), consumer});
    CHECK(s.get_producers("D") == std::vector{gone});
    CHECK(s.can_compute_inline(gone));
    CHECK(s.trace().size() == 0);
    s.compute_inline(gone);
    CHECK(s.get_loops(consumer) == loops);
    CHECK(s.get(consumer)->reads.back().buffer->name == "A");
    check_refused(s, Refusal::stale_handle, [&](tp::Schedule& copy) { copy.compute_inline(gone); });
    check_refused(s, Refusal::stale_handle, [&](tp::Schedule& copy) { copy.unroll(gone_loop); });
  };
  const std::string script = tp::to_script(kept(function, steps, {{{"m", 3}, {"n", 5}}, {{"m", 0}, {"n", 2}}}).func());
  CHECK((!contains(script, "B[") && !contains(script, "alloc_buffer")));
  CHECK(count_of(script, "for ") == 4);
}

DEVICE_TEST("a chain of run-time shape inlines either way") {
  const tp::ir::PrimFunc function = tp::kernel("f(A, C)", [](In<"m", "n"> A, Out<"m", "n"> C) {
    const Axes shape{A.extent(0), A.extent(1)};
    const auto B = tp::alloc_buffer<Word>({shape[0], shape[1]}, "B");
    stage("B", "SS", shape, [&](const Axes& v) { B(v[0], v[1]) = A(v[0], v[1]) * 2U; });
    stage("C", "SS", shape, [&](const Axes& v) { C(v[0], v[1]) = B(v[0], v[1]) + 1U; });
  });
  const std::vector<Sizes> sizes{{{"m", 3}, {"n", 5}}, {{"m", 4}, {"n", 0}}};
  CHECK(tp::structural_equal(kept(function, forward, sizes).func(), kept(function, reverse, sizes).func()));
}

DEVICE_TEST("any bijective map of the axes is inverted") {
  using Map = std::function<Axes(const Index& i, const Index& j, const Index& m, const Index& n)>;
  const std::vector<std::pair<Map, Map>> shapes_and_maps{
      {[](auto, auto, auto m, auto n) { return Axes{n, m}; }, [](auto i, auto j, auto, auto) { return Axes{j, i}; }},
      {[](auto, auto, auto m, auto n) { return Axes{m + 2, n}; },
       [](auto i, auto j, auto, auto n) { return Axes{i + 2, n - 1 - j}; }},
      {[](auto, auto, auto m, auto n) { return Axes{m * n, 1}; },
       [](auto i, auto j, auto, auto n) { return Axes{i * n + j, 0}; }},
      {[](auto, auto, auto m, auto n) { return Axes{m, m + n}; },
       [](auto i, auto j, auto, auto) { return Axes{i, i + j}; }},
      {[](auto, auto, auto m, auto n) { return Axes{m * n, 1}; },
       [](auto i, auto j, auto m, auto) { return Axes{m - 1 - i + j * m, 0}; }},
      {[](auto, auto, auto m, auto n) { return Axes{m * n, 2}; },
       [](auto i, auto j, auto, auto n) { return Axes{(i * n + j) / 2, (i * n + j) % 2}; }},
  };
  for (const auto& [shape, map] : shapes_and_maps) {
    const tp::ir::PrimFunc function = tp::kernel("f(A, C)", [&](In<3, 4> A, Out<3, 4> C) {
      const Axes extents = shape(0, 0, 3, 4);
      const auto B = tp::alloc_buffer<Word>({extents[0], extents[1]}, "B");
      const auto element = [&](const Axes& v) {
        const Axes at = map(v[0], v[1], 3, 4);
        return B(at[0], at[1]);
      };
      stage("B", "SS", {3, 4}, [&](const Axes& v) { element(v) = A(v[0], v[1]) * 2U; });
      stage("C", "SS", {3, 4}, [&](const Axes& v) { C(v[0], v[1]) = element(v) + tp::cast<Word>(v[1]); });
    });
    kept(function, forward);
    kept(function, reverse);
  }
}

DEVICE_TEST("a consumer that reshapes is folded into its producer") {
  const tp::ir::PrimFunc function = tp::kernel("f(A, C)", [](In<6> A, Out<1, 2, 3> C) {
    const auto B = tp::alloc_buffer<Word>({6}, "B");
    doubles(A, B, 6);
    stage("C", "SSS", {1, 2, 3}, [&](const Axes& v) { C(v[0], v[1], v[2]) = B(3 * v[1] + v[2]); });
  });
  const tp::ir::PrimFunc expected = tp::kernel("f(A, C)", [](In<6> A, Out<1, 2, 3> C) {
    stage("B", "S", {6}, [&](const Axes& p) { C(0, tp::floordiv(p[0], 3), tp::floormod(p[0], 3)) = A(p[0]) * 2U; });
  });
  CHECK(tp::structural_diff(kept(function, reverse).func(), expected).value_or("") == "");
}

DEVICE_TEST("a reshape by a run-time extent is inlined, and never divides by zero") {
  const auto reshaping = [](bool stored_flat) -> tp::ir::PrimFunc {
    return tp::kernel("f(A, C)", [=](In<16> A, Out<"m", "n"> C) {
      const Index m = C.extent(0);
      const Index n = C.extent(1);
      const auto B = tp::alloc_buffer<Word>({m * n + 1}, "B");
      if (stored_flat) stage("B", "SS", {m, n}, [&](const Axes& v) { B(v[0] * n + v[1]) = A(v[0]) * A(v[1]); });
      if (!stored_flat) stage("B", "S", {m * n + 1}, [&](const Axes& v) { B(v[0]) = A(v[0]) * 2U; });
      stage("C", "SS", {m, n}, [&](const Axes& v) { C(v[0], v[1]) = B(v[0] * n + v[1]) + 1U; });
    });
  };
  const std::vector<Sizes> sizes{{{"m", 3}, {"n", 5}}, {{"m", 2}, {"n", 0}}, {{"m", 0}, {"n", 2}}};
  for (const bool stored_flat : {false, true}) {
    kept(reshaping(stored_flat), forward, sizes);
    kept(reshaping(stored_flat), reverse, sizes);
  }
}

TEST_CASE("a run-time reshape is refused if its rows may overlap, or may not all be computed") {
  const auto reshaping = [](int more_rows, int more_columns) -> tp::ir::PrimFunc {
    return tp::kernel("f(C)", [=](Out<"m", "n"> C) {
      const Index m = C.extent(0);
      const Index n = C.extent(1);
      const auto B = tp::alloc_buffer<Word>({m * n + 1}, "B");
      stage("B", "SS", {m + more_rows, n + more_columns},
            [&](const Axes& v) { B(v[0] * n + v[1]) = tp::cast<Word>(v[0]); });
      stage("C", "SS", {m, n}, [&](const Axes& v) { C(v[0], v[1]) = B(v[0] * n + v[1]); });
    });
  };
  forward_refused(Refusal::not_invertible, reshaping(0, 1));
  reverse_refused(Refusal::not_covered, reshaping(-1, 0));
  reverse_refused(Refusal::not_covered, reshaping(0, -1));
}

DEVICE_TEST("a reader may be outside any block, and a producer inside a block or an if") {
  kept(program([](auto A, auto B, auto C) {
         doubles(A, B);
         C(0) = B(3);
       }),
       forward);
  kept(program([](auto A, auto B, auto C) {
         stage("tile", "S", {2}, [&](const Axes& tile) {
           stage("B", "S", {4}, [&](const Axes& v) { B(tile[0] * 4 + v[0]) = A(v[0]) + tp::cast<Word>(tile[0]); });
         });
         adds_one(B, C, "C", 7);
       }),
       reverse);
  kept(program([](auto A, auto B, auto C) {
         stage("B", "S", {10}, [&](const Axes& v) { tp::if_(v[0] < 8, [&] { B(v[0]) = A(v[0]); }); });
         adds_one(B, C, "C", 7);
       }),
       reverse);
}

DEVICE_TEST("a consumer of part of a buffer writes only its part, through a cache too") {
  const tp::ir::PrimFunc function = tp::kernel("f(A, C)", [](In<16> A, Out<16> C) {
    const auto B = tp::alloc_buffer<Word>({16}, "B");
    doubles(A, B, 16);
    stage("C", "S", {12}, [&](const Axes& v) { C(v[0]) = B(v[0]); });
  });
  const tp::Schedule s = kept(function, [](tp::Schedule& own) {
    reverse(own);
    own.cache_write("B", 0, "local");
  });
  CHECK(outputs(s.func(), {}, &device())[1] == Words{2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 13, 14, 15, 16});
}

DEVICE_TEST("guards, triangles and split loops survive inlining") {
  const tp::ir::PrimFunc function = tp::kernel("f(A, C)", [](In<5, 5> A, Out<5, 5> C) {
    const auto B = tp::alloc_buffer<Word>({5, 5}, "B");
    stage("B", "SS", {5, 5}, [&](const Axes& v) { B(v[0], v[1]) = A(v[0], v[1]) * 2U; });
    for (auto i : tp::serial(5)) {
      for (auto j : tp::serial(i)) {
        tp::block("C", [&] {
          const auto vi = tp::axis::spatial(5, i);
          const auto vj = tp::axis::spatial(5, j);
          tp::where(i + j != 0 && j < 3);
          C(vi, vj) = B(vj, vi);
        });
      }
    }
  });
  kept(function, forward);
  kept(feeding(7, [](auto B, auto i) { return B(i + 1); }), [](tp::Schedule& s) {
    s.split(s.get_loops("B")[0], 3);
    s.split(s.get_loops("C")[0], 4);
    reverse(s);
  });
}

TEST_CASE("a block that is not a complete stage is not inlined") {
  const tp::ir::PrimFunc chain = feeding(8, [](auto B, auto i) { return B(i); });
  forward_refused(Refusal::root_block, chain, "root");
  reverse_refused(Refusal::root_block, chain, "root");
  forward_refused(Refusal::output_buffer, chain, "C");
  forward_refused(Refusal::several_outputs, program([](auto A, auto B, auto C) {
                    stage("B", "S", {8}, [&](const Axes& v) {
                      B(v[0]) = A(v[0]);
                      C(v[0]) = A(v[0]);
                    });
                  }));
  forward_refused(Refusal::another_writer, program([](auto A, auto B, auto C) {
                    doubles(A, B);
                    adds_one(A, B, "again", 4);
                    adds_one(B, C);
                  }));
  forward_refused(Refusal::reads_own_output, program([](auto A, auto B, auto C) {
                    stage("B", "S", {8},
                          [&](const Axes& v) { B(v[0]) = tp::if_then_else(v[0] > 0, B(v[0] - 1), 0U) + A(v[0]); });
                    adds_one(B, C);
                  }));
  forward_refused(Refusal::not_a_pipeline, program([](auto A, auto B, auto C) {
                    for (auto step : tp::serial(2)) {
                      tp::if_(step > 0, [&] { adds_one(B, C); });
                      doubles(A, B);
                    }
                  }));
  forward_refused(Refusal::not_one_store, program([](auto A, auto B, auto C) {
                    stage("B", "S", {8}, [&](const Axes& v) { tp::if_(v[0] < 9, [&] { B(v[0]) = A(v[0]); }); });
                    adds_one(B, C);
                  }));
  forward_refused(Refusal::not_one_store, program([](auto A, auto B, auto C) {
                    for (auto i : tp::serial(8)) tp::block("B", [&] { B(tp::axis::spatial(8, i)) = A(7 - i); });
                    adds_one(B, C);
                  }));
  forward_refused(Refusal::own_threads, program([](auto A, auto B, auto C) {
                    doubles(A, B);
                    tp::cta_sync();
                    adds_one(B, C);
                  }));
  for (const auto& index : std::vector<std::function<Index(const Axes&)>>{[](const Axes& v) { return v[0]; },
                                                                          [](const Axes& v) { return v[0] + v[1]; },
                                                                          [](const Axes& v) { return v[0] * v[1]; }}) {
    forward_refused(Refusal::not_invertible, program([&](auto A, auto B, auto C) {
                      stage("B", "SS", {4, 2}, [&](const Axes& v) { B(index(v)) = A(v[1]); });
                      adds_one(B, C, "C", 4);
                    }));
  }
}

TEST_CASE("a reduction, or a block with an init, is not inlined either way") {
  const auto with_init = [](const char* kinds) {
    return program([&](auto A, auto B, auto C) {
      stage("B", kinds, {1, 2}, [&](const Axes& v) {
        tp::init([&] { B(v[0]) = 0U; });
        B(v[0]) += A(v[1]);
      });
      stage("C", "S", {1}, [&](const Axes& v) { C(v[0]) = tp::min(B(v[0]), 2U); });
    });
  };
  for (const char* kinds : {"SR", "SS"}) {
    forward_refused(Refusal::reduces, with_init(kinds));
    reverse_refused(Refusal::incomplete_producer, with_init(kinds));
    reverse_refused(Refusal::reduces, with_init(kinds), "B");
  }
}

TEST_CASE("a value is not moved past a change of its inputs, nor an effect repeated") {
  const auto changing = [](bool in_place) -> tp::ir::PrimFunc {
    return tp::kernel("f(A, C)", [=](Out<8> A, Out<8> C) {
      const auto B = tp::alloc_buffer<Word>({8}, "B");
      doubles(A, B);
      if (!in_place) stage("clear", "S", {8}, [&](const Axes& v) { A(v[0]) = 0U; });
      stage("C", "S", {8}, [&](const Axes& v) { (in_place ? A : C)(v[0]) = B(7 - v[0]); });
    });
  };
  forward_refused(Refusal::overwritten, changing(false));
  forward_refused(Refusal::overwritten, changing(true));
  reverse_refused(Refusal::overwritten, changing(true));
  forward_refused(Refusal::overwritten, tp::kernel("f(A, C)", [](Out<8> A, Out<8> C) {
                    const auto B = tp::alloc_buffer<Word>({8}, "B");
                    doubles(A, B);
                    tp::while_([&] { return A(0) < 5U; },
                               [&] {
                                 adds_one(B, C);
                                 adds_one(A, A, "count", 1);
                               });
                  }));
  const tp::ir::PrimFunc aliased = tp::kernel("f(A, C)", [](In<8> A, Out<8> C) {
    tp::may_alias(A, C);
    const auto B = tp::alloc_buffer<Word>({8}, "B");
    doubles(A, B);
    adds_one(B, C);
  });
  forward_refused(Refusal::overwritten, aliased);
  reverse_refused(Refusal::overwritten, aliased);
  forward_refused(Refusal::has_effect, program([](auto /*A*/, auto B, auto C) {
                    stage("B", "S", {4}, [&](const Axes& v) { B(v[0]) = tp::atomic_add(C(9), 1U); });
                    stage("C", "S", {4}, [&](const Axes& v) { C(v[0]) = B(v[0]) + B(3 - v[0]); });
                  }));
}

TEST_CASE("a buffer that is reached opaquely stays") {
  const auto reading = [](const std::function<tp::Expr<Word>(const Line&, const Index&)>& how) {
    return feeding(8, how);
  };
  for (const tp::ir::PrimFunc& function :
       {reading([](auto B, auto i) { return tp::decl_buffer<Word>({2, 4}, B.data())(i / 4, i % 4); }),
        reading([](auto B, auto i) { return tp::match_buffer(B(tp::slice(i, i + 1)), {1})(0); }),
        reading([](auto B, auto i) { return B(tp::lanes<2>(i / 2 * 2))[0]; })}) {
    forward_refused(Refusal::opaque_access, function);
    reverse_refused(Refusal::opaque_access, function);
  }
}

TEST_CASE("a consumer is inlined only into its one producer, if that computes all that it needs") {
  reverse_refused(Refusal::no_producer, feeding(8, [](auto B, auto i) { return B(i); }), "B");
  reverse_refused(Refusal::output_buffer, tp::kernel("f(A, B, C)", [](In<8> A, Out<8> B, Out<8> C) {
                    doubles(A, B);
                    adds_one(B, C);
                  }));
  reverse_refused(Refusal::several_inputs, program([](auto A, auto B, auto C) {
                    const auto D = tp::alloc_buffer<Word>({8}, "D");
                    doubles(A, B);
                    adds_one(A, D, "D");
                    stage("C", "S", {8}, [&](const Axes& v) { C(v[0]) = B(v[0]) + D(v[0]); });
                  }));
  reverse_refused(Refusal::incomplete_producer, program([](auto A, auto B, auto C) {
                    doubles(A, B);
                    adds_one(A, B, "again", 4);
                    adds_one(B, C);
                  }));
  reverse_refused(Refusal::another_consumer, program([](auto A, auto B, auto C) {
                    doubles(A, B);
                    adds_one(B, C);
                    adds_one(B, tp::alloc_buffer<Word>({8}, "D"), "D");
                  }));
  reverse_refused(Refusal::not_covered, feeding(10, [](auto B, auto i) { return tp::if_then_else(i < 8, B(i), 0U); }));
  reverse_refused(Refusal::not_covered, feeding(10, [](auto B, auto i) { return tp::select(i < 8, B(i), 0U); }));
  reverse_refused(Refusal::not_covered, tp::kernel("f(A, C)", [](In<"m"> A, Out<"n"> C) {
                    const auto B = tp::alloc_buffer<Word>({A.extent(0)}, "B");
                    stage("B", "S", {A.extent(0)}, [&](const Axes& v) { B(v[0]) = A(v[0]) * 2U; });
                    stage("C", "S", {C.extent(0)},
                          [&](const Axes& v) { C(v[0]) = tp::if_then_else(v[0] < A.extent(0), B(v[0]), 0U); });
                  }));
  reverse_refused(Refusal::not_one_store, program([](auto A, auto B, auto C) {
                    doubles(A, B);
                    adds_one(B, tp::decl_buffer<Word>({8}, C.data()));
                  }));
  reverse_refused(Refusal::not_invertible, feeding(4, [](auto B, auto i) { return B(2 * i); }));
  reverse_refused(Refusal::not_invertible, feeding(7, [](auto B, auto i) { return B(i) + B(i + 1); }));
  reverse_refused(Refusal::not_invertible, tp::kernel("f(A, C)", [](In<4, 4> A, Out<4> C) {
                    const auto B = tp::alloc_buffer<Word>({4, 4}, "B");
                    stage("B", "SS", {4, 4}, [&](const Axes& v) { B(v[0], v[1]) = A(v[0], v[1]); });
                    stage("C", "S", {4}, [&](const Axes& v) { C(v[0]) = B(v[0], v[0]); });
                  }));
}

DEVICE_TEST("a chain that is longer than the IR is deep becomes one block") {
  const tp::ir::PrimFunc function = program([](auto A, auto /*B*/, auto C) {
    std::vector<Source> chain{A};
    for (int i = 0; i < 400; ++i) {
      const auto next = tp::alloc_buffer<Word>({8});
      stage("step", "S", {8}, [&](const Axes& v) { next(v[0]) = (chain.back()(v[0]) * 3U + 1U) * 5U + 7U; });
      chain.emplace_back(next);
    }
    adds_one(chain.back(), C);
  });
  tp::Schedule s(function);
  for (int i = 0; i < 400; ++i) s.compute_inline(s.get_blocks().front());
  CHECK(outputs(s.func(), {}, &device()) == outputs(function));
}

TEST_CASE("a step that would make the tree too deep is refused as too large") {
  namespace ir = tp::ir;
  const ir::PrimFunc shallow = tp::Schedule(program([](auto A, auto /*B*/, auto C) { adds_one(A, C); })).func();
  const int room = tp::detail::max_depth - shallow.node()->ownership.depth;
  tp::Schedule s(ir::rewrite(shallow, [&](const ir::BufferStore& store) {
    ir::BufferStore deep = store;
    for (int i = 0; i < room; ++i) deep.value = ir::make<ir::Mul>(deep.value, ir::constant(Word{3}));
    return ir::make(std::move(deep));
  }));
  check_refused(s, Refusal::too_large,
                [](tp::Schedule& copy) { copy.split(copy.get_loops(copy.get_blocks().back()).back(), 2); });
}

TEST_CASE("a chain that doubles with each step is refused before it grows too large") {
  tp::Schedule s(program([](auto A, auto /*B*/, auto C) {
    std::vector<Source> chain{A};
    for (int i = 0; i < 40; ++i) {
      const auto next = tp::alloc_buffer<Word>({8});
      stage("square", "S", {8}, [&](const Axes& v) { next(v[0]) = chain.back()(v[0]) * chain.back()(7 - v[0]); });
      chain.emplace_back(next);
    }
    adds_one(chain.back(), C);
  }));
  while (s.can_compute_inline(s.get_blocks().front())) s.compute_inline(s.get_blocks().front());
  check_refused(s, Refusal::too_large, [](tp::Schedule& copy) { copy.compute_inline(copy.get_blocks().front()); });
  check_refused(s, Refusal::ambiguous_name, [](tp::Schedule& copy) { copy.compute_inline("square"); });
  check_refused(s, Refusal::unknown_name, [](tp::Schedule& copy) { copy.compute_inline("cube"); });
  CHECK(s.trace().size() > 8);
}

TEST_CASE("an error is one line with both places, and its report marks the block in the script") {
  const int line = __LINE__;
  tp::Schedule s(program([](auto A, auto B, auto C) {
    adds_one(A, B, "first");
    stage("two\nlines", "R", {8}, [&](const Axes& v) { C(0) += B(v[0]); });
  }));
  const auto error = thrown<tp::ScheduleError>([&] { s.compute_inline("two\nlines"); });
  const std::string block_line = tp::detail::concat("inlining_test.cpp:", line + 3);
  check_has(error.what(),
            {tp::detail::concat("inlining_test.cpp:", line + 5, ": compute_inline: the block 'two lines'"), block_line,
             "reduction"});
  const std::string report = error.report();
  const std::size_t mark = report.find("^^^");
  CHECK(report.starts_with(error.what()));
  CHECK(report.find("T.sblock(\"two\\nlines\"):\n") < mark);
  CHECK(report.find("T.axis.reduce") > mark);
  CHECK(report.find(block_line, mark) < report.find('\n', mark));
}
