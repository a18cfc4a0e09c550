// Making and comparing type annotations.
#pragma once

#include <utility>

#include "tirpp/ir/type.hpp"

namespace tirpp::ir {

TIRPP_INLINE Type Type::primitive(DataType dtype) { return {Form::primitive, dtype, {}, {}}; }

TIRPP_INLINE Type Type::pointer(Type element, Keyword<StorageScope> scope) {
  return {Form::pointer, DataType::handle(), {std::move(element)}, std::move(scope)};
}

TIRPP_INLINE Type Type::function(std::vector<Type> parameters, Type result) {
  parameters.push_back(std::move(result));
  return {Form::function, DataType::handle(), std::move(parameters), {}};
}

TIRPP_INLINE bool Type::operator==(const Type& other) const {
  return form == other.form && dtype == other.dtype && parts == other.parts && scope == other.scope;
}

}  // namespace tirpp::ir
