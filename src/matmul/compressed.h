// The rules of the variants for a compressed A.
#pragma once

#include "matmul/variants.h"

// What they demand beyond the other variants of their path.
const char *bsk_compressed_refusal(const bsk_variant *variant, const bsk_matmul_problem *problem);

bsk_objection bsk_compressed_drawback;
