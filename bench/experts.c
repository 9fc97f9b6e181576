// The cases of mixture-of-experts layers: m tokens of size k, and a batch of experts of width n.
#include <math.h>

#include "grouped.h"
#include "product.h"
#include "topology.h"

enum { CHOICES = 8, TOKEN_SAMPLES = 8 };
enum { TRAINS = 1, TWO_FOUR = 2, COMBINES_ONLY = 4, DOWNWARD = 8 }; // bits of a case's mode

// In the order of a step.
enum { UP, DOWN, D_GATES, D_DOWN, D_ROWS, D_UP, PRODUCTS };

typedef struct layer {
  bench *on;
  int mode, products;
  bench_groups groups;
  const int32_t *ids, *rows; // on the host
  grouped_product of[PRODUCTS];
  bench_matrix weights, y, d_weights, d_y, d_x;
  bsk_plan *route, *combine, *add_rows;
  bsk_route_args routing;
} layer;

static bool upload(bench *on, const int32_t *values, int64_t count, int32_t **memory) {
  if (!bench_alloc(on, count * sizeof *values, (void **)memory)) return false;
  BENCH_TRY(bsk_copy(on->context, *memory, values, count * sizeof *values, NULL));
  return true;
}

static bool has_values(bench *on, const int32_t *memory, const int32_t *expected, int64_t count) {
  int32_t *actual = bench_host_array(on, count, sizeof *actual);
  BENCH_TRY(bsk_copy(on->context, actual, memory, count * sizeof *actual, NULL));
  for (int64_t i = 0; i < count; i++)
    if (actual[i] != expected[i])
      return bench_fail("entry %ld of the routing is %d, not %d", (long)i, actual[i], expected[i]);
  return true;
}

// ---- Routing ----

// Expert e is liked in proportion to 1 / (e + 6), so the busiest of 64 gets 3.5 times the mean.
static int32_t *draw_ids(bench *on, int64_t tokens, int64_t experts) {
  int32_t *ids = bench_host_array(on, tokens * CHOICES, sizeof *ids);
  for (int64_t i = 0; i < tokens * CHOICES;) {
    ids[i] = (int32_t)random_below(experts);
    bool taken = random_below(ids[i] + 6) >= 6;
    for (int64_t other = i - i % CHOICES; other < i; other++) taken |= ids[other] == ids[i];
    i += !taken;
  }
  return ids;
}

static void route_on_host(layer *it, int64_t choices) {
  int32_t *offsets = bench_host_array(it->on, it->groups.count + 1, sizeof *offsets);
  int32_t *sources = bench_host_array(it->on, choices, sizeof *sources);
  int32_t *rows = bench_host_array(it->on, choices, sizeof *rows);
  for (int32_t expert = 0, row = 0; expert < it->groups.count; offsets[++expert] = row)
    for (int32_t choice = 0; choice < choices; choice++)
      if (it->ids[choice] == expert) rows[choice] = row, sources[row++] = choice / CHOICES;
  it->groups.offsets_on_host = offsets, it->groups.sources_on_host = sources, it->rows = rows;
}

static bool plan_routing(layer *it, const bench_case *problem) {
  bench *on = it->on;
  const int64_t choices = problem->m * CHOICES;
  if (problem->batch < CHOICES)
    return bench_fail("%s needs %d experts or more", problem->name, CHOICES);
  BENCH_TRY(bsk_route_plan(
      on->context,
      BSK_ROUTE(.ids = bsk_dense(problem->m, CHOICES, BSK_I32), .experts = problem->batch),
      &it->route));
  bench_own_plan(on, it->route);
  it->groups.count = problem->batch;
  it->ids = draw_ids(on, problem->m, problem->batch);
  route_on_host(it, choices);
  bsk_route_args *args = &it->routing;
  *args = *BSK_ROUTE_ARGS(.workspace_bytes = bsk_plan_workspace_bytes(it->route));
  int32_t *ids;
  if (!upload(on, it->ids, choices, &ids) ||
      !bench_alloc(on, args->workspace_bytes, &args->workspace) ||
      !bench_alloc(on, (problem->batch + 1) * sizeof(int32_t), (void **)&args->offsets) ||
      !bench_alloc(on, choices * sizeof(int32_t), (void **)&args->rows) ||
      !bench_alloc(on, choices * sizeof(int32_t), (void **)&args->sources))
    return false;
  args->ids = ids;
  it->groups.offsets = args->offsets, it->groups.sources = args->sources;
  return true;
}

// ---- The layer ----

static bool draw_weights(bench *on, const bench_case *problem, int64_t rows, int64_t cols,
                         bench_matrix *weights) {
  bsk_operand operand = bsk_batched(bsk_dense(rows, cols, problem->type), problem->batch, 1);
  if (problem->density < 1) {
    bsk_layout *layout;
    BENCH_TRY(
        bsk_layout_random(bsk_grid_batched(bsk_grid(rows, cols, problem->block), problem->batch, 1),
                          problem->density, rows, &layout));
    bench_own_layout(on, layout);
    operand = bsk_sparse(layout, problem->type);
  }
  if (problem->mode & TWO_FOUR) operand = bsk_compressed(operand, BSK_FORMAT_2_4_V1);
  if (!random_matrix(on, operand, weights)) return false;
  *weights = transposed(*weights);
  return true;
}

// Alpha keeps the gates near 1, as trained weights would.
static bool describe_forward(layer *it, const bench_case *problem) {
  bench *on = it->on;
  const int64_t rows = problem->m * CHOICES;
  const bsk_type type = problem->type;
  grouped_product *up = &it->of[UP], *down = &it->of[DOWN];
  *up = (grouped_product){.params = {.ragged = BSK_RAGGED_M,
                                     .gathered = BSK_GATHERED_A,
                                     .activation = BSK_ACTIVATION_SWIGLU,
                                     .second_output = it->mode & TRAINS},
                          .alpha = 1 / sqrtf((float)problem->k)};
  *down = (grouped_product){.params.ragged = BSK_RAGGED_M, .alpha = 1};
  const bool made = random_matrix(on, bsk_dense(problem->m, problem->k, type), &up->a) &&
                    draw_weights(on, problem, 2 * problem->n, problem->k, &up->b) &&
                    poisoned_matrix(on, bsk_dense(rows, problem->n, type), &up->out) &&
                    draw_weights(on, problem, problem->k, problem->n, &down->b) &&
                    poisoned_matrix(on, bsk_dense(rows, problem->k, type), &down->out) &&
                    random_matrix(on, bsk_dense(problem->m, CHOICES, BSK_F32), &it->weights) &&
                    poisoned_matrix(on, up->a.operand, &it->y);
  down->a = up->out;
  return made;
}

static bool describe_backward(layer *it) {
  bench *on = it->on;
  grouped_product *of = it->of, *up = &of[UP], *down = &of[DOWN];
  const bsk_operand *hidden = &up->out.operand,
                    gates = bsk_dense(hidden->rows, 2 * hidden->cols, hidden->type);
  bench_matrix d_results, d_gates;
  if (!poisoned_matrix(on, gates, &up->gates) || !poisoned_matrix(on, gates, &d_gates) ||
      !poisoned_matrix(on, down->out.operand, &d_results))
    return false;
  of[D_GATES] =
      (grouped_product){{.ragged = BSK_RAGGED_M, .activation = BSK_ACTIVATION_SWIGLU_GRADIENT},
                        d_results,
                        transposed(down->b),
                        d_gates,
                        up->gates,
                        .alpha = 1};
  of[D_DOWN] =
      (grouped_product){{.ragged = BSK_RAGGED_K}, transposed(d_results), up->out, .alpha = 1};
  of[D_ROWS] =
      (grouped_product){{.ragged = BSK_RAGGED_M}, d_gates, transposed(up->b), .alpha = up->alpha};
  of[D_UP] = (grouped_product){{.ragged = BSK_RAGGED_K, .gathered = BSK_GATHERED_B},
                               transposed(d_gates),
                               up->a,
                               .alpha = up->alpha};
  return poisoned_matrix(on, bsk_transposed(down->b.operand), &of[D_DOWN].out) &&
         poisoned_matrix(on, down->out.operand, &of[D_ROWS].out) &&
         poisoned_matrix(on, bsk_transposed(up->b.operand), &of[D_UP].out) &&
         random_matrix(on, it->y.operand, &it->d_y) &&
         poisoned_matrix(on, it->y.operand, &it->d_x) &&
         poisoned_matrix(on, it->weights.operand, &it->d_weights);
}

static bool plan_layer(layer *it, bench_result *result) {
  for (int i = 0; i < it->products; i++) {
    it->of[i].groups = &it->groups;
    if (!plan_grouped(it->on, &it->of[i], result)) return false;
  }
  bsk_combine_params params = *BSK_COMBINE(.in = it->of[DOWN].out.operand, .out = it->y.operand,
                                           .rows = bsk_dense(it->y.operand.rows, CHOICES, BSK_I32));
  BENCH_TRY(bsk_combine_plan(it->on->context, &params, &it->add_rows));
  bench_own_plan(it->on, it->add_rows);
  params.weights = it->weights.operand;
  BENCH_TRY(bsk_combine_plan(it->on->context, &params, &it->combine));
  bench_own_plan(it->on, it->combine);
  return true;
}

static bool queue_combining(const void *closure, bsk_stream stream) {
  const layer *it = closure;
  BENCH_TRY(bsk_combine(it->combine,
                        BSK_COMBINE_ARGS(.in = it->of[DOWN].out.data, .rows = it->routing.rows,
                                         .weights = it->weights.data, .out = it->y.data),
                        stream));
  return true;
}

static bool queue_step(const void *closure, bsk_stream stream) {
  const layer *it = closure;
  BENCH_TRY(bsk_route(it->route, &it->routing, stream));
  if (!queue_grouped(&it->of[UP], stream) || !queue_grouped(&it->of[DOWN], stream) ||
      !queue_combining(it, stream))
    return false;
  if (!(it->mode & TRAINS)) return true;
  BENCH_TRY(bsk_combine_backward(
      it->combine,
      BSK_COMBINE_BACKWARD_ARGS(.in = it->of[DOWN].out.data, .rows = it->routing.rows,
                                .weights = it->weights.data, .d_out = it->d_y.data,
                                .d_in = it->of[D_GATES].a.data, .d_weights = it->d_weights.data),
      stream));
  for (int i = D_GATES; i < PRODUCTS; i++)
    if (!queue_grouped(&it->of[i], stream)) return false;
  BENCH_TRY(bsk_combine(it->add_rows,
                        BSK_COMBINE_ARGS(.in = it->of[D_ROWS].out.data, .rows = it->routing.rows,
                                         .out = it->d_x.data),
                        stream));
  return true;
}

// ---- Checking. Each result is held against its own inputs on the device. ----

// `weights` may be NULL.
static bool check_combined(const layer *it, const bench_matrix *in, const bench_matrix *weights,
                           const bench_matrix *out) {
  const int64_t token = random_below(out->operand.rows), col = random_below(out->operand.cols);
  double sum = 0, magnitude = 0, term;
  for (int choice = 0; choice < CHOICES; choice++) {
    if (!read_element(it->on, in,
                      element_offset(&in->operand, 0, it->rows[token * CHOICES + choice], col),
                      &term))
      return false;
    term *= weights ? random_element(weights, 0, token, choice) : 1;
    sum += term, magnitude += fabs(term);
  }
  return expect_element(it->on, out, 0, token, col, sum, magnitude * 0x1p-20);
}

static bool check_combining_gradients(const layer *it) {
  const int64_t token = random_below(it->y.operand.rows), choice = random_below(CHOICES);
  const int64_t row = it->rows[token * CHOICES + choice], size = it->y.operand.cols,
                col = random_below(size);
  const double d_result =
      random_element(&it->weights, 0, token, choice) * random_element(&it->d_y, 0, token, col);
  float *results;
  double sum = 0, magnitude = 0;
  if (!read_row(it->on, &it->of[DOWN].out, row, &results)) return false;
  for (int64_t i = 0; i < size; i++) {
    const double term = results[i] * random_element(&it->d_y, 0, token, i);
    sum += term, magnitude += fabs(term);
  }
  return expect_element(it->on, &it->d_weights, 0, token, choice, sum,
                        magnitude * (double)size * 0x1p-24) &&
         expect_element(it->on, &it->of[D_GATES].a, 0, row, col, d_result,
                        0x1p-23 * fabs(d_result));
}

static bool check_layer(const layer *it) {
  const bench_groups *groups = &it->groups;
  const int64_t choices = it->weights.operand.rows * CHOICES;
  bool right = has_values(it->on, groups->offsets, groups->offsets_on_host, groups->count + 1) &&
               has_values(it->on, groups->sources, groups->sources_on_host, choices) &&
               has_values(it->on, it->routing.rows, it->rows, choices);
  for (int i = 0; right && i < it->products; i++) right = check_grouped(it->on, &it->of[i]);
  for (int i = 0; right && i < TOKEN_SAMPLES; i++)
    right = check_combined(it, &it->of[DOWN].out, &it->weights, &it->y) &&
            (!(it->mode & TRAINS) || (check_combining_gradients(it) &&
                                      check_combined(it, &it->of[D_ROWS].out, NULL, &it->d_x)));
  return right;
}

static double bytes_of(const bench_matrix *matrix) {
  return (double)bsk_operand_bytes(matrix->operand);
}

// Only the experts that have tokens are read.
static void count_work(const layer *it, const bench_case *problem, bench_result *result) {
  const int32_t *offsets = it->groups.offsets_on_host;
  const bsk_layout *layout = it->of[UP].b.operand.layout;
  double used = 0;
  for (int64_t i = 0; i < problem->batch; i++)
    used += (offsets[i] < offsets[i + 1]) / (double)problem->batch;
  const double weights = bytes_of(&it->of[UP].b) + bytes_of(&it->of[DOWN].b),
               passes = it->mode & TRAINS ? 3 : 1;
  result->rows = 2 * problem->n, result->cols = problem->k,
  result->blocks = layout ? bsk_layout_blocks(layout) : 0;
  result->operations = 6 * passes * CHOICES * (double)(problem->m * problem->n * problem->k) *
                       (layout ? bsk_layout_density(layout) : 1);
  result->bytes = used * weights + 2 * bytes_of(&it->y) +
                  (it->mode & TRAINS ? weights + 2 * bytes_of(&it->y) : 0);
  if (!(it->mode & COMBINES_ONLY)) return;
  result->variant = bsk_plan_variant(it->combine), result->operations = 0;
  result->bytes = bytes_of(&it->of[DOWN].out) + bytes_of(&it->y) + 2 * bytes_of(&it->weights);
}

static bool run_layer(bench *on, const bench_case *problem, bench_result *result) {
  layer it = {
      .on = on, .mode = problem->mode, .products = problem->mode & TRAINS ? PRODUCTS : DOWN + 1};
  if (!plan_routing(&it, problem) || !describe_forward(&it, problem) ||
      (it.mode & TRAINS && !describe_backward(&it)) || !plan_layer(&it, result) ||
      !queue_step(&it, NULL))
    return false;
  count_work(&it, problem, result);
  result->correct = check_layer(&it);
  return !result->correct ||
         bench_time_step(on, it.mode & COMBINES_ONLY ? queue_combining : queue_step, &it,
                         &result->run);
}

// ---- One product, with the uneven shares of the moe cases ----

static bool queue_product(const void *product) { return queue_grouped(product, NULL); }

static bool draw_scales(bench *on, grouped_product *product) {
  product->params.a_scale = BSK_PER_1X128, product->params.b_scale = BSK_PER_128X128;
  return random_matrix(on,
                       bsk_dense(1, bsk_scale_count(product->a.operand, BSK_PER_1X128), BSK_F32),
                       &product->scales[0]) &&
         random_matrix(on,
                       bsk_dense(1, bsk_scale_count(product->b.operand, BSK_PER_128X128), BSK_F32),
                       &product->scales[1]);
}

static bool run_product(bench *on, const bench_case *problem, bench_result *result) {
  static const int32_t shares_before[] = {0, 40, 64, 84, 98, 110, 118, 124, 128};
  int32_t offsets[COUNT_OF(shares_before)];
  for (size_t i = 0; i < COUNT_OF(offsets); i++)
    offsets[i] = (int32_t)(problem->m * shares_before[i] / 128);
  bench_groups groups = {COUNT_OF(offsets) - 1, .offsets_on_host = offsets};
  if (problem->batch != groups.count)
    return bench_fail("%s has %ld experts", problem->name, (long)groups.count);
  const int64_t inputs = problem->mode & DOWNWARD ? problem->n : problem->k,
                outputs = problem->n + problem->k - inputs;
  grouped_product product = {.params.ragged = BSK_RAGGED_M, .alpha = 1, .groups = &groups};
  if (!upload(on, offsets, COUNT_OF(offsets), &groups.offsets) ||
      !random_matrix(on, bsk_dense(problem->m, inputs, problem->type), &product.a) ||
      !draw_weights(on, problem, outputs, inputs, &product.b) ||
      !poisoned_matrix(on, bsk_dense(problem->m, outputs, output_type(problem->type)),
                       &product.out) ||
      (bsk_type_size(problem->type) == 1 && !draw_scales(on, &product)) ||
      !plan_grouped(on, &product, result) || !queue_product(&product))
    return false;
  result->rows = outputs, result->cols = inputs;
  result->operations = 2 * (double)(problem->m * inputs * outputs) * problem->density;
  result->bytes = bytes_of(&product.a) + bytes_of(&product.b) + bytes_of(&product.out);
  result->correct = check_grouped(on, &product);
  return !result->correct || bench_time(on, queue_product, &product, &result->run);
}

// ---- Quantising the tokens ----

typedef struct quantising {
  bsk_plan *plan;
  bench_matrix in, out, scales;
} quantising;

static bool queue_quantising(const void *closure) {
  const quantising *it = closure;
  BENCH_TRY(bsk_quantise(
      it->plan,
      BSK_QUANTISE_ARGS(.in = it->in.data, .out = it->out.data, .scales = it->scales.data), NULL));
  return true;
}

static bool check_quantised(bench *on, const quantising *it) {
  const int64_t row = random_below(it->in.operand.rows), col = random_below(it->in.operand.cols);
  double scale = 0;
  for (int64_t i = col / 128 * 128; i < it->in.operand.cols && i / 128 == col / 128; i++)
    scale = fmax(scale, fabs(random_element(&it->in, 0, row, i)) / 448);
  const double quotient = random_element(&it->in, 0, row, col) / scale;
  const double rounding = fmax(fabs(quotient) * 0x1p-4, 0x1p-10); // of e4m3
  return expect_element(on, &it->scales, 0, row, col / 128, scale, 0) &&
         expect_element(on, &it->out, 0, row, col, quotient, rounding);
}

static bool run_quantising(bench *on, const bench_case *problem, bench_result *result) {
  quantising it;
  if (!random_matrix(on, bsk_dense(problem->m, problem->k, problem->type), &it.in) ||
      !poisoned_matrix(on, bsk_dense(problem->m, problem->k, BSK_F8_E4M3), &it.out) ||
      !poisoned_matrix(on, bsk_dense(problem->m, (problem->k + 127) / 128, BSK_F32), &it.scales))
    return false;
  BENCH_TRY(bsk_quantise_plan(
      on->context,
      BSK_QUANTISE(.in = it.in.operand, .out = it.out.operand, .spread = BSK_PER_1X128), &it.plan));
  bench_own_plan(on, it.plan);
  result->variant = bsk_plan_variant(it.plan), result->rows = problem->m, result->cols = problem->k;
  result->bytes = bytes_of(&it.in) + bytes_of(&it.out) + bytes_of(&it.scales);
  result->correct = queue_quantising(&it);
  for (int i = 0; result->correct && i < TOKEN_SAMPLES; i++)
    result->correct = check_quantised(on, &it);
  return !result->correct || bench_time(on, queue_quantising, &it, &result->run);
}

#define LAYER(name, mode, tokens, density)                                                         \
  BENCH_CASE(name, run_layer, mode, tokens, 2048, 1024, 64, 128, density, BSK_BF16)
#define PRODUCT(name, mode, type)                                                                  \
  BENCH_CASE("grouped-" name, run_product, mode, 16384, 2048, 4096, 8, 128, 1, type)

static const bench_case cases[] = {
    LAYER("experts-16k", 0, 16384, 1),
    LAYER("experts-16k-train", TRAINS, 16384, 1),
    LAYER("experts-16k-d50", 0, 16384, 0.5),
    LAYER("experts-64", 0, 64, 1),
    LAYER("experts-64-d50", 0, 64, 0.5),
    LAYER("experts-64-s24", TWO_FOUR, 64, 1),
    LAYER("experts-4", 0, 4, 1),
    LAYER("combine-16k", COMBINES_ONLY, 16384, 1),
    PRODUCT("up", 0, BSK_BF16),
    PRODUCT("down", DOWNWARD, BSK_BF16),
    PRODUCT("up-fp8", 0, BSK_F8_E4M3),
    PRODUCT("down-fp8", DOWNWARD, BSK_F8_E4M3),
    BENCH_CASE("quantise-16k", run_quantising, 0, 16384, 7168, 0, 1, 128, 1, BSK_BF16),
};

static void shrink(bench_case *problem) {
  if (problem->m > 64) problem->m = 128;
  if (problem->batch > 16) problem->batch = 16;
  problem->k = problem->n = 256;
}

const bench_family experts_family = {cases, COUNT_OF(cases), shrink};
