#include "core/memory.h"

#include <string.h>

#include "core/arithmetic.h"

static bsk_status out_of_memory(int64_t count, size_t item_bytes) {
  return BSK_FAIL(BSK_ERROR_OUT_OF_MEMORY, "no host memory for %" PRId64 " items of %zu bytes",
                  count, item_bytes);
}

void *bsk_host_array(int64_t count, size_t item_bytes) {
  void *array = calloc(bsk_max(count, 1), item_bytes);
  if (!array) out_of_memory(count, item_bytes);
  return array;
}

bsk_status bsk_check_table_length(int64_t count) {
  if (count < INT32_MAX) return BSK_OK;
  return BSK_UNSUPPORTED("a table would need %" PRId64 " entries; it must stay below 2^31 - 1",
                         count);
}

bsk_status bsk_list_reserve(bsk_list *list, int64_t count) {
  if (count <= list->capacity) return BSK_OK;
  BSK_TRY(bsk_check_table_length(count));
  const int64_t capacity = bsk_min(bsk_max(count, 2 * list->capacity + 64), INT32_MAX - 1);
  void *items = realloc(list->items, capacity * list->item_bytes);
  if (!items) return out_of_memory(capacity, list->item_bytes);
  list->items = items;
  list->capacity = capacity;
  return BSK_OK;
}

void bsk_list_append(bsk_list *list, const void *items, int64_t count) {
  if (list->status == BSK_OK) list->status = bsk_list_reserve(list, list->count + count);
  if (list->status != BSK_OK || count == 0) return;
  memcpy((char *)list->items + list->count * list->item_bytes, items, count * list->item_bytes);
  list->count += count;
}
