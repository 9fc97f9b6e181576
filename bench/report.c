#include "report.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

static double tflops(const bench_result *result) {
  return result->run.ms > 0 ? result->operations / result->run.ms / 1e9 : 0;
}

static double gbps(const bench_result *result) {
  return result->run.ms > 0 ? result->bytes / result->run.ms / 1e6 : 0;
}

double yardstick_ms(const bench_result *result) {
  return result->equal_work_ms > 0 ? fmax(result->equal_work_ms, result->copy_ms) : 0;
}

void print_device(const bench *on) {
  if (on->on_gpu)
    printf("Device: GPU, %s. Dense is cuBLAS.\n", bsk_context_device_name(on->context));
  else
    printf("Device: CPU, with the cases shrunk to about a second each. Dense is the same code on "
           "dense operands.\n");
}

void print_heading(const bench *on) {
  print_device(on);
  printf("%-24s %-16s %13s %8s %7s %9s %9s %7s %8s %9s %8s  %s\n", "case", "kernel", "sparse shape",
         "blocks", "check", "ms", "TFLOP/s", "GB/s", "plan ms", "vs dense", "vs copy", "vs peer");
}

void print_gain(int width, double other_ms, double ms) {
  if (other_ms > 0 && ms > 0)
    printf(" %*.2fx", width - 1, other_ms / ms);
  else
    printf(" %*s", width, "-");
}

void print_row(const bench_case *problem, const bench_result *result) {
  char shape[48];
  snprintf(shape, sizeof shape, "%" PRId64 "x%" PRId64, result->rows, result->cols);
  printf("%-24s %-16s %13s %8" PRId64 " %7s %9.4f %9.4g %7.4g %8.3f", problem->name,
         result->variant, shape, result->blocks, result->correct ? "correct" : "WRONG",
         result->run.ms, tflops(result), gbps(result), result->plan_ms);
  print_gain(9, result->dense_ms, result->run.ms);
  print_gain(8, result->copy_ms, result->run.ms);
  print_gain(8, result->peer.ms, result->run.ms);
  if (result->peer.ms > 0) printf(" %s", result->peer.name);
  putchar('\n');
}

static void print_text_field(const char *key, const char *text) {
  printf("\"%s\": \"", key);
  for (const unsigned char *c = (const unsigned char *)text; *c; c++)
    printf(*c < ' ' || *c == '"' || *c == '\\' ? "\\u%04x" : "%c", *c);
  printf("\", ");
}

static void print_time_field(const char *key, double time) {
  if (time > 0)
    printf("\"%s\": %.6g, ", key, time);
  else
    printf("\"%s\": null, ", key);
}

void print_json(const bench *on, const bench_case *problem, const bench_result *result) {
  putchar('{');
  print_text_field("case", problem->name);
  print_text_field("device", bsk_context_device_name(on->context));
  print_text_field("variant", result->variant);
  print_text_field("type", bsk_type_name(problem->type));
  printf("\"rows\": %" PRId64 ", \"cols\": %" PRId64 ", \"blocks\": %" PRId64 ", \"block\": %d, "
         "\"n\": %" PRId64 ", \"batch\": %" PRId64 ", ",
         result->rows, result->cols, result->blocks, problem->block, problem->n, problem->batch);
  print_time_field("ms", result->run.ms);
  printf("\"tflops\": %.6g, \"gbps\": %.6g, ", tflops(result), gbps(result));
  print_time_field("plan_ms", result->plan_ms);
  print_time_field("call_us", result->run.call_us);
  print_time_field("dense_ms", result->dense_ms);
  print_time_field("copy_ms", result->copy_ms);
  if (result->equal_work_ms > 0) print_time_field("yardstick_ms", yardstick_ms(result));
  printf("\"peers\": {");
  if (result->peer.ms > 0) printf("\"%s\": %.6g", result->peer.name, result->peer.ms);
  printf("}, \"shrunk\": %s, \"correct\": %s}\n", problem->shrunk ? "true" : "false",
         result->correct ? "true" : "false");
}
