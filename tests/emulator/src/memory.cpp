#include "memory.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <cstdlib>

namespace ptxrun {
namespace {

constexpr int slot_bits = 37;
constexpr u64 slot_offset = 0x4'FFFF'F000;  // room for underruns; a 4 GB line is crossed early, to expose lost carries
constexpr u64 lazy_chunk = 8 << 20;         // larger allocations are mapped lazily, in pieces of this size

struct Tables {
  std::vector<Allocation*> slots;        // null once freed
  std::map<u64, Allocation*> host_side;  // pinned and managed memory, by address
  std::map<u64, Allocation> live;        // by id
  std::map<int, u64> used;               // by device
  u64 next_id = 1;
};
Tables& tables = *new Tables;  // outlives the program's static destructors

bool is_lazy(const Allocation& a) { return a.bytes >= lazy_chunk && a.kind != Allocation::Registered; }
u64 slot_of(u64 address) { return (address - first_device_address) >> slot_bits; }
u64 device_bytes(const Allocation& a) { return a.host_visible() || a.kind == Allocation::Pooled ? 0 : a.bytes; }

void require_room(int device, u64 bytes) {
  u64 available = settings().memory_bytes - allocated_bytes(device);
  if (bytes > available) fail(CUDA_ERROR_OUT_OF_MEMORY, "%lu bytes requested, %lu free", bytes, available);
}

Allocation& enter(Allocation a) {
  a.id = tables.next_id++;
  Allocation& stored = tables.live[a.id] = a;
  if (a.host_visible())
    tables.host_side[a.address] = &stored;
  else
    tables.slots.push_back(&stored);
  tables.used[a.device] += device_bytes(a);
  return stored;
}

}  // namespace

void fill_allocation(Allocation& a, u64 offset, u64 bytes, u32 pattern) {
  u64 first = round_up(offset, lazy_chunk), last = (offset + bytes) / lazy_chunk * lazy_chunk;
  if (!is_lazy(a) || first >= last) return fill_pattern(a.host + offset, bytes, pattern);
  // Map one chunk of the pattern, copy-on-write, over every whole chunk of the range.
  int file = memfd_create("ptxrun", MFD_CLOEXEC);
  bool ok = file >= 0 && ftruncate(file, lazy_chunk) == 0;
  void* chunk = ok ? mmap(nullptr, lazy_chunk, PROT_WRITE, MAP_SHARED, file, 0) : MAP_FAILED;
  ok = chunk != MAP_FAILED;
  if (ok) fill_pattern(chunk, lazy_chunk, pattern), munmap(chunk, lazy_chunk);
  for (u64 at = first; ok && at < last; at += lazy_chunk)
    ok = mmap(a.host + at, lazy_chunk, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_FIXED | MAP_NORESERVE, file, 0) !=
         MAP_FAILED;
  if (file >= 0) close(file);
  if (!ok) fail(CUDA_ERROR_OUT_OF_MEMORY, "the host cannot map %lu bytes", bytes);
  fill_pattern(a.host + offset, first - offset, pattern);
  fill_pattern(a.host + last, offset + bytes - last, pattern);
}

Allocation& allocate(Allocation::Kind kind, u64 bytes, int device, const void* owner, u32 align) {
  if (kind != Allocation::Pooled) require_room(device, bytes);
  Allocation a{kind, 0, bytes, nullptr, device, 0, owner};
  void* host = is_lazy(a)
                   ? mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0)
                   : std::aligned_alloc(256, round_up(bytes + 1, 256));
  if (host == nullptr || host == MAP_FAILED) fail(CUDA_ERROR_OUT_OF_MEMORY, "the host cannot provide %lu bytes", bytes);
  a.host = static_cast<u8*>(host);
  fill_allocation(a, 0, bytes, junk);
  u64 slot = first_device_address + (u64(tables.slots.size()) << slot_bits);
  a.address =
      a.host_visible() ? u64(host) : round_up(slot + slot_offset + align, align);  // aligned as promised, no better
  return enter(a);
}

Allocation& register_host(void* host, u64 bytes, int device, const void* owner) {
  return enter({Allocation::Registered, u64(host), bytes, static_cast<u8*>(host), device, 0, owner});
}

void release(Allocation& a) {
  if (a.host_visible())
    tables.host_side.erase(a.address);
  else
    tables.slots[slot_of(a.address)] = nullptr;
  return_bytes(a.device, device_bytes(a));
  if (is_lazy(a))
    munmap(a.host, a.bytes);
  else if (a.kind != Allocation::Registered)
    std::free(a.host);
  tables.live.erase(tables.live.find(a.id));
}

void release_owned_by(const void* owner) {
  for (auto i = tables.live.begin(); i != tables.live.end();)
    if (Allocation& a = i++->second; a.owner == owner) release(a);
}

Allocation* find_allocation(u64 address) {
  Allocation* a = nullptr;
  if (address >= first_device_address) {
    if (slot_of(address) < tables.slots.size()) a = tables.slots[slot_of(address)];
  } else if (auto above = tables.host_side.upper_bound(address); above != tables.host_side.begin()) {
    a = std::prev(above)->second;
  }
  return a != nullptr && a->contains(address, 1) ? a : nullptr;
}

Allocation& allocation_at(u64 address, std::initializer_list<Allocation::Kind> kinds) {
  Allocation* a = find_allocation(address);
  if (a == nullptr || a->address != address || std::ranges::find(kinds, a->kind) == kinds.end())
    fail(CUDA_ERROR_INVALID_VALUE, "%#lx is not the start of an allocation of this kind (%s)", address,
         describe_address(address).c_str());
  if (!a->owned) fail(CUDA_ERROR_INVALID_VALUE, "%#lx has been freed, or its graph has not been launched", address);
  return *a;
}

u64 allocated_bytes(int device) { return tables.used[device]; }

void reserve_bytes(int device, u64 bytes) {
  require_room(device, bytes);
  tables.used[device] += bytes;
}

void return_bytes(int device, u64 bytes) { tables.used[device] -= bytes; }

std::string describe_address(u64 address) {
  const Allocation* a = find_allocation(address);
  if (a == nullptr) {
    if (address < 0x100000) return "a null pointer, or a shared or local offset used as a generic address";
    if (address < first_device_address) return "not device memory: a host pointer?";
    if (slot_of(address) >= tables.slots.size()) return "not in any allocation: uninitialised?";
    a = tables.slots[slot_of(address)];
    if (a == nullptr) return "in memory that has been freed";
  }
  if (!a->mapped) return "in a graph's allocation, before its allocation node or after its free";
  return format("offset %ld in the %lu-byte allocation at %#lx", s64(address - a->address), a->bytes, a->address);
}

}  // namespace ptxrun
