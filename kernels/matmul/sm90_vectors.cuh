// The scales and the bias of a warpgroup's tile. Each thread loads a few of their elements before
// the main loop, since a load waits long behind the producer's. Afterwards it hands them to the
// others through a table in shared memory, which has a line for each column and row of subtiles:
//
//     scales  [x of subtile 0][x of subtile 1]...[y of subtile 0][y of subtile ACROSS]...
//     bias    the same, with one of x and y in use
#pragma once

#include "matmul/sm90_staging.cuh"

namespace bsk {

template <class Placement> class Vectors {
public:
  // Nothing here looks at the elements, so nothing waits for them.
  BSK_DEVICE void load(const bsk_product &product, const Placement &placement) {
    const bsk_epilogue &epilogue = product.epilogue;
    const uint32_t thread = fresh_thread(), own = thread % SUBTILE;
#pragma unroll
    for (int i = 0; i < SHARE; i++) {
      const int line = line_of(thread, i);
      const bool along_x = line < ACROSS, along_cols = along_x != Placement::SWAPPED;
      const Destination to = placement.at(along_x ? line : (line - ACROSS) * ACROSS,
                                          along_x ? 0 : own, along_x ? own : 0);
      const uint32_t last = (along_cols ? product.out.cols : product.out.rows) - 1;
      const uint32_t index = min(static_cast<uint32_t>(along_cols ? to.col : to.row), last);
      const auto element = [&](const bsk_matmul_vector &vector, auto type) {
        return __ldg(static_cast<const decltype(type) *>(vector.data) +
                     (vector.row_step | vector.col_step ? index : 0));
      };
      if (epilogue.scales[along_cols].data)
        scales[i] = element(epilogue.scales[along_cols], float{});
      if (epilogue.bias.data && along_x == bias_is_along_x(epilogue))
        bias[i] = epilogue.bias_type == BSK_F32 ? element(epilogue.bias, uint32_t{})
                                                : element(epilogue.bias, uint16_t{});
    }
  }

  // Alpha becomes part of the scales along y. Follow with a barrier over the warpgroup.
  BSK_DEVICE void share(const bsk_epilogue &epilogue, uint32_t table) const {
    const uint32_t thread = fresh_thread();
#pragma unroll
    for (int i = 0; i < SHARE; i++) {
      const bool along_x = line_of(thread, i) < ACROSS;
      const bool scaled = epilogue.scales[along_x != Placement::SWAPPED].data;
      const float scale = (scaled ? scales[i] : 1) * (along_x ? 1 : epilogue.alpha);
      const float term = epilogue.bias_type == BSK_F32   ? __uint_as_float(bias[i])
                         : epilogue.bias_type == BSK_F16 ? unpack_pair<BSK_F16>(bias[i]).x
                                                         : unpack_pair<BSK_BF16>(bias[i]).x;
      const uint32_t own = table + 4 * (i * WARPGROUP + thread % WARPGROUP);
      store_shared(own, __float_as_uint(scale));
      store_shared(own + BIAS_AT, __float_as_uint(term));
    }
  }

  static BSK_DEVICE void apply(const bsk_epilogue &epilogue, uint32_t table, float *acc) {
    const uint32_t thread = fresh_thread(), at_x = table + thread % 4 * 8;
    const uint32_t at_y =
        table + 4 * (ACROSS * SUBTILE + thread % WARPGROUP / WARP * 16 + thread % WARP / 4);
    float y_scales[2 * DOWN], y_bias[2 * DOWN];
    load_along_y(at_y, y_scales);
    const auto add_bias = [&](int i, float term) {
      acc[i] = fmaf(acc[i], y_scales[y_of(i)], term);
    };
    if (epilogue.scales[!Placement::SWAPPED].data)
      along_x(at_x, [&](int i, float scale) { acc[i] *= scale; });
    if (bias_is_along_x(epilogue)) return along_x(at_x + BIAS_AT, add_bias);
    load_along_y(at_y + BIAS_AT, y_bias);
#pragma unroll
    for (int i = 0; i < DOWN * ROW_REGS; i++) add_bias(i, y_bias[y_of(i)]);
  }

private:
  static constexpr int ACROSS = Placement::ACROSS, DOWN = Placement::SUBTILES / ACROSS;
  static constexpr int ROW_REGS = ACROSS * SUBTILE_REGS;
  static constexpr int SHARE = (ACROSS + DOWN + 1) / 2, BIAS_AT = SHARE * WARPGROUP * 4;
  static_assert(2 * BIAS_AT <= BUFFER_BYTES);

  float scales[SHARE] = {};
  uint32_t bias[SHARE] = {}; // as it is stored

  // With an odd number of lines, the last is there twice.
  static BSK_DEVICE int line_of(uint32_t thread, int i) {
    return min(2 * i + static_cast<int>(thread / SUBTILE % 2), ACROSS + DOWN - 1);
  }

  static BSK_DEVICE bool bias_is_along_x(const bsk_epilogue &epilogue) {
    return Placement::SWAPPED ? epilogue.bias.row_step : epilogue.bias.col_step;
  }

  // A thread has two values of y in each row of subtiles.
  static BSK_DEVICE int y_of(int i) { return i / ROW_REGS * 2 + i / 2 % 2; }
  static BSK_DEVICE void load_along_y(uint32_t first, float (&elements)[2 * DOWN]) {
#pragma unroll
    for (int i = 0; i < 2 * DOWN; i++)
      elements[i] = __uint_as_float(load_shared(first + 4 * (i / 2 * SUBTILE + i % 2 * 8)));
  }

  // Calls use(i, element) for each of the thread's accumulators.
  template <class Use> static BSK_DEVICE void along_x(uint32_t first, Use use) {
#pragma unroll
    for (int i = 0; i < ROW_REGS; i += 4) {
      float2 pair;
      asm volatile("ld.shared.v2.f32 {%0, %1}, [%2];"
                   : "=f"(pair.x), "=f"(pair.y)
                   : "r"(first + 8 * i)
                   : "memory");
#pragma unroll
      for (int at = i; at < DOWN * ROW_REGS; at += ROW_REGS)
        use(at, pair.x), use(at + 1, pair.y), use(at + 2, pair.x), use(at + 3, pair.y);
    }
  }
};

} // namespace bsk
