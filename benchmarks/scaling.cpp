// How the time and the memory from a lambda to CUDA source grow with a kernel's size. It fails unless they are linear.
#include <malloc.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>
#include <ctime>
#include <new>
#include <tirpp/tirpp.hpp>
#include <vector>

namespace {

namespace tp = tirpp;
using Floats = tp::Buffer<float, "n">;
using Body = void (*)(const Floats& x, int size);

std::size_t live_bytes = 0;
std::size_t peak_bytes = 0;

struct Cost {
  double milliseconds = 0;
  double megabytes = 0;
};

Cost cost_of(Body body, int size) {
  const std::size_t before = peak_bytes = live_bytes;
  const std::clock_t start = std::clock();
  tp::emit_cuda(tp::kernel("grown(x)", [=](const Floats& x) { body(x, size); }));
  return {1e3 * static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC,
          static_cast<double>(peak_bytes - before) / 1e6};
}

/// The sizes alternate, and each time is the least CPU time of five.
bool measure(const char* name, Body body) {
  constexpr std::array sizes{1000, 10'000};
  constexpr double most = 20;  // Ten is linear, and a hundred quadratic. Caches, and vectors that double, add some.
  std::array<Cost, 2> costs{Cost{1e9}, Cost{1e9}};
  for (int round = 0; round < 5; ++round) {
    for (std::size_t i = 0; i < sizes.size(); ++i) {
      const Cost cost = cost_of(body, sizes[i]);
      if (cost.milliseconds < costs[i].milliseconds) costs[i] = cost;
    }
  }
  const double time = costs[1].milliseconds / costs[0].milliseconds;
  const double memory = costs[1].megabytes / costs[0].megabytes;
  std::printf("%-28s %8.1f %8.1f %12.1f %12.1f\n", name, costs[0].milliseconds, costs[0].megabytes, time, memory);
  return time <= most && memory <= most;
}

void stores(const Floats& x, int size) {
  const auto t = tp::thread_id(32);
  for (int i = 0; i < size; ++i) x(i * 32 + t) = x(i * 32 + t) * 2 + 1;
}

void terms(const Floats& x, int size) {
  tp::Expr<float> sum = 0;
  for (int i = 0; i < size; ++i) sum = sum + x(i);
  x(0) = sum;
}

void reuses(const Floats& x, int size) {
  tp::Expr<float> value = x(0);
  for (int i = 0; i < size; ++i) value = value * value + 0.25F;
  x(0) = value;
}

void locals(const Floats& x, int size) {
  std::vector<tp::Local<float>> held;
  held.reserve(size);
  for (int i = 0; i < size; ++i) held.emplace_back(x(i));
  for (int i = 0; i < size; ++i) x(i) = held[size - 1 - i];
}

void branches(const Floats& x, int size) {
  for (int i = 0; i < size; ++i) tp::if_(i < x.extent(0), [&] { x(i) += 1; });
}

void loops(const Floats& x, int size) {
  for (int i = 0; i < size; ++i) {
    for (auto j : tp::serial(x.extent(0))) x(j) += static_cast<float>(i);
  }
}

void exchanges(const Floats& x, int size) {
  const auto t = tp::thread_id(64);
  const auto shared = tp::alloc_shared<float>({64});
  for (int i = 0; i < size; ++i) {
    shared(t) = tp::shfl_xor(x(t), 1);
    tp::cta_sync();
    x(t) = shared(63 - t);
    tp::cta_sync();
  }
}

}  // namespace

// They count the heap. This program has one thread.
void* operator new(std::size_t size) {
  void* memory = std::malloc(std::max<std::size_t>(size, 1));
  if (memory == nullptr) throw std::bad_alloc();
  peak_bytes = std::max(peak_bytes, live_bytes += malloc_usable_size(memory));
  return memory;
}
[[gnu::noinline]] void operator delete(void* memory) noexcept {
  live_bytes -= malloc_usable_size(memory);
  std::free(memory);
}
void operator delete(void* memory, std::size_t /*size*/) noexcept { operator delete(memory); }

int main() {
  std::printf("%-28s %8s %8s %12s %12s\n", "1,000 of", "ms", "MB", "time at 10x", "heap at 10x");
  const std::array linear{measure("stores", stores),
                          measure("terms of one sum", terms),
                          measure("reuses of one value", reuses),
                          measure("live locals", locals),
                          measure("branches", branches),
                          measure("loops", loops),
                          measure("shuffles and barriers", exchanges)};
  return std::ranges::count(linear, false) == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
