// The biases and masks of a warp's scores in one step.
//
// The usual forms are read by unrolled code, with many loads under way at once. The others take a
// rolled loop over the patches, which keeps the kernels small.
#pragma once

#include <math.h>

#include "attention/strip.cuh"

namespace bsk {

template <bsk_type TYPE, bsk_side SIDE, int COUNT> struct Extras {
  static constexpr bool BY_KEYS = SIDE == BSK_BY_KEYS;
  static constexpr int PATCHES = COUNT / 8;

  float (&S)[COUNT];
  const bsk_attention_call &call;
  Strip strip;
  int own_col; // lane i has the first column of patch i

  BSK_DEVICE Extras(float (&S)[COUNT], const bsk_attention_call &call, Strip strip, Step step)
      : S(S), call(call), strip(strip),
        own_col(step.token<2 * COUNT>(fresh_lane() % PATCHES * 16)) {}

  BSK_DEVICE int col_of_patch(int patch) const { return __shfl_sync(ALL_LANES, own_col, patch); }
  static BSK_DEVICE int query_at(int row, int col) { return BY_KEYS ? col : row; }
  static BSK_DEVICE int key_at(int row, int col) { return BY_KEYS ? row : col; }

  // From a thread's first score in a patch to another.
  static BSK_DEVICE int query_step(int sum) { return query_at(8 * half_of(sum), cols_ahead(sum)); }
  static BSK_DEVICE int key_step(int sum) { return key_at(8 * half_of(sum), cols_ahead(sum)); }

  // A thread's scores within a patch.
  struct Spot {
    unsigned lane = fresh_lane();
    BSK_DEVICE int row(int sum) const { return lane / 4 + 8 * half_of(sum); }
    BSK_DEVICE int col(int sum) const { return lane % 4 * 2 + cols_ahead(sum); }
    BSK_DEVICE int query(int sum) const { return query_at(row(sum), col(sum)); }
    BSK_DEVICE int key(int sum) const { return key_at(row(sum), col(sum)); }
  };

  static BSK_DEVICE int element_bytes(const bsk_attention_tensor &bias) {
    return bias.view.type == BSK_F32 ? 4 : 2;
  }
  static BSK_DEVICE float load_bias(const bsk_attention_tensor &bias, const char *element) {
    return bias.view.type == BSK_F32
               ? __ldg(reinterpret_cast<const float *>(element))
               : unpack_pair<TYPE>(__ldg(reinterpret_cast<const uint16_t *>(element))).x;
  }

  // Calls visit(sums, number) for each patch. Registers cannot be indexed, so the scores
  // rotate past the first patch.
  template <class Visit> BSK_DEVICE void for_each_patch(Visit visit) {
#pragma unroll 1
    for (int patch = 0; patch < PATCHES; patch++) {
      float own[8];
#pragma unroll
      for (int i = 0; i < 8; i++) own[i] = S[i];
      visit(own, patch);
#pragma unroll
      for (int i = 0; i < COUNT; i++) S[i] = i + 8 < COUNT ? S[i + 8] : own[i % 8];
    }
  }

  // ---- The bias ----

  // The offset of this lane's patch, or -1 if it is absent.
  BSK_DEVICE int64_t locate_bias() const {
    const int query = query_at(strip.row, own_col), key = key_at(strip.row, own_col);
    return query < call.queries && key < call.keys
               ? bsk_view_locate(&call.bias.view, strip.batch, strip.head, query, key)
               : -1;
  }

  // Whether all patches are whole, with their keys adjacent.
  BSK_DEVICE bool is_usual(int64_t own_corner) const {
    const bsk_view &view = call.bias.view;
    const bool is_whole = query_at(strip.row, own_col) + BSK_STRIP <= call.queries &&
                          key_at(strip.row, own_col) + BSK_STRIP <= call.keys;
    const bool in_pairs = (view.row_stride | own_corner) % 2 == 0 &&
                          !(reinterpret_cast<uintptr_t>(call.bias.data) & element_bytes(call.bias));
    return __all_sync(ALL_LANES, own_corner >= 0 && is_whole && view.col_stride == 1 &&
                                     view.row_stride < 1 << 27 && (BY_KEYS || in_pairs));
  }

  // Registers allow only part of a step's loads at once, so these call the later ones' lines into
  // L2.
  static BSK_DEVICE uint32_t load_pair(const uint32_t *pair) {
    uint32_t bits;
    asm volatile("ld.global.nc.L2::128B.u32 %0, [%1];" : "=r"(bits) : "l"(pair));
    return bits;
  }
  static BSK_DEVICE uint64_t load_pair(const uint64_t *pair) { return __ldg(pair); }

  // Calls visit(sum, element) for each of a thread's scores. A Pair has the bits of two.
  template <class Element, class Pair, class Visit>
  BSK_DEVICE void visit_usual(int64_t own_corner, Visit visit) {
    const unsigned stride = call.bias.view.row_stride;
    const Spot spot;
    const auto own_address =
        reinterpret_cast<uintptr_t>(static_cast<const Element *>(call.bias.data) + own_corner);
    const unsigned first = spot.query(0) * stride + spot.key(0);
#pragma unroll
    for (int patch = 0; patch < PATCHES; patch++) {
      const uintptr_t address = __shfl_sync(ALL_LANES, own_address, patch);
      // NOLINTNEXTLINE(performance-no-int-to-ptr): only integers pass between lanes.
      const auto *corner = reinterpret_cast<const Element *>(address);
#pragma unroll
      for (int n = 0; n < 4; n++) {
        const int i = n / 2 * 2 + n % 2 * 4; // row by row, since a row's pairs share a sector
        const Element *at = corner + (first + query_step(i) * stride) + key_step(i);
        if constexpr (BY_KEYS) {
          visit(8 * patch + i, __ldg(at));
          visit(8 * patch + i + 1, __ldg(at + stride));
        } else {
          const Pair pair = load_pair(reinterpret_cast<const Pair *>(at));
          visit(8 * patch + i, static_cast<Element>(pair));
          visit(8 * patch + i + 1, static_cast<Element>(pair >> 8 * sizeof(Element)));
        }
      }
    }
  }

  BSK_DEVICE void add_usual_bias(int64_t own_corner, float factor) {
    const auto add = [&](int i, float bias) { S[i] = fmaf(S[i], factor, bias); };
    if (call.bias.view.type == BSK_F32)
      visit_usual<uint32_t, uint64_t>(own_corner,
                                      [&](int i, uint32_t bias) { add(i, __uint_as_float(bias)); });
    else
      visit_usual<uint16_t, uint32_t>(
          own_corner, [&](int i, uint16_t bias) { add(i, unpack_pair<TYPE>(bias).x); });
  }

  // Past the edge the last element stands in, for a score that is hidden or never stored.
  BSK_DEVICE void add_any_bias(int64_t own_corner, float factor) {
    const int bytes = element_bytes(call.bias);
    for_each_patch([&](float (&own)[8], int patch) {
      const int64_t corner = __shfl_sync(ALL_LANES, own_corner, patch);
      const int col = col_of_patch(patch);
      scale_rows(own, factor, factor);
      if (corner < 0) return;
      const char *first = static_cast<const char *>(call.bias.data) + corner * bytes;
      const uint64_t query_bytes = call.bias.view.row_stride * bytes,
                     key_bytes = call.bias.view.col_stride * bytes;
      const unsigned last_query = call.queries - 1 - query_at(strip.row, col);
      const unsigned last_key = call.keys - 1 - key_at(strip.row, col);
      const Spot spot;
#pragma unroll
      for (int i = 0; i < 8; i++)
        own[i] += load_bias(call.bias, first + umin(spot.query(i), last_query) * query_bytes +
                                           umin(spot.key(i), last_key) * key_bytes);
    });
  }

  // ---- The relative bias ----

  // `entry` is that of a key, were the table endless.
  BSK_DEVICE float relative_bias(int query, int entry) const {
    const int64_t offset =
        bsk_relative_row(&call, {strip.batch, strip.head, min(query, call.queries - 1)}) +
        bsk_relative_entry(&call, entry);
    return load_bias(call.relative, static_cast<const char *>(call.relative.data) +
                                        offset * element_bytes(call.relative));
  }

  // Far from the diagonal, all of a query's keys have the table's first entry, or its last. Returns
  // false if the step is not that far.
  BSK_DEVICE bool add_far_relative_bias(int own_entry, float factor) {
    const int last = static_cast<int>(call.relative.view.cols) - 1;
    // The loads start before it is known whether they are of use.
    const Spot spot;
    const float biases[2] = {relative_bias(strip.row + spot.row(0), own_entry),
                             relative_bias(strip.row + spot.row(2), own_entry)};
    const bool is_before = own_entry + BSK_STRIP - 1 <= 0;
    const bool is_after = own_entry - (BSK_STRIP - 1) >= last;
    const unsigned sides = is_before | is_after << 1;
    if (!__reduce_and_sync(ALL_LANES, sides) || (BY_KEYS && call.relative.view.row_stride))
      return false;
#pragma unroll
    for (int i = 0; i < COUNT; i++) S[i] = fmaf(S[i], factor, biases[half_of(i)]);
    return true;
  }

  // If all queries share one row, a patch has an entry for each of its 31 diagonals. Each lane
  // loads one, and passes it to the lanes that have scores there.
  BSK_DEVICE void add_shared_relative_bias(int own_entry, float factor) {
    const Spot spot;
    float diagonals[PATCHES];
#pragma unroll
    for (int patch = 0; patch < PATCHES; patch++)
      diagonals[patch] =
          relative_bias(0, __shfl_sync(ALL_LANES, own_entry, patch) + spot.lane - BSK_STRIP);
#pragma unroll
    for (int i = 0; i < COUNT; i++) {
      if (i % 8 >= 6) continue; // a patch's last two sums are on the diagonals of its first two
      const float bias =
          __shfl_sync(ALL_LANES, diagonals[i / 8], BSK_STRIP + spot.key(i % 8) - spot.query(i % 8));
      S[i] = fmaf(S[i], factor, bias);
      if (i % 8 < 2) S[i + 6] = fmaf(S[i + 6], factor, bias);
    }
  }

  BSK_DEVICE void add_any_relative_bias(int own_entry, float factor) {
    for_each_patch([&](float (&own)[8], int patch) {
      const int query = query_at(strip.row, col_of_patch(patch));
      const int entry = __shfl_sync(ALL_LANES, own_entry, patch);
      const Spot spot;
#pragma unroll
      for (int i = 0; i < 8; i++)
        own[i] = fmaf(own[i], factor,
                      relative_bias(query + spot.query(i), entry + spot.key(i) - spot.query(i)));
    });
  }

  BSK_DEVICE void add_relative_bias(float factor) {
    // That of the corner of this lane's patch.
    const int own_entry = bsk_first_relative_entry(&call, strip.batch) +
                          key_at(strip.row, own_col) - query_at(strip.row, own_col);
    if (add_far_relative_bias(own_entry, factor)) return;
    if (call.relative.view.row_stride)
      add_any_relative_bias(own_entry, factor);
    else
      add_shared_relative_bias(own_entry, factor);
  }

  // ---- The mask ----

  // Bit i says whether byte i is not zero.
  static BSK_DEVICE unsigned nonzero_bytes(uint32_t word) {
    const uint32_t tops = ((word & 0x7f7f7f7f) + 0x7f7f7f7f | word) & 0x80808080;
    return tops * 0x204081 >> 28;
  }

  // A lane's bits for the 16 keys of one query in a patch.
  BSK_DEVICE unsigned mask_row(int col, int query_in_patch) const {
    const bsk_view &view = call.mask.view;
    const int query = query_at(strip.row, col) + query_in_patch, key = key_at(strip.row, col);
    const int keys = min(call.keys - key, BSK_STRIP);
    if (query >= call.queries || keys <= 0) return 0;
    const int64_t offset = bsk_view_locate(&view, strip.batch, strip.head, query, key);
    if (offset < 0) return 0;
    const uint8_t *first = static_cast<const uint8_t *>(call.mask.data) + offset;
    if (keys == BSK_STRIP && view.col_stride == 1 && reinterpret_cast<uintptr_t>(first) % 16 == 0) {
      const uint4 bytes = __ldg(reinterpret_cast<const uint4 *>(first));
      return nonzero_bytes(bytes.x) | nonzero_bytes(bytes.y) << 4 | nonzero_bytes(bytes.z) << 8 |
             nonzero_bytes(bytes.w) << 12;
    }
    unsigned bits = 0;
#pragma unroll 4
    for (int i = 0; i < keys; i++) bits |= (__ldg(first + i * view.col_stride) != 0) << i;
    return bits;
  }

  // Each half of the warp reads every other patch.
  BSK_DEVICE void apply_mask() {
    const Spot spot;
    uint64_t rows = 0;
#pragma unroll 1
    for (int patch = 0; patch < PATCHES; patch += 2)
      rows |= uint64_t{mask_row(col_of_patch(patch + spot.lane / 16), spot.lane % 16)} << 8 * patch;
#pragma unroll
    for (int patch = 0; patch < PATCHES; patch++) {
      const auto own = static_cast<uint32_t>(rows >> patch / 2 * 16);
#pragma unroll
      for (int first = 0; first < 8; first++) {
        if (key_step(first) != 0) continue; // one shuffle serves all of a query's scores
        const uint32_t bits =
            __shfl_sync(ALL_LANES, own, patch % 2 * 16 + spot.query(first)) >> spot.key(0);
#pragma unroll
        for (int i = 0; i < 8; i++)
          if (query_step(i) == query_step(first) && bits & 1u << key_step(i))
            S[8 * patch + i] = -INFINITY;
      }
    }
  }

  // ---- All of them ----

  // If it adds anything, it first multiplies S by the factor, which is positive, and sets that
  // to 1. A mask of keys comes with the steps instead.
  BSK_DEVICE void apply(float &factor) {
    if (call.relative.data) {
      add_relative_bias(factor);
      factor = 1;
    }
    if (call.bias.data) {
      const int64_t corner = locate_bias();
      is_usual(corner) ? add_usual_bias(corner, factor) : add_any_bias(corner, factor);
      factor = 1;
    }
    if (call.mask.data && !call.masks_keys) apply_mask();
  }
};

} // namespace bsk
