// Blocks, metaprogramming, and what only a GPU runs: threads and the author's own CUDA.
#include <boost/hana/define_struct.hpp>
#include <cstdint>

#include "cases.hpp"

namespace witness {
namespace {

using SquareIn = const tp::Buffer<const float, 8, 8>&;
using Square = const tp::Buffer<float, 8, 8>&;

void blocks(Cases& cases) {
  cases.run(tp::kernel("matmul(A, B, C)", [](SquareIn A, SquareIn B, Square C) {
    for (auto [i, j, k] : tp::grid(8, 8, 8)) {
      tp::block("C", [&] {
        const auto [vi, vj, vk] = tp::axis::remap<"SSR">(i, j, k);
        tp::init([&] { C(vi, vj) = 0; });
        C(vi, vj) += A(vi, vk) * B(vk, vj);
      });
    }
  }));
  cases.run(tp::kernel("two_stages(A, C)", [](FloatsIn A, Floats C) {
    const auto B = tp::alloc_buffer<float>({16}, "B");
    for (auto i : tp::serial(16)) {
      tp::block("B", [&] {
        const auto [vi] = tp::axis::remap<"S">(i);
        B(vi) = A(vi) * 2;
      });
    }
    for (auto i : tp::serial(16)) {
      tp::block("C", [&] {
        const auto [vi] = tp::axis::remap<"S">(i);
        C(vi) = B(15 - vi) + 1;
      });
    }
  }));
  cases.run(
      tp::kernel("split_with_where(A, B)", [](const tp::Buffer<const int, "n">& A, const tp::Buffer<int, "n">& B) {
        const auto n = A.extent(0);
        for (auto [outer, inner] : tp::grid(tp::ceildiv(n, 4), 4)) {
          tp::block("B", [&] {
            const auto vi = tp::axis::spatial(n, outer * 4 + inner);
            tp::where(outer * 4 + inner < n);
            B(vi) = A(vi) + 1;
          });
        }
      }));
  cases.run(tp::kernel("axis_kinds(A, B)", [](IntsIn A, Ints B) {
    for (auto i : tp::serial(1, 16)) {
      tp::block("scan", [&] {
        const auto vi = tp::axis::scan(1, 16, i);
        const auto vo = tp::axis::opaque(16, 16 - i);
        tp::reads(A(vo), B(vi - 1));
        tp::writes(B(vi));
        B(vi) = B(vi - 1) + A(vo);
      });
    }
  }));
  cases.run(tp::kernel("wide_axes(A, B)", [](const tp::Buffer<const int, "m", "n">& A, const tp::Buffer<int, "m">& B) {
    for (auto [i, k] : tp::grid(A.extent64(0), A.extent64(1) - 2)) {
      tp::block("B", [&] {
        const auto [vi] = tp::axis::remap<"S">(i);
        const auto vk = tp::axis::reduce(2, A.extent64(1), k + 2);
        tp::init([&] { B(vi) = 100; });
        B(vi) += A(vi, vk);
      });
    }
  }));
  cases.run(tp::kernel("given_regions(A, B)", [](SquareIn A, Square B) {
    for (auto i : tp::serial(8)) {
      tp::block("row", [&] {
        const auto [vi] = tp::axis::remap<"S">(i);
        tp::reads(A);
        tp::writes(B(vi, tp::slice(2, 6)));
        tp::block_attr("depth", 3);
        B(vi, 3) = A(0, vi);
      });
    }
  }));
  cases.run(tp::kernel("nested_blocks(A, B)", [](SquareIn A, Square B) {
    for (auto i : tp::serial(8)) {
      tp::block("row", [&] {
        const auto [vi] = tp::axis::remap<"S">(i);
        const auto cache = tp::alloc_buffer<float>({8}, "cache", {.scope = "local"});
        for (auto j : tp::serial(8)) {
          tp::block("load", [&] {
            const auto [vj] = tp::axis::remap<"S">(j);
            cache(vj) = A(vi, vj);
          });
        }
        for (auto j : tp::serial(2, 6)) B(vi, j) = cache(j - 1) + cache(j + 1);
      });
    }
  }));
  cases.run(tp::kernel("matched_regions(A, B)", [](SquareIn A, Square B) {
    for (auto i : tp::serial(2)) {
      tp::block("tile", [&] {
        const auto [vi] = tp::axis::remap<"S">(i);
        const auto pitch = tp::var("pitch");
        const auto offset = tp::var("offset");
        const auto tile = tp::match_buffer(A(tp::slice(vi * 4, vi * 4 + 4), tp::slice(2, 6)), {4, 4}, "tile",
                                           {.strides = {pitch, 1}, .elem_offset = offset});
        const auto row = tp::match_buffer(B(vi, tp::slice(0, 4)), {4}, "row");
        for (auto j : tp::serial(4)) row(j) = tile(j, 1) + (pitch + offset);
      });
    }
  }));
  cases.print(tp::kernel("no_realize(A)", [](Ints A) { tp::block("bare", [&] { A(0) = 1; }, {.realize = false}); }));
  cases.print(tp::kernel("axes_with_no_values(A)",
                         [](Ints A) { tp::block("bare", [&] { A(tp::axis::spatial(16)) = 1; }, {.realize = false}); }));
}

struct Accumulator {
  BOOST_HANA_DEFINE_STRUCT(Accumulator, (tp::BufferOf<float, 1>, sums));

  explicit Accumulator(int count) : sums(tp::alloc_local<float>({count})) {}
  void start(int slot, const tp::Expr<float>& x) const { sums(slot) = x; }
  void add(int slot, const tp::Expr<float>& x) const { sums(slot) += x; }
};

void metaprograms(Cases& cases) {
  cases.run(tp::kernel("meta_var(A, B)", [](FloatsIn A, Floats B) {
    const int width = 4;
    for (auto [row, column] : tp::grid(16 / width, width)) {
      const auto at = row * width + column;
      B(at) = A(at) * width;
    }
  }));
  cases.run(tp::kernel("inlined(A, B)", [](FloatsIn A, Floats B) {
    const auto scale = [&](int first, float factor) {
      for (auto i : tp::serial(8)) B(i + first) = A(i) * factor;
    };
    scale(2, 0.5F);
    scale(8, 3);
  }));
  cases.run(tp::kernel("static_for(A)", [](Ints A) {
    tp::static_for<3>([&](auto level) {
      constexpr int half = 4 >> level;
      for (auto i : tp::serial(half * 2)) A(i) += A(i + half * 2);
    });
  }));
  cases.run(tp::kernel("meta_class(A, B)", [](FloatsIn A, Floats B) {
    const auto both = tp::meta_class<Accumulator>("both", 2);
    both.start(0, A(0));
    both.start(1, A(1));
    for (auto i : tp::serial(2, 16)) both.add(1, A(i));
    B(0) = both.sums(0) - both.sums(1);
  }));
}

void threads(Cases& cases) {
  cases.print(tp::kernel("grid_of_threads(A)", [](const tp::Buffer<float, "n">& A) {
    const auto cta = tp::cta_id(tp::ceildiv(A.extent(0), 128));
    const auto i = tp::let(cta * 128 + tp::thread_id(128), "i");
    tp::if_(i >= A.extent(0), [] { tp::return_(); });
    A(i) = 1;
  }));
  cases.print(tp::kernel("thread_bindings(A)", [](Square A) {
    for (auto i : tp::thread_binding(8, "blockIdx.y")) {
      for (auto j : tp::thread_binding(2, 8, "threadIdx.x")) A(i, j) = 1;
    }
  }));
  cases.print(tp::kernel("env_thread(A)", [](Ints A) {
    const auto t = tp::env_thread("threadIdx.x");
    tp::launch_thread(t, 16, [&] { A(t) = t; });
    tp::launch_thread(t, 4, [&] { A(t) += 1; });
    tp::launch_thread("blockIdx.z", 2, [&](const auto& z) { A(z) = 0; });
  }));
  cases.print(tp::kernel("device_entries(A)", [](const tp::Buffer<int, "n">& A) {
    tp::device_entry([&] {
      tp::min_ctas_per_sm(2);
      const auto [x, y, z] = tp::thread_id(32, 2, 2);
      A(tp::cta_id(tp::sm_count())) = x + y + z + tp::warp_id() + tp::lane_id() + tp::cta_size();
    });
    tp::device_entry([&] { A(tp::cta_id(A.extent64(0))) = tp::warpgroup_id(2); });
    tp::device_entry([&] {
      const auto cta = tp::cta_id(2 * tp::max_active_clusters());
      A(cta) = tp::cluster_rank(2);
    });
  }));
  cases.print(tp::kernel("shared_memory(A)", [](Floats A) {
    const auto t = tp::thread_id(16);
    const auto S = tp::alloc_shared<float>({16}, "S", {.alignment = 128});
    S(t) = A(t);
    tp::cta_sync();
    A(t) = S(15 - t);
  }));
  cases.print(tp::kernel("scopes(n)", [](const tp::Expr<int>& n) {
    for (const char* scope : {"shared.dyn", "warp", "wmma.accumulator"})
      tp::alloc_buffer<float>({n}, "S", {.scope = scope})(0) = 0;
  }));
  cases.print(tp::kernel("warps(A)", [](Floats A) {
    const auto lane = tp::thread_id(32);
    auto x = tp::local(A(lane % 16), "x");
    x += tp::shfl_xor(x, 16);
    x += tp::shfl_up(x, 1, {.width = 8});
    x += tp::shfl_down(x, 2, {.mask = 0xFFFFU});
    x += tp::popcount(tp::ballot(x > 0));
    tp::warp_sync();
    tp::warp_sync(0xFU);
    A(tp::lanes<2>(0)) = tp::shfl_idx(tp::pack(x, x), 0);
  }));
  cases.print(tp::kernel("atomics(A)", [](Ints A) {
    using enum tp::MemoryOrder;
    A(1) = tp::atomic_add(A(0), 1);
    A(2) = tp::atomic_cas(A(0), 1, 2);
    tp::atomic_add(A(0), 1, release, tp::MemoryScope::cta);
    tp::atomic_min(A(0), 1);
    tp::atomic_max(A(0), 2);
    tp::atomic_and(A(0), 3);
    tp::atomic_or(A(0), 4);
    tp::atomic_xor(A(0), 5);
    tp::atomic_exchange(A(0), 6);
    tp::fence();
    tp::fence(acq_rel, tp::MemoryScope::system);
    tp::atomic_store(A(3), tp::atomic_load(A(0), acquire), release);
  }));
}

void cuda(Cases& cases) {
  cases.print(tp::kernel("prefetch(A)", [](SquareIn A) {
    tp::prefetch(A(1, 2));
    tp::prefetch(A(tp::slice(0, 4), tp::slice(0, 8)));
  }));
  cases.print(tp::kernel("printed(A, B)",
                         [](IntsIn A, FloatsIn B) { tp::print("100% \"A\": ", A(0), ", ", B(0), " ", A(1) > 0); }));
  cases.print(tp::kernel("printed_types(A)", [](IntsIn A) {
    tp::print(A(tp::lanes<2>(0)), A(0) > 0, tp::cast<std::uint8_t>(A(0)), tp::cast<tp::bf16>(A(0)), 1.5, true, 7);
    tp::print("");
  }));
  cases.print(tp::kernel("device_function(A)", [](Ints A) {
    const tp::DeviceFunction<int(const int*, int)> peek("peek",
                                                        "__device__ int peek(const int* p, int i) { return p[i]; }");
    A(0) = peek(A(1), 2);
  }));
  cases.print(tp::kernel("inline_ptx(A, B)", [](Ints A, const tp::Buffer<tp::f16, 16>& B) {
    A(0) = tp::Ptx<int(int)>("neg.s32 %0, %1;")(A(1));
    A(tp::lanes<2>(0)) = tp::Ptx<tp::Vec<int, 2>(const int*)>("ld.v2.s32 {%0, %1}, [%2];")(A(2));
    B(0) = tp::Ptx<tp::f16(tp::f16)>("neg.f16 %0, %1;")(B(1));
    B(tp::lanes<2>(0)) = tp::Ptx<tp::Vec<tp::f16, 2>(int)>("mov.b32 {%0, %1}, %2;")(A(0));
    tp::Ptx<void(tp::Vec<int, 2>)>("// \"%0\"\n\t// %1 %%laneid")(A(tp::lanes<2>(4)));
  }));
}

}  // namespace

void add_blocks(Cases& cases) {
  blocks(cases);
  metaprograms(cases);
  threads(cases);
  cuda(cases);
}

}  // namespace witness
