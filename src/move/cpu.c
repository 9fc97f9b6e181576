#include "move/cpu.h"

#include <string.h>

#include "core/element.h"
#include "pointwise/tiling.h"

void bsk_transfer_on_cpu(const void *closure, const bsk_square *element) {
  const bsk_transfer_call *call = closure;
  void *to = bsk_element_address(&call->out, bsk_square_offset(&call->out.view, element));
  if (!element->length) {
    memset(to, 0, call->element_bytes);
  } else if (bsk_copies_bits(call)) {
    const int64_t from = bsk_transfer_source(call, element->place, 0);
    memmove(to, from < 0 ? &call->fill_bits : bsk_element_address(&call->in, from),
            call->element_bytes);
  } else {
    double sum = -0.0; // adding to it changes nothing, not even -0
    for (int64_t term = 0; term < call->map.terms; term++) {
      const int64_t from = bsk_transfer_source(call, element->place, term);
      sum += from < 0 ? call->fill : bsk_load_element(call->in.view.type, call->in.data, from);
    }
    bsk_store_element(call->out.view.type, to, 0, sum);
  }
}

void bsk_clear_edge_on_cpu(const bsk_padding_call *call, int64_t index) {
  const bsk_edge_block edge = call->edges[index % call->edge_count];
  const int side = call->values.view.block_width, line_bytes = side * call->element_bytes;
  char *line = bsk_edge_start(call, index);
  for (int row = 0; row < side; row++, line += line_bytes) {
    const int kept = row < edge.rows ? edge.cols * call->element_bytes : 0;
    memset(line + kept, 0, line_bytes - kept);
  }
}
