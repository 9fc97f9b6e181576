#include "matmul/block_cover.h"

#include <stdbool.h>

enum { MOST_DOWN = BSK_SDDMM_ROWS / BSK_PATCH };

// Two tiles with the same rows share their loads, which makes up for so much fewer blocks.
static const double WORTH_A_TWIN = 0.8;

static void look_ahead(bsk_block_cover *cover, int32_t row) {
  const bsk_entry_range left = cover->left[row];
  cover->next_columns[row] = left.first < left.end ? cover->columns[left.first] : INT32_MAX;
}

void bsk_start_cover(bsk_block_cover *cover, const int32_t *starts, const int32_t *columns,
                     const int32_t *rows, int32_t count, int32_t down, int32_t across) {
  cover->columns = columns;
  cover->rows = count, cover->down = down, cover->across = across;
  for (int32_t row = 0; row < count; row++) {
    cover->left[row] = (bsk_entry_range){starts[rows[row]], starts[rows[row] + 1]};
    cover->uncovered[row] = cover->lengths[row] = 0;
    look_ahead(cover, row);
  }
}

// All rectangles then have the same rows, and may as well go from left to right.
static bool is_one_row_of_tiles(const bsk_block_cover *cover) { return cover->rows <= cover->down; }

static void fill_window(bsk_block_cover *cover) {
  uint64_t free_places = UINT64_MAX;
  for (int32_t row = 0; row < cover->rows; row++) free_places &= ~cover->uncovered[row];
  if (is_one_row_of_tiles(cover) && free_places != UINT64_MAX) return;
  for (; free_places; free_places &= free_places - 1) {
    const int place = __builtin_ctzll(free_places);
    int32_t column = INT32_MAX;
    for (int32_t row = 0; row < cover->rows; row++)
      if (cover->next_columns[row] < column) column = cover->next_columns[row];
    if (column == INT32_MAX) return;
    cover->column_at[place] = column;
    for (int32_t row = 0; row < cover->rows; row++) {
      if (cover->next_columns[row] != column) continue;
      cover->entries[row][place] = cover->left[row].first++;
      cover->uncovered[row] |= UINT64_C(1) << place;
      cover->lengths[row]++;
      look_ahead(cover, row);
    }
  }
}

// First the fullest row, and then each time the one that shares most blocks with those before. A
// row's number is the lowest digit of its score, so that no branch has to find the best.
static void choose_rows(const bsk_block_cover *cover, bsk_rectangle *found) {
  enum { PER_BLOCK = BSK_BAND_ROWS, PER_SHARED_BLOCK = 8 * PER_BLOCK, LAST = BSK_BAND_ROWS - 1 };
  int32_t scores[BSK_BAND_ROWS], best = 0;
  for (int32_t row = 0; row < cover->rows; row++) {
    scores[row] = cover->lengths[row] * PER_BLOCK + LAST - row;
    if (scores[row] > best) best = scores[row];
  }
  for (found->height = 0; best >= PER_BLOCK;) {
    const int32_t chosen = LAST - best % PER_BLOCK;
    found->rows[found->height++] = chosen;
    if (found->height == cover->down) return;
    scores[chosen] = INT32_MIN;
    best = 0;
    for (int32_t row = 0; row < cover->rows; row++) {
      scores[row] +=
          PER_SHARED_BLOCK * __builtin_popcountll(cover->uncovered[row] & cover->uncovered[chosen]);
      if (scores[row] > best) best = scores[row];
    }
  }
}

// The places of the columns that hold most of the rows' blocks. Returns how many blocks that is.
static int32_t choose_places(const bsk_block_cover *cover, const bsk_rectangle *rectangle,
                             uint64_t *places) {
  uint64_t at_least[MOST_DOWN + 1] = {UINT64_MAX}; // [i]: the places with i blocks or more
  for (int32_t y = 0; y < rectangle->height; y++)
    for (int32_t i = y + 1; i > 0; i--)
      at_least[i] |= at_least[i - 1] & cover->uncovered[rectangle->rows[y]];
  int32_t blocks = 0, width = 0;
  *places = 0;
  for (int32_t i = rectangle->height; i > 0; i--)
    for (uint64_t rest; width < cover->across && (rest = at_least[i] & ~*places); width++)
      *places |= rest & -rest, blocks += i;
  return blocks;
}

static void take_places(bsk_block_cover *cover, uint64_t places, bsk_rectangle *found) {
  for (found->width = 0; places; places &= places - 1, found->width++) {
    const int place = __builtin_ctzll(places);
    found->columns[found->width] = cover->column_at[place];
    for (int32_t y = 0; y < found->height; y++) {
      const int32_t row = found->rows[y], covers = cover->uncovered[row] >> place & 1;
      found->entries[y][found->width] = covers ? cover->entries[row][place] : -1;
      cover->uncovered[row] &= ~(UINT64_C(1) << place);
      cover->lengths[row] -= covers;
    }
  }
}

int bsk_cover_next(bsk_block_cover *cover, bsk_rectangle found[2]) {
  uint64_t places;
  fill_window(cover);
  choose_rows(cover, found);
  const int32_t blocks = choose_places(cover, found, &places);
  if (blocks == 0) return 0;
  take_places(cover, places, found);
  const double enough = is_one_row_of_tiles(cover) ? 1 : WORTH_A_TWIN * blocks;
  if (choose_places(cover, found, &places) < enough) return 1;
  found[1] = found[0];
  take_places(cover, places, &found[1]);
  return 2;
}
