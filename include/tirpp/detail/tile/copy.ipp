// Moving tiles between the memories.
#pragma once

#include "tirpp/detail/tile/boxes.hpp"
#include "tirpp/detail/tile/pairs.hpp"

namespace tirpp::tile {
namespace detail {

/// How many elements of a row one thread can move at once.
inline int run_of(const SharedTile& tile, bool aligned) {
  return aligned && !tile.is_transposed ? 16 / tile.buffer.dtype().bytes() : 1;
}

/// Traces `body(row, column)` for this thread's share of the runs of `run` elements. Neighbours take neighbours.
template <class Body>
void each_run(const SharedTile& tile, int run, Group group, Body body, bool unrolled = true) {
  AtCaller({}).require(group.threads > 0, "a group has whole warps, not ", group.threads, " threads");
  const int across = tile.columns() / run;
  const int count = tile.rows() * across;
  const int rounds = ceildiv(count, group.threads);
  for (auto round : unrolled ? unroll(rounds) : serial(rounds)) {
    const Expr<int> index = round * group.threads + thread_in(group);
    if_(index < count, [&] { body(index / across, index % across * run); });
  }
}

/// Traces `body(window)`. Where an aligned window's column is no multiple of `run`, it is moved as one that is not
/// aligned. That branch is simplified away if the column is known.
template <class Body>
void by_column(const Window& window, int run, Body body) {
  if (!window.aligned || run == 1) return body(window);
  if_(floormod(window.corner.back(), run) == 0, [&] { body(window); }).else_([&] {
    body(Window{window.buffer, window.corner});
  });
}

TIRPP_INLINE void fill(const SharedTile& to, const Expr<float>& value, Group group, Span span) {
  const AtCaller caller(span);
  const int run = run_of(to, true);
  each_run(to, run, group,
           [&](const Expr<int>& i, const Expr<int>& j) { to.at(i, j, run) = cast(to.buffer.dtype(), value); });
}

inline Expr<Any> load_or_zero(const Window& from, const Expr<int>& i, const Expr<int>& j, int lanes) {
  const Expr<bool> inside = from.has(i, j);
  const Expr<Any> zero = cast(from.buffer.dtype().with_lanes(lanes), 0);
  return if_then_else(inside, [&] { return Expr<Any>(from.at(i, j, lanes)); }, [&] { return zero; });
}

TIRPP_INLINE void copy(const SharedTile& to, const Window& from, Group group, bool waits, Span span) {
  const AtCaller caller(span);
  const bool has_async = target().has(Feature::cp_async);
  by_column(from, run_of(to, from.has_whole_chunks()), [&](const Window& window) {
    const int run = run_of(to, window.has_whole_chunks());
    const bool is_async = run > 1 && has_async;
    const auto load = [&](const Expr<int>& i, const Expr<int>& j) {
      is_async ? cp_async(to.at(i, j), window.at(i, j), 16, window.has(i, j))
               : to.at(i, j, run) = load_or_zero(window, i, j, run);
    };
    each_run(to, run, group, load, window.aligned == from.aligned);
    if (!is_async || !waits) return;
    cp_async_commit();
    cp_async_wait(0);
  });
}

inline void store_runs(const Window& to, const SharedTile& from, Group group) {
  const int run = run_of(from, to.aligned);
  const auto store = [&](const Expr<int>& i, const Expr<int>& j) {
    const auto whole = [&] { to.at(i, j, run) = from.at(i, j, run); };
    if (run == 1 || !to.ragged) return void(if_(to.has(i, j), whole));
    if_(to.has(i, j + (run - 1)), whole).else_([&] {
      for (auto each : serial(run - 1)) if_(to.has(i, j + each), [&] { to.at(i, j + each) = from.at(i, j + each); });
    });
  };
  // Unrolled, the addresses of single elements would take more registers than a kernel can spare.
  each_run(from, run, group, store, run > 1);
}

TIRPP_INLINE void copy(const Window& to, const SharedTile& from, Group group, Span span) {
  const AtCaller caller(span);
  by_column(to, run_of(from, true), [&](const Window& window) { store_runs(window, from, group); });
}

TIRPP_INLINE void copy(const RegisterTile& to, const SharedTile& from, Span span) {
  const AtCaller caller(span);
  const DataType dtype = from.buffer.dtype();
  check_shape(caller, to, from);
  if (dtype.bits() != 16) {
    return map(
        to,
        [&](const Place& place) -> Expr<float> {
          return from.at(value_at(row_index, place), value_at(column_index, place));
        },
        span);
  }
  for (auto band : unroll(to.bands())) {
    for (auto across : unroll(to.columns / 16)) {
      const Words words = ldmatrix<4>(block_row(from, to.top_of(band), across * 16), from.is_transposed);
      const Expr<int> first = first_pair(to, band, across);
      if (to.dtype == dtype) {
        to.buffer(lanes<4>(first)) = words;
      } else {
        for (int i = 0; i < 4; ++i)
          store_pair(to, first + i, cast(dtype_of<float>, reinterpret(dtype.with_lanes(2), words[i])));
      }
    }
  }
}

/// Writes the columns of `from` from `left` on that `to` has room for.
inline void store_columns(const SharedTile& to, const RegisterTile& from, int left) {
  const DataType dtype = to.buffer.dtype();
  for (auto band : unroll(from.bands())) {
    for (auto across : unroll(to.columns() / 16)) {
      const Expr<int> first = first_pair(from, band, left / 16 + across);
      if (dtype.bits() == 16 && target().has(Feature::stmatrix)) {
        const auto word = [&](int i) -> Expr<unsigned> {
          return from.dtype == dtype ? Expr<unsigned>(from.buffer(first + i))
                                     : packed(dtype, load_pair(from, first + i));
        };
        stmatrix(block_row(to, from.top_of(band), across * 16), pack(word(0), word(1), word(2), word(3)),
                 to.is_transposed);
      } else {
        for (auto quarter : unroll(4)) {
          const Expr<int> i = from.top_of(band) + quarter % 2 * 8 + lane_id() / 4;
          const Expr<int> j = across * 16 + quarter / 2 * 8 + lane_id() % 4 * 2;
          const Expr<Any> values = cast(dtype, load_pair(from, first + quarter));
          if (!to.is_transposed) to.at(i, j, 2) = values;
          for (int second = 0; second < 2 && to.is_transposed; ++second) to.at(i, j + second) = values[second];
        }
      }
    }
  }
}

TIRPP_INLINE void copy(const SharedTile& to, const RegisterTile& from, Span span) {
  const AtCaller caller(span);
  check_shape(caller, from, to);
  store_columns(to, from, 0);
}

TIRPP_INLINE void copy(const RegisterTile& to, const Window& from, Span span) {
  const AtCaller caller(span);
  by_column(from, from.ragged ? 1 : 2, [&](const Window& window) {
    each_pair(to, [&](const Place& place) {
      const Expr<int> i = value_at(row_index, place);
      const Expr<int> j = value_at(column_index, place);
      const auto floats = [&](int second, int lanes) {
        return cast(dtype_of<float>, load_or_zero(window, i, j + second, lanes));
      };
      store_pair(
          to, place.pair(),
          window.has_whole_chunks() ? Pair(floats(0, 2)) : pack(Expr<float>(floats(0, 1)), Expr<float>(floats(1, 1))));
    });
  });
}

TIRPP_INLINE void copy(const Window& to, const RegisterTile& from, Span span) {
  const AtCaller caller(span);
  by_column(to, to.ragged ? 1 : 2, [&](const Window& window) {
    each_pair(from, [&](const Place& place) {
      const Expr<int> i = value_at(row_index, place);
      const Expr<int> j = value_at(column_index, place);
      const Expr<Any> values = cast(window.buffer.dtype(), load_pair(from, place.pair()));
      if (window.has_whole_chunks()) return void(if_(window.has(i, j), [&] { window.at(i, j, 2) = values; }));
      for (int second = 0; second < 2; ++second)
        if_(window.has(i, j + second), [&] { window.at(i, j + second) = values[second]; });
    });
  });
}

/// TMA stores no box that starts before its buffer, or inside a chunk.
inline Expr<bool> suits_tma_store(const Window& window) {
  Expr<bool> suits = floormod(window.corner.back(), 16 / window.buffer.dtype().bytes()) == 0;
  for (const Expr<int>& index : window.corner) suits = suits && index >= 0;
  return suits;
}

TIRPP_INLINE void copy_through(const Window& to, const RegisterTile& from, const SharedTile& through, Span span) {
  const AtCaller caller(span);
  caller.require(from.rows == through.rows() && from.columns % through.columns() == 0, "a tile of ", from.rows, " by ",
                 from.columns, " cannot go through one of ", through.rows(), " by ", through.columns(),
                 ", which must have its rows and divide its columns");
  const bool by_tma = target().has(Feature::tma) && suits_tma(through, to) && !to.ragged;
  const int pieces = from.columns / through.columns();
  const Expr<bool> leads = thread_in(from.group) == 0;
  for (int piece = 0; piece < pieces; ++piece) {
    const SharedTile stage = through.at_stage(piece % through.stages);
    const Window place = to.moved(0, piece * through.columns());

    if (by_tma) if_(leads, [&] { tma_wait_read(through.stages - 1); });
    barrier(from.group);
    store_columns(stage, from, piece * through.columns());
    sync(from.group);
    if (!by_tma) {
      copy(place, stage, from.group, span);
      continue;
    }
    if_(suits_tma_store(place), [&] {
      if_(leads, [&] {
        each_box(stage, place, 1, 0, [](Ref<Any>&& start, Ref<Any>&& corner, const TmaBox& box) {
          tma_store(std::move(corner), std::move(start), box);
        });
      });
    }).else_([&] { store_runs({place.buffer, place.corner}, stage, from.group); });
    if_(leads, [&] {
      tma_commit();
      // The next call starts at the first stage, and waits only for the copies that a whole round leaves.
      if (piece == pieces - 1 && pieces % through.stages != 0) tma_wait_read(0);
    });
  }
}

}  // namespace detail

TIRPP_INLINE void finish_copies(Group group, Until until, Span span) {
  const detail::AtCaller caller(span);
  if (target().has(Feature::tma))
    if_(detail::thread_in(group) == 0, [&] { until == Until::read ? tma_wait_read(0) : tma_wait(0); });
  detail::barrier(group);
}

}  // namespace tirpp::tile
