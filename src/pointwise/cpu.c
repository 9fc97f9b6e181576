#include "pointwise/cpu.h"

#include "core/element.h"
#include "pointwise/tiling.h"

static uint64_t integer_at(const bsk_array *array, const bsk_square *element) {
  const bsk_type type = array->view.type;
  const int64_t at = bsk_square_offset(&array->view, element);
  return type == BSK_I64 ? bsk_load_index(type, array->data, at)
                         : (int64_t)bsk_load_element(type, array->data, at);
}

static uint64_t integer_result(const bsk_elementwise_call *call, const bsk_square *element) {
  const uint64_t a = integer_at(&call->a, element), b = integer_at(&call->b, element);
  return call->arithmetic == BSK_ADD ? a + b : call->arithmetic == BSK_SUBTRACT ? a - b : a * b;
}

static double float_result(const bsk_elementwise_call *call, const bsk_square *element) {
  const double a =
      bsk_load_element(call->a.view.type, call->a.data, bsk_square_offset(&call->a.view, element));
  const double b =
      bsk_load_element(call->b.view.type, call->b.data, bsk_square_offset(&call->b.view, element));
  switch (call->arithmetic) {
  case BSK_ADD: return a + b;
  case BSK_SUBTRACT: return a - b;
  case BSK_MULTIPLY: return a * b;
  default: return a / b;
  }
}

void bsk_elementwise_on_cpu(const void *closure, const bsk_square *element) {
  const bsk_elementwise_call *call = closure;
  const bsk_type type = call->out.view.type;
  const int64_t at = bsk_square_offset(&call->out.view, element);
  if (!element->length)
    bsk_store_element(type, call->out.data, at, 0);
  else if (type >= BSK_I8)
    bsk_store_wrapped(&call->out, at, integer_result(call, element));
  else
    bsk_store_element(type, call->out.data, at, float_result(call, element));
}
