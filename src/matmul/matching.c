#include "matmul/matching.h"

#include <stdbool.h>
#include <string.h>

#include "core/arithmetic.h"

// Each block is looked at once per candidate, so a larger layout gets fewer of them.
enum { FEWEST_CANDIDATES = 32, MOST_CANDIDATES = 256, LOOKS = 8 << 20 };

bsk_matcher bsk_matcher_for(const bsk_layout *layout) {
  const int64_t affordable = LOOKS / bsk_max(layout->blocks, 1);
  return (bsk_matcher){.columns = layout->columns,
                       .candidates =
                           bsk_min(bsk_max(affordable, FEWEST_CANDIDATES), MOST_CANDIDATES),
                       .marks = BSK_NEW(int32_t, layout->block_cols)};
}

static int32_t new_columns(const bsk_matcher *matcher, const int32_t *start) {
  int32_t count = 0;
  for (int32_t i = start[0]; i < start[1]; i++)
    count += matcher->marks[matcher->columns[i]] != matcher->mark;
  return count;
}

static int32_t best_candidate(const bsk_matcher *matcher, const int32_t *starts,
                              const int32_t *rows, int32_t count) {
  int32_t best = 0, fewest = INT32_MAX;
  for (int32_t i = 0; fewest > 0 && i < bsk_min(count, matcher->candidates); i++) {
    const int32_t added = new_columns(matcher, starts + rows[i]);
    if (added < fewest) best = i, fewest = added;
  }
  return best;
}

void bsk_match_rows(bsk_matcher *matcher, const int32_t *starts, int32_t *rows, int32_t count,
                    int32_t height) {
  for (int32_t i = 0; i < count; i++) {
    const bool opens_group = i % height == 0;
    matcher->mark += opens_group;
    const int32_t best = opens_group ? 0 : best_candidate(matcher, starts, rows + i, count - i);
    const int32_t row = rows[i + best];
    memmove(rows + i + 1, rows + i, best * sizeof *rows);
    rows[i] = row;
    for (int32_t entry = starts[row]; entry < starts[row + 1]; entry++)
      matcher->marks[matcher->columns[entry]] = matcher->mark;
  }
}
