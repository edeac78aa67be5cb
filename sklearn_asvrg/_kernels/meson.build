compiler = meson.get_compiler('c')
openmp = dependency('openmp', language: 'c', required: get_option('openmp'))
if not openmp.found()
  warning('OpenMP was not found: sklearn_asvrg will run on one thread.')
endif

# These let loops with square roots and selections vectorise. Unlike -ffast-math they change no
# result: NaN stays NaN and sums keep their order.
c_args = compiler.get_supported_arguments('-fno-math-errno', '-fno-trapping-math', '-fopenmp-simd')
checks = get_option('bounds_checks').to_string('True', 'False')
cython_args = [
  '-Xboundscheck=' + checks,
  '-Xinitializedcheck=' + checks,
  '-Xwraparound=False',
  '-Xcdivision=True',
  '--shared=sklearn_asvrg._kernels._cython',
]
libm = compiler.find_library('m', required: false)

# Cython's memoryview code is built once, not into every kernel, which halves the build's time.
python.extension_module(
  '_cython',
  custom_target(
    output: '_cython.c',
    command: [meson.get_compiler('cython').cmd_array(), '-3', '--generate-shared=@OUTPUT@'],
  ),
  install: true,
  subdir: 'sklearn_asvrg/_kernels',
)

kernels = [
  'binary_dual',
  'checks',
  'cholesky',
  'dense',
  'deviations',
  'dual',
  'features',
  'inner_loop',
  'layers',
  'logistic',
  'openmp',
  'preconditioning',
  'probabilities',
  'products',
  'rows',
  'snapshot',
  'softmax_dual',
  'span',
  'span_curvature',
  'sparse',
  'sparse_gram',
  'sparse_rows',
  'vectors',
]

python.install_sources('__init__.py', 'memory.py', 'threads.py', subdir: 'sklearn_asvrg/_kernels')
foreach name : kernels
  python.extension_module(
    name,
    name + '.pyx',
    c_args: c_args,
    cython_args: cython_args,
    dependencies: [openmp, libm],
    install: true,
    subdir: 'sklearn_asvrg/_kernels',
  )
  python.install_sources(name + '.pyi', subdir: 'sklearn_asvrg/_kernels')
endforeach
