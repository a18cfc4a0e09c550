// The IR's remaining expressions: vectors, `Let`, `Reduce` and `ProducerLoad`.
#pragma once

#include <array>
#include <cstddef>
#include <functional>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "tirpp/lang/any_buffer.hpp"
#include "tirpp/lang/math.hpp"

namespace tirpp {

/// `value` as a type that is known only while tracing.
inline Expr<Any> cast(DataType to, const detail::AnyInput& value) {
  return detail::typed<dtype_of<Any>>(detail::build::cast(value, to, value.value.span, true));
}
/// The bits of `value`, as a type of the same size that is known only while tracing.
inline Expr<Any> reinterpret(DataType to, const detail::AnyInput& value) {
  return detail::typed<dtype_of<Any>>(detail::build::reinterpret(value, to, value.value.span));
}

/// The vector whose lane `l` is `base + l * stride`. With a constant stride of one it is `tp::lanes`.
inline Expr<Any> ramp(const detail::Integer& base, const detail::Integer& stride, int count, Span span = Span::here()) {
  return detail::typed<dtype_of<Any>>(detail::build::ramp(base, stride, count, span));
}
/// The typed form: the vector of `N` lanes whose lane `l` is `base + l * stride`.
template <int N, detail::must_be_a_scalar_integer Base, detail::must_be_a_scalar_integer Stride>
  requires Element<Vec<int, N>> && detail::Combine<ir::Kind::Add, Base, Stride>
auto ramp(const Base& base, const Stride& stride, Span span = Span::here()) {
  constexpr DataType dtype = detail::common_type(detail::type_of<Base>, detail::type_of<Stride>).with_lanes(N);
  return detail::typed<dtype>(
      detail::build::ramp(detail::argument(base, span), detail::argument(stride, span), N, span));
}

/// The vector with a scalar in every lane.
inline Expr<Any> broadcast(const detail::AnyInput& value, int count) {
  return detail::typed<dtype_of<Any>>(detail::build::broadcast(value, count, value.value.span));
}
/// The typed form: the vector with `value` in each of `N` lanes.
template <int N, detail::Input X>
  requires Element<Vec<int, N>> && (!detail::type_of<X>.dtype.is_vector())
auto broadcast(const X& value, Span span = Span::here()) {
  return detail::typed<detail::type_of<X>.dtype.with_lanes(N)>(
      detail::build::broadcast(detail::argument(value, span), N, span));
}

/// The lanes at `order` of `vectors`, laid end to end.
inline Expr<Any> shuffle(const detail::ListOf<detail::AnyInput>& vectors, const std::vector<int>& order,
                         Span span = Span::here()) {
  return detail::typed<dtype_of<Any>>(detail::build::shuffle_lanes(vectors, order, span));
}
/// `shuffle<3, 2, 1, 0>(v)`.
template <int... Order, class T, Value... Rest>
  requires(sizeof...(Order) > 0)
auto shuffle(detail::Operand<T> first, const Rest&... rest) {
  const Span span = detail::passed(first).value.span;
  return detail::typed<dtype_of<T>.with_lanes(sizeof...(Order))>(detail::build::shuffle_lanes(
      std::array{detail::passed(first), detail::argument(rest, span)...}, std::array{Order...}, span));
}

/// `body(v)`, as one expression in which `v` is `value`.
template <detail::Input X, class Body>
auto let_in(const X& value, Body&& body, std::string_view name = {}, Span span = Span::here()) {
  constexpr DataType bound = detail::type_of<X>.dtype;
  using Result = std::remove_cvref_t<std::invoke_result_t<Body&, detail::ExprOf<bound>>>;
  const auto traced = [&](const detail::Handle& variable) {
    return detail::argument(body(detail::typed<bound>(variable)), span);
  };
  return detail::typed<detail::type_of<Result>.dtype>(
      detail::build::let_in(detail::argument(value, span), traced, name, span));
}

namespace detail {

/// `function` of the indices, of which there are `sizeof...(I)`. Each is an `int`.
template <class F, std::size_t... I>
auto on_indices(F& function, Items<Handle> indices, std::index_sequence<I...> /*positions*/) {
  return function(Expr<int>(Access::make<Expr<Any>>(indices[I]), indices[I].span)...);
}

template <class T, class Combine>
build::Reduction reduction(Combine& combine, const Argument& identity, Items<build::Side> domain, Span span) {
  return {{domain.begin(), domain.end()}, identity, [&combine, span](const Handle& a, const Handle& b) {
            return argument(combine(Access::make<Expr<T>>(a), Access::make<Expr<T>>(b)), span);
          }};
}

}  // namespace detail

/// `combine` over `source(k...)`, for each `k` in `domain` where `where(k...)` holds, in any order, as one expression:
/// `reduce(std::plus{}, 0, {n}, [&](auto k) { return A(i, k); })`. The domain has an extent or a slice for each index.
template <class Combine, std::size_t Rank, class Source, class Where = std::nullptr_t>
auto reduce(Combine&& combine, const detail::AnyInput& identity,
            const detail::SliceOrExtent (&domain)[Rank],  // NOLINT(modernize-avoid-c-arrays): it deduces the length.
            Source&& source, Where&& where = nullptr, Span span = Span::here()) {
  constexpr std::make_index_sequence<Rank> positions;
  constexpr DataType dtype = detail::type_of<decltype(detail::on_indices(source, {}, positions))>.dtype;
  const std::vector<detail::build::Side> sides(domain, domain + Rank);
  auto made = detail::reduction<detail::element_t<dtype>>(combine, identity, sides, span);
  made.source = [&](detail::Items<detail::Handle> k) {
    return detail::argument(detail::on_indices(source, k, positions), span);
  };
  if constexpr (!std::is_null_pointer_v<Where>) {
    made.where = [&](detail::Items<detail::Handle> k) {
      return detail::argument(detail::on_indices(where, k, positions), span);
    };
  }
  return detail::typed<dtype>(detail::build::reduce(made, span));
}

/// The same over a domain of any rank and width, whose indices the lambdas are given as one vector.
template <class Combine, std::same_as<std::vector<Slice>> Domain>
Expr<Any> reduce(Combine&& combine, const detail::AnyInput& identity, const Domain& domain,
                 const std::function<Expr<Any>(const std::vector<Expr<Any>>&)>& source,
                 const std::function<Expr<Any>(const std::vector<Expr<Any>>&)>& where = nullptr,
                 Span span = Span::here()) {
  const std::vector<detail::build::Side> sides(domain.begin(), domain.end());
  auto made = detail::reduction<Any>(combine, identity, sides, span);
  made.source = [&](detail::Items<detail::Handle> k) { return detail::argument(source(detail::untyped(k)), span); };
  if (where)
    made.where = [&](detail::Items<detail::Handle> k) { return detail::argument(where(detail::untyped(k)), span); };
  return detail::typed<dtype_of<Any>>(detail::build::reduce(made, span));
}

/// An element of a tensor that has a name but no memory. A rewrite can replace it, and lowering refuses it.
inline Expr<Any> producer_load(DataType dtype, std::string_view producer, const detail::Integers& indices,
                               Span span = Span::here()) {
  return detail::typed<dtype_of<Any>>(detail::build::producer_load(dtype, producer, indices, span));
}
/// The typed form, for a tensor of `T`.
template <Element T>
Expr<T> producer_load(std::string_view producer, const detail::Integers& indices, Span span = Span::here()) {
  return producer_load(dtype_of<T>, producer, indices, span);
}

}  // namespace tirpp
