#include "hardening/ledger.h"

#include <stdlib.h>

enum { MAX_BLOCKS = 256, LEAST_ALIGNMENT = 16 };

// The CUDA runtime is linked in too, and has threads of its own.
static _Thread_local struct {
  bool open;
  int failing;
  ledger totals;
  struct {
    void *memory;
    size_t bytes;
  } blocks[MAX_BLOCKS];
} book;

void ledger_open(int failing) {
  for (int i = 0; i < MAX_BLOCKS; i++) book.blocks[i].memory = NULL;
  book.totals = (ledger){0};
  book.failing = failing;
  book.open = true;
}

ledger ledger_close(void) {
  book.open = false;
  return book.totals;
}

static bool is_refused(void) { return book.open && book.totals.requests++ == book.failing; }

static int place_of(const void *memory) {
  int i = 0;
  while (i < MAX_BLOCKS && book.blocks[i].memory != memory) i++;
  return i;
}

static void *enter(void *memory, size_t bytes) {
  if (!book.open || !memory) return memory;
  const int i = place_of(NULL);
  if (i == MAX_BLOCKS) abort();
  book.blocks[i].memory = memory;
  book.blocks[i].bytes = bytes;
  book.totals.live++;
  book.totals.host_bytes += bytes;
  if (book.totals.host_bytes > book.totals.peak_host_bytes)
    book.totals.peak_host_bytes = book.totals.host_bytes;
  return memory;
}

static void strike(const void *memory) {
  const int i = book.open && memory ? place_of(memory) : MAX_BLOCKS;
  if (i == MAX_BLOCKS) return;
  book.blocks[i].memory = NULL;
  book.totals.live--;
  book.totals.host_bytes -= book.blocks[i].bytes;
}

// NOLINTBEGIN(bugprone-reserved-identifier)
void *__real_calloc(size_t count, size_t bytes), *__wrap_calloc(size_t count, size_t bytes);
void *__real_realloc(void *memory, size_t bytes), *__wrap_realloc(void *memory, size_t bytes);
void __real_free(void *memory), __wrap_free(void *memory);

void *__wrap_calloc(size_t count, size_t bytes) {
  return is_refused() ? NULL : enter(__real_calloc(count, bytes), count * bytes);
}

void *__wrap_realloc(void *memory, size_t bytes) {
  if (is_refused()) return NULL;
  strike(memory);
  return enter(__real_realloc(memory, bytes), bytes);
}

void __wrap_free(void *memory) {
  strike(memory);
  __real_free(memory);
}
// NOLINTEND(bugprone-reserved-identifier)

static void *lend(void *lender, size_t bytes) {
  void *memory;
  if (is_refused() || bsk_alloc(lender, LEAST_ALIGNMENT + bytes, &memory) != BSK_OK) return NULL;
  book.totals.live++;
  book.totals.device_bytes += bytes;
  return (char *)memory + LEAST_ALIGNMENT;
}

static void take_back(void *lender, void *memory) {
  book.totals.live--;
  bsk_free(lender, (char *)memory - LEAST_ALIGNMENT);
}

bsk_context *counted_context(bsk_context *lender) {
  bsk_context *context;
  assert_ok(bsk_context_create(BSK_CONTEXT(.backend = bsk_context_backend(lender), .allocate = lend,
                                           .release = take_back, .user = lender),
                               &context));
  return context;
}
