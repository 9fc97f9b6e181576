examples = {'attention': [], 'blksprs': [], 'int8_two_four': [], 'linear_layer': []}
if with_cuda
  examples += {'cuda_graph': cuda_runtime, 'experts': cuda_runtime, 'paged_decoding': cuda_runtime}
  examples += {'pruning': cuda_runtime, 'top_k_attention': cuda_runtime}
endif
foreach name, more : examples
  test('example_' + name, executable(name, name + '.c', dependencies: [bsk_dep, libm, more]))
endforeach

readme_source = custom_target(
  input: '../../README.md',
  output: 'readme.c',
  command: ['awk', '/^```c$/ { inside = 1; next } inside && /^```/ { exit } inside', '@INPUT@'],
  capture: true,
)
test('example_readme', executable('readme', readme_source, dependencies: bsk_dep))
