// Planning the walk along rows: how a kernel reads, and which threads take which strip.
#pragma once

#include "host_device/rows.h"
#include "plan/argument.h"

// What an operation asks of the walk.
typedef struct bsk_row_needs {
  int pieces;       // that a thread should get
  int most_threads; // in a CTA
  bool reduces;     // it writes one value for each row, and not every stored element
} bsk_row_needs;

typedef struct bsk_row_launch {
  bsk_row_access access;
  bsk_row_partition partition;
  int threads, shared_bytes;
  int64_t ctas;
} bsk_row_launch;

// Why an argument cannot be read 16 bytes at a time, or NULL.
const char *bsk_why_singly(const bsk_argument *argument);

// The fastest way to read it.
bsk_row_access bsk_access_for(const bsk_argument *argument);

// Lists the strips of a sparse argument, and chooses the threads. It needs no device.
bsk_status bsk_cut_strips(const bsk_argument *argument, bsk_row_needs needs, bsk_row_launch *launch,
                          bsk_list *strips);

// `launch->access` must be set. Uploads a sparse argument's strips.
bsk_status bsk_plan_partition(bsk_plan *plan, const bsk_argument *argument, bsk_row_needs needs,
                              bsk_row_launch *launch);

// A planned launch, for an argument that a run may have shortened.
bsk_row_launch bsk_launch_for(bsk_row_launch planned, const bsk_argument *argument,
                              bsk_row_needs needs);

// Loads the kernels that runs of the launch may use.
bsk_status bsk_prepare_rows(const bsk_plan *plan, const bsk_row_kernels *kernels,
                            bsk_row_access access, bsk_type type);

bsk_status bsk_launch_rows(const bsk_plan *plan, const bsk_row_kernels *kernels,
                           const bsk_row_launch *launch, bsk_type type, const void *call,
                           bsk_stream stream);
