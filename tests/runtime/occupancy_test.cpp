// What only the loaded code tells: how many of its clusters fit, and what shared memory its own CUDA takes.
#include <algorithm>
#include <functional>
#include <vector>

#include "devices.hpp"
#include "runtime/exported.hpp"

namespace {

using Ints = std::vector<int>;
using Out = tp::Buffer<int, 3>;

/// Counts the CTAs of a grid that fills the device, each of which has `shared` bytes, through a workspace.
tp::ir::Source persistent(int cluster, int shared) {
  return tp::kernel("persistent(out)", [=](const Out& out) {
    const auto ctas = tp::max_active_clusters() * cluster;
    const auto marks = tp::alloc_buffer<int>({ctas}, "marks");
    tp::device_entry([&] { out(0) = tp::sm_count(); });
    tp::device_entry([&] {
      const auto cta = tp::cta_id(ctas);
      tp::thread_id(1);
      const auto kept = tp::alloc_shared<int>({shared / 4}, "kept");
      kept(tp::cluster_rank(cluster)) = 1;
      marks(cta) = kept(tp::cluster_rank(cluster));
      tp::if_(cta == 0, [&] { out(1) = tp::max_active_clusters(); });
    });
    tp::device_entry([&] { tp::atomic_add(out(2), marks(tp::cta_id(ctas))); });
  });
}

}  // namespace

DEVICE_TEST("a grid, a workspace and a body can depend on how many clusters run at once") {
  for (const tp::Device& device : test::devices(90)) {
    const int sms = device.sm_count();
    for (const auto& [cluster, per_sm] : {std::pair(1, 1), std::pair(2, 2), std::pair(4, 1), std::pair(8, 1)}) {
      const auto kernel = persistent(cluster, 200'000 / per_sm);
      const tp::Tensor<int> out(device, {3});
      tp::compile(kernel, device)(out);
      const Ints found = out.to_vector();
      CHECK((found[0] == sms && found[2] == found[1] * cluster));
      if (device.is_simulator()) {
        CHECK(found[1] == std::max(sms / cluster, 1));
        continue;
      }
      // A cluster lies in one group of multiprocessors, so a GPU leaves some of them idle.
      CHECK((found[2] <= sms * per_sm && found[2] > sms * per_sm / 2));
      if (cluster != 2) continue;
      const tp::Tensor<int> twin(device, {3});
      CHECK(test::Exported(kernel)(twin).empty());
      CHECK(twin.to_vector() == found);
    }
    test::check_throws<tp::LaunchError>({"'kept'", "bytes of shared memory"}, [&] {
      tp::compile(persistent(2, 300'000), device)(tp::Tensor<int>(device, {3}));
    });
  }
}

TEST_CASE("max_active_clusters is refused where the driver cannot be asked once") {
  const auto refused = [](const char* why, const std::function<void(const tp::Expr<int>&)>& first,
                          bool second = false) {
    const auto kernel = tp::kernel("asks(n, out)", [&](const tp::Expr<int>& n, const Out& out) {
      tp::device_entry([&] {
        first(n);
        out(0) = tp::max_active_clusters();
      });
      if (second) tp::device_entry([&] { out(1) = tp::cluster_rank(1); });
    });
    test::check_has(tp::to_script(kernel), {R"(T.call_pure_extern("int32", "max_active_clusters"))"});
    test::check_throws<tp::CompileError>({"occupancy_test.cpp:", "max_active_clusters()", why},
                                         [&] { tp::emit_cuda(kernel, tp::Target::sm(90)); });
  };
  refused("no launch declares clusters", [](const auto& /*n*/) {});
  refused("2 launches declare clusters", [](const auto& /*n*/) { tp::cluster_rank(1); }, true);
  refused("threadIdx.x must be a constant", [](const auto& n) {
    tp::thread_id(n);
    tp::cluster_rank(1);
  });
  refused("'own' must have constant extents", [](const auto& /*n*/) {
    tp::alloc_shared<int>({tp::max_active_clusters()}, "own")(0) = tp::cluster_rank(1);
  });
}

DEVICE_TEST("the shared memory of an author's own CUDA counts against the limit, before anything runs") {
  if (test::device().is_simulator()) return test::skip("it needs a GPU");
  const auto both = tp::kernel("both(n, out)", [](const tp::Expr<int>& n, const Out& out) {
    const tp::DeviceFunction<int(int)> next(
        "next", "int next(int i) { __shared__ volatile int own[64]; own[i] = i + 1; return own[i]; }");
    tp::device_entry([&] { out(0) += 1; });
    tp::device_entry([&] {
      const auto kept = tp::alloc_shared<int>({n}, "kept");
      kept(n - 1) = next(out(0));
      out(0) = kept(n - 1);
    });
  });
  const auto compiled = tp::compile(both, test::device());
  const test::Exported exported(both);
  const tp::Tensor<int> out(test::device(), {3});
  const std::int64_t most = test::device().target().max_shared_bytes() / 4 - 64;
  test::check_throws<tp::LaunchError>({"'kept'", "beside the 256"}, [&] { compiled(most + 1, out); });
  test::check_has(exported(most + 1, out), {"'kept'", "beside the 256"});
  CHECK(out.to_vector()[0] == 0);
  compiled(most, out);
  CHECK(exported(most, out).empty());
  CHECK(out.to_vector()[0] == 4);
}
