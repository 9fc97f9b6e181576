// The tables of the panel kernels, in which many block rows share what they load of B.
//
// A block is cut along k into units. A panel is the part of B that one column of units multiplies.
// A work item is a group of block rows, and its steps fill one stage of the pipeline each:
//
//                 panel 0   1   2      masks
//     consumer 0, row 0   a   .   b     101
//                 row 1   .   c   .     010
//     consumer 1, row 0   d   e   .     011
//
//     stage   [panel 0][panel 1][panel 2][b][a][c][e][d]
//                                        ^ units_at ^ of consumers 0 and 1
//
// A consumer takes a mask's highest bit first. So panels are numbered against k, and a row's sum
// goes along k however its units fall into steps.
#pragma once

#include <stddef.h>

#include "host_device/matmul.h"

enum {
  BSK_PANEL_CONSUMERS = 3,
  BSK_PANEL_CONSUMER_ROWS = 128,
  BSK_PANEL_ROWS = BSK_PANEL_CONSUMERS * BSK_PANEL_CONSUMER_ROWS,
  BSK_PANEL_STAGE_BYTES = 50 * 1024,
  BSK_MOST_PANELS = 12, // in a step, with the smallest blocks
  BSK_MOST_UNITS = 92
};

typedef struct bsk_panel_group {
  int32_t first_rows[BSK_PANEL_ROWS / BSK_PATCH]; // of its block rows, by consumer; -1 for none
} bsk_panel_group;

typedef struct bsk_panel_unit {
  uint32_t slice : 2; // its place along k in its block
  uint32_t block : 30;
} bsk_panel_unit;

typedef struct bsk_panel_step {
  // For each consumer: where each of its rows has a unit, and the byte at which those start.
  uint16_t masks[BSK_PANEL_CONSUMERS][BSK_PANEL_CONSUMER_ROWS / BSK_PATCH];
  uint32_t units_at[BSK_PANEL_CONSUMERS];

  // For the producer.
  int32_t panel_count, unit_count;
  int32_t panel_k[BSK_MOST_PANELS];     // where each starts
  bsk_panel_unit units[BSK_MOST_UNITS]; // in the stage's order. A table keeps `most_units`.
} bsk_panel_step;

// What follows from a kernel's shape.
typedef struct bsk_panel_sizes {
  int32_t unit_bytes, panel_bytes;
  int32_t consumer_rows; // in blocks
  int32_t most_panels, most_units;
  int32_t step_bytes; // a multiple of 16
} bsk_panel_sizes;

BSK_CONSTANT_FUNCTION bsk_panel_sizes bsk_panel_sizes_of(bsk_matmul_shape shape) {
  const int32_t unit_bytes = shape.block * shape.depth_bytes;
  const int32_t panel_bytes = shape.cols * shape.depth_bytes;
  const int32_t most_units = (BSK_PANEL_STAGE_BYTES - panel_bytes) / unit_bytes;
  const int32_t panels = (BSK_PANEL_STAGE_BYTES - unit_bytes) / panel_bytes;
  const int32_t unused = (BSK_MOST_UNITS - most_units) * (int32_t)sizeof(bsk_panel_unit);
  const bsk_panel_sizes sizes = {.unit_bytes = unit_bytes,
                                 .panel_bytes = panel_bytes,
                                 .consumer_rows = BSK_PANEL_CONSUMER_ROWS / shape.block,
                                 .most_panels = panels < BSK_MOST_PANELS ? panels : BSK_MOST_PANELS,
                                 .most_units = most_units,
                                 .step_bytes =
                                     ((int32_t)sizeof(bsk_panel_step) - unused + 15) & -16};
  return sizes;
}

BSK_INLINE bool bsk_stage_holds(const bsk_panel_sizes *sizes, int32_t panels, int32_t units) {
  return panels <= sizes->most_panels &&
         panels * sizes->panel_bytes + units * sizes->unit_bytes <= BSK_PANEL_STAGE_BYTES;
}

// Which of a group's block rows lies in a row of the kernel's. Neighbours go to different
// consumers: in a banded matrix they are busy at the same time.
BSK_INLINE int32_t bsk_member_in_row(const bsk_panel_sizes *sizes, int32_t row) {
  return row % sizes->consumer_rows * BSK_PANEL_CONSUMERS + row / sizes->consumer_rows;
}

BSK_INLINE const bsk_panel_step *bsk_panel_step_at(const bsk_panel_step *steps, int32_t step_bytes,
                                                   int32_t index) {
  return (const bsk_panel_step *)((const char *)steps + (int64_t)index * step_bytes);
}
