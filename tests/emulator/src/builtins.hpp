// The external functions that the driver provides to kernels.
#pragma once
#include "machine.hpp"

namespace ptxrun {

struct Builtin {
  Text name;
  size_t arguments;
  u64 (*run)(Warp&, int lane, const u64* arguments);
};

const Builtin* find_builtin(Text name);

}  // namespace ptxrun
