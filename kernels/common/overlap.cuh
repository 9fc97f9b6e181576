// Programmatic dependent launch: a kernel may start while the one before it on its stream runs.
#pragma once

#include "common/basics.cuh"

namespace bsk {

// A kernel whose bsk_launch `overlaps` must call this before it touches what they write.
BSK_DEVICE void await_earlier_kernels() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

// The next kernel may be launched once all CTAs have called this.
BSK_DEVICE void admit_next_kernel() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

// For a short kernel in a chain: lets the next one be launched meanwhile, and awaits the last.
BSK_DEVICE void join_chain() {
  admit_next_kernel();
  await_earlier_kernels();
}

} // namespace bsk
