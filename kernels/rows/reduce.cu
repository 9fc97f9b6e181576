// The sum or maximum of each row, or of each part of it, in a fixed order and without atomics.
//
// Each thread folds its pieces; the threads of a row then combine, and the first of them writes.
#include "rows/partition.cuh"

namespace bsk {
namespace {

template <class Operation, class Access, class Sees>
BSK_DEVICE void fold(const typename Access::Raw *raws, float *results, Sees sees) {
#pragma unroll
  for (int piece = 0; piece < BSK_REDUCE_PIECES; piece++) {
    float values[Access::COUNT];
    Access::unpack(raws[piece], values);
#pragma unroll
    for (int i = 0; i < Access::COUNT; i++)
      if (sees(piece, i))
        results[i / Access::COLS] = Operation::of(results[i / Access::COLS], values[i]);
  }
}

// As many CTAs as leave each way of reading the registers that it needs.
template <class Access>
constexpr int RESIDENTS = Access::STRADDLES                    ? 2
                          : Access::SKEWED || Access::ROWS > 1 ? 3
                                                               : 4;

template <class Access>
__global__ void __launch_bounds__(BSK_REDUCE_THREADS, RESIDENTS<Access>)
    reduce(const __grid_constant__ bsk_reduce_call call) {
  __shared__ float exchange[Access::ROWS][BSK_REDUCE_THREADS];
  const Share<Access, BSK_REDUCE_PIECES> share(call.partition, call.in.view, call.in.view.cols,
                                               call.in.view);
  if (share.is_spare) return;
  const auto with_operation = [&](auto body) {
    call.reduction == BSK_REDUCTION_SUM ? body(Sum{}) : body(Max{});
  };
  float results[Access::ROWS];
  with_operation([&](auto operation) {
    for (float &result : results) result = operation.IDENTITY;
  });

  for (typename Access::Position ahead = 0; ahead < share.visible_ahead;
       ahead += share.round_length()) {
    typename Access::Raw raws[BSK_REDUCE_PIECES];
    share.load(call.in, ahead, raws);
    with_operation([&](auto operation) {
      if (share.sees_all(ahead))
        fold<decltype(operation), Access>(raws, results, [](int, int) { return true; });
      else
        fold<decltype(operation), Access>(
            raws, results, [&](int piece, int i) { return share.sees(ahead, piece, i); });
    });
  }

  const bsk_view &out = call.out.view;
  const int64_t column =
      bsk_view_matrix(&out, share.batch, share.head) + share.part * out.col_stride;
  // Unrolled, this would be most of the kernel, so the results move down to the first instead.
#pragma unroll 1
  for (int i = 0; i < Access::ROWS; i++) {
    float result = results[0];
    with_operation([&](auto operation) {
      result = share.template combine<decltype(operation)>(result, exchange[i]);
    });
    for (int next = 1; next < Access::ROWS; next++) results[next - 1] = results[next];
    if ((threadIdx.x & share.partner_bits) == 0 && share.row + i < out.rows)
      Singly::store(call.out, column + (share.row + i) * out.row_stride, &result);
  }
}

} // namespace
} // namespace bsk

#define KERNEL(...) BSK_KERNEL((bsk::reduce<__VA_ARGS__>), BSK_REDUCE_THREADS, 0)
#define PER_TYPE(access)                                                                           \
  {KERNEL(bsk::Pieces<BSK_F16, access>), KERNEL(bsk::Pieces<BSK_BF16, access>),                    \
   KERNEL(bsk::Pieces<BSK_F32, access>)}

const bsk_row_kernels bsk_reduce_kernels = {
    KERNEL(bsk::Singly),       PER_TYPE(BSK_READ_ALONG),     PER_TYPE(BSK_READ_SKEWED), {},
    PER_TYPE(BSK_READ_ACROSS), PER_TYPE(BSK_READ_STRADDLING)};
