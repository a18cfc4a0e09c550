// Layouts as drawings.
#pragma once

#include <algorithm>
#include <cstdint>
#include <string>
#include <vector>

#include "tirpp/tile/layout.hpp"

namespace tirpp::tile {
namespace detail {

struct Cell {
  int row = 0;
  int column = 0;
  int colour = 0;  ///< One of eight.
  std::string label;
};

/// `cell(i, j)` for each pair of a layout's coordinates.
template <class CellAt>
std::string draw(const Layout& domain, CellAt cell_at, Span span) {
  using tirpp::detail::concat;
  constexpr int most = 1 << 16;
  constexpr int height = 20;
  if (const std::int64_t count = std::int64_t{domain.rows()} * domain.columns(); count > most)
    throw BuildError(span, concat("a drawing has at most ", most, " cells, not ", count));
  std::vector<Cell> cells;
  std::int64_t rows = 0;
  std::int64_t columns = 0;
  std::int64_t width = 0;
  for (int i = 0; i < domain.rows(); ++i) {
    for (int j = 0; j < domain.columns(); ++j) {
      const Cell& cell = cells.emplace_back(cell_at(i, j));
      rows = std::max<std::int64_t>(rows, cell.row + 1);
      columns = std::max<std::int64_t>(columns, cell.column + 1);
      width = std::max<std::int64_t>(width, 8 + 7 * std::ssize(cell.label));
    }
  }
  std::string svg = concat(R"(<svg xmlns="http://www.w3.org/2000/svg" width=")", columns * width, R"(" height=")",
                           rows * height, R"(" font-family="monospace" font-size="11" text-anchor="middle">)", '\n');
  for (const auto& [row, column, colour, label] : cells) {
    const std::int64_t top = std::int64_t{row} * height;
    svg += concat(R"(<rect x=")", column * width, R"(" y=")", top, R"(" width=")", width, R"(" height=")", height,
                  R"(" stroke="white" fill="hsl()", colour * 45, R"x(,70%,80%)"/><text x=")x",
                  column * width + width / 2, R"(" y=")", top + 14, R"(">)", label, "</text>\n");
  }
  return svg + "</svg>\n";
}

}  // namespace detail

TIRPP_INLINE std::string to_svg(const Layout& layout, Span span) {
  const auto cell_at = [&](int row, int column) {
    const int offset = layout(row, column);
    return detail::Cell{row, column, offset / layout.chunk_ % 8, tirpp::detail::concat(offset)};
  };
  return detail::draw(layout, cell_at, span);
}

TIRPP_INLINE std::string to_svg(const Fragment& fragment, Span span) {
  const auto cell_at = [&](int thread, int value) {
    return detail::Cell{fragment.row(thread, value), fragment.column(thread, value), thread % 8,
                        tirpp::detail::concat('T', thread, " V", value)};
  };
  return detail::draw(fragment.row, cell_at, span);
}

TIRPP_INLINE std::string to_svg(const Distribution& layout, Span span) {
  const Modes all = product(layout.threads, layout.values);
  const Coordinates last = coordinates_of(all, size_of(all) - 1);
  int across = static_cast<int>(max_rank) - 1;
  while (across > 0 && last[across] == 0) --across;
  Distribution matrix = layout;
  for (Modes* modes : {&matrix.threads, &matrix.values}) {
    for (Mode& mode : *modes) {
      for (int axis = mode.axis + 1; axis < across; ++axis) mode.stride *= last[axis] + 1;
      mode.axis = mode.axis < across ? 0 : 1;
    }
  }
  return to_svg(detail::fragment_of(matrix, 0, 1, span), span);
}

}  // namespace tirpp::tile
