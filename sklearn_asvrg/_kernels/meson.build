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
]

kernels = [
  'checks',
  'openmp',
  'rows',
]

python.install_sources('__init__.py', 'threads.py', subdir: 'sklearn_asvrg/_kernels')
foreach name : kernels
  python.extension_module(
    name,
    name + '.pyx',
    c_args: c_args,
    cython_args: cython_args,
    dependencies: [openmp, compiler.find_library('m', required: false)],
    install: true,
    subdir: 'sklearn_asvrg/_kernels',
  )
  python.install_sources(name + '.pyi', subdir: 'sklearn_asvrg/_kernels')
endforeach
