// Counting the indices that are out of range.
#pragma once

#include "abi/gather.h"
#include "common/basics.cuh"

namespace bsk {

// atomicAdd knows this name of the 64-bit integer, and not uint64_t.
using Word64 = unsigned long long;

BSK_DEVICE void report_bad_indices(const bsk_index_job &job, Word64 count) {
  if (count && job.bad_indices) atomicAdd(reinterpret_cast<Word64 *>(job.bad_indices), count);
}

} // namespace bsk
