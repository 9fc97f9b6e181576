// Which of a matmul's operands to copy into the workspace, and in what form. It needs no device.
#pragma once

#include <bsk/matmul.h>
#include <stdbool.h>

typedef enum bsk_role { BSK_ROLE_A, BSK_ROLE_B, BSK_ROLE_OUT, BSK_ROLES } bsk_role;

typedef struct bsk_repacking {
  bsk_matmul_params direct;   // on the caller's memory, for runs without the workspace
  bsk_matmul_params repacked; // with a copy in place of each operand that has a reason
  const char *reasons[BSK_ROLES];
  bsk_layout *mirrors[BSK_ROLES]; // of the sparse copies that are transposed
} bsk_repacking;

// Checks `params`. After success, bsk_repacking_destroy must follow.
bsk_status bsk_choose_repacking(const bsk_context *context, const bsk_matmul_params *params,
                                bsk_repacking *repacking);
void bsk_repacking_destroy(bsk_repacking *repacking);

static inline bool bsk_repacks_input(const bsk_repacking *repacking) {
  return repacking->reasons[BSK_ROLE_A] || repacking->reasons[BSK_ROLE_B];
}
static inline bool bsk_repacks(const bsk_repacking *repacking) {
  return bsk_repacks_input(repacking) || repacking->reasons[BSK_ROLE_OUT];
}

static inline bsk_operand *bsk_operand_in(bsk_matmul_params *params, bsk_role role) {
  return role == BSK_ROLE_A ? &params->a : role == BSK_ROLE_B ? &params->b : &params->out;
}

// An input with one matrix at each level where a stride of 0 repeats it.
bsk_operand bsk_without_repeats(bsk_operand input);
