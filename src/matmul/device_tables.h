// The tables of a matmul whose A or output is dynamic, which each run writes in its workspace.
#pragma once

#include "host_device/table_build.h"
#include "matmul/tables.h"

typedef struct bsk_device_tables {
  bsk_table_call call;               // without its views and pointers
  int32_t threads[BSK_TABLE_PASSES]; // 0 for a pass that is left out
  size_t bytes;
} bsk_device_tables;

bsk_table_form bsk_form_of(const bsk_matmul_shape *shape, bool persistent,
                           const bsk_matmul_problem *problem);

// What writing the tables of a form adds to a run, in microseconds.
double bsk_time_to_build(bsk_table_form form, bool persistent);

// Sizes them from the capacity. It also settles the workers, period and raster group in `tables`,
// which get no lists.
bsk_status bsk_size_device_tables(bsk_matmul_tables *tables, bool persistent,
                                  bsk_device_tables *sized);

// Queues the passes. `call` receives the tables' addresses.
bsk_status bsk_write_device_tables(const bsk_context *context, const bsk_device_tables *sized,
                                   const bsk_product *product, void *workspace, bsk_stream stream,
                                   bsk_table_call *call);
