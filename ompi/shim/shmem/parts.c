/* The variables that the files of the OpenSHMEM shim share. */
#include "shmem/parts.h"

#include <limits.h>

const struct rucx_shmem_calls *rucx_shmem;

const struct rucx_element rucx_elements[] = {
    [SHMEM_SHORT] = {RUCX_SIGNED, sizeof(short)},
    [SHMEM_INT] = {RUCX_SIGNED, sizeof(int)},
    [SHMEM_LONG] = {RUCX_SIGNED, sizeof(long)},
    [SHMEM_LLONG] = {RUCX_SIGNED, sizeof(long long)},
    [SHMEM_INT32_T] = {RUCX_SIGNED, 4},
    [SHMEM_INT64_T] = {RUCX_SIGNED, 8},
    [SHMEM_USHORT] = {RUCX_UNSIGNED, sizeof(short)},
    [SHMEM_UINT] = {RUCX_UNSIGNED, sizeof(int)},
    [SHMEM_ULONG] = {RUCX_UNSIGNED, sizeof(long)},
    [SHMEM_ULLONG] = {RUCX_UNSIGNED, sizeof(long long)},
    [SHMEM_FINT] = {RUCX_SIGNED, sizeof(ompi_fortran_integer_t)},
    [SHMEM_FINT4] = {RUCX_SIGNED, 4},
    [SHMEM_FINT8] = {RUCX_SIGNED, 8},
#if WITH_SHMEM_TEAMS
    [SHMEM_CHAR] = {CHAR_MIN < 0 ? RUCX_SIGNED : RUCX_UNSIGNED, 1},
    [SHMEM_SCHAR] = {RUCX_SIGNED, 1},
    [SHMEM_UCHAR] = {RUCX_UNSIGNED, 1},
    [SHMEM_BYTE] = {RUCX_UNSIGNED, 1},
    [SHMEM_INT8_T] = {RUCX_SIGNED, 1},
    [SHMEM_UINT8_T] = {RUCX_UNSIGNED, 1},
    [SHMEM_INT16_T] = {RUCX_SIGNED, 2},
    [SHMEM_UINT16_T] = {RUCX_UNSIGNED, 2},
    [SHMEM_UINT32_T] = {RUCX_UNSIGNED, 4},
    [SHMEM_UINT64_T] = {RUCX_UNSIGNED, 8},
    [SHMEM_PTRDIFF_T] = {RUCX_SIGNED, sizeof(ptrdiff_t)},
    [SHMEM_SIZE_T] = {RUCX_UNSIGNED, sizeof(size_t)},
    [SHMEM_FLOAT] = {RUCX_REAL, sizeof(float)},
    [SHMEM_DOUBLE] = {RUCX_REAL, sizeof(double)},
    [SHMEM_LDOUBLE] = {RUCX_LONG_DOUBLE, sizeof(long double)},
    [SHMEM_COMPLEXF] = {RUCX_COMPLEX, 2 * sizeof(float)},
    [SHMEM_COMPLEXD] = {RUCX_COMPLEX, 2 * sizeof(double)},
#endif
};
