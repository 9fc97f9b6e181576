// The transfers that only change a dense operand's strides, where those are not all aligned.
#pragma once

#include "host_device/move.h"
#include "plan/argument.h"

bool bsk_copies_odd_lines(const bsk_argument *in, const bsk_argument *out,
                          const bsk_place_map *map);

bsk_status bsk_prepare_lines(const bsk_plan *plan);

// The arguments may be shorter than those that bsk_copies_odd_lines was asked about.
bsk_status bsk_launch_lines(const bsk_plan *plan, const bsk_argument *in, const bsk_argument *out,
                            bsk_stream stream);
