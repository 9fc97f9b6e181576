// Tuning texts. Users store them, so every release reads every earlier version. Version 1 is
//
//     bsk-matmul/1 arch=90 variant=sm90-direct split=none factor=0
//
// with the fields in any order, in any case, between any white space.
#pragma once

#include <bsk/matmul.h>

enum { BSK_TUNING_VERSION = 1 };

typedef struct bsk_tuning {
  int version; // if it is a later one, the other fields are not read
  int arch;    // the compute capability that it was measured on; 0 for the CPU
  char variant[32];
  bsk_split_k split_k;
  int split_factor;
} bsk_tuning;

bsk_status bsk_parse_tuning(const char *text, bsk_tuning *tuning);
void bsk_format_tuning(const bsk_tuning *tuning, char text[BSK_TUNING_BYTES]);
