// Holds the library's bodies. It also traces a kernel and makes a tensor, which header_only.cpp uses.
#define TIRPP_IMPLEMENTATION
#include <tirpp/tirpp.hpp>

namespace tp = tirpp;

// NOLINTBEGIN(misc-use-internal-linkage)
[[gnu::visibility("default")]] tp::ir::PrimFunc squares(void (*store)(const tp::Buffer<int, 4>&,
                                                                      const tp::Expr<int>&)) {
  return tp::kernel("squares(out)", [=](const tp::Buffer<int, 4>& out) { store(out, tp::thread_id(4)); });
}

[[gnu::visibility("default")]] tp::Tensor<int> four_zeros() { return {tp::Device::automatic(), {4}}; }
// NOLINTEND(misc-use-internal-linkage)
