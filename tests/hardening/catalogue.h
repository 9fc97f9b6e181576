// Every operation that is planned and run, in each form that takes other code. A call describes its
// own fields, so that one test can try a rule on all of them.
#pragma once

#include "support/harness.h"

typedef struct scale {
  int64_t batch;
  int64_t rows, cols; // of the layouts
  int64_t width;      // the other extent of dense operands
  double density;
} scale;

// Every matrix has at least 2^15 elements.
static const scale usual_scale = {3, 256, 256, 128, 0.5};

typedef enum field_trait {
  READ = 1,
  WRITTEN = 2,
  COUNTS_UP = 128, // from 0
  OPTIONAL = 4,    // a run may pass NULL
  IN_PLACE = 8,    // the output may be this input
  ANY_SHAPE = 16,
  SEQUENCES = 1024, // the offsets of packed ones, which have the scale's rows on average
  TOPOLOGY = 32,    // of the call's dynamic layout; its bytes past the blocks are unspecified
  TOTAL = 64        // over the whole batch
} field_trait;

// A member of the parameters or the arguments, as an offset into the call.
typedef struct field {
  const char *name;
  size_t offset;
  int traits;
  bsk_operand operand; // of a pointer
} field;

enum { MAX_FIELDS = 16 };

typedef struct fields {
  field of[MAX_FIELDS];
  int count;
} fields;

#define FOR_EACH(each, list)                                                                       \
  for (const field *(each) = (list).of; (each) < (list).of + (list).count; (each)++)

typedef struct call {
  const char *name;
  bsk_status (*plan)(bsk_context *context, const void *params, bsk_plan **plan);
  bsk_status (*run)(const bsk_plan *plan, const void *args, bsk_stream stream);
  union {
    size_t size; // 0 if the functions take no structs
    bsk_matmul_params matmul;
    bsk_attention_params attention, attention_backward;
    bsk_attention_merge_params attention_merge;
    bsk_softmax_params softmax, softmax_backward;
    bsk_reduce_params reduce;
    bsk_elementwise_params elementwise;
    bsk_move_params move;
    bsk_gather_params gather;
    bsk_scatter_params scatter;
    bsk_prune_params prune;
    bsk_prune_check_params prune_check;
    bsk_compression_params compress, decompress;
    bsk_topology_params topology;
    bsk_summary_params block_means, block_norms;
    bsk_route_params route;
    bsk_combine_params combine, combine_backward;
    bsk_quantise_params quantise;
  } params;
  union {
    size_t size;
    bsk_matmul_args matmul;
    bsk_attention_args attention;
    bsk_attention_backward_args attention_backward;
    bsk_attention_merge_args attention_merge;
    bsk_softmax_args softmax;
    bsk_softmax_backward_args softmax_backward;
    bsk_reduce_args reduce;
    bsk_elementwise_args elementwise;
    bsk_move_args move;
    bsk_gather_args gather;
    bsk_scatter_args scatter;
    bsk_two_four_args prune, compress, decompress;
    bsk_prune_check_args prune_check;
    bsk_topology_args topology;
    bsk_summary_args block_means, block_norms;
    bsk_route_args route;
    bsk_combine_args combine;
    bsk_combine_backward_args combine_backward;
    bsk_quantise_args quantise;
  } args;
  fields operands, choices, pointers, extents;
  size_t variant, workspace, workspace_bytes; // offsets; 0 if there is no such field
  variant_lister *variants;
  scale size;
  bsk_layout *layouts[2];
  bsk_layout *dynamic; // a topology that is read has the blocks of layouts[0], which fill it
} call;

#define FIELD(type, it, offset) (*(type *)((char *)(it) + (offset)))

int call_count(void);
const char *call_name(int index);
call call_new(int index, scale size);
void call_free(call *it);

// Plans the call on its variant `*next` or a later one, of which the first is the library's own
// choice, and moves `*next` on. False once no variant is left that takes it.
bool plan_next_variant(bsk_context *context, call *it, int *next, bsk_plan **plan);
