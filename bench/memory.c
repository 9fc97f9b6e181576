// The memory-bound cases: `batch` sparse matrices of m x k, each with a pattern of its own.
#include "memory.h"

#include <math.h>

enum { CHECKED_ROWS = 24 };

static bool call(const void *closure) {
  const memory_job *work = closure;
  const bsk_plan *plan = work->plan;
  const void *in = work->in.data, *second = work->second.data;
  void *out = work->out.data, *workspace = work->workspace;
  const size_t bytes = bsk_plan_workspace_bytes(plan);
  switch (work->mode) {
  case SOFTMAX: BENCH_TRY(bsk_softmax(plan, BSK_SOFTMAX_ARGS(.x = in, .y = out), NULL)); break;
  case SOFTMAX_BACKWARD:
    BENCH_TRY(bsk_softmax_backward(
        plan, BSK_SOFTMAX_BACKWARD_ARGS(.y = in, .dy = second, .dx = out), NULL));
    break;
  case ROW_SUM:
  case ROW_MAX:
  case COL_SUM:
    BENCH_TRY(bsk_reduce(
        plan,
        BSK_REDUCE_ARGS(.in = in, .out = out, .workspace = workspace, .workspace_bytes = bytes),
        NULL));
    break;
  case ROW_ADD:
    BENCH_TRY(bsk_elementwise(plan, BSK_ELEMENTWISE_ARGS(.a = in, .b = second, .out = out), NULL));
    break;
  case GATHER:
    BENCH_TRY(bsk_gather(plan, BSK_GATHER_ARGS(.in = in, .index = second, .out = out), NULL));
    break;
  case SCATTER_SUM:
    BENCH_TRY(bsk_scatter(plan,
                          BSK_SCATTER_ARGS(.in = in, .index = second, .out = out,
                                           .workspace = workspace, .workspace_bytes = bytes),
                          NULL));
    break;
  default: BENCH_TRY(bsk_move(plan, BSK_MOVE_ARGS(.in = in, .out = out), NULL));
  }
  return true;
}

static bsk_status make_plan(bsk_context *context, memory_job *work) {
  const bsk_operand in = work->in.operand, second = work->second.operand, out = work->out.operand;
  bsk_plan **plan = &work->plan;
  switch (work->mode) {
  case SOFTMAX:
  case SOFTMAX_BACKWARD: return bsk_softmax_plan(context, BSK_SOFTMAX(.x = in, .y = out), plan);
  case ROW_SUM:
  case COL_SUM:
    return bsk_reduce_plan(context,
                           BSK_REDUCE(.in = in, .out = out, .reduction = BSK_REDUCTION_SUM), plan);
  case ROW_MAX:
    return bsk_reduce_plan(context,
                           BSK_REDUCE(.in = in, .out = out, .reduction = BSK_REDUCTION_MAX), plan);
  case ROW_ADD:
    return bsk_elementwise_plan(context, BSK_ELEMENTWISE(.a = in, .b = second, .out = out), plan);
  case GATHER:
    return bsk_gather_plan(context, BSK_GATHER(.in = in, .index = second, .out = out), plan);
  case SCATTER_SUM:
    return bsk_scatter_plan(
        context, BSK_SCATTER(.in = in, .index = second, .out = out, .reduction = BSK_REDUCTION_SUM),
        plan);
  default: return bsk_move_plan(context, BSK_MOVE(.in = in, .out = out), plan);
  }
}

// Each index is a random stored place of its own row.
static bool random_indices(bench *on, const bsk_layout *layout, memory_job *work) {
  const bsk_block_grid grid = bsk_layout_grid(layout);
  const int64_t rows = grid.batch * bsk_layout_block_rows(layout), area = grid.block * grid.block;
  int32_t *starts = bench_host_array(on, rows + 1, sizeof *starts);
  int32_t *columns = bench_host_array(on, bsk_layout_blocks(layout), sizeof *columns);
  BENCH_TRY(bsk_layout_to_bsr(layout, BSK_I32, 0, starts, columns));
  int32_t *index = work->indices = bench_host_array(on, starts[rows] * area, sizeof *index);
  for (int64_t row = 0; row < rows; row++) {
    const int64_t blocks = starts[row + 1] - starts[row];
    for (const int32_t *end = work->indices + starts[row + 1] * area; index < end;) {
      const uint64_t random = random_below(INT64_C(1) << 40);
      *index = columns[starts[row] + ((random >> 8) * blocks >> 32)] * grid.block +
               (random & (grid.block - 1));
      index += *index < grid.cols;
    }
  }
  const size_t bytes = bsk_operand_bytes(work->second.operand);
  if (!bench_alloc(on, bytes, &work->second.data)) return false;
  BENCH_TRY(bsk_copy(on->context, work->second.data, work->indices, bytes, NULL));
  return true;
}

static bool make_operands(bench *on, const bench_case *problem, const bsk_layout *layout,
                          memory_job *work) {
  const bsk_type type = problem->type;
  const bsk_operand dense = bsk_batched(bsk_dense(problem->m, problem->k, type), problem->batch, 1);
  const bsk_operand sparse = layout ? bsk_sparse(layout, type) : dense;
  bsk_operand in = sparse, out = sparse;
  if (work->mode == TRANSPOSE || work->mode == COL_SUM) in = bsk_transposed(sparse);
  const bsk_operand vector = bsk_batched(bsk_dense(seen_rows(&in), 1, BSK_F32), problem->batch, 1);
  bsk_layout *mirrored;
  switch (work->mode) {
  case SOFTMAX: break;
  case SOFTMAX_BACKWARD:
  case ROW_ADD:
    if (!random_matrix(on, work->mode == ROW_ADD ? vector : sparse, &work->second)) return false;
    break;
  case ROW_SUM:
  case ROW_MAX:
  case COL_SUM: out = vector; break;
  case TRANSPOSE:
    out = bsk_batched(bsk_dense(problem->k, problem->m, type), problem->batch, 1);
    if (!layout) break;
    BENCH_TRY(bsk_layout_transpose(layout, &mirrored));
    bench_own_layout(on, mirrored);
    out = bsk_sparse(mirrored, type);
    break;
  case PACK: in = dense; break;
  case UNPACK: out = dense; break;
  case UNPAD:
    in.row_stride = (in.cols + 15) / 16 * 16;
    in = bsk_batched(in, problem->batch, 1);
    break;
  case CONVERT: out.type = type == BSK_F32 ? BSK_BF16 : BSK_F32; break;
  case GATHER:
  case SCATTER_SUM:
    work->second.operand = bsk_sparse(layout, BSK_I32);
    if (!random_indices(on, layout, work)) return false;
  }
  return random_matrix(on, in, &work->in) && poisoned_matrix(on, out, &work->out);
}

// A result, and the sum of the absolute terms behind it.
typedef struct expectation {
  double value, magnitude;
} expectation;

static expectation expected(const memory_job *work, int64_t which, int64_t row, int64_t col) {
  const bsk_operand *in = &work->in.operand;
  const double own = random_element(&work->in, which, row, col);
  double sum = 0, magnitude = 0, peak = -INFINITY;
  for (int64_t other = 0; other < seen_cols(in); other++) {
    const int64_t at = element_offset(in, which, row, other);
    if (at < 0) continue;
    double term = random_element(&work->in, which, row, other);
    peak = fmax(peak, term);
    if (work->mode == SOFTMAX) term = exp(term);
    if (work->mode == SOFTMAX_BACKWARD) term *= random_element(&work->second, which, row, other);
    if (work->mode == SCATTER_SUM && work->indices[at] != col) continue;
    sum += term;
    magnitude += fabs(term);
  }
  switch (work->mode) {
  case SOFTMAX: return (expectation){exp(own) / sum, exp(own) / sum};
  case SOFTMAX_BACKWARD:
    return (expectation){own * (random_element(&work->second, which, row, col) - sum),
                         fabs(own) * magnitude};
  case ROW_SUM:
  case COL_SUM:
  case SCATTER_SUM: return (expectation){sum, magnitude};
  case ROW_MAX: return (expectation){peak, 0};
  case ROW_ADD: return (expectation){own + random_element(&work->second, which, row, 0), fabs(own)};
  case GATHER:
    return (expectation){
        random_element(&work->in, which, row, work->indices[element_offset(in, which, row, col)]),
        0};
  default: return (expectation){own, 0};
  }
}

// Compares a few stored elements of each of some rows, the very last among them.
bool check_memory_job(bench *on, const memory_job *work, bool *correct) {
  const bsk_operand *out = &work->out.operand;
  *correct = true;
  for (int i = 0; i < CHECKED_ROWS; i++) {
    const int64_t which = i ? random_below(out->batch) : out->batch - 1;
    const int64_t row = i ? random_below(out->rows) : out->rows - 1;
    for (int tries = 0, checked = 0; tries < 1000 && checked < 4; tries++) {
      const int64_t col = random_below(out->cols), at = element_offset(out, which, row, col);
      if (at < 0) continue;
      double actual;
      if (!read_element(on, &work->out, at, &actual)) return false;
      const expectation wanted = expected(work, which, row, col);
      const double subnormal = out->type == BSK_F16 ? 0x1p-25 : 0;
      const double bound =
          unit_roundoff(out->type) * fabs(wanted.value) + 0x1p-19 * wanted.magnitude + subnormal;
      *correct &= actual == wanted.value || fabs(actual - wanted.value) <= bound;
      checked++;
    }
  }
  return true;
}

bool make_memory_job(bench *on, const bench_case *problem, memory_job *work, bench_result *result) {
  if (on->variant)
    return bench_fail("%s has one kernel for each problem; none can be forced", problem->name);
  const bsk_block_grid grid =
      bsk_grid_batched(bsk_grid(problem->m, problem->k, problem->block), problem->batch, 1);
  bsk_layout *layout = NULL;
  if (problem->block) {
    BENCH_TRY(bsk_layout_random(grid, problem->density, 1, &layout));
    bench_own_layout(on, layout);
    if (!bench_save_pattern(on, problem->name, layout)) return false;
  }
  *work = (memory_job){.mode = problem->mode};
  if (!make_operands(on, problem, layout, work)) return false;
  result->rows = problem->m;
  result->cols = problem->k;
  result->blocks = bsk_layout_blocks(layout);
  // Packing need read no more than it writes.
  result->bytes =
      (double)bsk_operand_bytes(work->mode == PACK ? work->out.operand : work->in.operand) +
      (double)bsk_operand_bytes(work->out.operand) +
      (work->second.data ? (double)bsk_operand_bytes(work->second.operand) : 0);
  return true;
}

bool run_memory_case(bench *on, const bench_case *problem, bench_result *result) {
  memory_job work;
  if (!make_memory_job(on, problem, &work, result)) return false;
  const double start = now_ms();
  BENCH_TRY(make_plan(on->context, &work));
  result->plan_ms = now_ms() - start;
  bench_own_plan(on, work.plan);
  result->variant = bsk_plan_variant(work.plan);
  return bench_alloc(on, bsk_plan_workspace_bytes(work.plan), &work.workspace) && call(&work) &&
         check_memory_job(on, &work, &result->correct) &&
         (!result->correct || bench_time(on, call, &work, &result->run));
}

void shrink_memory_case(bench_case *problem) {
  problem->batch = 2;
  problem->m = problem->k = 1024;
}

#define CASES(text, which, element)                                                                \
  MEMORY_CASE(text, run_memory_case, which, element, 64),                                          \
      MEMORY_CASE(text, run_memory_case, which, element, 16)

static const bench_case cases[] = {
    CASES("softmax-bf16", SOFTMAX, BSK_BF16),
    CASES("softmax-f32", SOFTMAX, BSK_F32),
    CASES("softmax-bwd-f32", SOFTMAX_BACKWARD, BSK_F32),
    CASES("row-sum-bf16", ROW_SUM, BSK_BF16),
    CASES("row-max-bf16", ROW_MAX, BSK_BF16),
    CASES("col-sum-bf16", COL_SUM, BSK_BF16),
    CASES("row-add-bf16", ROW_ADD, BSK_BF16),
    CASES("transpose-bf16", TRANSPOSE, BSK_BF16),
    CASES("pack-bf16", PACK, BSK_BF16),
    CASES("unpack-bf16", UNPACK, BSK_BF16),
    CASES("convert-f32", CONVERT, BSK_F32),
    CASES("gather-bf16", GATHER, BSK_BF16),
    CASES("scatter-sum-bf16", SCATTER_SUM, BSK_BF16),
};

const bench_family memory_family = {cases, COUNT_OF(cases), shrink_memory_case};
