// Whether a layout runs faster on pairs of tiles, which share their common keys, than on lone ones.
#pragma once

#include "layout/layout.h"

bool bsk_pairs_pay(const bsk_layout *layout);
