// The stream-ordered allocator. Its memory belongs to a pool, or to a graph if it was allocated during a capture, and
// never to a context.
#pragma once
#include "driver.hpp"

namespace ptxrun {

// ---- Pools (api_pool.cpp) ----

Task beginFree(u64 address);  // takes the memory from the program at once; the task lets go of it
void releaseSpareMemory();    // what a stream, event or context synchronisation does to every pool
CUmemoryPool poolOf(const Allocation*);

// ---- Graphs (api_graph.cpp) ----

u64 captureAllocation(Stream&, u64 bytes, int device);
void captureFree(Stream&, u64 address);
Task freeGraphAllocation(const Allocation&);

}  // namespace ptxrun
