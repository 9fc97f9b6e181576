// Host memory. All of it is released with free().
#pragma once

#include <stdlib.h>

#include "core/status.h"

// A zeroed array, which may be empty. NULL, with the error message set, if memory is short.
void *bsk_host_array(int64_t count, size_t item_bytes) __attribute__((malloc));

#define BSK_NEW(type, count) ((type *)bsk_host_array((count), sizeof(type)))

// An array that grows at its end. A failure sticks, so a builder checks once, when it has finished.
typedef struct bsk_list {
  void *items;
  size_t item_bytes;
  int64_t count, capacity;
  bsk_status status;
} bsk_list;

#define BSK_LIST(type) ((bsk_list){.item_bytes = sizeof(type)})

// Kernels index tables with 32 bits. Builders that can count ahead ask first, to refuse quickly.
bsk_status bsk_check_table_length(int64_t count);

// Makes room for `count` items in all, which spares a list of known length the growing.
bsk_status bsk_list_reserve(bsk_list *list, int64_t count);

// Appends copies of `count` items.
void bsk_list_append(bsk_list *list, const void *items, int64_t count);
