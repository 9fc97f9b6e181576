// The matmul kernels for a compressed A. They read the same tables as the others.
#pragma once

#include "host_device/bricks.h"
#include "host_device/matmul_sm90.h"

enum { BSK_LARGEST_BRICK_BYTES = 4096 + BSK_BRICK_METADATA_BYTES };

// The columns of B that one TMA instruction moves. A narrow B gets a narrow box, because TMA fills
// in zeros slowly.
BSK_INLINE int bsk_box_for(int64_t n) { return n <= 16 ? 16 : n <= 32 ? 32 : BSK_TMA_BOX; }

BSK_BEGIN_DECLS
extern const bsk_kernel bsk_matmul_sm90_s24_512x192, bsk_matmul_sm90_s24_256x256,
    bsk_matmul_sm90_s24_128x256, bsk_matmul_sm90_s24_64x256, bsk_matmul_sm90_s24_128x64,
    bsk_matmul_sm90_s24_64x64;
extern const bsk_kernel bsk_matmul_sm80_s24_128x128, bsk_matmul_sm80_s24_64x128,
    bsk_matmul_sm80_s24_64x32;
BSK_END_DECLS
