/* A team shrinks while other threads or programs take its cores.

   GNU's runtime waits by spinning for milliseconds. So if two members share a core, every wait lasts
   a whole time slice, where it should take a microsecond. Linux counts how long each thread was ready
   to run and had no core, and a team looks at those counts between its parallel regions. */
#ifndef SKLEARN_ASVRG_CROWDING_H
#define SKLEARN_ASVRG_CROWDING_H

#if defined(__linux__) && defined(_OPENMP)
#include <limits.h>
#include <math.h>
#include <omp.h>
#include <stdio.h>
#include <time.h>

#include "phases.h"

/* All times are in seconds. A look takes some microseconds. */
#define LOOK_PERIOD 2e-3
/* A thread is crowded once it has waited for this fraction of the time that it ran, and this much
   more. Beside one busy thread it waits as long as it runs. */
#define TOLERATED_FRACTION 0.25
#define TOLERATED_WAIT 2e-3
/* A team that has shrunk is held at that size. To try a larger one in vain costs a few time slices,
   so each hold is twice as long as the last, unless CALM_LOOKS have passed since its end. */
#define SHORTEST_HOLD 0.02
#define LONGEST_HOLD 1.0
#define CALM_LOOKS 16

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

/* Return whether any member has lacked a core. Earlier waits do not count if the team was another. */
static int is_crowded(int size, int is_same_team) {
    int any_waited = 0;
    if (has_waited() && is_same_team) return 1; /* That spares a region, which may stall. */
#pragma omp parallel num_threads(size) reduction(| : any_waited)
    any_waited = omp_get_thread_num() > 0 && has_waited();
    return has_waited() || (any_waited && is_same_team);
}

/* Return how many of the threads that a region asks for are likely to have a core. */
static int uncrowded_size(int asked) {
    static __thread int limit = INT_MAX, last_limit = INT_MAX, calm_looks = CALM_LOOKS;
    static __thread double next_look, hold, hold_ends;
    const double now = monotonic_seconds();
    if (now >= next_look && !is_simulated()) {
        next_look = INFINITY; /* The look's own region comes here too. */
        const int is_held = now < hold_ends;
        if (limit < asked && !is_held) limit *= 2;
        const int size = asked < limit ? asked : limit;
        const int crowded = size > 1 && is_crowded(size, limit == last_limit);
        last_limit = limit;
        if (crowded) {
            /* The tasks stay as many, so any size from half up takes as long: two tasks' time. */
            limit = (size + 1) / 2;
            hold = calm_looks < CALM_LOOKS ? fmin(2 * hold, LONGEST_HOLD) : SHORTEST_HOLD;
            hold_ends = monotonic_seconds() + hold;
            calm_looks = 0;
        } else if (!is_held && calm_looks < CALM_LOOKS) {
            calm_looks++;
        }
        next_look = monotonic_seconds() + LOOK_PERIOD;
    }
    return asked < limit ? asked : limit;
}

#else
#define uncrowded_size(asked) (asked)
#endif

#endif
