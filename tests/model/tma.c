// The model's tensor maps, and the rules that cuTensorMapEncodeTiled and TMA have for them.
#include <inttypes.h>
#include <string.h>

#include "core/arithmetic.h"
#include "model/model.h"

enum { RANK = 4 };

typedef struct description {
  char *base;
  int64_t origin; // in bytes
  int64_t extents[RANK], byte_strides[RANK];
  int32_t box[RANK], swizzle_bytes;
} description;

_Static_assert(sizeof(description) <= sizeof(bsk_tensor_map), "it lies in a kernel's argument");

bsk_status bsk_gpu_tensor_map(const bsk_gpu *gpu, const bsk_tensor_shape *shape,
                              bsk_tensor_map *map) {
  (void)gpu;
  model_require(shape->rank == RANK && (uintptr_t)shape->base % 16 == 0,
                "a map's rank or base is bad");
  description made = {.base = (char *)shape->base,
                      .origin = shape->origin * shape->element_bytes,
                      .swizzle_bytes = shape->swizzle_bytes};
  int64_t last = made.origin;
  for (int i = 0; i < RANK; i++) {
    const int64_t extent = made.extents[i] = shape->extents[i];
    const int64_t stride = made.byte_strides[i] = shape->strides[i] * shape->element_bytes;
    made.box[i] = bsk_max(shape->box[i], 1);
    model_require(extent > 0 && extent <= INT64_C(1) << 32 && made.box[i] <= 256,
                  "dimension %d of a map has %" PRId64 " elements, in boxes of %d", i, extent,
                  made.box[i]);
    model_require(i == 0 || extent == 1 ||
                      (stride > 0 && stride % 16 == 0 && stride < INT64_C(1) << 40),
                  "dimension %d of a map has a stride of %" PRId64 " bytes", i, stride);
    last += (extent - 1) * stride;
  }
  const int line_bytes = made.box[0] * shape->element_bytes, swizzle = shape->swizzle_bytes;
  model_require(line_bytes % 16 == 0 &&
                    (swizzle == 0 ||
                     ((swizzle == 32 || swizzle == 64 || swizzle == 128) && line_bytes <= swizzle)),
                "a box has lines of %d bytes under a swizzle of %d", line_bytes, swizzle);
  model_check_memory("a map's tensor", shape->base, last + shape->element_bytes);
  memcpy(map, &made, sizeof made);
  return BSK_OK;
}

void model_check_box(const bsk_tensor_map *map, int element_bytes, int lines, int length) {
  description it;
  memcpy(&it, map, sizeof it);
  model_require(it.base, "a kernel uses a map that was never made");
  model_require(
      it.byte_strides[0] == element_bytes && it.box[0] == length &&
          it.box[1] * it.box[2] * it.box[3] == lines && it.swizzle_bytes == length * element_bytes,
      "a box is %d x %d, where the kernel has %d x %d", it.box[1], it.box[0], lines, length);
}

void *model_box_element(const bsk_tensor_map *map, bsk_corner corner, int line, int along) {
  description it;
  memcpy(&it, map, sizeof it);
  const int64_t at[RANK] = {corner.col + along, corner.row + line % it.box[1],
                            corner.head + line / it.box[1], corner.batch};
  int64_t offset = it.origin;
  for (int i = 0; i < RANK; i++) {
    if (at[i] < 0 || at[i] >= it.extents[i]) return NULL;
    offset += at[i] * it.byte_strides[i];
  }
  model_require(offset >= 0, "a box starts before its tensor");
  return it.base + offset;
}
