// Planning and running the four operations on 2:4 matrices. host_device/two_four.h does their work.
#include <bsk/two_four.h>

#include "core/arithmetic.h"
#include "core/params.h"
#include "host_device/two_four.h"
#include "layout/layout.h"
#include "plan/plan.h"
#include "two_four/cpu.h"

typedef struct planned_work {
  bsk_plan base;
  bsk_operand in, out; // a check has its input as both
  bsk_two_four_work work;
  const bsk_kernel *kernel;
} planned_work;

static const bsk_operation pruning = {"bsk_prune", sizeof(planned_work)};
static const bsk_operation checking = {"bsk_prune_check", sizeof(planned_work)};
static const bsk_operation compressing = {"bsk_compress", sizeof(planned_work)};
static const bsk_operation decompressing = {"bsk_decompress", sizeof(planned_work)};

static bsk_status check_operand(const char *name, const bsk_operand *operand, bool compressed) {
  if (!compressed) {
    BSK_TRY(bsk_check_input(name, operand));
    return bsk_check_compressible(name, operand);
  }
  BSK_TRY(bsk_check_any_format(name, operand));
  if (!bsk_is_compressed(operand))
    return BSK_INVALID("%s is not compressed; describe it with bsk_compressed()", name);
  if (operand->orientation != BSK_AS_STORED)
    return BSK_INVALID("%s is compressed and transposed; transpose the other operand instead",
                       name);
  return BSK_OK;
}

static bsk_status check_pair(bsk_two_four_task task, const bsk_operand *in,
                             const bsk_operand *out) {
  BSK_TRY(check_operand("in", in, task == BSK_TASK_DECOMPRESS));
  BSK_TRY(check_operand("out", out, task == BSK_TASK_COMPRESS));
  BSK_TRY(bsk_check_no_overlap("out", out));
  if (in->type != out->type)
    return BSK_INVALID("in is %s and out is %s; they must have the same type",
                       bsk_type_name(in->type), bsk_type_name(out->type));
  if (bsk_rows(in) != bsk_rows(out) || bsk_cols(in) != bsk_cols(out))
    return BSK_INVALID("after transposition in is %" PRId64 " x %" PRId64 " and out is %" PRId64
                       " x %" PRId64 "; they must be equal",
                       bsk_rows(in), bsk_cols(in), bsk_rows(out), bsk_cols(out));
  return bsk_check_broadcast("in", in, out->batch, out->heads);
}

static bool moves_whole_groups(const bsk_operand *operand) {
  const bsk_brick brick = bsk_brick_of(operand->type);
  return operand->orientation == BSK_AS_STORED && bsk_is_aligned(operand, brick.group * brick.size);
}

static bsk_status count_bricks(planned_work *plan) {
  const bsk_operand *out = &plan->out;
  const bsk_block_grid grid = bsk_layout_grid(out->layout);
  const bsk_brick brick = bsk_brick_of(out->type);
  bsk_two_four_work *work = &plan->work;
  const int64_t down = bsk_ceil_div(out->layout ? grid.block : bsk_rows(out), BSK_BRICK_ROWS);
  const int64_t across =
      (out->layout ? grid.block : bsk_brick_pitch(out->type, bsk_cols(out))) / brick.cols;
  const bsk_slabs slabs = bsk_slabs_of(out);
  work->areas = out->layout ? out->layout->blocks : 1;
  const int64_t bricks = bsk_saturating_mul(bsk_saturating_mul(down, across),
                                            bsk_saturating_mul(work->areas, slabs.count));
  if (bricks > INT32_MAX)
    return BSK_UNSUPPORTED("the matrices have %" PRId64 " bricks of 64 rows; one call takes below "
                           "2^31",
                           bricks);
  work->bricks = bricks;
  work->down = down;
  work->across = across;
  work->shared_heads = slabs.heads;
  work->heads = out->heads;
  if (out->layout) {
    work->block_rows = bsk_ceil_div(bsk_rows(out), grid.block);
    work->patterns = out->layout->patterns;
    work->pattern_heads = grid.heads;
  }
  return BSK_OK;
}

static const bsk_kernel *kernel_for(bsk_two_four_task task, bsk_type type) {
  if (task != BSK_TASK_COMPRESS) return BSK_PORTABLE_KERNEL(bsk_two_four_kernel);
  if (type == BSK_F32) return BSK_PORTABLE_KERNEL(bsk_compress_kernel.f32);
  if (type == BSK_I8) return BSK_PORTABLE_KERNEL(bsk_compress_kernel.i8);
  if (bsk_is_fp8(type)) return BSK_PORTABLE_KERNEL(bsk_compress_kernel.fp8);
  return BSK_PORTABLE_KERNEL(bsk_compress_kernel.f16);
}

static bsk_status prepare(planned_work *plan) {
  BSK_TRY(count_bricks(plan));
  plan->work.in_transposed = plan->in.orientation == BSK_TRANSPOSED;
  plan->work.in_whole = moves_whole_groups(&plan->in);
  plan->work.out_whole = moves_whole_groups(&plan->out);
  BSK_TRY(bsk_plan_view(&plan->base, &plan->in, &plan->work.in));
  BSK_TRY(bsk_plan_view(&plan->base, &plan->out, &plan->work.out));
  plan->kernel = kernel_for(plan->work.task, plan->in.type);
  if (plan->base.context->gpu && plan->work.task == BSK_TASK_COMPRESS)
    plan->base.variant = "sm80-compress";
  return bsk_plan_prepare(&plan->base, plan->kernel);
}

static bsk_status make_plan(bsk_context *context, const bsk_operation *operation,
                            bsk_two_four_task task, const bsk_operand *in, const bsk_operand *out,
                            bsk_plan **plan) {
  BSK_REQUIRE(plan);
  if (task != BSK_TASK_CHECK) BSK_TRY(check_pair(task, in, out));
  bsk_plan *base;
  BSK_TRY(bsk_plan_new(context, operation, &base));
  planned_work *built = (planned_work *)base;
  built->in = *in;
  built->out = *out;
  built->work.task = task;
  return bsk_plan_publish(prepare(built), base, plan);
}

bsk_status bsk_prune_plan(bsk_context *context, const bsk_prune_params *params, bsk_plan **plan) {
  bsk_prune_params asked;
  BSK_TRY(BSK_IMPORT(params, &asked));
  BSK_TRY(bsk_check_choice("pruning", asked.pruning, BSK_PRUNING_TILE));
  BSK_TRY(bsk_check_choice("reserved", asked.reserved, 0));
  const bsk_two_four_task task =
      asked.pruning == BSK_PRUNING_TILE ? BSK_TASK_PRUNE_TILES : BSK_TASK_PRUNE_STRIPS;
  return make_plan(context, &pruning, task, &asked.in, &asked.out, plan);
}

bsk_status bsk_compress_plan(bsk_context *context, const bsk_compression_params *params,
                             bsk_plan **plan) {
  bsk_compression_params asked;
  BSK_TRY(BSK_IMPORT(params, &asked));
  return make_plan(context, &compressing, BSK_TASK_COMPRESS, &asked.in, &asked.out, plan);
}

bsk_status bsk_decompress_plan(bsk_context *context, const bsk_compression_params *params,
                               bsk_plan **plan) {
  bsk_compression_params asked;
  BSK_TRY(BSK_IMPORT(params, &asked));
  return make_plan(context, &decompressing, BSK_TASK_DECOMPRESS, &asked.in, &asked.out, plan);
}

bsk_status bsk_prune_check_plan(bsk_context *context, const bsk_prune_check_params *params,
                                bsk_plan **plan) {
  bsk_prune_check_params asked;
  BSK_TRY(BSK_IMPORT(params, &asked));
  const bsk_operand *in = &asked.in;
  BSK_TRY(check_operand("in", in, false));
  if (bsk_saturating_mul(in->batch * in->heads, bsk_saturating_mul(in->rows, in->cols)) ==
      INT64_MAX)
    return BSK_UNSUPPORTED("in has 2^63 elements or more, which an offender cannot number");
  return make_plan(context, &checking, BSK_TASK_CHECK, in, in, plan);
}

static bsk_status launch(const planned_work *plan, const void *in, void *out, bsk_stream stream) {
  bsk_two_four_work work = plan->work;
  work.in_data = in;
  work.out_data = out;
  if (!plan->base.context->gpu) {
    bsk_two_four_on_cpu(&work, work.bricks);
    return BSK_OK;
  }
  if (work.task == BSK_TASK_CHECK) {
    work.task = BSK_TASK_RESET_OFFENDER;
    BSK_TRY(bsk_plan_launch(&plan->base, plan->kernel, 1, &work, stream));
    work.task = BSK_TASK_CHECK;
  }
  const int each = work.task == BSK_TASK_COMPRESS ? BSK_BRICKS_PER_CTA : 1;
  return bsk_plan_launch(&plan->base, plan->kernel, bsk_ceil_div(work.bricks, each), &work, stream);
}

static bsk_status run(const bsk_plan *plan, const bsk_operation *operation,
                      const bsk_two_four_args *args, bsk_stream stream) {
  BSK_TRY(bsk_check_plan(plan, operation));
  const planned_work *planned = (const planned_work *)plan;
  bsk_two_four_args given;
  BSK_TRY(BSK_IMPORT(args, &given));
  BSK_TRY(BSK_CHECK_REGIONS({"in", &planned->in, given.in, BSK_IS_READ},
                            {"out", &planned->out, given.out, BSK_MAY_REPLACE}));
  return launch(planned, given.in, given.out, stream);
}

bsk_status bsk_prune(const bsk_plan *plan, const bsk_two_four_args *args, bsk_stream stream) {
  return run(plan, &pruning, args, stream);
}

bsk_status bsk_compress(const bsk_plan *plan, const bsk_two_four_args *args, bsk_stream stream) {
  return run(plan, &compressing, args, stream);
}

bsk_status bsk_decompress(const bsk_plan *plan, const bsk_two_four_args *args, bsk_stream stream) {
  return run(plan, &decompressing, args, stream);
}

bsk_status bsk_prune_check(const bsk_plan *plan, const bsk_prune_check_args *args,
                           bsk_stream stream) {
  BSK_TRY(bsk_check_plan(plan, &checking));
  const planned_work *planned = (const planned_work *)plan;
  bsk_prune_check_args given;
  BSK_TRY(BSK_IMPORT(args, &given));
  const bsk_operand offender = bsk_array_operand(true, 1, BSK_I64);
  BSK_TRY(BSK_CHECK_REGIONS({"in", &planned->in, given.in, BSK_IS_READ},
                            {"offender", &offender, given.offender, BSK_IS_WRITTEN}));
  return launch(planned, given.in, given.offender, stream);
}
