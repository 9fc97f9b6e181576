// Finishing and storing tensor-core sums, one 16 x 16 patch at a time.
//
// mma.sync and wgmma leave a patch in the same places: a thread's value i is at
// y = lane / 4 + 8 * (i / 2 % 2) and x = 2 * (lane % 4) + 8 * (i / 4) + i % 2. y is the output's
// row and x its column, or the reverse in a kernel that multiplies with its operands SWAPPED.
#pragma once

#include "matmul/activation.cuh"

namespace bsk {

// The thread's index, read anew. Otherwise the compiler works out the epilogue's addresses ahead of
// the main loop, where there are no registers to keep them in.
BSK_DEVICE int fresh_thread() {
  int index;
  asm volatile("mov.u32 %0, %%tid.x;" : "=r"(index));
  return index;
}
BSK_DEVICE int fresh_lane() { return fresh_thread() & (WARP - 1); }

constexpr int PATCH_VALUES = 8;
using PatchValues = float[PATCH_VALUES];

// Registers cannot be indexed at run time, so this searches for the patch by halves.
template <int FIRST, int PATCHES, int ACC_REGS>
BSK_DEVICE void take_patch(const float (&acc)[ACC_REGS], int patch, PatchValues &values) {
  if constexpr (PATCHES == 1) {
#pragma unroll
    for (int i = 0; i < PATCH_VALUES; i++) // volatile, or the branches become chains of selects
      asm volatile("mov.f32 %0, %1;" : "=f"(values[i]) : "f"(acc[FIRST * PATCH_VALUES + i]));
  } else if (patch < FIRST + PATCHES / 2) {
    take_patch<FIRST, PATCHES / 2>(acc, patch, values);
  } else {
    take_patch<FIRST + PATCHES / 2, PATCHES - PATCHES / 2>(acc, patch, values);
  }
}

// Calls body(i, values) for each patch, in a loop that is not unrolled, because a patch's epilogue
// is long. `values` takes over the first patch's registers, so the loop needs none of its own.
template <int ACC_REGS, class Body>
BSK_DEVICE void for_each_patch(const float (&acc)[ACC_REGS], Body body) {
  constexpr int PATCHES = ACC_REGS / PATCH_VALUES;
  PatchValues values;
  for (int i = 0; i < PATCH_VALUES; i++) values[i] = acc[i];
#pragma unroll 1
  for (int i = 0;;) {
    body(i, values);
    if (++i == PATCHES) return;
    if constexpr (PATCHES > 1) take_patch<1, PATCHES - 1>(acc, i, values);
  }
}

// One thread's view of the patch whose corner is (row, col), at `offset` in the output.
template <bool SWAPPED> class Patch {
public:
  BSK_DEVICE Patch(const bsk_product &product, int corner_row, int corner_col, int64_t offset)
      : out(product.out), epilogue(product.epilogue), integer_sums(product.a.type == BSK_I8) {
    const int lane = fresh_lane(), y = lane / 4, x = lane % 4 * 2;
    row = corner_row + (SWAPPED ? x : y);
    col = corner_col + (SWAPPED ? y : x);
    first = offset + ((row - corner_row) * static_cast<int>(out.row_stride) +
                      (col - corner_col) * static_cast<int>(out.col_stride));
    whole =
        out.is_sparse || (corner_row + BSK_PATCH <= out.rows && corner_col + BSK_PATCH <= out.cols);
  }

  // Turns sums into the output's values, and stores the second output.
  BSK_DEVICE void finish(PatchValues &values) const {
    if (out.type == BSK_I32) return finish_exactly(values);
    times_alpha(values);
    if (epilogue.plain) return;
    scale(values);
    PatchValues operand;
    if (epilogue.beta != 0) {
      load(epilogue.out, operand);
      add_old(values, operand);
    }
    if (epilogue.bias.data) add_bias(values);
    clear_padding(values);
    if (epilogue.pre_activation) store(epilogue.pre_activation, values);
    if (!epilogue.saved_input) return activate(epilogue, values);
    load(epilogue.saved_input, operand);
    apply_gradient(epilogue, values, operand);
  }

  // The same and then the store, in a third less code and a few more registers: what comes before
  // the activation and what comes after share their load and their store through a loop.
  BSK_DEVICE void finish_and_store(PatchValues &values) const {
    const bool is_exact = out.type == BSK_I32, is_done = is_exact || epilogue.plain;
    is_exact ? finish_exactly(values) : times_alpha(values);
    if (!is_done) scale(values);
#pragma unroll 1
    for (int activates = is_done; activates < 2; activates++) {
      if (!is_done) {
        const void *input = activates            ? epilogue.saved_input
                            : epilogue.beta != 0 ? epilogue.out
                                                 : nullptr;
        PatchValues operand;
        if (input) load(input, operand);
        if (!activates) {
          if (input) add_old(values, operand);
          if (epilogue.bias.data) add_bias(values);
          clear_padding(values);
        } else if (input) {
          apply_gradient(epilogue, values, operand);
        } else {
          activate(epilogue, values);
        }
      }
      if (void *to = activates ? epilogue.out : epilogue.pre_activation) store(to, values);
    }
  }

  // Whether a thread can store 8 bytes at once.
  BSK_DEVICE bool stores_wide() const {
    return whole && epilogue.wide_store && (SWAPPED ? out.row_stride : out.col_stride) == 1;
  }

  // Needs stores_wide(). Neighbouring lanes swap pairs, so that each store fills 32-byte sectors.
  BSK_DEVICE void store_16_bit(void *array, const float *values, float factor) const {
    const auto pair = [&](int i) {
      return out.type == BSK_F16 ? pack_pair<BSK_F16>(values[i] * factor, values[i + 1] * factor)
                                 : pack_pair<BSK_BF16>(values[i] * factor, values[i + 1] * factor);
    };
    const bool odd = (SWAPPED ? row : col) & 2;
    auto *to = reinterpret_cast<uint16_t *>(address_in<BSK_F16>(array)) + (odd ? 6 : 0);
#pragma unroll
    for (int i = 0; i < 4; i += 2) {
      const uint32_t low = pair(i), high = pair(i + 4);
      const uint32_t other = __shfl_xor_sync(ALL_LANES, odd ? low : high, 1);
      *reinterpret_cast<uint2 *>(to + offset_of(i)) = odd ? uint2{other, high} : uint2{low, other};
    }
  }

  BSK_DEVICE void store(void *to, const PatchValues &values) const {
    if (stores_wide() && (out.type == BSK_F16 || out.type == BSK_BF16))
      return store_16_bit(to, values, 1);
    switch (out.type) {
    case BSK_F16: return store_as<BSK_F16>(to, values);
    case BSK_BF16: return store_as<BSK_BF16>(to, values);
    case BSK_I8: return store_as<BSK_I8>(to, values);
    default: return store_as<BSK_F32>(to, values); // i32 too, whose bits are in place
    }
  }

private:
  const bsk_view &out;
  const bsk_epilogue &epilogue;
  const bool integer_sums;
  int row, col;  // of value 0
  int64_t first; // its offset
  bool whole;    // every value has a place in memory, if only as padding

  static BSK_DEVICE int down(int i) { return SWAPPED ? i / 4 * 8 + i % 2 : i / 2 % 2 * 8; }
  static BSK_DEVICE int across(int i) { return SWAPPED ? i / 2 % 2 * 8 : i / 4 * 8 + i % 2; }
  BSK_DEVICE bool inside(int i) const {
    return row + down(i) < static_cast<int>(out.rows) &&
           col + across(i) < static_cast<int>(out.cols);
  }
  // From value 0. The host keeps the output's strides small enough for 32 bits.
  BSK_DEVICE int offset_of(int i) const {
    return down(i) * static_cast<int>(out.row_stride) +
           across(i) * static_cast<int>(out.col_stride);
  }
  template <bsk_type TYPE> BSK_DEVICE char *address_in(void *array) const {
    return static_cast<char *>(array) + first * (TYPE == BSK_I8 ? 1 : TYPE == BSK_F32 ? 4 : 2);
  }

  template <bsk_type TYPE, class Use>
  BSK_DEVICE void each_of(const bsk_matmul_vector &vector, Use use) const {
#pragma unroll
    for (int i = 0; i < PATCH_VALUES; i++) {
      const int index = (row + down(i)) * vector.row_step + (col + across(i)) * vector.col_step;
      use(i, load_float(TYPE, vector.data, inside(i) ? index : 0));
    }
  }

  BSK_DEVICE void times_alpha(PatchValues &values) const {
    if (integer_sums)
      for (float &value : values) value = __int2float_rn(__float_as_int(value));
    for (float &value : values) value *= epilogue.alpha;
  }

  BSK_DEVICE void scale(PatchValues &values) const {
#pragma unroll 1
    for (const bsk_matmul_vector &vector : epilogue.scales)
      if (vector.data) each_of<BSK_F32>(vector, [&](int i, float factor) { values[i] *= factor; });
  }

  BSK_DEVICE void add_old(PatchValues &values, const PatchValues &old) const {
    for (int i = 0; i < PATCH_VALUES; i++) values[i] += epilogue.beta * old[i];
  }

  BSK_DEVICE void add_bias(PatchValues &values) const {
    const auto add = [&](int i, float bias) { values[i] += bias; };
    switch (epilogue.bias_type) {
    case BSK_F16: return each_of<BSK_F16>(epilogue.bias, add);
    case BSK_BF16: return each_of<BSK_BF16>(epilogue.bias, add);
    default: return each_of<BSK_F32>(epilogue.bias, add);
    }
  }

  template <bsk_type TYPE> BSK_DEVICE void load_as(const void *array, PatchValues &values) const {
    const char *from = address_in<TYPE>(const_cast<void *>(array));
#pragma unroll
    for (int i = 0; i < PATCH_VALUES; i++)
      values[i] = inside(i) ? load_float(TYPE, from, offset_of(i)) : 0;
  }

  // From an array that is laid out and typed like the output, with zeros for its padding.
  BSK_DEVICE void load(const void *array, PatchValues &values) const {
    switch (out.type) {
    case BSK_F16: return load_as<BSK_F16>(array, values);
    case BSK_BF16: return load_as<BSK_BF16>(array, values);
    case BSK_I8: return load_as<BSK_I8>(array, values);
    default: return load_as<BSK_F32>(array, values);
    }
  }

  BSK_DEVICE void clear_padding(PatchValues &values) const {
#pragma unroll
    for (int i = 0; i < PATCH_VALUES; i++) values[i] = inside(i) ? values[i] : 0;
  }

  BSK_DEVICE void finish_exactly(PatchValues &values) const {
    const auto *old = static_cast<const uint32_t *>(epilogue.out) + first;
#pragma unroll
    for (int i = 0; i < PATCH_VALUES; i++)
      if (epilogue.beta != 0 && inside(i))
        values[i] = __uint_as_float(__float_as_uint(values[i]) + old[offset_of(i)]);
    clear_padding(values);
  }

  template <bsk_type TYPE> BSK_DEVICE void store_as(void *array, const PatchValues &values) const {
    void *to = address_in<TYPE>(array);
    if (TYPE == BSK_F32 && stores_wide()) {
#pragma unroll
      for (int i = 0; i < PATCH_VALUES; i += 2)
        static_cast<float2 *>(to)[offset_of(i) >> 1] = {values[i], values[i + 1]};
    } else {
#pragma unroll
      for (int i = 0; i < PATCH_VALUES; i++)
        if (whole || inside(i)) store_float(TYPE, to, offset_of(i), values[i]);
    }
  }
};

} // namespace bsk
