#include "gather/cpu.h"

#include <math.h>
#include <string.h>

#include "core/arithmetic.h"
#include "core/element.h"
#include "pointwise/tiling.h"

static double load(const bsk_array *array, int64_t at) {
  return bsk_load_element(array->view.type, array->data, at);
}

static void store(const bsk_array *array, int64_t at, double value) {
  bsk_store_element(array->view.type, array->data, at, value);
}

static void copy(const bsk_array *to, int64_t to_at, const bsk_array *from, int64_t from_at) {
  memcpy(bsk_element_address(to, to_at), bsk_element_address(from, from_at),
         bsk_type_size(to->view.type));
}

static double weight_of(const bsk_index_call *call, const bsk_square *element) {
  return call->weights.data ? load(&call->weights, bsk_square_offset(&call->weights.view, element))
                            : 1;
}

static void reduce(const bsk_index_call *call, const bsk_square *element, int64_t listed,
                   int64_t addressed) {
  const bsk_type type = call->listed.view.type;
  const bool adds = call->op == BSK_INDEX_ADD;
  if (type == BSK_I32 || type == BSK_I64) {
    const int64_t offered = bsk_load_index(type, call->listed.data, listed);
    const int64_t held = bsk_load_index(type, call->addressed.data, addressed);
    bsk_store_wrapped(&call->addressed, addressed,
                      adds ? (uint64_t)held + offered : (uint64_t)bsk_max(held, offered));
    return;
  }
  const double offered = load(&call->listed, listed), held = load(&call->addressed, addressed);
  if (adds)
    store(&call->addressed, addressed, held + weight_of(call, element) * offered);
  else if (isnan(offered) || offered > held)
    store(&call->addressed, addressed, offered);
}

void bsk_index_on_cpu(const void *closure, const bsk_square *element) {
  const bsk_index_call *call = closure;
  bsk_place place;
  const bool in_range =
      element->length && bsk_follow_index(&call->index, element, call->axis, call->extent, &place);
  if (element->length && !in_range && call->bad_indices) ++*call->bad_indices;
  const int64_t listed = bsk_square_offset(&call->listed.view, element);
  const int64_t addressed = in_range ? bsk_locate(&call->addressed.view, place) : -1;

  if (addressed < 0) {
    if (call->op == BSK_INDEX_READ) store(&call->listed, listed, 0);
  } else if (call->op == BSK_INDEX_WRITE) {
    copy(&call->addressed, addressed, &call->listed, listed);
  } else if (call->op != BSK_INDEX_READ) {
    reduce(call, element, listed, addressed);
  } else if (call->weights.data) {
    store(&call->listed, listed, weight_of(call, element) * load(&call->addressed, addressed));
  } else {
    copy(&call->listed, listed, &call->addressed, addressed);
  }
}

void bsk_reach_on_cpu(const void *closure, const bsk_square *element) {
  const bsk_reach_call *call = closure;
  const int64_t bit = bsk_reached_bit(call, element);
  if (bit >= 0) call->bits[bit / 32] |= 1u << bit % 32;
}
