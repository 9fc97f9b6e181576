#include "plan/argument.h"

#include "core/arithmetic.h"
#include "layout/algebra.h"
#include "topology/topology.h"

static bsk_status plan_argument(bsk_plan *plan, const char *name, bsk_operand operand,
                                unsigned takes, bsk_argument *argument) {
  BSK_TRY(bsk_check_operand(name, &operand, takes));
  *argument = (bsk_argument){
      .name = name,
      .operand = operand,
      .array = {.view = bsk_operand_view(&operand), .aligned = bsk_is_aligned(&operand, 16)},
      .topology_memory = bsk_topology_operand(operand.layout)};
  return bsk_plan_keep(plan, operand.layout);
}

bsk_status bsk_plan_input(bsk_plan *plan, const char *name, bsk_operand operand,
                          bsk_argument *argument) {
  return plan_argument(plan, name, operand, 0, argument);
}

bsk_status bsk_plan_output(bsk_plan *plan, const char *name, bsk_operand operand,
                           bsk_argument *argument) {
  BSK_TRY(bsk_plan_input(plan, name, operand, argument));
  return bsk_check_no_overlap(name, &operand);
}

bsk_status bsk_plan_dynamic_input(bsk_plan *plan, const char *name, bsk_operand operand,
                                  bsk_argument *argument) {
  return plan_argument(plan, name, operand, BSK_TAKES_DYNAMIC, argument);
}

bsk_status bsk_plan_dynamic_output(bsk_plan *plan, const char *name, bsk_operand operand,
                                   bsk_argument *argument) {
  BSK_TRY(bsk_plan_dynamic_input(plan, name, operand, argument));
  return bsk_check_no_overlap(name, &operand);
}

bsk_status bsk_plan_lookup(bsk_plan *plan, bsk_argument *argument) {
  return bsk_plan_view(plan, &argument->operand, &argument->array.view);
}

bool bsk_stored_alike(const bsk_argument *a, const bsk_argument *b) {
  const bsk_layout *left = a->operand.layout, *right = b->operand.layout;
  if (!left || !right) return left == right;
  return a->operand.orientation == b->operand.orientation && bsk_layouts_equal(left, right);
}

bsk_status bsk_follow(bsk_argument *follower, const bsk_argument *lead) {
  const bsk_place own = bsk_extents(follower), wanted = bsk_extents(lead);
  if ((own.batch != 1 && own.batch != wanted.batch) || (own.head != 1 && own.head != wanted.head) ||
      (own.row != 1 && own.row != wanted.row) || (own.col != 1 && own.col != wanted.col))
    return bsk_refuse_extents(follower, lead, "each of the first must be 1 or equal the second");
  if (follower->operand.layout)
    return bsk_stored_alike(follower, lead)
               ? BSK_OK
               : BSK_INVALID("%s must be dense, or have the layout and orientation of %s",
                             follower->name, lead->name);
  if (own.row == 1) follower->array.view.row_stride = 0;
  if (own.col == 1) follower->array.view.col_stride = 0;
  return BSK_OK;
}

bsk_status bsk_require_wide_float(const bsk_argument *argument) {
  if (bsk_is_wide_float(argument->operand.type)) return BSK_OK;
  return BSK_UNSUPPORTED("%s is %s; it must be f16, bf16 or f32", argument->name,
                         bsk_type_name(argument->operand.type));
}

#define EXTENTS "%" PRId64 " x %" PRId64 " x %" PRId64 " x %" PRId64

bsk_status bsk_refuse_extents(const bsk_argument *a, const bsk_argument *b, const char *rule) {
  const bsk_place first = bsk_extents(a), second = bsk_extents(b);
  return BSK_INVALID("%s is " EXTENTS " and %s is " EXTENTS " (batch, heads, rows, cols); %s",
                     a->name, first.batch, first.head, first.row, first.col, b->name, second.batch,
                     second.head, second.row, second.col, rule);
}

static void cut(bsk_argument *argument, int64_t rows, int64_t cols) {
  bsk_view *view = &argument->array.view;
  const bool transposed = argument->operand.orientation == BSK_TRANSPOSED;
  view->rows = bsk_min(view->rows, rows);
  view->cols = bsk_min(view->cols, cols);
  argument->operand.rows = transposed ? view->cols : view->rows;
  argument->operand.cols = transposed ? view->rows : view->cols;
}

static bsk_status check_extent(const bsk_argument *argument, const char *which,
                               const int64_t *asked, int64_t planned) {
  if (!asked || *asked == planned) return BSK_OK;
  if (argument->operand.layout)
    return BSK_INVALID("the run gives %s %" PRId64 " %s, but its layout has %" PRId64,
                       argument->name, *asked, which, planned);
  if (*asked >= 0 && *asked < planned) return BSK_OK;
  return BSK_INVALID("the run gives %s %" PRId64 " %s; the plan allows 0 to %" PRId64,
                     argument->name, *asked, which, planned);
}

bsk_status bsk_shorten(bsk_argument *argument, const int64_t *rows, const int64_t *cols) {
  BSK_TRY(check_extent(argument, "rows", rows, argument->array.view.rows));
  BSK_TRY(check_extent(argument, "cols", cols, argument->array.view.cols));
  cut(argument, rows ? *rows : INT64_MAX, cols ? *cols : INT64_MAX);
  return BSK_OK;
}

void bsk_shorten_to(bsk_argument *argument, const bsk_argument *lead) {
  cut(argument, lead->array.view.rows, lead->array.view.cols);
}

bsk_region bsk_bind(bsk_argument *argument, const void *data, bsk_access access) {
  argument->array.data = (void *)data; // kernels never write to an input's array
  return (bsk_region){argument->name, &argument->operand, data, access};
}

bsk_region bsk_bind_topology(bsk_argument *argument, const char *name, const void *topology) {
  argument->topology = topology;
  if (topology) bsk_view_topology(&argument->array.view, &argument->operand, topology);
  return (bsk_region){name, &argument->topology_memory, topology, BSK_IS_READ};
}

void bsk_share_lookup(bsk_argument *follower, const bsk_argument *lead) {
  follower->array.view.starts = lead->array.view.starts;
  follower->array.view.columns = lead->array.view.columns;
  follower->array.view.blocks = lead->array.view.blocks;
}
