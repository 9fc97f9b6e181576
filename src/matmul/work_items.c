// The tables' lifetime, and the plain list of tiles.
#include "core/arithmetic.h"
#include "matmul/tables.h"

static bsk_status index_operand(const bsk_operand *operand, bsk_block_index *index,
                                bsk_view *view) {
  *view = bsk_operand_view(operand);
  if (!operand->layout) return BSK_OK;
  BSK_TRY(bsk_block_index_create(operand->layout, operand->orientation, index));
  view->starts = index->layout->starts;
  view->columns = index->layout->columns;
  view->blocks = index->blocks;
  return BSK_OK;
}

bsk_status bsk_tables_init(bsk_matmul_tables *tables, const bsk_matmul_problem *problem,
                           const bsk_device_facts *facts, bsk_tile_shape tiling) {
  *tables = (bsk_matmul_tables){.problem = problem,
                                .facts = facts,
                                .tiling = tiling,
                                .cluster = 1,
                                .work = BSK_LIST(bsk_costed_item),
                                .words = BSK_LIST(int32_t),
                                .nodes = BSK_LIST(bsk_work_node)};
  BSK_TRY(index_operand(&problem->a, &tables->a_index, &tables->a));
  return index_operand(&problem->out, &tables->out_index, &tables->out);
}

void bsk_tables_destroy(bsk_matmul_tables *tables) {
  bsk_block_index_destroy(&tables->a_index);
  bsk_block_index_destroy(&tables->out_index);
  free(tables->work.items);
  free(tables->words.items);
  free(tables->nodes.items);
}

int64_t bsk_col_tiles(const bsk_matmul_problem *problem, int32_t tile_cols, int64_t n) {
  return problem->out.layout ? 1 : bsk_ceil_div(n, tile_cols);
}

int64_t bsk_planned_slabs(const bsk_matmul_tables *tables) {
  const bsk_matmul_problem *problem = tables->problem;
  return bsk_saturating_mul(bsk_col_tiles(problem, tables->tiling.cols, problem->n),
                            problem->slab_batch * problem->slab_heads);
}

int32_t bsk_concurrent_tiles(const bsk_matmul_tables *tables) {
  return bsk_max(tables->facts->sm_count * tables->tiling.residents / tables->cluster, 1);
}

// A SM does 4096 multiply-adds a clock on bytes, and takes about 40 bytes from L2.
float bsk_tile_cost(const bsk_matmul_tables *tables, double k) {
  const double rows = tables->tiling.rows, cols = tables->tiling.cols;
  const double bytes = k * bsk_type_size(tables->a.type);
  const double multiplying = rows * cols * bytes / 4096, loading = (rows + cols) * bytes / 40;
  const double storing = rows * cols / 16;
  return (float)(((multiplying > loading ? multiplying : loading) + storing) *
                 bsk_max(tables->tiling.residents, 1));
}

static void add_row_of_tiles(bsk_matmul_tables *tables, bsk_work_item item) {
  const bsk_view *a = &tables->a, *out = &tables->out;
  const int64_t row = (int64_t)item.row * tables->tiling.rows;
  double k = a->cols;
  if (a->block && row / a->block < tables->a_index.layout->block_rows) {
    const int32_t *start = bsk_view_starts(a, item.batch, item.head) + row / a->block;
    item.first = start[0];
    item.count = start[1] - start[0];
    k = (double)item.count * a->block;
  }
  if (tables->problem->b.layout) k *= bsk_layout_density(tables->problem->b.layout);
  bsk_costed_item costed = {item, bsk_tile_cost(tables, k)};
  if (!out->block) {
    bsk_list_append(&tables->work, &costed, 1);
    return;
  }
  const int32_t *start = bsk_view_starts(out, item.batch, item.head) + row / out->block;
  const int32_t per_block = out->block / tables->tiling.cols;
  for (int32_t entry = start[0]; entry < start[1]; entry++)
    for (int32_t i = 0; i < per_block; i++) {
      costed.item.block = bsk_packed_block(&tables->out_index, entry);
      costed.item.col = out->columns[entry] * per_block + i;
      bsk_list_append(&tables->work, &costed, 1);
    }
}

bsk_status bsk_list_tiles(bsk_matmul_tables *tables) {
  const bsk_matmul_problem *problem = tables->problem;
  const int32_t whole = bsk_max(tables->out.block, 1); // a sparse output's padding is written too
  const int64_t rows = bsk_ceil_div(bsk_round_up(problem->m, whole), tables->tiling.rows);
  const int64_t patterns = problem->pattern_batch * problem->pattern_heads;
  if (bsk_saturating_mul(rows, patterns) >= INT32_MAX ||
      (tables->out.block && problem->n / tables->tiling.cols >= INT32_MAX - 256))
    return BSK_UNSUPPORTED("the output is %" PRId64 " x %" PRId64 "; a table holds fewer than 2^31 "
                           "rows or columns of tiles",
                           problem->m, problem->n);
  const int64_t per_block = whole / tables->tiling.rows * (whole / tables->tiling.cols);
  BSK_TRY(bsk_list_reserve(
      &tables->work,
      tables->out.block
          ? bsk_saturating_mul(bsk_blocks_over(problem->out.layout, patterns), per_block)
          : rows * patterns));
  for (int32_t pattern = 0; pattern < patterns; pattern++)
    for (int32_t row = 0; row < rows; row++)
      add_row_of_tiles(tables, (bsk_work_item){.batch = pattern / problem->pattern_heads,
                                               .head = pattern % problem->pattern_heads,
                                               .row = row,
                                               .parts = 1});
  return tables->work.status;
}
