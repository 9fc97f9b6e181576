#include "matmul/variants.h"

#include "core/arithmetic.h"
#include "matmul/compressed.h"
#include "matmul/rung.h"

// Tensor-core kernels count rows, columns, tiles and the output's strides in 32 bits.
enum { MAX_EXTENT = INT32_MAX - 1024, MAX_OUT_STRIDE = 1 << 26 };

// ---- What a variant can run ----

static const char *tensor_core_refusal(const bsk_matmul_problem *problem) {
  const bsk_operand *a = &problem->a, *b = &problem->b;
  if (a->type == BSK_F32 && problem->asked.precision != BSK_PRECISION_TF32)
    return "tensor cores take f32 only with BSK_PRECISION_TF32";
  if (bsk_type_size(a->type) != 2 && !(bsk_is_k_major(a) && bsk_is_k_major(b)))
    return "TF32, i8 and fp8 need k contiguous in both inputs: A as stored and B transposed";
  if (!bsk_is_aligned(a, 16) || !bsk_is_aligned(b, 16))
    return "the inputs' alignments and strides must be multiples of 16 bytes";
  if (problem->block < 0) return "the sparse operands differ in block size";
  if (problem->m > MAX_EXTENT || problem->n > MAX_EXTENT || problem->k > MAX_EXTENT ||
      (!problem->out.layout && problem->out.row_stride > MAX_OUT_STRIDE) ||
      bsk_tile_count(problem, BSK_PATCH, 128) > MAX_EXTENT)
    return "an extent reaches 2^31, or the output's row stride passes 2^26";
  return NULL;
}

static const char *tile_refusal(const bsk_variant *variant, const void *described,
                                const bsk_device_facts *facts) {
  (void)facts;
  const bsk_matmul_problem *problem = described;
  const bsk_tile_size tile = bsk_worker_tile(bsk_matmul_row(variant)->shape);
  const char *refusal = tensor_core_refusal(problem);
  if (refusal) return refusal;
  if (bsk_is_compressed(&problem->a))
    return "a compressed input needs an s24 variant, and the other operands dense";
  if (problem->block && tile.rows > problem->block) return "its tile is taller than a block";
  if ((problem->b.layout || problem->out.layout) && tile.cols > problem->block)
    return "its tile is wider than a block";
  return NULL;
}

static const char *sampled_refusal(const bsk_variant *variant, const void *described,
                                   const bsk_device_facts *facts) {
  const bsk_matmul_shape *shape = bsk_matmul_row(variant)->shape;
  const bsk_matmul_problem *problem = described;
  const bsk_operand *a = &problem->a, *b = &problem->b;
  if (a->format != BSK_FORMAT_DENSE || b->layout || !problem->out.layout)
    return "it takes only dense inputs and a sparse output";
  if (bsk_type_size(a->type) != 2 || !bsk_is_k_major(a) || !bsk_is_k_major(b) ||
      2 * problem->k > shape->depth_bytes)
    return "it takes only f16 and bf16, with a contiguous k of up to 128";
  if (BSK_SAMPLED_SHARED_BYTES >= facts->shared_bytes)
    return "it needs over 128 KiB of shared memory";
  if (!bsk_is_aligned(&problem->out, 16)) return "the output is not aligned to 16 bytes";
  return tensor_core_refusal(problem);
}

static bool suits_tma(const bsk_operand *input) {
  if (bsk_max(input->batch_stride, input->head_stride) >= INT64_C(1) << 38) return false;
  if (bsk_is_compressed(input)) return true;
  if (!input->layout)
    return input->row_stride >= input->cols && input->row_stride < INT64_C(1) << 38;
  return (int64_t)input->layout->blocks * input->layout->grid.block <= MAX_EXTENT;
}

static const char *tma_refusal(const bsk_matmul_problem *problem) {
  if (suits_tma(&problem->a) && suits_tma(&problem->b) && suits_tma(&problem->out)) return NULL;
  return "an operand's rows overlap, or it is too large for TMA's coordinates";
}

static const char *sm90_tile_refusal(const bsk_variant *variant, const void *described,
                                     const bsk_device_facts *facts) {
  const bsk_matmul_problem *problem = described;
  if (bsk_type_size(problem->a.type) == 1) return "it takes no 8-bit type";
  const char *refusal = tile_refusal(variant, problem, facts);
  return refusal ? refusal : tma_refusal(problem);
}

static const char *persistent_refusal(const bsk_matmul_problem *problem) {
  if (bsk_is_compressed(&problem->a)) return "an input is compressed";
  if (problem->b.layout) return "both inputs are sparse";
  if (problem->a.layout && problem->out.layout) return "both an input and the output are sparse";
  const char *refusal = tensor_core_refusal(problem);
  return refusal ? refusal : tma_refusal(problem);
}

static const char *direct_refusal(const bsk_variant *variant, const void *described,
                                  const bsk_device_facts *facts) {
  (void)facts;
  const bsk_matmul_problem *problem = described;
  if (problem->a.layout && problem->block < bsk_matmul_row(variant)->shape->rows)
    return "the input's blocks are below 128";
  return persistent_refusal(problem);
}

static const char *panel_refusal(const bsk_variant *variant, const void *described,
                                 const bsk_device_facts *facts) {
  (void)facts;
  const bsk_matmul_problem *problem = described;
  const bsk_type type = problem->a.type;
  if (!problem->a.layout || problem->block != bsk_matmul_row(variant)->shape->block)
    return "it is for another block size of input";
  if (bsk_type_size(type) == 1 && (type != BSK_I8 || problem->block < 64))
    return "it takes no fp8, and i8 only in blocks of 64";
  return persistent_refusal(problem);
}

static const char *s24_refusal(const bsk_variant *variant, const void *problem,
                               const bsk_device_facts *facts) {
  (void)facts;
  const char *refusal = bsk_compressed_refusal(variant, problem);
  if (!refusal) refusal = tensor_core_refusal(problem);
  return refusal || variant->path != BSK_PATH_SM90 ? refusal : tma_refusal(problem);
}

// ---- When a later variant is faster ----

// With few columns the product runs at the speed of memory, which small tiles reach best.
static bool has_few_columns(const bsk_matmul_problem *problem) { return problem->n <= 64; }

static const char *persistent_drawback(const bsk_variant *variant, const void *described,
                                       const bsk_device_facts *facts) {
  const bsk_matmul_problem *problem = described;
  if (has_few_columns(problem)) return "there are few columns";
  const bsk_matmul_shape *shape = bsk_matmul_row(variant)->shape;
  const int32_t least_rows = shape->block ? BSK_PANEL_CONSUMERS * shape->block : shape->rows;
  const double tiles = bsk_tile_count(problem, least_rows, shape->cols);
  return 4 * tiles < facts->sm_count ? "most multiprocessors would have no tile" : NULL;
}

static const char *sampled_drawback(const bsk_variant *variant, const void *described,
                                    const bsk_device_facts *facts) {
  (void)variant;
  const bsk_matmul_problem *problem = described;
  if (problem->block > 64) return "blocks this large fill a tile";
  if (bsk_tile_count(problem, 256, 256) < facts->sm_count)
    return "the output is too small to repay loading B";
  return 512 * bsk_layout_density(problem->out.layout) < problem->block
             ? "most of what it loads would serve no block"
             : NULL;
}

static const char *tile_drawback(const bsk_variant *variant, const void *described,
                                 const bsk_device_facts *facts) {
  const bsk_matmul_problem *problem = described;
  const bsk_tile_size tile = bsk_worker_tile(bsk_matmul_row(variant)->shape);
  if (tile.cols >= 2 * bsk_max(problem->n, 32)) return "there are few columns";
  if (tile.rows > tile.cols && problem->n > tile.rows / 2) return "it is for few columns";
  if (tile.cols > 32 && bsk_tile_count(problem, tile.rows, tile.cols) < facts->sm_count)
    return "some multiprocessors would have no tile";
  return NULL;
}

static const char *deep_drawback(const bsk_variant *variant, const void *described,
                                 const bsk_device_facts *facts) {
  const bsk_matmul_problem *problem = described;
  if (problem->block * bsk_type_size(problem->a.type) < 128)
    return "it is for blocks whose rows have 128 bytes or more";
  return tile_drawback(variant, problem, facts);
}

// ---- The table ----

static bsk_status list_direct_tiles(bsk_matmul_tables *tables) {
  return tables->out.is_sparse ? bsk_list_sddmm_tiles(tables) : bsk_list_tiles(tables);
}

static const bsk_matmul_family on_cpu = {.list_work = bsk_list_tiles,
                                         .launch = bsk_run_matmul_on_cpu};
static const bsk_matmul_family tiled = {.list_work = bsk_list_tiles, .launch = bsk_launch_tiles};
static const bsk_matmul_family sampled = {.list_work = bsk_list_sampled_tiles,
                                          .launch = bsk_launch_tiles};
static const bsk_matmul_family tiled_tma = {
    .list_work = bsk_list_tiles, .launch = bsk_launch_with_maps, .boxes = bsk_tile_boxes};
static const bsk_matmul_family direct = {.list_work = list_direct_tiles,
                                         .launch = bsk_launch_with_maps,
                                         .boxes = bsk_direct_boxes,
                                         .persistent = true};
static const bsk_matmul_family panel = {.list_work = bsk_list_panel_steps,
                                        .launch = bsk_launch_with_maps,
                                        .boxes = bsk_panel_boxes,
                                        .persistent = true};
static const bsk_matmul_family compressed = {.list_work = bsk_list_tiles,
                                             .launch = bsk_launch_with_maps,
                                             .boxes = bsk_compressed_boxes,
                                             .persistent = true};

#define ROW(...) &(const bsk_matmul_variant_row){__VA_ARGS__}.variant
#define SM80(kernel, name, family, ...)                                                            \
  ROW({"sm80-" name, BSK_PATH_SM80, __VA_ARGS__}, &(family), &bsk_matmul_sm80_##kernel##_shape,    \
      BSK_PORTABLE_KERNEL(bsk_matmul_sm80_##kernel))
#define SM90(kernel, name, family, ...)                                                            \
  ROW({"sm90-" name, BSK_PATH_SM90, __VA_ARGS__}, &(family), &bsk_matmul_sm90_##kernel##_shape,    \
      BSK_SM90_KERNEL(bsk_matmul_sm90_##kernel))

static const bsk_variant *const variants[] = {
    SM90(s24_512x192, "s24-512x192", compressed, s24_refusal, bsk_compressed_drawback),
    SM90(s24_256x256, "s24-256x256", compressed, s24_refusal, bsk_compressed_drawback),
    SM90(s24_128x256, "s24-128x256", compressed, s24_refusal, bsk_compressed_drawback),
    SM90(s24_64x256, "s24-64x256", compressed, s24_refusal, bsk_compressed_drawback),
    SM90(s24_128x64, "s24-128x64", compressed, s24_refusal, bsk_compressed_drawback),
    SM90(s24_64x64, "s24-64x64", compressed, s24_refusal, bsk_compressed_drawback),
    SM80(s24_128x128, "s24-128x128", tiled, s24_refusal, bsk_compressed_drawback),
    SM80(s24_64x128, "s24-64x128", tiled, s24_refusal, bsk_compressed_drawback),
    SM80(s24_64x32, "s24-64x32", tiled, s24_refusal, bsk_compressed_drawback),
    SM80(sampled, "sampled", sampled, sampled_refusal, sampled_drawback),
    SM90(direct, "direct", direct, direct_refusal, persistent_drawback),
    SM90(panel64, "panel64", panel, panel_refusal, persistent_drawback),
    SM90(panel32, "panel32", panel, panel_refusal, persistent_drawback),
    SM90(panel16, "panel16", panel, panel_refusal, persistent_drawback),
    SM90(128x128, "128x128", tiled_tma, sm90_tile_refusal, tile_drawback),
    SM90(64x64, "64x64", tiled_tma, sm90_tile_refusal, tile_drawback),
    SM80(32x16_deep, "32x16-deep", tiled, tile_refusal, deep_drawback),
    SM90(64x16, "64x16", tiled_tma, sm90_tile_refusal, tile_drawback),
    SM80(128x128, "128x128", tiled, tile_refusal, tile_drawback),
    SM80(64x256, "64x256", tiled, tile_refusal, tile_drawback),
    SM80(64x64, "64x64", tiled, tile_refusal, tile_drawback),
    SM80(32x128, "32x128", tiled, tile_refusal, tile_drawback),
    SM80(32x16, "32x16", tiled, tile_refusal, tile_drawback),
    SM80(32x32, "32x32", tiled, tile_refusal, tile_drawback),
    SM80(16x128, "16x128", tiled, tile_refusal, tile_drawback),
    SM80(16x16, "16x16", tiled, tile_refusal, tile_drawback),
    ROW({.name = "generic", .path = BSK_PATH_GENERIC}, &tiled, &bsk_matmul_generic_shape,
        BSK_PORTABLE_KERNEL(bsk_matmul_generic)),
    ROW({.name = "cpu", .path = BSK_PATH_CPU}, &on_cpu, &bsk_matmul_generic_shape, NULL),
};

const bsk_variant_table bsk_matmul_variants = {
    .operation = "matmul", .variants = variants, .count = BSK_COUNT_OF(variants)};

const char *bsk_matmul_variant(int index) { return bsk_variant_name(&bsk_matmul_variants, index); }

bsk_status bsk_build_tables(const bsk_matmul_variant_row *row, const bsk_matmul_problem *problem,
                            const bsk_device_facts *facts, bsk_matmul_tables *tables) {
  BSK_TRY(bsk_tables_init(tables, problem, facts, row->shape));
  BSK_TRY(row->family->list_work(tables));
  BSK_TRY(bsk_split_items(tables));
  BSK_TRY(bsk_order_items(tables));
  return row->family->persistent ? bsk_deal_work(tables) : BSK_OK;
}
