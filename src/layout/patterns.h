// The rule that the band builders and attention share.
#pragma once

#include <bsk/patterns.h>

// How far before and after its own key a query sees.
typedef struct bsk_reach {
  int64_t back, ahead;
} bsk_reach;

// Checks the three choices, of which a window of 0 is no limit. Neither reach exceeds `endless`.
bsk_status bsk_reach_of(int64_t window, bsk_causality causality, bsk_diagonal diagonal,
                        int64_t endless, bsk_reach *reach);
