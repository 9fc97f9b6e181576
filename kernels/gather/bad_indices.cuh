// Counting the indices that are out of range.
#pragma once

#include "common/basics.cuh"
#include "host_device/gather.h"

namespace bsk {

// atomicAdd knows this name of the 64-bit integer, and not uint64_t.
using Word64 = unsigned long long;

BSK_DEVICE void report_bad_indices(const bsk_index_call &call, Word64 count) {
  if (count && call.bad_indices) atomicAdd(reinterpret_cast<Word64 *>(call.bad_indices), count);
}

} // namespace bsk
