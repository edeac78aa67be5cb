/* The OpenMP runtime, or a serial stand-in where the compiler has none. */
#ifndef SKLEARN_ASVRG_OPENMP_H
#define SKLEARN_ASVRG_OPENMP_H

#ifdef _OPENMP
#include <omp.h>
#define OPENMP_VERSION _OPENMP
#else
#define OPENMP_VERSION 0
#define omp_get_max_threads() 1
#define omp_get_num_threads() 1
#define omp_get_thread_limit() 1
#define omp_get_thread_num() 0
#endif

/* Microsoft's compiler has OpenMP 2.0, which knows no limit. */
#if defined(_OPENMP) && _OPENMP < 200805
#define omp_get_thread_limit() 0x7fffffff
#endif

/* Idle threads do not survive a fork, and the child would wait for them for ever. GNU's runtime can
   end them first. LLVM's and Intel's would mend themselves, but scikit-learn turns that off. They
   also stand in for GNU's, under its name in conda, so the compiler does not say which one runs. */
#if defined(_OPENMP) && !defined(__clang__) && __GNUC__ >= 9 && !defined(_WIN32)
#include <dlfcn.h>
#define can_release_threads() (!dlsym(RTLD_DEFAULT, "__kmpc_fork_call"))
#define release_idle_threads() ((void)omp_pause_resource_all(omp_pause_soft))
#else
#define can_release_threads() 0
#define release_idle_threads() ((void)0)
#endif

#endif
