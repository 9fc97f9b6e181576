// The rings of stages between a team's producer and its consumers.
//
// racecheck takes an arrival at an mbarrier to order that lane's accesses alone, whatever
// __syncwarp came before. So each lane that touches a stage arrives, which costs next to nothing.
#pragma once

#include "attention/kv_iterator.cuh"
#include "common/hopper.cuh"

namespace bsk {

// Reads shared memory in lane 0 alone.
BSK_DEVICE int first_lanes_word(uint32_t address) {
  return uniform(lane_index() == 0 ? load_shared(address) : 0);
}

// The note of an item's first stage. Fewer than 0 steps mean that no item is left.
struct Assignment {
  int batch, head, row, steps;

  static BSK_DEVICE Assignment in(Step note) {
    return {note.word(0), note.word(1), note.word(2), note.word(3)};
  }
};

// A tile, and beside it two barriers, a note of eight words, and perhaps a float for each row.
struct Stage {
  static constexpr int CONTROL_BYTES = 16 + 4 * Step::WORDS;
  uint32_t tile, control, parity;

  BSK_DEVICE Barrier full() const { return {control}; }
  BSK_DEVICE Barrier empty() const { return {control + 8}; }
  BSK_DEVICE uint32_t note(int word) const { return control + 16 + 4 * word; }
  BSK_DEVICE uint32_t row_values() const { return control + CONTROL_BYTES; }

  BSK_DEVICE void write(Step step) const {
    const unsigned lane = fresh_lane();
    if (lane < Step::WORDS) store_shared(note(lane), step.quarter);
  }
  BSK_DEVICE void write(Assignment item) const {
    if (lane_index() != 0) return;
    store_shared(note(0), item.batch), store_shared(note(1), item.head);
    store_shared(note(2), item.row), store_shared(note(3), item.steps);
  }
  BSK_DEVICE void close() const {
    write(Assignment{0, 0, 0, -1});
    full().arrive();
  }
  BSK_DEVICE int word(int index) const { return first_lanes_word(note(index)); }
  // In one load, since each waits behind the tensor cores' reads.
  BSK_DEVICE Assignment assignment() const { return Assignment::in(step()); }
  BSK_DEVICE Step step() const {
    return {lane_index() < Step::WORDS ? static_cast<int>(load_shared(note(lane_index()))) : 0};
  }

  // Each consumer warp does one of these, once. If just the note was read, its lanes stand for all.
  BSK_DEVICE void release_by_all() const { empty().arrive(); }
  BSK_DEVICE void release() const {
    if (lane_index() < Step::WORDS) empty().arrive(WARP / Step::WORDS);
  }
};

template <int STAGES, int ROWS, int SIZE, int ROW_VALUE_BYTES = 0> struct Ring {
  static constexpr int TILE_BYTES = ROWS * SIZE * 2;
  static constexpr int CONTROL_BYTES = Stage::CONTROL_BYTES + ROW_VALUE_BYTES;
  using Tiles = uint8_t[STAGES][TILE_BYTES];
  using Controls = uint8_t[STAGES][CONTROL_BYTES];

  uint32_t tiles, controls;
  Cursor<STAGES> cursor;

  BSK_DEVICE Ring(Tiles &tiles, Controls &controls)
      : tiles(shared_address(tiles)), controls(shared_address(controls)) {}

  BSK_DEVICE Stage at(int index) const {
    return {tiles + index * TILE_BYTES, controls + index * CONTROL_BYTES, cursor.parity};
  }
  BSK_DEVICE void init(int consumer_warps, int producer_warps = 1) const {
    for (int i = 0; i < STAGES; i++)
      at(i).full().init(producer_warps * WARP), at(i).empty().init(consumer_warps * WARP);
  }
  BSK_DEVICE Stage acquire() {
    const Stage stage = at(cursor.stage);
    stage.empty().wait(stage.parity ^ 1);
    cursor.advance();
    return stage;
  }
  BSK_DEVICE Stage receive() {
    const Stage stage = at(cursor.stage);
    stage.full().wait(stage.parity);
    cursor.advance();
    return stage;
  }
  // Once for each item, this keeps a consumer's stages in uniform registers.
  BSK_DEVICE void make_uniform() {
    __syncwarp();
    cursor = {uniform(cursor.stage), uniform(cursor.parity)};
  }
  BSK_DEVICE void close() { acquire().close(); }
};

} // namespace bsk
