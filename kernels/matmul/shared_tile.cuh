// The epilogue of the kernels that read plain CSR.
//
// The warps put their sums into a tile in shared memory, which matmul_csr.h describes. After a
// barrier each thread takes 16 bytes at a time, adds those of the other parts of k in a fixed
// order, finishes them and stores them. So a short loop serves every tile, type and transposition,
// and a warp's loads and stores are adjacent.
#pragma once

#include "host_device/matmul_csr.h"
#include "matmul/activation.cuh"

namespace bsk {

using Quad = float[4];

BSK_DEVICE void load_quad(Quad &to, const float *from) {
  const float4 four = *reinterpret_cast<const float4 *>(from);
  to[0] = four.x, to[1] = four.y, to[2] = four.z, to[3] = four.w;
}

// The CTA's tile, worked out anew so that it takes no registers in the main loop.
BSK_DEVICE bsk_csr_tile tile_again(const bsk_csr_product &csr) {
  uint32_t cta;
  asm volatile("mov.u32 %0, %%ctaid.x;" : "=r"(cta));
  return bsk_csr_tile_at(&csr, cta);
}

class SharedTile {
public:
  BSK_DEVICE SharedTile(const bsk_csr_product &csr, bsk_csr_tile tile, void *memory)
      : csr(csr), product(csr.product), tile(tile), bytes(static_cast<char *>(memory)) {}

  // What a thread stores.
  struct Share {
    int line, end, along;
    int64_t offset; // of `along` in the output's first line
  };

  // A kernel with registers to spare calls this while it waits for its first loads.
  BSK_DEVICE Share own_share() const {
    const bsk_view &out = product.out;
    uint32_t line = threadIdx.x;
    Share own;
    own.along = bsk_take_digit(&line, &csr.sums.chunks) * (is_rounded() ? 8 : 4);
    own.line = tile.part * csr.sums.lines_at_once + line;
    own.end = out.is_sparse                ? csr.sums.lines // with its padding
              : own.along < extent_along() ? min(csr.sums.lines, extent_across())
                                           : 0;
    if (line >= csr.sums.lines_at_once) own.end = 0;
    own.offset = bsk_view_matrix(&out, tile.batch, tile.head) +
                 bsk_col_in_block(&out, (row_major() ? tile.col : tile.row) + own.along);
    asm volatile("" : "+r"(own.line), "+r"(own.end), "+r"(own.along), "+l"(own.offset));
    return own;
  }

  // The first `threads` threads call this at the start.
  BSK_DEVICE void note_vectors(int threads) const {
    const bsk_epilogue &epilogue = product.epilogue;
    if (epilogue.plain) return;
#pragma unroll 1
    for (int i = threadIdx.x; i < sides(); i += threads) {
      const bool is_row = i < csr.grid.tile_rows; // rows also take what is one value for all
      const int index = is_row ? tile.row + i : tile.col + i - csr.grid.tile_rows;
      const bool exists = index < (is_row ? product.out.rows : product.out.cols);
      const auto value = [&](const bsk_matmul_vector &vector, bsk_type type, float absent) {
        return vector.data && exists && is_row == !vector.col_step
                   ? vector_value(vector, type, index, index)
                   : absent;
      };
      factors()[i] = (is_row ? epilogue.alpha : 1) * value(epilogue.scales[0], BSK_F32, 1) *
                     value(epilogue.scales[1], BSK_F32, 1);
      biases()[i] = value(epilogue.bias, epilogue.bias_type, 0);
    }
  }

  // A warp finds a sparse output's blocks for the patches from row `y` on. Its lanes search
  // together, since each probe is a trip to memory.
  BSK_DEVICE void note_blocks(int y) const {
    const bsk_view &out = product.out;
    const int lane = lane_index(), shift = bsk_log2(out.block_width);
    int block = tile.block;
    if (block < 0) {
      const bsk_k_range entries = bsk_entries_at(&out, &tile, (tile.row + y) & -out.block_height);
      const int end = entries.first + entries.count;
      const auto column_at = [&](int entry) {
        return entry < end ? __ldg(out.columns + entry) : INT32_MAX;
      };
      int first = entries.first;
      for (int count = entries.count; count > WARP - BSK_NOTED_PATCHES;) {
        count = (count + WARP - 1) / WARP;
        first += count * __popc(__ballot_sync(ALL_LANES, column_at(first + (lane + 1) * count - 1) <
                                                             tile.col >> shift));
      }
      const int column = column_at(first + lane), wanted = (tile.col + lane * BSK_PATCH) >> shift;
#pragma unroll 4
      for (int other = 0; other < WARP; other++)
        if (__shfl_sync(ALL_LANES, column, other) == wanted) block = first + other;
      if (block >= 0) block = bsk_block_of_entry(&out, block);
    }
    if (lane < BSK_NOTED_PATCHES) blocks()[y / BSK_PATCH * BSK_NOTED_PATCHES + lane] = block;
  }

  BSK_DEVICE bool is_rounded() const { return csr.sums.staging == BSK_STAGE_ROUNDED; }
  BSK_DEVICE int copy_bytes() const { return csr.sums.lines * csr.sums.pitch; }

  // A warp's 16 rows from `y` on, by COLS columns, as the tensor cores leave them.
  template <int COLS> BSK_DEVICE void put(const float *acc, int y, int copy = 0) const {
    const int row = y + lane_index() / 4, col = lane_index() % 4 * 2, pitch = csr.sums.pitch / 4;
    float *own = reinterpret_cast<float *>(bytes + copy * copy_bytes()) +
                 (row_major() ? row * pitch + col : col * pitch + row);
    if (row_major()) {
#pragma unroll
      for (int x = 0; x < COLS && x < csr.grid.tile_cols; x += 8) {
        *reinterpret_cast<float2 *>(own + x) = {acc[x / 2], acc[x / 2 + 1]};
        *reinterpret_cast<float2 *>(own + 8 * pitch + x) = {acc[x / 2 + 2], acc[x / 2 + 3]};
      }
    } else {
#pragma unroll
      for (int x = 0; x < COLS && x < csr.grid.tile_cols; x += 8, own += 8 * pitch)
#pragma unroll
        for (int i = 0; i < 4; i++) own[i % 2 * pitch + i / 2 * 8] = acc[x / 2 + i];
    }
  }

  // The factor and the bias of a row, for a rounded tile.
  BSK_DEVICE float2 row_terms(int y) const {
    return product.epilogue.plain ? float2{product.epilogue.alpha, -0.0f}
                                  : float2{factors()[y], biases()[y]};
  }

  // These two follow a barrier over all parts.
  BSK_DEVICE void store_rounded(Share own) const {
    for_each_chunk<4>(own, [&](Place at) {
      *reinterpret_cast<uint4 *>(static_cast<uint16_t *>(product.epilogue.out) + at.offset) =
          *reinterpret_cast<const uint4 *>(at.address);
    });
  }

  // sum(values, address) adds the parts of the quad that lies at that address in this CTA's first.
  template <class Sum> BSK_DEVICE void store(Share own, Sum sum) const {
    const bsk_epilogue &epilogue = product.epilogue;
    if (csr.sums.staging == BSK_STAGE_SIMPLE)
      for_each_chunk<1>(own, [&](Place at) {
        Quad values;
        sum(values, at.address);
        scale(values, at);
        activate(epilogue, values);
        *reinterpret_cast<uint2 *>(static_cast<uint16_t *>(epilogue.out) + at.offset) =
            round_to_16_bits(values);
      });
    else
      for_each_chunk<1>(own, [&](Place at) {
        Quad values;
        sum(values, at.address);
        finish(values, at);
      });
  }

  BSK_DEVICE void add(Quad &values, const Quad &terms) const {
#pragma unroll
    for (int i = 0; i < 4; i++)
      values[i] = product.a.type == BSK_I8
                      ? __uint_as_float(__float_as_uint(values[i]) + __float_as_uint(terms[i]))
                      : values[i] + terms[i];
  }

private:
  const bsk_csr_product &csr;
  const bsk_product &product;
  const bsk_csr_tile tile;
  char *const bytes;

  BSK_DEVICE bool row_major() const { return product.out_is_row_major; }
  BSK_DEVICE int sides() const { return csr.grid.tile_rows + csr.grid.tile_cols; }
  BSK_DEVICE float *factors() const { return reinterpret_cast<float *>(bytes + csr.sums.notes_at); }
  BSK_DEVICE float *biases() const { return factors() + sides(); }
  BSK_DEVICE int *blocks() const { return reinterpret_cast<int *>(biases() + sides()); }

  // What the matrix has from the tile's corner on.
  BSK_DEVICE int rows_left() const { return static_cast<int>(product.out.rows) - tile.row; }
  BSK_DEVICE int cols_left() const { return static_cast<int>(product.out.cols) - tile.col; }
  BSK_DEVICE int extent_along() const { return row_major() ? cols_left() : rows_left(); }
  BSK_DEVICE int extent_across() const { return row_major() ? rows_left() : cols_left(); }

  // 16 bytes of a line.
  struct Place {
    int line, along;
    const float *address;
    int64_t offset; // in the output
  };

  template <int UNROLL, class Visit> BSK_DEVICE void for_each_chunk(Share own, Visit visit) const {
    const bsk_view &out = product.out;
    const int step = csr.sums.lines_at_once * csr.grid.parts.value,
              first_line = row_major() ? tile.row : tile.col;
    const int stride = static_cast<int>(row_major() ? out.row_stride : out.col_stride);
    const char *chunk = bytes + own.along * (is_rounded() ? 2 : 4);
    const int *block_of = blocks() + own.along / BSK_PATCH * (row_major() ? 1 : BSK_NOTED_PATCHES);
#pragma unroll UNROLL
    for (int line = own.line; line < own.end; line += step) {
      const int block = out.is_sparse ? block_of[static_cast<uint32_t>(line) / BSK_PATCH *
                                                 (row_major() ? BSK_NOTED_PATCHES : 1)]
                                      : 0;
      if (block >= 0)
        visit(Place{line, own.along, reinterpret_cast<const float *>(chunk + line * csr.sums.pitch),
                    own.offset + static_cast<int64_t>(block) * bsk_block_area(&out) +
                        static_cast<int64_t>(bsk_row_in_block(&out, first_line + line)) * stride});
    }
  }

  BSK_DEVICE uint2 round_to_16_bits(const Quad &values) const {
    if (product.out.type == BSK_F16)
      return {pack_pair<BSK_F16>(values[0], values[1]), pack_pair<BSK_F16>(values[2], values[3])};
    return {pack_pair<BSK_BF16>(values[0], values[1]), pack_pair<BSK_BF16>(values[2], values[3])};
  }

  // These two move `count` elements of an array that lies like the output. i32 moves as its bits.
  BSK_DEVICE void read(Quad &values, const void *array, int64_t offset, int count) const {
    const bsk_type type = product.out.type == BSK_I32 ? BSK_F32 : product.out.type;
    if (count == 4 && csr.sums.out_is_aligned && type == BSK_F32)
      return load_quad(values, static_cast<const float *>(array) + offset);
    if (count == 4 && csr.sums.out_is_aligned && type != BSK_I8) {
      const uint2 pairs =
          *reinterpret_cast<const uint2 *>(static_cast<const uint16_t *>(array) + offset);
      const float2 low =
          type == BSK_F16 ? unpack_pair<BSK_F16>(pairs.x) : unpack_pair<BSK_BF16>(pairs.x);
      const float2 high =
          type == BSK_F16 ? unpack_pair<BSK_F16>(pairs.y) : unpack_pair<BSK_BF16>(pairs.y);
      values[0] = low.x, values[1] = low.y, values[2] = high.x, values[3] = high.y;
      return;
    }
#pragma unroll 1
    for (int i = 0; i < 4; i++) {
      values[0] = values[1], values[1] = values[2], values[2] = values[3];
      values[3] = i < count ? load_float(type, array, offset + i) : 0;
    }
  }

  BSK_DEVICE void write(const Quad &values, void *array, int64_t offset, int count) const {
    const bsk_type type = product.out.type == BSK_I32 ? BSK_F32 : product.out.type;
    if (count == 4 && csr.sums.out_is_aligned && type == BSK_F32) {
      *reinterpret_cast<float4 *>(static_cast<float *>(array) + offset) = {values[0], values[1],
                                                                           values[2], values[3]};
    } else if (count == 4 && csr.sums.out_is_aligned && type != BSK_I8) {
      *reinterpret_cast<uint2 *>(static_cast<uint16_t *>(array) + offset) =
          round_to_16_bits(values);
    } else {
#pragma unroll 1
      for (int i = 0; i < count; i++)
        store_float(type, array, offset + i,
                    i == 0   ? values[0]
                    : i == 1 ? values[1]
                    : i == 2 ? values[2]
                             : values[3]);
    }
  }

  BSK_DEVICE void scale(Quad &values, Place at) const {
    if (product.epilogue.plain) {
      for (float &value : values) value *= product.epilogue.alpha;
      return;
    }
    const int across = at.line + (row_major() ? 0 : csr.grid.tile_rows),
              along = at.along + (row_major() ? csr.grid.tile_rows : 0);
    Quad factor, bias;
    load_quad(factor, factors() + along);
    load_quad(bias, biases() + along);
#pragma unroll
    for (int i = 0; i < 4; i++) {
      const float sum =
          product.a.type == BSK_I8 ? __int2float_rn(__float_as_int(values[i])) : values[i];
      values[i] = fmaf(sum * factors()[across], factor[i], bias[i] + biases()[across]);
    }
  }

  BSK_DEVICE void finish(Quad &values, Place at) const {
    const bsk_epilogue &epilogue = product.epilogue;
    const int inside = at.line < extent_across() ? max(0, min(extent_along() - at.along, 4)) : 0;
    const int stored = product.out.is_sparse ? 4 : inside;
    const bool exact = product.out.type == BSK_I32;
    if (!exact) scale(values, at);
    if (epilogue.beta != 0) {
      Quad old;
      read(old, epilogue.out, at.offset, stored);
#pragma unroll
      for (int i = 0; i < 4; i++)
        values[i] = exact ? __uint_as_float(__float_as_uint(values[i]) + __float_as_uint(old[i]))
                          : fmaf(epilogue.beta, old[i], values[i]);
    }
#pragma unroll
    for (int i = 0; i < 4; i++) values[i] = i < inside ? values[i] : 0;
    if (epilogue.pre_activation) write(values, epilogue.pre_activation, at.offset, stored);
    activate(epilogue, values);
    if (epilogue.saved_input) {
      Quad saved;
      read(saved, epilogue.saved_input, at.offset, inside);
      apply_gradient(epilogue, values, saved);
    }
    write(values, epilogue.out, at.offset, stored);
  }
};

} // namespace bsk
