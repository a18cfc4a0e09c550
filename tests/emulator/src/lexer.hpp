// Splits PTX text into tokens, one at a time.
#pragma once
#include "base.hpp"

namespace ptxrun {

class Lexer {
 public:
  enum Kind { End, Word, Directive, Number, String, Punctuation };
  Kind kind = End;
  Text token;
  u32 line = 1;

  explicit Lexer(const char* text) : at_(text) { next(); }

  // Returns the current token and moves on.
  Text next() {
    Text previous = token;
    skipBlanks();
    const char* start = at_;
    if (!*at_) {
      kind = End;
    } else if (isDigit(*at_)) {
      kind = Number;
      bool decimal = !(at_[0] == '0' && isLetter(at_[1]));
      while (isNamePart(*at_) || *at_ == '.' || (decimal && (at_[-1] | 32) == 'e' && (*at_ == '-' || *at_ == '+')))
        ++at_;
    } else if (*at_ == '.') {
      kind = Directive;
      for (++at_; isNamePart(*at_);) ++at_;
    } else if (isNamePart(*at_) || (*at_ == '%' && isNamePart(at_[1]))) {
      kind = Word;
      for (++at_; isNamePart(*at_) || *at_ == '.' || (at_[0] == ':' && at_[1] == ':');) at_ += *at_ == ':' ? 2 : 1;
    } else if (*at_ == '"') {
      kind = String;
      for (++at_; *at_ && *at_++ != '"';) {
      }
    } else {
      kind = Punctuation;
      at_ += (*at_ == '<' || *at_ == '>') && at_[1] == *at_ ? 2 : 1;
    }
    token = Text(start, at_ - start);
    return previous;
  }

  static bool isDigit(char c) { return c >= '0' && c <= '9'; }

 private:
  const char* at_;

  static bool isLetter(char c) { return (c | 32) >= 'a' && (c | 32) <= 'z'; }
  static bool isNamePart(char c) { return isLetter(c) || isDigit(c) || c == '_' || c == '$'; }

  void skipBlanks() {
    for (;;) {
      if (at_[0] == '/' && at_[1] == '/') {
        while (*at_ && *at_ != '\n') ++at_;
      } else if (at_[0] == '/' && at_[1] == '*') {
        for (at_ += 2; *at_ && !(at_[0] == '*' && at_[1] == '/'); ++at_) line += *at_ == '\n';
        if (*at_) at_ += 2;
      } else if (*at_ && u8(*at_) <= ' ') {
        line += *at_++ == '\n';
      } else {
        return;
      }
    }
  }
};

}  // namespace ptxrun
