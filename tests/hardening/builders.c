#include "hardening/builders.h"

sources sources_new(bsk_context *context) {
  sources from = {.context = context,
                  .layout = layout_from_picture(bsk_grid(32, 32, 16), "x./xx"),
                  .values = tensor_new(context, bsk_dense(32, 32, BSK_I32))};
  tensor_fill(&from.values, 20);
  from.dynamic = twin_new(context, from.layout, 0);
  return from;
}

void sources_free(sources *from) {
  bsk_layout_destroy(from->layout);
  tensor_free(&from->values);
  twin_free(&from->dynamic);
}

bsk_status build_layout(int which, const sources *from, bsk_block_grid grid, bsk_layout **layout) {
  static const int32_t offsets[] = {0, 1, 2}, places[] = {1, 0};
  static const int64_t ones[] = {1, 1};
  const bsk_coordinates *list = BSK_COORDINATES(.count = 2, .rows = places, .cols = places);
  const tensor *values = &from->values;
  switch (which) {
  case 0: return bsk_layout_from_mask(grid, (uint8_t[]){1, 0, 1, 1}, layout);
  case 1:
    return bsk_layout_from_bsr(
        grid, BSK_BSR(.row_offsets = offsets, .columns = places, .blocks = 2), layout);
  case 2: return bsk_layout_from_blocks(grid, list, NULL, layout);
  case 3: return bsk_layout_from_elements(grid, list, NULL, layout);
  case 4: return bsk_layout_full(grid, layout);
  case 5: return bsk_layout_random(grid, 0.5, 1, layout);
  case 6: return bsk_layout_block_diagonal(grid, 2, ones, ones, layout);
  case 7: return bsk_layout_causal(grid, BSK_DIAGONAL_TOP_LEFT, layout);
  case 8: return bsk_layout_window(grid, 3, BSK_CAUSAL, BSK_DIAGONAL_TOP_LEFT, layout);
  case 9: return bsk_layout_global(grid, ones, 2, layout);
  case 10: return bsk_layout_strided(grid, 2, layout);
  case 11: return bsk_layout_documents(grid, ones, 2, layout);
  case 12: return bsk_layout_moved(from->layout, BSK_MAP_REPEAT, grid, layout);
  case 13:
    return bsk_layout_from_indices(from->context, grid,
                                   BSK_INDICES(.index = values->operand, .values = values->data),
                                   NULL, layout);
  case 14: return bsk_layout_dynamic(grid, BSK_CAPACITY(.row_blocks = 1), layout);
  case 15:
    return bsk_layout_from_topology(from->context, from->dynamic.layout,
                                    from->dynamic.topology.data, NULL, layout);
  case 16:
    return bsk_layout_from_values(
        from->context, BSK_SURVEY(.operand = values->operand, .values = values->data, .block = 16),
        NULL, layout);
  case 17: return bsk_layout_transpose(from->layout, layout);
  case 18: return bsk_layout_union(from->layout, from->layout, layout);
  case 19: return bsk_layout_intersection(from->layout, from->layout, layout);
  default: return bsk_layout_product(from->layout, from->layout, layout);
  }
}
