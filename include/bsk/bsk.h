/* bsk: block-sparse kernels. This header includes all the others.
 *
 * A layout says which blocks of a matrix exist. A plan turns layouts into lookup tables for one
 * operation on one device. A run launches a plan on your memory and your stream. */
#ifndef BSK_BSK_H
#define BSK_BSK_H

#include "attention.h"
#include "base.h"
#include "context.h"
#include "elementwise.h"
#include "experts.h"
#include "gather.h"
#include "layout.h"
#include "layout_algebra.h"
#include "matmul.h"
#include "move.h"
#include "operand.h"
#include "patterns.h"
#include "plan.h"
#include "quantise.h"
#include "reduce.h"
#include "softmax.h"
#include "summary.h"
#include "survey.h"
#include "topology.h"
#include "two_four.h"
#include "types.h"

#endif
