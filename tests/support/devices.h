// What three GPUs tell a plan about themselves, for testing choices and tables without one.
#pragma once

#include "device/context.h"

static const bsk_device_facts h100 = {.paths = BSK_PATH_GENERIC | BSK_PATH_SM80 | BSK_PATH_SM90,
                                      .compute_capability = 90,
                                      .sm_count = 132,
                                      .shared_bytes = 227 << 10,
                                      .l2_bytes = 50 << 20,
                                      .dram_bytes_per_us = 3.35e6,
                                      .clocks_per_us = 1980,
                                      .macs_per_clock = 2048};
static const bsk_device_facts a100 = {.paths = BSK_PATH_GENERIC | BSK_PATH_SM80,
                                      .compute_capability = 80,
                                      .sm_count = 108,
                                      .shared_bytes = 163 << 10,
                                      .l2_bytes = 40 << 20,
                                      .dram_bytes_per_us = 2.04e6,
                                      .clocks_per_us = 1410,
                                      .macs_per_clock = 1024};
static const bsk_device_facts rtx4090 = {.paths = BSK_PATH_GENERIC | BSK_PATH_SM80,
                                         .compute_capability = 89,
                                         .sm_count = 128,
                                         .shared_bytes = 99 << 10,
                                         .l2_bytes = 72 << 20,
                                         .dram_bytes_per_us = 1.01e6,
                                         .clocks_per_us = 2520,
                                         .macs_per_clock = 512};

// A CPU context then plans as an H100 would. Its plans cannot run.
static inline void pretend_to_be_hopper(bsk_context *context) { context->facts = h100; }
