/* When a team of threads halves, and when it tries to double again. All times are in seconds. */
#ifndef SKLEARN_ASVRG_BACKOFF_H
#define SKLEARN_ASVRG_BACKOFF_H

#include <limits.h>
#include <math.h>

/* A team that has shrunk is held at that size. To try a larger one in vain costs a few time slices,
   so the next hold is twice as long, unless the larger team lasted for CALM_LOOKS. */
#define SHORTEST_HOLD 0.02
#define LONGEST_HOLD 1.0
#define CALM_LOOKS 16

/* A look takes tens of microseconds, and far more on cold caches. So a calm team looks only about
   as often as one stalled region lasts, and not as a fit begins. */
#define LOOK_PERIOD 2e-3
#define CALM_PERIOD 8e-3

/* What a thread knows of its team. */
typedef struct {
    int limit;        /* of the team's size */
    int looks_within; /* how many looks in a row were calm under this limit, counted up to 2 */
    int calm_looks;   /* since the last hold ended, counted up to CALM_LOOKS */
    int has_had_region, has_looked; /* in this fit */
    double hold, hold_ends, next_look;
} Team;

#define NEW_TEAM {.limit = INT_MAX, .looks_within = 2, .calm_looks = CALM_LOOKS}

/* A fit starts afresh. Before it, this thread may have waited for another library's threads. */
static inline void begin_anew(Team *team) { team->has_had_region = team->has_looked = 0; }

/* Take one look at the team, by `is_crowded(size, counts_earlier_waits)`, and set its limit. */
static void adapt(Team *team, int asked, int (*is_crowded)(int, int), double (*now)(void)) {
    const int is_held = now() < team->hold_ends;
    /* The first look under a new limit only starts the members' counts. The second judges them. */
    if (team->limit < asked && !is_held && team->looks_within == 2) {
        team->limit *= 2;
        team->looks_within = 0;
    }
    const int size = asked < team->limit ? asked : team->limit;
    const int counts_earlier_waits = team->looks_within > 0 && team->has_looked;
    if (size > 1) team->has_looked = 1;
    if (size == 1 || !is_crowded(size, counts_earlier_waits)) {
        if (team->looks_within < 2) team->looks_within++;
        if (team->calm_looks < CALM_LOOKS && !is_held) team->calm_looks++;
        return;
    }
    if (team->calm_looks == CALM_LOOKS)
        team->hold = SHORTEST_HOLD;
    else if (!is_held)
        team->hold = fmin(2 * team->hold, LONGEST_HOLD);
    team->hold_ends = now() + team->hold;
    /* The tasks stay as many, so any size from half up takes as long: two tasks' time. */
    team->limit = (size + 1) / 2;
    team->looks_within = team->calm_looks = 0;
}

/* Return the size of a region's team. It takes a look if one is due. */
static int size_now(Team *team, int asked, int (*is_crowded)(int, int), double (*now)(void)) {
    const double start = now();
    if (!team->has_had_region && team->calm_looks == CALM_LOOKS) team->next_look = start + CALM_PERIOD;
    team->has_had_region = 1;
    if (start >= team->next_look) {
        team->next_look = INFINITY; /* The look's own region comes here too. */
        adapt(team, asked, is_crowded, now);
        team->next_look = now() + (team->calm_looks < CALM_LOOKS ? LOOK_PERIOD : CALM_PERIOD);
    }
    return asked < team->limit ? asked : team->limit;
}

#endif
