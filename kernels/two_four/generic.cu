// Pruning, checking and decompressing 2:4 matrices.
//
// A CTA takes one brick, and its threads are independent. A check lowers the offender with
// an atomic minimum, so its result does not depend on their order.
#include "common/basics.cuh"
#include "host_device/two_four.h"

namespace bsk {
namespace {

__global__ void __launch_bounds__(BSK_BRICK_THREADS, 2)
    work_on_bricks(const __grid_constant__ bsk_two_four_work work) {
  auto *offender = static_cast<unsigned long long *>(work.out_data);
  if (work.task == BSK_TASK_RESET_OFFENDER) {
    if (threadIdx.x == 0) *offender = BSK_NO_OFFENDER;
    return;
  }
  const bsk_site site = bsk_site_at(&work, blockIdx.x);
  const uint64_t found = bsk_work_on_brick(&work, &site, threadIdx.x);
  // Looking first spares a dense input one atomic for each thread.
  if (found != BSK_NO_OFFENDER && found < __ldcg(offender)) atomicMin(offender, found);
}

} // namespace
} // namespace bsk

const bsk_kernel bsk_two_four_kernel = BSK_KERNEL(bsk::work_on_bricks, BSK_BRICK_THREADS, 0);
