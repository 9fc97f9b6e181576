// A layout as a small text picture.
#include <bsk/layout_algebra.h>

#include "core/arithmetic.h"
#include "host_device/view.h"
#include "layout/layout.h"

enum { LARGEST_SIDE = 1024 };

// The character for the square of up to `scale` x `scale` blocks that starts at (top, left).
static char shade(const bsk_layout *layout, const int32_t *starts, int64_t top, int64_t left,
                  int64_t scale) {
  const int64_t bottom = bsk_min(top + scale, layout->block_rows);
  const int64_t right = bsk_min(left + scale, layout->block_cols);
  int64_t stored = 0;
  for (int64_t row = top; row < bottom; row++)
    stored += bsk_lower_bound(layout->columns, starts[row], starts[row + 1], right) -
              bsk_lower_bound(layout->columns, starts[row], starts[row + 1], left);
  return stored == 0 ? '.' : stored == (bottom - top) * (right - left) ? '#' : '+';
}

bsk_status bsk_layout_draw(const bsk_layout *layout, int64_t pattern, int32_t side, char *text,
                           size_t text_bytes) {
  BSK_REQUIRE(layout);
  BSK_REQUIRE(text);
  BSK_TRY(bsk_require_static("layout", layout));
  if (pattern < 0 || pattern >= layout->patterns)
    return BSK_INVALID("pattern is %" PRId64 "; the layout has %d", pattern, layout->patterns);
  if (side < 1 || side > LARGEST_SIDE)
    return BSK_INVALID("side is %d; it must lie between 1 and %d", side, LARGEST_SIDE);
  const int64_t longer_side = bsk_max(layout->block_rows, layout->block_cols);
  const int64_t scale = bsk_max(bsk_ceil_div(longer_side, side), 1);
  const size_t needed =
      bsk_ceil_div(layout->block_rows, scale) * (bsk_ceil_div(layout->block_cols, scale) + 1) + 1;
  if (text_bytes < needed)
    return BSK_INVALID("text_bytes is %zu, but the picture needs %zu", text_bytes, needed);

  const int32_t *starts = layout->starts + pattern * layout->block_rows;
  for (int64_t top = 0; top < layout->block_rows; top += scale) {
    for (int64_t left = 0; left < layout->block_cols; left += scale)
      *text++ = shade(layout, starts, top, left, scale);
    *text++ = '\n';
  }
  *text = '\0';
  return BSK_OK;
}
