// Where a warp's access lands, with its checks of bounds and alignment.
#pragma once

#include <algorithm>
#include <cstdint>
#include <string>
#include <vector>

#include "tirpp/detail/sim/state.hpp"

namespace tirpp::detail::sim {

/// For local memory, that of the warp's first lane.
inline Memory memory_of(const Active& lanes, const Storage& storage) {
  const Grid& grid = lanes.grid;
  Cta& cta = lanes.cta;
  if (storage.space == Space::global) return grid.globals[storage.position];
  if (storage.space == Space::constant)
    return {{reinterpret_cast<std::byte*>(const_cast<std::uint8_t*>(storage.table)), storage.bytes}};
  if (storage.space == Space::local) {
    const std::int64_t start = lanes.warp.thread(0) * grid.code.local_bytes + storage.offset;
    return {{cta.local.data() + start, storage.bytes}, cta.local_written.data() + start};
  }
  const auto start = static_cast<std::uint64_t>(grid.size.shared_offsets[storage.position]);
  return {{cta.shared.data() + start, grid.shared_sizes[storage.position], start},
          cta.shared_written.data() + start,
          &cta.shadow,
          start};
}

/// One access, for each active lane.
class Addresses {
 public:
  /// With no offsets yet, for an instruction that works out its own.
  Addresses(const Active& of_lanes, const Step& of_step, Bits size)
      : lanes(of_lanes),
        step(of_step),
        access(lanes.grid.code.accesses[step.target]),
        view(lanes.grid.code.views[access.view]),
        memory(memory_of(lanes, view.storage)),
        bytes(size) {}

  Addresses(const Active& of_lanes, const Step& of_step) : Addresses(of_lanes, of_step, 0) {
    bytes = static_cast<Bits>(view.buffer->dtype.bytes()) * access.elements;
    // The sums wrap, which only a view that lies about its memory can cause. The check against the storage still holds.
    // Each check is made for the whole warp at once, and again lane by lane only if it fails.
    offsets.fill(0);
    for (std::size_t d = 0; d < access.indices.size(); ++d) add_dimension(d);

    const auto element = static_cast<Bits>(view.buffer->dtype.bytes());
    const Lanes& start = lanes.in(view.offset);
    Bits highest = 0;
    Bits low_bits = 0;
    lanes.each([&](int lane) {
      const Bits offset = offsets[lane] = (offsets[lane] + start[lane]) * element;
      highest = std::max(highest, offset);
      low_bits |= memory.address + offset;
    });
    if (!fits(highest) || (low_bits & (access.alignment - 1)) != 0) lanes.each([&](int lane) { check_place(lane); });
    if (view.storage.space != Space::local) return;
    const std::int64_t apart = lanes.grid.code.local_bytes;
    lanes.each([&](int lane) { offsets[lane] += lane * apart; });
  }

  /// Checks that `size` bytes from `offset`, which the instruction reaches from the lane's element, are in the memory.
  void check_reach(int lane, Bits offset, Bits size) const {
    if (size <= static_cast<Bits>(memory.bytes) && offset <= memory.bytes - size) return;
    fail(Fault::out_of_bounds, lane,
         concat(" is the start of an access that reaches byte ", offset + size, " of memory that has ", memory.bytes));
  }

  std::byte* operator[](int lane) const { return memory.pointer + offsets[lane]; }
  [[nodiscard]] DataType scalar() const { return view.buffer->dtype.scalar(); }

  /// "'x'[0, 4:8]".
  [[nodiscard]] std::string element(int lane) const {
    std::string indices = show(access.indices, lane);
    if (access.elements > 1)
      indices += concat(':', static_cast<std::int64_t>(lanes.in(access.indices.back())[lane] + access.elements));
    return concat('\'', view.buffer->name, "'[", indices, ']');
  }

  const Active& lanes;
  const Step& step;
  const MemoryAccess& access;
  const View& view;
  Memory memory;
  Bits bytes;     ///< That each lane moves,
  Lanes offsets;  ///< and from where in `memory`.

 private:
  void add_dimension(std::size_t d) {
    const Lanes& index = lanes.in(access.indices[d]);
    const Lanes& extent = lanes.in(view.shape[d]);
    const Bits last = d + 1 == access.indices.size() ? access.elements - 1 : 0;
    // The sign bit is set unless 0 <= index <= index + last < extent.
    const auto excess = [&](int lane) {
      return index[lane] | (index[lane] + last) | extent[lane] | ~(index[lane] + last - extent[lane]);
    };
    Bits any = 0;
    if (view.strides.empty()) {
      lanes.each([&](int lane) {
        any |= excess(lane);
        offsets[lane] = offsets[lane] * extent[lane] + index[lane];
      });
    } else {
      const Lanes& stride = lanes.in(view.strides[d]);
      lanes.each([&](int lane) {
        any |= excess(lane);
        offsets[lane] += index[lane] * stride[lane];
      });
    }
    if (static_cast<std::int64_t>(any) >= 0) return;
    lanes.each([&](int lane) {
      if (static_cast<std::int64_t>(excess(lane)) < 0)
        fail(Fault::out_of_bounds, lane, concat(" is out of bounds: the shape is (", show(view.shape, lane), ')'));
    });
  }

  [[nodiscard]] bool fits(Bits offset) const {
    return bytes <= static_cast<Bits>(memory.bytes) && offset <= memory.bytes - bytes;
  }

  void check_place(int lane) const {
    if (!fits(offsets[lane])) {
      fail(Fault::out_of_bounds, lane,
           concat(" is at byte ", static_cast<std::int64_t>(offsets[lane]), " of memory that has ", memory.bytes,
                  " bytes"));
    }
    if (const Bits excess = (memory.address + offsets[lane]) & (access.alignment - 1); excess != 0) {
      fail(Fault::misaligned, lane,
           concat(" is misaligned: one access", access.alignment > 16 ? "" : concat(" of ", bytes, " bytes"),
                  " needs a multiple of ", access.alignment, ", and this address is ", excess, " past one"));
    }
  }

  [[nodiscard]] std::string show(const std::vector<Register>& values, int lane) const {
    return join(values, [&](Register value) { return concat(static_cast<std::int64_t>(lanes.in(value)[lane])); });
  }

  [[noreturn]] void fail(Fault kind, int lane, const std::string& what) const {
    lanes.fail(kind, step, lane, element(lane) + what);
  }
};

}  // namespace tirpp::detail::sim
