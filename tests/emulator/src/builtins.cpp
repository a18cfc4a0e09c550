#include "builtins.hpp"

#include <cstdio>

#include "memory.hpp"

namespace ptxrun {
namespace {

std::string read_string(Warp& w, int l, u64 address) {
  if (address == 0) return "(null)";
  std::string s;
  while (char c = *w.resolve(Space::Generic, address++, 1, 1, Read, l)) s += c;
  return s;
}

// The arguments are packed in a buffer, each at its natural alignment.
u64 print(Warp& w, int l, const u64* arguments) {
  std::string pattern = read_string(w, l, arguments[0]), out;
  u64 next = arguments[1], count = 0;
  auto take = [&](u32 bytes) {
    next = round_up(next, bytes) + bytes;
    ++count;
    return load_bytes(w.resolve(Space::Generic, next - bytes, bytes, bytes, Read, l), bytes);
  };
  auto among = [](char c, Text set) { return set.find(c) != Text::npos; };
  for (const char* p = pattern.c_str(); *p != 0; ++p) {
    bool percent = *p == '%';
    if (percent) ++p;
    if (!percent || *p == '%') {
      out += *p;
      continue;
    }
    std::string spec = "%";
    for (; among(*p, "-+ #0123456789.*"); ++p) spec += *p == '*' ? std::to_string(s32(take(4))) : std::string(1, *p);
    std::string size;
    for (; among(*p, "hlzjt"); ++p) size += *p;
    bool wide = !size.empty() && size[0] != 'h';
    if (among(*p, "diouxX") && wide)
      out += format((spec + 'l' + *p).c_str(), take(8));
    else if (among(*p, "diouxXc") && !wide)
      out += format((spec + size + *p).c_str(), u32(take(4)));
    else if (among(*p, "fFeEgGaA"))
      out += format((spec + *p).c_str(), std::bit_cast<double>(take(8)));
    else if (*p == 'p')
      out += format((spec + *p).c_str(), reinterpret_cast<void*>(take(8)));
    else if (*p == 's')
      out += format((spec + *p).c_str(), read_string(w, l, take(8)).c_str());
    else
      w.illegal(l, "unsupported printf conversion in \"" + pattern + "\"");
  }
  std::fwrite(out.data(), 1, out.size(), stdout);
  std::fflush(stdout);
  return count;
}

u64 assertion_failed(Warp& w, int l, const u64* a) {
  w.fault(l, CUDA_ERROR_ASSERT,
          format("%s:%u: %s: Assertion `%s` failed", read_string(w, l, a[1]).c_str(), u32(a[2]),
                 read_string(w, l, a[3]).c_str(), read_string(w, l, a[0]).c_str()));
}

const char heap_owner = 0;

u64 heap_allocate(Warp& w, int /*unused*/, const u64* a) {
  return a[0] != 0 && a[0] <= 8 << 20 ? allocate(Allocation::Global, a[0], w.grid->device, &heap_owner, 16).address : 0;
}

u64 heap_free(Warp& w, int l, const u64* a) {
  Allocation* block = find_allocation(a[0]);
  if (block != nullptr && block->address == a[0] && block->owner == &heap_owner)
    release(*block);
  else if (a[0] != 0)
    w.fault(l, CUDA_ERROR_ILLEGAL_ADDRESS, format("free(%#lx) of a pointer that malloc did not return", a[0]));
  return 0;
}

constexpr auto builtins = std::to_array<Builtin>({{"vprintf", 2, print},
                                                  {"__assertfail", 5, assertion_failed},
                                                  {"malloc", 1, heap_allocate},
                                                  {"free", 1, heap_free}});

}  // namespace

const Builtin* find_builtin(Text name) {
  for (const Builtin& b : builtins)
    if (b.name == name) return &b;
  return nullptr;
}

}  // namespace ptxrun
