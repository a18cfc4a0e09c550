// tirpp's side of the benchmarks. It does the work that bench.py asks for, and says what that cost.
//
// The request is its arguments. With none, it answers each line of its input, and ends each answer with a NUL.
#include <malloc.h>

#include <algorithm>
#include <cstdlib>
#include <iostream>
#include <iterator>
#include <new>
#include <sstream>
#include <string>
#include <vector>

#include "work/compiling.hpp"
#include "work/copying.hpp"
#include "work/growing.hpp"
#include "work/inlining.hpp"
#include "work/launching.hpp"
#include "work/simulating.hpp"

namespace work {
namespace {

std::string about_kernel(const std::string& request, const tp::ir::Source& kernel) {
  if (request == "script") return tp::to_script(kernel(target()));
  if (request == "source") return numbers({seconds([&] { tp::emit_cuda(kernel, target()); })});
  if (request == "cubin") return build(kernel);
  if (request == "lookup") return numbers({lookup_seconds(kernel)});
  if (request != "nvrtc") throw std::invalid_argument("there is no request " + request);
  const std::string source = source_of(kernel);
  return numbers({seconds([&] { bare_cubin(source); })});
}

std::string answer(const std::vector<std::string>& words) {
  const std::string& request = words.at(0);
  if (request == "nvrtc_version") return cuda::NvrtcRelease::get().name();
  if (request == "chain") return tp::to_script(chain(std::stoi(words.at(1))));
  if (request == "inline")
    return numbers({inlining_seconds(words.at(1), std::stoi(words.at(2)), std::stoul(words.at(3)))});
  if (request == "simulate") return simulate(words.at(1), std::stoul(words.at(2)));
  if (request == "grow") return grow(words.at(1), std::stoi(words.at(2)));
  if (request == "column") return copy_column(std::stoi(words.at(1)));
  if (request == "launch") return launch(std::stoi(words.at(1)), false);
  if (request == "launch_off_heap") return launch(std::stoi(words.at(1)), true);
  return about_kernel(request, kernel_named(words.at(1)));
}

}  // namespace
}  // namespace work

// Inlined, these would make the compiler take `free` for a mismatch with `new`.
[[gnu::noinline]] void* operator new(std::size_t bytes) {
  void* memory = std::malloc(std::max<std::size_t>(bytes, 1));
  if (memory == nullptr) throw std::bad_alloc();
  work::Heap& heap = work::heap;
  ++heap.allocations;
  if (heap.counts_bytes) heap.peak_bytes = std::max(heap.peak_bytes, heap.live_bytes += malloc_usable_size(memory));
  return memory;
}
[[gnu::noinline]] void operator delete(void* memory) noexcept {
  if (work::heap.counts_bytes) work::heap.live_bytes -= malloc_usable_size(memory);
  std::free(memory);
}
void operator delete(void* memory, std::size_t /*bytes*/) noexcept { operator delete(memory); }

int main(int count, char** arguments) try {
  if (count > 1) std::cout << work::answer({arguments + 1, arguments + count}) << '\n';
  for (std::string line; count == 1 && std::getline(std::cin, line);) {
    std::istringstream words(line);
    std::cout << work::answer({std::istream_iterator<std::string>(words), {}}) << '\0' << std::flush;
  }
} catch (const std::exception& error) {
  std::cerr << "host_costs: " << error.what() << '\n';
  return 1;
}
