// The devices of the test programs that are not linked with the model of the GPU.
#include "support/harness.h"

const test_device test_devices[] = {
    {"cpu", BSK_BACKEND_CPU, 0, NULL},
    {"cuda", BSK_BACKEND_CUDA, 0, BSK_WITH_SM90 ? "generic|sm80|sm90" : "generic|sm80"},
    {0}};
const bool gpu_is_modelled = false;
