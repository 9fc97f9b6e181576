#include <math.h>
#include <stdlib.h>
#include <time.h>

#include "bench.h"
#include "vendor.h"

enum { GPU_SAMPLES = 15, CPU_SAMPLES = 3 };

double now_ms(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1e3 + now.tv_nsec / 1e6;
}

static int rising(const void *left, const void *right) {
  const double a = *(const double *)left, b = *(const double *)right;
  return (a > b) - (a < b);
}

static double median_of(double *samples, int count) {
  qsort(samples, count, sizeof *samples, rising);
  return samples[count / 2];
}

bool bench_time(bench *on, bool (*call)(const void *closure), const void *closure, timing *median) {
  const int count = on->on_gpu ? GPU_SAMPLES : CPU_SAMPLES;
  double ms[GPU_SAMPLES], call_us[GPU_SAMPLES];
  if (on->on_gpu) {
    const double start = now_ms();
    if (!call(closure)) return false;
    BENCH_TRY(bsk_wait(on->context, NULL));
    const double rest_ms =
        fmin((on->brief ? 20 : 200) * (now_ms() - start), 50); // for the clocks to recover
    nanosleep(&(struct timespec){.tv_nsec = (long)(1e6 * rest_ms)}, NULL);
  }
  for (int i = 0; i < count; i++) {
    if (on->on_gpu && !gpu_timer_start()) return false;
    const double start = now_ms();
    if (!call(closure)) return false;
    ms[i] = now_ms() - start;
    call_us[i] = 1e3 * ms[i];
    if (on->on_gpu && !gpu_timer_stop(&ms[i])) return false;
  }
  *median = (timing){median_of(ms, count), median_of(call_us, count)};
  return true;
}
