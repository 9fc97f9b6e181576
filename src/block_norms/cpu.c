#include "block_norms/cpu.h"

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
