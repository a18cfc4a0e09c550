// Arguments for a program of the tile fuzzer: extents, layouts, poison around inputs, and guards around outputs.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <string>
#include <vector>

#include "fuzz_program.hpp"
#include "tirpp/tirpp.hpp"

namespace tile_fuzz {

using Bytes = std::vector<std::uint8_t>;

/// The first two keep to the fast variant where they can.
enum class Style : std::uint8_t { long_and_aligned, short_and_aligned, unaligned };

class Arguments {
 public:
  Arguments(const Program& program, unsigned seed, Style style)
      : random_(~(4 * std::uint64_t{seed} + static_cast<int>(style))), style_(style) {
    for (const Range& range : program.ranges) add_bounds(range);
    scale_ =
        style == Style::unaligned ? random_.pick({0.25F, -1.0F, 0.0F}) : random_.pick({0.125F, 0.125F, 1.0F, 64.0F});
    for (const Buffer& buffer : program.buffers) {
      memories_.push_back(buffer.twin >= 0 ? memories_[buffer.twin] : new_memory(buffer));
      memories_.back().is_twin = buffer.twin >= 0 && random_.percent(80);
    }
  }

  /// All the memory of each buffer that is no input, after `run`.
  [[nodiscard]] std::vector<Bytes> launch(const Program& program, const tp::Device& device,
                                          Callback<void(const std::vector<tp::AnyArgument>&)> run) const {
    std::vector<tp::detail::Array> arrays;
    std::vector<tp::AnyArgument> all;
    for (std::size_t i = 0; i < memories_.size(); ++i) {
      const Buffer& buffer = program.buffers[i];
      const Memory& memory = memories_[i];
      const std::size_t count = memory.bytes.size() / buffer.type.bytes();
      arrays.push_back(memory.is_twin ? arrays[buffer.twin]
                                      : tp::detail::Array::allocate(device, buffer.type, {count}, {}));
      arrays[i].write(memory.bytes.data(), count, {});
      if (buffer.is_used)
        all.emplace_back(tp::Tensor<std::uint8_t>(arrays[i].view(memory.shape, memory.strides, memory.offset, {})));
    }
    all.emplace_back(tp::Tensor<int>(device, {bounds_.size()}, bounds_));
    for (std::size_t i = 0; i < program.ranges.size(); ++i) {
      if (program.ranges[i].start == Source::parameter) all.emplace_back(bounds_[2 * i]);
      if (program.ranges[i].stop == Source::parameter) all.emplace_back(bounds_[2 * i + 1]);
    }
    all.emplace_back(scale_);
    run(all);
    std::vector<Bytes> results(arrays.size());
    for (std::size_t i = 0; i < arrays.size(); ++i) {
      if (program.buffers[i].role == Role::input) continue;
      results[i].resize(memories_[i].bytes.size());
      arrays[i].read(results[i].data());
    }
    return results;
  }

  /// The first element that is wrong, or nothing. One that is not finite is always wrong.
  [[nodiscard]] std::string difference(const Program& program, const std::vector<Bytes>& found,
                                       const std::vector<Bytes>& expected) const {
    for (std::size_t i = 0; i < found.size(); ++i) {
      const DataType type = program.buffers[i].type;
      if (&found != &expected && found[i] == expected[i]) continue;
      const std::size_t size = type.bytes();
      for (std::size_t at = 0; at < found[i].size(); at += size) {
        tp::detail::Bits got = 0;
        tp::detail::Bits wanted = 0;
        std::memcpy(&got, &found[i][at], size);
        std::memcpy(&wanted, &expected[i][at], size);
        const auto real = [&](tp::detail::Bits bits) { return tp::detail::float_value(type, bits); };
        if (type.is_float() ? std::abs(real(got) - real(wanted)) <= program.buffers[i].tolerance : got == wanted)
          continue;
        const auto text = [&](tp::detail::Bits bits) {
          return tp::detail::to_string({type, tp::detail::from_memory(type, bits)});
        };
        return concat('b', i, " has ", text(got), ", not ", text(wanted), ", at the offset ",
                      static_cast<std::int64_t>(at / size) - memories_[i].offset);
      }
    }
    return "";
  }

  [[nodiscard]] std::string text(const Program& program) const {
    std::string all = concat("bounds (", tp::detail::join(bounds_), "), scale ", tp::detail::to_string(scale_));
    for (std::size_t i = 0; i < memories_.size(); ++i) {
      const Memory& memory = memories_[i];
      if (!program.buffers[i].is_used) continue;
      all += concat("\n  b", i, ": shape (", tp::detail::join(memory.shape), "), strides (",
                    tp::detail::join(memory.strides), "), offset ", memory.offset,
                    memory.is_twin ? ", in the memory of the one before" : "");
    }
    return all;
  }

 private:
  struct Memory {
    std::vector<std::int64_t> shape;
    std::vector<std::int64_t> strides;
    std::int64_t offset = 0;
    Bytes bytes;
    bool is_twin = false;
  };

  void add_bounds(const Range& range) {
    const int granule = style_ == Style::unaligned ? 1 : range.granule;
    const int start =
        range.start == Source::constant ? range.offset : random_.between(0, range.offset) / granule * granule;
    int length = random_.between(1, range.length);
    if (style_ == Style::long_and_aligned)
      length = range.length - (random_.percent(40) ? 0 : random_.below(range.capacity));
    if (style_ == Style::short_and_aligned && random_.percent(50))
      length = std::min(random_.pick({1, range.capacity, range.capacity + 1}), range.length);
    length = std::min(tp::ceildiv(length, granule) * granule, range.length);
    // A range may also stop before it starts.
    if (style_ != Style::long_and_aligned && random_.percent(7)) length = random_.percent(50) ? 0 : -start;
    bounds_.push_back(start);
    bounds_.push_back(start + (range.stop == Source::constant ? range.length : length));
  }

  Memory new_memory(const Buffer& buffer) {
    const int size = buffer.type.bytes();
    const int vector = 16 / size;
    const bool is_aligned = style_ != Style::unaligned || random_.percent(40);
    const std::size_t rank = buffer.dimensions.size();
    Memory memory{std::vector<std::int64_t>(rank), std::vector<std::int64_t>(rank), vector + (is_aligned ? 0 : 1), {}};
    std::vector<std::pair<int, int>> valid(rank);
    std::int64_t stride = 1;
    for (std::size_t d = rank; d-- > 0;) {
      const Dimension& each = buffer.dimensions[d];
      valid[d] = {0, each.size};
      if (each.range >= 0)
        valid[d] = {bounds_[2 * each.range] + each.shift,
                    tp::ceildiv(bounds_[2 * each.range + 1], each.divisor) + each.shift};
      int extent = each.size > 0 ? each.size : valid[d].second;
      const int unit = d + 1 == rank && is_aligned ? vector : 1;
      if (each.size == 0 && !each.ends_at_stop) extent = tp::ceildiv(extent + random_.below(3), unit) * unit;
      memory.shape[d] = extent;
      memory.strides[d] = stride;
      stride *= std::max(extent, 1);
      if (buffer.is_strided) stride = is_aligned ? (stride / vector + 1) * vector : stride + random_.below(3);
    }
    const std::int64_t count = memory.offset + stride + vector;
    memory.bytes.resize(count * size);
    const auto put = [&](std::int64_t at, tp::detail::Bits bits) {
      std::memcpy(&memory.bytes[at * size], &bits, size);
    };
    const auto low = static_cast<std::int64_t>(buffer.values.low);
    const auto width = static_cast<std::int64_t>(buffer.values.high) - low + 1;
    const auto any = [&] {
      return tp::detail::convert(low + static_cast<std::int64_t>(random_.next() % width), buffer.type);
    };
    if (buffer.role != Role::input) {
      for (std::int64_t at = 0; at < count; ++at) put(at, any());
      return memory;
    }
    const tp::detail::Bits poison =
        tp::detail::convert(buffer.type.is_float() ? NAN : random_.pick({-1e30F, 1e30F}), buffer.type);
    for (std::int64_t at = 0; at < count; ++at) put(at, buffer.type.is_unsigned() ? ~tp::detail::Bits{0} : poison);
    const auto fill = [&](const auto& self, std::size_t d, std::int64_t at, int distinct) -> void {
      if (d == rank) return put(at, buffer.distinct_along < 0 ? any() : (3 * distinct + 1) % width);
      for (int i = valid[d].first; i < valid[d].second; ++i)
        self(self, d + 1, at + i * memory.strides[d], static_cast<int>(d) == buffer.distinct_along ? i : distinct);
    };
    fill(fill, 0, memory.offset, 0);
    return memory;
  }

  Random random_;
  Style style_;
  std::vector<int> bounds_;  // The start and the stop of each range.
  float scale_ = 1;
  std::vector<Memory> memories_;
};

}  // namespace tile_fuzz
