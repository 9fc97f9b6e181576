// The operations on 2:4 matrices in plain C.
#pragma once

#include "host_device/two_four.h"

void bsk_two_four_on_cpu(const bsk_two_four_work *work, int64_t bricks);
