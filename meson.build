project(
  'sklearn_asvrg',
  'c',
  'cython',
  meson_version: '>=1.4',
  default_options: ['buildtype=release', 'c_std=gnu11,c11'],
)

python = import('python').find_installation(pure: false)

install_subdir(
  'sklearn_asvrg',
  install_dir: python.get_install_dir(),
  exclude_directories: ['_kernels'],
  install_tag: 'python-runtime',
)
subdir('sklearn_asvrg/_kernels')
