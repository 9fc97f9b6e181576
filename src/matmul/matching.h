// Putting block rows that share columns next to each other, so that a tile loads less.
#pragma once

#include "layout/layout.h"

typedef struct bsk_matcher {
  const int32_t *columns;
  int32_t candidates;   // rows that compete for each place
  int32_t *marks, mark; // per block column, the last group that had it; all start as 0
} bsk_matcher;

// Free its `marks`, which are NULL if memory is short.
bsk_matcher bsk_matcher_for(const bsk_layout *layout);

// Reorders `count` block rows, which `starts` indexes, into groups of `height`. A group takes the
// first row that is left, and then each time the one nearby that adds the fewest columns.
void bsk_match_rows(bsk_matcher *matcher, const int32_t *starts, int32_t *rows, int32_t count,
                    int32_t height);
