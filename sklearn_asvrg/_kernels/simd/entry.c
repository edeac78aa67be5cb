/* Every kernel module's entry point. It starts the copy that suits the processor.

   The build defines ENTRY, and an INIT_ name for each instruction set that the module has. */
#include <Python.h>

#include "processor.h"

#ifndef INIT_AVX2
#define INIT_AVX2 INIT_BASELINE
#endif
#ifndef INIT_AVX512
#define INIT_AVX512 INIT_AVX2
#endif
PyMODINIT_FUNC INIT_BASELINE(void);
PyMODINIT_FUNC INIT_AVX2(void);
PyMODINIT_FUNC INIT_AVX512(void);

int (**team_rule)(int);

/* The buffer is never released, and so keeps the pointer alive. */
static int find_team_rule(void) {
    Py_buffer buffer;
    PyObject *simd = PyImport_ImportModule("sklearn_asvrg._kernels.simd");
    PyObject *rule = simd ? PyObject_GetAttrString(simd, "team_rule") : NULL;
    if (rule && PyObject_GetBuffer(rule, &buffer, PyBUF_SIMPLE) == 0) team_rule = buffer.buf;
    Py_XDECREF(rule);
    Py_XDECREF(simd);
    return team_rule != NULL;
}

PyMODINIT_FUNC ENTRY(void) {
    const char *forced = getenv("SKLEARN_ASVRG_SIMD");
    const int widest = widest_set();
    int set = widest;
    while (forced && *forced && set >= 0 && PyOS_stricmp(forced, SET_NAMES[set])) set--;
    if (set < 0)
        return PyErr_Format(
            PyExc_ImportError, "SKLEARN_ASVRG_SIMD is '%s', but this processor has only: baseline%s%s.",
            forced, widest >= AVX2 ? ", avx2" : "", widest >= AVX512 ? ", avx512" : "");
    if (!find_team_rule()) return NULL;
    return set == AVX512 ? INIT_AVX512() : set == AVX2 ? INIT_AVX2() : INIT_BASELINE();
}
