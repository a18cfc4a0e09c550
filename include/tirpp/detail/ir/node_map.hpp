// Maps and sets of nodes, by identity.
#pragma once

#include "tirpp/detail/support/hash_map.hpp"
#include "tirpp/ir/node.hpp"

namespace tirpp::detail {

template <class Value>
using NodeMap = HashMap<const ir::Node*, Value>;
using NodeSet = HashSet<const ir::Node*>;

}  // namespace tirpp::detail
