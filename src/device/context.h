// The inside of a context.
#pragma once

#include <bsk/context.h>
#include <stdatomic.h>
#include <stdbool.h>

#include "core/log.h"

// The families of code that an operation's variants belong to, as bits.
typedef enum bsk_path {
  BSK_PATH_CPU = 1,
  BSK_PATH_GENERIC = 2, // plain CUDA
  BSK_PATH_SM80 = 4,    // mma.sync and cp.async
  BSK_PATH_SM90 = 8     // TMA and wgmma, which exist on compute capability 9.0 alone
} bsk_path;

// All that choosing a kernel may know of a device. Tests make these up.
typedef struct bsk_device_facts {
  unsigned paths;         // those that the device can run and this build holds
  int compute_capability; // 90 for 9.0
  int sm_count;
  int shared_bytes; // the most that one CTA may have
  int l2_bytes;
  // The rates that cost models assume.
  double dram_bytes_per_us;
  double clocks_per_us;
  int macs_per_clock; // of one SM's tensor cores, on 16-bit floats with f32 sums
  bool compiles_ptx;  // this build has no machine code for it
} bsk_device_facts;

// Whether data that is read once should give way to itself in L2. That keeps what L2 holds, but
// streams 3% slower, so it pays only for short streams.
static inline bool bsk_spares_l2(const bsk_device_facts *facts, double stream_bytes) {
  return stream_bytes < 8 * (double)facts->l2_bytes;
}

struct bsk_context {
  atomic_long references;
  bsk_context_params params;
  bsk_logger logger;
  bsk_device_facts facts;
  char name[256];
  struct bsk_gpu *gpu; // NULL on the CPU backend
};

// Adds a reference, which bsk_context_destroy gives up.
bsk_context *bsk_context_retain(bsk_context *context);
