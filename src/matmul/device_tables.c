#include "matmul/device_tables.h"

#include "device/gpu.h"
#include "host_device/work_claims.h"
#include "layout/layout.h"
#include "matmul/cost.h"

bsk_table_form bsk_form_of(const bsk_matmul_shape *shape, bool persistent,
                           const bsk_matmul_problem *problem) {
  const bsk_layout *out = problem->out.layout;
  if (!out) return persistent && shape->block ? BSK_FORM_PANELS : BSK_FORM_TILES;
  if (persistent) return bsk_regroups_rows(problem) ? BSK_FORM_WINDOWS : BSK_FORM_SDDMM;
  return shape->rows <= out->block_height && out->block_width % shape->cols == 0
             ? BSK_FORM_TILES
             : BSK_FORM_COVERING;
}

double bsk_time_to_build(bsk_table_form form, bool persistent) {
  if (form == BSK_FORM_WINDOWS) return 40;
  return persistent && form != BSK_FORM_TILES ? 16 : 4;
}

// ---- Room for the capacity ----

static int64_t fullest_pattern(const bsk_layout *layout) {
  if (layout->is_dynamic) return layout->pattern_capacity;
  int64_t most = 0;
  for (int32_t row = 0; row < bsk_stacked_rows(layout); row += layout->block_rows)
    most = bsk_max(most, layout->starts[row + layout->block_rows] - layout->starts[row]);
  return most;
}

// Of a dynamic operand, as the product sees it.
static int64_t longest_row(const bsk_operand *operand) {
  const bsk_layout *layout = operand->layout;
  return operand->orientation == BSK_TRANSPOSED
             ? bsk_min(layout->block_rows, layout->pattern_capacity)
             : layout->row_capacity;
}

// The work items that a pattern may have. `rows` are its rows of tiles.
static int64_t count_tiles(const bsk_matmul_tables *tables, bsk_table_form form, int64_t *rows) {
  const bsk_matmul_problem *problem = tables->problem;
  const int32_t side = bsk_max(tables->out.block_height, 1);
  *rows = bsk_ceil_div(bsk_round_up(problem->m, side), tables->tile.rows);
  if (!problem->out.layout) return *rows;
  if (form == BSK_FORM_COVERING)
    return *rows * bsk_ceil_div(bsk_round_up(problem->n, side), tables->tile.cols);
  return fullest_pattern(problem->out.layout) * (side / tables->tile.rows) *
         (side / tables->tile.cols);
}

// Gives the groups of a pattern, and returns its work items.
static int64_t size_groups(const bsk_matmul_tables *tables, bsk_table_call *call, int64_t *groups) {
  const bsk_matmul_problem *problem = tables->problem;
  const bool panels = call->form == BSK_FORM_PANELS;
  const bsk_operand *operand = panels ? &problem->a : &problem->out;
  const int32_t side = problem->block,
                rows = problem->group_rows ? problem->group_rows : tables->shape->rows;
  const int32_t height = bsk_max(rows / side, 1);
  const int64_t columns = bsk_ceil_div(bsk_cols(operand), side);
  *groups = bsk_ceil_div(bsk_round_up(problem->m, side), rows);
  call->sizes = panels ? bsk_panel_sizes_of(*tables->shape)
                       : (bsk_panel_sizes){.most_panels = BSK_SDDMM_COLS / side};
  call->depth = panels ? tables->shape->depth_bytes / bsk_input_bytes(problem->a.type) : side;
  call->slice_shift = bsk_log2(side / call->depth);
  call->pitch = bsk_round_up(bsk_max(columns << call->slice_shift, 1), BSK_MARKS_AT_ONCE);
  const int32_t unit = panels ? side : bsk_sddmm_unit(&tables->out);
  call->height = tables->shape->rows / unit;
  call->height_shift = bsk_shift_for(call->height);
  call->lanes = call->height * (panels ? 1 : BSK_SDDMM_COLS / unit);

  int32_t fewest = call->sizes.most_panels; // in a record that is not its group's last
  while (!bsk_stage_holds(&call->sizes, fewest, fewest * height)) fewest--;
  const int64_t used = bsk_min(columns, height * longest_row(operand)) << call->slice_shift;
  call->group_records = bsk_max(bsk_ceil_div(used, fewest), 1);
  return panels ? *groups : *groups * call->group_records;
}

// The same for windows. A tile has all its columns, or else the last blocks of a row.
static int64_t size_windows(const bsk_matmul_tables *tables, bsk_table_call *call,
                            int64_t *windows) {
  const bsk_matmul_problem *problem = tables->problem;
  const int32_t side = problem->block, across = BSK_SDDMM_COLS / side;
  *windows = bsk_ceil_div(problem->m, BSK_FIXED_WINDOW_ROWS * side) *
             bsk_ceil_div(problem->n, BSK_WINDOW_COLS * side);
  call->sizes = (bsk_panel_sizes){.most_panels = across};
  call->height = BSK_SDDMM_ROWS / side;
  call->lanes = call->height * across;
  const int64_t blocks =
      BSK_FIXED_WINDOW_ROWS * bsk_min(longest_row(&problem->out), BSK_WINDOW_COLS);
  call->group_records = blocks / across + BSK_FIXED_WINDOW_ROWS;
  return *windows * call->group_records;
}

static int64_t count_groups(const bsk_table_call *call) {
  return call->group_records ? (int64_t)call->patterns * call->row_tiles : 0;
}

// Only rows of one length are sure to leave the workers equal loads.
static bool may_be_uneven(const bsk_operand *a) {
  return a->layout && longest_row(a) * bsk_ceil_div(bsk_rows(a), a->layout->grid.block) >
                          a->layout->pattern_capacity;
}

// ---- The workspace ----

typedef struct cursor {
  char *workspace; // NULL to count only
  size_t bytes;
} cursor;

static void *take(cursor *at, int64_t count, size_t item_bytes) {
  const size_t start = at->bytes;
  at->bytes += bsk_round_up(count * (int64_t)item_bytes, BSK_CHUNK_BYTES);
  return at->workspace ? at->workspace + start : NULL;
}

static size_t lay_out(bsk_table_call *call, void *workspace) {
  cursor at = {workspace, 0};
  const int64_t items = (int64_t)call->patterns * call->pattern_items;
  const int64_t groups = count_groups(call);
  const int64_t records = groups * call->group_records;
  const bool panels = call->form == BSK_FORM_PANELS, windows = call->form == BSK_FORM_WINDOWS;
  call->items = take(&at, call->workers ? 0 : items, sizeof *call->items);
  call->nodes = take(&at, items * call->period, sizeof *call->nodes);
  call->claims = take(&at, call->workers, sizeof *call->claims);
  call->marks = take(&at, groups * call->pitch, sizeof *call->marks);
  call->cuts = take(&at, windows ? 0 : records + groups, sizeof *call->cuts);
  call->window_marks =
      take(&at, windows ? groups * BSK_FIXED_WINDOW_ROWS : 0, sizeof *call->window_marks);
  call->rectangles = take(&at, windows ? records : 0, sizeof *call->rectangles);
  call->wide_counts = take(&at, windows ? groups : 0, sizeof *call->wide_counts);
  call->record_counts = take(&at, groups, sizeof *call->record_counts);
  call->order = take(&at, panels ? 0 : records, sizeof *call->order);
  call->ordered = take(&at, groups > 0, sizeof *call->ordered);
  call->groups = take(&at, panels ? groups : 0, sizeof *call->groups);
  call->records =
      take(&at, records, panels ? (size_t)call->sizes.step_bytes : sizeof(bsk_sddmm_tile));
  return at.bytes;
}

static bsk_status count_threads(bool persistent, int64_t items, bsk_device_tables *sized) {
  const bsk_table_call *call = &sized->call;
  const int64_t groups = count_groups(call);
  const int64_t threads[BSK_TABLE_PASSES] = {
      [BSK_PASS_LIST] = persistent ? 0 : items,
      [BSK_PASS_MARK] = call->form == BSK_FORM_WINDOWS ? groups * BSK_FIXED_WINDOW_ROWS
                                                       : groups * call->pitch << call->height_shift,
      [BSK_PASS_CUT] = call->form == BSK_FORM_WINDOWS ? groups * BSK_TABLE_THREADS : groups,
      [BSK_PASS_ORDER] = bsk_gathers_tiles(call->form) ? bsk_ceil_div(groups, BSK_RASTER_ROWS) : 0,
      [BSK_PASS_FINISH] = groups * call->group_records * call->lanes + items * call->period};
  for (int pass = 0; pass < BSK_TABLE_PASSES; pass++) {
    BSK_TRY(bsk_check_table_length(threads[pass]));
    sized->threads[pass] = threads[pass];
  }
  return BSK_OK;
}

bsk_status bsk_size_device_tables(bsk_matmul_tables *tables, bool persistent,
                                  bsk_device_tables *sized) {
  const bsk_matmul_problem *problem = tables->problem;
  const int64_t patterns = problem->pattern_batch * problem->pattern_heads;
  bsk_table_call *call = &sized->call;
  *sized = (bsk_device_tables){.call = {.a = tables->a,
                                        .out = tables->out,
                                        .form = bsk_form_of(tables->shape, persistent, problem),
                                        .tile_rows = tables->tile.rows,
                                        .tile_cols = tables->tile.cols}};
  int64_t rows;
  const int64_t each = call->form == BSK_FORM_WINDOWS ? size_windows(tables, call, &rows)
                       : call->form == BSK_FORM_PANELS || call->form == BSK_FORM_SDDMM
                           ? size_groups(tables, call, &rows)
                           : count_tiles(tables, call->form, &rows);
  const int64_t items = bsk_saturating_mul(each, patterns);
  BSK_TRY(bsk_check_table_length(bsk_max(bsk_max(items, each), bsk_max(rows, patterns))));
  BSK_TRY(bsk_choose_raster_group(tables));
  if (persistent) bsk_choose_period(tables, items);
  call->patterns = patterns, call->pattern_heads = problem->pattern_heads;
  call->row_tiles = rows, call->pattern_items = each;
  call->workers = tables->workers, call->period = tables->period;
  call->raster_group = tables->raster_group;
  call->first_claim = may_be_uneven(&problem->a) ? BSK_LIST_OPEN : 0;
  BSK_TRY(count_threads(persistent, items, sized));
  sized->bytes = lay_out(call, NULL);
  return BSK_OK;
}

// ---- Running ----

static bsk_status run_pass(const bsk_context *context, const bsk_table_call *call,
                           bsk_stream stream) {
  if (context->gpu)
    return bsk_gpu_launch(context->gpu,
                          &(bsk_launch){.name = "bsk_matmul",
                                        .kernel = BSK_PORTABLE_KERNEL(bsk_matmul_table_kernel),
                                        .ctas = bsk_ceil_div(call->threads, BSK_TABLE_THREADS),
                                        .arguments = call,
                                        .stream = stream,
                                        .overlaps = bsk_can_overlap(&context->facts)});
  for (int32_t thread = 0; thread < call->threads; thread++) bsk_run_table_pass(call, thread);
  return BSK_OK;
}

bsk_status bsk_write_device_tables(const bsk_context *context, const bsk_device_tables *sized,
                                   const bsk_product *product, void *workspace, bsk_stream stream,
                                   bsk_table_call *call) {
  *call = sized->call;
  call->a = product->a, call->out = product->out;
  lay_out(call, workspace);
  for (call->pass = 0; call->pass < BSK_TABLE_PASSES; call->pass++) {
    call->threads = sized->threads[call->pass];
    BSK_TRY(run_pass(context, call, stream));
  }
  return BSK_OK;
}
