// The tables' lifetime, and the plain list of tiles.
#include "core/arithmetic.h"
#include "matmul/tables.h"

static bsk_status index_operand(const bsk_operand *operand, bsk_block_index *index,
                                bsk_view *view) {
  if (!operand->layout) return BSK_OK;
  BSK_TRY(bsk_block_index_create(operand->layout, operand->orientation, index));
  view->starts = index->layout->starts;
  view->columns = index->layout->columns;
  view->blocks = index->blocks;
  return BSK_OK;
}

bsk_status bsk_tables_init(bsk_matmul_tables *tables, const bsk_matmul_problem *problem,
                           const bsk_device_facts *facts, const bsk_matmul_shape *shape) {
  *tables = (bsk_matmul_tables){.problem = problem,
                                .facts = facts,
                                .a = bsk_operand_view(&problem->a),
                                .out = bsk_operand_view(&problem->out),
                                .shape = shape,
                                .tile = bsk_worker_tile(shape),
                                .cluster = bsk_cluster_rows(*shape) * bsk_cluster_cols(*shape),
                                .work = BSK_LIST(bsk_costed_item),
                                .sddmm_tiles = BSK_LIST(bsk_sddmm_tile),
                                .panel_groups = BSK_LIST(bsk_panel_group),
                                .nodes = BSK_LIST(bsk_work_node),
                                .short_run_nodes = BSK_LIST(bsk_work_node)};
  if (bsk_lists_on_device(problem)) return BSK_OK;
  BSK_TRY(index_operand(&problem->a, &tables->a_index, &tables->a));
  return index_operand(&problem->out, &tables->out_index, &tables->out);
}

void bsk_tables_destroy(bsk_matmul_tables *tables) {
  bsk_block_index_destroy(&tables->a_index);
  bsk_block_index_destroy(&tables->out_index);
  free(tables->work.items);
  free(tables->sddmm_tiles.items);
  free(tables->panel_groups.items);
  free(tables->panel_steps.items);
  free(tables->nodes.items);
  free(tables->short_run_nodes.items);
}

int64_t bsk_col_tiles(const bsk_matmul_problem *problem, int32_t tile_cols, int64_t n) {
  return problem->out.layout ? 1 : bsk_ceil_div(n, tile_cols);
}

int64_t bsk_planned_slabs(const bsk_matmul_tables *tables) {
  const bsk_matmul_problem *problem = tables->problem;
  return bsk_saturating_mul(bsk_col_tiles(problem, tables->tile.cols, problem->n),
                            problem->slab_batch * problem->slab_heads);
}

int32_t bsk_concurrent_tiles(const bsk_matmul_tables *tables) {
  return bsk_max(tables->facts->sm_count * tables->shape->saturating / tables->cluster, 1);
}

// A SM does 4096 multiply-adds a clock on bytes, and takes about 40 bytes from L2.
float bsk_tile_cost(const bsk_matmul_tables *tables, double k) {
  const double rows = tables->tile.rows, cols = tables->tile.cols;
  const double bytes = k * bsk_type_size(tables->a.type);
  const double kept = bsk_is_compressed(&tables->problem->a) ? rows / 2 : rows;
  const double multiplying = kept * cols * bytes / 4096, loading = (kept + cols) * bytes / 40;
  const double storing = rows * cols / 16;
  return (float)(((multiplying > loading ? multiplying : loading) + storing) *
                 bsk_max(tables->shape->saturating, 1) / tables->cluster);
}

static void add_row_of_tiles(bsk_matmul_tables *tables, bsk_work_item item) {
  const bsk_view *a = &tables->a, *out = &tables->out;
  const int64_t row = (int64_t)item.tile_row * tables->tile.rows;
  double k = a->cols;
  if (a->is_sparse && row / a->block_height < tables->a_index.layout->block_rows) {
    const int32_t *start = bsk_view_starts(a, item.batch, item.head) + row / a->block_height;
    item.first = start[0];
    item.count = start[1] - start[0];
    k = (double)item.count * a->block_width;
  }
  if (tables->problem->b.layout) k *= bsk_stored_share(tables->problem->b.layout);
  bsk_costed_item costed = {item, bsk_tile_cost(tables, k)};
  if (!out->is_sparse) {
    bsk_list_append(&tables->work, &costed, 1);
    return;
  }
  const int32_t *start = bsk_view_starts(out, item.batch, item.head) + row / out->block_height;
  const int32_t per_block = out->block_width / tables->tile.cols;
  for (int32_t entry = start[0]; entry < start[1]; entry++)
    for (int32_t i = 0; i < per_block; i++) {
      costed.item.block = bsk_packed_block(&tables->out_index, entry);
      costed.item.tile_col = out->columns[entry] * per_block + i;
      bsk_list_append(&tables->work, &costed, 1);
    }
}

bsk_status bsk_list_tiles(bsk_matmul_tables *tables) {
  const bsk_matmul_problem *problem = tables->problem;
  const int32_t whole =
      bsk_max(tables->out.block_height, 1); // a sparse output's padding is written too
  const int64_t rows = bsk_ceil_div(bsk_round_up(problem->m, whole), tables->tile.rows);
  const int64_t patterns = problem->pattern_batch * problem->pattern_heads;
  if (bsk_saturating_mul(rows, patterns) >= INT32_MAX ||
      (tables->out.is_sparse && problem->n / tables->tile.cols >= INT32_MAX - 256))
    return BSK_UNSUPPORTED("the output is %" PRId64 " x %" PRId64 "; a table holds fewer than 2^31 "
                           "rows or columns of tiles",
                           problem->m, problem->n);
  const int64_t per_block = whole / tables->tile.rows * (whole / tables->tile.cols);
  BSK_TRY(bsk_list_reserve(
      &tables->work,
      tables->out.is_sparse
          ? bsk_saturating_mul(bsk_blocks_over(problem->out.layout, patterns), per_block)
          : rows * patterns));
  for (int32_t pattern = 0; pattern < patterns; pattern++)
    for (bsk_work_item item = bsk_item_in_pattern(problem, pattern); item.tile_row < rows;
         item.tile_row++)
      add_row_of_tiles(tables, item);
  return tables->work.status;
}
