// `Schedule`: transformations of a function's loops that keep its result.
#pragma once

#include <array>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "tirpp/detail/support/config.hpp"
#include "tirpp/detail/support/vector.hpp"
#include "tirpp/schedule/error.hpp"

namespace tirpp {

class Schedule;

namespace detail {
class Outline;
struct ScheduleStep;
struct Scheduler;
}  // namespace detail

/// A block of a schedule, and of its copies, for as long as the block exists.
class BlockHandle {
 public:
  friend bool operator==(const BlockHandle&, const BlockHandle&) = default;

 private:
  friend detail::Scheduler;
  std::uint64_t identity_ = 0;
};

/// A loop of a schedule, and of its copies, for as long as the loop exists.
class LoopHandle {
 public:
  friend bool operator==(const LoopHandle& a, const LoopHandle& b) { return a.var_.same_as(b.var_); }

 private:
  friend detail::Scheduler;
  ir::Ptr<ir::Var> var_;
};

namespace detail {

/// A block's handle or its name.
struct BlockChoice {
  BlockChoice(BlockHandle given) : handle(given) {}
  template <std::convertible_to<std::string_view> Name>
  BlockChoice(const Name& given) : is_name(true), name(std::string_view(given)) {}

  bool is_name = false;
  BlockHandle handle;
  std::string name;
};

/// The value of an annotation.
struct IntegerOrText {
  template <std::integral T>
  IntegerOrText(T given) : integer(static_cast<std::int64_t>(given)) {}
  template <std::convertible_to<std::string_view> Text>
  IntegerOrText(const Text& given) : is_text(true), text(std::string_view(given)) {}

  bool is_text = false;
  std::int64_t integer = 0;
  std::string text;
};

}  // namespace detail

/// The steps that a schedule has taken.
class ScheduleTrace {
 public:
  /// One C++ statement for each step, on a `Schedule s`.
  [[nodiscard]] std::string to_string() const;
  /// How many steps it has.
  [[nodiscard]] std::size_t size() const;
  /// Takes all the steps on `schedule`, or throws `ScheduleError` and takes none.
  void apply_to(Schedule& schedule, Span span = Span::here()) const;

 private:
  friend detail::Scheduler;
  detail::Vector<std::shared_ptr<const detail::ScheduleStep>> steps_;
};

/// For `compute_at` and `reverse_compute_at`.
struct ComputeAtOptions {
  /// Makes a loop even for an axis that has one value there.
  bool preserve_unit_loops = false;
};

/// Transforms the loops around a function's blocks, with TVM's primitives. Every step either keeps the function's
/// result, or throws `ScheduleError` and changes nothing. A block is given by its handle or by its name.
class Schedule {
  using Block = const detail::BlockChoice&;

 public:
  /// Throws `BuildError` if `function` is not well formed, or has an init that could not run before its terms.
  explicit Schedule(const ir::PrimFunc& function);
  // There is no move, which would leave no function behind.
  /// Makes an independent schedule, cheaply. It accepts the same handles.
  Schedule(const Schedule&) = default;
  /// Becomes an independent copy of the other.
  Schedule& operator=(const Schedule&) = default;
  ~Schedule() = default;

  /// The function as it is now.
  [[nodiscard]] ir::PrimFunc func() const;
  /// The steps so far.
  [[nodiscard]] const ScheduleTrace& trace() const { return trace_; }

  /// The one block that has this name.
  BlockHandle get_block(std::string_view name, Span span = Span::here()) const;
  /// All blocks but the root, in program order.
  [[nodiscard]] std::vector<BlockHandle> get_blocks() const;
  /// The loops around the block, up to the block around those, outermost first.
  std::vector<LoopHandle> get_loops(Block block, Span span = Span::here()) const;
  /// The earlier blocks of its scope that write what it reads.
  std::vector<BlockHandle> get_producers(Block block, Span span = Span::here()) const;
  /// The later blocks of its scope that read what it writes.
  std::vector<BlockHandle> get_consumers(Block block, Span span = Span::here()) const;
  /// The block's node as it is now.
  ir::Ptr<ir::Block> get(Block block, Span span = Span::here()) const;
  /// The loop's node as it is now.
  ir::Ptr<ir::For> get(const LoopHandle& loop, Span span = Span::here()) const;

  /// Folds a producer into all of its consumers, and drops its buffer.
  void compute_inline(Block block, Span span = Span::here());
  /// Folds a consumer into its one producer, and drops the buffer between them.
  void reverse_compute_inline(Block block, Span span = Span::here());
  /// Whether `compute_inline` would succeed. Throws only if there is no such block.
  [[nodiscard]] bool can_compute_inline(Block block, Span span = Span::here()) const;
  /// Whether `reverse_compute_inline` would succeed. Throws only if there is no such block.
  [[nodiscard]] bool can_reverse_compute_inline(Block block, Span span = Span::here()) const;

  /// An outer loop, and an inner one of `factor` iterations. A guard covers what is left over.
  std::array<LoopHandle, 2> split(const LoopHandle& loop, std::int64_t factor, Span span = Span::here());
  /// A loop for each factor, outermost first. One factor may be `std::nullopt`, and is then worked out.
  template <std::size_t N>
  // NOLINTNEXTLINE(modernize-avoid-c-arrays): only an array's size is deduced from a braced list.
  std::array<LoopHandle, N> split(const LoopHandle& loop, const std::optional<std::int64_t> (&factors)[N],
                                  Span span = Span::here()) {
    const std::vector<LoopHandle> made = split(loop, std::span<const std::optional<std::int64_t>>(factors), span);
    std::array<LoopHandle, N> loops;
    for (std::size_t i = 0; i < N; ++i) loops[i] = made[i];
    return loops;
  }
  /// The form for a number of factors that is known only at run time.
  std::vector<LoopHandle> split(const LoopHandle& loop, std::span<const std::optional<std::int64_t>> factors,
                                Span span = Span::here());
  /// One loop for several, of which each is the whole body of the one before.
  LoopHandle fuse(const std::vector<LoopHandle>& loops, Span span = Span::here());
  /// Puts these loops of one nest into this order. Loops between them stay in place.
  void reorder(const std::vector<LoopHandle>& loops, Span span = Span::here());

  /// Runs the loop across "blockIdx.x" to "threadIdx.z". One that feeds a reduce axis reduces across threads.
  void bind(const LoopHandle& loop, std::string_view thread_tag, Span span = Span::here());
  /// Has the CUDA compiler unroll the loop.
  void unroll(const LoopHandle& loop, Span span = Span::here());
  /// Makes it a `tp::vectorized` loop. Its iterations must be independent.
  void vectorize(const LoopHandle& loop, Span span = Span::here());
  /// Makes it a `tp::parallel` loop. Its iterations must be independent.
  void parallel(const LoopHandle& loop, Span span = Span::here());

  /// Copies the buffer of the block's read region `index` to one in `scope`, and gives the block that copies. The block
  /// and `consumers` read the copy. With no consumers, so do all other blocks of its scope that see the same values.
  BlockHandle cache_read(Block block, int index, std::string_view scope,
                         const std::vector<detail::BlockChoice>& consumers = {}, Span span = Span::here());
  /// Lets the block write to a buffer in `scope` in place of that of its write region `index`, and gives the block that
  /// copies it back.
  BlockHandle cache_write(Block block, int index, std::string_view scope, Span span = Span::here());

  /// Moves a producer under a loop of its consumers, where it computes what one iteration needs.
  void compute_at(Block block, const LoopHandle& loop, ComputeAtOptions options = {}, Span span = Span::here());
  /// Moves a consumer under a loop of its producers, where it takes what one iteration has finished.
  void reverse_compute_at(Block block, const LoopHandle& loop, ComputeAtOptions options = {}, Span span = Span::here());

  /// Moves the init of "B" to a block "B_init" before `loop`, and gives that. The handle stays with "B_update".
  BlockHandle decompose_reduction(Block block, const LoopHandle& loop, Span span = Span::here());
  /// Gives a new block "B_rf", with a partial result for each iteration of a reduction's loop, along the new dimension
  /// `factor_axis`. A negative one counts from the end. The old block combines them.
  BlockHandle rfactor(const LoopHandle& loop, int factor_axis, Span span = Span::here());

  /// Asks for the buffer of the block's write region `index` to be "global", "shared" or "local".
  void set_scope(Block block, int index, std::string_view scope, Span span = Span::here());
  /// Pads that buffer until the stride of `axis`, divided by `factor`, leaves `offset`.
  void storage_align(Block block, int index, int axis, int factor, int offset, Span span = Span::here());
  /// Sets an annotation of the block to an integer or a text.
  void annotate(Block block, std::string_view key, const detail::IntegerOrText& value, Span span = Span::here());
  /// Sets an annotation of the loop to an integer or a text.
  void annotate(const LoopHandle& loop, std::string_view key, const detail::IntegerOrText& value,
                Span span = Span::here());

 private:
  friend detail::Scheduler;
  std::shared_ptr<const detail::Outline> outline_;
  ScheduleTrace trace_;
};

/// A schedule that puts the blocks that nobody bound on a GPU's threads. It can be read and continued.
Schedule auto_schedule(const ir::Source& source, Target target = {});

namespace detail {

/// The function of that schedule. Each nest that it leaves on one thread has the reason as an annotation.
ir::PrimFunc with_default_schedule(const ir::PrimFunc& function);

}  // namespace detail
}  // namespace tirpp

#ifndef TIRPP_PREBUILT
#include "tirpp/detail/schedule/auto_schedule.ipp"
#include "tirpp/detail/schedule/schedule.ipp"
#endif
