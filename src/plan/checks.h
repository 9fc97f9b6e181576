// Checking operands while planning. `name` is the field that a message blames.
#pragma once

#include "plan/operand.h"

// What an operation takes besides dense operands and those over ordinary layouts, as bits.
enum { BSK_TAKES_COMPRESSED = 1, BSK_TAKES_DYNAMIC = 2 };

bsk_status bsk_check_operand(const char *name, const bsk_operand *operand, unsigned takes);

// For the few operations that can read a compressed operand.
bsk_status bsk_check_any_format(const char *name, const bsk_operand *operand);

// Whether a checked operand's type and blocks have a compressed form.
bsk_status bsk_check_compressible(const char *name, const bsk_operand *operand);

// No two of a checked operand's elements may share an address.
bsk_status bsk_check_no_overlap(const char *name, const bsk_operand *operand);

// A dense or sparse operand.
bsk_status bsk_check_input(const char *name, const bsk_operand *operand);

// As an input, and without overlap.
bsk_status bsk_check_output(const char *name, const bsk_operand *operand);

// Each of the operand's two levels must be 1 or the output's.
bsk_status bsk_check_broadcast(const char *name, const bsk_operand *operand, int64_t batch,
                               int64_t heads);

// A checked operand must be one dense matrix, as it is stored.
bsk_status bsk_require_one_dense_matrix(const char *name, const bsk_operand *operand);
