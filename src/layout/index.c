#include "layout/index.h"

bsk_status bsk_block_index_create(const bsk_layout *layout, bsk_orientation orientation,
                                  bsk_block_index *index) {
  *index = (bsk_block_index){0};
  BSK_TRY(bsk_require_static("the layout", layout));
  if (orientation == BSK_AS_STORED) {
    index->layout = bsk_layout_retain(layout);
    return BSK_OK;
  }
  index->blocks = BSK_NEW(int32_t, layout->blocks);
  if (!index->blocks) return BSK_ERROR_OUT_OF_MEMORY;
  const bsk_status status = bsk_layout_mirror(layout, index->blocks, &index->layout);
  if (status != BSK_OK) bsk_block_index_destroy(index);
  return status;
}

void bsk_block_index_destroy(bsk_block_index *index) {
  bsk_layout_destroy(index->layout);
  free(index->blocks);
  *index = (bsk_block_index){0};
}
