// The C that every exported source starts with: its numbers, and the checks that bind.hpp makes of tensors.
// It is also C++. A check that fails leaves a message, which later ones keep, and nothing is launched.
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
typedef struct { tirpp_int integer; double real; uint64_t bits; } tirpp_scalar;

static tirpp_scalar tirpp_take_int(const char* name, tirpp_int value, int type, int is_extent) {
  const tirpp_scalar taken = {tirpp_wrap(value, type), 0, (uint64_t)value};
  if (taken.integer != value || (is_extent && value < 0)) {
    tirpp_fail("'%s' is given %s, which does not fit %s%s", name, tirpp_show_int(value).text,
               is_extent ? "an extent of " : "", tirpp_show_type(type).text);
  }
  return taken;
}

/* Rounds to nearest even, in a format of `fraction` bits whose largest finite number is encoded as `largest`. */
static tirpp_scalar tirpp_take_float(const char* name, double value, int type, int fraction, uint64_t largest) {
  tirpp_scalar taken = {0, value, 0};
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
  if (magnitude > largest) tirpp_fail("'%s' is given %g, which does not fit %s", name, value, tirpp_show_type(type).text);
  taken.real = (sign ? -unit : unit) * (double)whole;
  taken.bits = sign | magnitude;
  return taken;
}
)c";

inline constexpr std::string_view tensors_text = R"c(
typedef struct {
  const char* name;
  uint64_t address;
  int type, rank;
  int64_t shape[tirpp_max_rank], strides[tirpp_max_rank];
  int64_t element; /* In bytes. */
  int64_t bytes;   /* From its first element to the end of its last. */
} tirpp_array;

static void tirpp_describe(tirpp_array* array, const char* name, const void* data, int type, int rank,
                           const int64_t* shape, const int64_t* strides) {
  memset(array, 0, sizeof *array);
  array->name = name;
  if (type >> 16 < 1 || type >> 16 > 64 || tirpp_scalar_name((type & 0xFFFF) | 1 << 16) == NULL)
    tirpp_fail("'%s' has the type %d, but it must be a constant such as TIRPP_FLOAT32", name, type);
  if (rank < 0 || rank > tirpp_max_rank || (rank > 0 && shape == NULL))
    tirpp_fail("'%s' must have a shape of 0 to %d dimensions, but its rank is %d, or it has none", name, tirpp_max_rank, rank);
  if (tirpp_message[0]) return;
  const tirpp_int limit = (tirpp_int)1 << 56;
  const int64_t element = tirpp_bits(type) / 8 * (type >> 16);
  tirpp_int size = 1, reach = 1;
  int empty = 0;
  for (int d = rank - 1; d >= 0; --d) {
    const tirpp_int extent = shape[d] > 1 ? shape[d] : 1;
    array->shape[d] = shape[d];
    array->strides[d] = strides != NULL ? strides[d] : (int64_t)size;
    empty |= shape[d] == 0;
    size *= extent;
    reach += (extent - 1) * array->strides[d];
    if (shape[d] < 0 || array->strides[d] < 0) tirpp_fail("'%s' has a negative extent or stride in dimension %d", name, d);
    if (size > limit || reach > limit / element) tirpp_fail("'%s' is too large, with the shape (%s)", name, tirpp_show_list(shape, rank).text);
    if (tirpp_message[0]) return;
  }
  array->address = (uintptr_t)data;
  array->type = type;
  array->rank = rank;
  array->element = element;
  array->bytes = empty ? 0 : (int64_t)reach * element;
}

/* A stride that leads to no other element can be anything. */
static int tirpp_matters(const tirpp_array* array, int d) { return array->bytes > 0 && array->shape[d] > 1; }

/* A type of 0, or a rank of -1, takes any. */
static void tirpp_check_kind(const tirpp_array* array, int type, int rank) {
  if (tirpp_message[0]) return;
  if (type != 0 && array->type != type)
    tirpp_fail("'%s' must hold %s, but holds %s", array->name, tirpp_show_type(type).text, tirpp_show_type(array->type).text);
  if (rank >= 0 && array->rank != rank) {
    tirpp_fail("'%s' must have %d dimensions, but has the shape (%s)", array->name, rank,
               tirpp_show_list(array->shape, array->rank).text);
  }
}

static tirpp_scalar tirpp_take_size(const tirpp_array* array, const char* name, int64_t value, int type) {
  if (tirpp_wrap(value, type) != value) {
    tirpp_fail("'%s' makes '%s' %lld, which does not fit %s; read that extent with extent64", array->name, name,
               (long long)value, tirpp_show_type(type).text);
  }
  return tirpp_take_int(name, value, type, 0);
}

static void tirpp_check_extent(const tirpp_array* array, int d, const char* label, tirpp_int wanted) {
  if (array->shape[d] == wanted) return;
  tirpp_fail("'%s' must have the extent %s%s in dimension %d, but has the shape (%s)", array->name, label,
             tirpp_show_int(wanted).text, d, tirpp_show_list(array->shape, array->rank).text);
}

static void tirpp_check_stride(const tirpp_array* array, int d, const char* label, tirpp_int wanted) {
  if (array->strides[d] == wanted) return;
  tirpp_fail("'%s' must have the stride %s%s in dimension %d, but has the strides (%s)", array->name, label,
             tirpp_show_int(wanted).text, d, tirpp_show_list(array->strides, array->rank).text);
}

static void tirpp_check_compact(const tirpp_array* array) {
  int64_t expected = 1;
  for (int d = array->rank - 1; array->bytes > 0 && d >= 0; expected *= array->shape[d--]) {
    if (array->shape[d] == 1 || array->strides[d] == expected) continue;
    tirpp_fail("'%s' must be compact and row-major, but has the shape (%s) and the strides (%s)", array->name,
               tirpp_show_list(array->shape, array->rank).text, tirpp_show_list(array->strides, array->rank).text);
  }
}

static void tirpp_check_start(const tirpp_array* array, int alignment) {
  if (array->bytes == 0 || array->address % alignment == 0) return;
  tirpp_fail("'%s' must be aligned to %d bytes for the kernel's accesses, but starts %d bytes past that", array->name,
             alignment, (int)(array->address % alignment));
}

static void tirpp_check_rows(const tirpp_array* array, int d, int alignment) {
  if (!tirpp_matters(array, d) || array->strides[d] * array->element % alignment == 0) return;
  tirpp_fail("'%s' must have its rows aligned to %d bytes for the kernel's accesses, but dimension %d has a stride of "
             "%lld bytes", array->name, alignment, d, (long long)(array->strides[d] * array->element));
}

/* Each stride must step over all that the smaller ones reach. */
static void tirpp_check_distinct(const tirpp_array* array) {
  for (int d = 0; d < array->rank; ++d) {
    int64_t covered = 1;
    for (int e = 0; e < array->rank; ++e) {
      if (e != d && tirpp_matters(array, e) && array->strides[e] <= array->strides[d])
        covered += (array->shape[e] - 1) * array->strides[e];
    }
    if (!tirpp_matters(array, d) || array->strides[d] >= covered) continue;
    tirpp_fail("'%s' is written, but its strides (%s) make its elements overlap", array->name,
               tirpp_show_list(array->strides, array->rank).text);
  }
}

/* An array is a set of runs of this many bytes, which all start at multiples of `period` from its first. */
static int64_t tirpp_run_bytes(const tirpp_array* array, int64_t* period) {
  int64_t run = 1;
  for (int d = array->rank - 1; d >= 0; --d) {
    if (array->strides[d] == run) {
      run *= array->shape[d];
    } else if (array->shape[d] > 1) {
      for (int64_t other = array->strides[d] * array->element; other != 0;) {
        const int64_t rest = *period % other;
        *period = other;
        other = rest;
      }
    }
  }
  return run * array->element;
}

static void tirpp_check_apart(const tirpp_array* a, const tirpp_array* b) {
  const tirpp_int distance = (tirpp_int)b->address - (tirpp_int)a->address;
  if (a->bytes == 0 || b->bytes == 0 || distance >= a->bytes || -distance >= b->bytes) return;
  int64_t period = 0;
  const int64_t run_a = tirpp_run_bytes(a, &period);
  const int64_t run_b = tirpp_run_bytes(b, &period);
  const tirpp_int shift = period == 0 ? 0 : (distance % period + period) % period;
  if (shift >= run_a && shift + run_b <= period) return;
  tirpp_fail("'%s' is written, but overlaps '%s'; if the kernel allows that, say so with tp::may_alias", a->name, b->name);
}

/* The size of an allocation, one extent at a time. Any size above 2^40 counts as that. */
static tirpp_int tirpp_grow(tirpp_int bytes, tirpp_int extent, const char* name) {
  if (extent < 0) tirpp_fail("with these arguments, '%s' has the extent %s", name, tirpp_show_int(extent).text);
  return extent < 0 ? 0 : bytes * extent > (tirpp_int)1 << 40 ? (tirpp_int)1 << 40 : bytes * extent;
}
)c";

}  // namespace tirpp::detail::exported
