// Gather and scatter along any axis, and the blocks that indices reach.
//
// A thread block takes one square of the listed operand, and a thread follows one index at a time
// into device memory. A scatter adds to what is there, with atomics; the host prepares that.
#include "gather/bad_indices.cuh"
#include "tiles/squares.cuh"

namespace bsk {
namespace {

BSK_DEVICE float weighted(const bsk_index_job &job, const bsk_square &element, float value) {
  const bsk_view &view = job.weights.view;
  if (!job.weights.data) return value;
  return value * load_float(view.type, job.weights.data, bsk_square_offset(&view, &element));
}

BSK_DEVICE void read(const bsk_index_job &job, const bsk_square &element, int64_t listed,
                     int64_t addressed) {
  const bsk_type type = job.listed.view.type;
  if (addressed >= 0 && job.weights.data)
    store_float(type, job.listed.data, listed,
                weighted(job, element, load_float(type, job.addressed.data, addressed)));
  else
    store_bits(job.element_bytes, job.listed.data, listed,
               addressed < 0 ? 0 : load_bits(job.element_bytes, job.addressed.data, addressed));
}

template <class Number> BSK_DEVICE Number *element_of(const bsk_array &array, int64_t at) {
  return static_cast<Number *>(array.data) + at;
}

template <class Number>
BSK_DEVICE void add_as(const bsk_index_job &job, int64_t listed, int64_t addressed) {
  atomicAdd(element_of<Number>(job.addressed, addressed), *element_of<Number>(job.listed, listed));
}

BSK_DEVICE void add(const bsk_index_job &job, const bsk_square &element, int64_t listed,
                    int64_t addressed) {
  const bsk_type type = job.listed.view.type;
  switch (type) {
  case BSK_F64: return add_as<double>(job, listed, addressed);
  case BSK_I32: return add_as<unsigned>(job, listed, addressed);
  case BSK_I64: return add_as<Word64>(job, listed, addressed);
  default:
    atomicAdd(element_of<float>(job.addressed, addressed),
              weighted(job, element, load_float(type, job.listed.data, listed)));
  }
}

// Floats have no atomic maximum, and that of their bits is wrong for negatives and NaN.
template <class Bits, class Decode>
BSK_DEVICE void raise_float(const bsk_index_job &job, int64_t listed, int64_t addressed,
                            Decode decode) {
  Bits *target = element_of<Bits>(job.addressed, addressed);
  const Bits offered = *element_of<Bits>(job.listed, listed);
  for (Bits seen = *target; !isnan(decode(seen)) && !(decode(offered) <= decode(seen));) {
    const Bits found = atomicCAS(target, seen, offered);
    if (found == seen) return;
    seen = found;
  }
}

template <class Integer>
BSK_DEVICE void raise_integer(const bsk_index_job &job, int64_t listed, int64_t addressed) {
  atomicMax(element_of<Integer>(job.addressed, addressed),
            *element_of<Integer>(job.listed, listed));
}

BSK_DEVICE void raise(const bsk_index_job &job, int64_t listed, int64_t addressed) {
  switch (job.listed.view.type) {
  case BSK_F16:
    return raise_float<uint16_t>(job, listed, addressed,
                                 [](uint16_t bits) { return unpack_pair<BSK_F16>(bits).x; });
  case BSK_BF16:
    return raise_float<uint16_t>(job, listed, addressed,
                                 [](uint16_t bits) { return unpack_pair<BSK_BF16>(bits).x; });
  case BSK_F32:
    return raise_float<unsigned>(job, listed, addressed,
                                 [](unsigned bits) { return __uint_as_float(bits); });
  case BSK_F64:
    return raise_float<Word64>(job, listed, addressed,
                               [](Word64 bits) { return __longlong_as_double(bits); });
  case BSK_I32: return raise_integer<int>(job, listed, addressed);
  default: return raise_integer<long long>(job, listed, addressed);
  }
}

__global__ void __launch_bounds__(BSK_TILED_THREADS)
    exchange(const __grid_constant__ bsk_index_job job) {
  unsigned bad = 0;
  for_each_element(job.tiling, [&](const bsk_square &element) {
    bsk_place place;
    const bool in_range =
        element.length && bsk_follow_index(&job.index, &element, job.axis, job.extent, &place);
    bad += element.length && !in_range;
    const int64_t listed = bsk_square_offset(&job.listed.view, &element);
    const int64_t addressed = in_range ? bsk_locate(&job.addressed.view, place) : -1;
    if (job.exchange == BSK_EXCHANGE_READ) return read(job, element, listed, addressed);
    if (addressed < 0) return;
    if (job.exchange == BSK_EXCHANGE_ADD) return add(job, element, listed, addressed);
    if (job.exchange == BSK_EXCHANGE_MAX) return raise(job, listed, addressed);
    store_bits(job.element_bytes, job.addressed.data, addressed,
               load_bits(job.element_bytes, job.listed.data, listed));
  });
  report_bad_indices(job, bad);
}

__global__ void __launch_bounds__(BSK_TILED_THREADS)
    reach(const __grid_constant__ bsk_reach_job job) {
  for_each_element(job.tiling, [&](const bsk_square &element) {
    const int64_t bit = bsk_reached_bit(&job, &element);
    // Nearly every bit is set already, and looking is far cheaper than an atomic.
    if (bit >= 0 && !(job.bits[bit / 32] >> bit % 32 & 1))
      atomicOr(&job.bits[bit / 32], 1u << bit % 32);
  });
}

} // namespace
} // namespace bsk

const bsk_kernel bsk_exchange_generic_kernel = BSK_TILED_KERNEL(bsk::exchange);
const bsk_kernel bsk_reach_kernel = BSK_TILED_KERNEL(bsk::reach);
