// The cases of memory-bound operations on patterns that are built on the device. Each is its
// namesake, after the launches that build its topologies from shuffled lists.
#include "memory.h"
#include "topology.h"

typedef struct step {
  memory_job job;
  bench_topology topology;
  bsk_plan *transposition; // of the topology
  void *transposed;
} step;

static bool queue(const void *closure, bsk_stream stream) {
  const step *it = closure;
  const memory_job *job = &it->job;
  const void *topology = it->topology.data;
  if (!bench_build_topology(&it->topology, stream)) return false;
  if (job->mode == SOFTMAX) {
    BENCH_TRY(bsk_softmax(
        job->plan, BSK_SOFTMAX_ARGS(.x = job->in.data, .y = job->out.data, .topology = topology),
        stream));
    return true;
  }
  BENCH_TRY(bsk_transpose_topology(it->transposition, topology, it->transposed, stream));
  BENCH_TRY(bsk_move(job->plan,
                     BSK_MOVE_ARGS(.in = job->in.data, .out = job->out.data,
                                   .in_topology = topology, .out_topology = it->transposed),
                     stream));
  return true;
}

static bool plan_transposition(bench *on, step *it, bsk_operand in) {
  const bsk_block_grid grid = bsk_layout_grid(it->job.out.operand.layout);
  bsk_layout *layout;
  BENCH_TRY(
      bsk_layout_dynamic(grid,
                         BSK_CAPACITY(.pattern_blocks = bsk_layout_capacity(in.layout) / grid.batch,
                                      .traversal = BSK_ROWS_ONLY),
                         &layout));
  bench_own_layout(on, layout);
  BENCH_TRY(bsk_transpose_topology_plan(on->context, in.layout, layout, &it->transposition));
  bench_own_plan(on, it->transposition);
  BENCH_TRY(bsk_move_plan(on->context,
                          BSK_MOVE(.in = bsk_transposed(in), .out = bsk_sparse(layout, in.type)),
                          &it->job.plan));
  return bench_alloc(on, bsk_topology_bytes(layout), &it->transposed);
}

// A random layout's rows are equally long, so its values fill the capacity.
static bool run(bench *on, const bench_case *problem, bench_result *result) {
  step it = {0};
  const bool transposes = problem->mode == TRANSPOSE;
  if (!make_memory_job(on, problem, &it.job, result) ||
      !bench_list_topology(on, it.job.in.operand.layout,
                           transposes ? BSK_ROWS_AND_COLUMNS : BSK_ROWS_ONLY, &it.topology))
    return false;
  const bsk_operand in = bsk_sparse(it.topology.layout, problem->type);
  const double start = now_ms();
  if (!transposes)
    BENCH_TRY(bsk_softmax_plan(on->context, BSK_SOFTMAX(.x = in, .y = in), &it.job.plan));
  else if (!plan_transposition(on, &it, in))
    return false;
  result->plan_ms = now_ms() - start;
  bench_own_plan(on, it.job.plan);
  result->variant = bsk_plan_variant(it.job.plan);
  return queue(&it, NULL) && check_memory_job(on, &it.job, &result->correct) &&
         (!result->correct || bench_time_step(on, queue, &it, &result->run));
}

static const bench_case cases[] = {
    MEMORY_CASE("dyn-softmax-bf16", run, SOFTMAX, BSK_BF16, 64),
    MEMORY_CASE("dyn-transpose-bf16", run, TRANSPOSE, BSK_BF16, 64),
};

const bench_family dynamic_memory_family = {cases, COUNT_OF(cases), shrink_memory_case};
