#include "move/lines.h"

#include "host_device/lines.h"

enum { LANE_BYTES = BSK_LINE_PIECES * BSK_CHUNK_BYTES, WARP_SHIFT = 5 };

// With what the first segment may have before it.
static int64_t reach_of(const bsk_operand *out) {
  return out->cols * (int64_t)bsk_type_size(out->type) + BSK_SECTOR_BYTES - 1;
}

static int lane_shift_of(const bsk_operand *out) {
  return bsk_max(1, bsk_min(bsk_shift_for(bsk_ceil_div(reach_of(out), LANE_BYTES)), WARP_SHIFT));
}

static int64_t segments_of(const bsk_operand *out) {
  return bsk_ceil_div(reach_of(out), LANE_BYTES << lane_shift_of(out));
}

static int64_t all_segments_of(const bsk_operand *out) {
  return bsk_saturating_mul(bsk_saturating_mul(out->batch * out->heads, out->rows),
                            segments_of(out));
}

bool bsk_copies_odd_lines(const bsk_argument *in, const bsk_argument *out,
                          const bsk_place_map *map) {
  const bsk_operand *from = &in->operand, *to = &out->operand;
  return map->mapping == BSK_MAP_DIRECT && !from->layout && !to->layout && from->type == to->type &&
         from->orientation == to->orientation && !(in->array.aligned && out->array.aligned) &&
         all_segments_of(to) <= INT32_MAX;
}

bsk_status bsk_prepare_lines(const bsk_plan *plan) {
  return bsk_plan_prepare(plan, BSK_PORTABLE_KERNEL(bsk_line_kernel));
}

static bsk_line_strides strides_of(const bsk_argument *argument) {
  const int64_t size = bsk_type_size(argument->operand.type);
  const bsk_view *view = &argument->array.view;
  return (bsk_line_strides){argument->operand.row_stride * size, view->head_stride * size,
                            view->batch_stride * size};
}

bsk_status bsk_launch_lines(const bsk_plan *plan, const bsk_argument *in, const bsk_argument *out,
                            bsk_stream stream) {
  const bsk_operand *to = &out->operand;
  const int64_t size = bsk_type_size(to->type);
  const bsk_line_call call = {.in = in->array.data,
                              .out = out->array.data,
                              .in_strides = strides_of(in),
                              .out_strides = strides_of(out),
                              .in_bytes = bsk_footprint_of(&in->operand).span * size,
                              .line_bytes = to->cols * size,
                              .segments = segments_of(to),
                              .lines = to->rows,
                              .heads = to->heads,
                              .all_segments = to->cols ? all_segments_of(to) : 0,
                              .lane_shift = lane_shift_of(to)};
  return bsk_plan_launch(plan, BSK_PORTABLE_KERNEL(bsk_line_kernel),
                         bsk_ceil_div(call.all_segments, BSK_LINE_THREADS >> call.lane_shift),
                         &call, stream);
}
