// Describing the calls of the catalogue. The macros work on the call `it`.
#pragma once

#include "hardening/catalogue.h"

#define ADAPT(operation, planner)                                                                  \
  static bsk_status plan_##operation(bsk_context *context, const void *params, bsk_plan **plan) {  \
    return (planner)(context, params, plan);                                                       \
  }                                                                                                \
  static bsk_status run_##operation(const bsk_plan *plan, const void *args, bsk_stream stream) {   \
    return bsk_##operation(plan, args, stream);                                                    \
  }

static inline size_t offset_in(const call *it, const void *member) {
  return (const char *)member - (const char *)it;
}

static inline void note(const call *it, fields *list, const char *name, const void *member,
                        int traits, bsk_operand operand) {
  if (list->count == MAX_FIELDS) fail_test("%s has more than %d fields", it->name, MAX_FIELDS);
  list->of[list->count++] = (field){name, offset_in(it, member), traits, operand};
}

#define START(op)                                                                                  \
  (it->plan = plan_##op, it->run = run_##op, it->params.size = sizeof it->params.op,               \
   it->args.size = sizeof it->args.op)
#define PARAMETER(op, name, value, traits)                                                         \
  (it->params.op.name = (value),                                                                   \
   note(it, &it->operands, #name, &it->params.op.name, traits, it->params.op.name))
#define POINTER(op, name, operand, traits)                                                         \
  note(it, &it->pointers, #name, &it->args.op.name, traits, operand)
#define OPERAND(op, name, value, traits)                                                           \
  (PARAMETER(op, name, value, traits), POINTER(op, name, it->params.op.name, traits))
#define CHOICE(op, name, value)                                                                    \
  (it->params.op.name = (value),                                                                   \
   note(it, &it->choices, #name, &it->params.op.name, 0, (bsk_operand){0}))
#define EXTENT(op, name) note(it, &it->extents, #name, &it->args.op.name, 0, (bsk_operand){0})
#define WORKSPACE(op)                                                                              \
  (it->workspace = offset_in(it, &it->args.op.workspace),                                          \
   it->workspace_bytes = offset_in(it, &it->args.op.workspace_bytes))
#define VARIANTS(op, lister)                                                                       \
  (it->variant = offset_in(it, &it->params.op.variant), it->variants = (lister))

// ---- Dense operands ----

static inline bsk_operand dense(const call *it, int64_t rows, int64_t cols, bsk_type type) {
  return bsk_batched(bsk_dense(rows, cols, type), it->size.batch, 1);
}

static inline bsk_operand tall(const call *it, bsk_type type) {
  return dense(it, it->size.rows, it->size.width, type);
}
static inline bsk_operand deep(const call *it, bsk_type type) {
  return dense(it, it->size.cols, it->size.width, type);
}
static inline bsk_operand whole(const call *it, bsk_type type) {
  return dense(it, it->size.rows, it->size.cols, type);
}
static inline bsk_operand column(const call *it, bsk_type type) {
  return dense(it, it->size.rows, 1, type);
}
