#include "matmul/variants.h"

#include <math.h>

#include "core/arithmetic.h"
#include "matmul/csr.h"
#include "matmul/device_tables.h"

// Tensor-core kernels count rows, columns, tiles and the output's strides in 32 bits.
enum { MAX_EXTENT = INT32_MAX - 1024, MAX_OUT_STRIDE = 1 << 26 };

// ---- What a variant can run ----

static bool is_exact_f32(const bsk_matmul_problem *problem) {
  return problem->a.type == BSK_F32 && problem->asked.precision != BSK_PRECISION_TF32;
}

static const char *addressing_refusal(const bsk_matmul_problem *problem) {
  const bsk_operand *a = &problem->a, *b = &problem->b;
  if (!bsk_is_aligned(a, 16) || !bsk_is_aligned(b, 16))
    return "the inputs' alignments and strides must be multiples of 16 bytes";
  if (problem->block < 0) return "the sparse operands differ in block size";
  if (problem->m > MAX_EXTENT || problem->n > MAX_EXTENT || problem->k > MAX_EXTENT ||
      (!problem->out.layout && problem->out.row_stride > MAX_OUT_STRIDE) ||
      bsk_tile_count(problem, BSK_PATCH, 128) > MAX_EXTENT)
    return "an extent reaches 2^31, or the output's row stride passes 2^26";
  return NULL;
}

static const char *tensor_core_refusal(const bsk_matmul_problem *problem) {
  if (is_exact_f32(problem)) return "tensor cores take f32 only with BSK_PRECISION_TF32";
  if (bsk_type_size(problem->a.type) != 2 &&
      !(bsk_is_k_major(&problem->a) && bsk_is_k_major(&problem->b)))
    return "TF32, i8 and fp8 need k contiguous in both inputs: A as stored and B transposed";
  return addressing_refusal(problem);
}

static const char *fit_refusal(const bsk_variant *variant, const bsk_matmul_problem *problem) {
  const bsk_matmul_shape *tile = bsk_matmul_row(variant)->shape;
  if (bsk_is_compressed(&problem->a))
    return "a compressed input needs an s24 variant, and the other operands dense";
  if (problem->block && tile->rows > problem->block) return "its tile is taller than a block";
  if ((problem->b.layout || problem->out.layout) && tile->cols > problem->block)
    return "its tile is wider than a block";
  return NULL;
}

// Some forms of table follow a topology's grid, and not its capacity.
static const char *sparsity_refusal(const bsk_variant *variant, const bsk_matmul_problem *problem) {
  const bsk_matmul_variant_row *row = bsk_matmul_row(variant);
  const bsk_layout *layout = problem->out.layout ? problem->out.layout : problem->a.layout;
  if (!bsk_is_dynamic(layout) ||
      bsk_form_of(row->shape, row->family->persistent, problem) == BSK_FORM_TILES)
    return NULL;
  return (int64_t)bsk_stacked_rows(layout) * layout->block_cols >
                 128 * (int64_t)layout->blocks + 65536
             ? "the capacity is below 1/128 of a large grid"
             : NULL;
}

static const char *tile_refusal(const bsk_variant *variant, const void *problem,
                                const bsk_device_facts *facts) {
  (void)facts;
  const char *refusal = tensor_core_refusal(problem);
  return refusal ? refusal : fit_refusal(variant, problem);
}

static const char *f32_refusal(const bsk_variant *variant, const void *problem,
                               const bsk_device_facts *facts) {
  (void)facts;
  if (!is_exact_f32(problem)) return "it takes only exact f32";
  const char *refusal = addressing_refusal(problem);
  return refusal ? refusal : fit_refusal(variant, problem);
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
  const char *refusal = tensor_core_refusal(problem);
  return refusal ? refusal : sparsity_refusal(variant, problem);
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

static const char *one_layout_refusal(const bsk_variant *variant,
                                      const bsk_matmul_problem *problem) {
  if (bsk_is_compressed(&problem->a)) return "an input is compressed";
  if (problem->b.layout) return "both inputs are sparse";
  if (problem->a.layout && problem->out.layout) return "both an input and the output are sparse";
  const char *refusal = tensor_core_refusal(problem);
  if (!refusal) refusal = sparsity_refusal(variant, problem);
  return refusal ? refusal : tma_refusal(problem);
}

static const char *direct_refusal(const bsk_variant *variant, const void *described,
                                  const bsk_device_facts *facts) {
  (void)facts;
  const bsk_matmul_problem *problem = described;
  if (problem->a.layout && problem->block < bsk_matmul_row(variant)->shape->rows)
    return "the input's blocks are below 128";
  return one_layout_refusal(variant, problem);
}

static const char *panel_refusal(const bsk_variant *variant, const void *described,
                                 const bsk_device_facts *facts) {
  (void)facts;
  const bsk_matmul_problem *problem = described;
  const bsk_type type = problem->a.type;
  if (!problem->a.layout || problem->block != bsk_matmul_row(variant)->shape->block)
    return "it is for another block size of input";
  if (!bsk_panels_take(*bsk_matmul_row(variant)->shape, type))
    return "it is for other types of input";
  return one_layout_refusal(variant, problem);
}

static const char *s24_refusal(const bsk_variant *variant, const void *described,
                               const bsk_device_facts *facts) {
  (void)facts;
  const bsk_matmul_problem *problem = described;
  const bsk_matmul_shape *shape = bsk_matmul_row(variant)->shape;
  const bool on_hopper = variant->path == BSK_PATH_SM90;
  if (!bsk_is_compressed(&problem->a)) return "no input is compressed";
  if (problem->b.layout || problem->out.layout)
    return "beside a compressed input, the other input and the output must be dense";
  if (bsk_promotes(problem) && !bsk_can_promote(*shape))
    return "it has no registers to move fp8 sums to f32";
  if (problem->block && bsk_worker_tile(shape).rows > problem->block)
    return "its tile is taller than a block";
  if (problem->block && on_hopper &&
      problem->block * bsk_input_bytes(problem->a.type) < shape->depth_bytes)
    return "it takes i8 and fp8 only in blocks of 128 and up";
  const char *refusal = tensor_core_refusal(problem);
  return refusal || !on_hopper ? refusal : tma_refusal(problem);
}

static const char *thin_refusal(const bsk_variant *variant, const void *described,
                                const bsk_device_facts *facts) {
  const bsk_matmul_problem *problem = described;
  if (!problem->a.layout || problem->b.layout || problem->out.layout)
    return "it takes one sparse input, and a dense output";
  if (!bsk_is_k_major(&problem->a) || !bsk_is_k_major(&problem->b))
    return "it needs k contiguous in both inputs";
  if (bsk_is_fp8(problem->a.type) && !bsk_thin_takes_fp8(*bsk_matmul_row(variant)->shape))
    return "it takes no fp8";
  if (problem->k * bsk_input_bytes(problem->a.type) % 16)
    return "a row of k is no multiple of 16 bytes";
  if (bsk_max(problem->k, problem->b.row_stride) > 1 << 20) return "k or a row stride passes 2^20";
  return tile_refusal(variant, problem, facts);
}

static const char *wide_refusal(const bsk_variant *variant, const void *described,
                                const bsk_device_facts *facts) {
  (void)facts;
  const bsk_matmul_problem *problem = described;
  const bsk_matmul_shape *shape = bsk_matmul_row(variant)->shape;
  if (problem->a.layout && (problem->block < shape->rows ||
                            problem->block * bsk_input_bytes(problem->a.type) < shape->depth_bytes))
    return "its tile is taller or deeper than a block";
  if (bsk_promotes(problem) && !bsk_wide_can_promote(*shape))
    return "it has no registers to move fp8 sums to f32";
  return one_layout_refusal(variant, problem);
}

static const char *stream_refusal(const bsk_variant *variant, const void *described,
                                  const bsk_device_facts *facts) {
  (void)facts;
  const bsk_matmul_problem *problem = described;
  if (!problem->a.layout || problem->block != bsk_matmul_row(variant)->shape->block)
    return "it is for another block size of input";
  if (bsk_type_size(problem->a.type) != 2) return "it takes only f16 and bf16";
  return one_layout_refusal(variant, problem);
}

// ---- The table ----

static bsk_status list_direct_tiles(bsk_matmul_tables *tables) {
  return tables->out.is_sparse ? bsk_list_sddmm_tiles(tables) : bsk_list_tiles(tables);
}

#define TILED(model) {.list_work = bsk_list_tiles, .launch = bsk_launch_tiles, .costs = (model)}
#define PERSISTENT(list, box_sizes, model, settle)                                                 \
  {.list_work = (list),                                                                            \
   .launch = bsk_launch_with_maps,                                                                 \
   .boxes = (box_sizes),                                                                           \
   .persistent = true,                                                                             \
   .costs = (model),                                                                               \
   .settle_tile = (settle)}
#define PANEL(model) PERSISTENT(bsk_list_panel_steps, bsk_panel_boxes, model, bsk_settle_panel_tile)
#define ON_CSR(model) {.list_work = bsk_list_output_tiles, .reads_csr = true, .costs = (model)}

static const bsk_matmul_family on_cpu = {.list_work = bsk_list_tiles,
                                         .launch = bsk_run_matmul_on_cpu};
static const bsk_matmul_family generic = TILED(NULL);
static const bsk_matmul_family mma = TILED(&bsk_sm80_costs);
static const bsk_matmul_family mma_compressed = TILED(&bsk_sm80_compressed_costs);
static const bsk_matmul_family exact = TILED(&bsk_f32_costs);
static const bsk_matmul_family sampled = {.settle_tile = bsk_settle_sampled_tile,
                                          .list_work = bsk_list_covering_tiles,
                                          .launch = bsk_launch_tiles,
                                          .costs = &bsk_sampled_costs};
static const bsk_matmul_family tma_tiles = {.list_work = bsk_list_tiles,
                                            .launch = bsk_launch_with_maps,
                                            .boxes = bsk_tile_boxes,
                                            .costs = &bsk_tile_costs};
static const bsk_matmul_family direct =
    PERSISTENT(list_direct_tiles, bsk_direct_boxes, &bsk_direct_costs, NULL);
static const bsk_matmul_family panel64 = PANEL(&bsk_panel64_costs);
static const bsk_matmul_family panel32 = PANEL(&bsk_panel32_costs);
static const bsk_matmul_family panel16 = PANEL(&bsk_panel16_costs);
static const bsk_matmul_family compressed =
    PERSISTENT(bsk_list_tiles, bsk_compressed_boxes, &bsk_compressed_costs, NULL);
static const bsk_matmul_family thin = ON_CSR(&bsk_thin_costs);
static const bsk_matmul_family wide = ON_CSR(&bsk_wide_costs);
static const bsk_matmul_family stream16 = ON_CSR(&bsk_stream16_costs);
static const bsk_matmul_family stream32 = ON_CSR(&bsk_stream32_costs);
static const bsk_matmul_family wide_compressed = ON_CSR(&bsk_wide_compressed_costs);

#define ROW(...) &(const bsk_matmul_variant_row){__VA_ARGS__}.variant
#define SM80(kernel, name, family, refusal)                                                        \
  ROW({"sm80-" name, BSK_PATH_SM80, refusal, split_drawback}, &(family),                           \
      &bsk_matmul_sm80_##kernel##_shape, BSK_PORTABLE_KERNEL(bsk_matmul_sm80_##kernel))
#define SM90(kernel, name, family, refusal)                                                        \
  ROW({"sm90-" name, BSK_PATH_SM90, refusal, split_drawback}, &(family),                           \
      &bsk_matmul_sm90_##kernel##_shape, BSK_SM90_KERNEL(bsk_matmul_sm90_##kernel))

static const char *split_drawback(const bsk_variant *variant, const void *problem,
                                  const bsk_device_facts *facts) {
  (void)facts;
  return bsk_matmul_row(variant)->family->reads_csr &&
                 bsk_needs_workspace(&((const bsk_matmul_problem *)problem)->asked)
             ? "it cannot split k as asked"
             : NULL;
}

static const bsk_variant *const variants[] = {
    SM90(s24_512x192, "s24-512x192", compressed, s24_refusal),
    SM90(s24_256x256, "s24-256x256", compressed, s24_refusal),
    SM90(s24_128x256, "s24-128x256", compressed, s24_refusal),
    SM90(s24_64x256, "s24-64x256", compressed, s24_refusal),
    SM80(s24_128x128, "s24-128x128", mma_compressed, s24_refusal),
    SM80(s24_64x128, "s24-64x128", mma_compressed, s24_refusal),
    SM80(s24_64x32, "s24-64x32", mma_compressed, s24_refusal),
    SM80(sampled, "sampled", sampled, sampled_refusal),
    SM90(direct, "direct", direct, direct_refusal),
    SM90(panel64, "panel64", panel64, panel_refusal),
    SM90(panel32, "panel32", panel32, panel_refusal),
    SM90(panel16, "panel16", panel16, panel_refusal),
    SM90(panel64_narrow, "panel64-narrow", panel64, panel_refusal),
    SM90(panel32_narrow, "panel32-narrow", panel32, panel_refusal),
    SM90(128x128, "128x128", tma_tiles, sm90_tile_refusal),
    SM90(64x64, "64x64", tma_tiles, sm90_tile_refusal),
    SM80(32x16_deep, "32x16-deep", mma, tile_refusal),
    SM90(64x16, "64x16", tma_tiles, sm90_tile_refusal),
    SM90(s24_wide64x32, "s24-wide64x32", wide_compressed, s24_refusal),
    SM90(s24_wide64x128, "s24-wide64x128", wide_compressed, s24_refusal),
    SM90(wide64x32, "wide64x32", wide, wide_refusal),
    SM90(wide64x64, "wide64x64", wide, wide_refusal),
    SM90(wide64x128, "wide64x128", wide, wide_refusal),
    SM90(wide64x256, "wide64x256", wide, wide_refusal),
    SM90(wide128x64, "wide128x64", wide, wide_refusal),
    SM90(wide128x128, "wide128x128", wide, wide_refusal),
    SM90(wide128x192, "wide128x192", wide, wide_refusal),
    SM90(wide128x256, "wide128x256", wide, wide_refusal),
    SM90(stream16x64, "stream16x64", stream16, stream_refusal),
    SM90(stream16x96, "stream16x96", stream16, stream_refusal),
    SM90(stream16x128, "stream16x128", stream16, stream_refusal),
    SM90(stream32x32, "stream32x32", stream32, stream_refusal),
    SM90(stream32x64, "stream32x64", stream32, stream_refusal),
    SM80(thin16x8, "thin16x8", thin, thin_refusal),
    SM80(thin16x16, "thin16x16", thin, thin_refusal),
    SM80(thin16x32, "thin16x32", thin, thin_refusal),
    SM80(thin32x32, "thin32x32", thin, thin_refusal),
    SM80(f32_64x64, "f32-64x64", exact, f32_refusal),
    SM80(f32_32x32, "f32-32x32", exact, f32_refusal),
    SM80(f32_16x16, "f32-16x16", exact, f32_refusal),
    SM80(128x128, "128x128", mma, tile_refusal),
    SM80(64x256, "64x256", mma, tile_refusal),
    SM80(64x64, "64x64", mma, tile_refusal),
    SM80(32x128, "32x128", mma, tile_refusal),
    SM80(32x16, "32x16", mma, tile_refusal),
    SM80(32x32, "32x32", mma, tile_refusal),
    SM80(16x128, "16x128", mma, tile_refusal),
    SM80(16x16, "16x16", mma, tile_refusal),
    ROW({.name = "generic", .path = BSK_PATH_GENERIC}, &generic, &bsk_matmul_generic_shape,
        BSK_PORTABLE_KERNEL(bsk_matmul_generic)),
    ROW({.name = "cpu", .path = BSK_PATH_CPU}, &on_cpu, &bsk_matmul_generic_shape, NULL),
};

double bsk_time_on(const bsk_matmul_variant_row *row, const bsk_matmul_work *work,
                   bsk_matmul_config *config) {
  const bsk_matmul_family *family = row->family;
  if (!family->costs) return INFINITY;
  const double time = bsk_best_config(family->costs, row->shape, work, config);
  if (!bsk_lists_on_device(work->problem) || !bsk_needs_tables(row, work->problem)) return time;
  return time + bsk_time_to_build(bsk_form_of(row->shape, family->persistent, work->problem),
                                  family->persistent);
}

static double estimate(const bsk_variant *variant, const void *described,
                       const bsk_device_facts *facts) {
  const bsk_matmul_problem *problem = described;
  const bsk_matmul_variant_row *row = bsk_matmul_row(variant);
  const bsk_matmul_work work =
      bsk_matmul_work_at(problem, facts, problem->m, problem->n, problem->k);
  bsk_matmul_config config;
  if (row->family->reads_csr && !problem->out.layout && !bsk_may_suit(row->shape, &work))
    return INFINITY;
  return bsk_time_on(row, &work, &config);
}

static const char *const retired[] = {"sm90-s24-128x64", "sm90-s24-64x64"};

const bsk_variant_table bsk_matmul_variants = {.operation = "matmul",
                                               .variants = variants,
                                               .count = BSK_COUNT_OF(variants),
                                               .retired = retired,
                                               .retired_count = BSK_COUNT_OF(retired),
                                               .estimate = estimate};

bool bsk_is_candidate(const bsk_matmul_variant_row *row, const bsk_matmul_problem *problem,
                      const bsk_device_facts *facts) {
  return row->family->costs && !bsk_variant_refusal(&row->variant, problem, facts) &&
         !split_drawback(&row->variant, problem, facts);
}

bsk_status bsk_build_tables(const bsk_matmul_variant_row *row, const bsk_matmul_problem *problem,
                            const bsk_device_facts *facts, bsk_matmul_tables *tables) {
  BSK_TRY(bsk_tables_init(tables, problem, facts, row->shape));
  if (row->family->settle_tile) row->family->settle_tile(tables);
  if (bsk_lists_on_device(problem)) return BSK_OK;
  BSK_TRY(row->family->list_work(tables));
  BSK_TRY(bsk_split_items(tables));
  BSK_TRY(bsk_order_items(tables));
  BSK_TRY(bsk_choose_raster_group(tables));
  return row->family->persistent ? bsk_deal_work(tables) : BSK_OK;
}
