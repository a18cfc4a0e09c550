// Each line that ends in `error:` must be refused by the compiler, with those words in its diagnostics.
#include "tirpp/tile.hpp"

namespace tp = tirpp;
namespace tile = tp::tile;

using Floats = tp::Buffer<float, "n">;
using Matrix = tp::Buffer<float, "m", "n">;
using Halves = tp::Buffer<tp::f16, "n">;
using ReadOnly = tp::Buffer<const float, "n">;

void mistakes(const Floats& x, const Matrix& matrix, const Halves& halves, const ReadOnly& input, tp::Expr<int> i,
              const tp::Expr<unsigned>& u) {
  matrix(i) = 0;                            // error: a_buffer_takes_one_index_for_each_dimension
  x(i, i) = 0;                              // error: a_buffer_takes_one_index_for_each_dimension
  x(x(0)) = 0;                              // error: must_be_a_scalar_integer
  halves(i) = x(i);                         // error: narrowing_needs_a_tp_cast
  input(i) = x(i);                          // error: a_const_buffer_is_read_only
  input(i) += 1;                            // error: must_be_a_fresh_element_or_a_tp_local_and_not_const
  tp::atomic_add(input(i), 1);              // error: a_const_buffer_is_read_only
  x(tp::lanes<4>(i)) = x(tp::lanes<2>(i));  // error: the_target_must_have_as_many_lanes_as_the_vector
  x(tp::lanes<4>(i)) + x(tp::lanes<2>(i));  // error: vectors_must_have_the_same_number_of_lanes
  x(i + u) = 0;                             // error: these_types_need_a_tp_cast
  tp::mma_sync<tp::bf16, 8>(u, u, 0);       // error: mma_sync_has_no_such_type_and_depth
  tp::redux_add(x(i));                      // error: redux_takes_an_int_or_an_unsigned
  x[i] = 0;                                 // error: indexed with parentheses
  x(0) = static_cast<float>(i);             // error: use tp::cast

  float sum = 0;
  sum += x(i);  // error: must_be_a_fresh_element_or_a_tp_local_and_not_const

  auto saved = x(i);
  saved = 1;  // error: a_saved_element_is_a_value_so_store_to_the_buffer_or_use_tp_local

  auto named = i < 4;
  const auto fixed = i < 4;
  if (i < 4) x(0) = 0;                   // error: tp::if_
  if (named) x(0) = 0;                   // error: tp::if_
  if (fixed) x(0) = 0;                   // error: tp::if_
  x(0) = i < 4 ? 1 : 0;                  // error: tp::select
  for (int j = 0; j < i; ++j) x(j) = 0;  // error: tp::serial

  const auto clear = [&] { x(0) = 0; };
  tp::else_(clear);                                 // error: else_
  tp::if_(i < 4, clear).else_(clear).else_(clear);  // error: void

  tp::kernel("k", [](auto y) { y(0) = 0; });  // error: a_kernel_spells_out_its_parameter_types
  tp::Buffer<float, "n + 1"> sum;             // error: an_extent_name_is_an_identifier
}

void tile_mistakes(const Floats& x, const Matrix& matrix, const Halves& halves, const ReadOnly& input,
                   const tile::Piece& p, tile::Tile<float, 1>& line, const tile::Tile<float, 2>& square,
                   const tile::Tile<tp::f16, 2>& small) {
  matrix(p) = line;                     // error: a_buffer_takes_one_index_for_each_dimension
  x(p) = square;                        // error: the_value_cannot_have_more_sides_than_its_target
  line += square;                       // error: the_value_cannot_have_more_sides_than_its_target
  halves(p) = line;                     // error: narrowing_needs_a_tp_cast
  input(p) = line;                      // error: a_const_buffer_is_read_only
  square += 1;                          // error: must_be_a_named_tile_or_straight_from_indexing_and_not_const
  square(0);                            // error: a_tile_takes_one_index_for_each_side
  x(line);                              // error: must_be_a_scalar_integer
  tile::dot(square, line);              // error: dot_takes_two_matrices
  tile::dot(square, small);             // error: dot_takes_one_type_of_number_so_use_tp_cast
  tile::transposed(line);               // error: this_takes_a_tile_of_another_rank
  tile::concatenate(square, small, 0);  // error: the_two_tiles_must_have_one_type_and_rank
  tile::squeeze(line, 0);               // error: a_tile_keeps_a_side_so_use_item
  tile::any(line, 0);                   // error: this_takes_a_tile_of_bools_so_compare_it
  tile::max(line, 0.0F);                // error: use tp::max
  if (line) x(0) = 0;                   // error: A tile is no condition

  auto saved = x(p);
  saved = line;  // error: a_saved_tile_is_a_value_so_store_to_the_buffer_or_make_it_a_tile_Tile
}
