// Keeps the memory of tensors for the graphs that have captured them.
#pragma once

#include <atomic>
#include <cstddef>
#include <list>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

#include "tirpp/detail/toolkit/driver_api.hpp"

namespace tirpp::detail::cuda {

class GraphLoans {
 public:
  /// Holds `memory` for as long as the graph that is capturing `stream`, or any executable graph that is made from it.
  void lend(std::vector<std::shared_ptr<std::byte>> memory, void* stream) {
    static const Calls& calls = *new Calls;
    Loan& loan = [&]() -> Loan& {
      const std::scoped_lock lock(mutex_);
      return loans_.emplace_back(*this, std::move(memory));
    }();
    // The driver calls this on a thread that may not free device memory.
    const auto end = [](void* ended) {
      GraphLoans& lender = static_cast<Loan*>(ended)->lender;
      static_cast<Loan*>(ended)->has_ended = true;
      lender.any_has_ended_ = true;
    };
    int status = 0;
    void* graph = nullptr;
    void* object = nullptr;
    // If any of this fails, the loan never ends.
    if (calls.library.problem().empty() &&
        calls.cuStreamGetCaptureInfo_v3(stream, &status, nullptr, &graph, nullptr, nullptr, nullptr) == 0 &&
        calls.cuUserObjectCreate(&object, &loan, end, 1, Driver::no_destructor_sync) == 0)
      calls.cuGraphRetainUserObject(graph, object, 1, Driver::move_to_graph);
  }

  /// Lets go of what the graphs that have ended held. That may wait for the device.
  void collect() {
    if (!any_has_ended_.exchange(false)) return;
    std::list<Loan> ended;
    const std::scoped_lock lock(mutex_);
    for (auto next = loans_.begin(); next != loans_.end();) {
      if (const auto loan = next++; loan->has_ended) ended.splice(ended.end(), loans_, loan);
    }
  }

 private:
  struct Calls {
    Calls() : library({"libcuda.so.1"}) {}

    SharedLibrary library;
    TIRPP_GRAPH_FUNCTIONS(TIRPP_IMPORT)
  };

  struct Loan {
    Loan(GraphLoans& its_lender, std::vector<std::shared_ptr<std::byte>> lent)
        : lender(its_lender), memory(std::move(lent)) {}

    GraphLoans& lender;
    std::vector<std::shared_ptr<std::byte>> memory;
    std::atomic<bool> has_ended = false;
  };

  std::mutex mutex_;
  std::list<Loan> loans_;
  std::atomic<bool> any_has_ended_ = false;
};

}  // namespace tirpp::detail::cuda
