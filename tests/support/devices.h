// What two GPUs tell a plan about themselves, for testing choices and tables without one.
#pragma once

#include "device/context.h"

static const bsk_device_facts h100 = {BSK_PATH_GENERIC | BSK_PATH_SM80 | BSK_PATH_SM90, 90, 132,
                                      227 << 10, 50 << 20};
static const bsk_device_facts a100 = {BSK_PATH_GENERIC | BSK_PATH_SM80, 80, 108, 163 << 10,
                                      40 << 20};

// A CPU context then plans as an H100 would. Its plans cannot run.
static inline void pretend_to_be_hopper(bsk_context *context) { context->facts = h100; }
