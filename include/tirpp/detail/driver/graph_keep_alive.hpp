// Keeps the memory of tensors for the graphs that have captured them.
#pragma once

#include <atomic>
#include <cstddef>
#include <list>
#include <memory>
#include <mutex>
#include <utility>

#include "tirpp/detail/support/vector.hpp"
#include "tirpp/detail/toolkit/driver_api.hpp"

namespace tirpp::detail::cuda {

class GraphKeepAlive {
 public:
  /// Holds `memory` for as long as the graph that is capturing `stream`, or any executable graph that is made from it.
  void retain(Vector<std::shared_ptr<std::byte>> memory, void* stream) {
    static const Calls& calls = *new Calls;
    Retained& retained = [&]() -> Retained& {
      const std::scoped_lock lock(mutex_);
      return retained_.emplace_back(*this, std::move(memory));
    }();
    // The driver calls this on a thread that may not free device memory.
    const auto end = [](void* ended) {
      GraphKeepAlive& lender = static_cast<Retained*>(ended)->lender;
      static_cast<Retained*>(ended)->has_ended = true;
      lender.any_has_ended_ = true;
    };
    int status = 0;
    void* graph = nullptr;
    void* object = nullptr;
    // If any of this fails, the loan never ends.
    if (calls.library.problem().empty() &&
        calls.cuStreamGetCaptureInfo_v3(stream, &status, nullptr, &graph, nullptr, nullptr, nullptr) == 0 &&
        calls.cuUserObjectCreate(&object, &retained, end, 1, Driver::no_destructor_sync) == 0)
      calls.cuGraphRetainUserObject(graph, object, 1, Driver::move_to_graph);
  }

  /// Lets go of what the graphs that have ended held. That may wait for the device.
  void collect() {
    if (!any_has_ended_.exchange(false)) return;
    std::list<Retained> ended;
    const std::scoped_lock lock(mutex_);
    for (auto next = retained_.begin(); next != retained_.end();) {
      if (const auto retained = next++; retained->has_ended) ended.splice(ended.end(), retained_, retained);
    }
  }

 private:
  struct Calls {
    Calls() : library({"libcuda.so.1"}) {}

    SharedLibrary library;
    TIRPP_GRAPH_FUNCTIONS(TIRPP_IMPORT)
  };

  struct Retained {
    Retained(GraphKeepAlive& its_lender, Vector<std::shared_ptr<std::byte>> lent)
        : lender(its_lender), memory(std::move(lent)) {}

    GraphKeepAlive& lender;
    Vector<std::shared_ptr<std::byte>> memory;
    std::atomic<bool> has_ended = false;
  };

  std::mutex mutex_;
  std::list<Retained> retained_;
  std::atomic<bool> any_has_ended_ = false;
};

}  // namespace tirpp::detail::cuda
