// Addressing the compressed 2:4 format, which docs/two_four.md defines.
//
// A brick is 64 rows of 16 groups: the kept values, in the order in which wgmma reads them without
// a swizzle, and then the groups' codes, as one word for each thread of a warpgroup.
#pragma once

#include "host_device/view.h"

enum {
  BSK_BRICK_ROWS = 64,
  BSK_BRICK_GROUPS = 16, // in a row
  BSK_BRICK_METADATA_BYTES = 512,
  BSK_BRICK_PITCH_BYTES = 128 // a matrix without blocks has its rows padded to a multiple of this
};

typedef struct bsk_brick {
  int size;        // of an element, in bytes
  int group, cols; // in elements
  int value_bytes, bytes;
} bsk_brick;

BSK_INLINE bsk_brick bsk_brick_of(bsk_type type) {
  const int size = bsk_input_bytes(type);
  const int group = size == 4 ? 2 : 4, cols = BSK_BRICK_GROUPS * group;
  const int value_bytes = BSK_BRICK_ROWS * cols * size / 2;
  const bsk_brick brick = {size, group, cols, value_bytes, value_bytes + BSK_BRICK_METADATA_BYTES};
  return brick;
}

BSK_INLINE bool bsk_view_is_compressed(const bsk_view *view) {
  return view->format == BSK_FORMAT_2_4_V1;
}

// A compressed view's strides within a matrix count the elements that the bricks stand for, and
// hold only at the bricks' corners. This turns such an offset into bytes.
BSK_INLINE int64_t bsk_brick_offset(bsk_brick brick, int64_t elements) {
  return (elements >> (brick.cols == 64 ? 12 : 11)) * brick.bytes;
}

// The offset in bytes of an element, or in a compressed view of its brick; -1 in an absent block.
BSK_INLINE int64_t bsk_locate_corner(const bsk_view *view, int64_t batch, int64_t head, int64_t row,
                                     int64_t col) {
  const bsk_brick brick = bsk_brick_of(view->type);
  const int64_t matrix = bsk_view_matrix(view, batch, head);
  const bool compressed = bsk_view_is_compressed(view);
  if (compressed) row &= -BSK_BRICK_ROWS, col &= -brick.cols;
  const int64_t at = bsk_view_locate(view, batch, head, row, col);
  if (at < 0) return -1;
  return compressed ? matrix * brick.size + bsk_brick_offset(brick, at - matrix) : at * brick.size;
}

// Where in a brick a group's kept values start, in bytes.
BSK_INLINE int bsk_kept_offset(bsk_brick brick, int row, int group) {
  const int byte = group * brick.group / 2 * brick.size;
  return (byte / BSK_CHUNK_BYTES * BSK_BRICK_ROWS + row) * BSK_CHUNK_BYTES + byte % BSK_CHUNK_BYTES;
}

// Where in a brick the codes of four groups lie, as 16 bits. `group` is any of them.
BSK_INLINE int bsk_metadata_offset(bsk_brick brick, int row, int group) {
  const int lower = row / 8 % 2, four = group / 4;
  const int half = brick.size == 1 ? four / 2 * 4 + lower * 2 + four % 2 : four * 2 + lower;
  return brick.value_bytes + row / 16 * 128 + row % 8 * 16 + half * 2;
}

// The index of a matrix's element (row, col) in the brick that holds it, or -1 if it was dropped.
BSK_INLINE int bsk_locate_kept(bsk_type type, const uint8_t *bytes, int64_t row, int64_t col) {
  const bsk_brick brick = bsk_brick_of(type);
  const int y = (int)(row % BSK_BRICK_ROWS), x = (int)(col & (brick.cols - 1));
  const int group = x / brick.group, quarter = x % brick.group * (4 / brick.group);
  const int code =
      *(const uint16_t *)(bytes + bsk_metadata_offset(brick, y, group)) >> group % 4 * 4;
  const int first = bsk_kept_offset(brick, y, group) / brick.size;
  return (code & 3) == quarter ? first : (code >> 2 & 3) == quarter ? first + 1 : -1;
}
