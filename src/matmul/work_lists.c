// Dealing work items to the workers of a persistent kernel.
#include <math.h>

#include "core/arithmetic.h"
#include "matmul/tables.h"

// In one period. The lists' imbalance is about one work item in so many.
enum { ITEMS_PER_WORKER = 64 };

// The lists for short runs are kinder to the workers than to L2, so they must gain this much.
static const double WORTH_OTHER_LISTS = 0.95;

typedef struct worker {
  double load;
  int32_t number;
} worker;

typedef struct work_list {
  int32_t last_node, length;        // the former is -1 at first
  float loads[BSK_SHORT_RUN_SLABS]; // in each of the first slabs
} work_list;

typedef struct dealer {
  const bsk_matmul_tables *tables;
  bool for_short_runs;
  bsk_work_node *nodes;
  int32_t free_node; // each worker's first node has its number, so these follow those
  worker *heap;      // the least load is on top
  work_list *lists;  // of each worker
  int32_t *takers;   // of each work item in each slab of a raster group
} dealer;

// Ties go to the lower number, so that neighbours with equal loads get neighbouring tiles.
static bool is_freer(const worker *a, const worker *b) {
  return a->load < b->load || (a->load == b->load && a->number < b->number);
}

// Returns the worker's number.
static int32_t charge_the_freest(dealer *it, float cost) {
  worker *heap = it->heap;
  const worker taker = {heap[0].load + cost, heap[0].number};
  const int32_t count = it->tables->workers;
  int32_t at = 0;
  for (int32_t child; (child = 2 * at + 1) < count; at = child) {
    child += child + 1 < count && is_freer(&heap[child + 1], &heap[child]);
    if (!is_freer(&heap[child], &taker)) break;
    heap[at] = heap[child];
  }
  heap[at] = taker;
  return taker.number;
}

static void append(dealer *it, int32_t taker, const bsk_costed_item *item, int32_t slab) {
  work_list *list = &it->lists[taker];
  const int32_t node = list->last_node < 0 ? taker : it->free_node++;
  it->nodes[node] = (bsk_work_node){.item = item->item, .slab = slab, .next = -1};
  if (list->last_node >= 0) it->nodes[list->last_node].next = node;
  list->last_node = node;
  list->length++;
  if (slab < BSK_SHORT_RUN_SLABS) list->loads[slab] += item->cost;
}

// Workers that are no clusters share their reads of A if neighbours take two slabs of one item.
static bool deals_in_pairs(const dealer *it) {
  return it->for_short_runs && it->tables->cluster == 1;
}

// Neighbours take turns at the first slab, since a run may end with it.
static void deal_pair_of_slabs(dealer *it, const bsk_costed_item *items, int64_t count,
                               int32_t first_slab) {
  for (const bsk_costed_item *item = items; item < items + count; item++) {
    const int32_t first = charge_the_freest(it, item->cost);
    const int32_t second = charge_the_freest(it, item->cost), turn = it->lists[first].length % 2;
    append(it, first, item, first_slab + turn);
    append(it, second, item, first_slab + !turn);
  }
}

// However they were dealt, workers go through a group item by item, and so read A's rows together.
static void deal_raster_group(dealer *it, const bsk_costed_item *items, int64_t count,
                              int32_t first_slab, int32_t width) {
  for (int64_t turn = 0; turn < count * width; turn++) {
    const int64_t tile = it->for_short_runs ? turn % count * width + turn / count : turn;
    it->takers[tile] = charge_the_freest(it, items[tile / width].cost);
  }
  for (int64_t tile = 0; tile < count * width; tile++)
    append(it, it->takers[tile], &items[tile / width], first_slab + (int32_t)(tile % width));
}

static void deal_all_slabs(dealer *it, const bsk_costed_item *items, int64_t count) {
  const bsk_matmul_tables *tables = it->tables;
  const int64_t col_tiles = bsk_col_tiles(tables->problem, tables->tile.cols, tables->problem->n);
  const int32_t width = deals_in_pairs(it) ? 2 : tables->raster_group;
  for (int32_t first = 0, end; first < tables->period; first = end) {
    end = bsk_min(bsk_min(first + width, bsk_round_up(first + 1, col_tiles)), tables->period);
    if (deals_in_pairs(it) && end - first == 2)
      deal_pair_of_slabs(it, items, count, first);
    else
      deal_raster_group(it, items, count, first, end - first);
  }
}

static bool belong_together(const bsk_costed_item *a, const bsk_costed_item *b, float long_from) {
  return a->item.batch == b->item.batch && a->item.head == b->item.head &&
         (a->cost > long_from) == (b->cost > long_from);
}

static void look_ahead(bsk_work_node *nodes, int64_t count) {
  for (int64_t i = count - 1; i >= 0; i--) {
    const bsk_work_node *next = nodes[i].next < 0 ? &nodes[i] : &nodes[nodes[i].next];
    nodes[i].least_slab =
        next == &nodes[i] ? nodes[i].slab : bsk_min(nodes[i].slab, next->least_slab);
    nodes[i].next_gathered = next->item.gathered;
    nodes[i].next_first = next->item.first;
  }
}

static void deal_all_items(dealer *it) {
  const bsk_matmul_tables *tables = it->tables;
  const bsk_costed_item *items = tables->work.items;
  const int64_t count = tables->work.count;
  const float long_from = bsk_long_cost(tables);
  for (int32_t i = 0; i < tables->workers; i++)
    it->heap[i] = (worker){0, i}, it->lists[i].last_node = -1;
  for (int64_t first = 0, end = 0; first < count; first = end) {
    // A run may end after any slab, so no slab's items may wait for a later slab's.
    while (end < count &&
           (it->for_short_runs || belong_together(&items[first], &items[end], long_from)))
      end++;
    deal_all_slabs(it, items + first, end - first);
  }
  look_ahead(it->nodes, count * tables->period);
}

// longest[i] becomes the most load that a worker has in a run of i + 1 slabs.
static void measure_short_runs(const dealer *it, double longest[BSK_SHORT_RUN_SLABS]) {
  for (int32_t number = 0; number < it->tables->workers; number++) {
    double load = 0;
    for (int i = 0; i < BSK_SHORT_RUN_SLABS; i++) {
      load += it->lists[number].loads[i % it->tables->period];
      longest[i] = fmax(longest[i], load);
    }
  }
}

static bsk_status make_lists(const bsk_matmul_tables *tables, bool for_short_runs, bsk_list *nodes,
                             double longest[BSK_SHORT_RUN_SLABS]) {
  BSK_TRY(bsk_list_reserve(nodes, tables->work.count * tables->period));
  nodes->count = tables->work.count * tables->period;
  dealer it = {.tables = tables,
               .for_short_runs = for_short_runs,
               .nodes = nodes->items,
               .free_node = tables->workers,
               .heap = BSK_NEW(worker, tables->workers),
               .lists = BSK_NEW(work_list, tables->workers),
               .takers = BSK_NEW(int32_t, tables->work.count * tables->raster_group)};
  const bool allocated = it.heap && it.lists && it.takers;
  if (allocated) {
    deal_all_items(&it);
    measure_short_runs(&it, longest);
  }
  free(it.heap);
  free(it.lists);
  free(it.takers);
  return allocated ? BSK_OK : BSK_ERROR_OUT_OF_MEMORY;
}

void bsk_choose_period(bsk_matmul_tables *tables, int64_t items) {
  if (items == 0) return;
  const int64_t enough = bsk_ceil_div(ITEMS_PER_WORKER * bsk_concurrent_tiles(tables), items);
  tables->period = bsk_min(bsk_planned_slabs(tables), bsk_round_up(enough, tables->raster_group));
  tables->workers = bsk_min(bsk_concurrent_tiles(tables), items * tables->period);
}

// Each tile goes to the worker that is free first. Dealing item by item suits L2 best, but tends to
// give a worker the same slab of each raster group, so a run that ends inside a group would leave
// some idle. Dealing a slab or two at a time balances any number of slabs.
bsk_status bsk_deal_work(bsk_matmul_tables *tables) {
  bsk_choose_period(tables, tables->work.count);
  if (tables->workers == 0) return BSK_OK;
  double usual[BSK_SHORT_RUN_SLABS] = {0}, other[BSK_SHORT_RUN_SLABS] = {0};
  BSK_TRY(make_lists(tables, false, &tables->nodes, usual));
  if (tables->raster_group == 1) return BSK_OK;
  BSK_TRY(make_lists(tables, true, &tables->short_run_nodes, other));
  // A run of one whole period ends with a raster group, so it keeps the lists that suit L2.
  for (int i = 0; i < bsk_min(bsk_planned_slabs(tables), BSK_SHORT_RUN_SLABS); i++)
    if (i + 1 != tables->period && other[i] < WORTH_OTHER_LISTS * usual[i])
      tables->short_runs |= UINT64_C(1) << i;
  if (!tables->short_runs) tables->short_run_nodes.count = 0;
  return BSK_OK;
}
