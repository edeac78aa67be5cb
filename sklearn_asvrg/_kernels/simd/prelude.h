/* The build puts this before every kernel, so that none can leave it out. */
#ifndef SKLEARN_ASVRG_PRELUDE_H
#define SKLEARN_ASVRG_PRELUDE_H

#if defined(__FAST_MATH__) || defined(__ASSOCIATIVE_MATH__) || __FINITE_MATH_ONLY__ || \
    defined(_M_FP_FAST)
#error "Fast math makes the kernels' exp wrong, and hides NaN from them. Build without it."
#endif

/* A parallel region gets only as many threads as have a core, by the rule in openmp.pyx. A kernel
   splits its work by the threads that it asks for, so this changes no result. OpenMP has no setting
   for it, but expands macros in its clauses. */
typedef int (*TeamRule)(int asked);
extern TeamRule *team_rule;

static inline int team_size(int asked) { return asked > 1 && *team_rule ? (*team_rule)(asked) : asked; }
#define num_threads(asked) num_threads(team_size(asked))

#endif
