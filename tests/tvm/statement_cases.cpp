// Functions, buffers, loops and the other statements.
#include <cstdint>
#include <string>

#include "../lang/every_instruction.hpp"
#include "cases.hpp"
#include "tirpp/tile.hpp"

namespace witness {
namespace {

void functions(Cases& cases) {
  cases.run(tp::kernel("saxpy(a, x, y)", [](const tp::Expr<float>& a, const tp::Buffer<const float, "n">& x,
                                            const tp::Buffer<float, "n">& y) {
    for (auto i : tp::serial(x.extent(0))) y(i) = a * x(i) + y(i);
  }));
  cases.run(tp::kernel("scalars(B)", [](const tp::Buffer<double, 16>& B) {
    int at = 0;
    for (const char* type : {"bool", "int8", "uint16", "uint32", "int64", "uint64", "float32", "float64"})
      B(at++) = tp::cast<double>(tp::arg(tp::DataType::parse(type), "x"));
  }));
  cases.run(
      tp::kernel("extent_as_scalar(A, n)", [](const tp::Buffer<int, "n">& A, const tp::Expr<int>& n) { A(0) = n; }),
      {.extents = {{"n", 3}}});
  cases.run(tp::kernel("wide_extent(A)", [](const tp::Buffer<std::int64_t, "n">& A) {
    for (auto i : tp::serial(A.extent64(0))) A(i) = (i << 40) + A.extent(0);
  }));
  cases.run(tp::kernel("attributes(A)", [](const tp::Buffer<int, "n">& A) {
    tp::func_attr("tirx.noalias", true);
    tp::func_attr("count", 3);
    tp::func_attr("ratio", 1.5);
    tp::func_attr("note", "text");
    tp::func_attr("length", A.extent(0));
    A(0) = 1;
  }));
  cases.run(
      tp::kernel("pointers(typed, raw)", [](const tp::Pointer<const float>& typed, const tp::Pointer<tp::Any>& raw) {
        const auto from = tp::decl_buffer<const float>({4, 4}, typed, "from");
        const auto to = tp::decl_buffer<int>({16}, raw, "to");
        to(1) = tp::cast<int>(from(2, 3) * 4);
      }));
  cases.print(tp::kernel("scoped_pointers", [] {
    tp::decl_buffer<float>({1}, tp::arg_pointer<float>("p", "shared"), "P")(0) = 1;
    tp::decl_buffer<int>({1}, tp::arg_pointer("q", "local"), "Q")(0) = 2;
  }));
  cases.print(tp::kernel("private_result(x)", [](const tp::Expr<int>& x) {
    tp::func_private();
    tp::func_ret<std::int64_t>();
    tp::if_(x < 0, [] { tp::return_(0); });
    tp::return_(x);
  }));
  cases.print(tp::kernel("vector_result", [] {
    const tp::DataType dtype = tp::DataType::parse("int16x3");
    tp::func_ret(tp::ir::Type::primitive(dtype));
    tp::return_(tp::arg(dtype, "v"));
  }));
  cases.print(tp::kernel("pointer_result", [] {
    tp::func_ret(tp::ir::Type::pointer(tp::ir::Type::primitive(tp::dtype_of<float>), "shared"));
  }));
  cases.print(tp::kernel("empty", [] {}));
}

void buffers(Cases& cases) {
  cases.run(tp::kernel("strided(x, y)",
                       [](const tp::Strided<const float, "m", "n">& x, const tp::Buffer<float, "n", "m">& y) {
                         for (auto [i, j] : tp::grid(x.extent64(0), x.extent(1))) y(j, i) = x(i, j);
                       }),
            {.extents = {{"m", 3}}});
  // TVM compiles a stride only if it has the width of the first extent.
  cases.print(tp::kernel("narrow_strided(x)", [](const tp::BufferOf<int, 2>& x) { x(x.extent(0) - 1, 0) = 1; }));
  cases.run(tp::kernel("matched_parameter", [] {
    const auto n = tp::size_var("n");
    const auto A = tp::match_buffer<int>(tp::arg_pointer("a"), {n, 2}, "A",
                                         {.strides = {tp::var("pitch"), 1}, .alignment = 16, .offset_factor = 4});
    A(n - 1, 1) = n;
  }));
  cases.print(tp::kernel("offset_parameter", [] {
    const auto offset = tp::var("offset");
    tp::arg_buffer<int>({4}, "A", {.elem_offset = offset, .offset_factor = 8})(0) = offset;
  }));
  cases.run(tp::kernel("auto_broadcast(y)",
                       [](const tp::Buffer<int, 2, 4>& y) {
                         const tp::BufferOptions spread{.buffer_type = tp::BufferType::auto_broadcast};
                         const auto x = tp::arg_buffer<const int>({tp::size_var("m"), tp::size_var("n")}, "x", spread);
                         const auto column = tp::arg_buffer<const int>({2, 1}, "column", spread);
                         for (auto [i, j] : tp::grid(2, 4)) y(i, j) = x(i, j) * column(i, j);
                       }),
            {.extents = {{"m", 1}, {"n", 4}}});
  cases.run(tp::kernel("axis_separators", [] {
    const auto A = tp::arg_buffer<int>({2, 3, 4}, "A", {.axis_separators = {1, 2}});
    const auto S = tp::alloc_local<int>({2, 2}, "S", {.axis_separators = {1}});
    S(1, 1) = A(1, 2, 3);
    A(0, 1, 2) = S(1, 1);
  }));
  cases.run(tp::kernel("rank_zero", [] {
    const tp::AnyBuffer A = tp::arg_buffer(tp::dtype_of<int>, {}, "A");
    A.at({}) = A.at({}) + 1;
  }));
  cases.run(tp::kernel("vector_elements(A)", [](const tp::Buffer<tp::Vec<float, 4>, 3>& A) { A(0) = A(1) * A(2); }));
  cases.run(tp::kernel("allocations(A, B)", [](IntsIn A, Ints B) {
    const auto padded = tp::alloc_local<int>({2, 2}, "padded", {.strides = {5, 2}, .alignment = 32});
    for (auto i : tp::serial(2)) {
      const auto maybe = tp::alloc_buffer<int>({2}, "maybe", {.scope = "local", .condition = i >= 0});
      maybe(i) = A(i);
      padded(i, 1) = maybe(i);
    }
    B(0) = padded(0, 1) - padded(1, 1);
  }));
  cases.run(tp::kernel("offset_allocation(A, B)", [](IntsIn A, Ints B) {
    const auto shifted = tp::alloc_local<int>({4}, "shifted", {.elem_offset = 8, .offset_factor = 4});
    for (auto i : tp::serial(4)) shifted(i) = A(i);
    for (auto i : tp::serial(4)) B(i) = tp::decl_buffer<int>({12}, shifted.data(), "whole")(11 - i);
  }));
  cases.run(tp::kernel("workspace(A, B)", [](const tp::Buffer<const int, "n">& A, const tp::Buffer<int, "n">& B) {
    const auto n = A.extent(0);
    const auto W = tp::alloc_buffer<int>({n}, "W");
    for (auto i : tp::serial(n)) W(i) = A(i) * 2;
    for (auto i : tp::serial(n)) B(i) = W(n - 1 - i);
  }));
  cases.run(tp::kernel("views(A, B)", [](FloatsIn A, Ints B) {
    const auto bits = tp::decl_buffer<const int>({2, 3}, A.data(), "bits", {.strides = {6, 2}, .elem_offset = 1});
    for (auto [i, j] : tp::grid(2, 3)) B(i * 3 + j) = bits(i, j);
  }));
  cases.run(tp::kernel("constants(B)", [](Floats B) {
    const auto table = tp::alloc_const<std::int8_t>({2, 3}, {1, 2, 3, -4, -5, -128}, "table");
    const auto scales = tp::alloc_const<float>({2}, {0.1F, -1e30F}, "scales");
    for (auto [i, j] : tp::grid(2, 3)) B(i * 3 + j) = table(i, j) * scales(i);
  }));
  cases.run(tp::kernel("realize(A, B)", [](IntsIn A, Ints B) {
    const auto reverse = [&](const tp::BufferOf<int, 2>& part) {
      for (auto j : tp::serial(4, 8)) part(7, j) = A(j);
      for (auto j : tp::serial(4)) B(j) = part(7, 7 - j);
    };
    tp::realize<int>({10, 10}, {7, tp::slice(4, 8)}, reverse, "part", {.scope = "local"});
  }));
}

void loops(Cases& cases) {
  cases.run(tp::kernel("loop_kinds(A, B)", [](IntsIn A, Ints B) {
    for (auto i : tp::serial(1, 4)) B(i) = A(i) + i;
    for (auto i : tp::parallel(4, 8)) B(i) = A(i) * 2;
    for (auto i : tp::vectorized(4)) B(i + 8) = A(i) - 1;
    for (auto i : tp::unroll(12, 16)) B(i) = i;
  }));
  cases.run(tp::kernel("steps(n, B)", [](const tp::Expr<int>& n, Ints B) {
    for (auto i : tp::serial(1, 16, 4)) B(i) += i;
    // TVM compiles only a step that it can prove positive.
    for (auto i : tp::serial(n, 16, tp::max(n, 1))) B(i) *= 2;
    for (auto i : tp::unroll(2, 9, 3)) B(i) -= 7;
    for (auto i : tp::parallel(0, 16, 5)) B(i) ^= 64;
    for (auto i : tp::vectorized(0, 16, 4)) B(i) += 100;
    for (auto i : tp::serial(n, 1)) B(i) = 0;
  }));
  cases.run(tp::kernel("backwards(n, B)", [](const tp::Expr<int>& n, Ints B) {
    for (auto i : tp::serial(14, -1, -1)) B(i) += B(i + 1);
    for (auto i : tp::serial(n * 5, n, -5)) B(i) = B(i - 1) - i;
  }));
  cases.run(tp::kernel("counter_types(B)", [](const tp::Buffer<std::int64_t, 16>& B) {
    for (const char* type : {"int8", "uint16", "uint32", "int64", "uint64"}) {
      const auto stop = tp::arg(tp::DataType::parse(type), "stop");
      for (auto i : tp::serial(stop)) B(i) += tp::cast<std::int64_t>(i) + 1;
      for (auto i : tp::serial(stop, stop * 4, 2)) B(i) -= 5;
    }
  }));
  cases.run(tp::kernel("annotated_loops(A)", [](Ints A) {
    for (auto i : tp::serial(4).annotate("stage", 2).annotate("note", "outer")) {
      for (auto j : tp::unroll(4).annotate("weight", 0.5F)) A(i * 4 + j) = i - j;
    }
  }));
  cases.run(tp::kernel("while_loop(A, B)", [](IntsIn A, Ints B) {
    auto i = tp::local(0, "i");
    tp::while_([&] { return i < 10; },
               [&] {
                 B(i) = A(i);
                 i += 3;
               });
  }));
  cases.run(tp::kernel("break_and_continue(A, B)", [](IntsIn A, Ints B) {
    for (auto i : tp::serial(16)) {
      tp::if_(A(i) < 0, [] { tp::continue_(); });
      tp::if_(i > 11, [] { tp::break_(); });
      B(i) = A(i);
    }
  }));
}

void statements(Cases& cases) {
  cases.run(tp::kernel("branches(A, B)", [](IntsIn A, Ints B) {
    for (auto i : tp::serial(16)) {
      tp::if_(A(i) < 0, [&] { B(i) = -1; }).else_([&] {
        tp::if_(A(i) < 10, [&] { B(i) = 0; }).else_([&] { B(i) = 1; });
      });
    }
  }));
  cases.run(tp::kernel("bindings(A, B)", [](IntsIn A, const tp::Buffer<double, 16>& B) {
    const auto sum = tp::let(A(0) + A(1), "sum");
    const auto wide = tp::let<double>(sum, "wide");
    const auto given = tp::var<std::int64_t>("given");
    tp::bind(given, A(2));
    B(0) = wide * given;
  }));
  cases.run(tp::kernel("swap(A)", [](Ints A) {
    const auto first = A(0);
    A(0) = A(1);
    A(1) = first;
  }));
  cases.run(tp::kernel("assertions(n, A)", [](const tp::Expr<int>& n, Ints A) {
    tp::assert_(n % 3 == 0, "whole triples");
    for (auto i : tp::serial(n)) {
      tp::assert_(A(i) != 0);
      A(i) = 100 / A(i);
    }
  }));
  cases.run(tp::kernel("attr_and_evaluate(A)", [](Ints A) {
    tp::attr("stage", 2, [&] { A(0) = 1; });
    tp::evaluate(A(0) + 1);
    tp::attr("note", "text", [&] { A(1) = 2; });
  }));
  cases.run(tp::kernel("masked_store(A, B)", [](IntsIn A, Ints B) {
    tp::store(B(tp::lanes<4>(4)), A(tp::lanes<4>(0)), A(tp::lanes<4>(8)) > 0);
  }));
  cases.run(tp::kernel("masked_tail(A)", [](const tp::Buffer<int, 2, 6>& A) {
    tp::store(A(0, tp::lanes<4>(4)), 9, tp::lanes<4>(4) < 6);
  }));
  // TVM's CPU target masks only a contiguous vector.
  cases.print(tp::kernel("masked_scalars(A, B)", [](IntsIn A, Ints B) {
    tp::store(B(tp::ramp<2>(3, -2)), A(tp::lanes<2>(0)), tp::lanes<2>(0) > 0);
    for (auto j : tp::serial(4)) tp::store(B(j), A(j), A(j) > 0);
  }));
  cases.run(tp::kernel("aliases(A, B)", [](IntsIn A, Ints B) {
    tp::may_alias(A, B);
    B(0) = A(1);
  }));
}

/// Names and text that would be code if they were printed as they are.
void text(Cases& cases) {
  cases.run(tp::kernel("lambda(T, range, a b, 2)", [](IntsIn T, Ints range, const tp::Expr<int>& a, Ints two) {
    int at = 0;
    for (const char* name : {"if", "None", "T", "I", "tvm", "range", "x", "x", "x_1", "_", "__debug__", "é", "x\ny = 1",
                             "print", "int", "self", "lambda"})
      range(at++ % 16) += tp::let(T(0) + a, name);
    two(0) = 0;
  }));
  cases.run(tp::kernel("module_names(A)", [](const tp::Buffer<int, "R", "T", "I">& A) { A(1, 2, 3) = A.extent(1); }));
  cases.print(tp::kernel("quoted_text(A)", [](Ints A) {
    const std::string words = "\"); raise SystemExit('\\n{0}%d\n\r\t\x7f # é \xE2\x80\xA8 \xC2\x85 \"\"\" \\";
    tp::func_attr(words, words);
    tp::assert_(A(0) > 0, words);
    for (auto i : tp::serial(2).annotate(words, words)) {
      tp::block(words, [&] {
        tp::block_attr(words, words);
        tp::attr(words, words, [&] { A(i) = tp::producer_load<int>(words, {i}); });
      });
    }
  }));
}

/// A kernel of tiles as it is written: a grid, edges, a product, a reduction and a scan.
void tiles(Cases& cases) {
  namespace tile = tp::tile;
  cases.print(tp::kernel("tiles_as_values(A, B)",
                         [](const tp::Buffer<const float, "m", "k">& A, const tp::Buffer<float, "m", 4>& B) {
                           const auto all = tile::whole(4);
                           for (auto rows : tile::grid(tile::cut(A.extent(0), 4))) {
                             auto sums = tile::full<float>({rows, all}, 0);
                             for (auto depth : tile::cut(A.extent(1), 3))
                               sums += tile::dot(A(rows, depth), tile::transposed(A(all, depth)));
                             B(rows, all) = tile::cumsum(sums - tile::max(sums, 1), 1);
                           }
                         }));
}

}  // namespace

void add_statements(Cases& cases) {
  functions(cases);
  buffers(cases);
  loops(cases);
  statements(cases);
  text(cases);
  tiles(cases);
  cases.print(test::every_instruction);
  cases.print(test::word_instructions);
}

}  // namespace witness
