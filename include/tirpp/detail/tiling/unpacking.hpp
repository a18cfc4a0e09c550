// Pairs of 16-bit floats from small integers, with no conversion. Each integer is put into the mantissa of a power of
// two, which is then taken off.
#pragma once

#include <optional>

#include "tirpp/detail/tiling/edges.hpp"

namespace tirpp::detail::tiling {

/// `bits + bias`, where the bits are known to fit the mantissa of `dtype`.
struct SmallInteger {
  static std::optional<SmallInteger> of(const Op& op, const ir::Cast& cast) {
    if (cast.dtype.bits() != 16 || !cast.dtype.is_float() || cast.value->dtype != dtype_of<int>) return std::nullopt;
    const Linear sum = Linear::of(cast.value);
    if (sum.terms.size() != 1 || sum.terms[0].second != 1 || sum.terms[0].first->dtype != dtype_of<int>)
      return std::nullopt;
    SmallInteger found{cast.dtype, sum.terms[0].first, static_cast<int>(sum.constant)};
    if (const ir::Call* flip = as_call(found.bits, ir::Intrinsic::bitwise_xor);
        flip != nullptr && is_integer(flip->args[1], 8)) {
      found.bits = flip->args[0];
      found.flipped = 8;
    }
    const ValueRange range = facts_of(op).about(found.bits);
    const bool fits =
        range.low >= 0 && range.high < found.power() && sum.constant <= 0 && sum.constant > -found.power();
    return fits ? std::optional(found) : std::nullopt;
  }

  [[nodiscard]] int power() const { return dtype == dtype_of<f16> ? 1024 : 128; }
  [[nodiscard]] unsigned bits_of(int number) const {
    return static_cast<unsigned>(constant_of(cast_to(dtype, Term(number))).value_or(0).bits);
  }

  /// From a word whose halves are each a power of two plus the bits.
  [[nodiscard]] Expr finished(const Expr& word, int high_power) const {
    const Expr offsets = ir::constant(bits_of(power() - bias) | bits_of(high_power - bias) << 16, {});
    return ir::make<ir::Sub>(reinterpreted(dtype.with_lanes(2), word), reinterpreted(dtype.with_lanes(2), offsets));
  }

  [[nodiscard]] Expr from_pair(const Expr& low, const Expr& high) const {
    const Expr raised =
        call(ir::Intrinsic::shift_left, dtype_of<unsigned>, {cast_to(dtype_of<unsigned>, high), Term(16)});
    const Expr word = call(ir::Intrinsic::bitwise_or, dtype_of<unsigned>, {cast_to(dtype_of<unsigned>, low), raised});
    return finished(Term(word) ^ ir::constant((bits_of(power()) | flipped) * 0x10001U, {}), power());
  }

  /// From the two nibbles of the byte that is `shift` bits into `word`: a `prmt`, a `lop3` and the subtraction.
  [[nodiscard]] Expr from_byte(const Expr& word, const Term& shift) const {
    constexpr int and_then_xor = (0xF0 & 0xCC) ^ 0xAA;
    // An f16 has room for the upper nibble where it is, under a power of two that is 16 times smaller.
    const bool stays = dtype == dtype_of<f16>;
    const int high_power = stays ? power() / 16 : power();
    const Expr second = stays ? word : call(ir::Intrinsic::shift_right, dtype_of<unsigned>, {word, Term(4)});
    const Expr byte = cast_to(dtype_of<unsigned>, (shift / 8 & 3) * 0x101 + 0x400);
    const unsigned powers = bits_of(power()) | bits_of(high_power) << 16;
    const Expr pair = call(ir::Intrinsic::lop3, dtype_of<unsigned>,
                           {call(ir::Intrinsic::prmt, dtype_of<unsigned>, {word, second, byte}),
                            ir::constant(stays ? 0xF0000FU : 0xF000FU, {}),
                            ir::constant(powers | flipped * (stays ? 0x100001U : 0x10001U), {}), Term(and_then_xor)});
    return finished(pair, high_power);
  }

  DataType dtype;
  Expr bits;
  int bias = 0;
  unsigned flipped = 0;  ///< The sign bit of a signed nibble.
};

/// `(word >> shift) & 15`, as `tile::unpack` writes it, where positions `2 i` and `2 i + 1` of `axis` are one byte.
struct Nibble {
  static std::optional<Nibble> of(const Op& op, const Expr& bits) {
    const auto uncast = [](const Expr& expr) { return expr->is<ir::Cast>() ? expr.as<ir::Cast>()->value : expr; };
    const ir::Call* field = as_call(uncast(bits), ir::Intrinsic::bitwise_and);
    const ir::Call* moved = field != nullptr && is_integer(field->args[1], 15)
                                ? as_call(field->args[0], ir::Intrinsic::shift_right)
                                : nullptr;
    const auto* shift = moved != nullptr && moved->dtype == dtype_of<unsigned> ? moved->args[1].as<ir::Mul>() : nullptr;
    const auto* place = shift != nullptr && is_integer(shift->b, 4) ? shift->a.as<ir::Mod>() : nullptr;
    if (place == nullptr || !place->a->is<ir::Var>() || op.axes_of(place->a) == 0 ||
        as_read(uncast(moved->args[0])) == nullptr ||
        !(is_integer(place->b, 2) || is_integer(place->b, 4) || is_integer(place->b, 8)))
      return std::nullopt;
    return Nibble{moved->args[0], as_read(uncast(moved->args[0])), moved->args[1],
                  std::countr_zero(op.axes_of(place->a))};
  }

  Expr word;
  const ir::BufferLoad* read;
  Expr shift;
  int axis;
};

}  // namespace tirpp::detail::tiling
