// An operand's memory on a device, between guards, with a dense copy in doubles for the oracles.
#pragma once

#include "support/harness.h"
#include "support/numbers.h"

enum { POISON = 0xff }; // NaN in every float type

// Device memory between guard bytes. All of it starts as POISON.
// BSK_TEST_GUARDS=0 leaves the guards out, so that a sanitizer sees reads past the end too.
typedef struct buffer {
  bsk_context *context;
  void *data; // aligned as asked, and no better
  size_t bytes;
  uint8_t *allocation;
} buffer;

buffer buffer_new(bsk_context *context, size_t bytes, size_t alignment);

// Fails the test if a guard has changed.
void buffer_free(buffer *memory);

// Fills device memory with copies of a pattern, doubling them on the device.
void repeat_bytes(bsk_context *context, void *memory, size_t bytes, const void *pattern,
                  size_t pattern_bytes);

static inline bsk_operand compressed(bsk_operand operand) {
  return bsk_compressed(operand, BSK_FORMAT_2_4_V1);
}

typedef struct tensor {
  bsk_operand operand;
  buffer memory;
  void *data;
  int64_t batch, heads, rows, cols; // as the operation sees them, after transposition
  int64_t count;                    // their product
  double *values;                   // [batch][heads][rows][cols]; 0 in absent blocks
  int64_t *offsets;                 // of each in memory; -1 in absent blocks
} tensor;

// The memory starts as NaN, and `values` as 0.
tensor tensor_new(bsk_context *context, bsk_operand operand);
void tensor_free(tensor *matrix);

// An index into `values` and `offsets`. A level of 1 broadcasts.
static inline int64_t tensor_index(const tensor *matrix, int64_t batch, int64_t head, int64_t row,
                                   int64_t col) {
  const int64_t which = batch % matrix->batch * matrix->heads + head % matrix->heads;
  return (which * matrix->rows + row) * matrix->cols + col;
}

// Rounds `values` to the type, clears those in absent blocks, and writes them to the device with
// `padding` in the padding of edge blocks. Gaps between rows and matrices hold NaN. A compressed
// tensor is pruned too, has zero padding, and cannot be downloaded.
void tensor_upload(tensor *matrix, double padding);

// Reads `values` back. Fails the test if padding is not zero or a gap has changed.
void tensor_download(tensor *matrix);

// Each sets `values` and uploads them with zero padding.
void tensor_fill(tensor *matrix, double value);
void tensor_fill_integers(tensor *matrix, rng *random, int lowest, int highest);
void tensor_fill_normal(tensor *matrix, rng *random);

static inline bool one_in(rng *random, int64_t count) { return rng_below(random, count) == 0; }

// Just below, at or above a tile; or anything up to `largest`; now and then 0.
int64_t draw_extent(rng *random, int64_t largest);

// A layout from a picture such as "x.x/.x./...", whose rows run through every pattern in turn.
bsk_layout *layout_from_picture(bsk_block_grid grid, const char *picture);

// Each block is stored with the given chance, so rows differ in length and may be empty.
bsk_layout *layout_by_chance(bsk_block_grid grid, rng *random, int percent);
