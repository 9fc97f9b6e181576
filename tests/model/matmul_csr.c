// The models of the matmul kernels that read plain CSR.
#include "host_device/matmul_csr.h"
#include "core/arithmetic.h"
#include "model/matmul_tile.h"

typedef struct csr_launch {
  const bsk_matmul_shape *shape;
  const bsk_csr_product *csr;
  const bsk_mapped_csr_product *mapped; // NULL without TMA
  bsk_sm90_product maps;                // as the model's tile takes them
  int warps;
} csr_launch;

// Adds one part of k to a tile.
typedef void part_body(const csr_launch *launch, const model_tile *tile, const bsk_csr_tile *at);

static void load_b_boxes(const csr_launch *launch, const model_tile *tile, const bsk_csr_tile *at,
                         int k, int depth) {
  const int box = launch->mapped->b_box, end = tile->product->b_is_k_major ? 1 : tile->cols;
  model_require(end > 1 || box >= bsk_min(tile->cols, tile->product->b.rows - at->col),
                "one box does not cover the tile");
  for (int x = 0; x < end; x += box)
    model_load_box(tile, (model_load){INPUT_B, x, box, 0, at->col + x, k, depth}, NULL);
}

static void thin_part(const csr_launch *launch, const model_tile *tile, const bsk_csr_tile *at) {
  (void)launch;
  const bsk_view *a = &tile->product->a;
  const bsk_k_range entries = bsk_entries_at(a, at, at->row);
  for (int entry = entries.first; entry < entries.first + entries.count; entry++) {
    const int k = a->columns[entry] * a->block_width;
    model_copy(tile, (model_load){INPUT_A, 0, tile->rows, entry, at->row, k, a->block_width});
    model_copy(tile, (model_load){INPUT_B, 0, tile->cols, 0, at->col, k, a->block_width});
    model_multiply(0, tile->rows, a->block_width);
  }
}

static void wide_part(const csr_launch *launch, const model_tile *tile, const bsk_csr_tile *at) {
  const bsk_view *a = &tile->product->a;
  const int depth = bsk_depth_of(launch->shape, tile->product),
            box = tile->product->a_is_k_major ? tile->rows : BSK_TMA_BOX;
  const bsk_k_range steps = bsk_csr_steps(launch->csr, at, bsk_log2(depth));
  model_require(launch->mapped->stages *
                        bsk_wide_stage_bytes(*launch->shape, bsk_view_is_compressed(a)) <=
                    launch->csr->sums.notes_at,
                "the stages reach the notes");
  for (int step = steps.first; step < steps.first + steps.count; step++) {
    const int per_block = a->block_width / depth, entry = a->is_sparse ? step / per_block : 0;
    const int k =
        a->is_sparse ? a->columns[entry] * a->block_width + step % per_block * depth : step * depth;
    for (int y = 0; y < tile->rows; y += box) {
      const model_load load = {INPUT_A,     y, box,  bsk_block_of_entry(a, entry),
                               at->row + y, k, depth};
      if (bsk_view_is_compressed(a))
        model_copy(tile, load);
      else
        model_load_box(tile, load, NULL);
    }
    load_b_boxes(launch, tile, at, k, depth);
    model_multiply(0, tile->rows, depth);
  }
}

// B's boxes are deeper than a block, so they are checked here and B is then read by addresses.
static void stream_part(const csr_launch *launch, const model_tile *tile, const bsk_csr_tile *at) {
  const bsk_view *a = &tile->product->a;
  const bsk_matmul_shape *shape = launch->shape;
  const int depth = bsk_depth_of(shape, tile->product), side = shape->block,
            rows = launch->warps - 1;
  const bsk_k_range stages =
      bsk_part_of(&launch->csr->grid, at->part, bsk_ceil_div(a->cols, depth));
  model_require(rows <= shape->warps_down && rows * side == tile->rows &&
                    launch->mapped->stages * shape->cols * shape->depth_bytes +
                            rows * bsk_stream_ring_bytes(*shape) <=
                        launch->csr->sums.notes_at,
                "the warps do not suit the tile or its shared memory");
  if (stages.count)
    load_b_boxes(launch, tile, at, stages.first * depth,
                 tile->product->b_is_k_major ? depth / 2 : depth);
  for (int y = 0; y < tile->rows; y += side) {
    const bsk_k_range entries = bsk_entries_at(a, at, at->row + y);
    for (int entry = entries.first; entry < entries.first + entries.count; entry++) {
      const int k = a->columns[entry] * side;
      if (k / depth < stages.first || k / depth >= stages.first + stages.count) continue;
      model_copy(
          tile, (model_load){INPUT_A, y, side, bsk_block_of_entry(a, entry), at->row + y, k, side});
      model_copy(tile, (model_load){INPUT_B, 0, tile->cols, 0, at->col, k, side});
      model_multiply(y, side, side);
    }
  }
}

static int32_t block_at(const bsk_view *out, const bsk_csr_tile *tile, int32_t row, int32_t col) {
  if (tile->block >= 0) return tile->block;
  const bsk_k_range entries = bsk_entries_at(out, tile, row & -out->block_height);
  const int32_t entry = bsk_find_column(out->columns, entries.first, entries.first + entries.count,
                                        col / out->block_width);
  return entry < 0 ? -1 : bsk_block_of_entry(out, entry);
}

static void store_tile(model_tile tile, const bsk_csr_tile *at) {
  const bsk_view *out = &tile.product->out;
  tile.maps = NULL;
  if (!out->is_sparse)
    model_store_results(&tile, (model_store){0, 0, tile.rows, tile.cols, 0, at->row, at->col});
  for (int y = 0; out->is_sparse && y < tile.rows; y += BSK_PATCH)
    for (int x = 0; x < tile.cols; x += BSK_PATCH) {
      const int32_t block = block_at(out, at, at->row + y, at->col + x);
      if (block >= 0)
        model_store_results(
            &tile, (model_store){y, x, BSK_PATCH, BSK_PATCH, block, at->row + y, at->col + x});
    }
}

static void run_tiles(const bsk_launch *launch, csr_launch *it, int epilogue_room, int copies,
                      part_body *body) {
  const bsk_product *product = &it->csr->product;
  const bsk_csr_grid *grid = &it->csr->grid;
  const int parts = (int)grid->parts.value;
  it->warps = launch->kernel->threads / 32;
  model_require(parts == bsk_max(launch->cluster, 1) && grid->tile_cols <= it->shape->cols &&
                    grid->tile_cols % 8 == 0,
                "the grid does not suit the kernel");
  const bsk_shared_tile *sums = &it->csr->sums;
  model_require(copies * sums->lines * sums->pitch <= sums->notes_at &&
                    sums->notes_at + bsk_notes_bytes(grid->tile_rows, grid->tile_cols) <=
                        epilogue_room,
                "the sums do not fit");
  model_require(sums->lines_at_once > 0 && 16 * (int)sums->chunks.value <= sums->pitch &&
                    sums->lines_at_once * (int)sums->chunks.value <= launch->kernel->threads,
                "the threads do not cover the tile's lines");
  if (product->a.is_sparse) model_check_memory("a layout", product->a.starts, sizeof(int32_t));
  for (uint32_t cta = 0; cta < launch->ctas; cta++) {
    const bsk_csr_tile at = bsk_csr_tile_at(it->csr, cta);
    const model_tile tile = {.product = product,
                             .maps = it->mapped ? &it->maps : NULL,
                             .at = {.batch = at.batch, .head = at.head},
                             .rows = grid->tile_rows,
                             .cols = grid->tile_cols};
    if (!bsk_csr_has_work(it->csr, &at)) continue;
    if (at.part == 0) model_start_tile(&tile);
    body(it, &tile, &at);
    if (at.part == parts - 1) store_tile(tile, &at);
  }
}

static void run_thin(const bsk_launch *launch, const void *shape) {
  csr_launch it = {.shape = shape, .csr = launch->arguments};
  run_tiles(launch, &it, launch->kernel->shared_bytes, launch->kernel->threads / 32, thin_part);
}

static void run_mapped(const bsk_launch *launch, const void *shape, part_body *body) {
  const bsk_mapped_csr_product *mapped = launch->arguments;
  csr_launch it = {.shape = shape,
                   .csr = &mapped->csr,
                   .mapped = mapped,
                   .maps = {.a = mapped->a, .b = mapped->b}};
  model_require(mapped->stages > 0 && mapped->stages <= BSK_MOST_CSR_STAGES &&
                    mapped->barriers_at + BSK_CSR_BARRIER_BYTES <= launch->kernel->shared_bytes,
                "%d stages have no barriers", mapped->stages);
  for (size_t i = 0; i < COUNT_OF(mapped->prefetches); i++) {
    const bsk_l2_prefetch *range = &mapped->prefetches[i];
    model_check_memory("a prefetch", range->start, range->bytes);
    model_require((uintptr_t)range->start % 16 == 0, "prefetch %zu is not aligned", i);
  }
  run_tiles(launch, &it, mapped->barriers_at, 1, body);
}

static void run_wide(const bsk_launch *launch, const void *shape) {
  run_mapped(launch, shape, wide_part);
}
static void run_stream(const bsk_launch *launch, const void *shape) {
  run_mapped(launch, shape, stream_part);
}

#define THIN(size)                                                                                 \
  const bsk_kernel bsk_matmul_sm80_thin##size = MODEL_KERNEL(                                      \
      BSK_PATH_SM80, run_thin, &bsk_matmul_sm80_thin##size##_shape, 32, BSK_THIN_SHARED_BYTES)
#define SM90(name, run)                                                                            \
  const bsk_kernel bsk_matmul_sm90_##name =                                                        \
      MODEL_KERNEL(BSK_PATH_SM90, run, &bsk_matmul_sm90_##name##_shape, 32, BSK_CSR_SHARED_BYTES)

THIN(16x8);
THIN(16x16);
THIN(16x32);
THIN(32x32);
SM90(wide64x32, run_wide);
SM90(wide64x64, run_wide);
SM90(wide64x128, run_wide);
SM90(wide64x256, run_wide);
SM90(wide128x64, run_wide);
SM90(wide128x128, run_wide);
SM90(wide128x192, run_wide);
SM90(wide128x256, run_wide);
SM90(s24_wide64x32, run_wide);
SM90(s24_wide64x128, run_wide);
SM90(stream16x64, run_stream);
SM90(stream16x96, run_stream);
SM90(stream16x128, run_stream);
SM90(stream32x32, run_stream);
SM90(stream32x64, run_stream);
