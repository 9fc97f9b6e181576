#include "matmul/ladder.h"

#include <math.h>

#include "matmul/csr.h"
#include "topology/topology.h"

// A rung costs planning time and tables, so it must gain this much over those that there are.
static const double WORTH_A_RUNG = 0.96;

// A panel kernel's tiles are so large that a last wave may leave half of the SMs idle. Of two
// heights of groups, one is likely to suit a run. More would take too long to plan.
enum { PANEL_HEIGHTS = 2 };

typedef struct choice {
  const bsk_matmul_variant_row *row;
  const bsk_matmul_rung *rung; // NULL if it has no tables
  bsk_matmul_config config;
  double time;
} choice;

static void consider(choice *best, const bsk_matmul_variant_row *row, const bsk_matmul_rung *rung,
                     const bsk_matmul_work *work) {
  choice other = {.row = row, .rung = rung};
  bsk_matmul_work own = *work;
  if (rung) own.problem = &rung->problem;
  other.time = bsk_time_on(row, &own, &other.config);
  if (!best->row || other.time < best->time) *best = other;
}

static double volume(const bsk_matmul_problem *problem) {
  return (double)problem->m * (double)problem->n * (double)problem->k;
}

static choice choose(const bsk_matmul_ladder *ladder, const bsk_matmul_work *work) {
  const bool top_has_tables = bsk_needs_tables(ladder->top, &ladder->problem);
  choice best = {0};
  consider(&best, ladder->top, top_has_tables ? ladder->rungs : NULL, work);
  if (ladder->chooser == BSK_CHOSEN_BY_TUNING &&
      2 * work->m * work->n * work->k > volume(&ladder->problem))
    return best;
  for (int i = !top_has_tables; i < ladder->csr_count; i++)
    if (bsk_may_suit(ladder->csr_rows[i]->shape, work))
      consider(&best, ladder->csr_rows[i], NULL, work);
  for (int i = top_has_tables; i < ladder->rung_count; i++) {
    const bsk_matmul_rung *rung = &ladder->rungs[i];
    const bsk_matmul_problem *most = &rung->problem;
    if (work->m <= (double)most->m && work->n <= (double)most->n && work->k <= (double)most->k)
      consider(&best, rung->row, rung, work);
  }
  return best;
}

// All kernels share one copy of A's CSR. The view is empty until a rung has uploaded it.
static bsk_view uploaded_csr(const bsk_matmul_ladder *ladder) {
  for (int i = 0; i < ladder->rung_count; i++)
    if (ladder->rungs[i].product.a.starts) return ladder->rungs[i].product.a;
  return (bsk_view){0};
}

static bsk_status add_rung(bsk_plan *plan, const bsk_matmul_variant_row *row,
                           const bsk_matmul_problem *problem, bsk_matmul_ladder *ladder) {
  bsk_matmul_rung *rung = &ladder->rungs[ladder->rung_count];
  BSK_TRY(bsk_plan_rung(plan, row, problem, uploaded_csr(ladder), rung));
  ladder->rung_count++;
  ladder->workspace_bytes = bsk_max(ladder->workspace_bytes, rung->workspace_bytes);
  return BSK_OK;
}

static bsk_status add_csr_kernel(bsk_plan *plan, const bsk_matmul_variant_row *row,
                                 bsk_matmul_ladder *ladder) {
  if (ladder->csr_count == BSK_MOST_CSR_KERNELS)
    return BSK_UNSUPPORTED("%s is one kernel more than a plan holds", row->variant.name);
  ladder->csr_rows[ladder->csr_count++] = row;
  return bsk_plan_prepare(plan, row->kernel);
}

static bsk_status describe_for_csr(bsk_plan *plan, bsk_matmul_ladder *ladder) {
  const bsk_matmul_problem *problem = &ladder->problem;
  bsk_product *product = &ladder->csr_product;
  *product = (bsk_product){.a = uploaded_csr(ladder),
                           .b = bsk_operand_view(&problem->b),
                           .out = bsk_operand_view(&problem->out),
                           .a_is_k_major = bsk_is_k_major(&problem->a),
                           .b_is_k_major = bsk_is_k_major(&problem->b),
                           .out_is_row_major = problem->out.orientation == BSK_AS_STORED,
                           .precision = problem->asked.precision};
  return product->a.starts ? BSK_OK : bsk_plan_view(plan, &problem->a, &product->a);
}

// The extent that counts tokens, and so the one that runs are likely to shorten. NULL if none.
static int64_t *free_extent(bsk_matmul_problem *problem) {
  const bool a_is_dense = problem->a.format == BSK_FORMAT_DENSE;
  if (problem->b.layout || (problem->out.layout && !a_is_dense)) return NULL;
  return problem->out.layout ? &problem->k : a_is_dense ? &problem->m : &problem->n;
}

static bsk_matmul_work work_at_most(const bsk_plan *plan, const bsk_matmul_problem *problem) {
  return bsk_matmul_work_at(problem, &plan->context->facts, problem->m, problem->n, problem->k);
}

static bool is_panel(const bsk_matmul_variant_row *row) {
  return row->family->list_work == bsk_list_panel_steps;
}

// Adds the height of groups that gains most over all shorter runs, if one gains enough.
static bsk_status add_panel_height(bsk_plan *plan, const bsk_matmul_variant_row *row,
                                   bsk_matmul_ladder *ladder) {
  enum { SAMPLES = 16 }; // of the columns, over four octaves
  const bsk_device_facts *facts = &plan->context->facts;
  bsk_matmul_problem other = ladder->problem, best = other;
  bsk_matmul_work works[SAMPLES];
  double times[SAMPLES], least = pow(WORTH_A_RUNG, SAMPLES / 4.0);
  for (int i = 0; i < SAMPLES; i++) {
    works[i] = bsk_matmul_work_at(&other, facts, other.m,
                                  llround((double)other.n * exp2(-0.26 * i)), other.k);
    times[i] = choose(ladder, &works[i]).time;
  }
  for (other.group_rows = row->shape->rows; other.group_rows > 0;
       other.group_rows -= bsk_height_step(row->shape)) {
    double product = 1;
    for (int i = 0; i < SAMPLES; i++) {
      choice lower = {0};
      consider(&lower, row, NULL, &works[i]);
      product *= fmin(lower.time / times[i], 1);
    }
    if (product < least) least = product, best = other;
  }
  return best.group_rows ? add_rung(plan, row, &best, ladder) : BSK_OK;
}

// Halves that extent again and again, and adds the kernels with tables that win on the way.
static bsk_status add_lower_rungs(bsk_plan *plan, const bsk_matmul_variant_row *const *rows,
                                  int count, bsk_matmul_ladder *ladder) {
  bsk_matmul_problem above = ladder->problem, lower = above;
  int64_t *extent = free_extent(&lower);
  for (; extent && *extent > 1 && ladder->rung_count < BSK_MOST_RUNGS; above = lower) {
    *extent /= 2;
    const bsk_matmul_work work = work_at_most(plan, &lower);
    const choice present = choose(ladder, &work);
    choice best = {0};
    for (int i = 0; i < count; i++) consider(&best, rows[i], NULL, &work);
    if (!best.row || best.time >= WORTH_A_RUNG * present.time) continue;
    // Another kernel may be the faster from the step above on. The same one differs only by having
    // its tables made for these extents.
    BSK_TRY(add_rung(plan, best.row, best.row == present.row ? &lower : &above, ladder));
  }
  return BSK_OK;
}

static bsk_status add_top(bsk_plan *plan, bsk_matmul_ladder *ladder) {
  if (!bsk_needs_tables(ladder->top, &ladder->problem))
    return add_csr_kernel(plan, ladder->top, ladder);
  const bsk_matmul_work work = work_at_most(plan, &ladder->problem);
  choice top = {0};
  consider(&top, ladder->top, NULL, &work);
  bsk_matmul_problem problem = ladder->problem;
  if (is_panel(top.row)) problem.group_rows = top.config.tile_rows;
  return add_rung(plan, ladder->top, &problem, ladder);
}

bsk_status bsk_build_ladder(bsk_plan *plan, const bsk_matmul_problem *problem,
                            const bsk_matmul_variant_row *top, bsk_chooser chooser,
                            bsk_matmul_ladder *ladder) {
  const bsk_matmul_variant_row *with_tables[bsk_matmul_variants.count], *panel = NULL;
  int count = 0;
  *ladder = (bsk_matmul_ladder){.problem = *problem, .top = top, .chooser = chooser};
  BSK_TRY(add_top(plan, ladder));
  for (int i = 0; chooser != BSK_CHOSEN_BY_CALLER && i < bsk_matmul_variants.count; i++) {
    const bsk_matmul_variant_row *row = bsk_matmul_row(bsk_matmul_variants.variants[i]);
    if (!bsk_is_candidate(row, problem, &plan->context->facts)) continue;
    if (is_panel(row))
      panel = is_panel(top) ? top : row;
    else if (bsk_needs_tables(row, problem))
      with_tables[count++] = row;
    else if (row != top)
      BSK_TRY(add_csr_kernel(plan, row, ladder));
  }
  for (int i = is_panel(top); panel && i < PANEL_HEIGHTS; i++)
    BSK_TRY(add_panel_height(plan, panel, ladder));
  BSK_TRY(add_lower_rungs(plan, with_tables, count, ladder));
  return ladder->csr_count ? describe_for_csr(plan, ladder) : BSK_OK;
}

static bsk_matmul_work work_of(const bsk_context *context, const bsk_matmul_ladder *ladder,
                               const bsk_matmul_run *run) {
  bsk_matmul_work work =
      bsk_matmul_work_at(&ladder->problem, &context->facts, run->m, run->n, run->k);
  work.has_workspace = run->workspace || !ladder->workspace_bytes;
  return work;
}

const bsk_variant *bsk_variant_for(const bsk_context *context, const bsk_matmul_ladder *ladder,
                                   const bsk_matmul_run *run, double *microseconds) {
  const bsk_matmul_work work = work_of(context, ladder, run);
  const choice best = choose(ladder, &work);
  *microseconds = best.time;
  return &best.row->variant;
}

bsk_status bsk_run_ladder(const bsk_context *context, const bsk_matmul_ladder *ladder,
                          const bsk_matmul_run *run, bsk_stream stream) {
  const bsk_matmul_work work = work_of(context, ladder, run);
  const choice best = choose(ladder, &work);
  bsk_product product = best.rung ? best.rung->product : ladder->csr_product;
  product.a.rows = product.out.rows = run->m;
  product.b.rows = product.out.cols = run->n;
  product.a.cols = product.b.cols = run->k;
  product.a_data = run->a;
  product.b_data = run->b;
  product.epilogue = run->epilogue;
  bsk_view_topology(&product.a, &ladder->problem.a, run->a_topology);
  bsk_view_topology(&product.b, &ladder->problem.b, run->b_topology);
  bsk_view_topology(&product.out, &ladder->problem.out, run->out_topology);
  bsk_log(&context->logger, BSK_LOG_DEBUG,
          "matmul runs %" PRId64 " x %" PRId64 " x %" PRId64 " on %s", run->m, run->n, run->k,
          best.row->variant.name);
  if (!best.row->family->reads_csr) return bsk_run_rung(best.rung, product, run->workspace, stream);
  if (best.rung) BSK_TRY(bsk_list_on_device(best.rung, &product, run->workspace, stream));
  return bsk_launch_on_csr(best.row, &work, &best.config, context->gpu, &product, stream);
}
