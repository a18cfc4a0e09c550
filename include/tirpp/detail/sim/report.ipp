// Adding up the counts, and the table.
#pragma once

#include <algorithm>
#include <array>
#include <string_view>
#include <utility>

#include "tirpp/detail/support/ranges.hpp"
#include "tirpp/detail/support/text.hpp"
#include "tirpp/detail/support/vector.hpp"
#include "tirpp/sim/report.hpp"

namespace tirpp {
namespace detail {

struct ReportColumn {
  std::string_view title;
  std::int64_t LineCounts::* count;
};

inline constexpr std::array report_columns{ReportColumn{"conflicts", &LineCounts::bank_conflicts},
                                           ReportColumn{"sectors", &LineCounts::global_sectors},
                                           ReportColumn{"bytes", &LineCounts::global_bytes},
                                           ReportColumn{"divergent", &LineCounts::divergent_branches},
                                           ReportColumn{"float ops", &LineCounts::float_operations},
                                           ReportColumn{"int ops", &LineCounts::integer_operations}};

/// What a line wastes most of, and how much. Each unit costs a warp about one more pass.
inline std::pair<std::int64_t, std::string_view> waste_of(const LineCounts& line) {
  using Waste = std::pair<std::int64_t, std::string_view>;
  const std::int64_t needed = (line.global_bytes + sector_bytes - 1) / sector_bytes;
  return std::max({Waste{line.bank_conflicts, "bank conflicts"},
                   Waste{line.global_sectors - needed, "more sectors than its bytes fill"},
                   Waste{line.divergent_branches, "divergent branches"}});
}

}  // namespace detail

TIRPP_INLINE Report::Report(detail::Vector<detail::LineCounts> counts, detail::Remarks remarks)
    : remarks_(std::move(remarks)) {
  const auto place = [](const detail::LineCounts& each) {
    return std::pair(std::string_view(each.span.known() ? each.span.file : ""), each.span.line);
  };
  detail::ranges::sort(counts, {}, place);
  for (const detail::LineCounts& each : counts) {
    for (const auto& [title, count] : detail::report_columns) {
      if (each.*count == 0) continue;
      if (lines_.empty() || place(lines_.back().total_) != place(each)) lines_.emplace_back().total_.span = each.span;
      lines_.back().total_.*count += each.*count;
      total_.*count += each.*count;
    }
  }
}

TIRPP_INLINE std::string Report::table() const {
  const auto label = [](Span span) {
    const std::string whole = detail::concat(span);
    return whole.substr(whole.rfind('/') + 1);
  };
  const std::string last = span().known() ? label(span()) : "total";
  std::size_t width = last.size();
  const Report* worst = nullptr;
  for (const Report& line : lines_) {
    width = std::max(width, label(line.span()).size());
    if (waste_of(line.total_).first > (worst != nullptr ? waste_of(worst->total_).first : 0)) worst = &line;
  }
  // Null `counts` give the titles.
  const auto row = [&](std::string text, const detail::LineCounts* counts) {
    text.resize(width, ' ');
    for (const auto& [title, count] : detail::report_columns) {
      const std::string cell = counts != nullptr ? detail::concat(counts->*count) : std::string(title);
      text.append(2 + std::max(title.size(), detail::concat(total_.*count).size()) - cell.size(), ' ') += cell;
    }
    if (worst == nullptr || counts != &worst->total_) return text + '\n';
    return detail::concat(text, "  <- ", waste_of(*counts).first, ' ', waste_of(*counts).second, '\n');
  };
  std::string text = row("line", nullptr);
  for (const Report& line : lines_) text += row(label(line.span()), &line.total_);
  text += row(last, &total_);
  for (const auto& [place, reason] : scalar_loops())
    text += detail::concat(label(place), ": this vectorized loop stays scalar: ", reason, '\n');
  for (const auto& [place, reason] : one_thread_nests())
    text += detail::concat(label(place), ": this nest runs on one thread: ", reason, '\n');
  return text;
}

}  // namespace tirpp
