// The allocations a kernel may touch.
//
// Device addresses lie above 2^48, where the host has nothing mapped, so dereferencing one on the host
// crashes. Each allocation has a 128 GB slot to itself and slots are never reused, so an overrun or a
// use after free never lands in other data.
#pragma once
#include "base.hpp"

namespace ptxrun {

struct Allocation {
  // Pooled and InGraph come from the stream-ordered allocator. Global and Constant are a module's variables.
  enum Kind : u8 { Device, Pooled, InGraph, Global, Constant, Pinned, Registered, Managed } kind;
  u64 address, bytes;
  u8* host;  // where the bytes really are
  int device;
  u64 id;
  const void* owner;   // the context or module whose end releases it, if any
  bool owned = true;   // by the program, as the host's calls have it: not after a free, nor before its graph's launch
  bool mapped = true;  // as the streams have it: a graph's memory is there only between its two nodes
  bool host_visible() const { return kind >= Pinned; }
  bool stream_ordered() const { return kind == Pooled || kind == InGraph; }
  bool contains(u64 at, u64 n) const { return at - address <= bytes && n <= bytes - (at - address); }
};

constexpr u64 first_device_address = u64(1) << 48;

Allocation& allocate(Allocation::Kind kind, u64 bytes, int device, const void* owner, u32 align = 256);
Allocation& register_host(void* host, u64 bytes, int device, const void* owner);
void release(Allocation& a);
void release_owned_by(const void* owner);
Allocation* find_allocation(u64 address);  // null unless `address` is inside a live allocation
Allocation& allocation_at(u64 address,
                          std::initializer_list<Allocation::Kind> kinds);  // that starts there, or it fails
u64 allocated_bytes(int device);
// A pool takes device memory ahead of its allocations, which take none themselves.
void reserve_bytes(int device, u64 bytes);
void return_bytes(int device, u64 bytes);
std::string describe_address(u64 address);  // where a bad address lies, for messages

// Like fill_pattern, but leaves large ranges unbacked until they are written.
void fill_allocation(Allocation& a, u64 offset, u64 bytes, u32 pattern);

}  // namespace ptxrun
