#include "matmul/variants.h"

#include "core/arithmetic.h"
#include "matmul/compressed.h"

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
  const bsk_tile_shape tile = bsk_matmul_row(variant)->tiling;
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
  (void)variant;
  const bsk_matmul_problem *problem = described;
  const bsk_operand *a = &problem->a, *b = &problem->b;
  if (a->format != BSK_FORMAT_DENSE || b->layout || !problem->out.layout)
    return "it takes only dense inputs and a sparse output";
  if (bsk_type_size(a->type) != 2 || !bsk_is_k_major(a) || !bsk_is_k_major(b) ||
      problem->k > BSK_SAMPLED_DEPTH)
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
  (void)variant, (void)facts;
  const bsk_matmul_problem *problem = described;
  if (problem->a.layout && problem->block < BSK_DIRECT_ROWS)
    return "the input's blocks are below 128";
  return persistent_refusal(problem);
}

static const char *panel_refusal(const bsk_variant *variant, const void *described,
                                 const bsk_device_facts *facts) {
  (void)facts;
  const bsk_matmul_problem *problem = described;
  const bsk_type type = problem->a.type;
  if (!problem->a.layout || problem->block != bsk_matmul_row(variant)->block)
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
  const int32_t block = bsk_matmul_row(variant)->block;
  const double tiles = block ? bsk_tile_count(problem, BSK_PANEL_CONSUMERS * block, BSK_PANEL_COLS)
                             : bsk_tile_count(problem, BSK_DIRECT_ROWS, BSK_DIRECT_COLS);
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
  const bsk_tile_shape tile = bsk_matmul_row(variant)->tiling;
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
  return tables->out.block ? bsk_list_sddmm_tiles(tables) : bsk_list_tiles(tables);
}

#define ROW(...) &(const bsk_matmul_variant_row){__VA_ARGS__}.variant
#define PANEL(name, entry, size)                                                                   \
  ROW({name, BSK_PATH_SM90, panel_refusal, persistent_drawback}, BSK_SM90_KERNEL(entry),           \
      {BSK_PANEL_ROWS, BSK_PANEL_COLS, 1}, bsk_list_panel_steps, size, true)
#define SM90(name, entry, rows, cols, residents)                                                   \
  ROW({name, BSK_PATH_SM90, sm90_tile_refusal, tile_drawback}, BSK_SM90_KERNEL(entry),             \
      {rows, cols, residents}, bsk_list_tiles, 0, false)
#define SM80(name, entry, rows, cols, residents)                                                   \
  ROW({name, BSK_PATH_SM80, tile_refusal, tile_drawback}, BSK_PORTABLE_KERNEL(entry),              \
      {rows, cols, residents}, bsk_list_tiles, 0, false)
#define SM90_S24(name, entry, rows, cols, list)                                                    \
  ROW({name, BSK_PATH_SM90, s24_refusal, bsk_compressed_drawback}, BSK_SM90_KERNEL(entry),         \
      {rows, cols, 1}, list, 0, true)
#define SM80_S24(name, entry, rows, cols, residents)                                               \
  ROW({name, BSK_PATH_SM80, s24_refusal, bsk_compressed_drawback}, BSK_PORTABLE_KERNEL(entry),     \
      {rows, cols, residents}, bsk_list_tiles, 0, false)
#define PLAIN(name, path, kernel)                                                                  \
  ROW({name, path, NULL, NULL}, kernel, {BSK_PATCH, BSK_PATCH, 0}, bsk_list_tiles, 0, false)

static const bsk_variant *const variants[] = {
    SM90_S24("sm90-s24-512x192", bsk_matmul_sm90_s24_512x192, 512, 192, bsk_list_cluster_tiles),
    SM90_S24("sm90-s24-256x256", bsk_matmul_sm90_s24_256x256, 256, 256, bsk_list_cluster_tiles),
    SM90_S24("sm90-s24-128x256", bsk_matmul_sm90_s24_128x256, 128, 256, bsk_list_tiles),
    SM90_S24("sm90-s24-64x256", bsk_matmul_sm90_s24_64x256, 64, 256, bsk_list_tiles),
    SM90_S24("sm90-s24-128x64", bsk_matmul_sm90_s24_128x64, 128, 64, bsk_list_tiles),
    SM90_S24("sm90-s24-64x64", bsk_matmul_sm90_s24_64x64, 64, 64, bsk_list_tiles),
    SM80_S24("sm80-s24-128x128", bsk_matmul_sm80_s24_128x128, 128, 128, 1),
    SM80_S24("sm80-s24-64x128", bsk_matmul_sm80_s24_64x128, 64, 128, 2),
    SM80_S24("sm80-s24-64x32", bsk_matmul_sm80_s24_64x32, 64, 32, 3),
    ROW({"sm80-sampled", BSK_PATH_SM80, sampled_refusal, sampled_drawback},
        BSK_PORTABLE_KERNEL(bsk_matmul_sm80_sampled), {BSK_SAMPLED_ROWS, BSK_SAMPLED_COLS, 0},
        bsk_list_sampled_tiles, 0, false),
    ROW({"sm90-direct", BSK_PATH_SM90, direct_refusal, persistent_drawback},
        BSK_SM90_KERNEL(bsk_matmul_sm90_direct), {BSK_DIRECT_ROWS, BSK_DIRECT_COLS, 1},
        list_direct_tiles, 0, true),
    PANEL("sm90-panel64", bsk_matmul_sm90_panel64, 64),
    PANEL("sm90-panel32", bsk_matmul_sm90_panel32, 32),
    PANEL("sm90-panel16", bsk_matmul_sm90_panel16, 16),
    SM90("sm90-128x128", bsk_matmul_sm90_128x128, 128, 128, 1),
    SM90("sm90-64x64", bsk_matmul_sm90_64x64, 64, 64, 2),
    ROW({"sm80-32x16-deep", BSK_PATH_SM80, tile_refusal, deep_drawback},
        BSK_PORTABLE_KERNEL(bsk_matmul_sm80_32x16_deep), {32, 16, 4}, bsk_list_tiles, 0, false),
    SM90("sm90-64x16", bsk_matmul_sm90_64x16, 64, 16, 2),
    SM80("sm80-128x128", bsk_matmul_sm80_128x128, 128, 128, 1),
    SM80("sm80-64x256", bsk_matmul_sm80_64x256, 64, 256, 1),
    SM80("sm80-64x64", bsk_matmul_sm80_64x64, 64, 64, 2),
    SM80("sm80-32x128", bsk_matmul_sm80_32x128, 32, 128, 2),
    SM80("sm80-32x16", bsk_matmul_sm80_32x16, 32, 16, 4),
    SM80("sm80-32x32", bsk_matmul_sm80_32x32, 32, 32, 4),
    SM80("sm80-16x128", bsk_matmul_sm80_16x128, 16, 128, 4),
    SM80("sm80-16x16", bsk_matmul_sm80_16x16, 16, 16, 8),
    PLAIN("generic", BSK_PATH_GENERIC, BSK_PORTABLE_KERNEL(bsk_matmul_generic_kernel)),
    PLAIN("cpu", BSK_PATH_CPU, NULL),
};

const bsk_variant_table bsk_matmul_variants = {
    .operation = "matmul", .variants = variants, .count = BSK_COUNT_OF(variants)};

const char *bsk_matmul_variant(int index) { return bsk_variant_name(&bsk_matmul_variants, index); }

bsk_status bsk_build_tables(const bsk_matmul_variant_row *row, const bsk_matmul_problem *problem,
                            const bsk_device_facts *facts, bsk_matmul_tables *tables) {
  BSK_TRY(bsk_tables_init(tables, problem, facts, row->tiling));
  BSK_TRY(row->list_items(tables));
  BSK_TRY(bsk_split_items(tables));
  BSK_TRY(bsk_order_items(tables));
  return row->persistent ? bsk_deal_work(tables) : BSK_OK;
}
