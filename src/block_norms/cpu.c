#include "block_norms/cpu.h"

#include <math.h>

#include "core/element.h"

void bsk_measure_on_cpu(const bsk_block_norms_call *call) {
  for (int64_t i = 0; i < call->tiling.squares; i++) {
    const bsk_square square = bsk_square_at(&call->tiling, i);
    const int64_t corner = bsk_square_offset(&call->in.view, &square);
    double energy = 0;
    for (int line = 0; line < square.lines; line++)
      for (int at = 0; at < square.length; at++)
        energy += bsk_energy(bsk_load_element(call->in.view.type, call->in.data,
                                              corner + line * call->tiling.pitch + at));
    call->measures[i] = bsk_measure_of(call, square.place, energy);
  }
}

void bsk_summarise_on_cpu(const bsk_summary_call *call, bsk_summary kind, int64_t index) {
  const bsk_view *in = &call->in.view, *out = &call->out.view;
  const bsk_part part = bsk_part_at(call, kind, index);
  double squares = 0;
  for (int32_t col = 0; col < part.cols; col++) {
    double sum = 0;
    for (int32_t row = 0; row < part.rows; row++) {
      const double value = bsk_load_element(in->type, call->in.data,
                                            part.in + row * in->row_stride + col * in->col_stride);
      sum += value;
      squares += value * value;
    }
    if (kind == BSK_MEANS)
      bsk_store_element(out->type, call->out.data, part.out + col * out->col_stride,
                        part.rows ? sum / part.rows : 0);
  }
  if (kind == BSK_NORMS) bsk_store_element(out->type, call->out.data, part.out, sqrt(squares));
}
