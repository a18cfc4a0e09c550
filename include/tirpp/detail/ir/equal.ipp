// Equality, difference and hash, derived from the nodes' field lists.
#pragma once

#include <bit>
#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <type_traits>

#include "tirpp/detail/ir/node_map.hpp"
#include "tirpp/detail/ir/reflect.hpp"
#include "tirpp/ir/equal.hpp"
#include "tirpp/ir/make.hpp"

namespace tirpp {
namespace detail {

inline bool has_identity(const ir::Node& node) { return node.is<ir::Var>() || node.is<ir::BufferNode>(); }

/// The role of a buffer's own field `F`, given the role that the buffer has where it stands.
template <class F>
constexpr Role role_inside(Role outer, Role own) {
  if (own != Role::use || outer == Role::define) return own;
  return outer == Role::allocate && !std::same_as<F, ir::Ptr<ir::Var>> ? Role::use : outer;
}

/// Numbers the variables and buffers that one tree defines, in order of definition.
class Definitions {
 public:
  /// The number of `node`, or -1 if it is free.
  [[nodiscard]] int find(const ir::Node& node) const {
    const auto* known = numbers_.find(&node);
    return known == numbers_.end() ? -1 : known->second;
  }
  /// Whether `node` is defined here. A match defines only what is new; anything else may define a node again.
  bool enter(const ir::Node& node, Role role) {
    if (role == Role::use || (role == Role::match && find(node) >= 0)) return false;
    numbers_[&node] = count_++;
    return true;
  }

 private:
  NodeMap<int> numbers_;
  int count_ = 0;
};

class Comparison {
 public:
  bool nodes(const ir::Node* a, const ir::Node* b, Role role) {
    if (a == nullptr || b == nullptr) return a == b || differ(describe(a), describe(b));
    const bool equal = same_node(*a, *b, has_identity(*a) ? role : Role::use);
    // A variable's span is its definition's, so the node that uses it tells more.
    if (!equal && !left_span_.known() && !has_identity(*a)) {
      left_span_ = a->span;
      right_span_ = b->span;
    }
    return equal;
  }

  [[nodiscard]] std::string report() const {
    return concat("at ", path_.empty() ? "the root" : path_.substr(1), ": ", left_, " (", left_span_, ") against ",
                  right_, " (", right_span_, ")");
  }

 private:
  bool same_node(const ir::Node& a, const ir::Node& b, Role role) {
    if (a.kind != b.kind || a.dtype != b.dtype) return differ(describe(&a), describe(&b));
    if (has_identity(a)) {
      const bool defined = in_left_.enter(a, role);
      if (defined != in_right_.enter(b, role) || in_left_.find(a) != in_right_.find(b) ||
          (in_left_.find(a) < 0 && &a != &b)) {
        return differ(describe(&a), "another, " + describe(&b));
      }
      if (!defined) return true;
    }
    bool equal = true;
    with_layout(
        a, [&]<class Layout>(const Layout& fields) { equal = values(fields, static_cast<const Layout&>(b), role); });
    return equal;
  }

  template <class T>
  bool values(const T& a, const T& b, Role role) {
    if constexpr (is_ptr<T>) {
      return nodes(a.get(), b.get(), role);
    } else if constexpr (is_vector<T>) {
      for (std::size_t i = 0; i < a.size() && i < b.size(); ++i) {
        if (!values(a[i], b[i], role)) return inside(concat('[', i, ']'));
      }
      return a.size() == b.size() || differ(concat(a.size(), " items"), concat(b.size(), " items"));
    } else if constexpr (is_optional<T>) {
      if (a && b) return values(*a, *b, role);
      return a.has_value() == b.has_value() || differ(a ? "one" : "none", b ? "one" : "none");
    } else if constexpr (Reflected<T>) {
      bool equal = true;
      for_each_field<T>([&]<class Owner, class F>(const Field<Owner, F>& field) {
        if (!equal || field.role == Role::label) return;
        equal = values(a.*field.member, b.*field.member, role_inside<F>(role, field.role)) ||
                inside(concat('.', field.name));
      });
      return equal;
    } else if constexpr (std::same_as<T, double>) {
      return std::bit_cast<Bits>(a) == std::bit_cast<Bits>(b) || differ(show(a), show(b));
    } else {
      return a == b || differ(show(a), show(b));
    }
  }

  template <class T>
  static std::string show(const T& value) {
    if constexpr (std::same_as<T, ir::Intrinsic>) {
      return std::string(row_of(value).name);
    } else if constexpr (std::is_enum_v<T>) {
      return concat(static_cast<int>(value));
    } else if constexpr (std::convertible_to<T, std::string_view>) {
      return concat('"', value, '"');
    } else if constexpr (std::same_as<T, ir::Type>) {
      return concat(value.dtype.name(), ' ', value.scope, '(', join(value.parts, &show<T>), ')');
    } else {
      return to_string(Number(value));
    }
  }

  static std::string describe(const ir::Node* node) {
    if (node == nullptr) return "nothing";
    std::string text = concat(node->dtype.is_void() ? "" : node->dtype.name() + ' ', name_of(node->kind));
    if (const auto* variable = node->as<ir::Var>()) return concat(text, " '", variable->name, '\'');
    if (const auto* buffer = node->as<ir::BufferNode>()) return concat(text, " '", buffer->name, '\'');
    return text;
  }

  bool differ(std::string left, std::string right) {
    left_ = std::move(left);
    right_ = std::move(right);
    return false;
  }
  bool inside(const std::string& step) {
    path_.insert(0, step);
    return false;
  }

  Definitions in_left_, in_right_;
  std::string path_, left_, right_;
  Span left_span_, right_span_;
};

class Hasher {
 public:
  void node(const ir::Node* node, Role role) {
    if (node == nullptr) return mix(~Bits{0});
    mix(static_cast<Bits>(node->kind));
    mix(std::bit_cast<std::uint32_t>(node->dtype));
    if (!has_identity(*node)) {
      role = Role::use;
    } else if (!definitions_.enter(*node, role)) {
      return mix(static_cast<Bits>(definitions_.find(*node)));
    }
    with_layout(*node, [&](const auto& fields) { value(fields, role); });
  }

  [[nodiscard]] std::size_t result() const { return state_; }

 private:
  template <class T>
  void value(const T& item, Role role) {
    if constexpr (is_ptr<T>) {
      node(item.get(), role);
    } else if constexpr (is_vector<T>) {
      mix(item.size());
      for (const auto& element : item) value(element, role);
    } else if constexpr (is_optional<T>) {
      if (item) value(*item, role);
    } else if constexpr (Reflected<T>) {
      for_each_field<T>([&]<class Owner, class F>(const Field<Owner, F>& field) {
        if (field.role != Role::label) value(item.*field.member, role_inside<F>(role, field.role));
      });
    } else if constexpr (std::convertible_to<T, std::string_view>) {
      mix(std::hash<std::string_view>{}(item));
    } else if constexpr (std::same_as<T, ir::Type>) {
      value(item.scope, role);
    } else if constexpr (std::same_as<T, double>) {
      mix(std::bit_cast<Bits>(item));
    } else {
      mix(static_cast<Bits>(item));
    }
  }

  void mix(Bits word) { state_ = (std::rotl(state_, 23) ^ word) * 0x9E3779B97F4A7C15U + 1; }

  Definitions definitions_;
  Bits state_ = 0;
};

}  // namespace detail

TIRPP_INLINE std::optional<std::string> structural_diff(const ir::Tree& a, const ir::Tree& b) {
  detail::Comparison comparison;
  if (comparison.nodes(a.root.get(), b.root.get(), detail::Role::use)) return std::nullopt;
  return comparison.report();
}

TIRPP_INLINE bool structural_equal(const ir::Tree& a, const ir::Tree& b) {
  return a.root.same_as(b.root) || detail::Comparison().nodes(a.root.get(), b.root.get(), detail::Role::use);
}

TIRPP_INLINE std::size_t structural_hash(const ir::Tree& tree) {
  detail::Hasher hasher;
  hasher.node(tree.root.get(), detail::Role::use);
  return hasher.result();
}

}  // namespace tirpp
