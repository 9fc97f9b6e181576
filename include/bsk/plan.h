/* A plan is one operation on one device, validated, with its kernel chosen and its tables uploaded.
 *
 * Planning may allocate and block. A run only launches: it can be captured in a CUDA graph, and
 * threads may run one plan at once, each with a workspace of its own. Planning and destroying do
 * not disturb a capture that is under way.
 *
 * Each operation has a function that makes its plan and one that runs it. A run takes memory on the
 * plan's device, and is queued on a stream. What it writes, the workspace included, must not share
 * memory with anything else that it is given, unless its header says so. */
#ifndef BSK_PLAN_H
#define BSK_PLAN_H

#include "base.h"

BSK_BEGIN_DECLS

typedef struct bsk_plan bsk_plan;

/* The device memory that each run needs as `workspace`, aligned to 16 bytes; often 0. It may hold
 * anything before and after. */
BSK_API size_t bsk_plan_workspace_bytes(const bsk_plan *plan);

/* The name of the kernel variant that the plan runs; "" for NULL. */
BSK_API const char *bsk_plan_variant(const bsk_plan *plan);

/* Call this once the plan's runs have finished and its graphs are gone. NULL is ignored. It frees
 * the plan's tables as bsk_free does, and so may wait for the device. */
BSK_API void bsk_plan_destroy(bsk_plan *plan);

BSK_END_DECLS

#endif
