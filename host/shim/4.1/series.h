/* Where Open MPI 4.1 differs from the other series. */
#ifndef RUCX_SERIES_H
#define RUCX_SERIES_H

#include "opal/mca/pmix/pmix.h"

#define RUCX_PML_VERSION MCA_PML_BASE_VERSION_2_0_0
#define RUCX_MODEX_SCOPE OPAL_PMIX_GLOBAL

#endif
