// Running a grouped product: checking the arguments, and describing them to its kernel.
#include <bsk/quantise.h>

#include "grouped/cpu.h"
#include "grouped/plan.h"
#include "matmul/epilogue.h"
#include "matmul/problem.h"
#include "topology/topology.h"

static bool takes_saved_input(const bsk_grouped_problem *problem) {
  return problem->gate != BSK_GATE_FORWARD && bsk_is_gradient(problem->asked.activation);
}

// A scale of an input, or with the weights' spread the bias.
static bsk_operand vector_operand(const bsk_grouped_problem *run, bool of_tokens, bsk_spread spread,
                                  bsk_type type) {
  const bsk_operand *input = of_tokens ? bsk_tokens_of(run) : bsk_weights_of(run);
  const int64_t tokens = run->swapped ? bsk_rows(input) : bsk_cols(input);
  const int64_t each = spread == BSK_PER_TENSOR ? 1 : of_tokens ? tokens : bsk_rows(&run->a);
  return bsk_array_operand(
      spread, spread > BSK_PER_COL ? bsk_scale_count(*input, spread) : input->batch * each, type);
}

static bsk_status check_memory(const bsk_grouped_problem *run, const bsk_matmul_args *args) {
  const bsk_matmul_params *asked = &run->asked;
  const bsk_operand a_scale = vector_operand(run, run->swapped, asked->a_scale, BSK_F32);
  const bsk_operand b_scale = vector_operand(run, !run->swapped, asked->b_scale, BSK_F32);
  const bsk_operand bias = vector_operand(run, false, asked->bias, bsk_bias_type(asked));
  const bsk_operand offsets = bsk_array_operand(asked->ragged, run->groups + 1, BSK_I32);
  const bsk_operand sources = bsk_array_operand(asked->gathered, run->b.rows, BSK_I32);
  const bsk_operand second = bsk_second_output_of(run), unused = {0};
  const bsk_operand topologies[] = {bsk_topology_operand(asked->a.layout),
                                    bsk_topology_operand(asked->b.layout),
                                    bsk_topology_operand(asked->out.layout)};
  return BSK_CHECK_REGIONS(
      {"a", &asked->a, args->a, BSK_IS_READ}, {"b", &asked->b, args->b, BSK_IS_READ},
      {"offsets", &offsets, args->offsets, BSK_IS_READ},
      {"sources", &sources, args->sources, BSK_IS_READ},
      {"a_scale", &a_scale, args->a_scale, BSK_IS_READ},
      {"b_scale", &b_scale, args->b_scale, BSK_IS_READ}, {"bias", &bias, args->bias, BSK_IS_READ},
      {"saved_input", takes_saved_input(run) ? &asked->out : &unused, args->saved_input,
       BSK_IS_READ},
      {"a_topology", &topologies[0], args->a_topology, BSK_IS_READ},
      {"b_topology", &topologies[1], args->b_topology, BSK_IS_READ},
      {"out_topology", &topologies[2], args->out_topology, BSK_IS_READ},
      {"out", &asked->out, args->out, BSK_IS_WRITTEN},
      {"second_output", &second, args->second_output, BSK_IS_WRITTEN});
}

static bsk_activation without_gate(bsk_activation activation) {
  switch (activation) {
  case BSK_ACTIVATION_SWIGLU: return BSK_ACTIVATION_SILU;
  case BSK_ACTIVATION_GEGLU: return BSK_ACTIVATION_GELU;
  case BSK_ACTIVATION_SWIGLU_GRADIENT: return BSK_ACTIVATION_SILU_GRADIENT;
  case BSK_ACTIVATION_GEGLU_GRADIENT: return BSK_ACTIVATION_GELU_GRADIENT;
  default: return activation;
  }
}

static void describe_epilogue(const bsk_grouped_problem *run, const bsk_matmul_args *args,
                              bsk_grouped_product *product) {
  bsk_epilogue *epilogue = &product->epilogue;
  *epilogue = bsk_describe_epilogue(&run->asked, run->swapped, args);
  epilogue->activation = without_gate(epilogue->activation);
  if (bsk_has_block_scales(&run->asked)) {
    const bsk_operand *weights = bsk_weights_of(run);
    const int32_t pitch = bsk_ceil_div(weights->cols, BSK_SCALE_BLOCK);
    product->a_block_scales = epilogue->scales[0].data;
    product->b_block_scales = epilogue->scales[1].data;
    product->a_scale_steps[0] = bsk_ceil_div(weights->rows, BSK_SCALE_BLOCK) * pitch;
    product->a_scale_steps[1] = product->a_is_k_major ? pitch : 1;
    product->a_scale_steps[2] = product->a_is_k_major ? 1 : pitch;
    product->b_scale_pitch = bsk_ceil_div(product->b.cols, BSK_SCALE_BLOCK);
    epilogue->scales[0].data = epilogue->scales[1].data = NULL;
  }
  epilogue->plain = !epilogue->scales[0].data && !epilogue->scales[1].data && !epilogue->bias.data;
}

// A sparse output's padding is written too.
static void cut_into_tiles(const bsk_grouped_shape *shape, bsk_grouped_product *product) {
  const bool paired = product->gate == BSK_GATE_FORWARD;
  const int32_t whole = bsk_max(product->out.block_height, 1);
  product->rows = paired ? product->out.rows : product->a.rows;
  product->row_step = paired ? shape->half_rows : 2 * shape->half_rows;
  product->second_half = paired ? product->rows : shape->half_rows;
  product->row_tiles = bsk_ceil_div(bsk_round_up(product->rows, whole), product->row_step);
  product->col_tiles = bsk_ceil_div(bsk_round_up(product->b.rows, whole), shape->cols);
}

static bsk_grouped_product describe(const bsk_planned_grouped *plan, const bsk_grouped_problem *run,
                                    const bsk_matmul_args *args) {
  const bool swapped = run->swapped;
  bsk_grouped_product product = {.a = plan->a,
                                 .b = bsk_operand_view(&run->b),
                                 .out = plan->out,
                                 .a_data = swapped ? args->b : args->a,
                                 .b_data = swapped ? args->a : args->b,
                                 .a_is_k_major = bsk_is_k_major(&run->a),
                                 .b_is_k_major = bsk_is_k_major(&run->b),
                                 .out_is_row_major = run->out.orientation == BSK_AS_STORED,
                                 .precision = run->asked.precision,
                                 .ragged_k = bsk_has_ragged_k(run),
                                 .groups = run->groups,
                                 .offsets = args->offsets,
                                 .sources = args->sources,
                                 .source_rows = bsk_tokens_of(run)->rows,
                                 .gate = run->gate};
  product.a.cols = product.b.cols, product.out.cols = product.b.rows;
  bsk_view_topology(&product.a, &run->a, swapped ? args->b_topology : args->a_topology);
  bsk_view_topology(&product.out, &run->out, args->out_topology);
  describe_epilogue(run, args, &product);
  cut_into_tiles(plan->variant->shape, &product);
  product.out_is_aligned = bsk_is_aligned(&run->out, BSK_CHUNK_BYTES) &&
                           (!run->gate || product.rows * bsk_type_size(run->out.type) % 16 == 0);
  return product;
}

// Each group with tokens may end in a tile that is nearly empty.
static int64_t most_tiles(const bsk_grouped_product *product) {
  const int64_t columns = product->ragged_k
                              ? (int64_t)product->groups * product->col_tiles
                              : bsk_min(product->col_tiles + product->groups - 1, product->b.rows);
  return product->groups ? bsk_saturating_mul(columns, product->row_tiles) : 0;
}

bsk_status bsk_run_grouped(const bsk_plan *plan, const bsk_matmul_args *args, bsk_stream stream) {
  const bsk_planned_grouped *planned = (const bsk_planned_grouped *)plan;
  const bsk_grouped_variant *variant = planned->variant;
  bsk_grouped_problem run = planned->problem;
  BSK_TRY(bsk_shorten_grouped(args, &run));
  BSK_TRY(bsk_check_matmul_scalars(&run.asked, args));
  if (args->beta != 0 && (run.gate || takes_saved_input(&run)))
    return BSK_UNSUPPORTED(
        "beta is %g; in a grouped product with a gate or a gradient it must be 0", args->beta);
  BSK_TRY(check_memory(&run, args));

  const bsk_grouped_product product = describe(planned, &run, args);
  const int64_t tiles = most_tiles(&product);
  if (tiles == 0) return BSK_OK;
  const int64_t ctas = bsk_min(tiles, plan->context->facts.sm_count * variant->shape->residents);
  switch (variant->variant.path) {
  case BSK_PATH_CPU: bsk_grouped_on_cpu(&product, variant->shape, 0, 1); return BSK_OK;
  case BSK_PATH_SM90: return bsk_launch_grouped_with_maps(planned, &run, &product, ctas, stream);
  default: return bsk_plan_launch_early(plan, variant->kernel, ctas, &product, stream);
  }
}
