// Planning and running the means and the norms of blocks.
#include <bsk/summary.h>

#include "block_norms/cpu.h"
#include "core/params.h"
#include "plan/plan.h"
#include "topology/topology.h"

typedef struct planned_summary {
  bsk_plan base;
  bsk_summary_params asked;
  bsk_summary_call call;
} planned_summary;

static const bsk_operation operations[] = {
    [BSK_MEANS] = {"bsk_block_means", sizeof(planned_summary)},
    [BSK_NORMS] = {"bsk_block_norms", sizeof(planned_summary)}};

static bsk_status check_in(const bsk_summary_params *asked, bsk_summary kind) {
  const bsk_operand *in = &asked->in;
  BSK_TRY(bsk_check_operand("in", in, BSK_TAKES_DYNAMIC));
  BSK_TRY(bsk_grid_check(bsk_grid(bsk_rows(in), bsk_cols(in), asked->block)));
  if (in->layout && kind == BSK_MEANS) return BSK_UNSUPPORTED("in is sparse; it must be dense");
  if (in->layout && in->layout->grid.block != asked->block)
    return BSK_UNSUPPORTED("block is %d, but in has blocks of %d; they must be the same",
                           asked->block, in->layout->grid.block);
  if (bsk_is_wide_float(in->type)) return BSK_OK;
  return BSK_UNSUPPORTED("in is %s; it must be f16, bf16 or f32", bsk_type_name(in->type));
}

static bsk_status check_out(const bsk_summary_params *asked, bsk_summary kind) {
  const bsk_operand *in = &asked->in, *out = &asked->out;
  const int64_t rows = bsk_ceil_div(bsk_rows(in), asked->block);
  const int64_t cols = kind == BSK_MEANS ? bsk_cols(in) : bsk_ceil_div(bsk_cols(in), asked->block);
  BSK_TRY(bsk_check_output("out", out));
  if (out->layout || !bsk_is_wide_float(out->type))
    return BSK_UNSUPPORTED("out must be dense, and f16, bf16 or f32");
  if (out->batch == in->batch && out->heads == in->heads && bsk_rows(out) == rows &&
      bsk_cols(out) == cols)
    return BSK_OK;
  return BSK_INVALID("out is %" PRId64 " x %" PRId64 " x %" PRId64 " x %" PRId64
                     " (batch, heads, rows, cols), but in and block need %" PRId64 " x %" PRId64
                     " x %" PRId64 " x %" PRId64,
                     out->batch, out->heads, bsk_rows(out), bsk_cols(out), in->batch, in->heads,
                     rows, cols);
}

static bsk_status check_lengths(const bsk_summary_params *asked, bsk_summary kind) {
  const bsk_operand *lengths = &asked->lengths;
  if (kind != BSK_MEANS) return BSK_INVALID("lengths is given, but only means have any");
  BSK_TRY(bsk_check_input("lengths", lengths));
  BSK_TRY(bsk_check_broadcast("lengths", lengths, asked->in.batch, asked->in.heads));
  if (lengths->layout || lengths->type != BSK_I32)
    return BSK_UNSUPPORTED("lengths must be dense, and i32");
  if (bsk_rows(lengths) == 1 && bsk_cols(lengths) == bsk_rows(&asked->out)) return BSK_OK;
  return BSK_INVALID("lengths is %" PRId64 " x %" PRId64 "; it must be 1 x %" PRId64,
                     bsk_rows(lengths), bsk_cols(lengths), bsk_rows(&asked->out));
}

static bsk_status fill_plan(planned_summary *plan, bsk_summary kind) {
  const bsk_summary_params *asked = &plan->asked;
  const int32_t part_cols = kind == BSK_MEANS ? BSK_MEAN_COLS : asked->block;
  bsk_summary_call *call = &plan->call;
  *call = (bsk_summary_call){.in.aligned = bsk_is_aligned(&asked->in, BSK_CHUNK_BYTES),
                             .out.view = bsk_operand_view(&asked->out),
                             .lengths.view = bsk_operand_view(&asked->lengths),
                             .heads = asked->in.heads,
                             .parts_down = bsk_rows(&asked->out),
                             .parts_across = bsk_ceil_div(bsk_cols(&asked->in), part_cols),
                             .block = asked->block,
                             .part_cols = part_cols,
                             .part_warps =
                                 kind == BSK_NORMS && asked->block >= 128 ? BSK_SUMMARY_WARPS : 1};
  call->parts = bsk_saturating_mul(asked->in.batch * asked->in.heads,
                                   (int64_t)call->parts_down * call->parts_across);
  BSK_TRY(bsk_plan_view(&plan->base, &asked->in, &call->in.view));
  return bsk_plan_prepare(&plan->base, BSK_PORTABLE_KERNEL(bsk_summary_kernels[kind]));
}

static bsk_status plan_summary(bsk_context *context, const bsk_summary_params *params,
                               bsk_summary kind, bsk_plan **plan) {
  bsk_summary_params asked;
  BSK_REQUIRE(context);
  BSK_REQUIRE(plan);
  BSK_TRY(BSK_IMPORT(params, &asked));
  BSK_TRY(bsk_check_choice("reserved", asked.reserved, 0));
  BSK_TRY(check_in(&asked, kind));
  BSK_TRY(check_out(&asked, kind));
  if (asked.lengths.format)
    BSK_TRY(check_lengths(&asked, kind));
  else
    asked.lengths = (bsk_operand){0};
  bsk_plan *built;
  BSK_TRY(bsk_plan_new(context, &operations[kind], &built));
  ((planned_summary *)built)->asked = asked;
  return bsk_plan_publish(fill_plan((planned_summary *)built, kind), built, plan);
}

static bsk_status run_summary(const bsk_plan *base, const bsk_summary_args *args, bsk_summary kind,
                              bsk_stream stream) {
  bsk_summary_args given;
  BSK_TRY(bsk_check_plan(base, &operations[kind]));
  BSK_TRY(BSK_IMPORT(args, &given));
  const planned_summary *plan = (const planned_summary *)base;
  const bsk_summary_params *asked = &plan->asked;
  const bsk_operand pattern = bsk_topology_operand(asked->in.layout);
  BSK_TRY(BSK_CHECK_REGIONS({"in", &asked->in, given.in, BSK_IS_READ},
                            {"lengths", &asked->lengths, given.lengths, BSK_IS_READ},
                            {"topology", &pattern, given.topology, BSK_IS_READ},
                            {"out", &asked->out, given.out, BSK_IS_WRITTEN}));
  bsk_summary_call call = plan->call;
  call.in.data = (void *)given.in;
  call.lengths.data = (void *)given.lengths;
  call.out.data = given.out;
  bsk_view_topology(&call.in.view, &asked->in, given.topology);
  if (base->context->gpu)
    return bsk_plan_launch_early(base, BSK_PORTABLE_KERNEL(bsk_summary_kernels[kind]),
                                 bsk_ceil_div(call.parts, BSK_SUMMARY_WARPS / call.part_warps),
                                 &call, stream);
  for (int64_t part = 0; part < call.parts; part++) bsk_summarise_on_cpu(&call, kind, part);
  return BSK_OK;
}

bsk_status bsk_block_means_plan(bsk_context *context, const bsk_summary_params *params,
                                bsk_plan **plan) {
  return plan_summary(context, params, BSK_MEANS, plan);
}

bsk_status bsk_block_norms_plan(bsk_context *context, const bsk_summary_params *params,
                                bsk_plan **plan) {
  return plan_summary(context, params, BSK_NORMS, plan);
}

bsk_status bsk_block_means(const bsk_plan *plan, const bsk_summary_args *args, bsk_stream stream) {
  return run_summary(plan, args, BSK_MEANS, stream);
}

bsk_status bsk_block_norms(const bsk_plan *plan, const bsk_summary_args *args, bsk_stream stream) {
  return run_summary(plan, args, BSK_NORMS, stream);
}
