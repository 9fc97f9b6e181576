#include "matmul/cost.h"

#include <math.h>

#include "host_device/matmul_sm90.h"
#include "layout/layout.h"

// What an SM takes from L2 in a clock: when all ask at once, and alone.
enum { SHARED_BYTES_PER_CLOCK = 21, OWN_BYTES_PER_CLOCK = 56 };

// Counts the blocks of each row as the operation sees it, and the pairs of a group of `height` rows
// and a column that hold one. `marks` is zeroed, with room for the stored columns.
static void measure_layout(const bsk_operand *operand, int32_t height, int32_t *marks,
                           int64_t *longest, int64_t *pairs) {
  const bsk_layout *layout = operand->layout;
  const bool transposed = operand->orientation == BSK_TRANSPOSED;
  const int32_t *columns = layout->columns;
  for (int32_t row = 0, group = 0; row < bsk_stacked_rows(layout); row++) {
    const int32_t first = layout->starts[row], end = layout->starts[row + 1];
    group += row % layout->block_rows % height == 0;
    if (!transposed) *longest = bsk_max(*longest, end - first);
    for (int32_t i = first, next_group = 0; transposed && i < end; i++) {
      *longest = bsk_max(*longest, ++marks[columns[i]]);
      if (columns[i] >= next_group) ++*pairs, next_group = (columns[i] / height + 1) * height;
    }
    for (int32_t i = first; !transposed && i < end; i++) {
      *pairs += marks[columns[i]] != group;
      marks[columns[i]] = group;
    }
  }
  if (transposed) *longest = bsk_ceil_div(*longest, bsk_max(layout->patterns, 1)); // as if alike
}

// As if the capacity were filled at random.
static bsk_layout_profile expect_profile(const bsk_operand *operand, int32_t height) {
  const bsk_layout *layout = operand->layout;
  const double side = layout->grid.block, share = bsk_stored_share(layout);
  const double columns = ceil((double)bsk_cols(operand) / side), mean = share * columns;
  const double most = operand->orientation == BSK_TRANSPOSED ? columns : layout->row_capacity;
  return (bsk_layout_profile){mean * side, fmin(mean + 2.5 * sqrt(mean), most) * side,
                              columns * (1 - pow(1 - share, height)) * side};
}

bsk_status bsk_profile_problem(bsk_matmul_problem *problem) {
  const bsk_operand *operand = problem->a.layout ? &problem->a : &problem->out;
  const bsk_layout *layout = operand->layout;
  if (!layout || layout->blocks == 0) return BSK_OK;
  const int32_t side = layout->grid.block,
                together = problem->a.layout ? BSK_PANEL_ROWS : BSK_SDDMM_ROWS;
  const int32_t height = bsk_max(together / side, 1);
  if (layout->is_dynamic) {
    problem->profile = expect_profile(operand, height);
    return BSK_OK;
  }
  const int64_t rows = bsk_ceil_div(problem->m, side);
  int64_t longest = 0, pairs = 0;
  int32_t *marks = BSK_NEW(int32_t, layout->block_cols);
  if (!marks) return BSK_ERROR_OUT_OF_MEMORY;
  measure_layout(operand, height, marks, &longest, &pairs);
  free(marks);
  problem->profile = (bsk_layout_profile){
      .row_length = (double)layout->blocks * side / (double)(rows * layout->patterns),
      .longest_row = (double)(longest * side),
      .shared_length =
          (double)(pairs * side) / (double)(bsk_ceil_div(rows, height) * layout->patterns)};
  return BSK_OK;
}

// The bytes of an operand, of which a run uses rows x cols.
static double bytes_of(const bsk_operand *operand, double rows, double cols) {
  const double stored = operand->layout ? bsk_stored_share(operand->layout) : 1;
  return rows * cols * stored * (double)(operand->batch * operand->heads) *
         (double)bsk_type_size(operand->type) * (bsk_is_compressed(operand) ? 0.5625 : 1);
}

bsk_matmul_work bsk_matmul_work_at(const bsk_matmul_problem *problem, const bsk_device_facts *facts,
                                   int64_t m, int64_t n, int64_t k) {
  bsk_matmul_work work = {problem,
                          facts,
                          fmax((double)m, 1),
                          fmax((double)n, 1),
                          fmax((double)k, 1),
                          .matrices = fmax((double)(problem->out.batch * problem->out.heads), 1),
                          .size = (double)bsk_type_size(problem->a.type),
                          .has_workspace = true};
  work.row_length = fmax(problem->a.layout ? problem->profile.row_length : work.k, 1);
  if (problem->b.layout) work.row_length *= bsk_stored_share(problem->b.layout);
  work.a_bytes = bytes_of(&problem->a, work.m, work.k);
  work.b_bytes = bytes_of(&problem->b, work.n, work.k);
  work.out_bytes = bytes_of(&problem->out, work.m, work.n);
  return work;
}

double bsk_tiles_in(const bsk_matmul_work *work, int32_t rows, int32_t cols) {
  const bsk_matmul_problem *problem = work->problem;
  const double all = work->matrices * ceil(work->m / rows) * ceil(work->n / cols);
  if (!problem->out.layout) return all;
  const double blocks =
      fmax((double)rows / problem->block, 1) * fmax((double)cols / problem->block, 1);
  return fmax(ceil(all * (1 - pow(1 - bsk_stored_share(problem->out.layout), blocks))), 1);
}

// An input is read again for each part of the other that fills L2's share. Sparse outputs have no
// such order, so each wave reads what it needs of B.
static double dram_bytes(const bsk_matmul_work *work, const bsk_matmul_config *config,
                         double waves) {
  const double room = work->facts->l2_bytes / 4.0 * work->matrices;
  const double a = work->a_bytes, b = work->b_bytes, once = a + b + work->out_bytes / 2;
  if (!work->problem->out.layout) return once + (a > room ? a * floor(b / room) : 0);
  if (b < 2 * room) return once;
  const double at_once = config->ctas / waves * config->tile_cols / work->n / config->parts;
  return once + b * fmax(waves / work->matrices - 1, 0) * (1 - exp(-at_once));
}

void bsk_cost_terms(const bsk_matmul_work *work, const bsk_matmul_config *config,
                    double terms[BSK_COST_TERMS]) {
  const bsk_device_facts *facts = work->facts;
  const bsk_matmul_problem *problem = work->problem;
  // Clusters of more than two leave some SMs of each GPC idle.
  const int32_t cluster = config->longest_first ? 1 : config->parts;
  const double sm_count = floor(facts->sm_count * (cluster <= 2 ? 1 : cluster == 4 ? 0.91 : 0.84));
  const double per_sm = ceil(config->ctas / sm_count), waves = ceil(per_sm / config->residents);
  const double longest = problem->a.layout && problem->profile.row_length > 0
                             ? problem->profile.longest_row / problem->profile.row_length
                             : 1;
  const double tail =
      config->longest_first ? fmax(longest / config->parts - per_sm, 0) : longest - 1;
  const double stores = per_sm * config->stores / (5 * facts->clocks_per_us);
  terms[BSK_COST_LAUNCH] = 1;
  terms[BSK_COST_WAVES] = waves;
  terms[BSK_COST_STORES] = stores;
  terms[BSK_COST_JOINING] = config->parts > 1 ? waves + stores : 0;
  terms[BSK_COST_STEPS] = (waves + tail) * config->steps;
  terms[BSK_COST_DRAM] = dram_bytes(work, config, waves) / facts->dram_bytes_per_us;
  terms[BSK_COST_L2] = config->ctas * config->l2_bytes /
                       (SHARED_BYTES_PER_CLOCK * facts->sm_count * facts->clocks_per_us);
  terms[BSK_COST_INTAKE] =
      (per_sm + tail) * config->l2_bytes / (OWN_BYTES_PER_CLOCK * facts->clocks_per_us);
  terms[BSK_COST_MATH] =
      (per_sm + tail) * config->macs / (facts->macs_per_clock * facts->clocks_per_us);
}

double bsk_weigh_terms(const bsk_cost_model *model, const double terms[BSK_COST_TERMS]) {
  double serial = 0, overlapping = 0;
  for (int i = 0; i < BSK_COST_TERMS; i++) {
    const double term = model->weights[i] * terms[i];
    if (i < BSK_COST_DRAM)
      serial += term;
    else
      overlapping += term * term * term * term;
  }
  return serial + sqrt(sqrt(overlapping));
}

typedef struct contest {
  bsk_config_sink sink;
  const bsk_cost_model *model;
  const bsk_matmul_work *work;
  bsk_matmul_config *best;
  double least;
} contest;

static void keep_if_faster(bsk_config_sink *sink, const bsk_matmul_config *config) {
  contest *it = (contest *)sink;
  double terms[BSK_COST_TERMS];
  bsk_cost_terms(it->work, config, terms);
  const double time = bsk_weigh_terms(it->model, terms);
  if (time < it->least || it->least < 0) it->least = time, *it->best = *config;
}

double bsk_best_config(const bsk_cost_model *model, const bsk_matmul_shape *shape,
                       const bsk_matmul_work *work, bsk_matmul_config *config) {
  contest it = {{keep_if_faster}, model, work, config, -1};
  model->offer(shape, work, &it.sink);
  return it.least;
}
