// Where a topology's arrays lie, and reading one back to the host.
#include "topology/topology.h"

#include <bsk/topology.h>

#include "core/params.h"

// Byte offsets. Each array is aligned to a chunk.
typedef struct sections {
  size_t starts, columns, places, column_starts, rows, blocks, end;
} sections;

static size_t after(size_t offset, int64_t words) {
  return offset + bsk_round_up(words * (int64_t)sizeof(int32_t), BSK_CHUNK_BYTES);
}

static sections sections_of(const bsk_layout *layout) {
  sections at = {0};
  at.columns = after(at.starts, bsk_stacked_rows(layout) + 1);
  at.places = after(at.columns, layout->blocks);
  at.end = at.column_starts = after(at.places, 2 * (int64_t)layout->blocks);
  if (layout->rows_only) return at;
  at.rows = after(at.column_starts, layout->patterns * layout->block_cols + 1);
  at.blocks = after(at.rows, layout->blocks);
  at.end = after(at.blocks, layout->blocks);
  return at;
}

size_t bsk_topology_bytes(const bsk_layout *layout) {
  return bsk_is_dynamic(layout) ? sections_of(layout).end : 0;
}

bsk_operand bsk_topology_operand(const bsk_layout *layout) {
  return bsk_is_dynamic(layout) ? bsk_dense(1, bsk_topology_bytes(layout), BSK_U8)
                                : (bsk_operand){0};
}

static void *offset_by(const void *topology, size_t bytes) { return (char *)topology + bytes; }

bsk_topology_arrays bsk_topology_at(const bsk_layout *layout, const void *topology) {
  const sections at = sections_of(layout);
  bsk_topology_arrays arrays = {
      .by_rows = {offset_by(topology, at.starts), offset_by(topology, at.columns), NULL},
      .places = offset_by(topology, at.places)};
  arrays.count = arrays.by_rows.starts + bsk_stacked_rows(layout);
  if (!layout->rows_only)
    arrays.by_columns = (bsk_csr){offset_by(topology, at.column_starts),
                                  offset_by(topology, at.rows), offset_by(topology, at.blocks)};
  return arrays;
}

void bsk_view_topology(bsk_view *view, const bsk_operand *operand, const void *topology) {
  if (!bsk_is_dynamic(operand->layout)) return;
  const bsk_topology_arrays arrays = bsk_topology_at(operand->layout, topology);
  const bsk_csr csr = operand->orientation == BSK_TRANSPOSED ? arrays.by_columns : arrays.by_rows;
  view->starts = csr.starts;
  view->columns = csr.columns;
  view->blocks = csr.blocks;
}

// The importer checks the copy, so a buffer that holds no topology is refused. Unused room stays
// behind: nothing has written it, and initcheck would say so.
static bsk_status import_rows(bsk_context *context, const bsk_layout *dynamic, const void *topology,
                              bsk_stream stream, void *copy, bsk_layout **layout) {
  const size_t rows = bsk_stacked_rows(dynamic), columns_at = sections_of(dynamic).columns;
  BSK_TRY(bsk_copy(context, copy, topology, (rows + 1) * sizeof(int32_t), stream));
  const int32_t *starts = copy, count = starts[rows];
  if (count < 0 || count > dynamic->blocks)
    return BSK_INVALID("topology counts %d blocks, but the capacity is %d; bsk_topology did not "
                       "write it for this layout",
                       count, dynamic->blocks);
  void *columns = offset_by(copy, columns_at);
  BSK_TRY(
      bsk_copy(context, columns, offset_by(topology, columns_at), count * sizeof(int32_t), stream));
  return bsk_layout_from_bsr(
      dynamic->grid,
      BSK_BSR(.row_offsets = starts, .columns = columns, .blocks = count, .index_type = BSK_I32),
      layout);
}

bsk_status bsk_layout_from_topology(bsk_context *context, const bsk_layout *dynamic,
                                    const void *topology, bsk_stream stream, bsk_layout **layout) {
  BSK_REQUIRE(context);
  BSK_REQUIRE(dynamic);
  BSK_REQUIRE(layout);
  BSK_TRY(bsk_require_dynamic("dynamic", dynamic));
  const bsk_operand memory = bsk_topology_operand(dynamic);
  BSK_TRY(BSK_CHECK_REGIONS({"topology", &memory, topology, BSK_IS_READ}));
  void *copy = bsk_host_array(1, sections_of(dynamic).places);
  if (!copy) return BSK_ERROR_OUT_OF_MEMORY;
  const bsk_status status = import_rows(context, dynamic, topology, stream, copy, layout);
  free(copy);
  return status;
}
