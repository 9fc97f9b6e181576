// Runs of BSK_RUN numbers. A run of floats has its type in memory at run time: f16, bf16, f32 or
// fp8. Any other number is stored as it is.
#pragma once

#include "tiles/chunks.cuh"

namespace bsk {

template <class Number> struct Run {
  Number values[BSK_RUN];
};

template <bsk_type TYPE> BSK_DEVICE Run<float> load_chunks(const void *array, int64_t at) {
  Run<float> run;
#pragma unroll
  for (int i = 0; i < BSK_RUN; i += Floats<TYPE>::COUNT)
    Floats<TYPE>::unpack(*Floats<TYPE>::at(array, at + i), run.values + i);
  return run;
}

template <bsk_type TYPE> BSK_DEVICE void store_chunks(void *array, int64_t at, Run<float> run) {
#pragma unroll
  for (int i = 0; i < BSK_RUN; i += Floats<TYPE>::COUNT)
    *Floats<TYPE>::at(array, at + i) = Floats<TYPE>::pack(run.values + i);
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
template <class Number> BSK_DEVICE void shift_in(Run<Number> &run, Number last) {
#pragma unroll
  for (int i = 1; i < BSK_RUN; i++) run.values[i - 1] = run.values[i];
  run.values[BSK_RUN - 1] = last;
}

template <class Number> BSK_DEVICE Run<Number> repeated(Number value) {
  Run<Number> run;
#pragma unroll
  for (Number &each : run.values) each = value;
  return run;
}

// Reads `count` elements, at least one, `stride` apart. The rest of the run is unspecified.
template <class Number>
BSK_DEVICE Run<Number> load_run(const bsk_array &array, int64_t at, int64_t stride, int count) {
  if (stride == 0) return repeated(load_number<Number>(array, at));
  Run<Number> run = {};
#pragma unroll
  for (int i = 0; i < BSK_RUN; i++)
    if (i < count) run.values[i] = load_number<Number>(array, at + i * stride);
  return run;
}

template <>
BSK_DEVICE Run<float> load_run(const bsk_array &array, int64_t at, int64_t stride, int count) {
  if (stride == 0) return repeated(load_number<float>(array, at));
  if (stride == 1 && count == BSK_RUN && array.aligned) {
    if (array.view.type == BSK_F16) return load_chunks<BSK_F16>(array.data, at);
    if (array.view.type == BSK_BF16) return load_chunks<BSK_BF16>(array.data, at);
    if (array.view.type == BSK_F32) return load_chunks<BSK_F32>(array.data, at);
  }
  Run<float> run = {};
#pragma unroll 1
  for (int i = 0; i < BSK_RUN; i++)
    shift_in(run, i < count ? load_number<float>(array, at + i * stride) : 0);
  return run;
}

// False if the run must be stored an element at a time.
BSK_DEVICE bool store_whole(const bsk_array &array, int64_t at, Run<float> run) {
  switch (array.view.type) {
  case BSK_F16: store_chunks<BSK_F16>(array.data, at, run); return true;
  case BSK_BF16: store_chunks<BSK_BF16>(array.data, at, run); return true;
  case BSK_F32: store_chunks<BSK_F32>(array.data, at, run); return true;
  default: return false;
  }
}

template <class Number>
BSK_DEVICE bool store_whole(const bsk_array &array, int64_t at, Run<Number> run) {
  struct alignas(16) Aligned {
    Run<Number> run;
  };
  *reinterpret_cast<Aligned *>(static_cast<Number *>(array.data) + at) = {run};
  return true;
}

// Writes `count` adjacent elements, and in a block zeros for the rest of the run.
template <class Number>
BSK_DEVICE void store_run(const bsk_array &array, int64_t at, int count, Run<Number> run) {
#pragma unroll
  for (int i = 0; i < BSK_RUN; i++)
    if (i >= count) run.values[i] = 0;
  if (array.view.block) count = BSK_RUN;
  if (count == BSK_RUN && array.aligned && store_whole(array, at, run)) return;
#pragma unroll 1
  for (int i = 0; i < count; i++) {
    store_number(array, at + i, run.values[0]);
    shift_in<Number>(run, 0);
  }
}

} // namespace bsk
