// The rules of the variants for a compressed A.
#pragma once

#include "host_device/matmul_compressed.h"
#include "matmul/variants.h"

// What they demand beyond the other variants of their path.
const char *bsk_compressed_refusal(const bsk_variant *variant, const bsk_matmul_problem *problem);

bsk_objection bsk_compressed_drawback;

// As bsk_list_tiles, for clusters of two CTAs.
bsk_status bsk_list_cluster_tiles(bsk_matmul_tables *tables);
