// The text file of what tuning chose. Every release reads every earlier version of it.
//
//   tirpp tuning records, version 1
//   # a comment
//   kernel | device | arguments | fingerprint | best | 12.5 us
//
// In a field, '%' and two hexadecimal digits stand for a byte. The fingerprint may go on with a tolerance, and end in
// " right=" and a digit for each candidate, which is 1 if it met that tolerance. To an earlier release, that is only
// another fingerprint.
#pragma once

#include <algorithm>
#include <array>
#include <charconv>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "tirpp/detail/support/text_file.hpp"
#include "tirpp/detail/support/vector.hpp"

namespace tirpp::detail {

/// The kernel's name, the device, the arguments, and the fingerprint of the candidates with the tolerance.
using TuningKey = std::array<std::string, 4>;

/// Its functions throw `Error` for a file that is damaged, newer or out of reach, and leave it as it was.
class TuningRecords {
 public:
  TuningRecords(const std::string& path, Span span) : file_(path, span), span_(span) {}

  struct Record {
    std::string best;
    std::string right;  ///< Empty if the line does not say.
    std::string place;  ///< The file and the line, for a message.
    std::size_t start = 0;
    std::size_t length = 0;
  };

  [[nodiscard]] std::optional<Record> find(const TuningKey& key) const { return search(file_.read(), key); }

  /// Adds a line, or replaces that of the same key. All other bytes stay.
  void store(const TuningKey& key, const std::string& best, double microseconds, const std::string& right = "") const {
    const std::string line =
        concat(escaped(key[0]), " | ", escaped(key[1]), " | ", escaped(key[2]), " | ", escaped(key[3]),
               right.empty() ? "" : right_mark, right, " | ", escaped(best), " | ", format_time(microseconds));
    file_.replace([&] {
      std::string text = file_.read();
      if (const std::optional<Record> old = search(text, key)) return text.replace(old->start, old->length, line);
      const char* ending = text.find("\r\n") != std::string::npos ? "\r\n" : "\n";
      if (!text.empty() && text.back() != '\n') text += ending;
      if (lines_of(text).empty())
        text += concat(title, version, ending, "# kernel | device | arguments | fingerprint | best | time", ending);
      return concat(text, line, ending);
    });
  }

  /// "12.5 us".
  static std::string format_time(double microseconds) {
    const auto tenths = static_cast<long long>(std::max(microseconds, 0.0) * 10 + 0.5);  // NOLINT(bugprone-incorrect-*)
    return concat(tenths / 10, '.', tenths % 10, " us");
  }

 private:
  static constexpr std::string_view title = "tirpp tuning records, version ";
  static constexpr std::string_view right_mark = " right=";
  static constexpr int version = 1;

  struct Line {
    std::string_view text;  // Without the blanks at its ends.
    int number = 0;
  };

  /// Those that are neither blank nor comments.
  static Vector<Line> lines_of(std::string_view text) {
    if (constexpr std::string_view order_mark = "\xEF\xBB\xBF"; text.starts_with(order_mark)) text.remove_prefix(3);
    Vector<Line> lines;
    int number = 0;
    for (const std::string_view line : split(text, '\n')) {
      ++number;
      if (!line.empty() && line.front() != '#') lines.push_back({line, number});
    }
    return lines;
  }

  static Vector<std::string_view> split(std::string_view text, char separator) {
    Vector<std::string_view> parts;
    for (std::size_t start = 0, end = 0; end != std::string_view::npos; start = end + 1) {
      end = text.find(separator, start);
      parts.push_back(trim(text.substr(start, end - start)));
    }
    return parts;
  }

  static std::string escaped(std::string_view field) {
    std::string text;
    for (std::size_t i = 0; i < field.size(); ++i) {
      const auto byte = static_cast<unsigned char>(field[i]);
      const bool at_an_end = i == 0 || i + 1 == field.size();
      const bool plain = byte >= ' ' && byte != 0x7F && byte != '%' && byte != '|' && (byte != ' ' || !at_an_end) &&
                         (byte != '#' || i > 0);
      constexpr std::string_view digits = "0123456789ABCDEF";
      text += plain ? concat(field[i]) : concat('%', digits[byte / 16], digits[byte % 16]);
    }
    return text;
  }

  [[nodiscard]] std::string unescaped(std::string_view field, const Line& line) const {
    std::string text;
    for (std::size_t i = 0; i < field.size(); ++i) {
      auto byte = static_cast<unsigned char>(field[i]);
      if (byte == '%') {
        const std::string_view digits = field.substr(i + 1, 2);
        if (digits.size() != 2 || !parse(digits, byte, 16)) damaged(line, "a '%' must have two hexadecimal digits");
        i += 2;
      }
      text += static_cast<char>(byte);
    }
    return text;
  }

  /// Whether all of `text` is a number.
  template <class T, class... Base>
  static bool parse(std::string_view text, T& value, Base... base) {
    const auto [stop, error] =
        std::from_chars(std::to_address(text.begin()), text.data() + text.size(), value, base...);
    return error == std::errc{} && stop == text.data() + text.size();
  }

  template <class... Why>
  [[noreturn]] void damaged(const Line& line, const Why&... why) const {
    throw Error(span_, concat("the tuning records ", file_.name(), " are damaged at line ", line.number, ": ", why...,
                              "; mend or delete that line, or name another file"));
  }

  void check_title(const Line& line) const {
    int found = 0;
    if (!line.text.starts_with(title) || !parse(line.text.substr(title.size()), found) || found < 1)
      damaged(line, "they must start with \"", title, version, "\", in UTF-8");
    if (found <= version) return;
    throw Error(span_, concat("the tuning records ", file_.name(), " have version ", found,
                              ", but this tirpp knows only version ", version, "; update it, or name another file"));
  }

  /// Checks every line. Of several with one key, as a merge may leave them, the last counts.
  [[nodiscard]] std::optional<Record> search(std::string_view text, const TuningKey& key) const {
    std::optional<Record> found;
    bool first = true;
    for (const Line& line : lines_of(text)) {
      if (std::exchange(first, false) || (line.text.starts_with(title) && line.text.find('|') == std::string::npos)) {
        check_title(line);
        continue;
      }
      const Vector<std::string_view> fields = split(line.text, '|');
      if (fields.size() != 6) damaged(line, "a record has 6 fields between '|', and this has ", fields.size());
      if (double time = 0; !fields[5].ends_with("us") || !parse(trim(fields[5].substr(0, fields[5].size() - 2)), time))
        damaged(line, "a record ends with a time, such as \"12.5 us\"");
      TuningKey own;
      for (std::size_t i = 0; i < own.size(); ++i) own[i] = unescaped(fields[i], line);
      std::string best = unescaped(fields[4], line);
      std::string right;
      if (const std::size_t mark = own[3].find(right_mark); mark != std::string::npos) {
        right = own[3].substr(mark + right_mark.size());
        own[3].erase(mark);
      }
      if (own == key)
        found = {std::move(best), std::move(right),
                 concat("line ", line.number, " of the tuning records ", file_.name()),
                 static_cast<std::size_t>(line.text.data() - text.data()), line.text.size()};
    }
    return found;
  }

  TextFile file_;
  Span span_;
};

}  // namespace tirpp::detail
