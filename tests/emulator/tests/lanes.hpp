// Compares one-thread expressions with the host's answers, over edge cases and random inputs.
// The including file defines CASES as a list of
//   SAME(inputs, expression)                       both sides compute the same expression
//   CASE(inputs, device, host, tolerance in ulps)
// Expressions see a, b, c (64 bits), x, y, z (32 bits), i, j, k (signed), f, g, h (float) and p, q, r (double).
#pragma once
#include "harness.hpp"

enum Inputs : u8 { Ints, Halves, Floats, Doubles };

template <class To, class From>
SHARED_CODE inline To as(From value) {
  To out{};
  memcpy(static_cast<void*>(&out), static_cast<const void*>(&value),
         sizeof(To) < sizeof(From) ? sizeof(To) : sizeof(From));
  return out;
}

#define VARIABLES                                                              \
  [[maybe_unused]] u32 x = a, y = b, z = c;                                    \
  [[maybe_unused]] int i = x, j = y, k = z;                                    \
  [[maybe_unused]] float f = as<float>(x), g = as<float>(y), h = as<float>(z); \
  [[maybe_unused]] double p = as<double>(a), q = as<double>(b), r = as<double>(c)
#define SAME(inputs, ...) CASE(inputs, (__VA_ARGS__), (__VA_ARGS__), 0)

#ifdef __CUDACC__
#define CASE(inputs, device, host, ulps) \
  if (which-- == 0) return as<u64>(device);
#define DEFINE_CASES(group)                                                                                         \
  __device__ u64 evaluate(int which, u64 a, u64 b, u64 c) {                                                         \
    VARIABLES;                                                                                                      \
    CASES                                                                                                           \
    return 0;                                                                                                       \
  }                                                                                                                 \
  KERNEL cases(int which, const u64* in, u64* out) {                                                                \
    for (int n = threadIdx.x; n < 8192; n += 32) out[n] = evaluate(which, in[3 * n], in[3 * n + 1], in[3 * n + 2]); \
  }
#else
inline u64 make_input(Inputs inputs) {
  u64 bits = random_bits(), choice = random_bits() % 8;
  if (inputs == Ints)
    return choice == 0   ? bits % 70
           : choice == 1 ? (1ull << bits % 64) - (bits >> 63)
           : choice == 2 ? -(bits % 5)
                         : bits;
  static const auto edges = std::to_array<double>({0, 1, 0.5, 2, 1.5, 2.5, INFINITY, NAN, 65504, 65520, 448, 464, 57344,
                                                   61440, 0x1p-149, 0x1p-24, 0x1p-25, 0x1p31, 0x1p63});
  static const auto half_edges =
      std::to_array<u16>({0, 0x8000, 1, 0x3C00, 0x3F80, 0x7C00, 0xFC00, 0x7F80, 0xFF80, 0x7BFF, 0x7F7F, 0x7FFF});
  if (inputs == Halves)
    return choice == 0 ? half_edges[bits % 12] * 0x10001u : choice < 4 ? (bits & 0x87FF87FF) | 0x38003800 : bits;
  double unit = s64(random_bits()) * 0x1p-63;
  double v = choice == 0   ? std::copysign(edges[bits % std::size(edges)], unit)
             : choice == 1 ? unit
             : choice == 2 ? std::ldexp(int(unit * 4096), bits % 24 - 20)
                           : std::ldexp(unit, choice == 3 ? bits % 80 - 40 : bits % 8);
  return choice == 7 ? bits : inputs == Floats ? as<u32>(float(v)) : as<u64>(v);
}

template <class T>
bool agrees(u64 bits, T expected, u64 ulps) {
  u64 wanted = as<u64>(expected), sign = 1ull << (8 * sizeof(T) - 1);
  if constexpr (!std::is_integral_v<T>)
    if (T got = as<T>(bits); got != got || expected != expected) return got != got && expected != expected;
  auto ordered = [=](u64 v) { return v & sign ? sign - (v ^ sign) : sign + v; };
  return ulps ? std::max(ordered(bits), ordered(wanted)) - std::min(ordered(bits), ordered(wanted)) <= ulps
              : bits == wanted;
}

template <class T>
void add_case(const char* file, int which, const char* text, Inputs inputs, T (*host)(u64, u64, u64), u64 ulps) {
  add_test(file, text, OnlyDefault, [=] {
    auto in = generate(3 * 8192, [=](int) { return make_input(inputs); });
    Buffer<u64> out(8192);
    OK(run("cases", {1, 32}, which, Buffer(in), out));
    for (const u64* v = in.data(); u64 got : out.read()) {
      T expected = host(v[0], v[1], v[2]);
      if (!agrees(got, expected, ulps))
        std::printf("%llx, %llx, %llx gives %llx, not %llx\n", v[0], v[1], v[2], got, as<u64>(expected)), std::exit(1);
      v += 3;
    }
  });
}

#define CASE(inputs, device, host, ulps) \
  add_case(                              \
      file, which++, #device, inputs,    \
      +[](u64 a, u64 b, u64 c) {         \
        VARIABLES;                       \
        return host;                     \
      },                                 \
      ulps);
#define DEFINE_CASES(group) \
  const bool added_##group = [](const char* file, int which) { CASES return true; }(__FILE__, 0);
#endif
