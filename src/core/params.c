#include "core/params.h"

#include <string.h>

#include "core/arithmetic.h"

// No struct will come near this; a larger size is an uninitialised field.
enum { LARGEST_STRUCT = 4096 };

bool bsk_all_zero(const void *memory, size_t bytes) {
  const unsigned char *byte = memory;
  for (size_t i = 0; i < bytes; i++)
    if (byte[i]) return false;
  return true;
}

bsk_status bsk_import_params(const char *name, const void *theirs, void *ours, size_t our_bytes) {
  memset(ours, 0, our_bytes);
  if (!theirs) return BSK_INVALID("%s is NULL", name);
  const size_t bytes = *(const size_t *)theirs;
  if (bytes < sizeof bytes || bytes > LARGEST_STRUCT || bytes % sizeof bytes)
    return BSK_INVALID("%s.size is %zu; it must be the struct's size, which its macro fills in",
                       name, bytes);
  if (bytes > our_bytes && !bsk_all_zero((const char *)theirs + our_bytes, bytes - our_bytes))
    return BSK_UNSUPPORTED("%s sets a field that is newer than bsk %s", name, bsk_version());
  memcpy(ours, theirs, bytes < our_bytes ? bytes : our_bytes);
  return BSK_OK;
}

bsk_status bsk_check_choice(const char *name, int value, int last) {
  if (value >= 0 && value <= last) return BSK_OK;
  return last == 0 ? BSK_INVALID("%s is %d; it must be 0", name, value)
                   : BSK_INVALID("%s is %d; it must lie between 0 and %d", name, value, last);
}

bsk_status bsk_shorten_extent(const char *name, const int64_t *wanted, int64_t *extent) {
  if (!wanted) return BSK_OK;
  if (*wanted < 0 || *wanted > *extent)
    return BSK_INVALID("%s is %" PRId64 "; it must lie between 0 and the planned %" PRId64, name,
                       *wanted, *extent);
  *extent = *wanted;
  return BSK_OK;
}

bsk_status bsk_check_array(const char *name, const void *array, uint64_t count, size_t item_bytes) {
  if (count == 0) return BSK_OK;
  if (!array) return BSK_INVALID("%s is NULL", name);
  if ((uintptr_t)array % item_bytes)
    return BSK_INVALID("%s is %p; it must be aligned to %zu bytes", name, array, item_bytes);
  if (count > (uint64_t)BSK_MAX_ELEMENTS)
    return BSK_INVALID("%s would have %" PRIu64 " elements; the limit is 2^56", name, count);
  return BSK_OK;
}

bsk_status bsk_check_ranges_apart(const char *name, const void *start, size_t bytes,
                                  const char *other_name, const void *other_start,
                                  size_t other_bytes) {
  const uintptr_t first = (uintptr_t)start, other = (uintptr_t)other_start;
  if (!bytes || !other_bytes || (other - first >= bytes && first - other >= other_bytes))
    return BSK_OK;
  return BSK_INVALID("%s overlaps %s; they must not share memory", name, other_name);
}
