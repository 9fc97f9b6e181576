// out = a op b, where either input may broadcast.
//
// A CTA takes a group of the output's squares. One thread for each finds it in all three
// operands and leaves that in shared memory; after a barrier all threads work through the vectors.
#include "host_device/elementwise.h"
#include "pointwise/squares.cuh"
#include "pointwise/vectors.cuh"

namespace bsk {
namespace {

struct Corners {
  int64_t a, b, out;
  int16_t lines, length;
  bool exists;
};

template <class Number>
BSK_DEVICE Vector<Number> read_input(const bsk_tiling &tiling, const bsk_array &input,
                                     int64_t corner, Piece piece, int count) {
  const int64_t step = bsk_step_stride(&tiling, &input.view);
  const int64_t line = corner + piece.line * bsk_line_stride(&tiling, &input.view);
  return load_vector<Number>(input, line + piece.at * step, step, count);
}

template <class Number, class Operation>
BSK_DEVICE Vector<Number> pairwise(Vector<Number> a, Vector<Number> b, Operation operation) {
#pragma unroll
  for (int i = 0; i < BSK_VECTOR; i++) a.values[i] = operation(a.values[i], b.values[i]);
  return a;
}

template <class Number>
BSK_DEVICE Vector<Number> compute(bsk_arithmetic arithmetic, Vector<Number> a, Vector<Number> b) {
  constexpr bool DIVIDES = static_cast<Number>(0.5) != 0;
  if constexpr (DIVIDES)
    if (arithmetic == BSK_DIVIDE) return pairwise(a, b, [](Number x, Number y) { return x / y; });
  if (arithmetic == BSK_ADD) return pairwise(a, b, [](Number x, Number y) { return x + y; });
  if (arithmetic == BSK_SUBTRACT) return pairwise(a, b, [](Number x, Number y) { return x - y; });
  // Without the 1u, narrow integers would be multiplied as ints, which must not overflow.
  return pairwise(a, b, [](Number x, Number y) { return 1u * x * y; });
}

// Integers are unsigned here, so that they wrap around.
template <class Number>
__global__ void __launch_bounds__(BSK_TILED_THREADS)
    elementwise(const __grid_constant__ bsk_elementwise_call call) {
  __shared__ Corners table[MOST_SQUARES<BSK_TILED_PIECES * BSK_VECTOR>];
  const bool has_work = describe_group(call.tiling, table, [&](const bsk_square &square) {
    return Corners{
        bsk_square_offset(&call.a.view, &square),   bsk_square_offset(&call.b.view, &square),
        bsk_square_offset(&call.out.view, &square), static_cast<int16_t>(square.lines),
        static_cast<int16_t>(square.length),        true};
  });
  if (!has_work) return;
#pragma unroll 1
  for (int turn = 0; turn < BSK_TILED_PIECES; turn++) {
    const Piece piece = piece_at<BSK_VECTOR>(call.tiling, turn);
    const Corners &corners = table[piece.square];
    const int count = piece.inside<BSK_VECTOR>(corners.lines, corners.length);
    Vector<Number> result = {};
    if (count > 0)
      result =
          compute(call.arithmetic, read_input<Number>(call.tiling, call.a, corners.a, piece, count),
                  read_input<Number>(call.tiling, call.b, corners.b, piece, count));
    if (corners.exists)
      store_vector(call.out, corners.out + piece.line * call.tiling.pitch + piece.at, count,
                   result);
  }
}

} // namespace
} // namespace bsk

const bsk_kernel bsk_elementwise_float_kernel = BSK_TILED_KERNEL(bsk::elementwise<float>);
const bsk_kernel bsk_elementwise_f64_kernel = BSK_TILED_KERNEL(bsk::elementwise<double>);
const bsk_kernel bsk_elementwise_i8_kernel = BSK_TILED_KERNEL(bsk::elementwise<uint8_t>);
const bsk_kernel bsk_elementwise_i16_kernel = BSK_TILED_KERNEL(bsk::elementwise<uint16_t>);
const bsk_kernel bsk_elementwise_i32_kernel = BSK_TILED_KERNEL(bsk::elementwise<uint32_t>);
const bsk_kernel bsk_elementwise_i64_kernel = BSK_TILED_KERNEL(bsk::elementwise<uint64_t>);
