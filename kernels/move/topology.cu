// Transposes a topology. Its threads are independent.
#include "common/basics.cuh"
#include "host_device/mirror.h"

namespace bsk {
namespace {

__global__ void __launch_bounds__(BSK_TILED_THREADS)
    mirror(const __grid_constant__ bsk_mirror_call call) {
  bsk_mirror_topology(&call, static_cast<int64_t>(blockIdx.x) * BSK_TILED_THREADS + threadIdx.x);
}

} // namespace
} // namespace bsk

const bsk_kernel bsk_mirror_kernel = BSK_KERNEL(bsk::mirror, BSK_TILED_THREADS, 0);
