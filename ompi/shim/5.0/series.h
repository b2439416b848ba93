/* Where Open MPI 5.0 differs from the other series. */
#ifndef RUCX_SERIES_H
#define RUCX_SERIES_H

#include "opal/mca/pmix/pmix-internal.h"

#define RUCX_PML_VERSION MCA_PML_BASE_VERSION_2_1_0
#define RUCX_COLL_VERSION MCA_COLL_BASE_VERSION_2_4_0
#define RUCX_MODEX_SCOPE PMIX_GLOBAL
#define RUCX_ERR_INTERRUPTED MPI_ERR_PROC_FAILED_PENDING

/* Called once rucx is the chosen PML, and has wrapped the waits. */
void rucx_series_enable(void);
void rucx_cure_partitions(void);
static inline void rucx_series_publish(const char *key, const void *address, size_t len)
{
    (void)key, (void)address, (void)len;
}
int rucx_series_fetch(opal_process_name_t peer, const char *key, int seconds, void **bytes, size_t *len);

#endif
