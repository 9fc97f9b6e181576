// The models of the kernels that build topologies.
#include "model/model.h"
