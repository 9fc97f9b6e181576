// Pruning, checking, compressing and decompressing, as both the CPU path and the kernel do them.
//
// The work is the bricks of `out`, whether or not it is compressed. A brick is shared among
// BSK_BRICK_THREADS, each of which touches only elements of its own: four groups, or whole tiles.
#pragma once

#include "host_device/groups.h"

enum { BSK_BRICK_THREADS = BSK_BRICK_ROWS * BSK_BRICK_GROUPS / 4 };

#define BSK_NO_OFFENDER UINT64_MAX

typedef enum bsk_two_four_task {
  BSK_TASK_PRUNE_STRIPS,
  BSK_TASK_PRUNE_TILES,
  BSK_TASK_COMPRESS,
  BSK_TASK_DECOMPRESS,
  BSK_TASK_CHECK,
  BSK_TASK_RESET_OFFENDER // the launch before a check
} bsk_two_four_task;

// An area is a stored block, or all of a matrix without blocks.
typedef struct bsk_two_four_work {
  bsk_two_four_task task;
  bsk_view in, out; // a check has its input as both
  const void *in_data;
  void *out_data;           // a check's offender
  bool in_whole, out_whole; // a group can move as one aligned word
  bool in_transposed;
  uint32_t bricks;
  uint32_t down, across; // bricks in an area
  uint32_t areas;        // in all patterns together
  uint32_t shared_heads; // that have the same pattern
  int32_t block_rows;    // in a pattern
  int32_t patterns, pattern_heads;
  int64_t heads;
} bsk_two_four_work;

// A brick's corner, and its offsets in bytes, which are -1 in an absent block.
typedef struct bsk_site {
  int64_t matrix, row, col;
  int64_t in, out;
} bsk_site;

BSK_INLINE bsk_site bsk_site_at(const bsk_two_four_work *work, uint32_t index) {
  const bsk_view *in = &work->in, *out = &work->out;
  const uint32_t area = index / work->across / work->down, copy = area / work->areas;
  int64_t batch = copy / work->shared_heads, head = copy % work->shared_heads;
  int64_t row = (int64_t)(index / work->across % work->down) * BSK_BRICK_ROWS;
  int64_t col = (int64_t)(index % work->across) * bsk_brick_of(out->type).cols;
  if (out->is_sparse) {
    const int32_t entry = (int32_t)(area % work->areas);
    const int32_t stacked_row =
        bsk_lower_bound(out->starts, 0, work->patterns * work->block_rows, entry + 1) - 1;
    batch += stacked_row / work->block_rows / work->pattern_heads;
    head += stacked_row / work->block_rows % work->pattern_heads;
    row += (int64_t)(stacked_row % work->block_rows) * out->block_height;
    col += (int64_t)out->columns[entry] * out->block_width;
  }
  const bool inside = row < in->rows && col < in->cols;
  const bsk_site site = {batch * work->heads + head, row, col,
                         inside ? bsk_locate_corner(in, batch, head, row, col) : -1,
                         bsk_locate_corner(out, batch, head, row, col)};
  return site;
}

BSK_INLINE uint64_t bsk_load_bits(const void *address, int bytes) {
  if (bytes == 1) return *(const uint8_t *)address;
  if (bytes == 2) return *(const uint16_t *)address;
  return bytes == 4 ? *(const uint32_t *)address : *(const uint64_t *)address;
}

BSK_INLINE void bsk_store_bits(void *address, int bytes, uint64_t bits) {
  if (bytes == 1) *(uint8_t *)address = (uint8_t)bits;
  if (bytes == 2) *(uint16_t *)address = (uint16_t)bits;
  if (bytes == 4) *(uint32_t *)address = (uint32_t)bits;
  if (bytes == 8) *(uint64_t *)address = bits;
}

// How many elements of a brick's group lie inside the matrix.
BSK_INLINE int bsk_group_length(const bsk_view *view, const bsk_site *site, int row, int group) {
  const int full = bsk_brick_of(view->type).group;
  const int64_t left = site->row + row < view->rows ? view->cols - site->col - group * full : 0;
  return left < 0 ? 0 : left < full ? (int)left : full;
}

// From an uncompressed input, with zeros for whatever it does not hold.
BSK_INLINE bsk_group bsk_read_group(const bsk_two_four_work *work, const bsk_site *site, int row,
                                    int group) {
  const bsk_view *in = &work->in;
  const bsk_brick brick = bsk_brick_of(in->type);
  const int length = site->in < 0 ? 0 : bsk_group_length(in, site, row, group);
  if (length == 0) return 0;
  const int64_t first = row * in->row_stride + group * brick.group * in->col_stride;
  const uint8_t *from = (const uint8_t *)work->in_data + site->in + first * brick.size;
  if (work->in_whole && length == brick.group) return bsk_load_bits(from, length * brick.size);
  bsk_group bits = 0;
  for (int i = 0; i < length; i++)
    // NOLINTNEXTLINE(clang-analyzer-core.BitwiseShift): a group has 64 bits at most.
    bits |= bsk_load_bits(from + i * in->col_stride * brick.size, brick.size) << 8 * brick.size * i;
  return bits;
}

// To an uncompressed output. An edge block's padding is written too.
BSK_INLINE void bsk_write_group(const bsk_two_four_work *work, const bsk_site *site, int row,
                                int group, bsk_group bits) {
  const bsk_view *out = &work->out;
  const bsk_brick brick = bsk_brick_of(out->type);
  const int inside = bsk_group_length(out, site, row, group);
  const int length = out->is_sparse ? brick.group : inside;
  if (length == 0) return;
  if (inside < brick.group) bits &= ((bsk_group)1 << 8 * brick.size * inside) - 1;
  const int64_t first = row * out->row_stride + group * brick.group * out->col_stride;
  uint8_t *to = (uint8_t *)work->out_data + site->out + first * brick.size;
  if (work->out_whole && length == brick.group)
    bsk_store_bits(to, length * brick.size, bits);
  else
    for (int i = 0; i < length; i++)
      // NOLINTNEXTLINE(clang-analyzer-core.BitwiseShift): a group has 64 bits at most.
      bsk_store_bits(to + i * out->col_stride * brick.size, brick.size, bits >> 8 * brick.size * i);
}

BSK_INLINE void bsk_prune_strips(const bsk_two_four_work *work, const bsk_site *site, int thread) {
  const bsk_type type = work->in.type;
  const int group = thread % BSK_BRICK_GROUPS;
  for (int row = thread / BSK_BRICK_GROUPS; row < BSK_BRICK_ROWS; row += BSK_BRICK_ROWS / 4) {
    const bsk_group bits = bsk_read_group(work, site, row, group);
    bsk_write_group(work, site, row, group, bsk_keep(type, bits, bsk_strip_code(type, bits)));
  }
}

BSK_INLINE void bsk_prune_tiles(const bsk_two_four_work *work, const bsk_site *site, int thread) {
  const bsk_type type = work->in.type;
  const int side = bsk_brick_of(type).group, group = thread % BSK_BRICK_GROUPS;
  const int first_row = thread / BSK_BRICK_GROUPS * 4;
  for (int row = first_row; row < first_row + 4; row += side) {
    bsk_group rows[4];
    BSK_UNROLL for (int i = 0; i < 4; i++) {
      rows[i] = i < side ? bsk_read_group(work, site, row + i, group) : 0;
    }
    const unsigned masks = bsk_tile_masks(type, rows);
    BSK_UNROLL for (int i = 0; i < 4; i++) {
      if (i < side)
        bsk_write_group(work, site, row + i, group,
                        bsk_keep(type, rows[i], bsk_code_of(masks >> 4 * i & 15)));
    }
  }
}

BSK_INLINE void bsk_compress_groups(const bsk_two_four_work *work, const bsk_site *site,
                                    int thread) {
  const bsk_type type = work->in.type;
  const bsk_brick brick = bsk_brick_of(type);
  const int row = thread / 4, first = thread % 4 * 4;
  uint8_t *bytes = (uint8_t *)work->out_data + site->out;
  unsigned codes = 0;
  for (int i = 0; i < 4; i++) {
    const bsk_group bits = bsk_read_group(work, site, row, first + i);
    const unsigned code = bsk_strip_code(type, bits);
    bsk_store_bits(bytes + bsk_kept_offset(brick, row, first + i), bsk_quarter_bits(type) / 4,
                   bsk_squeeze(type, bits, code));
    codes |= code << 4 * i;
  }
  bsk_store_bits(bytes + bsk_metadata_offset(brick, row, first), 2, codes);
}

BSK_INLINE bsk_group bsk_expand_group(bsk_type type, const uint8_t *bytes, int row, int group) {
  const bsk_brick brick = bsk_brick_of(type);
  const uint64_t codes = bsk_load_bits(bytes + bsk_metadata_offset(brick, row, group), 2);
  const uint64_t kept =
      bsk_load_bits(bytes + bsk_kept_offset(brick, row, group), bsk_quarter_bits(type) / 4);
  return bsk_spread_out(type, (uint32_t)kept, (unsigned)codes >> group % 4 * 4);
}

BSK_INLINE void bsk_decompress_groups(const bsk_two_four_work *work, const bsk_site *site,
                                      int thread) {
  const uint8_t *data = (const uint8_t *)work->in_data;
  const int group = thread % BSK_BRICK_GROUPS;
  for (int row = thread / BSK_BRICK_GROUPS; row < BSK_BRICK_ROWS; row += BSK_BRICK_ROWS / 4)
    bsk_write_group(work, site, row, group,
                    site->in < 0 ? 0
                                 : bsk_expand_group(work->in.type, data + site->in, row, group));
}

BSK_INLINE uint64_t bsk_find_offender(const bsk_two_four_work *work, const bsk_site *site,
                                      int thread) {
  const bsk_view *in = &work->in;
  const int group = thread % BSK_BRICK_GROUPS;
  for (int row = thread / BSK_BRICK_GROUPS; row < BSK_BRICK_ROWS; row += BSK_BRICK_ROWS / 4)
    if (bsk_has_too_many(in->type, bsk_read_group(work, site, row, group)))
      return (site->matrix * in->rows + site->row + row) * in->cols + site->col +
             group * bsk_brick_of(in->type).group;
  return BSK_NO_OFFENDER;
}

// One thread's share of a brick. A check returns the first offender in it.
BSK_INLINE uint64_t bsk_work_on_brick(const bsk_two_four_work *work, const bsk_site *site,
                                      int thread) {
  switch (work->task) {
  case BSK_TASK_PRUNE_STRIPS: bsk_prune_strips(work, site, thread); break;
  case BSK_TASK_PRUNE_TILES: bsk_prune_tiles(work, site, thread); break;
#ifndef __CUDA_ARCH__ // where compression has kernels of its own
  case BSK_TASK_COMPRESS: bsk_compress_groups(work, site, thread); break;
#endif
  case BSK_TASK_DECOMPRESS: bsk_decompress_groups(work, site, thread); break;
  default: return bsk_find_offender(work, site, thread);
  }
  return BSK_NO_OFFENDER;
}

enum { BSK_BRICKS_PER_CTA = 4 }; // of the kernels that compress

// f16 and bf16 rank their elements alike, and so do the two fp8.
typedef struct bsk_compress_kernels {
  bsk_kernel f16, f32, fp8, i8;
} bsk_compress_kernels;

BSK_BEGIN_DECLS
extern const bsk_compress_kernels bsk_compress_kernel;
extern const bsk_kernel bsk_two_four_kernel;
BSK_END_DECLS
