// The configurations of the kernels that read plain CSR, and their weights in the cost model.
#include <math.h>

#include "matmul/csr.h"

enum { SM_SHARED_BYTES = 228 * 1024, RESERVED_BYTES = 1024 }; // on Hopper; the latter for each CTA

// Tiles of equal width, as few as the kernel's widest allow.
static int32_t even_width(const bsk_matmul_shape *shape, const bsk_matmul_work *work,
                          int multiple) {
  if (work->problem->out.layout) return shape->cols;
  return (int32_t)bsk_round_up((int64_t)ceil(work->n / ceil(work->n / shape->cols)), multiple);
}

static int most_parts(const bsk_matmul_work *work) {
  return work->problem->asked.split_k == BSK_SPLIT_K_NONE ? 1 : BSK_MOST_CSR_PARTS;
}

static void offer_thin(const bsk_matmul_shape *shape, const bsk_matmul_work *work,
                       bsk_config_sink *sink) {
  const int32_t width = even_width(shape, work, 8);
  const double k_bytes = work->row_length * work->size, cols = fmin(width, work->n);
  // A sector of B that lies half in an absent block is read whole.
  const double waste = fmax(shape->depth_bytes / (work->problem->block * work->size), 1);
  const int registers = shape->rows > 16 ? 128 : 100;
  bsk_matmul_config config = {.tile_rows = shape->rows,
                              .tile_cols = width,
                              .parts = 1,
                              .ctas = bsk_tiles_in(work, shape->rows, width),
                              // Each load of a fragment costs more than its products.
                              .macs = (shape->rows + shape->cols) * k_bytes *
                                      (bsk_is_fp8(work->problem->a.type) ? 48 : 8),
                              .l2_bytes = (shape->rows + cols * waste) * k_bytes};
  for (config.warps = 1; config.warps <= shape->warps_across; config.warps *= 2) {
    if (config.warps > 1 && 48 * config.warps > k_bytes) break;
    config.residents = bsk_min(2048 / (registers * config.warps), 32);
    config.steps = ceil(k_bytes / (shape->depth_bytes * shape->stages * config.warps));
    config.stores = shape->rows * width * config.warps;
    sink->take(sink, &config);
  }
}

// The few tiles of a sparse output share their inputs only through L2. If those stream from DRAM,
// deep rings let the CTAs drift so far apart that they miss each other's lines.
static int stages_in_step(const bsk_matmul_work *work, int parts, double bytes_of_a_step) {
  const double l2 = work->facts->l2_bytes;
  if (!work->problem->out.layout || parts == 1 || work->a_bytes + work->b_bytes < 2 * l2)
    return BSK_MOST_CSR_STAGES;
  return (int)fmax(l2 / 5 / bytes_of_a_step, 3);
}

static void offer_wide(const bsk_matmul_shape *shape, const bsk_matmul_work *work,
                       bsk_config_sink *sink) {
  const bsk_matmul_problem *problem = work->problem;
  const bool compressed = bsk_is_compressed(&problem->a);
  const int32_t width =
      even_width(shape, work, bsk_is_k_major(&problem->b) ? 8 : bsk_tile_b_box(*shape));
  const double tiles = bsk_tiles_in(work, shape->rows, width), kept = compressed ? 0.5 : 1;
  const double longest = problem->a.layout ? problem->profile.longest_row : work->k;
  const int stage_bytes = bsk_wide_stage_bytes(*shape, compressed);
  const bool waits =
      compressed || shape->cols <= 32 || bsk_promotes(problem); // for each step's wgmmas
  const int beside_stages = bsk_notes_bytes(shape->rows, width) + BSK_CSR_BARRIER_BYTES;
  for (int parts = 1; parts <= most_parts(work); parts += parts < 4 ? 1 : 2) {
    const double k_bytes = work->row_length * work->size / parts;
    if (parts > 1 &&
        (tiles * parts > 4 * work->facts->sm_count || k_bytes < 4 * shape->depth_bytes))
      break;
    for (int residents = 1, deeper = 0;
         residents <= (tiles * parts > work->facts->sm_count ? shape->residents : 1); residents++) {
      const int room = SM_SHARED_BYTES / residents - RESERVED_BYTES - beside_stages;
      const int needed =
          (int)fmin(ceil(longest * work->size / shape->depth_bytes / parts), BSK_MOST_CSR_STAGES);
      const int stages = bsk_min(room / stage_bytes, bsk_max(needed, 2));
      if (stages == deeper) continue;
      deeper = stages;
      sink->take(
          sink,
          &(bsk_matmul_config){
              .tile_rows = shape->rows,
              .tile_cols = width,
              .parts = parts,
              .warps = shape->warps_down + 2,
              .stages = bsk_min(stages, stages_in_step(work, parts, tiles * parts * stage_bytes)),
              .residents =
                  stages * stage_bytes + beside_stages <= SM_SHARED_BYTES / 2 - RESERVED_BYTES
                      ? shape->residents
                      : 1,
              .ctas = tiles * parts,
              .macs = shape->rows * (fmax(shape->cols, 48) + 2048.0 / shape->rows) * k_bytes / 2 *
                      kept * (bsk_promotes(problem) ? 2 : 1),
              .l2_bytes = (shape->rows * kept + fmin(width, work->n)) * k_bytes,
              .steps = k_bytes / shape->depth_bytes * (1 / (stages - 0.5) + (waits ? 0.3 : 0)),
              .stores = shape->rows * width});
    }
  }
}

static void offer_stream_of(const bsk_matmul_shape *shape, const bsk_matmul_work *work,
                            int32_t width, int rows, int parts, bsk_config_sink *sink) {
  const int room = BSK_CSR_SHARED_BYTES - BSK_CSR_BARRIER_BYTES -
                   rows * bsk_stream_ring_bytes(*shape) -
                   bsk_notes_bytes(rows * shape->block, width);
  const double b_waste = bsk_is_k_major(&work->problem->b) ? 1 : 1.5; // its boxes are narrow
  const double stages = ceil(2 * work->k / shape->depth_bytes / parts),
               length = work->row_length / parts;
  sink->take(sink, &(bsk_matmul_config){
                       .tile_rows = rows * shape->block,
                       .tile_cols = width,
                       .parts = parts,
                       .warps = rows + 1,
                       .stages = bsk_min(room / (shape->cols * shape->depth_bytes),
                                         (int64_t)fmin(stages, BSK_MOST_CSR_STAGES)),
                       .residents = 1,
                       .ctas = bsk_tiles_in(work, rows * shape->block, width) * parts,
                       // A warp waits for ldmatrix, which a larger block needs less often.
                       .macs = length * rows * (shape->cols + 2 * shape->block) *
                               (shape->block == 16 ? 16 : 22.4),
                       .l2_bytes = 2 * (length * rows * shape->block +
                                        fmin(width, work->n) * work->k / parts * b_waste),
                       .steps = length * (shape->cols + 64) / 2048 + stages,
                       .stores = rows * shape->block * width});
}

// For each split, the two tallest tiles that fill whole waves.
static void offer_stream(const bsk_matmul_shape *shape, const bsk_matmul_work *work,
                         bsk_config_sink *sink) {
  const int32_t width =
      even_width(shape, work, bsk_is_k_major(&work->problem->b) ? 8 : BSK_STREAM_BOX);
  const double columns = work->matrices * ceil(work->n / width),
               block_rows = ceil(work->m / shape->block);
  for (int parts = 1; parts <= bsk_min(most_parts(work), 4); parts *= 2) {
    if (parts > 1 && (columns * block_rows * parts > 6000 || work->k < shape->depth_bytes * parts))
      break;
    const double at_once = floor(work->facts->sm_count * (parts > 2 ? 0.91 : 1) / parts);
    const double least_waves = ceil(columns * ceil(block_rows / shape->warps_down) / at_once);
    for (int extra = 0, taller = 0; extra < 2; extra++) {
      const int rows =
          (int)fmin(ceil(block_rows / fmax(floor((least_waves + extra) * at_once / columns), 1)),
                    shape->warps_down);
      if (rows != taller) offer_stream_of(shape, work, width, rows, parts, sink);
      taller = rows;
    }
  }
}

const bsk_cost_model bsk_thin_costs = {
    "thin", offer_thin, {4.15, 1.34, 1.38, 4, 0.452, 0.837, 0.208, 0.308, 3.66}};
const bsk_cost_model bsk_wide_costs = {
    "wide", offer_wide, {3.16, 2.95, 0.751, 1.69, 0.161, 1.1, 0.434, 0.922, 0.942}};
const bsk_cost_model bsk_wide_compressed_costs = {
    "wide_compressed", offer_wide, {2.84, 3, 1.24, 1.89, 0.238, 0.804, 0.286, 0.383, 0.997}};
const bsk_cost_model bsk_stream16_costs = {
    "stream16", offer_stream, {2.97, 3.32, 0.998, 1.68, 0.0841, 0.961, 0.329, 0.322, 1.66}};
const bsk_cost_model bsk_stream32_costs = {
    "stream32", offer_stream, {4.25, 2.56, 0.799, 1.69, 0.0709, 1.19, 0.376, 0.261, 1.05}};
