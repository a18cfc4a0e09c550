// The types above DataType: primitive, pointer and function types.
#pragma once

#include <cstdint>
#include <utility>
#include <vector>

#include "tirpp/detail/support/config.hpp"
#include "tirpp/ir/data_type.hpp"
#include "tirpp/ir/keywords.hpp"

namespace tirpp::ir {

/// A type annotation. The default value is "missing": nobody gave one.
struct Type {
  /// Which of the functions below made it.
  enum class Form : std::uint8_t {
    missing,    ///< No annotation was given.
    primitive,  ///< A plain value.
    pointer,    ///< A pointer into a storage scope.
    function,   ///< A function.
  };

  Form form = Form::missing;  ///< Which kind of type it is.
  /// What holds a value of this type at run time.
  DataType dtype;
  /// A pointer's element type; a function's parameter types, then its result type.
  std::vector<Type> parts;
  /// A pointer's storage scope: "global", "shared" or "local".
  Keyword<StorageScope> scope;

  /// The type of a plain value.
  static Type primitive(DataType dtype);
  /// The type of a pointer into that storage scope.
  static Type pointer(Type element, Keyword<StorageScope> scope = StorageScope::global);
  /// The type of a function.
  static Type function(std::vector<Type> parameters, Type result);

  /// Compares all the parts.
  bool operator==(const Type& other) const;
};

}  // namespace tirpp::ir

#ifndef TIRPP_PREBUILT
#include "tirpp/detail/ir/type.ipp"
#endif
