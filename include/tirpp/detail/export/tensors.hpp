// The C in which an exported source measures its tensors, as `Array` and `may_overlap` do. It is also C++.
#pragma once

#include <string_view>

namespace tirpp::detail::exported {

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

static int tirpp_is_compact(const tirpp_array* array) {
  int64_t expected = 1;
  for (int d = array->rank - 1; array->bytes > 0 && d >= 0; expected *= array->shape[d--]) {
    if (array->shape[d] > 1 && array->strides[d] != expected) return 0;
  }
  return 1;
}

/* Each stride must step over all that the smaller ones reach. */
static int tirpp_is_distinct(const tirpp_array* array) {
  for (int d = 0; d < array->rank; ++d) {
    int64_t covered = 1;
    for (int e = 0; e < array->rank; ++e) {
      if (e != d && tirpp_matters(array, e) && array->strides[e] <= array->strides[d])
        covered += (array->shape[e] - 1) * array->strides[e];
    }
    if (tirpp_matters(array, d) && array->strides[d] < covered) return 0;
  }
  return 1;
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

static int tirpp_overlap(const tirpp_array* a, const tirpp_array* b) {
  const tirpp_int distance = (tirpp_int)b->address - (tirpp_int)a->address;
  if (a->bytes == 0 || b->bytes == 0 || distance >= a->bytes || -distance >= b->bytes) return 0;
  int64_t period = 0;
  const int64_t run_a = tirpp_run_bytes(a, &period);
  const int64_t run_b = tirpp_run_bytes(b, &period);
  const tirpp_int shift = period == 0 ? 0 : (distance % period + period) % period;
  return shift < run_a || shift + run_b > period;
}
)c";

}  // namespace tirpp::detail::exported
