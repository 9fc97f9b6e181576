// Copies dense lines of any alignment, as padding rows or taking the padding off does.
//
// Threads are independent. Each writes aligned chunks, and reads each from the two aligned chunks
// that it straddles. Only the ends of a line are written in parts.
#include "host_device/lines.h"
#include "move/unaligned.cuh"

namespace bsk {
namespace {

__global__ void __launch_bounds__(BSK_LINE_THREADS, 4)
    copy_lines(const __grid_constant__ bsk_line_call call) {
  const bsk_line_share share =
      bsk_line_share_of(&call, static_cast<int64_t>(blockIdx.x) * BSK_LINE_THREADS + threadIdx.x);
  if (!share.exists) return;
  const uint8_t *from = call.in + share.in;
  const int step = BSK_CHUNK_BYTES << call.lane_shift, span = BSK_LINE_PIECES * step;
  const int begin = bsk_up_to(-share.at, span), end = bsk_up_to(call.line_bytes - share.at, span);
  const int skip = misalignment(from);

  // At the very ends of the input the aligned chunks would reach outside it.
  if (share.in < skip || share.in - skip + span > call.in_bytes) {
#pragma unroll 1
    for (int at = 0; at < end; at += step)
      ChunkPart<uint8_t>{call.out + share.out + at, begin - at, end - at}.store(
          ChunkPart<const uint8_t>{from + at, begin - at, end - at}.load_singly());
    return;
  }
  Chunk low[BSK_LINE_PIECES] = {}, high[BSK_LINE_PIECES] = {};
#pragma unroll
  for (int piece = 0; piece < BSK_LINE_PIECES; piece++) {
    const Chunk *chunks = reinterpret_cast<const Chunk *>(from - skip + piece * step);
    if (piece * step < end) low[piece] = chunks[0];
    if (piece * step < end && skip) high[piece] = chunks[1];
  }
#pragma unroll
  for (int piece = 0; piece < BSK_LINE_PIECES; piece++) {
    const int at = piece * step;
    if (at < end)
      ChunkPart<uint8_t>{call.out + share.out + at, begin - at, end - at}.store(
          straddle(low[piece], high[piece], skip));
  }
}

} // namespace
} // namespace bsk

const bsk_kernel bsk_line_kernel = BSK_KERNEL(bsk::copy_lines, BSK_LINE_THREADS, 0);
