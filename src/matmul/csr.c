#include "matmul/csr.h"

#include <math.h>

#include "matmul/device_tables.h"

// Column by column within groups of rows, so that the tiles of a wave share both their inputs.
static int in_raster_order(const void *left, const void *right) {
  const bsk_work_item *a = &((const bsk_costed_item *)left)->item,
                      *b = &((const bsk_costed_item *)right)->item;
  const int32_t differences[] = {a->batch - b->batch, a->head - b->head,
                                 a->tile_row / BSK_RASTER_ROWS - b->tile_row / BSK_RASTER_ROWS,
                                 a->tile_col - b->tile_col, a->tile_row - b->tile_row};
  for (size_t i = 0; i < BSK_COUNT_OF(differences); i++)
    if (differences[i]) return differences[i];
  return 0;
}

bsk_status bsk_list_output_tiles(bsk_matmul_tables *tables) {
  const bool fits = bsk_form_of(tables->shape, false, tables->problem) == BSK_FORM_TILES;
  BSK_TRY(fits ? bsk_list_tiles(tables) : bsk_list_covering_tiles(tables));
  if (tables->work.count)
    qsort(tables->work.items, tables->work.count, sizeof(bsk_costed_item), in_raster_order);
  return BSK_OK;
}

// A quarter of L2 holds a group's columns of B, and the groups are about equally wide.
static int32_t raster_group(const bsk_matmul_work *work, int32_t tile_cols, int64_t col_tiles) {
  const double most =
      fmax(floor(work->facts->l2_bytes / 4.0 / (tile_cols * work->k * work->size)), 2);
  return (int32_t)ceil((double)col_tiles / ceil((double)col_tiles / most));
}

// Returns the number of CTAs.
static int64_t lay_out_grid(const bsk_matmul_work *work, const bsk_matmul_config *config,
                            bsk_csr_product *csr) {
  const bsk_matmul_problem *problem = work->problem;
  const bsk_view *out = &csr->product.out;
  const int64_t col_tiles = bsk_col_tiles(problem, config->tile_cols, out->cols);
  const int64_t row_tiles =
      out->is_sparse ? csr->product.item_count : bsk_ceil_div(out->rows, config->tile_rows);
  const int64_t heads = out->is_sparse ? problem->slab_heads : problem->out.heads;
  const int64_t batch = out->is_sparse ? problem->slab_batch : problem->out.batch;
  if (!col_tiles || !row_tiles || !heads || !batch) return 0;
  const int32_t group = raster_group(work, config->tile_cols, col_tiles);
  const int64_t groups = bsk_ceil_div(col_tiles, group);
  csr->grid = (bsk_csr_grid){
      config->tile_rows,      config->tile_cols,          bsk_divisor_for(config->parts),
      bsk_divisor_for(group), bsk_divisor_for(row_tiles), bsk_divisor_for(groups),
      bsk_divisor_for(heads)};
  // All that use a block of A then run at about the same time.
  csr->product.a_is_read_once =
      !out->is_sparse && groups == 1 && problem->a.batch == batch && problem->a.heads == heads;
  return bsk_saturating_mul(config->parts * group * groups * row_tiles, batch * heads);
}

static bsk_staging choose_staging(const bsk_product *product, bool aligned, bool can_round) {
  const bsk_epilogue *epilogue = &product->epilogue;
  const bsk_view *out = &product->out;
  const int64_t length = product->out_is_row_major ? out->cols : out->rows;
  if (!aligned || bsk_type_size(out->type) != 2 || bsk_has_padding(out) || length % 4 ||
      epilogue->beta != 0 || epilogue->pre_activation || epilogue->saved_input)
    return BSK_STAGE_GENERAL;
  const bool by_column =
      epilogue->scales[0].col_step || epilogue->scales[1].col_step || epilogue->bias.col_step;
  return can_round && length % 8 == 0 && !by_column && !epilogue->activation &&
                 product->a.type != BSK_I8
             ? BSK_STAGE_ROUNDED
             : BSK_STAGE_SIMPLE;
}

// The padding of its lines keeps the tensor cores' results off each other's banks. The notes follow
// its `copies`, or what it takes the place of.
static bsk_shared_tile lay_out_sums(const bsk_product *product, const bsk_matmul_config *config,
                                    bool aligned, int32_t copies, int32_t replaced_bytes) {
  const bool row_major = product->out_is_row_major;
  const bsk_staging staging =
      choose_staging(product, aligned, replaced_bytes && config->parts == 1);
  const int32_t lines = row_major ? config->tile_rows : config->tile_cols;
  const int32_t length = row_major ? config->tile_cols : config->tile_rows;
  const bool rounded = staging == BSK_STAGE_ROUNDED;
  const int32_t chunks = length / (rounded ? 8 : 4);
  const int32_t pitch = rounded     ? 2 * bsk_round_up(length, 16) + 16
                        : row_major ? 4 * bsk_round_up(length - 8, 32) + 32
                                    : 4 * length + 16;
  const int32_t bytes = copies * bsk_round_up(lines, rounded ? 16 : 1) * pitch;
  return (bsk_shared_tile){staging,
                           lines,
                           pitch,
                           bsk_divisor_for(chunks),
                           32 * config->warps / chunks,
                           bsk_max(bytes, replaced_bytes),
                           aligned};
}

static bsk_l2_prefetch share_out(const void *start, double bytes, int64_t ctas) {
  const uint32_t whole = (uint32_t)bytes / 16 * 16;
  return (bsk_l2_prefetch){start, whole, bsk_round_up(bsk_ceil_div(whole, ctas), 256)};
}

static bool is_gapless(const bsk_view *input, bool k_major) {
  return k_major ? input->row_stride == input->cols : input->col_stride == input->rows;
}

// A CTA finds its tiles through a chain of loads, and meanwhile DRAM may as well fetch the later
// links and the inputs. Those that fill much of L2 would be gone again before their use.
static void prefetch_for_sparse_a(const bsk_matmul_work *work, const bsk_product *product,
                                  int64_t first_wave, bsk_l2_prefetch *next) {
  const bsk_operand *a = &work->problem->a;
  const double l2 = work->facts->l2_bytes, index_bytes = fmin(4.0 * a->layout->blocks, l2 / 8);
  const double a_bytes = (double)bsk_footprint_of(a).span * work->size;
  *next++ = share_out(product->a.columns, index_bytes, first_wave);
  if (product->a.blocks) *next++ = share_out(product->a.blocks, index_bytes, first_wave);
  if (is_gapless(&product->b, product->b_is_k_major) && work->b_bytes < l2 / 8)
    *next++ = share_out(product->b_data, work->b_bytes, first_wave);
  if (a_bytes + work->b_bytes < l2 / 4) *next = share_out(product->a_data, a_bytes, first_wave);
}

static void prefetch_for_sparse_out(const bsk_matmul_work *work, const bsk_product *product,
                                    int64_t first_wave, bsk_l2_prefetch *next) {
  const bsk_matmul_problem *problem = work->problem;
  const double l2 = work->facts->l2_bytes;
  *next++ = share_out(product->out.starts, 4 * ceil(work->m / problem->block), first_wave);
  *next++ =
      share_out(product->out.columns, fmin(4.0 * problem->out.layout->blocks, l2 / 8), first_wave);
  if (!is_gapless(&product->b, product->b_is_k_major) ||
      !is_gapless(&product->a, product->a_is_k_major) || work->a_bytes + work->b_bytes > l2 / 4)
    return;
  *next++ = share_out(product->b_data, work->b_bytes, first_wave);
  *next = share_out(product->a_data, work->a_bytes, first_wave);
}

static void choose_prefetches(const bsk_matmul_work *work, int64_t ctas,
                              bsk_mapped_csr_product *arguments) {
  const int64_t first_wave = bsk_min(ctas, work->facts->sm_count);
  if (work->matrices > 1 || work->problem->k == 0) return;
  if (work->problem->out.layout)
    prefetch_for_sparse_out(work, &arguments->csr.product, first_wave, arguments->prefetches);
  else if (work->problem->a.layout)
    prefetch_for_sparse_a(work, &arguments->csr.product, first_wave, arguments->prefetches);
}

// Only the stream kernels are for one block size. They copy A without a map, as do those for a
// compressed A.
static bsk_status map_inputs(const bsk_matmul_shape *shape, const bsk_matmul_problem *problem,
                             const bsk_gpu *gpu, bsk_mapped_csr_product *arguments) {
  const bsk_product *product = &arguments->csr.product;
  const int32_t depth =
      (product->b_is_k_major ? 128 : shape->depth_bytes) / bsk_input_bytes(product->a.type);
  arguments->b_box = product->b_is_k_major ? bsk_min(arguments->csr.grid.tile_cols, product->b.rows)
                     : shape->block        ? BSK_STREAM_BOX
                                           : bsk_tile_b_box(*shape);
  BSK_TRY(bsk_map_operand(gpu, &problem->b, &product->b, product->b_data,
                          (bsk_box){arguments->b_box, depth}, &arguments->b));
  if (shape->block || bsk_is_compressed(&problem->a)) return BSK_OK;
  return bsk_map_operand(gpu, &problem->a, &product->a, product->a_data,
                         (bsk_box){product->a_is_k_major ? shape->rows : BSK_TMA_BOX, depth},
                         &arguments->a);
}

static int32_t pipeline_bytes(const bsk_matmul_shape *shape, const bsk_matmul_problem *problem,
                              const bsk_matmul_config *config) {
  if (!shape->block)
    return config->stages * bsk_wide_stage_bytes(*shape, bsk_is_compressed(&problem->a));
  return config->stages * shape->cols * shape->depth_bytes +
         (config->warps - 1) * bsk_stream_ring_bytes(*shape);
}

bsk_status bsk_launch_on_csr(const bsk_matmul_variant_row *row, const bsk_matmul_work *work,
                             const bsk_matmul_config *config, const bsk_gpu *gpu,
                             const bsk_product *product, bsk_stream stream) {
  bsk_mapped_csr_product mapped = {.csr.product = *product, .stages = config->stages};
  bsk_kernel kernel = *row->kernel;
  bsk_launch launch = {.name = "bsk_matmul",
                       .kernel = &kernel,
                       .ctas = lay_out_grid(work, config, &mapped.csr),
                       .cluster = config->parts,
                       .arguments = &mapped.csr,
                       .stream = stream};
  if (launch.ctas == 0) return BSK_OK;
  const bool has_stages = row->variant.path == BSK_PATH_SM90;
  mapped.csr.sums = lay_out_sums(
      product, config, bsk_is_aligned(&work->problem->out, 16), has_stages ? 1 : config->warps,
      has_stages ? pipeline_bytes(row->shape, work->problem, config) : 0);
  kernel.threads = 32 * config->warps;
  kernel.shared_bytes =
      mapped.csr.sums.notes_at + bsk_notes_bytes(config->tile_rows, config->tile_cols);
  if (!has_stages) return bsk_gpu_launch(gpu, &launch);
  mapped.barriers_at = kernel.shared_bytes;
  kernel.shared_bytes += BSK_CSR_BARRIER_BYTES;
  choose_prefetches(work, launch.ctas, &mapped);
  BSK_TRY(map_inputs(row->shape, work->problem, gpu, &mapped));
  launch.arguments = &mapped;
  return bsk_gpu_launch(gpu, &launch);
}
