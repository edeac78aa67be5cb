/* Runs each OpenMP team as coroutines on one thread, and times every member between two waits.

   It is preloaded in front of GNU's runtime, to which it passes every call until `simulating` is
   set. It serves one calling thread. */
#define _GNU_SOURCE
#undef _FORTIFY_SOURCE /* It forbids a jump to another stack. */
#include <dlfcn.h>
#include <math.h>
#include <setjmp.h>
#include <stdbool.h>
#include <stdlib.h>
#include <time.h>
#include <ucontext.h>

#define MAX_TEAM 64
#define STACK_BYTES (8 << 20)
#define LONG_SECONDS 1e-4 /* In a longer stretch, the system may have taken the core away. */

/* Sums since the library was loaded. `simulator.py` describes them. */
struct {
    double serial, work, longest, waits, teams, starts, bytes, longest_bytes;
} tally;
int simulating;

typedef struct {
    jmp_buf place;
    enum { RUNNING, WAITING_FOR_GROUP, WAITING, FINISHED } state;
    double seconds, bytes, waits; /* since the team's last wait */
} Member;

static Member members[MAX_TEAM], *current;
static int n_made, team_size, group_size, last_team_size = 1, nesting;
static jmp_buf scheduler;
static void (*body)(void *), *argument;
static struct { long next, end, step, chunk; } loop; /* with a dynamic schedule */
static double last_lap, last_lost;

#define PASS_ON(name, ...)                                     \
    {                                                          \
        static __typeof__(name) *real;                         \
        if (!real) real = dlsym(RTLD_NEXT, #name);             \
        return real(__VA_ARGS__);                              \
    }

static double seconds_on(clockid_t clock) {
    struct timespec time;
    clock_gettime(clock, &time);
    return time.tv_sec + 1e-9 * time.tv_nsec;
}

/* Return the seconds that this thread has run since the last call. */
static double lap(void) {
    const double now = seconds_on(CLOCK_MONOTONIC);
    double seconds = now - last_lap;
    last_lap = now;
    if (seconds > LONG_SECONDS) {
        const double lost = now - seconds_on(CLOCK_THREAD_CPUTIME_ID);
        seconds -= lost - last_lost;
        last_lost = lost;
    }
    return seconds > 0 ? seconds : 0;
}

void tally_serial_time(void) { tally.serial += lap(); }

static void step_aside(int state) {
    const double seconds = lap();
    current->seconds += seconds, tally.work += seconds;
    current->state = state;
    if (!_setjmp(current->place)) _longjmp(scheduler, 1);
    lap();
}

static void live(void) {
    for (;;) {
        step_aside(FINISHED);
        body(argument);
    }
}

static void make_member(Member *member) {
    ucontext_t context;
    getcontext(&context);
    context.uc_stack = (stack_t){.ss_sp = malloc(STACK_BYTES), .ss_size = STACK_BYTES};
    makecontext(&context, live, 0);
    current = member;
    if (!_setjmp(scheduler)) setcontext(&context);
}

static void resume(Member *member) {
    current = member;
    if (!_setjmp(scheduler)) _longjmp(member->place, 1);
}

/* Bring some members level with the one that is furthest on. */
static void level(Member *first, Member *end) {
    double seconds = 0, bytes = 0, waits = 0;
    for (Member *each = first; each < end; each++) {
        seconds = fmax(seconds, each->seconds);
        bytes = fmax(bytes, each->bytes);
        waits = fmax(waits, each->waits);
    }
    for (Member *each = first; each < end; each++)
        each->seconds = seconds, each->bytes = bytes, each->waits = waits;
}

/* Run the group of a member that waits for it, through all of its phases. */
static void run_group(Member *member) {
    Member *const first = member - (member - members) % group_size, *const end = first + group_size;
    for (;;) {
        for (Member *each = first; each < end; each++)
            if (each->state == RUNNING) resume(each);
        if (first->state != WAITING_FOR_GROUP) return;
        first->waits += log(group_size) / log(team_size);
        level(first, end);
        for (Member *each = first; each < end; each++) each->state = RUNNING;
    }
}

/* Run the members until all wait. The one that is furthest behind goes next. */
static void run_to_wait(void) {
    Member *const end = members + team_size;
    for (Member *each = members; each < end; each++) *each = (Member){{*each->place}, RUNNING};
    for (;;) {
        Member *next = NULL;
        for (Member *each = members; each < end; each++)
            if (each->state == RUNNING && (!next || each->seconds < next->seconds)) next = each;
        if (!next) break;
        resume(next);
        if (next->state == WAITING_FOR_GROUP) run_group(next);
    }
    level(members, end);
    tally.longest += members->seconds;
    tally.longest_bytes += members->bytes;
    tally.waits += members->waits;
    loop.chunk = 0;
}

void GOMP_parallel(void (*function)(void *), void *data, unsigned size, unsigned flags) {
    if (!simulating || current || size <= 1) {
        static __typeof__(GOMP_parallel) *real;
        if (!real) real = dlsym(RTLD_NEXT, "GOMP_parallel");
        if (!simulating) return real(function, data, size, flags);
        nesting++;
        real(function, data, 1, flags);
        nesting--;
        return;
    }
    tally_serial_time();
    body = function, argument = data, team_size = size < MAX_TEAM ? size : MAX_TEAM;
    while (n_made < team_size) make_member(members + n_made++);
    /* GNU's runtime ends the threads that a team leaves out, and has to start them again. */
    if (team_size > last_team_size) tally.starts += team_size - last_team_size;
    last_team_size = team_size;
    tally.teams++;
    for (run_to_wait(); members->state == WAITING; run_to_wait()) tally.waits++;
    current = NULL;
    lap();
}

static bool in_team(void) { return current && !nesting; }

int omp_get_thread_num(void) {
    if (!in_team()) PASS_ON(omp_get_thread_num)
    return current - members;
}

int omp_get_num_threads(void) {
    if (!in_team()) PASS_ON(omp_get_num_threads)
    return team_size;
}

void GOMP_barrier(void) {
    if (!in_team()) PASS_ON(GOMP_barrier)
    step_aside(WAITING);
}

bool GOMP_loop_nonmonotonic_dynamic_next(long *first, long *last) {
    if (!in_team()) PASS_ON(GOMP_loop_nonmonotonic_dynamic_next, first, last)
    step_aside(RUNNING);
    *first = loop.next;
    loop.next += loop.chunk * loop.step;
    *last = loop.next < loop.end ? loop.next : loop.end;
    return *first < loop.end;
}

bool GOMP_loop_nonmonotonic_dynamic_start(
    long start, long end, long step, long chunk, long *first, long *last
) {
    if (!in_team())
        PASS_ON(GOMP_loop_nonmonotonic_dynamic_start, start, end, step, chunk, first, last)
    if (!loop.chunk) loop.next = start, loop.end = end, loop.step = step, loop.chunk = chunk;
    return GOMP_loop_nonmonotonic_dynamic_next(first, last);
}

void GOMP_loop_end(void) {
    if (!in_team()) PASS_ON(GOMP_loop_end)
    step_aside(WAITING);
}

void GOMP_loop_end_nowait(void) {
    if (!in_team()) PASS_ON(GOMP_loop_end_nowait)
}

/* The kernels' phases wait without OpenMP, in groups of so many tasks. See phases.h. */
void sklearn_asvrg_phase_ended(long bytes_received, long n_tasks) {
    if (!in_team()) return;
    current->bytes += bytes_received, tally.bytes += bytes_received;
    group_size = n_tasks;
    if (n_tasks > 1) step_aside(WAITING_FOR_GROUP);
}
