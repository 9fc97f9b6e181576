#include "core/params.h"

#include <string.h>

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
