// Kernels of any number of like parts.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "meters.hpp"

namespace work {

using Floats = tp::Buffer<float, "n">;

inline void stores(const Floats& x, int size) {
  const auto t = tp::thread_id(32);
  for (int i = 0; i < size; ++i) x(i * 32 + t) = x(i * 32 + t) * 2 + 1;
}

inline void terms(const Floats& x, int size) {
  tp::Expr<float> sum = 0;
  for (int i = 0; i < size; ++i) sum = sum + x(i);
  x(0) = sum;
}

inline void reuses(const Floats& x, int size) {
  tp::Expr<float> value = x(0);
  for (int i = 0; i < size; ++i) value = value * value + 0.25F;
  x(0) = value;
}

inline void locals(const Floats& x, int size) {
  std::vector<tp::Local<float>> held;
  held.reserve(size);
  for (int i = 0; i < size; ++i) held.emplace_back(x(i));
  for (int i = 0; i < size; ++i) x(i) = held[size - 1 - i];
}

inline void branches(const Floats& x, int size) {
  for (int i = 0; i < size; ++i) tp::if_(i < x.extent(0), [&] { x(i) += 1; });
}

inline void loops(const Floats& x, int size) {
  for (int i = 0; i < size; ++i) {
    for (auto j : tp::serial(x.extent(0))) x(j) += static_cast<float>(i);
  }
}

inline void exchanges(const Floats& x, int size) {
  const auto t = tp::thread_id(64);
  const auto shared = tp::alloc_shared<float>({64});
  for (int i = 0; i < size; ++i) {
    shared(t) = tp::shfl_xor(x(t), 1);
    tp::cta_sync();
    x(t) = shared(63 - t);
    tp::cta_sync();
  }
}

inline void elementwise(const Floats& x, const std::function<void(const tp::Expr<int>&)>& body) {
  for (auto i : tp::serial(x.extent(0))) tp::block("stage", [&] { body(tp::axis::spatial(x.extent(0), i)); });
}

inline void taps(const Floats& x, int size) {
  const auto y = tp::arg_buffer<float>({x.extent(0)}, "y");
  elementwise(x, [&](const auto& i) {
    for (int k = 0; k < size; ++k) y(i) += x(tp::min(i + k, x.extent(0) - 1));
  });
}

inline void nests(const Floats& x, int size) {
  for (int k = 0; k < size; ++k) elementwise(x, [&](const auto& i) { x(i) += static_cast<float>(k); });
}

inline void stages(const Floats& x, int size) {
  tp::BufferOf<float, 1> last = x;
  for (int k = 0; k < size; ++k) {
    const tp::BufferOf<float, 1> next =
        k + 1 < size ? tp::alloc_buffer<float>({x.extent(0)}) : tp::BufferOf<float, 1>(x);
    elementwise(x, [&](const auto& i) { next(i) = last(i) * 0.5F + 1; });
    last = next;
  }
}

/// The seconds from the lambda to CUDA source, and the heap's peak in bytes.
inline std::string grow(const std::string& part, int size) {
  const std::map<std::string, void (*)(const Floats&, int)> bodies{
      {"stores", stores}, {"terms", terms},         {"reuses", reuses}, {"locals", locals}, {"branches", branches},
      {"loops", loops},   {"exchanges", exchanges}, {"taps", taps},     {"nests", nests},   {"stages", stages}};
  const auto kernel = tp::kernel("grown(x)", [size, body = bodies.at(part)](const Floats& x) { body(x, size); });
  heap = {.counts_bytes = true};
  const double time = seconds([&] { tp::emit_cuda(kernel); });
  heap.counts_bytes = false;
  return numbers({time, static_cast<double>(heap.peak_bytes)});
}

}  // namespace work
