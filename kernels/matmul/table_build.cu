// One pass of writing a matmul's tables from a topology; host_device/table_build.h says how.
#include "common/overlap.cuh"
#include "host_device/table_build.h"

namespace bsk {
namespace {

static_assert(2 * BSK_MARKS_AT_ONCE % WARP == 0, "with two rows or more, whole warps mark panels");

__global__ void __launch_bounds__(BSK_TABLE_THREADS, 1)
    build_tables(const __grid_constant__ bsk_table_call call) {
  const unsigned thread = blockIdx.x * BSK_TABLE_THREADS + threadIdx.x;
  join_chain();
  if (thread < call.threads) bsk_run_table_pass(&call, static_cast<int32_t>(thread));
}

} // namespace
} // namespace bsk

const bsk_kernel bsk_matmul_table_kernel = BSK_KERNEL(bsk::build_tables, BSK_TABLE_THREADS, 0);
