// A call of the author's PTX or CUDA, with types that are known only while tracing.
#pragma once

#include <memory>
#include <utility>

#include "tirpp/lang/external.hpp"

namespace tirpp::detail {

TIRPP_INLINE Expr<Any> call_untyped(build::External callee, const ListOf<AnyInput>& arguments, ir::HostTwin twin,
                                    Span span) {
  if (twin) callee.twin = std::make_shared<const ir::HostTwin>(std::move(twin));
  const Handle result = build::external(callee, arguments, span);
  return callee.result.is_void() ? Expr<Any>(span) : Access::make<Expr<Any>>(result);
}

}  // namespace tirpp::detail
