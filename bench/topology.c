#include "topology.h"

#include "vendor.h"

bool bench_plan_topology(bench *on, bsk_block_grid grid, const bsk_capacity *capacity,
                         bsk_topology_params params, bench_topology *topology) {
  BENCH_TRY(bsk_layout_dynamic(grid, capacity, &topology->layout));
  bench_own_layout(on, topology->layout);
  params.layout = topology->layout;
  BENCH_TRY(bsk_topology_plan(on->context, &params, &topology->plan));
  bench_own_plan(on, topology->plan);
  if (!bench_alloc(on, bsk_topology_bytes(topology->layout), &topology->data)) return false;
  topology->args = *BSK_TOPOLOGY_ARGS(.out = topology->data,
                                      .workspace_bytes = bsk_plan_workspace_bytes(topology->plan));
  return bench_alloc(on, topology->args.workspace_bytes, &topology->args.workspace);
}

// Fills a list with `count` columns in a random order, and then with -1.
static void shuffle_into(int32_t *list, int64_t length, const int32_t *columns, int64_t count) {
  for (int64_t i = 0; i < length; i++) list[i] = -1;
  for (int64_t i = 0; i < count; i++) {
    const int64_t place = random_below(i + 1);
    list[i] = list[place];
    list[place] = columns[i];
  }
}

bool bench_list_topology(bench *on, const bsk_layout *layout, bsk_traversal traversal,
                         bench_topology *topology) {
  const bsk_block_grid grid = bsk_layout_grid(layout);
  const int64_t rows = grid.batch * grid.heads * bsk_layout_block_rows(layout);
  int32_t *starts = bench_host_array(on, rows + 1, sizeof *starts);
  int32_t *columns = bench_host_array(on, bsk_layout_blocks(layout), sizeof *columns);
  BENCH_TRY(bsk_layout_to_bsr(layout, BSK_I32, 0, starts, columns));
  const int64_t block_rows = bsk_layout_block_rows(layout);
  int64_t longest = 1, fullest = 1;
  for (int64_t row = 0; row < rows; row += block_rows)
    if (starts[row + block_rows] - starts[row] > fullest)
      fullest = starts[row + block_rows] - starts[row];
  for (int64_t row = 0; row < rows; row++)
    if (starts[row + 1] - starts[row] > longest) longest = starts[row + 1] - starts[row];
  int32_t *lists = bench_host_array(on, rows * longest, sizeof *lists);
  for (int64_t row = 0; row < rows; row++)
    shuffle_into(lists + row * longest, longest, columns + starts[row],
                 starts[row + 1] - starts[row]);

  const bsk_operand in =
      bsk_batched(bsk_dense(block_rows, longest, BSK_I32), grid.batch, grid.heads);
  void *on_device;
  if (!bench_plan_topology(
          on, grid,
          BSK_CAPACITY(.row_blocks = longest, .pattern_blocks = fullest, .traversal = traversal),
          *BSK_TOPOLOGY(.source = BSK_FROM_COLUMNS, .in = in), topology) ||
      !bench_alloc(on, bsk_operand_bytes(in), &on_device))
    return false;
  BENCH_TRY(bsk_copy(on->context, on_device, lists, bsk_operand_bytes(in), NULL));
  topology->args.in = on_device;
  return true;
}

bool bench_build_topology(const bench_topology *topology, bsk_stream stream) {
  BENCH_TRY(bsk_topology(topology->plan, &topology->args, stream));
  return true;
}

typedef struct step {
  bool (*queue)(const void *closure, bsk_stream stream);
  const void *closure;
} step;

static bool call_step(const void *closure) {
  const step *it = closure;
  return it->queue(it->closure, NULL);
}

bool bench_time_step(bench *on, bool (*queue)(const void *closure, bsk_stream stream),
                     const void *closure, timing *median) {
  if (on->on_gpu) return time_graph(on, queue, closure, median);
  return bench_time(on, call_step, &(step){queue, closure}, median);
}
