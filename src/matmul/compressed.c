#include "matmul/compressed.h"

#include <math.h>

#include "core/arithmetic.h"

// The side of the square tile that a cluster takes when the largest one does not suit.
enum { SQUARE = 256 };

const char *bsk_compressed_refusal(const bsk_variant *variant, const bsk_matmul_problem *problem) {
  if (!bsk_is_compressed(&problem->a)) return "no input is compressed";
  if (problem->b.layout || problem->out.layout)
    return "beside a compressed input, the other input and the output must be dense";
  const bsk_tile_size tile = bsk_worker_tile(bsk_matmul_row(variant)->shape);
  const bool fp8 = bsk_is_fp8(problem->a.type);
  if (!bsk_can_promote(*bsk_matmul_row(variant)->shape) && fp8 &&
      problem->asked.precision != BSK_PRECISION_FAST_FP8)
    return "it has no registers to move fp8 sums to f32";
  if (!problem->block) return NULL;
  if (tile.rows > problem->block) return "its tile is taller than a block";
  if (variant->path == BSK_PATH_SM90 && problem->block * bsk_input_bytes(problem->a.type) <
                                            bsk_matmul_row(variant)->shape->depth_bytes)
    return "it takes i8 and fp8 only in blocks of 128 and up";
  return NULL;
}

// How much of the output the busiest cluster works on, with the part beyond its edges.
static double busiest_area(const bsk_matmul_problem *problem, const bsk_device_facts *facts,
                           int32_t rows, int32_t cols) {
  const int64_t clusters = bsk_max(facts->sm_count / 2, 1);
  return ceil(bsk_tile_count(problem, rows, cols) / (double)clusters) * rows * cols;
}

// Each path's variants come in order of falling tile size, and its last one takes what is left.
const char *bsk_compressed_drawback(const bsk_variant *variant, const void *described,
                                    const bsk_device_facts *facts) {
  const bsk_matmul_problem *problem = described;
  const bsk_matmul_shape *shape = bsk_matmul_row(variant)->shape;
  const bsk_tile_size tile = bsk_worker_tile(shape);
  if (tile.cols > 64 && problem->n <= 64) return "there are few columns";
  if (tile.rows >= 2 * bsk_max(problem->m, 64)) return "there are few rows";
  // The largest tile loads less for each product, which saves about a sixteenth of the time.
  if (tile.rows * tile.cols > SQUARE * SQUARE &&
      15 * busiest_area(problem, facts, tile.rows, tile.cols) >
          16 * busiest_area(problem, facts, SQUARE, SQUARE))
    return "its tiles fill the output or the multiprocessors badly";
  const int cluster = bsk_cluster_rows(*shape) * bsk_cluster_cols(*shape);
  if ((tile.rows > 64 || tile.cols > 64) &&
      3 * cluster * bsk_tile_count(problem, tile.rows, tile.cols) < 2 * facts->sm_count)
    return "many multiprocessors would have no tile";
  return NULL;
}
