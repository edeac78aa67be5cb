"""What the OpenMP runtime and the processor offer, and how many threads a team gets of that."""

from array import array

from cython.parallel cimport parallel

from . cimport INSTRUCTION_SET
from .machine cimport flush_denormals, restore_denormals


cdef extern from "processor.h":
    const char* SET_NAMES[]
    int widest_set()

cdef extern from "pythread.h" nogil:
    unsigned long PyThread_get_thread_native_id()

cdef extern from "crowding.h" nogil:
    void forget_waits()
    int uncrowded_size(int asked)

cdef extern from "prelude.h":
    ctypedef int (*TeamRule)(int asked) noexcept nogil
    TeamRule* team_rule

cdef int limit = MAX_THREADS
cdef volatile int share = MAX_THREADS
cdef bint released = False


cdef int granted_size(int asked) noexcept nogil:
    return uncrowded_size(min(asked, share))


team_rule[0] = granted_size


def begin_fit():
    """Judge whether the calling thread's team is crowded only by what happens from now on."""
    forget_waits()


def share_cores(int n_threads):
    """Give each team at most so many threads, as other fits run too. With 0, give it all."""
    global share
    share = n_threads or MAX_THREADS


def version():
    """Return the year and month of the OpenMP standard that was compiled in, or 0 for none."""
    return OPENMP_VERSION


def max_threads():
    """Return the size of a team when the user asks for no other."""
    return omp_get_max_threads()


def thread_limit():
    """Return the size that no team may exceed."""
    return min(omp_get_thread_limit(), limit)


def team_members(int n_threads):
    """Return the system's numbers of the threads that a kernel would get now."""
    cdef unsigned long[::1] members = array("L", [0]) * n_threads
    with nogil, parallel(num_threads=n_threads):
        members[omp_get_thread_num()] = PyThread_get_thread_native_id()
    return set(members) - {0}


def release_threads():
    """End the calling thread's idle team, if the runtime can. The next kernel starts a new one."""
    global released
    released = can_release_threads()
    if released:
        release_idle_threads()


def adapt_to_fork():
    """In a forked child, keep to one thread if the runtime still counts on the parent's."""
    global limit
    if not released:
        limit = 1


def vector_instructions():
    """Return the name of the instruction set that the kernels use."""
    return INSTRUCTION_SET.decode()


def instruction_sets():
    """Return the names of those that this processor has, the widest last."""
    return [SET_NAMES[i].decode() for i in range(widest_set() + 1)]


def flushed_product(double a, double b):
    """Return a * b as the networks' kernels would compute it."""
    cdef volatile double left = a, product
    cdef unsigned mode = flush_denormals()
    product = left * b
    restore_denormals(mode)
    return product
