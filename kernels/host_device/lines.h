// Copying a dense operand to another of its orientation, line by line, at any alignment.
//
// A line is a row as it is stored. It is cut into segments, which start at the output's sectors. A
// few adjacent lanes take one, and each of them every so many chunks of it.
#pragma once

#include "host_device/kernel.h"

enum { BSK_LINE_THREADS = 256, BSK_LINE_PIECES = 4, BSK_SECTOR_BYTES = 32 };

// In bytes.
typedef struct bsk_line_strides {
  int64_t line, head, batch;
} bsk_line_strides;

typedef struct bsk_line_call {
  const uint8_t *in;
  uint8_t *out;
  bsk_line_strides in_strides, out_strides;
  int64_t in_bytes; // from in's first element to the end of its last
  int64_t line_bytes;
  uint32_t segments, lines, heads; // of a line, a matrix and a batch entry
  uint32_t all_segments;
  int32_t lane_shift; // the logarithm of a segment's lanes, of which there are at least 2
} bsk_line_call;

// A thread's first chunk: where it starts in both operands, and in its line.
typedef struct bsk_line_share {
  int64_t in, out, at;
  bool exists;
} bsk_line_share;

BSK_INLINE bsk_line_share bsk_line_share_of(const bsk_line_call *call, int64_t thread) {
  const uint32_t segment = (uint32_t)(thread >> call->lane_shift);
  const uint32_t line = segment / call->segments, matrix = line / call->lines;
  const uint32_t row = line % call->lines, batch = matrix / call->heads,
                 head = matrix % call->heads;
  const bsk_line_strides *from = &call->in_strides, *to = &call->out_strides;
  const int64_t out = row * to->line + head * to->head + batch * to->batch;
  const int64_t chunk =
      ((int64_t)(segment % call->segments) * BSK_LINE_PIECES << call->lane_shift) +
      (thread & ((1 << call->lane_shift) - 1));
  const int64_t at =
      chunk * BSK_CHUNK_BYTES - (int64_t)(((uintptr_t)call->out + out) % BSK_SECTOR_BYTES);
  const bsk_line_share share = {row * from->line + head * from->head + batch * from->batch + at,
                                out + at, at, segment < call->all_segments};
  return share;
}

BSK_BEGIN_DECLS
extern const bsk_kernel bsk_line_kernel;
BSK_END_DECLS
