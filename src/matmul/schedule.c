// Balancing the load: splitting long work items, and ordering all of them.
#include <math.h>

#include "core/arithmetic.h"
#include "matmul/tables.h"

enum { WAVE_ROWS = 2048 }; // about how many rows are in work at once

static double total_cost(const bsk_matmul_tables *tables) {
  const bsk_costed_item *items = tables->work.items;
  double total = 0;
  for (int64_t i = 0; i < tables->work.count; i++) total += items[i].cost;
  return total;
}

// What each worker would get if the work could be cut anywhere.
static double fair_share(const bsk_matmul_tables *tables) {
  return total_cost(tables) * (double)bsk_planned_slabs(tables) / bsk_concurrent_tiles(tables);
}

// A split costs a launch and a store from registers, and the worker that adds the parts reads them
// one after another. Where an SM has no room for another CTA, a part too many is another wave.
int32_t bsk_worthwhile_parts(const bsk_matmul_shape *shape, double cost, double share) {
  const double area = shape->rows * shape->cols, per_part = 600 + area / 6;
  const double slack = shape->residents > shape->saturating ? 0.25 : 0.01;
  const double parts = floor(fmin(cost / share + slack, sqrt(cost / per_part) + 0.25));
  return parts > 1 && cost / parts + parts * per_part + 5000 + 0.75 * area < cost
             ? (int32_t)fmin(parts, BSK_MAX_PARTS)
             : 1;
}

static int16_t parts_for(const bsk_matmul_tables *tables, const bsk_costed_item *whole,
                         double share) {
  const bsk_matmul_params *asked = &tables->problem->asked;
  const int64_t factor = asked->split_factor;
  int64_t parts = 1;
  switch (asked->split_k) {
  case BSK_SPLIT_K_NONE: break;
  case BSK_SPLIT_K_AUTO: parts = bsk_worthwhile_parts(tables->shape, whole->cost, share); break;
  case BSK_SPLIT_K_ONE_KERNEL:
  case BSK_SPLIT_K_TWO_KERNELS: parts = factor ? factor : 2; break;
  case BSK_SPLIT_K_STREAM:
    parts = (int64_t)fmin(whole->cost / share * (double)bsk_max(factor, 1), BSK_MAX_PARTS);
  }
  const int64_t steps = tables->a.is_sparse ? whole->item.count : bsk_ceil_div(tables->a.cols, 64);
  return (int16_t)bsk_max(bsk_min(parts, steps), 1);
}

static const bsk_costed_item *costliest(const bsk_matmul_tables *tables) {
  const bsk_costed_item *items = tables->work.items, *found = items;
  for (int64_t i = 1; i < tables->work.count; i++)
    if (items[i].cost > found->cost) found = &items[i];
  return found;
}

bsk_status bsk_split_items(bsk_matmul_tables *tables) {
  const double share = fair_share(tables);
  if (!tables->shape->saturating || share == 0 || parts_for(tables, costliest(tables), share) == 1)
    return BSK_OK;
  const bsk_costed_item *items = tables->work.items;
  bsk_list split = BSK_LIST(bsk_costed_item);
  for (int64_t i = 0; i < tables->work.count && split.status == BSK_OK; i++) {
    bsk_costed_item part = items[i];
    part.item.parts = parts_for(tables, &items[i], share);
    part.item.slot = tables->slots;
    part.cost /= part.item.parts;
    for (; part.item.part < part.item.parts; part.item.part++) bsk_list_append(&split, &part, 1);
    if (split.status == BSK_OK && part.item.parts > 1) tables->slots += part.item.parts;
  }
  free(tables->work.items);
  tables->work = split;
  return split.status;
}

// How much of k the rows that are in work at once touch between them, on average.
static bsk_status k_in_use(const bsk_matmul_tables *tables, double *k) {
  const bsk_layout *layout = tables->a_index.layout;
  *k = (double)tables->a.cols;
  if (!layout) return BSK_OK;
  int32_t *last_wave = BSK_NEW(int32_t, layout->block_cols);
  if (!last_wave) return BSK_ERROR_OUT_OF_MEMORY;
  int32_t wave = 0;
  int64_t columns = 0;
  for (int32_t row = 0; row < bsk_stacked_rows(layout); row++) {
    wave += row % layout->block_rows % (WAVE_ROWS / layout->grid.block) == 0;
    for (int32_t i = layout->starts[row]; i < layout->starts[row + 1]; i++) {
      columns += last_wave[layout->columns[i]] != wave;
      last_wave[layout->columns[i]] = wave;
    }
  }
  free(last_wave);
  *k = (double)columns * layout->grid.block / (double)bsk_max(wave, 1);
  return BSK_OK;
}

// Each half of L2 keeps its own copy of what its SMs read, and A and the output pass
// through as well. A raster group is narrower still when that lets all of A stay.
bsk_status bsk_choose_raster_group(bsk_matmul_tables *tables) {
  const bsk_matmul_problem *problem = tables->problem;
  double k;
  BSK_TRY(k_in_use(tables, &k));
  const double l2 = tables->facts->l2_bytes, size = (double)bsk_type_size(problem->a.type);
  const bool a_stays = (double)bsk_operand_bytes(problem->a) < l2 / 3;
  const double budget = tables->cluster > 1 ? l2 / 4 : a_stays ? l2 / 6 : l2 / 3;
  const double col_tiles = (double)bsk_col_tiles(problem, tables->tile.cols, problem->n);
  int32_t raster_group = (int32_t)fmin(budget / fmax(k * size * tables->tile.cols, 1), 1024);
  if (tables->cluster == 1)
    raster_group = bsk_max(raster_group / 2 * 2, 2); // neighbours share their reads of A
  tables->raster_group = (int32_t)fmax(fmin(raster_group, col_tiles), 1);
  return BSK_OK;
}

float bsk_long_cost(const bsk_matmul_tables *tables) {
  return (float)(2 * total_cost(tables) / (double)bsk_max(tables->work.count, 1));
}

// Ties keep their order.
static void sort_longest_first(bsk_costed_item *items, int64_t count) {
  for (int64_t sorted = 1, at; sorted < count; sorted++) {
    const bsk_costed_item item = items[sorted];
    for (at = sorted; at > 0 && items[at - 1].cost < item.cost; at--) items[at] = items[at - 1];
    items[at] = item;
  }
}

// Neighbouring rows stay together if they are many, or if they share their own stretch of k, as in
// a banded matrix.
bsk_status bsk_order_items(bsk_matmul_tables *tables) {
  bsk_costed_item *items = tables->work.items;
  double k = 0;
  if (tables->work.count <= bsk_concurrent_tiles(tables) &&
      tables->problem->pattern_batch * tables->problem->pattern_heads == 1)
    BSK_TRY(k_in_use(tables, &k));
  if (2 * k > (double)tables->a.cols) {
    sort_longest_first(items, tables->work.count);
    return BSK_OK;
  }
  const float threshold = bsk_long_cost(tables);
  if (!items || costliest(tables)->cost <= threshold) return BSK_OK;
  bsk_list ordered = BSK_LIST(bsk_costed_item);
  for (int long_ones = 1; long_ones >= 0; long_ones--)
    for (int64_t i = 0; i < tables->work.count; i++)
      if ((items[i].cost > threshold) == long_ones) bsk_list_append(&ordered, &items[i], 1);
  free(tables->work.items);
  tables->work = ordered;
  return ordered.status;
}
