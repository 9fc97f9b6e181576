#include "topology/problem.h"

#include "core/params.h"
#include "layout/layout.h"
#include "layout/patterns.h"
#include "plan/checks.h"

enum { ANY_LENGTH = -1 };

static bsk_status check_array(const char *name, const bsk_operand *array, const bsk_layout *layout,
                              int64_t rows, int64_t cols) {
  BSK_TRY(bsk_check_input(name, array));
  if (array->layout) return BSK_UNSUPPORTED("%s is sparse; it must be dense", name);
  BSK_TRY(bsk_check_broadcast(name, array, layout->grid.batch, layout->grid.heads));
  if (bsk_cols(array) >= INT32_MAX)
    return BSK_UNSUPPORTED("%s has %" PRId64 " columns; it must stay below 2^31 - 1", name,
                           bsk_cols(array));
  if (cols == ANY_LENGTH) cols = bsk_cols(array);
  if (bsk_rows(array) == rows && bsk_cols(array) == cols) return BSK_OK;
  return BSK_INVALID("%s is %" PRId64 " x %" PRId64 ", but this source and layout need %" PRId64
                     " x %" PRId64,
                     name, bsk_rows(array), bsk_cols(array), rows, cols);
}

static bsk_status check_indices(const char *name, const bsk_operand *array,
                                const bsk_layout *layout, int64_t rows, int64_t cols) {
  BSK_TRY(check_array(name, array, layout, rows, cols));
  if (array->type == BSK_I32 || array->type == BSK_I64) return BSK_OK;
  return BSK_UNSUPPORTED("%s is %s; it must be i32 or i64", name, bsk_type_name(array->type));
}

static bool is_one_run(const bsk_topology_params *asked) {
  const bsk_operand *offsets = &asked->offsets;
  return asked->source == BSK_FROM_BSR && offsets->batch == 1 && offsets->heads == 1 &&
         bsk_cols(offsets) == bsk_stacked_rows(asked->layout) + 1;
}

static bsk_status check_source(const bsk_topology_params *asked) {
  const bsk_layout *layout = asked->layout;
  const bsk_source source = asked->source;
  if (source < BSK_FROM_COLUMNS || source > BSK_FROM_SHARE_OF_ROW)
    return BSK_INVALID("source is %d, which is no bsk_source", source);
  if (asked->counts.format && source != BSK_FROM_COLUMNS)
    return BSK_INVALID("counts is given, but only BSK_FROM_COLUMNS has any");
  if (asked->offsets.format && source != BSK_FROM_BSR)
    return BSK_INVALID("offsets is given, but only BSK_FROM_BSR has any");
  if (asked->counts.format)
    BSK_TRY(check_indices("counts", &asked->counts, layout, 1, layout->block_rows));
  if (source == BSK_FROM_BSR)
    BSK_TRY(check_indices("offsets", &asked->offsets, layout, 1,
                          is_one_run(asked) ? ANY_LENGTH : layout->block_rows + 1));
  if (bsk_is_listed(source))
    return check_indices("in", &asked->in, layout, source == BSK_FROM_BSR ? 1 : layout->block_rows,
                         ANY_LENGTH);

  const bsk_type type = asked->in.type;
  BSK_TRY(check_array("in", &asked->in, layout, layout->block_rows, layout->block_cols));
  if (source == BSK_FROM_MASK ? type == BSK_U8 || type == BSK_I8 : bsk_is_wide_float(type))
    return BSK_OK;
  return BSK_UNSUPPORTED("in is %s; a mask must be u8 or i8, and scores f16, bf16 or f32",
                         bsk_type_name(type));
}

static bsk_status check_selection(const bsk_topology_params *asked) {
  const bsk_layout *layout = asked->layout;
  if (!bsk_is_scored(asked->source) && (asked->count || asked->causality || asked->diagonal))
    return BSK_INVALID("count, causality and diagonal are for scores; with this source each must "
                       "be 0");
  if (asked->count < 0)
    return BSK_INVALID("count is %" PRId64 "; it must not be negative", asked->count);
  if (asked->source == BSK_FROM_SHARE_OF_ROW ? !(asked->share > 0 && asked->share <= 1)
                                             : asked->share != 0)
    return BSK_INVALID("share is %g; BSK_FROM_SHARE_OF_ROW needs one above 0 and up to 1, and "
                       "other sources none",
                       asked->share);
  if (asked->source == BSK_FROM_TOP_OF_PATTERN &&
      (int64_t)layout->block_rows * layout->block_cols >= INT32_MAX)
    return BSK_UNSUPPORTED("a pattern has %d x %d scores; to compete they must stay below 2^31 - 1",
                           layout->block_rows, layout->block_cols);
  return BSK_OK;
}

// The most blocks in any `rows` block rows that start at a multiple of that.
static int32_t most_blocks(const bsk_layout *layout, int32_t rows) {
  int32_t most = 0;
  for (int32_t row = 0; layout && row < bsk_stacked_rows(layout); row += rows)
    most = bsk_max(most, layout->starts[row + rows] - layout->starts[row]);
  return most;
}

static bsk_status check_always(const bsk_layout *always, const bsk_layout *layout) {
  if (!always) return BSK_OK;
  BSK_TRY(bsk_require_static("always", always));
  const bsk_block_grid own = always->grid, grid = layout->grid;
  if (own.rows != grid.rows || own.cols != grid.cols || own.block != grid.block)
    return BSK_INVALID("always is %" PRId64 " x %" PRId64 " in blocks of %d, but layout is %" PRId64
                       " x %" PRId64 " in blocks of %d",
                       own.rows, own.cols, own.block, grid.rows, grid.cols, grid.block);
  if (always->block_height != layout->block_height)
    return BSK_INVALID("always has blocks of %d rows, but layout of %d", always->block_height,
                       layout->block_height);
  const bsk_operand levels = {.batch = own.batch, .heads = own.heads};
  BSK_TRY(bsk_check_broadcast("always", &levels, grid.batch, grid.heads));
  const int32_t in_row = most_blocks(always, 1),
                in_pattern = most_blocks(always, always->block_rows);
  if (in_row <= layout->row_capacity && in_pattern <= layout->pattern_capacity) return BSK_OK;
  return BSK_INVALID("always has up to %d blocks in a row and %d in a pattern, but the capacity is "
                     "%d and %d",
                     in_row, in_pattern, layout->row_capacity, layout->pattern_capacity);
}

// How many scores of a row or a pattern win at most.
static int32_t winners(const bsk_topology_params *asked) {
  const bsk_layout *layout = asked->layout;
  if (asked->count) return bsk_min(asked->count, INT32_MAX);
  const int32_t room = layout->pattern_capacity - most_blocks(asked->always, layout->block_rows);
  if (asked->source == BSK_FROM_TOP_OF_PATTERN) return room;
  return bsk_min(layout->row_capacity - most_blocks(asked->always, 1),
                 room / bsk_max(layout->block_rows, 1));
}

bsk_status bsk_topology_problem_init(const bsk_topology_params *params,
                                     bsk_topology_problem *problem) {
  bsk_topology_params asked;
  bsk_reach reach;
  BSK_TRY(BSK_IMPORT(params, &asked));
  const bsk_layout *layout = asked.layout;
  if (!layout) return BSK_INVALID("layout is NULL");
  BSK_TRY(bsk_require_dynamic("layout", layout));
  BSK_TRY(bsk_check_choice("reserved", asked.reserved, 0));
  BSK_TRY(bsk_reach_of(0, asked.causality, asked.diagonal, BSK_MAX_ELEMENTS, &reach));
  BSK_TRY(check_source(&asked));
  BSK_TRY(check_selection(&asked));
  BSK_TRY(check_always(asked.always, layout));
  if (!asked.counts.format) asked.counts = (bsk_operand){0};
  if (!asked.offsets.format) asked.offsets = (bsk_operand){0};

  const bsk_block_grid grid = layout->grid;
  const int64_t diagonal = asked.diagonal == BSK_DIAGONAL_BOTTOM_RIGHT ? grid.cols - grid.rows : 0;
  const bsk_topology_call call = {
      .source = asked.source,
      .heads = grid.heads,
      .patterns = layout->patterns,
      .block_rows = layout->block_rows,
      .block_cols = layout->block_cols,
      .row_capacity = layout->row_capacity,
      .pattern_capacity = layout->pattern_capacity,
      .in.view = bsk_operand_view(&asked.in),
      .bounds.view = bsk_operand_view(asked.counts.format ? &asked.counts : &asked.offsets),
      .one_run = is_one_run(&asked),
      .count = winners(&asked),
      .share = (float)asked.share,
      .height_shift = bsk_shift_for(layout->block_height),
      .width_shift = bsk_shift_for(layout->block_width),
      .last_row = grid.rows - 1,
      .reach = diagonal + reach.ahead};
  *problem = (bsk_topology_problem){
      asked, call, (int64_t)layout->row_capacity * layout->block_rows > layout->pattern_capacity};
  return BSK_OK;
}
