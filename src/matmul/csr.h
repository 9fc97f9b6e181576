// Planning and launching the kernels that read plain CSR.
#pragma once

#include "host_device/matmul_csr.h"
#include "matmul/cost.h"
#include "matmul/rung.h"

// The work items of a sparse output.
bsk_status bsk_list_output_tiles(bsk_matmul_tables *tables);

// `product` has a run's extents, inputs and epilogue, A's CSR, and a sparse output's work items.
bsk_status bsk_launch_on_csr(const bsk_matmul_variant_row *row, const bsk_matmul_work *work,
                             const bsk_matmul_config *config, const bsk_gpu *gpu,
                             const bsk_product *product, bsk_stream stream);
