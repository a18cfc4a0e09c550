// The three homes of a tile, global memory, shared memory and registers, and the groups of threads that work on one.
//
// Each typed class is a shell on an untyped one. They are handles: a copy names the same memory.
#pragma once

#include <cstddef>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "tirpp/detail/trace/at_caller.hpp"
#include "tirpp/lang/any_buffer.hpp"
#include "tirpp/tile/layout.hpp"

namespace tirpp::tile {

/// Neighbouring threads that do an operation together: `tile::warp`, `tile::warpgroup` or `tile::cta(threads)`.
struct Group {
  int threads = 0;  ///< How many there are, a multiple of 32.
  /// Whether they are all the threads of the CTA.
  bool is_cta = false;

  /// The most registers that each thread can start with, if a CTA is this large.
  [[nodiscard]] constexpr int max_registers() const { return tirpp::detail::register_budget(threads); }

  friend bool operator==(Group, Group) = default;
};

/// 32 threads.
inline constexpr Group warp{tirpp::detail::warp_size};
/// Four warps, which `wgmma` needs.
inline constexpr Group warpgroup{tirpp::detail::warpgroup_size};

/// Declares a CTA of `threads`, a multiple of 32, and gives the group of them all.
Group cta(int threads, Span span = Span::here());

/// A barrier for the group, after which its threads, the tensor cores and TMA all see what it has written.
/// Warpgroups take the named barriers from 1 to 8.
void sync(Group group, Span span = Span::here());

namespace detail {

using tirpp::detail::AtCaller;

template <class T>
concept a_tile_holds_float_f16_or_bf16 =
    requires { requires std::is_same_v<T, float> || std::is_same_v<T, f16> || std::is_same_v<T, bf16>; };

/// The thread's place in `group`.
Expr<int> thread_in(Group group);
/// `sync`, for threads alone.
void barrier(Group group);

/// The matrix of a buffer's last two dimensions, from a corner on.
struct Window {
  AnyBuffer buffer;
  std::vector<Expr<int>> corner;
  bool aligned = false;  ///< Its rows start at multiples of 16 bytes,
  bool ragged = false;   ///< and may end anywhere.

  [[nodiscard]] bool has_whole_chunks() const { return aligned && !ragged; }
  [[nodiscard]] Window moved(const Expr<int>& rows, const Expr<int>& columns) const;
  [[nodiscard]] Expr<bool> has(const Expr<int>& row, const Expr<int>& column) const;
  [[nodiscard]] Ref<Any> at(const Expr<int>& row, const Expr<int>& column, int lanes = 1) const;
};

void check_global(const AnyBuffer& buffer, bool aligned, bool ragged, Span span);

struct SharedTile {
  AnyBuffer buffer;
  Layout layout;
  int stages = 1;  ///< That it can still choose from.
  Expr<int> stage;
  // These are as it lies in memory, whether or not it is transposed.
  Expr<int> top;
  Expr<int> left;
  int height = 0;
  int width = 0;
  bool is_transposed = false;

  static SharedTile allocate(DataType dtype, int stages, int rows, int columns, std::string_view name, Span span);

  [[nodiscard]] int rows() const { return is_transposed ? width : height; }
  [[nodiscard]] int columns() const { return is_transposed ? height : width; }
  /// The elements in a panel's row.
  [[nodiscard]] int panel() const { return layout.swizzle() / buffer.dtype().bytes(); }

  [[nodiscard]] SharedTile at_stage(const Expr<int>& index) const;
  [[nodiscard]] SharedTile part(const Expr<int>& down, const Expr<int>& across, int rows, int columns,
                                Span span = {}) const;
  [[nodiscard]] SharedTile transposed() const;
  [[nodiscard]] Ref<Any> at(const Expr<int>& row, const Expr<int>& column, int lanes = 1, Span span = {}) const;
  /// The same before the swizzle, which the hardware applies itself.
  [[nodiscard]] Ref<Any> start(const Expr<int>& row, const Expr<int>& column) const;
};

/// Each warp of the group has 16 rows in turn, as pairs of neighbours in a row, like the accumulator of `Mma::of_warp`.
/// A 16-bit pair is one word. A tile of no columns has one float for each row.
struct RegisterTile {
  AnyBuffer buffer;
  DataType dtype;
  Group group;
  int rows = 0;
  int columns = 0;
  bool is_partial = false;  ///< The four threads that have a row each have a float of their own for it.

  static RegisterTile allocate(DataType dtype, Group group, int rows, int columns, std::string_view name, Span span);

  /// How many times each warp has 16 rows.
  [[nodiscard]] int bands() const { return rows * 2 / group.threads; }
  [[nodiscard]] Fragment fragment() const;
  /// The first row of the warp's `band`.
  [[nodiscard]] Expr<int> top_of(const Expr<int>& band) const;
};

}  // namespace detail

/// The tile of a `Global` that starts at some element. What lies outside the matrix reads as zero, and is not written.
template <class T>
struct Window {
  /// Internal: the window without its element type.
  detail::Window untyped;
};

/// How a `Global` is laid out.
struct GlobalOptions {
  /// Its rows are whole, aligned chunks of 16 bytes, which the launch checks and the fast copies need.
  bool aligned = true;
  /// Aligned rows may end inside a chunk. TMA still loads them, and the other copies take the ends by elements.
  bool ragged = false;
};

/// A buffer whose last two dimensions are matrices. Make it at the top of a kernel.
template <class T, std::size_t Rank>
  requires(Rank >= 2) && detail::a_tile_holds_float_f16_or_bf16<std::remove_const_t<T>>
class Global {
 public:
  /// Wraps a buffer of float, f16 or bf16. The launch checks the alignment that `options` promises.
  explicit Global(const BufferOf<T, Rank>& buffer, GlobalOptions options = {}, Span span = Span::here())
      : buffer_(buffer), options_(options) {
    detail::check_global(buffer_, options.aligned, options.ragged, span);
  }

  /// The window whose first element this is. At a column that is no multiple of 16 bytes it moves by elements,
  /// and a `Pipeline` cannot load it.
  template <class... Indices>
    requires tirpp::detail::a_buffer_takes_one_index_for_each_dimension<Rank, sizeof...(Indices)>
  [[nodiscard]] Window<T> at(const Indices&... corner) const {
    return {{buffer_, {Expr<int>(corner)...}, options_.aligned, options_.ragged}};
  }

 private:
  AnyBuffer buffer_;
  GlobalOptions options_;
};

/// A swizzled tile of float, f16 or bf16 in shared memory, or one for each stage of a pipeline. Its sides are multiples
/// of 16, and its layout is `Layout::swizzled`.
template <detail::a_tile_holds_float_f16_or_bf16 T>
struct Shared {
  /// Allocates one tile. Throws `BuildError` if the target has too little shared memory.
  Shared(int rows, int columns, std::string_view name = "tile", Span span = Span::here())
      : Shared(1, rows, columns, name, span) {}
  /// Allocates one tile for each stage. Throws `BuildError` if the target has too little shared memory.
  Shared(int stages, int rows, int columns, std::string_view name = "tiles", Span span = Span::here())
      : untyped(detail::SharedTile::allocate(dtype_of<T>, stages, rows, columns, name, span)) {}
  /// Internal: gives an untyped tile its element type.
  explicit Shared(detail::SharedTile tile) : untyped(std::move(tile)) {}

  /// The number of rows.
  [[nodiscard]] int rows() const { return untyped.rows(); }
  /// The number of columns.
  [[nodiscard]] int columns() const { return untyped.columns(); }

  /// One stage.
  Shared operator[](const Expr<int>& stage) const { return Shared(untyped.at_stage(stage)); }
  /// Divides the tile into parts of `rows` by `columns`, and returns the part at the position `(down, across)`.
  [[nodiscard]] Shared part(const Expr<int>& down, const Expr<int>& across, int rows, int columns,
                            Span span = Span::here()) const {
    return Shared(untyped.part(down, across, rows, columns, span));
  }
  /// The same memory, with rows and columns exchanged.
  [[nodiscard]] Shared transposed() const { return Shared(untyped.transposed()); }

  /// An element.
  Ref<T> operator()(const Expr<int>& row, const Expr<int>& column, Span span = Span::here()) const {
    const Ref<Any> element = untyped.at(row, column, 1, span);
    return tirpp::detail::Access::make<Ref<T>>(tirpp::detail::Access::handle(element));
  }

  /// Internal: the tile without its element type.
  detail::SharedTile untyped;
};

/// A matrix in the registers of a group, with no values yet. Its columns are a multiple of 16, and so are the rows of
/// each warp. Throws `BuildError` if a thread has too few registers for it.
template <detail::a_tile_holds_float_f16_or_bf16 T>
struct Registers {
  /// Allocates the tile. `rows` must be a multiple of 16 times the number of warps in the group.
  Registers(Group group, int rows, int columns, std::string_view name = "held", Span span = Span::here())
      : untyped(detail::RegisterTile::allocate(dtype_of<T>, group, rows, columns > 0 ? columns : -1, name, span)) {}

  /// The number of rows.
  [[nodiscard]] int rows() const { return untyped.rows; }
  /// The number of columns.
  [[nodiscard]] int columns() const { return untyped.columns; }
  /// Which thread has each element.
  [[nodiscard]] Fragment fragment() const { return untyped.fragment(); }

  /// Internal: the tile without its element type.
  detail::RegisterTile untyped;
};

/// One float for each row of a `Registers`, such as its maximum. The four lanes that share a row each hold a copy.
struct Rows {
  /// Allocates it, with no values yet, for register tiles of this group and these rows.
  Rows(Group group, int rows, std::string_view name = "rows", Span span = Span::here())
      : untyped(detail::RegisterTile::allocate(dtype_of<float>, group, rows, 0, name, span)) {}

  /// Internal: the registers that hold it.
  detail::RegisterTile untyped;
};

/// For each row, a float in each thread that has a part of it. Reducing into one takes no shuffle, so a loop can do
/// that at each step, and reduce it to a `Rows` once.
struct PartialRows {
  /// Allocates it, with no values yet, for register tiles of this group and these rows.
  PartialRows(Group group, int rows, std::string_view name = "partial", Span span = Span::here())
      : untyped(Rows(group, rows, name, span).untyped) {
    untyped.is_partial = true;
  }

  /// Internal: the registers that hold it.
  detail::RegisterTile untyped;
};

}  // namespace tirpp::tile

#ifndef TIRPP_PREBUILT
#include "tirpp/detail/tile/tiles.ipp"
#endif
