// What the examples share: stopping at an error, and moving floats to and from the device.
#pragma once

#include <bsk/bsk.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

static inline void check(bsk_status status) {
  if (status == BSK_OK) return;
  fprintf(stderr, "%s: %s\n", bsk_status_name(status), bsk_error_message());
  exit(EXIT_FAILURE);
}

static inline void expect_near(const char *what, double actual, double expected, double tolerance) {
  if (fabs(actual - expected) <= tolerance) return;
  fprintf(stderr, "%s is %g; expected %g\n", what, actual, expected);
  exit(EXIT_FAILURE);
}

// Multiples of 1/8 from -1 to 1, which every float type holds exactly.
static inline void fill_randomly(float *values, size_t count) {
  static uint32_t state = 1;
  for (size_t i = 0; i < count; i++) {
    state = state * 1664525 + 1013904223;
    values[i] = (float)((state >> 16) % 17) / 8 - 1;
  }
}

static inline void *allocate(bsk_context *context, size_t bytes) {
  void *memory;
  check(bsk_alloc(context, bytes, &memory));
  return memory;
}

// A new array on the device, with the floats converted to the operand's type.
static inline void *upload(bsk_context *context, bsk_operand operand, const float *values) {
  const size_t bytes = bsk_operand_bytes(operand);
  void *converted = malloc(bytes), *memory = allocate(context, bytes);
  check(bsk_from_floats(operand.type, values, bytes / bsk_type_size(operand.type), converted));
  check(bsk_copy(context, memory, converted, bytes, NULL));
  free(converted);
  return memory;
}

static inline void download(bsk_context *context, bsk_operand operand, const void *memory,
                            float *values) {
  const size_t bytes = bsk_operand_bytes(operand);
  void *raw = malloc(bytes);
  check(bsk_copy(context, raw, memory, bytes, NULL));
  check(bsk_to_floats(operand.type, raw, bytes / bsk_type_size(operand.type), values));
  free(raw);
}

// Plans, runs and destroys a product. A real program keeps its plans, and only runs them again.
static inline void multiply_once(bsk_context *context, const bsk_matmul_params *params,
                                 const bsk_matmul_args *args) {
  bsk_plan *plan;
  check(bsk_matmul_plan(context, params, &plan));
  check(bsk_matmul(plan, args, NULL));
  check(bsk_wait(context, NULL));
  bsk_plan_destroy(plan);
}
