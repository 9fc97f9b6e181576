// What the sm90 kernels share. A CTA is a producer warpgroup and two consumer warpgroups
// of 64 rows each, and stays for the whole launch.
//
// A team is the consumers of one tile, with a producer warp and shared memory of its own: one team
// for tiles of 128 rows, two for tiles of 64. The producer claims items, reads the tables and fills
// rings of stages. Consumers learn all they need from the note that comes with each stage.
// sm90_pair_team.cuh has one team for two tiles of 64, with three producer warps.
#pragma once

#include <type_traits>

#include "attention/scores.cuh"
#include "attention/sm90_ring.cuh"
#include "attention/sm90_scheduler.cuh"
#include "common/ampere.cuh"
#include "common/hopper.cuh"
#include "common/overlap.cuh"
#include "common/wgmma.cuh"

namespace bsk {

constexpr int SM90_THREADS = 3 * WARPGROUP, CONSUMER_WARPS = 8;
constexpr int PRODUCER_REGISTERS = 24, CONSUMER_REGISTERS = 240;

// A kernel's SIZE is that of its keys. Its values have as many elements, or 128 beside 192.
BSK_DEVICE constexpr int value_size(int size) { return size == 192 ? 128 : size; }

// True in one lane of the warp, always the same.
BSK_DEVICE bool elected() {
  uint32_t chosen;
  asm volatile("{ .reg .pred one; elect.sync _|one, -1; selp.b32 %0, 1, 0, one; }" : "=r"(chosen));
  return chosen;
}

// One sequence of one head. Its tokens from `length` on are to read as zeros.
struct Source {
  const bsk_tensor_map &map;
  const bsk_attention_tensor &tensor;
  int batch, head, first, length; // `first` is the sequence's row, unless it is paged
};

// How a run's tokens may lie, each including the one before. A lone warp has no time to ask in each
// short step.
enum class Tokens { WHOLE, MAYBE_RAGGED, MAYBE_PAGED };

// The producer warp's way of filling a stage, after it has written the note.
template <int WIDEST> struct Loader {
  const bsk_attention_call &call;
  Barrier landed; // for tiles that it must trim before it passes them on
  uint32_t parity = 0;

  // `box_rows` is the number of adjacent tokens that the tensor map moves at once. `row_values` has
  // a float for each token of the sequence.
  template <int ROWS, Tokens TOKENS = Tokens::MAYBE_RAGGED, int SIZE = WIDEST,
            class RowValues = std::nullptr_t>
  BSK_DEVICE void fill(Stage stage, Source source, Step step, int box_rows,
                       RowValues row_values = nullptr) {
    constexpr bool HAS_VALUES = std::is_pointer_v<RowValues>;
    const bool overhangs =
        TOKENS != Tokens::WHOLE && call.is_ragged &&
        __ballot_sync(ALL_LANES, bsk_span_col(step.quarter) + ROWS / 4 > source.length) % 16;
    const Barrier arrival = overhangs ? landed : stage.full();
    arrival.arrive_expecting((ROWS * SIZE * 2 + HAS_VALUES * ROWS * 4) / WARP);
    if (HAS_VALUES) fence_async_proxy(); // consumers read the last ones with plain loads
    if (TOKENS == Tokens::MAYBE_PAGED && call.page_table.pages)
      load_pages<ROWS, SIZE>(stage, source, step, box_rows, arrival);
    else
      load_spans<ROWS, SIZE>(stage, source, step, box_rows, arrival, row_values);
    if (overhangs) trim<ROWS, SIZE>(stage, step, source.length);
  }

  // By the elected lane. The map has one matrix at a level that broadcasts.
  template <int ROWS, int SIZE>
  static BSK_DEVICE void load_box(Stage stage, int row, Source source, bsk_token_place from,
                                  Barrier arrival) {
    const int head = source.tensor.view.head_stride ? source.head : 0;
#pragma unroll
    for (int col = 0; col < SIZE; col += BOX)
      tma_load(stage.tile + (col / BOX * ROWS + row) * BOX_ROW_BYTES, source.map,
               {col, from.row, head, from.matrix}, arrival);
  }

  // A box is the whole step, a half or a quarter. A loop over quarters would hold the consumers up.
  template <int ROWS, int SIZE, class RowValues>
  static BSK_DEVICE void load_spans(Stage stage, Source source, Step step, int box_rows,
                                    Barrier arrival, RowValues row_values) {
    const int batch = source.tensor.view.batch_stride ? source.batch : 0;
    const auto load = [&](int row) {
      const int token = step.token<ROWS>(row);
      if (!elected()) return;
      if constexpr (std::is_pointer_v<RowValues>)
        bulk_load(stage.row_values() + 4 * row, row_values + token, 4 * box_rows, arrival);
      load_box<ROWS, SIZE>(stage, row, source, {batch, source.first + token}, arrival);
    };
    if constexpr (WIDEST > 128) { // the unrolled form would spill
#pragma unroll 1
      for (int row = 0; row < ROWS; row += box_rows) load(row);
    } else {
      load(0);
      if (box_rows < ROWS) load(ROWS / 2);
      if (box_rows < ROWS / 2) load(ROWS / 4), load(3 * ROWS / 4);
    }
  }

  // Lane i looks up the page of strip i. BSK_NO_PAGE lies outside the map, and so reads as zeros.
  template <int ROWS, int SIZE>
  BSK_DEVICE void load_pages(Stage stage, Source source, Step step, int box_rows,
                             Barrier arrival) const {
    const int own_page =
        bsk_page_of(&call, source.batch, step.token<ROWS>(fresh_lane() * BSK_STRIP % ROWS));
    const int page_tokens = 1 << call.page_table.shift;
#pragma unroll 1
    for (int row = 0; row < ROWS; row += min(box_rows, page_tokens)) {
      const bsk_token_place from = {__shfl_sync(ALL_LANES, own_page, row / BSK_STRIP),
                                    step.token<ROWS>(row) & (page_tokens - 1)};
      if (elected()) load_box<ROWS, SIZE>(stage, row, source, from, arrival);
    }
  }

  // A weight of zero would not silence the NaN that a token past the length may hold.
  template <int ROWS, int SIZE> BSK_DEVICE void trim(Stage stage, Step step, int length) {
    landed.wait(parity);
    parity ^= 1;
#pragma unroll 1
    for (int first = 0; first < ROWS; first += ROWS / 4) {
      const int valid = max(length - step.token<ROWS>(first), 0);
#pragma unroll 1
      for (int row = first + valid; row < first + ROWS / 4; row++)
#pragma unroll
        for (int box = 0; box < SIZE / BOX; box++)
          store_shared(stage.tile + (box * ROWS + row) * BOX_ROW_BYTES + 4 * lane_index(), 0);
    }
    fence_async_proxy();
    stage.full().arrive();
  }
};

// The producer runs a few steps ahead, so it calls a step's part of a dense bias or mask into L2.
// Lane i takes the queries from i on, 32 apart.
template <int QUERIES, int KEYS>
BSK_DEVICE void prefetch_extra(const bsk_attention_tensor &extra, int bytes, bsk_walk_item first,
                               int key) {
  const bsk_view &view = extra.view;
  if (!extra.data || view.is_sparse || view.col_stride != 1 || view.row_stride == 0) return;
  if (view.rows <= 2 * BSK_STEP) return; // a few steps leave the producer no time, nor a lead
  const char *row =
      static_cast<const char *>(extra.data) +
      bytes * (bsk_token_offset(&view, {first.batch, first.row + static_cast<int>(fresh_lane())},
                                first.head) +
               key);
#pragma unroll 1
  for (int query = 0; query < QUERIES; query += WARP, row += WARP * bytes * view.row_stride)
#pragma unroll 1
    for (int offset = 0; offset < KEYS * bytes; offset += 64) prefetch_to_l2(row + offset);
}

template <int QUERIES, int KEYS>
BSK_DEVICE void prefetch_extras(const bsk_attention_call &call, bsk_walk_item first, int key) {
  first = uniform_place(first);
  prefetch_extra<QUERIES, KEYS>(call.bias, call.bias.view.type == BSK_F32 ? 4 : 2, first, key);
  prefetch_extra<QUERIES, KEYS>(call.mask, 1, first, key);
}

// Takes a warp's strip of a stage into registers, and frees the stage.
template <int ROWS, int PATCHES>
BSK_DEVICE void take_strip(uint32_t (&operand)[PATCHES][4], Stage stage, int row) {
  const unsigned lane = fresh_lane();
#pragma unroll
  for (int i = 0; i < PATCHES; i++)
    load_matrices<false>(operand[i], patch_address<ROWS>(stage.tile, row, 16 * i, lane));
  fence_async_proxy();
  stage.release_by_all();
}

// From a K-major tile's descriptor to its slice number `patch`.
template <int ROWS> BSK_DEVICE constexpr uint32_t slice_offset(int patch) {
  return patch / 4 * ROWS * BOX_ROW_BYTES + patch % 4 * 32;
}

// Starts scores = rows * tile^T, as one group. The rows are in registers, but for `FURTHER` patches
// that an Outbox keeps at `further`.
template <bsk_type TYPE, int FURTHER = 0, int COUNT, int PATCHES>
BSK_DEVICE void start_scores(float (&S)[COUNT], const uint32_t (&rows)[PATCHES][4], uint32_t tile,
                             Descriptor further = {}) {
  const Descriptor cols = describe_tile(tile, BOX_ROW_BYTES);
  wgmma_fence();
#pragma unroll
  for (int i = 0; i < PATCHES; i++)
    Wgmma<2 * COUNT>::template multiply<TYPE, Major::K>(S, rows[i],
                                                        cols + slice_offset<2 * COUNT>(i), i > 0);
#pragma unroll
  for (int i = PATCHES; i < PATCHES + FURTHER; i++)
    Wgmma<2 * COUNT>::template multiply<TYPE, Major::K, Major::K>(
        S, further + slice_offset<8>(i - PATCHES), cols + slice_offset<2 * COUNT>(i));
  wgmma_commit();
}

// Starts sums += weights * tile, as one group.
template <bsk_type TYPE, int COUNT, int PATCHES>
BSK_DEVICE void start_weighted_sum(float (&acc)[COUNT], const uint32_t (&P)[PATCHES][4],
                                   uint32_t tile) {
  const Descriptor values = describe_tile(tile, BOX_ROW_BYTES, 16 * PATCHES * BOX_ROW_BYTES);
  pin(acc);
  wgmma_fence();
#pragma unroll
  for (int i = 0; i < PATCHES; i++)
    Wgmma<2 * COUNT>::template multiply<TYPE, Major::MN>(acc, P[i],
                                                         values + 16 * i * BOX_ROW_BYTES);
  wgmma_commit();
}

// Stops the compiler from putting off the rounding of an operand until its use.
template <int PATCHES> BSK_DEVICE void pin(uint32_t (&operand)[PATCHES][4]) {
#pragma unroll
  for (int i = 0; i < 4 * PATCHES; i++) asm volatile("" : "+r"(operand[i / 4][i % 4]));
}

// Waits until at most PENDING groups are left, the last one that is not having made `acc`.
template <int PENDING, int COUNT> BSK_DEVICE void await(float (&acc)[COUNT]) {
  wgmma_wait<PENDING>();
  pin(acc);
}

// ptxas hoists a wait for wgmmas to the top of its basic block, above the arithmetic that was meant
// to overlap them. Waiting again for a stage that is still held costs little, and ends the block.
template <int COUNT> BSK_DEVICE void finish_first(float (&results)[COUNT], Stage held) {
  pin(results);
  held.full().wait(held.parity);
}

// A consumer warp's own piece of shared memory, through which its results leave, up to 128 columns
// at a time.
template <int SIZE> struct Outbox {
  static constexpr int WIDTH = SIZE < 128 ? SIZE : 128;
  using Bytes = uint8_t[BSK_STRIP * WIDTH * 2];
  uint32_t address;

  BSK_DEVICE void wait_until_empty() const {
    tma_store_wait_read<0>();
    __syncwarp();
  }

  // Between results, it can keep WIDTH columns of a stage's strip for wgmmas to read. They lie in
  // groups of 8 rows, so that all groups of a warpgroup are equally far apart.
  template <int ROWS> BSK_DEVICE void keep(Stage stage, int row, int first_col) const {
    const unsigned lane = fresh_lane();
    const uint32_t group = address + lane / 8 % 2 * sizeof(Bytes) / 2;
    wait_until_empty();
#pragma unroll
    for (int col = 0; col < WIDTH; col += 16) {
      uint32_t patch[4];
      load_matrices<false>(patch, patch_address<ROWS>(stage.tile, row, first_col + col, lane));
      store_matrices<false>(element_address<8>(group, lane % 8, col + lane / 16 * 8), patch);
    }
  }
  // Of a warpgroup's first outbox.
  BSK_DEVICE Descriptor describe_kept() const {
    return describe_tile(address, BOX_ROW_BYTES).with_groups_apart(sizeof(Bytes) / 2);
  }

  // TMA clips only at a tensor's end, so the last rows of a packed sequence leave by plain stores.
  BSK_DEVICE void copy_rows(const bsk_attention_tensor &tensor, Strip to, int first_col,
                            int rows) const {
    const unsigned lane = fresh_lane();
    const int col = lane % (WIDTH / 8) * 8;
    auto *target = static_cast<uint4 *>(tensor.data) +
                   (bsk_token_offset(&tensor.view, {0, to.row}, to.head) + first_col + col) / 8;
    if (first_col + col >= tensor.view.cols) return;
#pragma unroll 1
    for (int row = lane / (WIDTH / 8); row < rows; row += WARP / (WIDTH / 8))
      target[row * tensor.view.row_stride / 8] = *static_cast<const uint4 *>(
          __cvta_shared_to_generic(element_address<BSK_STRIP>(address, row, col)));
  }

  template <bsk_type TYPE, bsk_side SIDE>
  BSK_DEVICE void send(const float (&acc)[SIZE / 2], const bsk_attention_call &call,
                       const bsk_attention_tensor &tensor, const bsk_tensor_map &map,
                       Strip to) const {
    uint32_t rounded[SIZE / 16][4];
    pack<TYPE>(rounded, acc);
    const unsigned lane = fresh_lane();
    int rows_left = BSK_STRIP;
    if (call.packed[SIDE]) {
      const bsk_sequence own = bsk_sequence_of(&call, SIDE, to.batch);
      rows_left = own.tokens - to.row;
      to = {0, to.head, own.first + to.row};
    }
#pragma unroll
    for (int first = 0; first < SIZE; first += WIDTH) {
      wait_until_empty();
#pragma unroll
      for (int col = 0; col < WIDTH; col += 16)
        store_matrices<false>(patch_address<BSK_STRIP>(address, 0, col, lane),
                              rounded[(first + col) / 16]);
      fence_async_proxy();
      __syncwarp();
      if (rows_left < BSK_STRIP) {
        copy_rows(tensor, to, first, rows_left);
        __syncwarp(); // or the compiler doubts that the warp is together, and uses no uniform
                      // registers
        continue;
      }
      if (elected())
#pragma unroll
        for (int col = 0; col < WIDTH; col += BOX)
          tma_store(map, {first + col, to.row, to.head, to.batch},
                    element_address<BSK_STRIP>(address, 0, col));
      __syncwarp();
      tma_store_commit();
    }
  }
};

// The frame of every sm90 kernel. A Team has Shared, PRODUCER_WARPS, init(), produce() and
// consume().
template <class Team>
__global__ void __launch_bounds__(SM90_THREADS, 1)
    run_teams(const __grid_constant__ bsk_attention_sm90_call arguments) {
  static_assert(sizeof(typename Team::Shared) <= HOPPER_SHARED_BYTES);
  extern __shared__ __align__(1024) uint8_t shared_memory[];
  // Each side makes its own, since a value that both hold must suit the registers of both.
  const auto team = [&] {
    return Team{arguments, *reinterpret_cast<typename Team::Shared *>(shared_memory)};
  };
  const Team founder = team();
  if (founder.role.founds_team() && fresh_lane() == 0) {
    founder.init();
    publish_barriers();
  }
  __syncthreads();
  await_earlier_kernels();
  if (founder.role.in_producer_group()) {
    shrink_registers<PRODUCER_REGISTERS>();
    if (founder.role.warp < Team::PRODUCER_WARPS) team().produce();
  } else {
    grow_registers<CONSUMER_REGISTERS>();
    team().consume();
  }
}

#define BSK_TEAM_KERNEL(...)                                                                       \
  BSK_KERNEL((bsk::run_teams<bsk::__VA_ARGS__>), bsk::SM90_THREADS,                                \
             sizeof(bsk::__VA_ARGS__::Shared))

// The instances of a template over the type, the head size and perhaps the rows, in the order of
// bsk_attention_kernels.
// NOLINTBEGIN(bugprone-macro-parentheses): a template's name cannot stand in brackets.
#define BSK_NARROW_KERNELS(type, Team, rows)                                                       \
  BSK_TEAM_KERNEL(Team<type, 64, rows>), BSK_TEAM_KERNEL(Team<type, 128, rows>)
#define BSK_WIDE_KERNELS(type, Team, rows)                                                         \
  BSK_TEAM_KERNEL(Team<type, 256, rows>), BSK_TEAM_KERNEL(Team<type, 192, rows>)
// NOLINTEND(bugprone-macro-parentheses)
#define BSK_ALL_KERNELS(...) BSK_NARROW_KERNELS(__VA_ARGS__), BSK_WIDE_KERNELS(__VA_ARGS__)

// Initialises a bsk_attention_kernels from one of those.
#define BSK_TEAM_KERNELS(sizes, ...)                                                               \
  {                                                                                                \
    {                                                                                              \
      {sizes(BSK_F16, __VA_ARGS__)}, { sizes(BSK_BF16, __VA_ARGS__) }                              \
    }                                                                                              \
  }

} // namespace bsk
