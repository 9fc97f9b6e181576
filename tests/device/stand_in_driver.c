// A libcuda that only tells its version, which is one major version behind the toolkit's.
#include <cuda.h>

CUresult cuDriverGetVersion(int *driverVersion) {
  *driverVersion = (CUDA_VERSION / 1000 - 1) * 1000 + 40;
  return CUDA_SUCCESS;
}
