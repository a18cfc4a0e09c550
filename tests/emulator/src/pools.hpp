// The stream-ordered allocator. Its memory belongs to a pool, or to a graph if it was allocated during a capture, and
// never to a context.
#pragma once
#include "driver.hpp"

namespace ptxrun {

// ---- Pools (api_pool.cpp) ----

Task begin_free(u64 address);  // takes the memory from the program at once; the task lets go of it
void release_spare_memory();   // what a stream, event or context synchronisation does to every pool
CUmemoryPool pool_of(const Allocation* a);

// ---- Graphs (api_graph.cpp) ----

u64 capture_allocation(Stream& s, u64 bytes, int device);
void capture_free(Stream& s, u64 address);
Task free_graph_allocation(const Allocation& memory);

}  // namespace ptxrun
