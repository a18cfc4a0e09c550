// Stream capture, graph replay, and the memory that graphs own.
#include "pools.hpp"

namespace ptxrun {

// The address is fixed at capture. It lasts while a graph names it, or the program has yet to free it.
struct GraphAllocation {
  Allocation& memory;
  bool freed_by_its_graph = false;

  explicit GraphAllocation(Allocation& a) : memory(a) { a.owned = a.mapped = false; }
  GraphAllocation(const GraphAllocation&) = delete;
  ~GraphAllocation();
};

namespace {

struct ExecutableGraph {
  std::shared_ptr<Graph> graph;
  bool frees_on_launch;
};

Registry<Graph, CUgraph> graphs{"graph", CUDA_ERROR_INVALID_VALUE};
Registry<ExecutableGraph, CUgraphExec> executables{"executable graph", CUDA_ERROR_INVALID_VALUE};
// By address. Both outlive the program's static destructors.
auto& graph_allocations = *new std::map<u64, std::weak_ptr<GraphAllocation>>;
auto& unfreed = *new std::map<u64, std::shared_ptr<GraphAllocation>>;

bool has(const std::vector<std::shared_ptr<GraphAllocation>>& list, const std::shared_ptr<GraphAllocation>& a) {
  return std::ranges::find(list, a) != list.end();
}

bool has_memory_nodes(const Graph& g) { return !g.allocates.empty() || !g.frees.empty(); }

void launch_graph(const ExecutableGraph& e, Stream& s) {
  const Graph& g = *e.graph;
  if (s.capture && has_memory_nodes(g))
    s.capture->invalidate(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "a graph that allocates or frees cannot be a child");
  for (const auto& a : g.allocates)
    require(!a->memory.owned || e.frees_on_launch, "an allocation of the graph's last launch has not been freed");
  for (const auto& a : g.frees)
    require(a->memory.owned || a->freed_by_its_graph, "the graph frees memory that is not allocated");
  s.enqueue([graph = e.graph] {
    for (const Task& task : graph->tasks) task();
  });
  for (const auto& a : g.allocates) {
    a->memory.owned = true;
    unfreed[a->memory.address] = a;
  }
  for (const auto& a : g.frees) {
    a->memory.owned = false;
    unfreed.erase(a->memory.address);
  }
}

}  // namespace

GraphAllocation::~GraphAllocation() {
  graph_allocations.erase(memory.address);
  release(memory);
}

u64 capture_allocation(Stream& s, u64 bytes, int device) {
  auto a = std::make_shared<GraphAllocation>(allocate(Allocation::InGraph, bytes, device, nullptr));
  graph_allocations[a->memory.address] = a;
  s.enqueue([a] {
    a->memory.mapped = true;
    fill_allocation(a->memory, 0, a->memory.bytes, junk);
  });
  s.capture->graph.allocates.push_back(a);
  return a->memory.address;
}

void capture_free(Stream& s, u64 address) {
  require(graph_allocations.contains(address), "a capturing stream can free only what a graph allocates");
  auto a = graph_allocations[address].lock();
  Graph& g = s.capture->graph;
  require(!a->freed_by_its_graph && !has(g.frees, a), "a graph frees this allocation already");
  s.enqueue([a] { a->memory.mapped = false; });
  a->freed_by_its_graph = has(g.allocates, a);
  g.frees.push_back(a);
}

Task free_graph_allocation(const Allocation& memory) {
  return [a = unfreed.extract(memory.address).mapped()] { a->memory.mapped = false; };
}

}  // namespace ptxrun

using namespace ptxrun;

CUresult cuStreamBeginCapture(CUstream handle, CUstreamCaptureMode mode) {
  return api(__func__, [&] {
    Stream& s = stream(handle);
    require(mode >= 0 && mode <= CU_STREAM_CAPTURE_MODE_RELAXED, "unknown capture mode");
    if (s.kind == Stream::Legacy) fail(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "the legacy stream cannot be captured");
    if (s.capture) fail(CUDA_ERROR_ILLEGAL_STATE, "the stream is already capturing");
    s.capture = std::make_shared<Capture>(Capture{{}, {}, {}, &s, mode, thread_id(), new_handle()});
  });
}

CUresult cuStreamEndCapture(CUstream handle, CUgraph* graph) {
  return api(__func__, [&] {
    Stream& s = stream(handle);
    auto capture = s.capture;
    out(graph) = nullptr;
    if (!capture) fail(CUDA_ERROR_ILLEGAL_STATE, "the stream is not capturing");
    if (capture->origin != &s)
      capture->invalidate(CUDA_ERROR_STREAM_CAPTURE_UNMATCHED, "the capture began in another stream");
    if (capture->thread != thread_id() && capture->mode != CU_STREAM_CAPTURE_MODE_RELAXED)
      capture->invalidate(CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD, "the capture began on another thread");
    capture->ended = true;
    for (auto& [h, c] : contexts.objects)
      for (auto& member : c->streams)
        if (member->capture == capture) member->capture = nullptr;
    if (capture->invalid) fail(CUDA_ERROR_STREAM_CAPTURE_INVALIDATED, "an earlier error invalidated the capture");
    for (auto [member, last] : capture->last)
      if (capture->seen[&s][member] < last)
        fail(CUDA_ERROR_STREAM_CAPTURE_UNJOINED, "work in a forked stream was not joined back");
    *graph = graphs.add(std::make_shared<Graph>(std::move(capture->graph)));
  });
}

CUresult cuStreamIsCapturing(CUstream handle, CUstreamCaptureStatus* status) {
  return api(__func__, [&] {
    Capture* c = stream(handle).capture.get();
    out(status) = !c           ? CU_STREAM_CAPTURE_STATUS_NONE
                  : c->invalid ? CU_STREAM_CAPTURE_STATUS_INVALIDATED
                               : CU_STREAM_CAPTURE_STATUS_ACTIVE;
  });
}

CUresult cuGraphGetNodes(CUgraph graph, CUgraphNode* nodes, size_t* count) {
  return api(__func__, [&] {
    if (nodes) fail(CUDA_ERROR_NOT_SUPPORTED, "ptxrun can count a graph's nodes but has no node handles");
    out(count) = graphs[graph]->tasks.size();
  });
}

CUresult cuGraphInstantiate(CUgraphExec* executable, CUgraph graph, unsigned long long flags) {
  return api(__func__, [&] {
    context(), out(executable);
    const std::shared_ptr<Graph>& g = graphs[graph];
    require(!g->instantiated || !has_memory_nodes(*g), "a graph that allocates or frees has one executable at a time");
    g->instantiated = true;
    bool frees_on_launch = flags & CUDA_GRAPH_INSTANTIATE_FLAG_AUTO_FREE_ON_LAUNCH;
    *executable = executables.add(std::make_shared<ExecutableGraph>(ExecutableGraph{g, frees_on_launch}));
  });
}

CUresult cuGraphUpload(CUgraphExec executable, CUstream handle) {
  return api(__func__, [&] { executables[executable], stream(handle); });
}

CUresult cuGraphLaunch(CUgraphExec executable, CUstream handle) {
  return api(__func__, [&] { launch_graph(*executables[executable], stream(handle)); });
}

CUresult cuGraphExecDestroy(CUgraphExec executable) {
  return api(__func__, [&] {
    executables[executable]->graph->instantiated = false;
    executables.remove(executable);
  });
}

CUresult cuGraphDestroy(CUgraph graph) {
  return api(__func__, [&] { graphs.remove(graph); });
}
