// The panel kernel's groups of block rows, and their steps. host_device/matmul_sm90.h has the
// format.
#include <math.h>
#include <string.h>

#include "core/arithmetic.h"
#include "matmul/matching.h"
#include "matmul/tables.h"

enum { MAX_ROWS = BSK_PANEL_ROWS / BSK_PATCH, MAX_PANELS = 12, MAX_STEP_WORDS = 128 };

// A step that is being filled. Rows are in the kernel's order, consumer by consumer.
typedef struct draft {
  int32_t panels, units;
  int32_t first_k[MAX_PANELS];
  uint32_t masks[MAX_ROWS];
  int32_t unit_at[MAX_ROWS][MAX_PANELS];
} draft;

typedef struct grouper {
  bsk_matmul_tables *tables;
  bsk_panel_shape shape;
  int32_t height;        // block rows in a group
  const int32_t *starts; // of the present pattern
  int32_t *order;        // room for its block rows
  bsk_matcher matcher;
  bsk_costed_item item;
  draft step;
} grouper;

static float step_cost(const grouper *from) {
  const bsk_panel_shape *shape = &from->shape;
  const draft *step = &from->step;
  // An instruction reads 2 KB of B from shared memory however narrow it is, which takes 16 clocks.
  const float instruction = fmaxf(from->tables->a.block / 2.0f, 16 + from->tables->a.block / 4.0f);
  const float multiplying = step->units * instruction * (shape->depth_bytes / 16.0f);
  const float bytes = (float)step->panels * shape->panel_bytes +
                      (float)step->units * shape->unit_bytes / from->tables->cluster;
  return fmaxf(multiplying, bytes / 30);
}

static void finish_step(grouper *from) {
  const bsk_panel_shape *shape = &from->shape;
  draft *step = &from->step;
  if (step->panels == 0) return;
  uint32_t record[MAX_STEP_WORDS] = {step->panels, step->units};
  memcpy(record + shape->panels_at, step->first_k, step->panels * sizeof *record);
  int32_t units = 0;
  for (int consumer = 0; consumer < BSK_PANEL_CONSUMERS; consumer++) {
    uint32_t *head = record + shape->heads_at + consumer * shape->head_words;
    head[0] = step->panels * shape->panel_bytes + units * shape->unit_bytes;
    for (int i = 0; i < shape->rows; i++) {
      const int row = consumer * shape->rows + i, bit = i * shape->mask_bits;
      head[1 + bit / 32] |= step->masks[row] << bit % 32;
      for (int panel = step->panels - 1; panel >= 0; panel--)
        if (step->masks[row] >> panel & 1)
          record[shape->units_at + units++] = step->unit_at[row][panel];
      step->masks[row] = 0;
    }
  }
  bsk_list_append(&from->tables->words, record, shape->step_words);
  from->item.item.count++;
  from->item.cost += step_cost(from);
  step->panels = step->units = 0;
}

// Adds the panels of one block column, for the `count` rows that store `blocks` in it.
static void add_column(grouper *from, int32_t column, const int *rows, const int32_t *blocks,
                       int count) {
  const bsk_panel_shape *shape = &from->shape;
  const bsk_view *a = &from->tables->a;
  draft *step = &from->step;
  const int32_t depth = shape->depth_bytes / bsk_type_size(a->type), first_k = column * a->block;
  for (int32_t slice = 0; slice * depth < bsk_min(a->block, a->cols - first_k); slice++) {
    const int32_t bytes =
        (step->panels + 1) * shape->panel_bytes + (step->units + count) * shape->unit_bytes;
    if (step->panels == shape->max_panels || bytes > BSK_PANEL_STAGE_BYTES) finish_step(from);
    for (int i = 0; i < count; i++) {
      step->masks[rows[i]] |= 1u << step->panels;
      step->unit_at[rows[i]][step->panels] = blocks[i] * 4 + slice;
    }
    step->first_k[step->panels++] = first_k + slice * depth;
    step->units += count;
  }
}

// Neighbouring rows go to different consumers: in a banded matrix they are busy at the same time.
static void add_group(grouper *from, const int32_t *block_rows, int count) {
  bsk_matmul_tables *tables = from->tables;
  const int slots = BSK_PANEL_CONSUMERS * from->shape.rows;
  int32_t first_rows[MAX_ROWS], next[MAX_ROWS] = {0}, end[MAX_ROWS] = {0};
  memset(first_rows, -1, sizeof first_rows);
  for (int i = 0; i < count; i++) {
    const int slot = i % BSK_PANEL_CONSUMERS * from->shape.rows + i / BSK_PANEL_CONSUMERS;
    first_rows[slot] = block_rows[i] * tables->a.block;
    next[slot] = from->starts[block_rows[i]];
    end[slot] = from->starts[block_rows[i] + 1];
  }
  from->item.item.row = tables->words.count;
  from->item.item.count = 0;
  from->item.cost = 1000 + 6.0f * count * tables->a.block; // storing the tile
  bsk_list_append(&tables->words, first_rows, from->shape.steps_at);

  for (;;) {
    int32_t column = INT32_MAX, blocks[MAX_ROWS];
    int rows[MAX_ROWS], found = 0;
    for (int slot = 0; slot < slots; slot++)
      if (next[slot] < end[slot]) column = bsk_min(column, tables->a.columns[next[slot]]);
    if (column == INT32_MAX) break;
    for (int slot = 0; slot < slots; slot++) {
      if (next[slot] == end[slot] || tables->a.columns[next[slot]] != column) continue;
      rows[found] = slot;
      blocks[found++] = bsk_packed_block(&tables->a_index, next[slot]++);
    }
    add_column(from, column, rows, blocks, found);
  }
  finish_step(from);
  bsk_list_append(&tables->work, &from->item, 1);
}

// Groups the rows whose lengths lie in [shortest, longest].
static void add_groups(grouper *from, int64_t shortest, int64_t longest) {
  const bsk_layout *layout = from->tables->a_index.layout;
  int32_t count = 0;
  for (int32_t row = 0; row < layout->block_rows; row++) {
    const int32_t length = from->starts[row + 1] - from->starts[row];
    if (length >= shortest && length <= longest) from->order[count++] = row;
  }
  // In a fuller layout every group needs nearly all columns, whichever rows it has.
  if (bsk_layout_density(layout) * from->height < 4)
    bsk_match_rows(&from->matcher, from->starts, from->order, count, from->height);
  // The last two groups share their rows evenly, which leaves the workers a shorter last work item.
  for (int32_t first = 0, size; first < count; first += size) {
    const int32_t left = count - first;
    size = left <= from->height ? left : bsk_min((left + 1) / 2, from->height);
    add_group(from, from->order + first, size);
  }
}

// Full groups share panels best, but there should be a tile for every SM.
static int32_t group_height(const bsk_matmul_tables *tables, int32_t full_height) {
  const bsk_matmul_problem *problem = tables->problem;
  const int64_t slabs = bsk_saturating_mul(bsk_planned_slabs(tables),
                                           problem->pattern_batch * problem->pattern_heads);
  const int64_t groups = bsk_max(bsk_concurrent_tiles(tables) / bsk_max(slabs, 1), 1);
  const int64_t height = bsk_ceil_div(tables->a_index.layout->block_rows, groups);
  return bsk_min(bsk_round_up(bsk_max(height, 1), BSK_PANEL_CONSUMERS), full_height);
}

bsk_status bsk_list_panel_steps(bsk_matmul_tables *tables) {
  const bsk_matmul_problem *problem = tables->problem;
  const bsk_layout *layout = tables->a_index.layout;
  tables->cluster = problem->n > BSK_PANEL_COLS ? 2 : 1;
  tables->tiling.cols = tables->cluster * BSK_PANEL_COLS;

  grouper from = {.tables = tables,
                  .shape = bsk_panel_shape_for(layout->grid.block),
                  .order = BSK_NEW(int32_t, layout->block_rows),
                  .matcher = bsk_matcher_for(layout)};
  const bool allocated = from.order && from.matcher.marks;
  from.height = group_height(tables, BSK_PANEL_CONSUMERS * from.shape.rows);
  // A row far longer than the others would have its group load panels for it alone, so such rows
  // share groups of their own.
  const int64_t usual = 16 + 3 * (int64_t)layout->blocks / bsk_max(bsk_stacked_rows(layout), 1);
  for (int32_t pattern = 0; allocated && pattern < layout->patterns; pattern++) {
    from.item.item = (bsk_work_item){.batch = pattern / problem->pattern_heads,
                                     .head = pattern % problem->pattern_heads,
                                     .parts = 1};
    from.starts = layout->starts + pattern * layout->block_rows;
    add_groups(&from, usual + 1, INT32_MAX);
    add_groups(&from, 0, usual);
  }
  free(from.order);
  free(from.matcher.marks);
  BSK_TRY(allocated ? tables->words.status : BSK_ERROR_OUT_OF_MEMORY);
  return tables->work.status;
}
