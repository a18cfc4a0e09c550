// The two helpers that C++'s own metaprogramming needs. Neither leaves anything in the IR.
#pragma once

#include <boost/hana/accessors.hpp>
#include <boost/hana/concept/struct.hpp>
#include <boost/hana/first.hpp>
#include <boost/hana/integral_constant.hpp>
#include <boost/hana/second.hpp>
#include <boost/hana/unpack.hpp>
#include <iterator>
#include <string>
#include <string_view>
#include <utility>

// The operators of a Hana constant, as in `j + 1` and `j < 2`, are only declared until these define them.
#include <boost/hana/and.hpp>
#include <boost/hana/div.hpp>
#include <boost/hana/equal.hpp>
#include <boost/hana/greater.hpp>
#include <boost/hana/greater_equal.hpp>
#include <boost/hana/less.hpp>
#include <boost/hana/less_equal.hpp>
#include <boost/hana/minus.hpp>
#include <boost/hana/mod.hpp>
#include <boost/hana/mult.hpp>
#include <boost/hana/negate.hpp>
#include <boost/hana/not.hpp>
#include <boost/hana/not_equal.hpp>
#include <boost/hana/or.hpp>
#include <boost/hana/plus.hpp>

#include "tirpp/detail/trace/at_caller.hpp"
#include "tirpp/lang/any_buffer.hpp"

namespace tirpp {
namespace detail {

template <class T, std::size_t Rank>
void is_buffer(const BufferOf<T, Rank>&);
void is_buffer(const std::same_as<AnyBuffer> auto&);
template <class T>
void is_local(const Local<T>&);

/// Names each buffer and local in `member` that came after the first `older` buffers of the trace.
template <class Member>
void name_members(Member& member, const std::string& name, int older) {
  if constexpr (requires { is_buffer(member); } || requires { is_local(member); }) {
    build::rename_buffer(Access::handle(member), older, name);
  } else if constexpr (boost::hana::Struct<Member>::value) {
    boost::hana::unpack(boost::hana::accessors<std::remove_const_t<Member>>(), [&](auto... fields) {
      (name_members(boost::hana::second(fields)(member), concat(name, '_', boost::hana::first(fields).c_str()), older),
       ...);
    });
  } else if constexpr (requires { &*std::begin(member); }) {
    int position = 0;
    for (auto& item : member) name_members(item, concat(name, '_', position++), older);
  }
}

/// A name, and the line that gives it.
struct NameAt {
  template <std::convertible_to<std::string_view> Text>
  NameAt(const Text& given, Span at = Span::here()) : text(given), span(at) {}

  std::string text;
  Span span;
};

/// A struct of the library's own.
struct BlamesCaller {};

template <class S>
concept must_be_reflected_with_boost_hana_define_struct = boost::hana::Struct<S>::value;

}  // namespace detail

/// Calls `body` with each Hana constant from 0 to `N - 1`, which can drive `if constexpr` and templates.
template <int N, class Body>
constexpr void static_for(Body&& body) {
  [&]<int... I>(std::integer_sequence<int, I...>) {
    (static_cast<void>(body(boost::hana::int_c<I>)), ...);
  }(std::make_integer_sequence<int, N>{});
}

/// An `S` made from `args`. The buffers and locals that its constructor makes are named `name_field`, through nested
/// structs and arrays too.
template <detail::must_be_reflected_with_boost_hana_define_struct S, class... Args>
S meta_class(const detail::NameAt& name, Args&&... args) {
  const detail::AtCaller caller(std::derived_from<S, detail::BlamesCaller> ? name.span : Span{});
  const int older = detail::build::buffer_count({});
  S made(std::forward<Args>(args)...);
  detail::name_members(made, name.text, older);
  return made;
}

}  // namespace tirpp
