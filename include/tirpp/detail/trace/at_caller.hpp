// Library code that is written in the language blames its caller, so that errors and reports name the author's line.
#pragma once

#include "tirpp/detail/trace/builder.hpp"

namespace tirpp::detail {

/// While it lives, what the library traces counts as written at the author's outermost call.
class AtCaller {
 public:
  explicit AtCaller(Span span) : before_(build::attribute_to(span)), span_(before_.known() ? before_ : span) {
    build::attribute_to(span_);
  }
  AtCaller(const AtCaller&) = delete;
  AtCaller& operator=(const AtCaller&) = delete;
  ~AtCaller() { build::attribute_to(before_); }

  template <class... Rule>
  void require(bool holds, const Rule&... rule) const {
    if (!holds) throw BuildError(span_, concat(rule...));
  }

 private:
  Span before_;
  Span span_;
};

}  // namespace tirpp::detail
