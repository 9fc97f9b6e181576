// The panel kernel's groups of block rows, and their steps. host_device/panel_steps.h has the
// format.
//
// L2 delivers about 30 bytes a clock to each SM, and a tile of one block row needs more. That is
// why a group shares each panel of B.
#include <math.h>
#include <string.h>

#include "core/arithmetic.h"
#include "host_device/row_merge.h"
#include "matmul/matching.h"
#include "matmul/tables.h"

enum { MOST_ROWS = BSK_PANEL_ROWS / BSK_PATCH };

// A record is rounded up to 16 bytes, and may so reach past the struct.
typedef union padded_step {
  bsk_panel_step step;
  char bytes[sizeof(bsk_panel_step) + BSK_CHUNK_BYTES];
} padded_step;

typedef struct grouper {
  bsk_matmul_tables *tables;
  bsk_panel_sizes sizes;
  int32_t height;        // block rows in a group
  const int32_t *starts; // of the present pattern
  int32_t *order;        // room for its block rows
  bsk_matcher matcher;
  bsk_costed_item costed;

  // The step that is being filled. Rows are in the kernel's order, consumer by consumer, and
  // panels still in that of k.
  padded_step draft;
  int32_t panel_k[BSK_MOST_PANELS];
  uint32_t masks[MOST_ROWS];
  bsk_panel_unit unit_at[MOST_ROWS][BSK_MOST_PANELS];
} grouper;

static float step_cost(const grouper *from) {
  const bsk_matmul_shape *shape = from->tables->shape;
  const bsk_panel_step *step = &from->draft.step;
  // An instruction reads 2 KB of B from shared memory however narrow it is, which takes 16 clocks.
  const float instruction = fmaxf(shape->block / 2.0f, 16 + shape->block / 4.0f);
  const int32_t instructions = shape->depth_bytes / 32 * (shape->cols / BSK_TMA_BOX); // for a unit
  const float multiplying = step->unit_count * instruction * (float)instructions;
  const float bytes = (float)step->panel_count * from->sizes.panel_bytes +
                      (float)step->unit_count * from->sizes.unit_bytes / from->tables->cluster;
  return fmaxf(multiplying, bytes / 30);
}

static void finish_step(grouper *from) {
  const bsk_panel_sizes *sizes = &from->sizes;
  bsk_panel_step *step = &from->draft.step;
  if (step->panel_count == 0) return;
  const int32_t last = step->panel_count - 1;
  for (int32_t panel = 0; panel <= last; panel++)
    step->panel_k[last - panel] = from->panel_k[panel];
  int32_t units = 0, row = 0;
  for (int consumer = 0; consumer < BSK_PANEL_CONSUMERS; consumer++) {
    step->units_at[consumer] = step->panel_count * sizes->panel_bytes + units * sizes->unit_bytes;
    for (int i = 0; i < sizes->consumer_rows; i++, row++) {
      step->masks[consumer][i] = 0;
      for (uint32_t panels = from->masks[row]; panels; panels &= panels - 1) {
        step->masks[consumer][i] |= 1u << (last - __builtin_ctz(panels));
        step->units[units++] = from->unit_at[row][__builtin_ctz(panels)];
      }
      from->masks[row] = 0;
    }
  }
  bsk_list_append(&from->tables->panel_steps, &from->draft, 1);
  from->costed.item.count++;
  from->costed.cost += step_cost(from);
  step->panel_count = step->unit_count = 0;
}

// Adds the panels of the merge's block column.
static void add_column(grouper *from, const bsk_row_merge *merge) {
  const bsk_panel_sizes *sizes = &from->sizes;
  const bsk_view *a = &from->tables->a;
  bsk_panel_step *step = &from->draft.step;
  const int32_t depth = from->tables->shape->depth_bytes / bsk_type_size(a->type);
  const int32_t first_k = merge->column * a->block_width,
                units = __builtin_popcount(merge->present);
  for (int32_t slice = 0; slice * depth < bsk_min(a->block_width, a->cols - first_k); slice++) {
    if (!bsk_stage_holds(sizes, step->panel_count + 1, step->unit_count + units)) finish_step(from);
    for (uint32_t rows = merge->present; rows; rows &= rows - 1) {
      const int row = __builtin_ctz(rows);
      from->masks[row] |= 1u << step->panel_count;
      from->unit_at[row][step->panel_count] = (bsk_panel_unit){
          slice, bsk_packed_block(&from->tables->a_index, bsk_merged_entry(merge, row))};
    }
    from->panel_k[step->panel_count++] = first_k + slice * depth;
    step->unit_count += units;
  }
}

static void add_group(grouper *from, const int32_t *block_rows, int count) {
  bsk_matmul_tables *tables = from->tables;
  const int each = from->sizes.consumer_rows;
  bsk_row_merge merge = {0};
  bsk_panel_group group;
  memset(&group, -1, sizeof group);
  for (int row = 0; row < BSK_PANEL_CONSUMERS * each; row++) {
    const int i = bsk_member_in_row(&from->sizes, row);
    bsk_entry_range entries = {0, 0};
    if (i < count) {
      group.first_rows[row] = block_rows[i] * tables->a.block_height;
      entries = (bsk_entry_range){from->starts[block_rows[i]], from->starts[block_rows[i] + 1]};
    }
    bsk_merge_add(&merge, tables->a.columns, entries);
  }
  from->costed.item.gathered = tables->panel_groups.count;
  from->costed.item.first = tables->panel_steps.count;
  from->costed.item.count = 0;
  from->costed.cost = 1000 + 6.0f * count * tables->a.block_height; // storing the tile
  bsk_list_append(&tables->panel_groups, &group, 1);
  while (bsk_merge_next(&merge)) add_column(from, &merge);
  finish_step(from);
  bsk_list_append(&tables->work, &from->costed, 1);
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
  if (bsk_stored_share(layout) * from->height < 4)
    bsk_match_rows(&from->matcher, from->starts, from->order, count, from->height);
  // The last two groups share their rows evenly, which leaves the workers a shorter last work item.
  for (int32_t first = 0, size; first < count; first += size) {
    const int32_t left = count - first;
    size = left <= from->height ? left : bsk_min((left + 1) / 2, from->height);
    add_group(from, from->order + first, size);
  }
}

void bsk_settle_panel_tile(bsk_matmul_tables *tables) {
  if (tables->problem->n <= tables->shape->cols)
    tables->cluster = 1, tables->tile.cols = tables->shape->cols;
}

bsk_status bsk_list_panel_steps(bsk_matmul_tables *tables) {
  const bsk_matmul_problem *problem = tables->problem;
  const bsk_layout *layout = tables->a_index.layout;
  const bsk_panel_sizes sizes = bsk_panel_sizes_of(*tables->shape);
  tables->panel_steps.item_bytes = sizes.step_bytes;

  grouper from = {.tables = tables,
                  .sizes = sizes,
                  .order = BSK_NEW(int32_t, layout->block_rows),
                  .matcher = bsk_matcher_for(layout)};
  const bool allocated = from.order && from.matcher.marks;
  from.height = (problem->group_rows ? problem->group_rows : tables->shape->rows) / problem->block;
  // A row far longer than the others would have its group load panels for it alone, so such rows
  // share groups of their own.
  const int64_t usual = 16 + 3 * (int64_t)layout->blocks / bsk_max(bsk_stacked_rows(layout), 1);
  for (int32_t pattern = 0; allocated && pattern < layout->patterns; pattern++) {
    from.costed.item = bsk_item_in_pattern(problem, pattern);
    from.starts = layout->starts + pattern * layout->block_rows;
    add_groups(&from, usual + 1, INT32_MAX);
    add_groups(&from, 0, usual);
  }
  free(from.order);
  free(from.matcher.marks);
  BSK_TRY(allocated ? tables->panel_groups.status : BSK_ERROR_OUT_OF_MEMORY);
  BSK_TRY(tables->panel_steps.status);
  return tables->work.status;
}
