// Building messages and source text without iostreams.
#pragma once

#include <algorithm>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>

#include "tirpp/support/span.hpp"

namespace tirpp::detail {

inline void append(std::string& out, std::string_view text) { out += text; }
inline void append(std::string& out, char letter) { out += letter; }
template <std::integral T>
void append(std::string& out, T number) {
  out += std::to_string(number);
}
inline void append(std::string& out, Span span) {
  out += span.known() ? std::string(span.file) + ':' + std::to_string(span.line) : "an unknown line";
}

/// `text` without the blanks at its ends.
constexpr std::string_view trim(std::string_view text) {
  constexpr std::string_view blanks = " \t\r\n";
  text.remove_prefix(std::min(text.find_first_not_of(blanks), text.size()));
  return text.substr(0, text.find_last_not_of(blanks) + 1);
}

/// A text, a letter, an integer or a place, which `concat` is about to append. It does not own a text.
struct Piece {
  enum class Kind : std::uint8_t { text, letter, integer, natural, place };

  Piece(std::string_view given) : text(given.data()), number(given.size()) {}
  Piece(const std::string& given) : text(given.data()), number(given.size()) {}
  Piece(const char* given) : text(given), number(std::char_traits<char>::length(given)) {}
  Piece(char given) : number(static_cast<unsigned char>(given)), kind(Kind::letter) {}
  template <std::integral T>
  Piece(T given)
      : number(static_cast<std::uint64_t>(+given)), kind(std::is_signed_v<T> ? Kind::integer : Kind::natural) {}
  /// It would be taken for a letter.
  Piece(std::floating_point auto given) = delete;
  Piece(Span given) : text(given.file), number(static_cast<std::uint64_t>(given.line)), kind(Kind::place) {}

  const char* text = nullptr;
  std::uint64_t number;
  Kind kind = Kind::text;
};

[[gnu::noinline]] inline std::string concat_all(std::initializer_list<const Piece*> pieces) {
  std::size_t least = 0;
  for (const Piece* piece : pieces) least += piece->kind == Piece::Kind::text ? piece->number : 1;
  std::string out;
  if (least > out.capacity()) out.reserve(least);
  for (const Piece* piece : pieces) {
    switch (piece->kind) {
      case Piece::Kind::text: out.append(piece->text, piece->number); break;
      case Piece::Kind::letter: out += static_cast<char>(piece->number); break;
      case Piece::Kind::integer: append(out, static_cast<std::int64_t>(piece->number)); break;
      case Piece::Kind::natural: append(out, piece->number); break;
      case Piece::Kind::place: append(out, Span{piece->text, static_cast<int>(piece->number)}); break;
    }
  }
  return out;
}

template <std::size_t>
using PieceAt = const Piece&;

template <class Positions>
struct Concat;
template <std::size_t... Position>
struct Concat<std::index_sequence<Position...>> {
  std::string operator()(PieceAt<Position>... pieces) const { return concat_all({&pieces...}); }
};

template <class Counts>
struct Concats;
template <std::size_t... Count>
struct Concats<std::index_sequence<Count...>> : Concat<std::make_index_sequence<Count + 1>>... {
  using Concat<std::make_index_sequence<Count + 1>>::operator()...;
};

/// Up to 28 pieces as one string. A variadic template would be compiled again for each mix of types and of lengths of
/// literals, which is to say for nearly every call.
inline constexpr Concats<std::make_index_sequence<28>> concat{};

/// Any bytes as a string literal.
inline std::string string_literal(std::string_view text) {
  std::string code = "\"";
  for (const char letter : text) {
    const auto byte = static_cast<unsigned char>(letter);
    if (byte < ' ' || byte > '~') {
      code += concat('\\', byte >> 6, (byte >> 3) & 7, byte & 7);
    } else {
      code += letter == '"' || letter == '\\' ? concat('\\', letter) : concat(letter);
    }
  }
  return code + '"';
}

/// Argument-dependent lookup finds `join` for a traced value, where it must not outrank a helper of the author's.
template <class Range>
concept Joinable = requires(const Range& items) { std::begin(items); };

/// `show(item)` for each item, with commas between.
template <Joinable Range, class Show>
std::string join(const Range& items, Show show) {
  std::string out;
  std::string_view separator;
  for (const auto& item : items) {
    out += separator;
    append(out, show(item));
    separator = ", ";
  }
  return out;
}

template <Joinable Range>
std::string join(const Range& items) {
  return join(items, [](const auto& item) { return concat(item); });
}

}  // namespace tirpp::detail
