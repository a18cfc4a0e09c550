// Reflection over the nodes' field lists. It is slow to compile, so only the IR's `.ipp` files include it.
#pragma once

#include <boost/hana/at.hpp>
#include <boost/hana/basic_tuple.hpp>
#include <boost/hana/length.hpp>
#include <concepts>
#include <cstddef>
#include <optional>
#include <type_traits>
#include <utility>
#include <vector>

#include "tirpp/ir/function.hpp"

namespace tirpp::detail {

/// A node, or a struct inside one.
template <class T>
concept Reflected = requires { T::fields(boost::hana::make_basic_tuple); };

template <class T>
inline constexpr bool is_ptr = false;
template <class N>
inline constexpr bool is_ptr<ir::Ptr<N>> = true;

template <class T>
inline constexpr bool is_vector = false;
template <class T>
inline constexpr bool is_vector<std::vector<T>> = true;

template <class T>
inline constexpr bool is_optional = false;
template <class T>
inline constexpr bool is_optional<std::optional<T>> = true;

// The lists are constants, so no code is made that builds or unpacks them.
template <Reflected T>
inline constexpr auto fields_of = T::fields(boost::hana::make_basic_tuple);
template <Reflected T, std::size_t Position>
inline constexpr auto field_of = boost::hana::at_c<Position>(fields_of<T>);
template <Reflected T>
using FieldPositions = std::make_index_sequence<decltype(boost::hana::length(fields_of<T>))::value>;

/// Calls `action(field)` for each field of `T`, in order.
template <Reflected T, class Action>
[[gnu::always_inline]] inline void for_each_field(Action&& action) {
  [&]<std::size_t... I>(std::index_sequence<I...>) { (action(field_of<T, I>), ...); }(FieldPositions<T>{});
}

/// The type that holds a node's fields. All of `Add` to `Or` share one, and so its instantiations.
template <class N>
struct LayoutOf {
  using Type = N;
};
template <ir::Kind K, class Base>
struct LayoutOf<NodeOf<K, Base>> {
  using Type = Base;
};

/// Calls `action` with `node` as the type that holds its fields.
template <class Action>
void with_layout(const ir::Node& node, Action&& action) {
  switch (node.kind) {
#define TIRPP_CASE(name) \
  case ir::Kind::name: return action(static_cast<const typename LayoutOf<ir::name>::Type&>(node));
    TIRPP_NODES(TIRPP_CASE)
#undef TIRPP_CASE
  }
}

/// Calls `action(pointer, role)` for each node pointer in `value`, null or not, looking through lists and structs.
template <class T, class Action>
void for_each_pointer(T& value, Role role, Action& action) {
  using Plain = std::remove_const_t<T>;
  if constexpr (is_ptr<Plain>) {
    action(value, role);
  } else if constexpr (is_vector<Plain>) {
    for (auto& item : value) for_each_pointer(item, role, action);
  } else if constexpr (is_optional<Plain>) {
    if (value) for_each_pointer(*value, role, action);
  } else if constexpr (Reflected<Plain>) {
    [&]<std::size_t... I>(std::index_sequence<I...>) {
      (for_each_pointer(value.*field_of<Plain, I>.member, field_of<Plain, I>.role, action), ...);
    }(FieldPositions<Plain>{});
  }
}

}  // namespace tirpp::detail
