/* Phases of a few microseconds each, whose tasks must all publish before the next one begins.

   A barrier would wait for every thread, and so for the scheduler whenever cores are short. Here a
   thread takes its own task, and then any that nobody has begun. So one thread can do them all,
   and a result depends on the number of tasks alone. */
#ifndef SKLEARN_ASVRG_PHASES_H
#define SKLEARN_ASVRG_PHASES_H

#include <stdint.h>

#ifdef _WIN32
__declspec(dllimport) int __stdcall SwitchToThread(void);
#define give_way() SwitchToThread()
#else
#include <sched.h>
#define give_way() sched_yield()
#endif

#ifdef __GNUC__
#define load_acquire(at) __atomic_load_n(at, __ATOMIC_ACQUIRE)
#define store_release(at, value) __atomic_store_n(at, value, __ATOMIC_RELEASE)
#define increment_if(at, value) __sync_bool_compare_and_swap(at, value, value + 1)
#else
#include <intrin.h>
#define load_acquire(at) _InterlockedOr64(at, 0)
#define store_release(at, value) _InterlockedExchange64(at, value)
#define increment_if(at, value) (_InterlockedCompareExchange64(at, value + 1, value) == value)
#endif

/* A spin that pauses leaves the core to its other hyperthread, and ends without a pipeline flush. */
#if defined(__x86_64__) || defined(_M_X64)
#include <emmintrin.h>
#define pause_spin() _mm_pause()
#elif defined(__aarch64__) && defined(__GNUC__)
#define pause_spin() __asm__ volatile("isb" ::: "memory") /* Most cores ignore `yield`. */
#else
#define pause_spin() ((void)0)
#endif

/* Only the simulator in benchmarks/scaling defines this function. It cannot see these waits. */
#ifdef __ELF__
extern void sklearn_asvrg_phase_ended(long bytes_received, long n_tasks) __attribute__((weak));
#define is_simulated() (sklearn_asvrg_phase_ended != 0)
#define report_phase(bytes, n_tasks) sklearn_asvrg_phase_ended(bytes, n_tasks)
#else
#define is_simulated() 0
#define report_phase(bytes, n_tasks) ((void)0)
#endif

/* How many phases of a task have begun, ended, and published what the others need. They watch the
   last on a cache line of its own. */
typedef struct {
    int64_t begun, ended, gap[14], published, padding[15];
} Task;

/* A task that is not begun after so many looks has lost its thread. After many more, a task that
   has not published may need this thread's core. A look and its pause take 5 to 50 ns. */
#define LOOKS_TO_STEAL 128
#define LOOKS_TO_YIELD 2048

static inline int begin_task(Task *task, int64_t phase) {
    return load_acquire(&task->ended) == phase && increment_if(&task->begun, phase);
}

/* Between these two, a task may touch only what is its own. */
static inline void publish(Task *task, int64_t phase) {
    store_release(&task->published, phase + 1);
}
static inline void end_task(Task *task, int64_t phase) { store_release(&task->ended, phase + 1); }

/* Return a task of this phase for the caller to do, or -1 once all have published. `patience`
   starts at 0, and is the caller's own. */
static inline int64_t next_task(
    Task *tasks, int64_t n_tasks, int64_t phase, int64_t own, int64_t *patience
) {
    if (begin_task(tasks + own, phase)) return own;
    for (int64_t task = 0; task < n_tasks; task++)
        for (int64_t looks = 0; load_acquire(&tasks[task].published) <= phase; looks++) {
            if (looks >= *patience && looks % LOOKS_TO_STEAL == 0) {
                const int stolen = begin_task(tasks + task, phase);
                *patience = stolen ? 0 : LOOKS_TO_STEAL; /* Where one is missing, the next may be. */
                if (stolen) return task;
            }
            if (looks > LOOKS_TO_YIELD) give_way();
            pause_spin();
        }
    return -1;
}

#endif
