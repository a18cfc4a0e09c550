#include "memory.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <cstdlib>

namespace ptxrun {
namespace {

constexpr int kSlotBits = 37;
constexpr u64 kSlotOffset = 0x4'FFFF'F000;  // room for underruns; a 4 GB line is crossed early, to expose lost carries
constexpr u64 kChunk = 8 << 20;             // larger allocations are mapped lazily, in pieces of this size

struct Tables {
  std::vector<Allocation*> slots;       // null once freed
  std::map<u64, Allocation*> hostSide;  // pinned and managed memory, by address
  std::map<u64, Allocation> live;       // by id
  std::map<int, u64> used;              // by device
  u64 nextId = 1;
};
Tables& tables = *new Tables;  // outlives the program's static destructors

bool isLazy(const Allocation& a) { return a.bytes >= kChunk && a.kind != Allocation::Registered; }
u64 slotOf(u64 address) { return (address - kFirstDeviceAddress) >> kSlotBits; }
u64 deviceBytes(const Allocation& a) { return a.hostVisible() || a.kind == Allocation::Pooled ? 0 : a.bytes; }

void requireRoom(int device, u64 bytes) {
  u64 available = settings().memoryBytes - allocatedBytes(device);
  if (bytes > available) fail(CUDA_ERROR_OUT_OF_MEMORY, "%lu bytes requested, %lu free", bytes, available);
}

Allocation& enter(Allocation a) {
  a.id = tables.nextId++;
  Allocation& stored = tables.live[a.id] = a;
  if (a.hostVisible())
    tables.hostSide[a.address] = &stored;
  else
    tables.slots.push_back(&stored);
  tables.used[a.device] += deviceBytes(a);
  return stored;
}

}  // namespace

void fillAllocation(Allocation& a, u64 offset, u64 bytes, u32 pattern) {
  u64 first = roundUp(offset, kChunk), last = (offset + bytes) / kChunk * kChunk;
  if (!isLazy(a) || first >= last) return fillPattern(a.host + offset, bytes, pattern);
  // Map one chunk of the pattern, copy-on-write, over every whole chunk of the range.
  int file = memfd_create("ptxrun", MFD_CLOEXEC);
  bool ok = file >= 0 && ftruncate(file, kChunk) == 0;
  void* chunk = ok ? mmap(nullptr, kChunk, PROT_WRITE, MAP_SHARED, file, 0) : MAP_FAILED;
  ok = chunk != MAP_FAILED;
  if (ok) fillPattern(chunk, kChunk, pattern), munmap(chunk, kChunk);
  for (u64 at = first; ok && at < last; at += kChunk)
    ok = mmap(a.host + at, kChunk, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_FIXED | MAP_NORESERVE, file, 0) !=
         MAP_FAILED;
  if (file >= 0) close(file);
  if (!ok) fail(CUDA_ERROR_OUT_OF_MEMORY, "the host cannot map %lu bytes", bytes);
  fillPattern(a.host + offset, first - offset, pattern);
  fillPattern(a.host + last, offset + bytes - last, pattern);
}

Allocation& allocate(Allocation::Kind kind, u64 bytes, int device, const void* owner, u32 align) {
  if (kind != Allocation::Pooled) requireRoom(device, bytes);
  Allocation a{kind, 0, bytes, nullptr, device, 0, owner};
  void* host = isLazy(a)
                   ? mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0)
                   : std::aligned_alloc(256, roundUp(bytes + 1, 256));
  if (!host || host == MAP_FAILED) fail(CUDA_ERROR_OUT_OF_MEMORY, "the host cannot provide %lu bytes", bytes);
  a.host = static_cast<u8*>(host);
  fillAllocation(a, 0, bytes, kJunk);
  u64 slot = kFirstDeviceAddress + (u64(tables.slots.size()) << kSlotBits);
  a.address =
      a.hostVisible() ? u64(host) : roundUp(slot + kSlotOffset + align, align);  // aligned as promised, no better
  return enter(a);
}

Allocation& registerHost(void* host, u64 bytes, int device, const void* owner) {
  return enter({Allocation::Registered, u64(host), bytes, static_cast<u8*>(host), device, 0, owner});
}

void release(Allocation& a) {
  if (a.hostVisible())
    tables.hostSide.erase(a.address);
  else
    tables.slots[slotOf(a.address)] = nullptr;
  returnBytes(a.device, deviceBytes(a));
  if (isLazy(a))
    munmap(a.host, a.bytes);
  else if (a.kind != Allocation::Registered)
    std::free(a.host);
  tables.live.erase(u64(a.id));
}

void releaseOwnedBy(const void* owner) {
  for (auto i = tables.live.begin(); i != tables.live.end();)
    if (Allocation& a = i++->second; a.owner == owner) release(a);
}

Allocation* findAllocation(u64 address) {
  Allocation* a = nullptr;
  if (address >= kFirstDeviceAddress) {
    if (slotOf(address) < tables.slots.size()) a = tables.slots[slotOf(address)];
  } else if (auto above = tables.hostSide.upper_bound(address); above != tables.hostSide.begin()) {
    a = std::prev(above)->second;
  }
  return a && a->contains(address, 1) ? a : nullptr;
}

Allocation& allocationAt(u64 address, std::initializer_list<Allocation::Kind> kinds) {
  Allocation* a = findAllocation(address);
  if (!a || a->address != address || std::find(kinds.begin(), kinds.end(), a->kind) == kinds.end())
    fail(CUDA_ERROR_INVALID_VALUE, "%#lx is not the start of an allocation of this kind (%s)", address,
         describeAddress(address).c_str());
  if (!a->owned) fail(CUDA_ERROR_INVALID_VALUE, "%#lx has been freed, or its graph has not been launched", address);
  return *a;
}

u64 allocatedBytes(int device) { return tables.used[device]; }

void reserveBytes(int device, u64 bytes) {
  requireRoom(device, bytes);
  tables.used[device] += bytes;
}

void returnBytes(int device, u64 bytes) { tables.used[device] -= bytes; }

std::string describeAddress(u64 address) {
  const Allocation* a = findAllocation(address);
  if (!a) {
    if (address < 0x100000) return "a null pointer, or a shared or local offset used as a generic address";
    if (address < kFirstDeviceAddress) return "not device memory: a host pointer?";
    if (slotOf(address) >= tables.slots.size()) return "not in any allocation: uninitialised?";
    a = tables.slots[slotOf(address)];
    if (!a) return "in memory that has been freed";
  }
  if (!a->mapped) return "in a graph's allocation, before its allocation node or after its free";
  return format("offset %ld in the %lu-byte allocation at %#lx", s64(address - a->address), a->bytes, a->address);
}

}  // namespace ptxrun
