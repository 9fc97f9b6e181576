#include "move/mapping.h"

#include "core/arithmetic.h"
#include "core/params.h"

typedef enum relation { EQUAL, EQUAL_OR_BROADCAST, GROWS, SHRINKS } relation;

typedef struct relations {
  relation batch, head, row, col;
} relations;

static const relations relations_of[] = {
    [BSK_MAP_DIRECT] = {EQUAL_OR_BROADCAST, EQUAL_OR_BROADCAST, EQUAL, EQUAL},
    [BSK_MAP_REPEAT] = {GROWS, GROWS, GROWS, GROWS},
    [BSK_MAP_INTERLEAVE] = {GROWS, GROWS, GROWS, GROWS},
    [BSK_MAP_SUM_REPEATS] = {SHRINKS, SHRINKS, SHRINKS, SHRINKS},
    [BSK_MAP_SUM_INTERLEAVED] = {SHRINKS, SHRINKS, SHRINKS, SHRINKS},
    [BSK_MAP_SPLIT] = {EQUAL_OR_BROADCAST, GROWS, EQUAL, SHRINKS},
    [BSK_MAP_MERGE] = {EQUAL_OR_BROADCAST, SHRINKS, EQUAL, GROWS},
};

static bsk_status relate(const char *axis, relation wanted, int64_t in, int64_t out,
                         int64_t *smaller, int64_t *factor) {
  static const char *const rules[] = {[EQUAL] = "them equal",
                                      [EQUAL_OR_BROADCAST] = "them equal, or the first 1",
                                      [GROWS] = "the second a multiple of the first",
                                      [SHRINKS] = "the first a multiple of the second"};
  const int64_t larger = wanted == SHRINKS ? in : out;
  *smaller = wanted == SHRINKS ? out : in;
  *factor = 1;
  if (in == out || (wanted == EQUAL_OR_BROADCAST && in == 1)) return BSK_OK;
  if (wanted < GROWS || *smaller == 0 || larger % *smaller)
    return BSK_INVALID("%s: in has %" PRId64 " and out has %" PRId64 "; this mapping needs %s",
                       axis, in, out, rules[wanted]);
  *factor = larger / *smaller;
  return BSK_OK;
}

bsk_status bsk_relate_extents(bsk_mapping mapping, bsk_place in, bsk_place out,
                              bsk_place_map *map) {
  BSK_TRY(bsk_check_choice("mapping", mapping, BSK_MAP_MERGE));
  const relations wanted = relations_of[mapping];
  *map = (bsk_place_map){.mapping = mapping, .terms = 1};
  bsk_place *smaller = &map->smaller, *factors = &map->factors;
  BSK_TRY(relate("batch", wanted.batch, in.batch, out.batch, &smaller->batch, &factors->batch));
  BSK_TRY(relate("heads", wanted.head, in.head, out.head, &smaller->head, &factors->head));
  BSK_TRY(relate("rows", wanted.row, in.row, out.row, &smaller->row, &factors->row));
  BSK_TRY(relate("cols", wanted.col, in.col, out.col, &smaller->col, &factors->col));
  if (mapping >= BSK_MAP_SPLIT && factors->head != factors->col && smaller->head && smaller->col)
    return BSK_INVALID("the heads differ by a factor of %" PRId64 " and the cols by %" PRId64
                       "; both must be the number of parts",
                       factors->head, factors->col);
  if (wanted.batch == SHRINKS)
    map->terms = bsk_saturating_mul(bsk_saturating_mul(factors->batch, factors->head),
                                    bsk_saturating_mul(factors->row, factors->col));
  return BSK_OK;
}
