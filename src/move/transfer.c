#include "move/transfer.h"

#include <string.h>

#include "core/element.h"
#include "move/cpu.h"
#include "move/lines.h"
#include "plan/dispatch.h"
#include "pointwise/tiling.h"

enum { SMALLEST_SIDE = 16, LINE_BYTES = 8 * BSK_CHUNK_BYTES };

const bsk_place_map bsk_direct_map = {.factors = {1, 1, 1, 1}, .terms = 1};

// Whether squares of `side` come whole out of the input's, along one axis.
static bool keeps_squares(bsk_mapping mapping, int64_t smaller, int64_t factor, int side) {
  if (factor == 1) return true;
  return mapping != BSK_MAP_INTERLEAVE && mapping != BSK_MAP_SUM_INTERLEAVED && smaller % side == 0;
}

// The largest side up to `side` at which a square has its source in one place; or 0.
static int whole_side(const bsk_transfer_call *call, int side) {
  const bsk_place_map *map = &call->map;
  if (call->in.view.is_sparse) side = bsk_min(side, call->in.view.block_width);
  for (; side >= SMALLEST_SIDE; side /= 2)
    if (keeps_squares(map->mapping, map->smaller.row, map->factors.row, side) &&
        keeps_squares(map->mapping, map->smaller.col, map->factors.col, side))
      return side;
  return 0;
}

static const char *tears(const bsk_transfer_call *call) {
  return whole_side(call, SMALLEST_SIDE) ? NULL : "the mapping tears squares of 16 apart";
}

static const char *copy_refusal(const bsk_variant *variant, const void *problem,
                                const bsk_device_facts *facts) {
  (void)variant, (void)facts;
  return bsk_copies_bits(problem) ? tears(problem) : "it must convert or sum";
}

static const char *convert_refusal(const bsk_variant *variant, const void *problem,
                                   const bsk_device_facts *facts) {
  (void)variant, (void)facts;
  const bsk_transfer_call *call = problem;
  if (tears(call)) return tears(call);
  if (call->map.terms == 0) return "there is nothing to sum";
  return call->in.view.type == BSK_F64 || call->out.view.type == BSK_F64 ? "it has no f64" : NULL;
}

static const bsk_variant copy = {"sm80-copy", BSK_PATH_SM80, copy_refusal, NULL};
static const bsk_variant convert = {"sm80-convert", BSK_PATH_SM80, convert_refusal, NULL};
static const bsk_variant *const variants[] = {&copy, &convert, &bsk_plain_gpu, &bsk_plain_cpu};

static bool transposes(const bsk_argument *in, const bsk_argument *out) {
  return in->operand.orientation != out->operand.orientation;
}

static const bsk_kernel *copy_kernel(const bsk_argument *in, const bsk_argument *out) {
  if (!in->array.aligned || !out->array.aligned)
    return BSK_PORTABLE_KERNEL(bsk_unaligned_copy_kernels[bsk_size_index(out->operand.type)]);
  if (transposes(in, out))
    return BSK_PORTABLE_KERNEL(bsk_transpose_kernels[bsk_size_index(out->operand.type)]);
  return BSK_PORTABLE_KERNEL(bsk_copy_kernels[bsk_size_index(out->operand.type)]);
}

bsk_status bsk_plan_transfer(bsk_plan *plan, const bsk_argument *in, const bsk_argument *out,
                             bsk_place_map map, bsk_transfer *transfer) {
  const bsk_transfer_call call = {.in = in->array, .out = out->array, .map = map};
  const bsk_variant *variant;
  BSK_TRY(bsk_plan_choose(plan, variants, BSK_COUNT_OF(variants), &call, &variant));
  *transfer =
      (bsk_transfer){.map = map, .kernel = BSK_PORTABLE_KERNEL(bsk_transfer_generic_kernel)};
  const bsk_type type = out->operand.type;
  int side = BSK_VECTOR_SIDE;
  if (variant == &copy) {
    transfer->kernel = copy_kernel(in, out);
    transfer->thread_elements = BSK_TILED_PIECES * BSK_CHUNK_BYTES / bsk_type_size(type);
    side = whole_side(&call, LINE_BYTES / bsk_type_size(type));
  } else if (variant == &convert) {
    const bool sums = map.terms > 1;
    transfer->kernel =
        sums ? BSK_PORTABLE_KERNEL(bsk_sum_terms_kernel) : BSK_PORTABLE_KERNEL(bsk_convert_kernel);
    transfer->thread_elements = (sums ? BSK_SUMMED_PIECES : BSK_TILED_PIECES) * BSK_VECTOR;
    side = whole_side(&call, BSK_VECTOR_SIDE);
  }
  transfer->by_lines = variant == &copy && bsk_copies_odd_lines(in, out, &map);
  if (transfer->by_lines) BSK_TRY(bsk_prepare_lines(plan));
  BSK_TRY(bsk_plan_tiling(plan, out, side, &transfer->tiling));
  return bsk_plan_prepare(plan, transfer->kernel);
}

// Rounding here, once, gives every path the same fill.
static void set_fill(bsk_transfer_call *call, double fill) {
  alignas(8) unsigned char elements[sizeof call->fill_bits];
  for (int i = 0; i < 8 / call->element_bytes; i++)
    bsk_store_element(call->out.view.type, elements, i, fill);
  memcpy(&call->fill_bits, elements, sizeof elements);
  call->fill = bsk_load_element(call->out.view.type, elements, 0);
}

bsk_status bsk_run_transfer(const bsk_plan *plan, const bsk_transfer *transfer,
                            const bsk_argument *in, const bsk_argument *out, double fill,
                            bsk_stream stream) {
  if (transfer->by_lines && in->array.data) return bsk_launch_lines(plan, in, out, stream);
  bsk_transfer_call call = {.in = in->array,
                            .out = out->array,
                            .tiling = bsk_tiling_for(transfer->tiling, out),
                            .map = transfer->map,
                            .element_bytes = bsk_type_size(out->operand.type),
                            .transposes = transposes(in, out),
                            .in_bytes = bsk_footprint_of(&in->operand).span *
                                        bsk_type_size(in->operand.type)};
  set_fill(&call, fill);
  if (!plan->context->gpu) {
    bsk_visit_elements(&call.tiling, bsk_transfer_on_cpu, &call);
    return BSK_OK;
  }
  const int each = transfer->thread_elements;
  return bsk_plan_launch(plan, transfer->kernel,
                         each ? bsk_tiling_groups(&call.tiling, each) : call.tiling.squares, &call,
                         stream);
}
