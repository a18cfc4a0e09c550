// Splits PTX text into tokens, one at a time.
#pragma once
#include "base.hpp"

namespace ptxrun {

class Lexer {
 public:
  enum Kind : u8 { End, Word, Directive, Number, String, Punctuation };
  Kind kind = End;
  Text token;
  u32 line = 1;

  explicit Lexer(const char* text) : at_(text) { next(); }

  // Returns the current token and moves on.
  Text next() {
    Text previous = token;
    skip_blanks();
    const char* start = at_;
    if (*at_ == 0) {
      kind = End;
    } else if (is_digit(*at_)) {
      kind = Number;
      bool decimal = at_[0] != '0' || !is_letter(at_[1]);
      while (is_name_part(*at_) || *at_ == '.' || (decimal && (at_[-1] | 32) == 'e' && (*at_ == '-' || *at_ == '+')))
        ++at_;
    } else if (*at_ == '.') {
      kind = Directive;
      for (++at_; is_name_part(*at_);) ++at_;
    } else if (is_name_part(*at_) || (*at_ == '%' && is_name_part(at_[1]))) {
      kind = Word;
      for (++at_; is_name_part(*at_) || *at_ == '.' || (at_[0] == ':' && at_[1] == ':');) at_ += *at_ == ':' ? 2 : 1;
    } else if (*at_ == '"') {
      kind = String;
      for (++at_; *at_ != 0 && *at_ != '"';) ++at_;
      if (*at_ != 0) ++at_;
    } else {
      kind = Punctuation;
      at_ += (*at_ == '<' || *at_ == '>') && at_[1] == *at_ ? 2 : 1;
    }
    token = Text(start, at_ - start);
    return previous;
  }

  static bool is_digit(char c) { return c >= '0' && c <= '9'; }

 private:
  const char* at_;

  static bool is_letter(char c) { return (c | 32) >= 'a' && (c | 32) <= 'z'; }
  static bool is_name_part(char c) { return is_letter(c) || is_digit(c) || c == '_' || c == '$'; }

  void skip_blanks() {
    for (;;) {
      if (at_[0] == '/' && at_[1] == '/') {
        while (*at_ != 0 && *at_ != '\n') ++at_;
      } else if (at_[0] == '/' && at_[1] == '*') {
        for (at_ += 2; *at_ != 0 && (at_[0] != '*' || at_[1] != '/'); ++at_) line += u32(*at_ == '\n');
        if (*at_ != 0) at_ += 2;
      } else if (*at_ != 0 && u8(*at_) <= ' ') {
        line += u32(*at_++ == '\n');
      } else {
        return;
      }
    }
  }
};

}  // namespace ptxrun
