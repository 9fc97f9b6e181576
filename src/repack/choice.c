#include "repack/choice.h"

#include <bsk/layout_algebra.h>
#include <bsk/topology.h>
#include <string.h>

#include "layout/layout.h"
#include "matmul/plan.h"

enum { LINE_BYTES = 128 };

// Below this the launch that copies an output costs more than slow stores do.
enum { LEAST_OUTPUT_BYTES = 4 << 20 };

bsk_operand bsk_without_repeats(bsk_operand input) {
  const bsk_block_grid grid = bsk_layout_grid(input.layout);
  if (!input.batch_stride && grid.batch == 1) input.batch = bsk_min(input.batch, 1);
  if (!input.head_stride && grid.heads == 1) input.heads = bsk_min(input.heads, 1);
  return input;
}

// A row starts a cache line, unless that would waste much of a short one.
static int64_t padded_stride(int64_t cols, bsk_type type) {
  const int64_t size = bsk_type_size(type);
  const int unit = cols * size >= 4 * LINE_BYTES ? LINE_BYTES : BSK_CHUNK_BYTES;
  return bsk_round_up(cols, unit / size);
}

// ---- What is wrong with an operand ----

static bool lacks_contiguous_k(const bsk_matmul_params *params, bsk_role role,
                               const bsk_operand *input) {
  const bool exact_f32 = input->type == BSK_F32 && params->precision != BSK_PRECISION_TF32;
  return bsk_type_size(input->type) != 2 && !exact_f32 &&
         input->orientation != (role == BSK_ROLE_A ? BSK_AS_STORED : BSK_TRANSPOSED);
}

static const char *input_reason(const bsk_matmul_params *params, bsk_role role,
                                const bsk_operand *input) {
  if (lacks_contiguous_k(params, role, input)) return "tensor cores need k contiguous in its type";
  return bsk_is_aligned(input, BSK_CHUNK_BYTES) ? NULL : "it is not aligned to 16 bytes";
}

static const char *output_reason(const bsk_matmul_params *params) {
  if (params->second_output || bsk_is_gradient(params->activation)) return NULL;
  if (bsk_is_aligned(&params->out, BSK_CHUNK_BYTES)) return NULL;
  return bsk_operand_bytes(params->out) < LEAST_OUTPUT_BYTES ? NULL
                                                             : "it is not aligned to 16 bytes";
}

// ---- Mending it ----

// A vector without gaps is as well one row as one column, so it may need no copy.
static void turn_vector(bsk_matmul_params *params, bsk_role role) {
  bsk_operand *input = bsk_operand_in(params, role), turned = bsk_transposed(*input);
  if (input->format != BSK_FORMAT_DENSE || input->cols != 1 || input->row_stride != 1) return;
  turned.rows = 1;
  turned.cols = input->rows;
  turned.row_stride = padded_stride(turned.cols, turned.type);
  if (input_reason(params, role, input) && !input_reason(params, role, &turned)) *input = turned;
}

static bsk_status mirror(const bsk_layout *layout, bsk_layout **mirrored) {
  if (!layout->is_dynamic) return bsk_layout_transpose(layout, mirrored);
  bsk_block_grid grid = layout->grid;
  grid.rows = layout->grid.cols, grid.cols = layout->grid.rows;
  return bsk_layout_dynamic(
      grid, BSK_CAPACITY(.pattern_blocks = layout->pattern_capacity, .traversal = BSK_ROWS_ONLY),
      mirrored);
}

static bsk_status describe_copy(bsk_repacking *repacking, bsk_role role) {
  bsk_operand *operand = bsk_operand_in(&repacking->repacked, role), copy;
  const bool turns = role != BSK_ROLE_OUT && lacks_contiguous_k(&repacking->direct, role, operand);
  const bsk_operand source = bsk_without_repeats(*operand);
  if (source.layout) {
    if (turns) BSK_TRY(mirror(source.layout, &repacking->mirrors[role]));
    copy = bsk_sparse(turns ? repacking->mirrors[role] : source.layout, source.type);
  } else {
    copy = turns ? bsk_dense(source.cols, source.rows, source.type)
                 : bsk_dense(source.rows, source.cols, source.type);
    copy.row_stride = padded_stride(copy.cols, copy.type);
  }
  copy.orientation = turns ? bsk_transposed(source).orientation : source.orientation;
  *operand = bsk_batched(copy, source.batch, source.heads);
  return BSK_OK;
}

// ---- Whether that helps ----

// Gives NULL if there is none. Asking is no choice yet, so it logs nothing.
static bsk_status variant_for(const bsk_context *context, const bsk_matmul_params *params,
                              const char **variant) {
  const bsk_context quiet = {.facts = context->facts, .gpu = context->gpu};
  *variant = NULL;
  const bsk_status status = bsk_check_product(&quiet, params, variant);
  return status == BSK_ERROR_OUT_OF_MEMORY ? status : BSK_OK;
}

static bsk_status keep_if_it_helps(const bsk_context *context, bsk_repacking *repacking) {
  bsk_matmul_params direct = repacking->direct;
  direct.variant = NULL; // a forced one has refused these operands
  const char *slow, *fast;
  BSK_TRY(variant_for(context, &direct, &slow));
  BSK_TRY(variant_for(context, &repacking->repacked, &fast));
  if (!slow || !fast || (bsk_repacks_input(repacking) && strcmp(slow, fast) == 0)) {
    memset(repacking->reasons, 0, sizeof repacking->reasons);
    repacking->repacked = repacking->direct;
    return BSK_OK;
  }
  if (bsk_repacks_input(repacking)) {
    // Naming the slow kernel spares a warning that most runs do not deserve.
    direct.variant = slow;
    direct.tuning = NULL;
  }
  repacking->direct = direct;
  return BSK_OK;
}

static bool is_empty(const bsk_matmul_params *params) {
  return !bsk_operand_bytes(params->a) || !bsk_operand_bytes(params->b) ||
         !bsk_operand_bytes(params->out);
}

static bsk_status choose(const bsk_context *context, bsk_repacking *repacking) {
  bsk_matmul_params *direct = &repacking->direct;
  for (bsk_role role = BSK_ROLE_A; role <= BSK_ROLE_B; role++) {
    turn_vector(direct, role);
    repacking->reasons[role] = input_reason(direct, role, bsk_operand_in(direct, role));
  }
  repacking->reasons[BSK_ROLE_OUT] = output_reason(direct);
  repacking->repacked = *direct;
  for (bsk_role role = 0; role < BSK_ROLES; role++)
    if (repacking->reasons[role]) BSK_TRY(describe_copy(repacking, role));
  return bsk_repacks(repacking) ? keep_if_it_helps(context, repacking) : BSK_OK;
}

bsk_status bsk_choose_repacking(const bsk_context *context, const bsk_matmul_params *params,
                                bsk_repacking *repacking) {
  BSK_REQUIRE(context);
  bsk_matmul_problem problem;
  BSK_TRY(bsk_matmul_problem_init(params, &problem));
  problem.asked.size = sizeof problem.asked;
  *repacking = (bsk_repacking){.direct = problem.asked, .repacked = problem.asked};
  if (!context->gpu || is_empty(&problem.asked)) return BSK_OK;
  const char *forced = problem.asked.variant, *runs = NULL;
  if (forced) BSK_TRY(variant_for(context, &problem.asked, &runs));
  if (runs && strcmp(runs, forced) == 0) return BSK_OK;
  const bsk_status status = choose(context, repacking);
  if (status != BSK_OK) bsk_repacking_destroy(repacking);
  return status;
}

void bsk_repacking_destroy(bsk_repacking *repacking) {
  for (bsk_role role = 0; role < BSK_ROLES; role++) bsk_layout_destroy(repacking->mirrors[role]);
}
