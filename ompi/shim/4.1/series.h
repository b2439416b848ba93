/* Where Open MPI 4.1 differs from the other series. */
#ifndef RUCX_SERIES_H
#define RUCX_SERIES_H

#include "opal/mca/pmix/pmix.h"

#define RUCX_PML_VERSION MCA_PML_BASE_VERSION_2_0_0
#define RUCX_COLL_VERSION MCA_COLL_BASE_VERSION_2_0_0
#define RUCX_MODEX_SCOPE OPAL_PMIX_GLOBAL
/* No failure interrupts a wait. */
#define RUCX_ERR_INTERRUPTED MPI_ERR_PENDING

static inline void rucx_series_enable(void) {}
/* Keeps an address, beside the launcher's exchange, wherever else this series needs it. */
void rucx_series_publish(const char *key, const void *address, size_t len);
int rucx_series_fetch(opal_process_name_t peer, const char *key, int seconds, void **bytes, size_t *len);

#endif
