// The names that a script gives to variables and buffers.
#pragma once

#include <string>
#include <string_view>

#include "tirpp/detail/ir/node_map.hpp"
#include "tirpp/detail/script/literal.hpp"
#include "tirpp/detail/support/name_table.hpp"
#include "tirpp/ir/expr.hpp"

namespace tirpp::detail {

/// What each variable and buffer is called in one script.
class ScriptNames {
 public:
  std::string fresh(std::string_view hint) { return table_.fresh(hint); }

  [[nodiscard]] bool has(const ir::Node& node) const { return names_.contains(&node); }

  /// The name from the last definition. A variable or buffer that has none is free, and is named on first use.
  template <class N>
  std::string use(const ir::Ptr<N>& node) {
    if (!node) return "None";
    const auto known = names_.find(node.get());
    return known != names_.end() ? known->second.text : define(node);
  }

  /// Every definition gets a new name, even of a node defined before: TVM reads a second assignment as a store.
  std::string define(const ir::Ptr<ir::Var>& var) { return var ? call(var, fresh(var->name)) : "None"; }

  std::string define(const ir::Buffer& buffer) {
    if (!buffer) return "None";
    std::string name = call(buffer, fresh(buffer->name));
    if (buffer->data && !has(*buffer->data)) call(buffer->data, name + ".data");
    return name;
  }

  /// Defines a buffer and its data pointer, which TVM reaches only through the buffer.
  std::string allocate(const ir::Buffer& buffer) {
    if (buffer) names_.erase(buffer->data.get());
    return define(buffer);
  }

  /// Defines a variable that no statement binds, such as a `Let`'s. The function declares it at its top.
  std::string declare(const ir::Ptr<ir::Var>& var) {
    std::string name = define(var);
    if (!var) return name;
    declarations_ +=
        concat("    ", name, " = ", script_type({}, var->dtype, name), has_script_name(var->dtype) ? "()\n" : "\n");
    return name;
  }

  /// Declares `var` for `action(name)` alone. A statement that binds the same variable keeps its own name for it.
  template <class Action>
  void within(const ir::Ptr<ir::Var>& var, Action action) {
    const std::string outer = var && has(*var) ? use(var) : "";
    action(declare(var));
    if (!outer.empty()) call(var, outer);
  }

  [[nodiscard]] const std::string& declarations() const { return declarations_; }

 private:
  struct Name {
    ir::Ptr<ir::Node> node;  // Held so that no later node takes its address.
    std::string text;
  };

  std::string call(const ir::Ptr<ir::Node>& node, std::string text) {
    names_[node.get()] = {node, text};
    return text;
  }

  NameTable table_{&is_script_word};
  NodeMap<Name> names_;
  std::string declarations_;
};

}  // namespace tirpp::detail
