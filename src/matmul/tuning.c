// Reading, writing and applying tuning texts.
#include "matmul/tuning.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

#include "core/arithmetic.h"
#include "matmul/plan.h"

static const char *const split_names[] = {"auto", "none", "one-kernel", "two-kernels", "stream"};
static const char *const field_names[] = {"arch", "variant", "split", "factor"};
enum { ARCH, VARIANT, SPLIT, FACTOR, FIELD_COUNT };

void bsk_format_tuning(const bsk_tuning *tuning, char text[BSK_TUNING_BYTES]) {
  snprintf(text, BSK_TUNING_BYTES, "bsk-matmul/%d arch=%d variant=%s split=%s factor=%d",
           tuning->version, tuning->arch, tuning->variant, split_names[tuning->split_k],
           tuning->split_factor);
}

static int place_in(const char *const *names, int count, const char *name) {
  while (count-- > 0)
    if (strcmp(names[count], name) == 0) break;
  return count;
}

static bsk_status parse_number(const char *name, const char *text, long highest, int *number) {
  char *end;
  const long value = strtol(text, &end, 10);
  if (end == text || *end || value < 0 || value > highest)
    return BSK_INVALID("the tuning text's %s is \"%s\"; it must be a number from 0 to %ld", name,
                       text, highest);
  *number = (int)value;
  return BSK_OK;
}

static bsk_status parse_field(int field, const char *value, bsk_tuning *tuning) {
  switch (field) {
  case ARCH: return parse_number("arch", value, 9999, &tuning->arch);
  case FACTOR: return parse_number("factor", value, BSK_MAX_PARTS, &tuning->split_factor);
  case VARIANT: snprintf(tuning->variant, sizeof tuning->variant, "%s", value); return BSK_OK;
  default: break;
  }
  const int split = place_in(split_names, BSK_COUNT_OF(split_names), value);
  if (split < 0) return BSK_INVALID("the tuning text's split is \"%s\", which is no mode", value);
  tuning->split_k = split;
  return BSK_OK;
}

// Takes the next word, in lower case.
static bool next_word(const char **text, char word[64]) {
  int used = 0;
  if (sscanf(*text, "%63s%n", word, &used) != 1) return false;
  *text += used;
  for (char *c = word; *c; c++) *c = (char)tolower((unsigned char)*c);
  return true;
}

bsk_status bsk_parse_tuning(const char *text, bsk_tuning *tuning) {
  static const char prefix[] = "bsk-matmul/", byte_order_mark[] = "\xef\xbb\xbf";
  *tuning = (bsk_tuning){0};
  if (strncmp(text, byte_order_mark, 3) == 0) text += 3;
  char word[64] = "";
  if (!next_word(&text, word) || strncmp(word, prefix, strlen(prefix)) != 0)
    return BSK_INVALID("the tuning text starts with \"%s\"; it must start with %s", word, prefix);
  BSK_TRY(parse_number("version", word + strlen(prefix), 9999, &tuning->version));
  if (tuning->version != BSK_TUNING_VERSION) return BSK_OK;

  bool seen[FIELD_COUNT] = {false};
  while (next_word(&text, word)) {
    char *value = word + strcspn(word, "=");
    if (*value) *value++ = '\0';
    const int field = place_in(field_names, FIELD_COUNT, word);
    if (field < 0 || seen[field])
      return BSK_INVALID("the tuning text has %s field \"%s\"",
                         field < 0 ? "the unknown" : "a second", word);
    seen[field] = true;
    BSK_TRY(parse_field(field, value, tuning));
  }
  for (int field = 0; field < FIELD_COUNT; field++)
    if (!seen[field]) return BSK_INVALID("the tuning text lacks its %s", field_names[field]);
  return BSK_OK;
}

// Why a text no longer applies, or NULL with its variant.
static const char *objection(const bsk_context *context, const bsk_matmul_problem *problem,
                             const bsk_tuning *tuning, const bsk_variant **variant) {
  if (tuning->version != BSK_TUNING_VERSION) return "it is from another version of bsk";
  if (tuning->arch != context->facts.compute_capability) return "it is for another kind of device";
  if (problem->asked.variant && strcmp(problem->asked.variant, tuning->variant) != 0)
    return "another variant is forced";
  const bsk_logger quiet = {.level = BSK_LOG_OFF};
  const bsk_status status = bsk_choose_variant(&bsk_matmul_variants, problem, &context->facts,
                                               tuning->variant, &quiet, variant);
  if (status != BSK_OK) return bsk_error_message();
  return strcmp((*variant)->name, tuning->variant) == 0 ? NULL : "its variant is retired";
}

bsk_status bsk_apply_tuning(const bsk_context *context, bsk_matmul_problem *problem) {
  bsk_matmul_params *asked = &problem->asked;
  if (!asked->tuning || !*asked->tuning) return BSK_OK;
  bsk_tuning tuning;
  BSK_TRY(bsk_parse_tuning(asked->tuning, &tuning));
  const bsk_variant *variant = NULL;
  const char *reason = objection(context, problem, &tuning, &variant);
  if (reason || !variant) {
    bsk_log(&context->logger, BSK_LOG_WARNING, "matmul ignores its tuning text: %s", reason);
    return BSK_OK;
  }
  asked->variant = variant->name;
  if (asked->split_k == BSK_SPLIT_K_AUTO) {
    asked->split_k = tuning.split_k;
    asked->split_factor = tuning.split_factor;
  }
  return BSK_OK;
}
