// Comparing trees by structure.
//
// Spans, and the names of variables, buffers, blocks and functions, are ignored. Variables and buffers that the trees
// define correspond by position; one that is free equals only itself. Floats compare by their bits.
#pragma once

#include <cstddef>
#include <optional>
#include <string>

#include "tirpp/detail/support/config.hpp"
#include "tirpp/ir/function.hpp"

namespace tirpp {

/// Where two trees first part, with the path to it and the author's line on both sides; nothing if they are equal.
std::optional<std::string> structural_diff(const ir::Tree& a, const ir::Tree& b);

/// Whether two expressions, statements or functions are the same program.
bool structural_equal(const ir::Tree& a, const ir::Tree& b);

/// A hash that equal trees share, and that depends on no address.
std::size_t structural_hash(const ir::Tree& tree);

}  // namespace tirpp

#ifndef TIRPP_PREBUILT
#include "tirpp/detail/ir/equal.ipp"
#endif
