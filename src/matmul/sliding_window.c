#include "matmul/sliding_window.h"

static void look_ahead(bsk_sliding_window *window, int32_t row) {
  const bsk_entry_range left = window->left[row];
  window->next_columns[row] = left.first < left.end ? window->columns[left.first] : INT32_MAX;
}

void bsk_start_window(bsk_sliding_window *window, const int32_t *starts, const int32_t *columns,
                      const int32_t *rows, bsk_cover_sizes sizes) {
  window->sizes = sizes, window->rows = rows, window->columns = columns;
  for (int32_t row = 0; row < sizes.rows; row++) {
    window->left[row] = (bsk_entry_range){starts[rows[row]], starts[rows[row] + 1]};
    window->blocks.uncovered[row] = window->blocks.lengths[row] = 0;
    look_ahead(window, row);
  }
}

void bsk_slide_window(bsk_sliding_window *window) {
  const int32_t rows = window->sizes.rows;
  uint64_t free_places = UINT64_MAX;
  for (int32_t row = 0; row < rows; row++) free_places &= ~window->blocks.uncovered[row];
  // If all rectangles have the same rows, they may as well go from left to right.
  if (rows <= window->sizes.down && free_places != UINT64_MAX) return;
  for (; free_places; free_places &= free_places - 1) {
    const int place = bsk_lowest_bit64(free_places);
    int32_t column = INT32_MAX;
    for (int32_t row = 0; row < rows; row++)
      if (window->next_columns[row] < column) column = window->next_columns[row];
    if (column == INT32_MAX) return;
    window->column_at[place] = column;
    for (int32_t row = 0; row < rows; row++) {
      if (window->next_columns[row] != column) continue;
      window->entries[row][place] = window->left[row].first++;
      window->blocks.uncovered[row] |= UINT64_C(1) << place;
      window->blocks.lengths[row]++;
      look_ahead(window, row);
    }
  }
}
