// Turns a kernel's addresses into host pointers, faulting on anything out of bounds or misaligned.
#include "machine.hpp"
#include "memory.hpp"

namespace ptxrun {
namespace {

constexpr auto space_names =
    std::to_array<const char*>({"generic", "global", "const", "param", "local", "shared", "shared::cluster"});

struct Request {
  Warp& w;
  Space space;
  u64 address, bytes;
  Access access;
  int lane;

  [[noreturn]] void refuse(CUresult code, const char* adjective, const std::string& detail) const {
    w.fault(lane, code,
            format("%s %s %s of %lu bytes at %#lx (%s)", adjective, space_names[int(space)],
                   access == Write ? "write" : "read", bytes, address, detail.c_str()));
  }
  [[noreturn]] void out_of_bounds(const std::string& detail) const {
    refuse(CUDA_ERROR_ILLEGAL_ADDRESS, "out-of-bounds", detail);
  }
  [[noreturn]] void illegal(const std::string& detail) const { refuse(CUDA_ERROR_ILLEGAL_ADDRESS, "illegal", detail); }

  void check_alignment(u32 align) const {
    if ((address & (align - 1)) != 0)
      refuse(CUDA_ERROR_MISALIGNED_ADDRESS, "misaligned", format("needs %u-byte alignment", align));
  }

  // Picks the space of a generic address. Addresses in the other windows have 32 bits.
  void narrow() {
    if (space == Space::Generic) space = space_of_generic(address);
    if (space == Space::Global || space == Space::Const) return;
    if (address >> 32 == generic_base(space) >> 32 || s64(address) >> 36 == 0 || s64(address) >> 36 == -1)
      address = u32(address);
    else
      illegal("not an address in this space");
  }
};

// A run of valid addresses.
struct Window {
  u64 first = 0, bytes = 0;
  u8* host = nullptr;
  bool holds(u64 address, u64 n) const { return address - first <= bytes && n <= bytes - (address - first); }
};

Window global_window(const Request& r) {
  Allocation* a = find_allocation(r.address);
  if (a == nullptr || !a->mapped || !a->contains(r.address, r.bytes)) r.out_of_bounds(describe_address(r.address));
  if (!a->host_visible() && (r.w.grid->reachable_devices >> a->device & 1) == 0)
    r.illegal(format("memory of device %d", a->device));
  if (r.space == Space::Const && a->kind != Allocation::Constant) r.illegal("not constant memory");
  if (r.access == Write && a->kind == Allocation::Constant) r.illegal("constant memory is read-only");
  return {a->address, a->bytes, a->host};
}

SharedPlace shared_place(const Request& r) {
  Block* b = r.w.block;
  u32 tag = r.address >> rank_shift, offset = r.address & low_bits(rank_shift);
  if (tag != 0 && tag <= b->cluster->blocks.size())
    b = &b->cluster->blocks[tag - 1];
  else
    offset = r.address;
  if (b != r.w.block && r.space == Space::Shared) r.illegal("another block's memory needs .shared::cluster");
  if (offset < r.w.grid->kernel->first_shared || offset + r.bytes > b->shared.size())
    r.out_of_bounds(
        format("offset %d in the block's %zu bytes", s32(offset - shared_start), b->shared.size() - shared_start));
  return {b, offset};
}

Window window(const Request& r) {
  Warp& w = r.w;
  switch (r.space) {
    case Space::Shared:
    case Space::Cluster: {
      auto [b, offset] = shared_place(r);
      if (b->live_warps == 0) r.illegal(format("block %s has already exited", b->index.text().c_str()));
      u32 first = w.grid->kernel->first_shared;
      return {r.address - offset + first, b->shared.size() - first, b->shared.data() + first};
    }
    case Space::Local: {
      Window stack{local_start, w.stack_top[r.lane] - local_start, w.stack_at(r.lane, local_start)};
      if (!stack.holds(r.address, r.bytes))
        r.out_of_bounds(format("offset %d in the thread's %lu bytes", s32(r.address - local_start), stack.bytes));
      return stack;
    }
    case Space::Param: {
      Window parameters{0, w.grid->parameters.size(), w.grid->parameters.data()};
      if (r.access == Write) r.illegal("kernel parameters are read-only");
      if (!parameters.holds(r.address, r.bytes))
        r.out_of_bounds(format("the parameters have %lu bytes", parameters.bytes));
      return parameters;
    }
    default: return global_window(r);
  }
}

// For PTXRUN_STATS: 32-byte sectors of global memory, and extra passes over the 32 shared banks.
void count(Warp& w, const Address& a, u32 which, u32 bytes) {
  Statistics& stats = w.grid->stats;
  auto distinct = [](std::vector<u64>& v) {
    std::ranges::sort(v);
    v.erase(std::ranges::unique(v).begin(), v.end());
  };
  std::vector<u64> sectors;
  std::array<std::vector<u64>, 4> words;  // a pass serves 128 bytes: wide accesses go by half or quarter warp
  for (int l : Lanes{which}) {
    u64 address = w.address(a, l);
    Space space = a.space == Space::Generic ? space_of_generic(address) : a.space;
    if (space == Space::Global) sectors.push_back(address / 32), stats.global_bytes += bytes;
    if (space == Space::Shared || space == Space::Cluster)
      for (u32 i = 0; i < bytes; i += 4) words[l * std::min(bytes, 16u) / 128].push_back(u32(address + i) / 4);
  }
  distinct(sectors);
  stats.global_sectors += sectors.size();
  bool shared = false;
  for (auto& pass : words) {
    if (pass.empty()) continue;
    distinct(pass);
    std::array<u32, 32> per_bank = {};
    for (u64 word : pass) ++per_bank[word % 32];
    stats.shared_replays += std::ranges::max(per_bank) - 1;
    shared = true;
  }
  stats.shared_accesses += u64(shared);
}

}  // namespace

u8* Warp::stack_at(int lane, u32 address) {
  return stack.data() + size_t(lane) * grid->kernel->stack_bytes + (address - local_start);
}

bool Warp::is_in(Space space, u64 address) const {
  Space actual = space_of_generic(address);
  u32 tag = u32(address) >> rank_shift;
  if (actual == Space::Cluster && space == Space::Shared) return tag == 0 || tag == block->rank + 1;
  if (actual != Space::Global) return space == actual || (actual == Space::Param && space == Space::Global);
  Allocation* a = find_allocation(address);
  return space == (a != nullptr && a->kind == Allocation::Constant ? Space::Const : Space::Global);
}

u8* Warp::resolve(Space space, u64 address, u64 bytes, u32 align, Access access, int lane) {
  Request r{*this, space, address, bytes, access, lane};
  r.narrow();
  Window valid = window(r);
  r.check_alignment(align);
  return valid.host + (r.address - valid.first);
}

SharedPlace Warp::resolve_shared(Space space, u64 address, u32 bytes, u32 align, int lane) {
  Request r{*this, space, address, bytes, Write, lane};
  r.narrow();
  if (r.space != Space::Shared && r.space != Space::Cluster) r.illegal("must be in shared memory");
  SharedPlace place = shared_place(r);
  r.check_alignment(align);
  return place;
}

void Warp::resolve_lanes(const Address& a, u32 which, u32 bytes, Access access, u8** out) {
  if (which == 0) return;
  std::array<u64, 32> addresses;
  if (a.base.wide())
    for (int l = 0; l < 32; ++l) addresses[l] = lanes<u64>(a.base)[l] + a.offset;
  else
    for (int l = 0; l < 32; ++l) addresses[l] = u32(lanes<u32>(a.base)[l] + a.offset);

  // Usually every lane falls in the same window as the first. Those that do not are resolved one by one.
  int first = first_lane(which);
  Request r{*this, a.space, addresses[first], bytes, access, first};
  r.narrow();
  Window valid = window(r);
  u64 start = valid.first + (addresses[first] - r.address), last = valid.bytes - bytes, host = u64(valid.host),
      outside = 0;
  for (u64 l = 0; l < 32; ++l) {
    outside |= (u64(addresses[l] - start > last) | u64((addresses[l] & (bytes - 1)) != 0)) << l;
    out[l] = reinterpret_cast<u8*>(host + (addresses[l] - start));
  }
  for (int l : Lanes{r.space == Space::Local ? which : which & u32(outside)})
    out[l] = resolve(a.space, addresses[l], bytes, bytes, access, l);
  if (access == Write && r.space != Space::Local) grid->changed = true;
  if (grid->counting) count(*this, a, which, bytes);
}

}  // namespace ptxrun
