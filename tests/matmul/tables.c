// The GPU variants' tables, checked without a GPU.
#include <math.h>
#include <string.h>

#include "core/arithmetic.h"
#include "matmul/rung.h"
#include "support/devices.h"
#include "support/tensor.h"

// The tables are valid until the next call.
static bsk_matmul_tables build_for_h100(bsk_matmul_params params) {
  static bsk_matmul_problem problem;
  const bsk_variant *variant;
  bsk_matmul_tables tables;
  assert_ok(bsk_matmul_problem_init(&params, &problem));
  assert_ok(bsk_profile_problem(&problem));
  assert_ok(bsk_choose_variant(&bsk_matmul_variants, &problem, &h100, params.variant,
                               &(bsk_logger){0}, &variant));
  assert_ok(bsk_build_tables(bsk_matmul_row(variant), &problem, &h100, &tables));
  return tables;
}

static bsk_matmul_params times_dense(const bsk_layout *layout, int64_t n, bsk_type type) {
  const bsk_block_grid grid = bsk_layout_grid(layout);
  return *BSK_MATMUL(.a = bsk_sparse(layout, type), .b = bsk_dense(grid.cols, n, type),
                     .out = bsk_batched(bsk_dense(grid.rows, n, type), grid.batch, grid.heads));
}

// Follows every worker's list. Gives the longest load over the mean, in the first `slabs`.
static double check_lists(const bsk_matmul_tables *tables, const bsk_work_node *nodes,
                          int32_t slabs) {
  const bsk_costed_item *items = tables->work.items;
  const int64_t count = tables->work.count * tables->period;
  uint8_t *visits = zeroed(count, 1);
  double longest = 0, total = 0;
  for (int32_t worker = 0; worker < tables->workers; worker++) {
    double load = 0;
    for (int32_t i = worker, least = 0; i >= 0; least = nodes[i].least_slab, i = nodes[i].next) {
      assert_true(least <= nodes[i].least_slab);
      assert_in_range(nodes[i].slab, nodes[i].least_slab, tables->period - 1);
      int64_t item = 0;
      while (memcmp(&items[item].item, &nodes[i].item, sizeof(bsk_work_item)) != 0)
        if (++item == tables->work.count) fail_test("node %d has no work item", i);
      visits[item * tables->period + nodes[i].slab]++;
      if (nodes[i].slab < slabs) load += items[item].cost;
    }
    longest = fmax(longest, load);
    total += load;
  }
  for (int64_t i = 0; i < count; i++) assert_int_equal(visits[i], 1);
  free(visits);
  return total > 0 ? longest * tables->workers / total : 1;
}

static double check_work_lists(const bsk_matmul_tables *tables) {
  assert_int_equal(tables->nodes.count, tables->work.count * tables->period);
  if (tables->short_runs) check_lists(tables, tables->short_run_nodes.items, tables->period);
  return check_lists(tables, tables->nodes.items, tables->period);
}

// Reads a step as the kernel does, and counts each unit in `visits`.
static void walk_step(const bsk_matmul_tables *tables, const bsk_work_item *item,
                      const bsk_panel_step *step, uint8_t *visits) {
  const bsk_layout *layout = tables->a_index.layout;
  const bsk_panel_group *group =
      (const bsk_panel_group *)tables->panel_groups.items + item->gathered;
  const int32_t block = layout->grid.block;
  const bsk_panel_sizes sizes = bsk_panel_sizes_of(*tables->shape);
  const int32_t panel_bytes = step->panel_count * sizes.panel_bytes;
  assert_in_range(step->panel_count, 1, sizes.most_panels);
  assert_true(panel_bytes + step->unit_count * sizes.unit_bytes <= BSK_PANEL_STAGE_BYTES);
  int32_t units = 0;
  for (int row = 0; row < BSK_PANEL_CONSUMERS * sizes.consumer_rows; row++) {
    const int consumer = row / sizes.consumer_rows;
    if (row % sizes.consumer_rows == 0)
      assert_int_equal(step->units_at[consumer], panel_bytes + units * sizes.unit_bytes);
    for (int panel = BSK_MOST_PANELS - 1; panel >= 0; panel--) {
      if (!(step->masks[consumer][row % sizes.consumer_rows] >> panel & 1)) continue;
      const bsk_panel_unit unit = step->units[units++];
      const int32_t k = step->panel_k[panel];
      assert_int_equal(unit.block, bsk_layout_find(layout, item->batch,
                                                   group->first_rows[row] / block, k / block));
      assert_int_equal(unit.slice * tables->shape->depth_bytes / 2, k % block);
      visits[4 * unit.block + unit.slice]++;
    }
  }
  assert_int_equal(units, step->unit_count);
}

static void check_panel_tables(const bsk_layout *layout, int64_t n) {
  const int32_t block = layout->grid.block;
  bsk_matmul_params params = times_dense(layout, n, BSK_BF16);
  params.variant = block == 16 ? "sm90-panel16" : block == 32 ? "sm90-panel32" : "sm90-panel64";
  params.split_k = BSK_SPLIT_K_NONE;
  bsk_matmul_tables tables = build_for_h100(params);
  check_work_lists(&tables);

  const int slots = BSK_PANEL_ROWS / block, slices = 2 * block / tables.shape->depth_bytes;
  uint8_t *units = zeroed(4 * layout->blocks, 1), *rows = zeroed(bsk_stacked_rows(layout), 1);
  for (int64_t i = 0; i < tables.work.count; i++) {
    const bsk_work_item item = ((const bsk_costed_item *)tables.work.items)[i].item;
    const int32_t *first_rows =
        ((const bsk_panel_group *)tables.panel_groups.items)[item.gathered].first_rows;
    for (int slot = 0; slot < slots; slot++)
      if (first_rows[slot] >= 0) rows[item.batch * layout->block_rows + first_rows[slot] / block]++;
    for (int32_t step = 0; step < item.count; step++)
      walk_step(&tables, &item,
                bsk_panel_step_at(tables.panel_steps.items, tables.panel_steps.item_bytes,
                                  item.first + step),
                units);
  }
  for (int32_t unit = 0; unit < 4 * layout->blocks; unit++)
    assert_int_equal(units[unit], unit % 4 < slices);
  for (int32_t row = 0; row < bsk_stacked_rows(layout); row++) assert_int_equal(rows[row], 1);
  free(units);
  free(rows);
  bsk_tables_destroy(&tables);
}

// The tiles of these work items must write each unit of each block once.
static void check_cover(const bsk_layout *layout, const bsk_sddmm_tile *tiles,
                        const bsk_work_item *(*item_at)(const void *list, int64_t i),
                        const void *list, int64_t count) {
  const bsk_block_grid grid = layout->grid;
  const int unit = bsk_min(grid.block, BSK_LARGEST_SDDMM_UNIT), side = grid.block / unit;
  const int down = BSK_SDDMM_ROWS / unit, across = BSK_SDDMM_COLS / unit;
  uint8_t *visits = zeroed(layout->blocks * side * side, 1);
  for (int64_t i = 0; i < count; i++) {
    const bsk_work_item *item = item_at(list, i);
    const bsk_sddmm_tile *tile = tiles + item->gathered;
    for (int at = 0; at < down * across; at++) {
      const int32_t row = tile->rows[at / across], col = tile->cols[at % across];
      const int32_t block = tile->blocks[at / across][at % across];
      if (block < 0) continue;
      assert_int_equal(block,
                       bsk_layout_find(layout, item->batch, row / grid.block, col / grid.block));
      visits[(block * side + row / unit % side) * side + col / unit % side]++;
    }
  }
  for (int32_t i = 0; i < layout->blocks * side * side; i++) assert_int_equal(visits[i], 1);
  free(visits);
}

static const bsk_work_item *item_of_work(const void *work, int64_t i) {
  return &((const bsk_costed_item *)work)[i].item;
}

static void check_sddmm_tiles(const bsk_layout *layout) {
  const bsk_block_grid grid = layout->grid;
  bsk_matmul_tables tables = build_for_h100(
      *BSK_MATMUL(.a = bsk_dense(grid.rows, 64, BSK_F16), .b = bsk_dense(64, grid.cols, BSK_F16),
                  .out = bsk_sparse(layout, BSK_F16), .variant = "sm90-direct"));
  check_work_lists(&tables);
  check_cover(layout, tables.sddmm_tiles.items, item_of_work, tables.work.items, tables.work.count);
  bsk_tables_destroy(&tables);
}

static void check_sampled_tiles(const bsk_layout *layout) {
  const bsk_block_grid grid = layout->grid;
  bsk_matmul_tables tables =
      build_for_h100(*BSK_MATMUL(.a = bsk_dense(grid.rows, 64, BSK_F16),
                                 .b = bsk_transposed(bsk_dense(grid.cols, 64, BSK_F16)),
                                 .out = bsk_sparse(layout, BSK_F16), .variant = "sm80-sampled"));
  const int side = grid.block / BSK_PATCH;
  uint8_t *visits = zeroed(layout->blocks * side * side, 1);
  for (int64_t i = 0; i < tables.work.count; i++) {
    const bsk_work_item item = ((const bsk_costed_item *)tables.work.items)[i].item;
    int stored = 0;
    const int down = tables.tile.rows / BSK_PATCH, across = tables.tile.cols / BSK_PATCH;
    for (int y = item.tile_row * down; y < (item.tile_row + 1) * down; y++)
      for (int x = item.tile_col * across; x < (item.tile_col + 1) * across; x++) {
        const int64_t block = bsk_layout_find(layout, item.batch, y / side, x / side);
        if (block >= 0) stored++, visits[(block * side + y % side) * side + x % side]++;
      }
    assert_true(stored > 0);
  }
  for (int32_t i = 0; i < layout->blocks * side * side; i++) assert_int_equal(visits[i], 1);
  free(visits);
  bsk_tables_destroy(&tables);
}

static void check_tables(bsk_layout *layout, int64_t n) {
  if (layout->grid.block <= 64) check_panel_tables(layout, n);
  check_sddmm_tiles(layout);
  check_sampled_tiles(layout);
  bsk_layout_destroy(layout);
}

static void every_block_is_planned_once(void **state) {
  (void)state;
  rng random = {7};
  for (int32_t block = 16; block <= 256; block *= 2) {
    for (int bits = 0; bits < 512; bits++) {
      uint8_t mask[9];
      for (int i = 0; i < 9; i++) mask[i] = bits >> i & 1;
      bsk_layout *layout;
      assert_ok(bsk_layout_from_mask(bsk_grid(3 * block, 3 * block, block), mask, &layout));
      check_tables(layout, 64);
    }
    for (int percent = 2; percent <= 100; percent += 49)
      check_tables(
          layout_by_chance(bsk_grid_batched(bsk_grid(1999, 2048, block), 2, 1), &random, percent),
          percent * 320);
  }
}

static void uneven_rows_are_balanced(void **state) {
  (void)state;
  for (int32_t block = 32; block <= 128; block *= 2) {
    const int side = 8192 / block;
    uint8_t *mask = zeroed(side * side, 1);
    for (int i = 0; i < side * side; i++) mask[i] = i / side % 32 == 31 || i % 17 == 0;
    bsk_layout *layout;
    assert_ok(bsk_layout_from_mask(bsk_grid(8192, 8192, block), mask, &layout));
    free(mask);
    bsk_matmul_tables tables = build_for_h100(times_dense(layout, 8192, BSK_BF16));
    assert_true(check_work_lists(&tables) < 1.1);
    bsk_tables_destroy(&tables);
    bsk_layout_destroy(layout);
  }
}

// No worker has over one tile more than the mean, besides a share too small to change lists for.
static void runs_with_fewer_columns_are_balanced(void **state) {
  (void)state;
  for (int32_t block = 32; block <= 128; block *= 2) {
    bsk_layout *layout;
    assert_ok(bsk_layout_random(bsk_grid(14336, 4096, block), 0.5, 1, &layout));
    bsk_matmul_tables tables = build_for_h100(times_dense(layout, 8192, BSK_BF16));
    const bsk_matmul_rung rung = {.lists.nodes = tables.nodes.items,
                                  .short_run_nodes = tables.short_run_nodes.items,
                                  .short_runs = tables.short_runs};
    for (int32_t slabs = 1; slabs <= tables.period; slabs++) {
      const double mean_tiles = (double)(tables.work.count * slabs) / tables.workers;
      assert_true(check_lists(&tables, bsk_nodes_for(&rung, slabs), slabs) < 1.05 + 1 / mean_tiles);
    }
    assert_ptr_equal(bsk_nodes_for(&rung, bsk_planned_slabs(&tables)), tables.nodes.items);
    bsk_tables_destroy(&tables);
    bsk_layout_destroy(layout);
  }
}

// Its neighbouring rows read the same part of B, whatever their lengths.
static void a_band_keeps_its_order(void **state) {
  (void)state;
  enum { SIDE = 96 };
  static uint8_t mask[SIDE * SIDE];
  for (int row = 0; row < SIDE; row++)
    for (int col = row; col < bsk_min(row + 4 + row % 3, SIDE); col++) mask[row * SIDE + col] = 1;
  bsk_layout *layout;
  assert_ok(bsk_layout_from_mask(bsk_grid(128 * SIDE, 128 * SIDE, 128), mask, &layout));
  bsk_matmul_params params = times_dense(layout, 8192, BSK_BF16);
  params.variant = "sm90-direct";
  bsk_matmul_tables tables = build_for_h100(params);
  assert_int_equal(tables.work.count, SIDE);
  for (int row = 0; row < SIDE; row++)
    assert_int_equal(((const bsk_costed_item *)tables.work.items)[row].item.tile_row, row);
  bsk_tables_destroy(&tables);
  bsk_layout_destroy(layout);
}

static bsk_matmul_tables tables_of_sampled(const bsk_layout *layout) {
  const bsk_block_grid grid = layout->grid;
  return build_for_h100(*BSK_MATMUL(.a = bsk_dense(grid.rows, 1024, BSK_F16),
                                    .b = bsk_dense(1024, grid.cols, BSK_F16),
                                    .out = bsk_sparse(layout, BSK_F16), .variant = "sm90-direct",
                                    .split_k = BSK_SPLIT_K_NONE));
}

// Adjacent rows would fill 57% of their tiles with blocks of 64, and 37% with blocks of 32.
static void a_sparse_output_fills_its_tiles(void **state) {
  (void)state;
  for (int32_t block = 32; block <= 64; block *= 2) {
    bsk_layout *layout;
    assert_ok(bsk_layout_random(bsk_grid(8192, 8192, block), 0.25, 1, &layout));
    bsk_matmul_tables tables = tables_of_sampled(layout);
    const bsk_costed_item *items = tables.work.items;
    double tiles = 0;
    for (int64_t i = 0; i < tables.work.count; i++) tiles += items[i].cost / items[0].cost;
    assert_true(0.25 * 8192 * 8192 / (tiles * BSK_SDDMM_ROWS * BSK_SDDMM_COLS) >
                (block == 64 ? 0.75 : 0.48));
    bsk_tables_destroy(&tables);
    bsk_layout_destroy(layout);
  }
}

static const bsk_work_item *item_of_node(const void *nodes, int64_t i) {
  return &((const bsk_work_node *)nodes)[i].item;
}

// Writes the tables of a long product from a topology that holds `layout`, and counts their tiles.
static int32_t check_windows(const bsk_layout *layout) {
  const bsk_block_grid grid = layout->grid;
  bsk_layout *dynamic;
  assert_ok(bsk_layout_dynamic(
      grid, BSK_CAPACITY(.pattern_blocks = layout->blocks / layout->patterns), &dynamic));
  bsk_matmul_tables tables =
      build_for_h100(*BSK_MATMUL(.a = bsk_dense(grid.rows, 1 << 16, BSK_F16),
                                 .b = bsk_dense(1 << 16, grid.cols, BSK_F16),
                                 .out = bsk_sparse(dynamic, BSK_F16), .variant = "sm90-direct"));
  bsk_device_tables sized;
  assert_ok(bsk_size_device_tables(&tables, true, &sized));
  assert_int_equal(sized.call.form, BSK_FORM_WINDOWS);

  bsk_product product = {.out = tables.out};
  product.out.starts = layout->starts, product.out.columns = layout->columns;
  void *workspace = memset(zeroed(sized.bytes, 1), 0x5a, sized.bytes);
  bsk_table_call call;
  assert_ok(bsk_write_device_tables(&(bsk_context){0}, &sized, &product, workspace, NULL, &call));
  const int32_t count = *call.ordered;
  check_cover(layout, call.records, item_of_node, call.nodes, count);
  free(workspace);
  bsk_tables_destroy(&tables);
  bsk_layout_destroy(dynamic);
  return count;
}

// Adjacent rows would take 916 tiles with blocks of 64, and 1429 with blocks of 32.
static void a_long_product_fills_the_tiles_of_a_topology(void **state) {
  (void)state;
  for (int32_t block = 32; block <= 64; block *= 2) {
    bsk_layout *layout;
    assert_ok(bsk_layout_random(bsk_grid(8192, 8192, block), 0.25, 1, &layout));
    assert_true(check_windows(layout) < (block == 64 ? 700 : 1130));
    bsk_layout_destroy(layout);
    assert_ok(
        bsk_layout_random(bsk_grid_batched(bsk_grid(1999, 4504, block), 3, 1), 0.3, 1, &layout));
    check_windows(layout);
    bsk_layout_destroy(layout);
    // Its windows are full or empty.
    assert_ok(bsk_layout_block_diagonal(bsk_grid(256 * block, 256 * block, block), 4,
                                        (int64_t[]){64, 64, 64, 64}, (int64_t[]){64, 64, 64, 64},
                                        &layout));
    assert_int_equal(check_windows(layout),
                     layout->blocks * block * block / (BSK_SDDMM_ROWS * BSK_SDDMM_COLS));
    bsk_layout_destroy(layout);
  }
}

// 192 whole tiles would leave 72 of 132 workers idle in the second wave.
static void a_last_wave_of_a_sparse_output_is_halved(void **state) {
  (void)state;
  bsk_layout *layout;
  assert_ok(bsk_layout_random(bsk_grid(32 * 128, 48 * 128, 128), 0.25, 1, &layout));
  bsk_matmul_tables tables = tables_of_sampled(layout);
  assert_int_equal(tables.work.count, 132 + 2 * 60);
  assert_true(check_work_lists(&tables) < 1.05);
  bsk_tables_destroy(&tables);
  bsk_layout_destroy(layout);
}

// They share their reads of A only while both work on one row at the same time.
static void neighbours_keep_in_step_in_a_short_run(void **state) {
  (void)state;
  bsk_layout *layout;
  assert_ok(bsk_layout_random(bsk_grid(14336, 4096, 128), 0.5, 1, &layout));
  bsk_matmul_tables tables = build_for_h100(times_dense(layout, 8192, BSK_BF16));
  const bsk_work_node *nodes = tables.short_run_nodes.items;
  assert_true(tables.short_runs);
  for (int32_t worker = 0; worker < tables.workers; worker += 2)
    for (int32_t own = worker, other = worker + 1; own >= 0;
         own = nodes[own].next, other = nodes[other].next) {
      assert_true(other >= 0);
      assert_int_equal(nodes[own].item.tile_row, nodes[other].item.tile_row);
      assert_int_equal(nodes[own].slab ^ 1, nodes[other].slab);
    }
  bsk_tables_destroy(&tables);
  bsk_layout_destroy(layout);
}

static void tables_do_not_grow_with_the_planned_columns(void **state) {
  (void)state;
  bsk_layout *layout;
  assert_ok(bsk_layout_random(bsk_grid(1024, 1024, 128), 0.5, 1, &layout));
  bsk_matmul_tables tables = build_for_h100(times_dense(layout, 1 << 25, BSK_BF16));
  assert_in_range(tables.nodes.count, 132, 132 * 100);
  check_work_lists(&tables);
  bsk_tables_destroy(&tables);
  bsk_layout_destroy(layout);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(every_block_is_planned_once),
      cmocka_unit_test(uneven_rows_are_balanced),
      cmocka_unit_test(runs_with_fewer_columns_are_balanced),
      cmocka_unit_test(a_band_keeps_its_order),
      cmocka_unit_test(a_sparse_output_fills_its_tiles),
      cmocka_unit_test(a_long_product_fills_the_tiles_of_a_topology),
      cmocka_unit_test(a_last_wave_of_a_sparse_output_is_halved),
      cmocka_unit_test(neighbours_keep_in_step_in_a_short_run),
      cmocka_unit_test(tables_do_not_grow_with_the_planned_columns),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
