// Vectors of BSK_VECTOR numbers. A vector of floats has its type in memory at vector time: f16,
// bf16, f32 or fp8. Any other number is stored as it is.
#pragma once

#include "common/chunks.cuh"

namespace bsk {

template <class Number> struct Vector {
  Number values[BSK_VECTOR];
};

template <bsk_type TYPE> BSK_DEVICE Vector<float> load_chunks(const void *array, int64_t at) {
  Vector<float> vector;
#pragma unroll
  for (int i = 0; i < BSK_VECTOR; i += Floats<TYPE>::COUNT)
    Floats<TYPE>::unpack(*Floats<TYPE>::at(array, at + i), vector.values + i);
  return vector;
}

template <bsk_type TYPE>
BSK_DEVICE void store_chunks(void *array, int64_t at, Vector<float> vector) {
#pragma unroll
  for (int i = 0; i < BSK_VECTOR; i += Floats<TYPE>::COUNT)
    *Floats<TYPE>::at(array, at + i) = Floats<TYPE>::pack(vector.values + i);
}

template <class Number> BSK_DEVICE Number load_number(const bsk_array &array, int64_t at) {
  return static_cast<const Number *>(array.data)[at];
}
template <> BSK_DEVICE float load_number(const bsk_array &array, int64_t at) {
  return load_float(array.view.type, array.data, at);
}

template <class Number>
BSK_DEVICE void store_number(const bsk_array &array, int64_t at, Number value) {
  static_cast<Number *>(array.data)[at] = value;
}
BSK_DEVICE void store_number(const bsk_array &array, int64_t at, float value) {
  const bsk_type type = array.view.type;
  if (bsk_is_wide_float(type))
    store_float(type, array.data, at, value);
  else
    store_bits(1, array.data, at, __nv_cvt_float_to_fp8(value, __NV_SATFINITE, fp8_format(type)));
}

// Moves every value one place down. Loops use it to stay rolled without indexing the registers.
template <class Number> BSK_DEVICE void shift_in(Vector<Number> &vector, Number last) {
#pragma unroll
  for (int i = 1; i < BSK_VECTOR; i++) vector.values[i - 1] = vector.values[i];
  vector.values[BSK_VECTOR - 1] = last;
}

template <class Number> BSK_DEVICE Vector<Number> repeated(Number value) {
  Vector<Number> vector;
#pragma unroll
  for (Number &each : vector.values) each = value;
  return vector;
}

// Reads `count` elements, at least one, `stride` apart. The rest of the vector is unspecified.
template <class Number>
BSK_DEVICE Vector<Number> load_vector(const bsk_array &array, int64_t at, int64_t stride,
                                      int count) {
  if (stride == 0) return repeated(load_number<Number>(array, at));
  Vector<Number> vector = {};
#pragma unroll
  for (int i = 0; i < BSK_VECTOR; i++)
    if (i < count) vector.values[i] = load_number<Number>(array, at + i * stride);
  return vector;
}

template <>
BSK_DEVICE Vector<float> load_vector(const bsk_array &array, int64_t at, int64_t stride,
                                     int count) {
  if (stride == 0) return repeated(load_number<float>(array, at));
  if (stride == 1 && count == BSK_VECTOR && array.aligned) {
    if (array.view.type == BSK_F16) return load_chunks<BSK_F16>(array.data, at);
    if (array.view.type == BSK_BF16) return load_chunks<BSK_BF16>(array.data, at);
    if (array.view.type == BSK_F32) return load_chunks<BSK_F32>(array.data, at);
  }
  Vector<float> vector = {};
#pragma unroll 1
  for (int i = 0; i < BSK_VECTOR; i++)
    shift_in(vector, i < count ? load_number<float>(array, at + i * stride) : 0);
  return vector;
}

// False if the vector must be stored an element at a time.
BSK_DEVICE bool store_whole(const bsk_array &array, int64_t at, Vector<float> vector) {
  switch (array.view.type) {
  case BSK_F16: store_chunks<BSK_F16>(array.data, at, vector); return true;
  case BSK_BF16: store_chunks<BSK_BF16>(array.data, at, vector); return true;
  case BSK_F32: store_chunks<BSK_F32>(array.data, at, vector); return true;
  default: return false;
  }
}

template <class Number>
BSK_DEVICE bool store_whole(const bsk_array &array, int64_t at, Vector<Number> vector) {
  struct alignas(sizeof vector < 16 ? sizeof vector : 16) Aligned {
    Vector<Number> vector;
  };
  *reinterpret_cast<Aligned *>(static_cast<Number *>(array.data) + at) = {vector};
  return true;
}

// Writes `count` adjacent elements, and in a block zeros for the rest of the vector.
template <class Number>
BSK_DEVICE void store_vector(const bsk_array &array, int64_t at, int count, Vector<Number> vector) {
#pragma unroll
  for (int i = 0; i < BSK_VECTOR; i++)
    if (i >= count) vector.values[i] = 0;
  if (array.view.is_sparse) count = BSK_VECTOR;
  if (count == BSK_VECTOR && array.aligned && store_whole(array, at, vector)) return;
#pragma unroll 1
  for (int i = 0; i < count; i++) {
    store_number(array, at + i, vector.values[0]);
    shift_in<Number>(vector, 0);
  }
}

} // namespace bsk
