// Gather and scatter along columns between operands of one block size, in one pass over each.
//
// A CTA takes a strip of rows of one block row. Shared memory holds a slot for each block
// column, which says where in the strip that block lies, and then a cell for each of the strip's
// addressed elements, as [block][row][column]. All indexing thus stays on the chip. Barriers part
// filling the cells, following the indices, and a scatter's writing them out.
#include "common/ampere.cuh"
#include "common/chunks.cuh"
#include "gather/bad_indices.cuh"

namespace bsk {
namespace {

constexpr int THREADS = BSK_TILED_THREADS;
constexpr int IN_FLIGHT = 4; // quads a thread

template <class T> struct alignas(sizeof(T) < 4 ? 4 * sizeof(T) : 16) Quad {
  T at[4];
};

// The CTA's rows of one operand. Its elements are numbered like the cells.
struct Strip {
  int64_t corner;
  int first, end;   // entries
  int count;        // elements, with the padding
  int rows, length; // inside the matrix
  int block_shift, row_shift;

  BSK_DEVICE Strip(const bsk_index_call &call, const bsk_view &view, bsk_place place)
      : block_shift(call.tiling.block_shift), row_shift(call.row_shift) {
    const int32_t *starts =
        bsk_view_starts(&view, place.batch, place.head) + (place.row >> block_shift);
    first = starts[0];
    end = starts[1];
    corner =
        (static_cast<int64_t>(first) * view.block_height + (place.row & (view.block_height - 1))) *
        view.block_width;
    count = (end - first) << (block_shift + row_shift);
    rows = bsk_up_to(view.rows - place.row, 1 << row_shift);
    length = view.cols & (view.block_width - 1) ? bsk_stored_before(&view, first, end, view.cols)
                                                : (end - first) << block_shift;
  }

  BSK_DEVICE int block_of(int i) const { return i >> (block_shift + row_shift); }
  BSK_DEVICE int in_block(int i) const { return i & ((1 << (block_shift + row_shift)) - 1); }
  BSK_DEVICE int row_of(int i) const { return in_block(i) >> block_shift; }

  // From the strip's corner.
  BSK_DEVICE int64_t offset(int i) const {
    return (static_cast<int64_t>(block_of(i)) << 2 * block_shift) + in_block(i);
  }

  // How many elements from the i-th on are not padding; maybe negative.
  BSK_DEVICE int inside_from(int i) const {
    const int position = (block_of(i) << block_shift) + (i & ((1 << block_shift) - 1));
    return row_of(i) < rows ? length - position : 0;
  }

  template <class T> BSK_DEVICE T *in(const bsk_array &array, bsk_place place) const {
    return static_cast<T *>(array.data) + bsk_view_matrix(&array.view, place.batch, place.head) +
           corner;
  }

  template <class T> BSK_DEVICE Quad<T> &quad(T *elements, int i) const {
    return *reinterpret_cast<Quad<T> *>(elements + offset(i));
  }
};

BSK_DEVICE bsk_place place_of_strip(const bsk_index_call &call) {
  const uint32_t strips = call.tiling.block_rows << (call.tiling.block_shift - call.row_shift);
  const uint32_t matrix = blockIdx.x / strips, heads = call.heads;
  return {matrix / heads, matrix % heads,
          static_cast<int64_t>(blockIdx.x % strips) << call.row_shift, 0};
}

BSK_DEVICE int16_t *shared_slots() {
  extern __shared__ Chunk shared[];
  return reinterpret_cast<int16_t *>(shared);
}

template <class Cell> BSK_DEVICE Cell *shared_cells(const bsk_index_call &call) {
  return reinterpret_cast<Cell *>(shared_slots() + call.slots);
}

// A barrier must follow.
BSK_DEVICE void fill_slots(const bsk_index_call &call, const Strip &addressed) {
  int16_t *slots = shared_slots();
#pragma unroll 1
  for (int i = threadIdx.x; i < call.slots; i += THREADS) slots[i] = -1;
  __syncthreads();
#pragma unroll 1
  for (int entry = addressed.first + threadIdx.x; entry < addressed.end; entry += THREADS)
    slots[call.addressed.view.columns[entry]] = entry - addressed.first;
}

// The number of the first element of a thread's n-th quad in a round.
BSK_DEVICE int quad_start(int round, int n) { return round + 4 * (threadIdx.x + n * THREADS); }
constexpr int ROUND = 4 * THREADS * IN_FLIGHT;

// An index beyond 32 bits is out of range, and stays so.
template <class Index>
BSK_DEVICE void load_indices_as(const bsk_index_call &call, const Strip &listed, bsk_place place,
                                int round, Quad<uint32_t> (&indices)[IN_FLIGHT]) {
  Index *index = listed.in<Index>(call.index, place);
#pragma unroll
  for (int n = 0; n < IN_FLIGHT; n++) {
    Quad<Index> loaded = {};
    if (quad_start(round, n) < listed.count) loaded = listed.quad(index, quad_start(round, n));
#pragma unroll
    for (int i = 0; i < 4; i++) indices[n].at[i] = min(loaded.at[i], Index{UINT32_MAX});
  }
}

BSK_DEVICE void load_indices(const bsk_index_call &call, const Strip &listed, bsk_place place,
                             int round, Quad<uint32_t> (&indices)[IN_FLIGHT]) {
  if (call.index.view.type == BSK_I64)
    load_indices_as<uint64_t>(call, listed, place, round, indices);
  else
    load_indices_as<uint32_t>(call, listed, place, round, indices);
}

// The cell that each index of the quad at `start` addresses, or a negative number.
BSK_DEVICE Quad<int> find_cells(const bsk_index_call &call, const Strip &listed, int start,
                                Quad<uint32_t> indices, unsigned &bad) {
  const int inside = listed.inside_from(start), shift = listed.block_shift;
  const int row = listed.row_of(start) << shift, cells_per_block = 1 << (shift + listed.row_shift);
  Quad<int> cells;
#pragma unroll
  for (int i = 0; i < 4; i++) {
    const uint32_t index = indices.at[i];
    const bool in_range = index < static_cast<uint32_t>(call.extent);
    const int slot = i < inside && in_range ? shared_slots()[index >> shift] : -1;
    bad += i < inside && !in_range;
    cells.at[i] = slot * cells_per_block + row + static_cast<int>(index & ((1 << shift) - 1));
  }
  return cells;
}

template <class Bits>
__global__ void __launch_bounds__(THREADS) gather(const __grid_constant__ bsk_index_call call) {
  const bsk_place place = place_of_strip(call);
  const Strip listed(call, call.listed.view, place), addressed(call, call.addressed.view, place);
  if (listed.count == 0) return;
  Bits *cells = shared_cells<Bits>(call), *out = listed.in<Bits>(call.listed, place);
  const Bits *in = addressed.in<Bits>(call.addressed, place);
  for (int i = threadIdx.x * PER_CHUNK<Bits>; i < addressed.count; i += THREADS * PER_CHUNK<Bits>)
    copy_async(shared_address(cells + i), in + addressed.offset(i));
  copy_commit();
  Quad<uint32_t> indices[IN_FLIGHT];
  load_indices(call, listed, place, 0, indices);
  fill_slots(call, addressed);
  copy_wait<0>();
  __syncthreads();

  unsigned bad = 0;
  for (int round = 0; round < listed.count; round += ROUND) {
    if (round > 0) load_indices(call, listed, place, round, indices);
#pragma unroll
    for (int n = 0; n < IN_FLIGHT; n++) {
      const int start = quad_start(round, n);
      if (start >= listed.count) break;
      const Quad<int> found = find_cells(call, listed, start, indices[n], bad);
      Quad<Bits> values;
#pragma unroll
      for (int i = 0; i < 4; i++) values.at[i] = found.at[i] < 0 ? 0 : cells[found.at[i]];
      listed.quad(out, start) = values;
    }
  }
  report_bad_indices(call, bad);
}

// A rule of scatter says how elements enter cells, meet there and leave. A cell of zero bits has
// not been reached, and leaves as zero.

template <class Element, class Word> struct Overwrite {
  using Bits = Element;
  using Cell = Word;
  static BSK_DEVICE Cell enter(Bits bits) { return bits; }
  static BSK_DEVICE void meet(Cell *cell, Cell value) { atomicExch(cell, value); }
  static BSK_DEVICE Bits leave(Cell cell) { return cell; }
};

template <bsk_type TYPE> struct Add {
  using Bits = uint16_t;
  using Cell = float;
  static BSK_DEVICE Cell enter(Bits bits) { return unpack_pair<TYPE>(bits).x; }
  static BSK_DEVICE void meet(Cell *cell, Cell value) { atomicAdd(cell, value); }
  static BSK_DEVICE Bits leave(Cell cell) { return pack_pair<TYPE>(cell, 0); }
};

template <> struct Add<BSK_F32> {
  using Bits = float;
  using Cell = float;
  static BSK_DEVICE Cell enter(Bits bits) { return bits; }
  static BSK_DEVICE void meet(Cell *cell, Cell value) { atomicAdd(cell, value); }
  static BSK_DEVICE Bits leave(Cell cell) { return cell; }
};

// A cell is a key that rises with the float, from above zero at minus infinity to NaN at the top.
template <bsk_type TYPE> struct Raise {
  using Bits = typename Add<TYPE>::Bits;
  using Cell = uint32_t;
  static constexpr Cell SIGN = 1u << 31;

  static BSK_DEVICE Cell enter(Bits bits) {
    const float value = Add<TYPE>::enter(bits);
    if (isnan(value)) return ~0u;
    return value < 0 ? ~__float_as_uint(value) : __float_as_uint(value) | SIGN;
  }
  static BSK_DEVICE void meet(Cell *cell, Cell value) { atomicMax(cell, value); }
  static BSK_DEVICE Bits leave(Cell cell) {
    return cell ? Add<TYPE>::leave(__uint_as_float(cell & SIGN ? cell ^ SIGN : ~cell)) : 0;
  }
};

template <class Rule>
BSK_DEVICE void start_cells(const bsk_index_call &call, const Strip &addressed,
                            typename Rule::Bits *out) {
  auto *cells = shared_cells<Quad<typename Rule::Cell>>(call);
  for (int start = 4 * threadIdx.x; start < addressed.count; start += 4 * THREADS) {
    Quad<typename Rule::Cell> first = {};
    if (call.keep) {
      const Quad<typename Rule::Bits> kept = addressed.quad(out, start);
#pragma unroll
      for (int i = 0; i < 4; i++)
        if (i < addressed.inside_from(start)) first.at[i] = Rule::enter(kept.at[i]);
    }
    cells[start / 4] = first;
  }
}

template <class Rule>
BSK_DEVICE void write_cells(const bsk_index_call &call, const Strip &addressed,
                            typename Rule::Bits *out) {
  const auto *cells = shared_cells<Quad<typename Rule::Cell>>(call);
  for (int start = 4 * threadIdx.x; start < addressed.count; start += 4 * THREADS) {
    const Quad<typename Rule::Cell> last = cells[start / 4];
    Quad<typename Rule::Bits> values;
#pragma unroll
    for (int i = 0; i < 4; i++) values.at[i] = Rule::leave(last.at[i]);
    addressed.quad(out, start) = values;
  }
}

template <class Rule>
__global__ void __launch_bounds__(THREADS) scatter(const __grid_constant__ bsk_index_call call) {
  using Bits = typename Rule::Bits;
  const bsk_place place = place_of_strip(call);
  const Strip listed(call, call.listed.view, place), addressed(call, call.addressed.view, place);
  Bits *in = listed.in<Bits>(call.listed, place), *out = addressed.in<Bits>(call.addressed, place);
  auto *cells = shared_cells<typename Rule::Cell>(call);
  start_cells<Rule>(call, addressed, out);
  fill_slots(call, addressed);
  __syncthreads();

  unsigned bad = 0;
  for (int round = 0; round < listed.count; round += ROUND) {
    Quad<uint32_t> indices[IN_FLIGHT];
    Quad<Bits> values[IN_FLIGHT] = {};
    load_indices(call, listed, place, round, indices);
#pragma unroll
    for (int n = 0; n < IN_FLIGHT; n++)
      if (quad_start(round, n) < listed.count) values[n] = listed.quad(in, quad_start(round, n));
#pragma unroll
    for (int n = 0; n < IN_FLIGHT; n++) {
      const int start = quad_start(round, n);
      if (start >= listed.count) break;
      const Quad<int> found = find_cells(call, listed, start, indices[n], bad);
#pragma unroll
      for (int i = 0; i < 4; i++)
        if (found.at[i] >= 0) Rule::meet(cells + found.at[i], Rule::enter(values[n].at[i]));
    }
  }
  report_bad_indices(call, bad);
  __syncthreads();
  write_cells<Rule>(call, addressed, out);
}

} // namespace
} // namespace bsk

#define STAGED(...) BSK_KERNEL((__VA_ARGS__), bsk::THREADS, BSK_STAGED_SHARED_BYTES)
#define SCATTER(...) STAGED(bsk::scatter<bsk::__VA_ARGS__>)

const bsk_kernel bsk_staged_read_kernels[] = {
    STAGED(bsk::gather<uint8_t>), STAGED(bsk::gather<uint16_t>), STAGED(bsk::gather<uint32_t>),
    STAGED(bsk::gather<uint64_t>)};
const bsk_kernel bsk_staged_write_kernels[] = {
    SCATTER(Overwrite<uint8_t, uint32_t>), SCATTER(Overwrite<uint16_t, uint32_t>),
    SCATTER(Overwrite<uint32_t, uint32_t>), SCATTER(Overwrite<uint64_t, bsk::Word64>)};
const bsk_kernel bsk_staged_add_kernels[] = {SCATTER(Add<BSK_F16>), SCATTER(Add<BSK_BF16>),
                                             SCATTER(Add<BSK_F32>)};
const bsk_kernel bsk_staged_max_kernels[] = {SCATTER(Raise<BSK_F16>), SCATTER(Raise<BSK_BF16>),
                                             SCATTER(Raise<BSK_F32>)};
