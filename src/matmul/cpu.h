// The matmul of the CPU backend.
#pragma once

#include "host_device/matmul.h"

// The product's tiles are single patches.
void bsk_matmul_on_cpu(const bsk_product *product);
