/* Open MPI's shmem.h, and the routines of OpenSHMEM that it lacks. `rucx env --link` prints the flags
 * that find this header and those routines. */
#ifndef RUCX_SHMEM_H
#define RUCX_SHMEM_H

/* Or -pedantic would object to the next line. */
#pragma GCC system_header
#include_next <shmem.h>

#ifdef __cplusplus
extern "C" {
#endif

uint64_t shmem_signal_wait_until(uint64_t *sig_addr, int cmp, uint64_t cmp_value);
#ifdef SHMEM_TEAM_WORLD
void *shmem_team_ptr(shmem_team_t team, const void *dest, int pe);
#endif

#ifdef __cplusplus
}
#endif

#endif
