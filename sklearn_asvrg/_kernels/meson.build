compiler = meson.get_compiler('c')
openmp = dependency('openmp', language: 'c', required: get_option('openmp'))
if not openmp.found() and meson.get_compiler('c').get_define('_OPENMP') == ''
  warning('OpenMP was not found: sklearn_asvrg will run on one thread.')
endif

# These come after the user's CFLAGS, and undo two things that those may ask for. Fast math breaks
# `exp`, blinds the checks for NaN and, in the linker, flushes the whole process's denormals. And at
# -O2, which conda sets, GCC leaves most loops scalar.
if compiler.get_argument_syntax() == 'msvc'
  set_args = {'avx2': ['/arch:AVX2'], 'avx512': ['/arch:AVX512']}
  c_args = ['/fp:precise', '/FIprelude.h'] + compiler.get_supported_arguments('/fp:contract')
  link_args = []
else
  level = get_option('optimization')
  exact_math = ['-O' + (level == 'plain' ? '3' : level), '-fno-fast-math']
  avx2 = ['-mavx2', '-mfma', '-mbmi', '-mbmi2']
  avx512 = ['-mavx512f', '-mavx512vl', '-mavx512dq', '-mavx512bw', '-mprefer-vector-width=512']
  set_args = {'avx2': avx2, 'avx512': avx2 + avx512}
  # These let loops with square roots and selections vectorise. NaN stays NaN, and sums keep their
  # order.
  c_args = exact_math + compiler.get_supported_arguments(
    '-fno-math-errno', '-fno-trapping-math', '-ffp-contract=fast', '-fopenmp-simd',
  ) + ['-include', 'prelude.h']
  link_args = exact_math + compiler.get_supported_arguments('-fno-unsafe-math-optimizations')
  if compiler.get_id() == 'gcc'
    c_args += '-fno-schedule-insns'  # On Arm it would spill the tiles' sums. On x86 it is off.
  endif
  if host_machine.system() == 'windows' and compiler.get_id() == 'gcc'
    c_args += '-Wa,-muse-unaligned-vector-move'  # MinGW does not align the stack for AVX.
  endif
endif
set_args += {'baseline': []}
c_args += '-DCYTHON_UPDATE_DESCRIPTOR_DOC=0'  # It would export a symbol from every copy of a module.

cython = meson.get_compiler('cython').cmd_array()
checks = get_option('bounds_checks').to_string('True', 'False')
cython_args = [
  '-Xboundscheck=' + checks,
  '-Xinitializedcheck=' + checks,
  '-Xwraparound=False',
  '-Xcdivision=True',
  '--shared=sklearn_asvrg._kernels._cython',
]
dependencies = [
  openmp,
  compiler.find_library('m', required: false),
  compiler.find_library('dl', required: false),
]

# Cython's memoryview code is built once, not into every kernel, which halves the build's time.
python.extension_module(
  '_cython',
  custom_target(
    output: '_cython.c',
    command: [cython, '-3', '--generate-shared=@OUTPUT@'],
  ),
  link_args: link_args,
  install: true,
  subdir: 'sklearn_asvrg/_kernels',
)

# The instruction sets that each module is built for on x86-64, beside the compiler's baseline.
# A copy adds about 2 s to the build, so a module has those that a profile shows it to gain from.
both = ['avx2', 'avx512']
kernels = {
  'linalg/blas': [],
  'linalg/cholesky': [],
  'linalg/lasso': ['avx2'],
  'linalg/products': both,
  'linalg/vectors': ['avx2'],
  'linalg/wide': [],
  'linear/batches': both,
  'linear/coordinates': ['avx2'],
  'linear/copies': ['avx2'],
  'linear/dual': both,
  'linear/heavy_rows': ['avx2'],
  'linear/lanes': ['avx2'],
  'linear/preconditioning': ['avx2'],
  'linear/probabilities': both,
  'linear/shrinkage': ['avx2'],
  'linear/visits': [],
  'loss/deviance': both,
  'loss/hinge': both,
  'loss/logistic': both,
  'loss/row_losses': both,
  'loss/scalar': both,
  'loss/softmax': both,
  'matrix/checks': ['avx2'],
  'matrix/column_major': [],
  'matrix/compression': ['avx2'],
  'matrix/dense': ['avx2'],
  'matrix/rescaling': ['avx2'],
  'matrix/rows': [],
  'matrix/selection': ['avx2'],
  'matrix/sparse': both,
  'matrix/sparse_counts': ['avx2'],
  'matrix/sparse_gram': [],
  'matrix/sparse_rows': ['avx2'],
  'network/deviations': ['avx2'],
  'network/features': both,
  'network/inner_loop': both,
  'network/layers': both,
  'network/ramps': both,
  'network/row_hashes': [],
  'network/snapshot': ['avx2'],
  'network/span': ['avx2'],
  'network/span_curvature': [],
  'simd/openmp': both,
}
groups = ['linalg', 'linear', 'loss', 'matrix', 'network', 'simd']

python.install_sources('__init__.py', subdir: 'sklearn_asvrg/_kernels')
foreach group : groups
  python.install_sources(group / '__init__.py', subdir: 'sklearn_asvrg/_kernels' / group)
endforeach
includes = include_directories(groups)
# Cython runs once for a module. Its C is compiled for each set, under another name each time, and
# simd/entry.c picks one copy when the module is imported.
foreach kernel, sets : kernels
  name = kernel.split('/')[1]
  folder = 'sklearn_asvrg/_kernels' / kernel.split('/')[0]
  source = custom_target(
    input: kernel + '.pyx',
    output: name + '.c',
    depfile: name + '.c.dep',
    command: [cython, '-M', '--fast-fail', '-3', cython_args, '@INPUT@', '-o', '@OUTPUT@'],
  )
  # A build with checks is not for speed, and only these two have other code for other sets.
  skipped = get_option('bounds_checks') and name not in ['products', 'openmp']
  if skipped or host_machine.cpu_family() != 'x86_64'
    sets = []
  endif
  is_main = '__pyx_module_is_main_' + (folder / name).replace('/', '__')
  copies = []
  entry_args = ['-DENTRY=PyInit_' + name]
  foreach set : ['baseline'] + sets
    copy = name + '_' + set
    copies += static_library(
      copy,
      source,
      c_args: c_args + set_args[set] + [f'-DPyInit_@name@=init_@copy@', f'-D@is_main@=main_@copy@'],
      include_directories: includes,
      dependencies: dependencies + python.dependency().partial_dependency(
        compile_args: true, includes: true,
      ),
      gnu_symbol_visibility: 'hidden',
    )
    entry_args += '-DINIT_@0@=init_@1@'.format(set.to_upper(), copy)
  endforeach
  python.extension_module(
    name,
    'simd/entry.c',
    c_args: entry_args,
    link_with: copies,
    link_args: link_args,
    dependencies: dependencies,
    install: true,
    subdir: folder,
  )
  python.install_sources(kernel + '.pyi', subdir: folder)
endforeach
