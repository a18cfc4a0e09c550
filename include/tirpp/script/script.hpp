// The IR as TVMScript.
#pragma once

#include <string>

#include "tirpp/detail/support/config.hpp"
#include "tirpp/ir/function.hpp"

namespace tirpp {

/// An expression, a statement, a function or a kernel, in the TVMScript of Apache TVM 0.27.
std::string to_script(const ir::Tree& tree);

namespace detail {
/// The same, with the first line of `marked` underlined, and its place in the author's C++ beside that.
std::string marked_script(const ir::Tree& tree, const ir::Stmt& marked);
}  // namespace detail

}  // namespace tirpp

#ifndef TIRPP_PREBUILT
#include "tirpp/detail/script/script.ipp"
#endif
