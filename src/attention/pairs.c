#include "attention/pairs.h"

#include <math.h>

#include "core/arithmetic.h"
#include "host_device/attention.h"
#include "host_device/row_merge.h"

enum { TILE_ROWS = BSK_STEP, STEP_KEYS = 2 * BSK_STEP, MOST_SAMPLES = 64 };

// Estimated from timings on Hopper: starting a tile takes as long as so many keys, and sharing a
// key saves this much of its time.
static const double STARTING_KEYS = 32, COMMON_SAVING = 0.3;

// The keys of a pair, for each of its tiles on average.
typedef struct pair_keys {
  double visited, common;
  double padded; // both tiles take the longer one's whole steps
} pair_keys;

static int32_t rows_of_tile(const bsk_layout *layout) {
  return bsk_ceil_div(TILE_ROWS, layout->block_height);
}

static double whole_steps(double keys) { return ceil(keys / STEP_KEYS) * STEP_KEYS; }

// As if the capacity were filled at random, with rows of one length.
static pair_keys expect_keys(const bsk_layout *layout) {
  const double share = 1 - pow(1 - bsk_stored_share(layout), rows_of_tile(layout));
  const double keys = round(share * layout->block_cols) * layout->block_width;
  return (pair_keys){keys, share * keys,
                     rows_of_tile(layout) == 1 ? whole_steps(keys) : keys + STEP_KEYS};
}

static void add_pair(const bsk_layout *layout, int32_t pattern, int32_t first_row, pair_keys *all) {
  const int32_t *starts = layout->starts + pattern * layout->block_rows;
  const int32_t rows = rows_of_tile(layout);
  bsk_row_merge merge = {0};
  for (int32_t row = first_row; row < bsk_min(first_row + 2 * rows, layout->block_rows); row++)
    bsk_merge_add(&merge, layout->columns, (bsk_entry_range){starts[row], starts[row + 1]});
  double first = 0, second = 0;
  while (bsk_merge_next(&merge)) {
    const bool in_first = merge.present % (1u << rows), in_second = merge.present >> rows;
    first += in_first * layout->block_width, second += in_second * layout->block_width;
    all->common += (in_first && in_second) * layout->block_width;
  }
  all->visited += (first + second) / 2;
  all->padded += whole_steps(fmax(first, second));
}

// Each sample is the middle of an equal stretch of the pairs.
static pair_keys sample_keys(const bsk_layout *layout) {
  const int64_t rows = 2 * rows_of_tile(layout),
                in_pattern = bsk_ceil_div(layout->block_rows, rows);
  const int64_t pairs = in_pattern * layout->patterns, samples = bsk_min(pairs, MOST_SAMPLES);
  pair_keys all = {0};
  for (int64_t i = 0; i < samples; i++) {
    const int64_t pair = (2 * i + 1) * pairs / (2 * samples);
    add_pair(layout, pair / in_pattern, pair % in_pattern * rows, &all);
  }
  const double count = (double)samples;
  return (pair_keys){all.visited / count, all.common / count, all.padded / count};
}

bool bsk_pairs_pay(const bsk_layout *layout) {
  if (layout->blocks == 0) return false;
  const pair_keys keys = layout->is_dynamic ? expect_keys(layout) : sample_keys(layout);
  return keys.padded + STARTING_KEYS - COMMON_SAVING * keys.common < keys.visited;
}
