#include "gather/cpu.h"

#include <math.h>
#include <string.h>

#include "core/arithmetic.h"
#include "core/element.h"
#include "tiles/tiling.h"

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

static double weight_of(const bsk_index_job *job, const bsk_square *element) {
  return job->weights.data ? load(&job->weights, bsk_square_offset(&job->weights.view, element))
                           : 1;
}

static void reduce(const bsk_index_job *job, const bsk_square *element, int64_t listed,
                   int64_t addressed) {
  const bsk_type type = job->listed.view.type;
  const bool adds = job->exchange == BSK_EXCHANGE_ADD;
  if (type == BSK_I32 || type == BSK_I64) {
    const int64_t offered = bsk_load_index(type, job->listed.data, listed);
    const int64_t held = bsk_load_index(type, job->addressed.data, addressed);
    bsk_store_wrapped(&job->addressed, addressed,
                      adds ? (uint64_t)held + offered : (uint64_t)bsk_max(held, offered));
    return;
  }
  const double offered = load(&job->listed, listed), held = load(&job->addressed, addressed);
  if (adds)
    store(&job->addressed, addressed, held + weight_of(job, element) * offered);
  else if (isnan(offered) || offered > held)
    store(&job->addressed, addressed, offered);
}

void bsk_exchange_on_cpu(const void *closure, const bsk_square *element) {
  const bsk_index_job *job = closure;
  bsk_place place;
  const bool in_range =
      element->length && bsk_follow_index(&job->index, element, job->axis, job->extent, &place);
  if (element->length && !in_range && job->bad_indices) ++*job->bad_indices;
  const int64_t listed = bsk_square_offset(&job->listed.view, element);
  const int64_t addressed = in_range ? bsk_locate(&job->addressed.view, place) : -1;

  if (addressed < 0) {
    if (job->exchange == BSK_EXCHANGE_READ) store(&job->listed, listed, 0);
  } else if (job->exchange == BSK_EXCHANGE_WRITE) {
    copy(&job->addressed, addressed, &job->listed, listed);
  } else if (job->exchange != BSK_EXCHANGE_READ) {
    reduce(job, element, listed, addressed);
  } else if (job->weights.data) {
    store(&job->listed, listed, weight_of(job, element) * load(&job->addressed, addressed));
  } else {
    copy(&job->listed, listed, &job->addressed, addressed);
  }
}
