// Gather and scatter along any axis, and the blocks that indices reach.
//
// A CTA takes one square of the listed operand, and a thread follows one index at a time
// into device memory. A scatter adds to what is there, with atomics; the host prepares that.
#include "gather/bad_indices.cuh"
#include "pointwise/squares.cuh"

namespace bsk {
namespace {

BSK_DEVICE float weighted(const bsk_index_call &call, const bsk_square &element, float value) {
  const bsk_view &view = call.weights.view;
  if (!call.weights.data) return value;
  return value * load_float(view.type, call.weights.data, bsk_square_offset(&view, &element));
}

BSK_DEVICE void read(const bsk_index_call &call, const bsk_square &element, int64_t listed,
                     int64_t addressed) {
  const bsk_type type = call.listed.view.type;
  if (addressed >= 0 && call.weights.data)
    store_float(type, call.listed.data, listed,
                weighted(call, element, load_float(type, call.addressed.data, addressed)));
  else
    store_bits(call.element_bytes, call.listed.data, listed,
               addressed < 0 ? 0 : load_bits(call.element_bytes, call.addressed.data, addressed));
}

template <class Number> BSK_DEVICE Number *element_of(const bsk_array &array, int64_t at) {
  return static_cast<Number *>(array.data) + at;
}

template <class Number>
BSK_DEVICE void add_as(const bsk_index_call &call, int64_t listed, int64_t addressed) {
  atomicAdd(element_of<Number>(call.addressed, addressed),
            *element_of<Number>(call.listed, listed));
}

BSK_DEVICE void add(const bsk_index_call &call, const bsk_square &element, int64_t listed,
                    int64_t addressed) {
  const bsk_type type = call.listed.view.type;
  switch (type) {
  case BSK_F64: return add_as<double>(call, listed, addressed);
  case BSK_I32: return add_as<unsigned>(call, listed, addressed);
  case BSK_I64: return add_as<Word64>(call, listed, addressed);
  default:
    atomicAdd(element_of<float>(call.addressed, addressed),
              weighted(call, element, load_float(type, call.listed.data, listed)));
  }
}

// Floats have no atomic maximum, and that of their bits is wrong for negatives and NaN.
template <class Bits, class Decode>
BSK_DEVICE void raise_float(const bsk_index_call &call, int64_t listed, int64_t addressed,
                            Decode decode) {
  Bits *target = element_of<Bits>(call.addressed, addressed);
  const Bits offered = *element_of<Bits>(call.listed, listed);
  for (Bits seen = *target; !isnan(decode(seen)) && !(decode(offered) <= decode(seen));) {
    const Bits found = atomicCAS(target, seen, offered);
    if (found == seen) return;
    seen = found;
  }
}

template <class Integer>
BSK_DEVICE void raise_integer(const bsk_index_call &call, int64_t listed, int64_t addressed) {
  atomicMax(element_of<Integer>(call.addressed, addressed),
            *element_of<Integer>(call.listed, listed));
}

BSK_DEVICE void raise(const bsk_index_call &call, int64_t listed, int64_t addressed) {
  switch (call.listed.view.type) {
  case BSK_F16:
    return raise_float<uint16_t>(call, listed, addressed,
                                 [](uint16_t bits) { return unpack_pair<BSK_F16>(bits).x; });
  case BSK_BF16:
    return raise_float<uint16_t>(call, listed, addressed,
                                 [](uint16_t bits) { return unpack_pair<BSK_BF16>(bits).x; });
  case BSK_F32:
    return raise_float<unsigned>(call, listed, addressed,
                                 [](unsigned bits) { return __uint_as_float(bits); });
  case BSK_F64:
    return raise_float<Word64>(call, listed, addressed,
                               [](Word64 bits) { return __longlong_as_double(bits); });
  case BSK_I32: return raise_integer<int>(call, listed, addressed);
  default: return raise_integer<long long>(call, listed, addressed);
  }
}

__global__ void __launch_bounds__(BSK_TILED_THREADS, 4)
    follow_indices(const __grid_constant__ bsk_index_call call) {
  unsigned bad = 0;
  for_each_element(call.tiling, [&](const bsk_square &element) {
    bsk_place place;
    const bool in_range =
        element.length && bsk_follow_index(&call.index, &element, call.axis, call.extent, &place);
    bad += element.length && !in_range;
    const int64_t listed = bsk_square_offset(&call.listed.view, &element);
    const int64_t addressed = in_range ? bsk_locate(&call.addressed.view, place) : -1;
    if (call.op == BSK_INDEX_READ) return read(call, element, listed, addressed);
    if (addressed < 0) return;
    if (call.op == BSK_INDEX_ADD) return add(call, element, listed, addressed);
    if (call.op == BSK_INDEX_MAX) return raise(call, listed, addressed);
    store_bits(call.element_bytes, call.addressed.data, addressed,
               load_bits(call.element_bytes, call.listed.data, listed));
  });
  report_bad_indices(call, bad);
}

__global__ void __launch_bounds__(BSK_TILED_THREADS)
    reach(const __grid_constant__ bsk_reach_call call) {
  for_each_element(call.tiling, [&](const bsk_square &element) {
    const int64_t bit = bsk_reached_bit(&call, &element);
    // Nearly every bit is set already, and looking is far cheaper than an atomic.
    if (bit >= 0 && !(call.bits[bit / 32] >> bit % 32 & 1))
      atomicOr(&call.bits[bit / 32], 1u << bit % 32);
  });
}

} // namespace
} // namespace bsk

const bsk_kernel bsk_index_generic_kernel = BSK_TILED_KERNEL(bsk::follow_indices);
const bsk_kernel bsk_reach_kernel = BSK_TILED_KERNEL(bsk::reach);
