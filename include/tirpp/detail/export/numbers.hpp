// The C that every exported source starts with: its messages, and its arithmetic on numbers. It is also C++.
#pragma once

#include <string_view>

namespace tirpp::detail::exported {

inline constexpr std::string_view numbers_text = R"c(
/* The first failure of this thread's call, and the line of the kernel's source that a failure is about. */
static __thread char tirpp_message[4096];
static __thread const char* tirpp_place;

__attribute__((format(printf, 1, 2))) static void tirpp_fail(const char* format, ...) {
  if (tirpp_message[0]) return;
  const int start = snprintf(tirpp_message, sizeof tirpp_message / 2, "%s%scannot launch %s: ", tirpp_place,
                             tirpp_place[0] ? ": " : "", tirpp_kernel);
  const size_t used = start < 0 ? 0 : strlen(tirpp_message);
  va_list values;
  va_start(values, format);
  vsnprintf(tirpp_message + used, sizeof tirpp_message - used, format, values);
  va_end(values);
}

/* The host holds every integer in one of these, and every float in a double. */
__extension__ typedef __int128 tirpp_int;
__extension__ typedef unsigned __int128 tirpp_unsigned;
typedef struct { char text[800]; } tirpp_text;

static int tirpp_bits(int type) { return type >> 8 & 0xFF; }
static int tirpp_is_signed(int type) { return (type & 0xFF) == (TIRPP_INT32 & 0xFF); }

static tirpp_text tirpp_show_int(tirpp_int value) {
  tirpp_text shown;
  snprintf(shown.text, sizeof shown.text, "%s%llu", value < 0 ? "-" : "",
           (unsigned long long)(value < 0 ? -value : value));
  return shown;
}

static tirpp_text tirpp_show_float(double value) {
  tirpp_text shown;
  snprintf(shown.text, sizeof shown.text, "%g", value);
  return shown;
}

static tirpp_text tirpp_show_list(const int64_t* values, int count) {
  tirpp_text shown;
  shown.text[0] = 0;
  for (int i = 0, used = 0; i < count; ++i)
    used += snprintf(shown.text + used, sizeof shown.text - used, "%s%lld", i ? ", " : "", (long long)values[i]);
  return shown;
}

static tirpp_text tirpp_show_type(int type) {
  tirpp_text shown;
  const char* name = tirpp_scalar_name((type & 0xFFFF) | 1 << 16);
  snprintf(shown.text, sizeof shown.text, type >> 16 > 1 ? "%sx%d" : "%s", name, type >> 16);
  return shown;
}

static tirpp_text tirpp_show_device(int ordinal) {
  tirpp_text shown;
  snprintf(shown.text, sizeof shown.text, "device %d", ordinal);
  return shown;
}

static tirpp_int tirpp_fault(const char* what) {
  tirpp_fail("with these arguments, working out the launch meets %s", what);
  return 0;
}

static tirpp_int tirpp_wrap(tirpp_int value, int type) {
  const int spare = 128 - (type == TIRPP_BOOL ? 1 : tirpp_bits(type));
  const tirpp_unsigned top = (tirpp_unsigned)value << spare;
  return tirpp_is_signed(type) ? (tirpp_int)top >> spare : (tirpp_int)(top >> spare);
}

static tirpp_int tirpp_result(tirpp_int exact, int type) {
  const tirpp_int wrapped = tirpp_wrap(exact, type);
  return wrapped != exact && tirpp_is_signed(type) && tirpp_bits(type) >= 32 ? tirpp_fault("signed overflow") : wrapped;
}

/* `rounding` is -1 for down, 0 for toward zero, and 1 for up. */
static tirpp_int tirpp_quotient(tirpp_int a, tirpp_int b, int rounding, int type) {
  if (b == 0) return tirpp_fault("division by zero");
  const int sign = a % b == 0 ? 0 : (a < 0) == (b < 0) ? 1 : -1;
  return tirpp_result(a / b + (sign == rounding ? sign : 0), type);
}

static int tirpp_shift(tirpp_int count, int type) {
  return (int)(count >= 0 && count < tirpp_bits(type) ? count : tirpp_fault("a shift past the width"));
}

static uint64_t tirpp_pattern(tirpp_int value, int type) { return (uint64_t)value << (64 - tirpp_bits(type)); }

static tirpp_int tirpp_saturate(double value, int type) {
  const tirpp_int limit = (tirpp_int)1 << (tirpp_bits(type) - tirpp_is_signed(type));
  const tirpp_int least = tirpp_is_signed(type) ? -limit : 0;
  return isnan(value) ? 0 : value >= (double)limit ? limit - 1 : value <= (double)least ? least : (tirpp_int)value;
}

/* Skips a NaN, and puts -0 below +0. */
static double tirpp_extreme(double a, double b, int larger) {
  if (isnan(a) || isnan(b)) return isnan(a) ? b : a;
  return (a == b ? signbit(a) != 0 : a < b) == larger ? b : a;
}

/* Keeps a product from being fused with a later sum. */
static double tirpp_unfused(double product) {
  const volatile double kept = product;
  return kept;
}

static double tirpp_double(uint64_t bits) {
  double value;
  memcpy(&value, &bits, sizeof value);
  return value;
}

/* A scalar argument, as the host computes with it and as the kernel is given it. */
typedef struct { tirpp_int integer; double real; uint64_t bits; int fits; } tirpp_scalar;

static tirpp_scalar tirpp_take_int(tirpp_int value, int type) {
  const tirpp_scalar taken = {tirpp_wrap(value, type), 0, (uint64_t)value, tirpp_wrap(value, type) == value};
  return taken;
}

/* Rounds to nearest even, in a format of `fraction` bits whose largest finite number is encoded as `largest`. */
static tirpp_scalar tirpp_take_float(double value, int type, int fraction, uint64_t largest) {
  tirpp_scalar taken = {0, value, 0, 1};
  memcpy(&taken.bits, &value, sizeof value);
  if (type == TIRPP_FLOAT64) return taken;
  const uint64_t sign = taken.bits >> 63 << (tirpp_bits(type) - 1);
  const int has_infinity = ((largest + 1) & 1) == 0;
  if (isnan(value) || (isinf(value) && has_infinity)) {
    taken.bits = sign | (largest + 1) | (isnan(value) ? (uint64_t)1 << (fraction - 1) : 0);
    return taken;
  }
  const int least = 2 - (1 << (tirpp_bits(type) - fraction - 2));
  const int found = (int)(taken.bits >> 52 & 0x7FF) - 1023;
  const int exponent = found < least ? least : found;
  const double unit = tirpp_double((uint64_t)(exponent - fraction + 1023) << 52);
  const double units = isinf(value) ? 0 : (sign ? -value : value) / unit;
  uint64_t whole = (uint64_t)units;
  whole += units - (double)whole > 0.5 || (units - (double)whole == 0.5 && whole % 2 == 1);
  const uint64_t magnitude = ((uint64_t)(exponent - least) << fraction) + whole;
  taken.fits = magnitude <= largest;
  taken.real = (sign ? -unit : unit) * (double)whole;
  taken.bits = sign | magnitude;
  return taken;
}
)c";

}  // namespace tirpp::detail::exported
