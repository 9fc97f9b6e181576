#include "two_four/cpu.h"

void bsk_two_four_on_cpu(const bsk_two_four_work *work, int64_t bricks) {
  uint64_t offender = BSK_NO_OFFENDER;
  for (uint32_t index = 0; index < bricks; index++) {
    const bsk_site site = bsk_site_at(work, index);
    for (int thread = 0; thread < BSK_BRICK_THREADS; thread++) {
      const uint64_t found = bsk_work_on_brick(work, &site, thread);
      if (found < offender) offender = found;
    }
  }
  if (work->task == BSK_TASK_CHECK) *(uint64_t *)work->out_data = offender;
}
