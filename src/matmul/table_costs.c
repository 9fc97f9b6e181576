// The work that the kernels with tables give a CTA, and their weights in the cost model.
#include <math.h>

#include "host_device/block_cover.h"
#include "matmul/cost.h"
#include "matmul/tables.h"

// A tile over a whole row.
static bsk_matmul_config tile_config(const bsk_matmul_shape *shape, const bsk_matmul_work *work) {
  const bsk_tile_size worker = bsk_worker_tile(shape);
  const int down = bsk_cluster_rows(*shape), across = bsk_cluster_cols(*shape);
  const double kept = bsk_is_compressed(&work->problem->a) ? 0.5 : 1,
               k_bytes = work->row_length * work->size;
  const double depth = work->problem->a.layout
                           ? fmin(shape->depth_bytes, work->problem->block * work->size)
                           : shape->depth_bytes;
  const double steps = ceil(k_bytes / depth), cols = fmin(shape->cols, work->n);
  return (bsk_matmul_config){.tile_rows = shape->rows,
                             .tile_cols = shape->cols,
                             .parts = 1,
                             .residents = shape->residents,
                             .longest_first = true,
                             .ctas = bsk_tiles_in(work, worker.rows, worker.cols) * down * across,
                             .macs =
                                 shape->rows * shape->cols * steps * shape->depth_bytes / 2 * kept,
                             .l2_bytes = (shape->rows * kept / across + cols / down) * k_bytes,
                             .steps = steps / fmax(shape->stages - 1, 1),
                             .stores = shape->rows * cols};
}

// Much as schedule.c does, it splits long tiles that would leave SMs idle at the planned extents.
static void offer_with_split(const bsk_matmul_shape *shape, const bsk_matmul_work *work,
                             bsk_matmul_config config, bsk_config_sink *sink) {
  const bsk_matmul_problem *planned = work->problem;
  const double ctas = config.ctas * ceil((double)planned->m / shape->rows) /
                      ceil(work->m / shape->rows) * ceil((double)planned->n / shape->cols) /
                      ceil(work->n / shape->cols);
  const double clocks = fmax(config.macs / 2048, config.l2_bytes / 40) * shape->saturating *
                        (double)planned->k / work->k;
  const int32_t parts = bsk_worthwhile_parts(
      shape, clocks, clocks * fmax(ctas, 1) / (work->facts->sm_count * shape->saturating));
  if (work->has_workspace && planned->asked.split_k != BSK_SPLIT_K_NONE && shape->saturating &&
      !bsk_lists_on_device(planned)) {
    config.parts = parts;
    config.ctas *= parts;
    config.macs /= parts, config.l2_bytes /= parts, config.steps /= parts;
  }
  sink->take(sink, &config);
}

static void offer_tiles(const bsk_matmul_shape *shape, const bsk_matmul_work *work,
                        bsk_config_sink *sink) {
  bsk_matmul_config config = tile_config(shape, work);
  config.macs *= fmax(64.0 / shape->cols, 1); // a narrow wgmma waits for its A
  if (bsk_promotes(work->problem)) config.macs *= 1.25;
  offer_with_split(shape, work, config, sink);
}

// mma.sync waits for ldmatrix, the more so the smaller a warp's rectangle. fp8 is widened first.
static void offer_mma_tiles(const bsk_matmul_shape *shape, const bsk_matmul_work *work,
                            bsk_config_sink *sink) {
  bsk_matmul_config config = tile_config(shape, work);
  config.macs *=
      1 + 16.0 * shape->warps_down / shape->rows + 16.0 * shape->warps_across / shape->cols;
  if (bsk_is_fp8(work->problem->a.type)) config.macs *= 5;
  // A line of a small block is a fraction of what L2 sends at once.
  if (work->problem->a.layout) config.l2_bytes *= 1 + 24 / (work->problem->block * work->size);
  // A step takes about a microsecond, which is hidden once DRAM needs far longer than all of them.
  config.steps /= 1 + pow(work->a_bytes / work->facts->dram_bytes_per_us / (2 * config.steps), 2);
  offer_with_split(shape, work, config, sink);
}

// The share of a tile that is stored, if its rows are adjacent.
static double adjacent_fill(const bsk_matmul_problem *problem) {
  return problem->profile.row_length / fmax(problem->profile.shared_length, 1);
}

// A topology's windows are low and do not slide, so their rows must fill tiles. Covering them takes
// some 30 microseconds, which only a long product makes up for.
static bool is_worth_covering_on_device(const bsk_matmul_problem *problem) {
  const double share = bsk_stored_share(problem->out.layout);
  const double macs = share * (double)problem->m * (double)problem->n * (double)problem->k *
                      (double)(problem->out.batch * problem->out.heads);
  return problem->block > BSK_PATCH && share * BSK_WINDOW_COLS * problem->block >= BSK_SDDMM_COLS &&
         macs > 5e10;
}

// The taller a tile is in blocks, the harder it is to find rows that agree.
bool bsk_regroups_rows(const bsk_matmul_problem *problem) {
  const double fill = adjacent_fill(problem);
  return problem->block < BSK_SDDMM_ROWS && fill * fill * BSK_SDDMM_ROWS / problem->block < 1.25 &&
         (!bsk_lists_on_device(problem) || is_worth_covering_on_device(problem));
}

// A sparse output's tiles cover the columns that any of their rows stores. Small units make for
// many small boxes, which TMA moves more slowly.
static void offer_direct(const bsk_matmul_shape *shape, const bsk_matmul_work *work,
                         bsk_config_sink *sink) {
  const bsk_matmul_problem *problem = work->problem;
  if (!problem->out.layout) {
    offer_tiles(shape, work, sink);
    return;
  }
  bsk_matmul_config config = tile_config(shape, work);
  const bsk_layout_profile *profile = &problem->profile;
  const double filled = profile->shared_length / shape->cols;
  const bool all_alike =
      problem->block >= shape->rows && profile->longest_row <= profile->row_length;
  double in_a_row = all_alike ? fmax(ceil(filled), 1) : filled + 0.4;
  if (bsk_regroups_rows(problem)) {
    const double down = (double)shape->rows / problem->block;
    const double fewer =
        filled * (0.7 + 0.06 * (adjacent_fill(problem) * down - 1) * log2(down)) + 0.2;
    config.stores *= in_a_row / fewer; // they store as many blocks
    in_a_row = fewer;
    config.macs *= 1.1; // few tiles come in pairs
  }
  config.ctas = ceil(work->matrices * ceil(work->m / shape->rows) * in_a_row);
  const double waves = config.ctas / work->facts->sm_count;
  if (bsk_has_narrow_tiles(problem) && work->matrices == 1 && !bsk_lists_on_device(problem) &&
      ceil(waves) - waves >= 0.5)
    config.macs *= (floor(waves) + BSK_NARROW_TILE_COST) / ceil(waves);
  if (problem->block < BSK_TMA_BOX && !(bsk_is_k_major(&problem->a) && bsk_is_k_major(&problem->b)))
    config.macs *= problem->block == 16 ? 2.6 : 1.3;
  offer_with_split(shape, work, config, sink);
}

static void offer_panel_groups(const bsk_matmul_shape *shape, const bsk_matmul_work *work,
                               int32_t most_rows, bsk_config_sink *sink) {
  const double cluster = work->problem->n > shape->cols ? 2 : 1;
  const double groups = ceil(work->m / most_rows);
  const double ctas = work->matrices * groups * ceil(work->n / (cluster * shape->cols)) * cluster;
  // The last groups are lower, and even out the waves if there are several.
  const double mean_rows = work->m / groups, full_rows = groups > 2 ? most_rows : mean_rows;
  const double rows = mean_rows + (full_rows - mean_rows) / ceil(ctas / work->facts->sm_count);
  const double columns =
      fmin(work->problem->profile.shared_length,
           work->k * (1 - pow(1 - fmin(work->row_length / work->k, 1), rows / shape->block)));
  offer_with_split(
      shape, work,
      (bsk_matmul_config){.tile_rows = most_rows,
                          .tile_cols = shape->cols,
                          .parts = 1,
                          .residents = 1,
                          .longest_first = true,
                          .ctas = ctas,
                          .macs = rows * shape->cols * work->row_length * work->size / 2,
                          .l2_bytes = (shape->cols * columns + rows * work->row_length / cluster) *
                                      work->size,
                          .steps = columns * work->size / 128,
                          .stores = rows * shape->cols},
      sink);
}

// Full groups of rows share panels best, but lower ones may fill the waves better.
static void offer_panels(const bsk_matmul_shape *shape, const bsk_matmul_work *work,
                         bsk_config_sink *sink) {
  const int32_t planned = work->problem->group_rows, step = bsk_height_step(shape);
  if (planned) offer_panel_groups(shape, work, planned, sink);
  for (int32_t rows = shape->rows; !planned && rows > 0; rows -= step)
    offer_panel_groups(shape, work, rows, sink);
}

// Planning chooses a height at which the SMs finish together.
static void offer_sampled(const bsk_matmul_shape *shape, const bsk_matmul_work *work,
                          bsk_config_sink *sink) {
  const double columns = work->matrices * ceil(work->n / shape->cols),
               sm_count = work->facts->sm_count;
  const double waves = ceil(columns * ceil(work->m / shape->rows) / sm_count);
  const double rows =
      fmin(ceil(work->m / fmax(floor(waves * sm_count / columns), 1) / 256) * 256, shape->rows);
  const double stored =
      rows * fmin(shape->cols, work->n) * bsk_stored_share(work->problem->out.layout);
  const double depth = work->k > 64 ? 128 : 64;
  sink->take(
      sink, &(bsk_matmul_config){.tile_rows = (int32_t)rows,
                                 .tile_cols = shape->cols,
                                 .parts = 1,
                                 .residents = 1,
                                 .longest_first = true,
                                 .ctas = columns * ceil(work->m / rows),
                                 .macs = stored * depth * (work->problem->block == 16 ? 2 : 1),
                                 .l2_bytes = (rows + shape->cols) * depth * 2,
                                 .steps = rows / fmin(work->problem->block, 32) / shape->warps_down,
                                 .stores = stored});
}

const bsk_cost_model bsk_sm80_costs = {
    "sm80", offer_mma_tiles, {4.88, 1.78, 0.784, 4.22, 1, 0.97, 0.645, 0.415, 1.84}};
const bsk_cost_model bsk_f32_costs = {
    "f32", offer_mma_tiles, {3.29, 1.42, 0.596, 6.65, 1.61, 0.573, 0.253, 0.438, 4.71}};
const bsk_cost_model bsk_sm80_compressed_costs = {
    "sm80_compressed", offer_mma_tiles, {6.02, 2.16, 0.858, 4.21, 0.586, 1.17, 0.381, 0.489, 3.02}};
const bsk_cost_model bsk_sampled_costs = {
    "sampled", offer_sampled, {6.36, 1.54, 0.811, 4, 0.132, 0.562, 1.23, 0.513, 1.15}};
const bsk_cost_model bsk_tile_costs = {
    "tile", offer_tiles, {6.06, 1.53, 0.823, 4.86, 0.405, 1, 0.365, 0.354, 1.6}};
const bsk_cost_model bsk_direct_costs = {
    "direct", offer_direct, {7.63, 1.19, 0.313, 4, 0.766, 0.816, 0.188, 0.676, 0.691}};
const bsk_cost_model bsk_panel64_costs = {
    "panel64", offer_panels, {7.01, 2.78, 0.245, 4, 0.0538, 1.1, 0.419, 0.418, 1.12}};
const bsk_cost_model bsk_panel32_costs = {
    "panel32", offer_panels, {8.58, 0.903, 0.182, 4, 0.0862, 1.36, 0.513, 0.417, 1.55}};
const bsk_cost_model bsk_panel16_costs = {
    "panel16", offer_panels, {9.12, 1.27, 0.616, 4, 0.261, 0.915, 0.353, 0.379, 2.14}};
const bsk_cost_model bsk_compressed_costs = {
    "compressed", offer_tiles, {7.9, 1.99, 0.134, 4, 0.0642, 1.42, 0.404, 1.03, 1.42}};
