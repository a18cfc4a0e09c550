// What the compiler has to say about a loop that it could not make parallel.
#pragma once

#include <string>
#include <vector>

#include "tirpp/support/span.hpp"

namespace tirpp {

/// A loop that runs more slowly than its author may expect.
struct Remark {
  Span span;           ///< The loop's line.
  std::string reason;  ///< One line.
};

namespace detail {

struct Remarks {
  std::vector<Remark> scalar_loops;
  std::vector<Remark> one_thread_nests;
};

}  // namespace detail
}  // namespace tirpp
