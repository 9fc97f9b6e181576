/* Element types, and conversions on the host for those that C lacks. */
#ifndef BSK_TYPES_H
#define BSK_TYPES_H

#include "base.h"

BSK_BEGIN_DECLS

/* Zero is no type, so a forgotten field is refused. Each operation lists the types it takes. */
typedef enum bsk_type {
  BSK_NO_TYPE = 0,
  BSK_F16 = 1,
  BSK_BF16 = 2,
  BSK_F32 = 3,
  BSK_F64 = 4,
  BSK_F8_E4M3 = 5, /* no infinity; the largest value is 448 */
  BSK_F8_E5M2 = 6,
  BSK_I8 = 7,
  BSK_U8 = 8,
  BSK_I16 = 9,
  BSK_I32 = 10,
  BSK_I64 = 11
} bsk_type;

typedef enum bsk_precision {
  BSK_PRECISION_FULL = 0,    /* exact products, summed in f32, or in i32 for i8 */
  BSK_PRECISION_TF32 = 1,    /* f32 inputs are cut to 10 fraction bits, for the tensor cores */
  BSK_PRECISION_FAST_FP8 = 2 /* Hopper's narrow fp8 sums are not moved to f32 every 128 of k */
} bsk_precision;

/* Bytes per element; 0 for anything that is not a type. */
BSK_API size_t bsk_type_size(bsk_type type);

/* "f16", "bf16", "e4m3", "i8" and so on; "unknown" for anything that is not a type. */
BSK_API const char *bsk_type_name(bsk_type type);

/* Converts `count` floats in host memory to `type`, rounding to nearest even. Integers and fp8
 * saturate, and NaN becomes an integer's 0. The two arrays must not overlap. */
BSK_API bsk_status bsk_from_floats(bsk_type type, const float *floats, size_t count,
                                   void *elements);

/* Converts `count` elements of `type` in host memory to floats, in another array. */
BSK_API bsk_status bsk_to_floats(bsk_type type, const void *elements, size_t count, float *floats);

BSK_END_DECLS

#endif
