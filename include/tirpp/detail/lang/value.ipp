// Untyped values in bulk.
#pragma once

#include <vector>

#include "tirpp/lang/value.hpp"

namespace tirpp::detail {

TIRPP_INLINE std::vector<Expr<Any>> untyped(Items<Handle> handles) {
  std::vector<Expr<Any>> values;
  values.reserve(handles.size());
  for (const Handle& handle : handles) values.push_back(typed<dtype_of<Any>>(handle));
  return values;
}

}  // namespace tirpp::detail
