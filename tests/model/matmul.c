// The models of the matmul kernels: which tiles a launch computes, and what each step loads.
#include "core/arithmetic.h"
#include "host_device/matmul_sm80.h"
#include "host_device/table_build.h"
#include "host_device/work_claims.h"
#include "matmul/cpu.h"
#include "model/matmul_tile.h"

typedef void tile_body(const bsk_matmul_shape *shape, model_tile *tile);

static void check_csr(const bsk_view *view) {
  if (view->is_sparse) model_check_memory("a layout", view->starts, sizeof *view->starts);
}

// ---- The two schedulers ----

static void run_grid(const bsk_launch *launch, const bsk_matmul_shape *shape, model_tile tile,
                     tile_body *body) {
  const bsk_product *product = tile.product;
  model_check_memory("the work items", product->items,
                     product->item_count * sizeof *product->items);
  model_require(launch->ctas <= product->item_count * product->slabs,
                "there are more CTAs than tiles");
  tile.rows = shape->rows, tile.cols = shape->cols;
  for (int64_t cta = 0; cta < launch->ctas; cta++) {
    tile.at = bsk_tile_at(product, cta);
    if (!bsk_is_idle(tile.at.item) && bsk_has_work(&product->split, tile.at.item))
      body(shape, &tile);
  }
}

// Whether a worker follows its own list. Of those that claim, every fifth starts late.
static bool starts_on_time(const bsk_product *product, int worker) {
  if (!product->claims) return true;
  if (product->claims[worker] == BSK_LIST_OPEN) return false;
  model_require(product->claims[worker] == 0, "a counter of claims does not start at 0");
  product->claims[worker] = worker % 5 == 4 ? BSK_LIST_OPEN : BSK_LIST_CLOSED;
  return product->claims[worker] == BSK_LIST_CLOSED;
}

// A few workers draw the tickets of the lists that are left, in turn.
static void claim_the_rest(const bsk_matmul_shape *shape, model_tile tile, int workers,
                           tile_body *body) {
  const bsk_work_lists *lists = &tile.maps->lists;
  int32_t *counters = tile.product->claims;
  bsk_claim claims[] = {{.list = -1}, {.list = -1}, {.list = -1}};
  for (int list = 0, turn = 0; list < workers; turn++) {
    bsk_claim drawn = claims[turn % BSK_COUNT_OF(claims)];
    counters[list] += BSK_TICKET;
    if (!bsk_redeem(tile.product, lists, list, counters[list] - BSK_TICKET, &drawn)) {
      list++;
      continue;
    }
    claims[turn % BSK_COUNT_OF(claims)] = drawn;
    tile.at = bsk_cursor_tile(lists, drawn.at);
    body(shape, &tile);
  }
}

static void run_workers(const bsk_launch *launch, const bsk_matmul_shape *shape, int cluster_cols,
                        tile_body *body) {
  const bsk_sm90_product *maps = launch->arguments;
  const bsk_work_lists *lists = &maps->lists;
  const int cluster = bsk_cluster_rows(*shape) * cluster_cols, workers = launch->ctas / cluster;
  model_require(cluster == lists->cluster && cluster == bsk_max(launch->cluster, 1),
                "the cluster is not the kernel's");
  model_check_memory("the work lists", lists->nodes, workers * sizeof *lists->nodes);
  model_tile tile = {&maps->product, maps, .rows = shape->rows * bsk_cluster_rows(*shape),
                     .cols = shape->cols * cluster_cols};
  int32_t *claims = tile.product->claims;
  if (claims) model_check_memory("the claims", claims, workers * sizeof *claims);
  for (int worker = 0; worker < workers; worker++) {
    if (!starts_on_time(tile.product, worker)) continue;
    for (bsk_work_cursor at = {worker, 0}; bsk_cursor_find(tile.product, lists, worker, &at);
         bsk_cursor_advance(lists, &at)) {
      tile.at = bsk_cursor_tile(lists, at);
      body(shape, &tile);
    }
  }
  if (claims) claim_the_rest(shape, tile, workers, body);
}

// ---- Tiles of adjacent rows and columns ----

static int first_row(const model_tile *tile) { return tile->at.row * tile->rows; }
static int first_col(const model_tile *tile) { return tile->at.col * tile->cols; }

// Cuts a load into boxes of `box` rows, or copies it if that is 0.
static void load_in_boxes(const model_tile *tile, model_load load, int box) {
  if (!box) model_copy(tile, load);
  for (int y = 0; box && y < load.count; y += box)
    model_load_box(
        tile,
        (model_load){load.input, load.first + y, box, load.block, load.row + y, load.k, load.depth},
        NULL);
}

// Where a step lies in both inputs. False if B lacks it.
static bool find_step(const model_tile *tile, int step, model_load *a_load, model_load *b_load) {
  const bsk_view *a = &tile->product->a, *b = &tile->product->b;
  a_load->k = b_load->k = step * a_load->depth;
  if (!a->is_sparse) return true;
  const int per_block = bsk_max(a->block_width / a_load->depth, 1),
            entry = tile->at.item->first + step / per_block;
  a_load->depth = b_load->depth = bsk_min(a_load->depth, a->block_width);
  a_load->k = b_load->k = a->columns[entry] * a->block_width + step % per_block * a_load->depth;
  a_load->block = bsk_block_of_entry(a, entry);
  if (!b->is_sparse) return true;
  const int32_t *start =
      bsk_view_starts(b, tile->at.batch, tile->at.head) + first_col(tile) / b->block_height;
  const int32_t match = bsk_find_column(b->columns, start[0], start[1], a->columns[entry]);
  if (match >= 0) b_load->block = bsk_block_of_entry(b, match);
  return match >= 0;
}

static void multiply_adjacent(const bsk_matmul_shape *shape, const model_tile *tile, int a_box,
                              int b_box) {
  const bsk_product *product = tile->product;
  const int size = bsk_input_bytes(product->a.type), depth = shape->depth_bytes / size;
  const int step_bytes =
      product->a.is_sparse ? bsk_min(depth, product->a.block_width) * size : shape->depth_bytes;
  const bsk_k_range steps = bsk_steps_of(product, tile->at.item, step_bytes);
  check_csr(&product->a);
  check_csr(&product->b);
  model_start_tile(tile);
  for (int step = steps.first; step < steps.first + steps.count; step++) {
    model_load a = {INPUT_A, .count = tile->rows, .row = first_row(tile), .depth = depth};
    model_load b = {INPUT_B, .count = tile->cols, .row = first_col(tile), .depth = depth};
    if (!find_step(tile, step, &a, &b) || a.k >= product->a.cols) continue;
    load_in_boxes(tile, a, a_box);
    load_in_boxes(tile, b, b_box);
    model_multiply(0, tile->rows, a.depth);
  }
}

static void store_adjacent(const model_tile *tile) {
  const int rows = bsk_min(tile->rows, BSK_TMA_BOX), cols = bsk_min(tile->cols, BSK_TMA_BOX);
  if (!model_join_parts(tile)) return;
  for (int y = 0; y < tile->rows; y += rows)
    for (int x = 0; x < tile->cols; x += cols)
      model_store_results(tile, (model_store){y, x, rows, cols, tile->at.item->block,
                                              first_row(tile) + y, first_col(tile) + x});
}

static void sm80_tile(const bsk_matmul_shape *shape, model_tile *tile) {
  multiply_adjacent(shape, tile, 0, 0);
  store_adjacent(tile);
}

static void sm90_tile(const bsk_matmul_shape *shape, model_tile *tile) {
  multiply_adjacent(shape, tile, BSK_TMA_BOX, bsk_tile_b_box(*shape));
  store_adjacent(tile);
}

static void compressed_tile(const bsk_matmul_shape *shape, model_tile *tile) {
  multiply_adjacent(shape, tile, 0, bsk_box_for(tile->product->b.rows));
  store_adjacent(tile);
}

// ---- Gathered tiles ----

static void sddmm_tile(const bsk_matmul_shape *shape, const model_tile *tile) {
  const bsk_sddmm_tile *gathered = tile->maps->sddmm_tiles + tile->at.item->gathered;
  const int unit = bsk_sddmm_unit(&tile->product->out), depth = bsk_depth_of(shape, tile->product);
  const int down = tile->rows / unit, across = tile->cols / unit;
  const bsk_k_range steps = bsk_steps_of(tile->product, tile->at.item, shape->depth_bytes);
  model_check_memory("a gathered tile", gathered, sizeof *gathered);
  model_start_tile(tile);
  for (int k = steps.first * depth; k < (steps.first + steps.count) * depth; k += depth) {
    for (int y = 0; y < down; y++)
      if (gathered->rows[y] >= 0)
        model_load_box(tile, (model_load){INPUT_A, y * unit, unit, 0, gathered->rows[y], k, depth},
                       NULL);
    for (int x = 0; x < across; x++)
      if (gathered->cols[x] >= 0)
        model_load_box(tile, (model_load){INPUT_B, x * unit, unit, 0, gathered->cols[x], k, depth},
                       NULL);
    model_multiply(0, tile->rows, depth);
  }
  if (!model_join_parts(tile)) return;
  for (int y = 0; y < down; y++)
    for (int x = 0; x < across; x++)
      if (gathered->blocks[y][x] >= 0)
        model_store_results(tile,
                            (model_store){y * unit, x * unit, unit, unit, gathered->blocks[y][x],
                                          gathered->rows[y], gathered->cols[x]});
}

static void direct_tile(const bsk_matmul_shape *shape, model_tile *tile) {
  if (tile->product->out.is_sparse) {
    sddmm_tile(shape, tile);
    return;
  }
  multiply_adjacent(shape, tile, BSK_TMA_BOX, BSK_TMA_BOX);
  store_adjacent(tile);
}

static void panel_step(const bsk_matmul_shape *shape, const model_tile *tile,
                       const bsk_panel_group *group, const bsk_panel_step *step) {
  const bsk_panel_sizes sizes = bsk_panel_sizes_of(*shape);
  const int depth = bsk_depth_of(shape, tile->product),
            box = tile->maps->whole_panels ? shape->cols : BSK_TMA_BOX;
  const int units_at = step->panel_count * sizes.panel_bytes;
  model_require(units_at + step->unit_count * sizes.unit_bytes <= BSK_PANEL_STAGE_BYTES,
                "a step overfills its stage");
  for (int panel = 0; panel < step->panel_count; panel++) {
    for (int x = 0; x < tile->cols; x += box) {
      const int col = first_col(tile) + x, k = step->panel_k[panel];
      const bsk_corner corner = bsk_panel_corner(tile->maps, tile->at.batch, tile->at.head, col, k);
      model_load_box(tile, (model_load){INPUT_B, x, box, 0, col, k, depth}, &corner);
    }
    for (int row = 0, unit = 0; row < BSK_PANEL_CONSUMERS * sizes.consumer_rows; row++) {
      const int consumer = row / sizes.consumer_rows;
      const unsigned mask = step->masks[consumer][row % sizes.consumer_rows];
      if (row % sizes.consumer_rows == 0)
        unit = (int)(step->units_at[consumer] - units_at) / sizes.unit_bytes;
      const int own = unit + __builtin_popcount(mask >> (panel + 1));
      unit += __builtin_popcount(mask);
      if (!(mask >> panel & 1)) continue;
      model_require(own < step->unit_count, "a mask names a unit that is not loaded");
      model_load_box(tile,
                     (model_load){INPUT_A, row * shape->block, shape->block, step->units[own].block,
                                  group->first_rows[row], step->units[own].slice * depth, depth},
                     NULL);
      model_multiply(row * shape->block, shape->block, depth);
    }
  }
}

static void panel_tile(const bsk_matmul_shape *shape, model_tile *tile) {
  const bsk_work_item *item = tile->at.item;
  const bsk_panel_group *group = tile->maps->panel_groups + item->gathered;
  const bsk_k_range steps = bsk_share_of(&tile->product->split, item, item->count);
  const int step_bytes = bsk_panel_sizes_of(*shape).step_bytes;
  model_check_memory("a panel group", group, sizeof *group);
  model_start_tile(tile);
  for (int i = 0; i < steps.count; i++)
    panel_step(
        shape, tile, group,
        bsk_panel_step_at(tile->maps->panel_steps, step_bytes, item->first + steps.first + i));
  if (!model_join_parts(tile)) return;
  for (int row = 0; row < tile->rows / shape->block; row++)
    for (int x = 0; group->first_rows[row] >= 0 && x < tile->cols; x += BSK_TMA_BOX)
      model_store_results(tile, (model_store){row * shape->block, x, shape->block, BSK_TMA_BOX, 0,
                                              group->first_rows[row], first_col(tile) + x});
}

// Each stored block in the tile is a small tile of its own.
static void sampled_tile(const bsk_matmul_shape *shape, model_tile *tile) {
  const bsk_view *out = &tile->product->out;
  const int side = out->block_height, top = tile->at.row * tile->product->tile_rows;
  const int height = bsk_sampled_rows(tile->product, top),
            depth = bsk_depth_of(shape, tile->product);
  const model_tile block = {tile->product, NULL, tile->at, side, side};
  model_require(height <= shape->rows, "a tile has %d rows", height);
  check_csr(out);
  for (int row = top; row < top + height; row += side)
    for (int col = first_col(tile); col < first_col(tile) + tile->cols; col += side) {
      const int32_t *start = bsk_view_starts(out, tile->at.batch, tile->at.head) + row / side;
      const int32_t entry = bsk_find_column(out->columns, start[0], start[1], col / side);
      if (entry < 0) continue;
      model_start_tile(&block);
      model_copy(&block, (model_load){INPUT_A, .count = side, .row = row, .depth = depth});
      model_copy(&block, (model_load){INPUT_B, .count = side, .row = col, .depth = depth});
      model_multiply(0, side, depth);
      model_store_results(
          &block, (model_store){0, 0, side, side, bsk_block_of_entry(out, entry), row, col});
    }
}

// ---- The kernels ----

static void run_generic(const bsk_launch *launch, const void *shape) {
  (void)shape;
  const bsk_product *product = launch->arguments;
  model_require(launch->ctas == product->item_count * product->slabs, "the grid is not the tiles");
  for (int64_t cta = 0; cta < launch->ctas; cta++) {
    const bsk_tile tile = bsk_tile_at(product, cta);
    if (!bsk_is_idle(tile.item)) bsk_multiply_patches(product, &tile, 1, 1);
  }
}

// Backwards, unlike the CPU path, since no thread may count on an earlier one.
static void run_table_pass(const bsk_launch *launch, const void *detail) {
  (void)detail;
  const bsk_table_call *call = launch->arguments;
  model_require(launch->ctas == bsk_ceil_div(call->threads, BSK_TABLE_THREADS),
                "the grid is not the pass's");
  for (int32_t thread = call->threads - 1; thread >= 0; thread--) bsk_run_table_pass(call, thread);
}

static void run_sm80(const bsk_launch *launch, const void *shape) {
  run_grid(launch, shape, (model_tile){.product = launch->arguments}, sm80_tile);
}

static void run_sampled(const bsk_launch *launch, const void *shape) {
  run_grid(launch, shape, (model_tile){.product = launch->arguments}, sampled_tile);
}

static void run_sm90(const bsk_launch *launch, const void *shape) {
  const bsk_sm90_product *maps = launch->arguments;
  run_grid(launch, shape, (model_tile){.product = &maps->product, .maps = maps}, sm90_tile);
}

static void run_direct(const bsk_launch *launch, const void *shape) {
  run_workers(launch, shape, 1, direct_tile);
}

static void run_panel(const bsk_launch *launch, const void *shape) {
  run_workers(launch, shape, launch->cluster > 1 ? 2 : 1, panel_tile);
}

static void run_compressed(const bsk_launch *launch, const void *shape) {
  run_workers(launch, shape, bsk_cluster_cols(*(const bsk_matmul_shape *)shape), compressed_tile);
}

// A kernel's file asserts that its threads and shared memory suit every card of its path.
#define KERNEL(name, path, run)                                                                    \
  const bsk_kernel name = MODEL_KERNEL(path, run, &name##_shape, 32, 0)
#define SM80(name, run) KERNEL(bsk_matmul_sm80_##name, BSK_PATH_SM80, run)
#define SM90(name, run) KERNEL(bsk_matmul_sm90_##name, BSK_PATH_SM90, run)

KERNEL(bsk_matmul_generic, BSK_PATH_GENERIC, run_generic);
SM80(128x128, run_sm80);
SM80(64x256, run_sm80);
SM80(64x64, run_sm80);
SM80(32x128, run_sm80);
SM80(32x32, run_sm80);
SM80(32x16, run_sm80);
SM80(32x16_deep, run_sm80);
SM80(16x128, run_sm80);
SM80(16x16, run_sm80);
SM80(f32_64x64, run_sm80);
SM80(f32_32x32, run_sm80);
SM80(f32_16x16, run_sm80);
SM80(s24_128x128, run_sm80);
SM80(s24_64x128, run_sm80);
SM80(s24_64x32, run_sm80);
SM90(128x128, run_sm90);
SM90(64x64, run_sm90);
SM90(64x16, run_sm90);
SM90(direct, run_direct);
SM90(panel64, run_panel);
SM90(panel32, run_panel);
SM90(panel16, run_panel);
SM90(panel64_narrow, run_panel);
SM90(panel32_narrow, run_panel);
SM90(s24_512x192, run_compressed);
SM90(s24_256x256, run_compressed);
SM90(s24_128x256, run_compressed);
SM90(s24_64x256, run_compressed);

const bsk_kernel bsk_matmul_sm80_sampled = MODEL_KERNEL(
    BSK_PATH_SM80, run_sampled, &bsk_matmul_sm80_sampled_shape, 32, BSK_SAMPLED_SHARED_BYTES);
const bsk_kernel bsk_matmul_table_kernel =
    MODEL_KERNEL(BSK_PATH_GENERIC, run_table_pass, NULL, BSK_TABLE_THREADS, 0);
