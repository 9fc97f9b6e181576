// Balancing the load: splitting long pieces, ordering all of them, and dealing them to workers.
#include <math.h>

#include "core/arithmetic.h"
#include "matmul/tables.h"

enum {
  JOBS_PER_WORKER = 64, // in one period; the lists' imbalance is about one job in so many
  WAVE_ROWS = 2048      // about how many rows are in work at once
};

static double total_cost(const bsk_matmul_tables *tables) {
  const bsk_costed_piece *pieces = tables->pieces.items;
  double total = 0;
  for (int64_t i = 0; i < tables->pieces.count; i++) total += pieces[i].cost;
  return total;
}

// What each worker would get if the work could be cut anywhere.
static double fair_share(const bsk_matmul_tables *tables) {
  return total_cost(tables) * (double)bsk_planned_slabs(tables) / bsk_concurrent_tiles(tables);
}

// A split costs a launch, and the worker that adds the parts reads them one after another.
static int64_t worthwhile_parts(const bsk_matmul_tables *tables, double cost, double share) {
  const double per_part = 600 + tables->tiling.rows * tables->tiling.cols / 6.0 / tables->cluster;
  const double parts = floor(fmin(cost / share, sqrt(cost / per_part)) + 0.25);
  return parts > 1 && cost / parts + parts * per_part + 5000 < cost
             ? (int64_t)fmin(parts, BSK_MAX_PARTS)
             : 1;
}

static int16_t parts_for(const bsk_matmul_tables *tables, const bsk_costed_piece *whole,
                         double share) {
  const bsk_matmul_params *asked = &tables->problem->asked;
  const int64_t factor = asked->split_factor;
  int64_t parts = 1;
  switch (asked->split_k) {
  case BSK_SPLIT_K_NONE: break;
  case BSK_SPLIT_K_AUTO: parts = worthwhile_parts(tables, whole->cost, share); break;
  case BSK_SPLIT_K_ONE_KERNEL:
  case BSK_SPLIT_K_TWO_KERNELS: parts = factor ? factor : 2; break;
  case BSK_SPLIT_K_STREAM:
    parts = (int64_t)fmin(whole->cost / share * (double)bsk_max(factor, 1), BSK_MAX_PARTS);
  }
  const int64_t steps = tables->a.block ? whole->piece.count : bsk_ceil_div(tables->a.cols, 64);
  return (int16_t)bsk_max(bsk_min(parts, steps), 1);
}

static const bsk_costed_piece *costliest(const bsk_matmul_tables *tables) {
  const bsk_costed_piece *pieces = tables->pieces.items, *found = pieces;
  for (int64_t i = 1; i < tables->pieces.count; i++)
    if (pieces[i].cost > found->cost) found = &pieces[i];
  return found;
}

bsk_status bsk_split_pieces(bsk_matmul_tables *tables) {
  const double share = fair_share(tables);
  if (!tables->tiling.residents || share == 0 || parts_for(tables, costliest(tables), share) == 1)
    return BSK_OK;
  const bsk_costed_piece *pieces = tables->pieces.items;
  bsk_list split = BSK_LIST(bsk_costed_piece);
  for (int64_t i = 0; i < tables->pieces.count && split.status == BSK_OK; i++) {
    bsk_costed_piece part = pieces[i];
    part.piece.parts = parts_for(tables, &pieces[i], share);
    part.piece.slot = tables->slots;
    part.cost /= part.piece.parts;
    for (; part.piece.part < part.piece.parts; part.piece.part++) bsk_list_append(&split, &part, 1);
    if (split.status == BSK_OK && part.piece.parts > 1) tables->slots += part.piece.parts;
  }
  free(tables->pieces.items);
  tables->pieces = split;
  return split.status;
}

// How much of k the rows that are in work at once touch between them, on average.
static bsk_status k_in_use(const bsk_matmul_tables *tables, double *k) {
  const bsk_layout *layout = tables->a_index.layout;
  *k = (double)tables->a.cols;
  if (!layout) return BSK_OK;
  int32_t *last_wave = BSK_NEW(int32_t, layout->block_cols);
  if (!last_wave) return BSK_ERROR_OUT_OF_MEMORY;
  int32_t wave = 0;
  int64_t columns = 0;
  for (int32_t row = 0; row < bsk_stacked_rows(layout); row++) {
    wave += row % layout->block_rows % (WAVE_ROWS / layout->grid.block) == 0;
    for (int32_t i = layout->starts[row]; i < layout->starts[row + 1]; i++) {
      columns += last_wave[layout->columns[i]] != wave;
      last_wave[layout->columns[i]] = wave;
    }
  }
  free(last_wave);
  *k = (double)columns * layout->grid.block / (double)bsk_max(wave, 1);
  return BSK_OK;
}

// Each half of L2 keeps its own copy of what its multiprocessors read, and A and the output pass
// through as well. A band is narrower still when that lets all of A stay.
static bsk_status choose_band(bsk_matmul_tables *tables) {
  const bsk_matmul_problem *problem = tables->problem;
  double k;
  BSK_TRY(k_in_use(tables, &k));
  const double l2 = tables->facts->l2_bytes, size = (double)bsk_type_size(problem->a.type);
  const bool a_stays = (double)bsk_operand_bytes(problem->a) < l2 / 3;
  const double budget = tables->cluster > 1 ? l2 / 4 : a_stays ? l2 / 6 : l2 / 3;
  const double col_tiles = (double)bsk_col_tiles(problem, tables->tiling.cols, problem->n);
  int32_t band = (int32_t)fmin(budget / fmax(k * size * tables->tiling.cols, 1), 1024);
  if (tables->cluster == 1) band = bsk_max(band / 2 * 2, 2); // neighbours share their reads of A
  tables->band = (int32_t)fmax(fmin(band, col_tiles), 1);
  return BSK_OK;
}

static float long_cost(const bsk_matmul_tables *tables) {
  return (float)(2 * total_cost(tables) / (double)bsk_max(tables->pieces.count, 1));
}

bsk_status bsk_order_pieces(bsk_matmul_tables *tables) {
  const bsk_costed_piece *pieces = tables->pieces.items;
  const float threshold = long_cost(tables);
  if (!pieces || costliest(tables)->cost <= threshold) return choose_band(tables);
  bsk_list ordered = BSK_LIST(bsk_costed_piece);
  for (int long_ones = 1; long_ones >= 0; long_ones--)
    for (int64_t i = 0; i < tables->pieces.count; i++)
      if ((pieces[i].cost > threshold) == long_ones) bsk_list_append(&ordered, &pieces[i], 1);
  free(tables->pieces.items);
  tables->pieces = ordered;
  BSK_TRY(ordered.status);
  return choose_band(tables);
}

typedef struct worker {
  double load;
  int32_t number, last_job;
} worker;

// Ties go to the lower number, so that neighbours with equal loads get neighbouring tiles.
static bool is_freer(const worker *a, const worker *b) {
  return a->load < b->load || (a->load == b->load && a->number < b->number);
}

// Gives a job to the worker with the least load, which is the top of the heap.
static void deal(bsk_matmul_tables *tables, worker *heap, const bsk_costed_piece *piece,
                 int32_t slab) {
  bsk_list_append(&tables->jobs, &(bsk_job){.piece = piece->piece, .slab = slab, .next = -1}, 1);
  if (tables->jobs.status != BSK_OK) return;
  bsk_job *jobs = tables->jobs.items;
  worker taker = heap[0];
  if (taker.last_job >= 0) jobs[taker.last_job].next = tables->jobs.count - 1;
  taker.last_job = tables->jobs.count - 1;
  taker.load += piece->cost;
  int32_t at = 0;
  for (int32_t child; (child = 2 * at + 1) < tables->workers; at = child) {
    child += child + 1 < tables->workers && is_freer(&heap[child + 1], &heap[child]);
    if (!is_freer(&heap[child], &taker)) break;
    heap[at] = heap[child];
  }
  heap[at] = taker;
}

// Deals pieces of one pattern, band by band.
static void deal_bands(bsk_matmul_tables *tables, worker *heap, const bsk_costed_piece *pieces,
                       int64_t count) {
  const int64_t col_tiles = bsk_col_tiles(tables->problem, tables->tiling.cols, tables->problem->n);
  for (int64_t first = 0, end; first < tables->period; first = end) {
    end =
        bsk_min(bsk_min(first + tables->band, bsk_round_up(first + 1, col_tiles)), tables->period);
    for (int64_t i = 0; i < count; i++)
      for (int64_t slab = first; slab < end; slab++) deal(tables, heap, &pieces[i], slab);
  }
}

static bool belong_together(const bsk_costed_piece *a, const bsk_costed_piece *b, float long_from) {
  return a->piece.batch == b->piece.batch && a->piece.head == b->piece.head &&
         (a->cost > long_from) == (b->cost > long_from);
}

// Each job goes to the worker that is free first, in the order that suits L2. Every beginning of
// that order is balanced too, which serves the runs that use fewer columns than were planned.
bsk_status bsk_schedule_jobs(bsk_matmul_tables *tables) {
  const bsk_costed_piece *pieces = tables->pieces.items;
  const int64_t count = tables->pieces.count, slabs = bsk_planned_slabs(tables);
  if (count == 0 || slabs == 0) return BSK_OK;
  const int64_t enough = bsk_ceil_div(JOBS_PER_WORKER * bsk_concurrent_tiles(tables), count);
  tables->period = bsk_min(slabs, bsk_round_up(enough, tables->band));
  tables->workers = bsk_min(bsk_concurrent_tiles(tables), count * tables->period);
  BSK_TRY(bsk_list_reserve(&tables->jobs, count * tables->period));
  worker *heap = BSK_NEW(worker, tables->workers);
  if (!heap) return BSK_ERROR_OUT_OF_MEMORY;
  for (int32_t i = 0; i < tables->workers; i++) heap[i] = (worker){0, i, -1};

  const float long_from = long_cost(tables);
  for (int64_t first = 0, end = 0; first < count; first = end) {
    while (end < count && belong_together(&pieces[first], &pieces[end], long_from)) end++;
    deal_bands(tables, heap, pieces + first, end - first);
  }
  free(heap);

  bsk_job *jobs = tables->jobs.items;
  for (int64_t i = tables->jobs.count - 1; i >= 0; i--) {
    const bsk_job *next = jobs[i].next < 0 ? &jobs[i] : &jobs[jobs[i].next];
    jobs[i].least_slab = next == &jobs[i] ? jobs[i].slab : bsk_min(jobs[i].slab, next->least_slab);
    jobs[i].next_table = tables->words.count ? next->piece.row : next->piece.first;
  }
  return tables->jobs.status;
}
