// A shared tile as the boxes of TMA.
#pragma once

#include <algorithm>
#include <vector>

#include "tirpp/lang.hpp"
#include "tirpp/tile/tiles.hpp"

namespace tirpp::tile::detail {

inline bool suits_tma(const SharedTile& tile, const Window& window) {
  return window.aligned && !tile.is_transposed && tile.width % tile.panel() == 0;
}

/// Traces `body(shared start, corner, box)` for this CTA's share of the boxes, as one of `sharers`. A box is the rows
/// of one panel, up to 256. The sharers take panels if they can, and otherwise rows.
template <class Body>
void each_box(const SharedTile& tile, const Window& window, int sharers, const Expr<int>& rank, Body body) {
  const int panels = tile.width / tile.panel();
  const bool by_panels = panels % sharers == 0;
  AtCaller({}).require(by_panels || tile.height % (8 * sharers) == 0, "a tile of ", tile.height,
                       " rows cannot be shared by ", sharers, " CTAs");
  const int own_panels = by_panels ? panels / sharers : panels;
  const int own_rows = by_panels ? tile.height : tile.height / sharers;
  int rows = std::min(own_rows, 256);
  while (own_rows % rows != 0) rows -= 8;
  TmaBox box{std::vector<int>(window.corner.size(), 1), tile.layout.swizzle()};
  box.shape.end()[-2] = rows;
  box.shape.back() = tile.panel();
  for (int panel = 0; panel < own_panels; ++panel) {
    for (int done = 0; done < own_rows; done += rows) {
      const Expr<int> top = rank * (by_panels ? 0 : own_rows) + done;
      const Expr<int> left = (rank * (by_panels ? own_panels : 0) + panel) * tile.panel();
      body(tile.start(top, left), window.at(top, left), box);
    }
  }
}

}  // namespace tirpp::tile::detail
