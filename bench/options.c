#include "options.h"

#include <getopt.h>
#include <stdlib.h>
#include <strings.h>

const char usage[] =
    "usage: bsk-bench [CASE...] [OPTION...]     time cases by name or glob; all by default\n"
    "       bsk-bench --matrix FILE.mtx [OPTION...]  time a file's pattern times a dense matrix\n"
    "       bsk-bench --sweep layers|attention [--seed N] [OPTION...]  time problems from a seed\n"
    "       bsk-bench --sweep tokens [OPTION...]  time one layer over tokens and densities\n"
    "\n"
    "  --device auto|cpu|cuda   where to run\n"
    "  --variant NAME           force a kernel variant\n"
    "  --tune                   tune each matmul before timing it\n"
    "  --json                   print one JSON object a line\n"
    "  --list                   print the cases' names\n"
    "  --matrices DIR           where the file-* cases find their matrices\n"
    "  --save-patterns DIR      write each case's block mask to DIR/CASE.mask\n"
    "\n"
    "These replace a case's own values:\n"
    "  --m N, --k N             the sparse matrix's rows and columns\n"
    "  --n N                    the dense extent: columns, a sampled product's depth, or a head's "
    "size\n"
    "  --batch N, --block N     with --matrix, the block is 32 and n is 4096 by default\n"
    "  --density FRACTION       of each block row that is stored, such as 0.25\n"
    "  --type NAME              f16, bf16, f32, i8, e4m3 or e5m2\n";

static bool parse_count(const char *name, const char *text, int64_t *count) {
  char *end;
  *count = strtoll(text, &end, 10);
  return (!*end && *count > 0 && *count <= INT32_MAX) ||
         bench_fail("--%s is \"%s\"; it must be a whole number from 1 to 2^31 - 1", name, text);
}

static bool parse_seed(const char *text, int64_t *seed) {
  char *end;
  *seed = strtoll(text, &end, 10);
  return (*text && !*end) || bench_fail("--seed is \"%s\"; it must be a whole number", text);
}

static bool parse_density(const char *text, double *density) {
  char *end;
  *density = strtod(text, &end);
  return (!*end && *density > 0 && *density <= 1) ||
         bench_fail("--density is \"%s\"; it must be above 0 and at most 1", text);
}

static bool parse_type(const char *text, bsk_type *type) {
  for (*type = BSK_F16; bsk_type_size(*type); ++*type)
    if (strcasecmp(text, bsk_type_name(*type)) == 0) return true;
  return bench_fail("--type is \"%s\"; it must be f16, bf16, f32, i8, e4m3 or e5m2", text);
}

static bool parse_backend(const char *text, bsk_backend *backend) {
  static const char *const names[] = {
      [BSK_BACKEND_AUTO] = "auto", [BSK_BACKEND_CUDA] = "cuda", [BSK_BACKEND_CPU] = "cpu"};
  for (*backend = BSK_BACKEND_AUTO; *backend <= BSK_BACKEND_CPU; ++*backend)
    if (strcasecmp(text, names[*backend]) == 0) return true;
  return bench_fail("--device is \"%s\"; it must be auto, cpu or cuda", text);
}

static bool parse_option(int option, const char *text, options *parsed) {
  bench_case *overrides = &parsed->overrides;
  int64_t block;
  switch (option) {
  case 'D': return parse_backend(text, &parsed->backend);
  case 'v': parsed->variant = text; return true;
  case 's': return (parsed->sweep = find_sweep(text)) != NULL;
  case 'S': return parse_seed(text, &parsed->seed);
  case 'T': parsed->tune = true; return true;
  case 'j': parsed->json = true; return true;
  case 'l': parsed->list = true; return true;
  case 'h': parsed->help = true; return true;
  case 'F': parsed->matrix_dir = text; return true;
  case 'p': parsed->pattern_dir = text; return true;
  case 'f': overrides->file = text; return true;
  case 'm': return parse_count("m", text, &overrides->m);
  case 'n': return parse_count("n", text, &overrides->n);
  case 'k': return parse_count("k", text, &overrides->k);
  case 'B': return parse_count("batch", text, &overrides->batch);
  case 'd': return parse_density(text, &overrides->density);
  case 't': return parse_type(text, &overrides->type);
  case 'b':
    if (!parse_count("block", text, &block)) return false;
    overrides->block = (int32_t)block;
    return true;
  default: return bench_fail("--help lists the options"); // getopt has named the fault
  }
}

bool parse_options(int argc, char **argv, options *parsed) {
  static const struct option known[] = {
      {"device", required_argument, NULL, 'D'},
      {"variant", required_argument, NULL, 'v'},
      {"sweep", required_argument, NULL, 's'},
      {"seed", required_argument, NULL, 'S'},
      {"tune", no_argument, NULL, 'T'},
      {"json", no_argument, NULL, 'j'},
      {"list", no_argument, NULL, 'l'},
      {"help", no_argument, NULL, 'h'},
      {"matrices", required_argument, NULL, 'F'},
      {"save-patterns", required_argument, NULL, 'p'},
      {"matrix", required_argument, NULL, 'f'},
      {"m", required_argument, NULL, 'm'},
      {"n", required_argument, NULL, 'n'},
      {"k", required_argument, NULL, 'k'},
      {"batch", required_argument, NULL, 'B'},
      {"block", required_argument, NULL, 'b'},
      {"density", required_argument, NULL, 'd'},
      {"type", required_argument, NULL, 't'},
      {0},
  };
  *parsed = (options){.seed = 1};
  for (int option; (option = getopt_long(argc, argv, "h", known, NULL)) != -1;)
    if (!parse_option(option, optarg, parsed)) return false;
  parsed->patterns = argv + optind;
  parsed->pattern_count = argc - optind;

  const bench_case *overrides = &parsed->overrides;
  if (overrides->file &&
      (parsed->pattern_count || overrides->m || overrides->k || overrides->density > 0))
    return bench_fail("--matrix gives the pattern, so it takes no CASE, --m, --k or --density");
  if (parsed->sweep && (parsed->pattern_count || overrides->file || parsed->list))
    return bench_fail("--sweep draws its problems, so it takes no CASE, --matrix or --list");
  return true;
}

void apply_overrides(const bench_case *overrides, bench_case *problem) {
  if (overrides->m) problem->m = overrides->m;
  if (overrides->n) problem->n = overrides->n;
  if (overrides->k) problem->k = overrides->k;
  if (overrides->batch) problem->batch = overrides->batch;
  if (overrides->block) problem->block = overrides->block;
  if (overrides->density > 0) problem->density = overrides->density;
  if (overrides->type) problem->type = overrides->type;
}
