/* A team shrinks while other threads or programs take its cores.

   GNU's runtime waits by spinning for milliseconds. So if two members share a core, every wait lasts
   a whole time slice, where it should take a microsecond. Linux counts how long each thread was ready
   to run and had no core, and a team looks at those counts between its parallel regions. */
#ifndef SKLEARN_ASVRG_CROWDING_H
#define SKLEARN_ASVRG_CROWDING_H

#if defined(__linux__) && defined(_OPENMP)
#include <math.h>
#include <omp.h>
#include <stdio.h>
#include <time.h>

#include "backoff.h"
#include "phases.h"

/* A thread is crowded once it has waited for this fraction of the time that it ran, and so many
   seconds more. Beside one busy thread it waits as long as it runs. */
#define TOLERATED_FRACTION 0.25
#define TOLERATED_WAIT 2e-3

static double monotonic_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec + 1e-9 * now.tv_nsec;
}

/* Return whether the calling thread has lacked a core lately. Each wait is reported once. */
static int has_waited(void) {
    static __thread double ran_before, waited_before, excess;
    unsigned long long ran_ns, waited_ns;
    FILE *counts = fopen("/proc/thread-self/schedstat", "re");
    if (!counts) return 0;
    const int n_read = fscanf(counts, "%llu %llu", &ran_ns, &waited_ns);
    fclose(counts);
    if (n_read != 2) return 0;

    const double ran = 1e-9 * ran_ns, waited = 1e-9 * waited_ns;
    const double tolerated = TOLERATED_FRACTION * fmax(ran - ran_before, 0); /* A fork resets them. */
    excess = fmax(excess + (waited - waited_before) - tolerated, 0);
    ran_before = ran;
    waited_before = waited;
    if (excess <= TOLERATED_WAIT) return 0;
    excess = 0;
    return 1;
}

/* Return whether any member has lacked a core, since its last look or only during this one. */
static int is_crowded(int size, int counts_earlier) {
    int any_waited = 0;
    if (has_waited() && counts_earlier) return 1; /* That spares a region, which may stall. */
#pragma omp parallel num_threads(size) reduction(| : any_waited)
    any_waited = omp_get_thread_num() > 0 && has_waited();
    return has_waited() || (any_waited && counts_earlier);
}

static __thread Team own_team = NEW_TEAM;

static inline void forget_waits(void) { begin_anew(&own_team); }

/* Return how many of the threads that a region asks for are likely to have a core. */
static int uncrowded_size(int asked) {
    return is_simulated() ? asked : size_now(&own_team, asked, is_crowded, monotonic_seconds);
}

#else
#define forget_waits() ((void)0)
#define uncrowded_size(asked) (asked)
#endif

#endif
