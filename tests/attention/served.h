// A job whose sequences are packed or paged, or whose cache is e4m3. The oracle sees it padded.
#pragma once

#include "job.h"
#include "topology/twin.h"

typedef struct storage {
  bsk_packing packing;
  int32_t page_tokens; // 0 if the keys are not paged
  bool e4m3;
  bool interleaved;   // token-major, and otherwise head-major
  bool keeps_lengths; // packed sequences end in a few tokens that are not valid
  bool on_topology;
} storage;

typedef struct served {
  storage how;
  job padded, stored;
  twin pattern;
} served;

// `params` are those of the padded job, and it takes over their layouts. The lengths count where
// they ask for them, which they must on each packed side. Only the padded job is filled.
served served_new(target *on, bsk_attention_params params, storage how,
                  const int32_t query_lengths[MAX_BATCH], const int32_t key_lengths[MAX_BATCH],
                  rng *random);
void served_free(served *it);

// The page of a sequence's key, which a test may change until it verifies.
double *served_page(const served *it, int64_t batch, int64_t key);

// Stores the padded inputs, with NaN in all that belongs to no sequence, and runs both passes. The
// results must be the oracle's, and all else stay NaN. False if a forced variant refuses.
bool served_verify(served *it);
