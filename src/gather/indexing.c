#include "gather/indexing.h"

#include "core/params.h"
#include "gather/cpu.h"
#include "layout/layout.h"
#include "plan/dispatch.h"
#include "pointwise/tiling.h"

enum {
  WARPS = BSK_TILED_THREADS / 32,
  STRIP_ELEMENTS = 8192, // that a staged CTA aims for: several fit on a SM
  MOST_SLOTS = 8192      // which every CTA must clear
};

const char bsk_off_axis_rule[] =
    "off the axis the first must be at least the second, or have a batch or heads of 1";

bsk_status bsk_check_index_type(const bsk_argument *index) {
  if (index->operand.type == BSK_I32 || index->operand.type == BSK_I64) return BSK_OK;
  return BSK_UNSUPPORTED("index is %s; it must be i32 or i64", bsk_type_name(index->operand.type));
}

bool bsk_covers_off_axis(bsk_place addressed, bsk_place listed, bsk_axis axis) {
  return (axis == BSK_AXIS_BATCH || addressed.batch >= listed.batch || addressed.batch == 1) &&
         (axis == BSK_AXIS_HEAD || addressed.head >= listed.head || addressed.head == 1) &&
         (axis == BSK_AXIS_ROW || addressed.row >= listed.row) &&
         (axis == BSK_AXIS_COL || addressed.col >= listed.col);
}

static bsk_status check_extents(const bsk_index_arguments *arguments, bsk_axis axis) {
  const bsk_argument *addressed = &arguments->addressed, *listed = &arguments->listed;
  if (bsk_covers_off_axis(bsk_extents(addressed), bsk_extents(listed), axis)) return BSK_OK;
  return bsk_refuse_extents(addressed, listed, bsk_off_axis_rule);
}

static bsk_status check_arguments(bsk_index_plan *plan, bsk_operand index, bsk_operand weights) {
  bsk_index_arguments *arguments = &plan->arguments;
  const bsk_argument *listed = &arguments->listed, *addressed = &arguments->addressed;
  BSK_TRY(bsk_plan_dynamic_input(&plan->base, "index", index, &arguments->index));
  BSK_TRY(bsk_follow(&arguments->index, listed));
  BSK_TRY(bsk_check_index_type(&arguments->index));
  BSK_TRY(check_extents(arguments, plan->call.axis));
  if (listed->operand.type != addressed->operand.type)
    return BSK_UNSUPPORTED("%s is %s and %s is %s; they must have one type", listed->name,
                           bsk_type_name(listed->operand.type), addressed->name,
                           bsk_type_name(addressed->operand.type));
  arguments->weights.name = "weights";
  if (weights.format == BSK_NO_FORMAT) return BSK_OK;
  BSK_TRY(bsk_plan_dynamic_input(&plan->base, "weights", weights, &arguments->weights));
  BSK_TRY(bsk_follow(&arguments->weights, listed));
  BSK_TRY(bsk_require_wide_float(&arguments->weights));
  return bsk_require_wide_float(listed);
}

static bool is_plain(const bsk_argument *argument) {
  return argument->array.aligned && argument->operand.orientation == BSK_AS_STORED;
}

// ---- Whole rows ----

static const char *whole_rows_refusal(const bsk_variant *variant, const void *problem,
                                      const bsk_device_facts *facts) {
  (void)variant, (void)facts;
  const bsk_index_call *call = &((const bsk_index_plan *)problem)->call;
  const bsk_index_arguments *arguments = &((const bsk_index_plan *)problem)->arguments;
  const bsk_argument *listed = &arguments->listed, *addressed = &arguments->addressed;
  if (listed->operand.layout || addressed->operand.layout || call->axis != BSK_AXIS_ROW ||
      arguments->index.array.view.col_stride || arguments->weights.array.view.col_stride)
    return "it moves only whole dense rows";
  if (!is_plain(listed) || !is_plain(addressed) ||
      listed->operand.cols * call->element_bytes % BSK_CHUNK_BYTES)
    return "rows are not contiguous multiples of 16 bytes";
  if (call->op == BSK_INDEX_MAX ||
      (call->op == BSK_INDEX_ADD && !bsk_is_wide_float(listed->operand.type)))
    return "it reduces only by sums of f16, bf16 and f32";
  return NULL;
}

// ---- Staged strips ----

static int64_t longest_row(const bsk_layout *layout) {
  if (layout->is_dynamic) return (int64_t)layout->row_capacity * layout->grid.block;
  int64_t blocks = 0;
  for (int32_t row = 0; row < bsk_stacked_rows(layout); row++)
    blocks = bsk_max(blocks, layout->starts[row + 1] - layout->starts[row]);
  return blocks * layout->grid.block;
}

static int64_t slot_count(const bsk_index_plan *plan) {
  return bsk_round_up(plan->arguments.addressed.operand.layout->block_cols,
                      BSK_CHUNK_BYTES / sizeof(int16_t));
}

static int64_t shared_bytes(const bsk_index_plan *plan, int row_shift) {
  const int64_t size = plan->call.element_bytes;
  const int64_t cell_bytes = plan->call.op == BSK_INDEX_READ ? size : bsk_max(size, 4);
  return slot_count(plan) * (int64_t)sizeof(int16_t) +
         (longest_row(plan->arguments.addressed.operand.layout) * cell_bytes << row_shift);
}

static const char *staged_refusal(const bsk_variant *variant, const void *problem,
                                  const bsk_device_facts *facts) {
  (void)variant, (void)facts;
  const bsk_index_plan *plan = problem;
  const bsk_index_arguments *arguments = &plan->arguments;
  const bsk_operand *listed = &arguments->listed.operand,
                    *addressed = &arguments->addressed.operand;
  const bsk_index_op op = plan->call.op;
  if (plan->call.axis != BSK_AXIS_COL) return "it works only along columns";
  if (!addressed->layout || !arguments->index.operand.layout ||
      addressed->layout->grid.block != listed->layout->grid.block)
    return "it needs in, index and out sparse, with one block size";
  if (!is_plain(&arguments->listed) || !is_plain(&arguments->addressed) ||
      !is_plain(&arguments->index))
    return "an operand is transposed, or not aligned to 16 bytes";
  if (arguments->weights.operand.format) return "it takes no weights";
  if (op >= BSK_INDEX_ADD && !bsk_is_wide_float(listed->type))
    return "it reduces only f16, bf16 and f32";
  if (op != BSK_INDEX_READ &&
      (listed->rows != addressed->rows || listed->batch != addressed->batch ||
       listed->heads != addressed->heads))
    return "in and out differ in more than their columns";
  if (addressed->layout->block_cols > MOST_SLOTS || longest_row(listed->layout) > INT32_MAX / 512 ||
      shared_bytes(plan, 0) > BSK_STAGED_SHARED_BYTES)
    return "a row does not fit in shared memory";
  return NULL;
}

static const bsk_kernel *staged_kernel(bsk_index_op op, bsk_type type) {
  const int size = bsk_size_index(type), which = bsk_float_index(type);
  (void)size, (void)which; // a build without CUDA has no arrays to index
  switch (op) {
  case BSK_INDEX_READ: return BSK_PORTABLE_KERNEL(bsk_staged_read_kernels[size]);
  case BSK_INDEX_WRITE: return BSK_PORTABLE_KERNEL(bsk_staged_write_kernels[size]);
  case BSK_INDEX_ADD: return BSK_PORTABLE_KERNEL(bsk_staged_add_kernels[which]);
  default: return BSK_PORTABLE_KERNEL(bsk_staged_max_kernels[which]);
  }
}

static void size_strips(bsk_index_plan *plan) {
  const bsk_layout *addressed = plan->arguments.addressed.operand.layout;
  const int row_shift = bsk_shift_for(STRIP_ELEMENTS) - bsk_shift_for(longest_row(addressed));
  plan->call.row_shift = bsk_up_to(row_shift, plan->call.tiling.block_shift);
  plan->call.slots = slot_count(plan);
  plan->kernel.shared_bytes = shared_bytes(plan, plan->call.row_shift);
}

// ---- Planning and running ----

static const bsk_variant whole_rows = {"sm80-rows", BSK_PATH_SM80, whole_rows_refusal, NULL};
static const bsk_variant staged = {"sm80-staged", BSK_PATH_SM80, staged_refusal, NULL};
static const bsk_variant *const variants[] = {&whole_rows, &staged, &bsk_plain_gpu, &bsk_plain_cpu};

static const bsk_kernel *kernel_for(const bsk_index_plan *plan) {
  const bsk_type type = plan->arguments.listed.operand.type;
  if (plan->method == BSK_INDEX_STAGED) return staged_kernel(plan->call.op, type);
  if (plan->method == BSK_INDEX_ELEMENTS) return BSK_PORTABLE_KERNEL(bsk_index_generic_kernel);
  return BSK_PORTABLE_KERNEL(
      bsk_index_rows_kernels[bsk_is_wide_float(type) ? bsk_float_index(type) : 0]);
}

bsk_status bsk_plan_indexing(bsk_index_plan *plan, bsk_operand index, bsk_operand weights,
                             bsk_axis axis) {
  bsk_index_arguments *arguments = &plan->arguments;
  const bsk_variant *variant;
  BSK_TRY(bsk_check_choice("axis", axis, BSK_AXIS_BATCH));
  plan->call.axis = axis;
  plan->call.heads = arguments->listed.operand.heads;
  plan->call.element_bytes = bsk_type_size(arguments->listed.operand.type);
  BSK_TRY(check_arguments(plan, index, weights));
  BSK_TRY(bsk_plan_choose(&plan->base, variants, BSK_COUNT_OF(variants), plan, &variant));
  plan->method = variant == &whole_rows ? BSK_INDEX_ROWS
                 : variant == &staged   ? BSK_INDEX_STAGED
                                        : BSK_INDEX_ELEMENTS;
  BSK_TRY(bsk_plan_tiling(&plan->base, &arguments->listed, BSK_INDEX_SIDE, &plan->call.tiling));
  BSK_TRY(bsk_plan_lookup(&plan->base, &arguments->addressed));
  const bsk_kernel *kernel = kernel_for(plan);
  if (!kernel) return BSK_OK;

  // The kernel is granted all the shared memory that any plan may need; a launch asks for less.
  plan->kernel = *kernel;
  BSK_TRY(bsk_plan_prepare(&plan->base, kernel));
  if (plan->method != BSK_INDEX_STAGED) return BSK_OK;
  size_strips(plan);
  return bsk_plan_lookup(&plan->base, &arguments->listed);
}

bsk_status bsk_bind_indexing(const bsk_index_plan *plan, const bsk_index_pointers *pointers,
                             bsk_index_arguments *bound) {
  *bound = plan->arguments;
  BSK_TRY(bsk_shorten(&bound->listed, pointers->listed_rows, NULL));
  BSK_TRY(bsk_shorten(&bound->addressed, pointers->addressed_rows, NULL));
  BSK_TRY(check_extents(bound, plan->call.axis));
  bsk_shorten_to(&bound->index, &bound->listed);
  bsk_shorten_to(&bound->weights, &bound->listed);
  bsk_shorten_to(&bound->sums, &bound->addressed);
  const bool gathers = plan->call.op == BSK_INDEX_READ;
  const bsk_operand counter = bsk_array_operand(pointers->bad_indices, 1, BSK_I64);
  return BSK_CHECK_REGIONS(
      bsk_bind(&bound->listed, pointers->listed, gathers ? BSK_IS_WRITTEN : BSK_IS_READ),
      bsk_bind(&bound->index, pointers->index, BSK_IS_READ),
      bsk_bind(&bound->weights, pointers->weights, BSK_IS_READ),
      bsk_bind(&bound->addressed, pointers->addressed, gathers ? BSK_IS_READ : BSK_IS_WRITTEN),
      bsk_bind_topology(&bound->listed, gathers ? "out_topology" : "in_topology",
                        pointers->listed_topology),
      bsk_bind_topology(&bound->addressed, gathers ? "in_topology" : "out_topology",
                        pointers->addressed_topology),
      {"bad_indices", &counter, pointers->bad_indices, BSK_IS_WRITTEN},
      bsk_bind(&bound->sums, pointers->sums, BSK_IS_WRITTEN));
}

static int64_t cta_count(const bsk_index_plan *plan, const bsk_index_call *call, bsk_place listed) {
  const int64_t matrices = listed.batch * listed.head;
  if (plan->method == BSK_INDEX_STAGED)
    return bsk_saturating_mul(matrices, (int64_t)call->tiling.block_rows
                                            << (call->tiling.block_shift - call->row_shift));
  if (plan->method == BSK_INDEX_ELEMENTS || call->tiling.squares == 0) return call->tiling.squares;
  const int64_t warps_per_row = bsk_ceil_div(listed.col * call->element_bytes, BSK_WARP_ROW_BYTES);
  return bsk_ceil_div(matrices * listed.row * warps_per_row, WARPS);
}

bsk_status bsk_run_indexing(const bsk_index_plan *plan, const bsk_index_arguments *bound,
                            bsk_index_op op, uint64_t *bad_indices, bsk_stream stream) {
  bsk_index_call call = plan->call;
  call.listed = bound->listed.array;
  call.index = bound->index.array;
  call.weights = bound->weights.array;
  call.addressed = bound->addressed.array;
  call.tiling = bsk_tiling_for(call.tiling, &bound->listed);
  call.extent = bsk_extent_along(bsk_extents(&bound->addressed), call.axis);
  call.op = op;
  call.bad_indices = bad_indices;
  if (plan->base.context->gpu)
    return bsk_plan_launch(&plan->base, &plan->kernel,
                           cta_count(plan, &call, bsk_extents(&bound->listed)), &call, stream);
  bsk_visit_elements(&call.tiling, bsk_index_on_cpu, &call);
  return BSK_OK;
}
