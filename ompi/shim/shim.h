/* What the shim's files share among themselves. A call that is guarded by `WITH_` and a file's path is
 * made in the series for which series.txt lists that file. */
#pragma once

#include "ompi_config.h"

#include "ompi/mca/pml/pml.h"
#include "opal/util/proc.h"

#include "rucx/datatype.h"
#include "rucx/pml.h"

static inline uint64_t rucx_pack_name(opal_process_name_t name) { return (uint64_t)name.jobid << 32 | name.vpid; }

static inline opal_process_name_t rucx_unpack_name(uint64_t name)
{
    return (opal_process_name_t){.jobid = name >> 32, .vpid = (uint32_t)name};
}

/* Whether the known fields of the predefined communicators read back right. */
bool rucx_reads_communicators(void);
void rucx_faults_start(mca_pml_base_module_t *module, const struct rucx_pml_calls *calls);
void rucx_sessions_start(mca_pml_base_module_t *module, bool threads);
/* Whether the last session, or the world, is being finalized. */
bool rucx_sessions_are_over(void);

/* From quirks/. */
void rucx_avoid_han(rucx_comm comm);
void rucx_avoid_unrolled_loops(rucx_convertor *convertor);
void rucx_cure_partitions(void);
void rucx_order_duplicates(void);
void rucx_skip_last_barrier(void);
void rucx_name_server_keep(const char *key, const void *address, size_t len);
/* NULL if the launcher is to be asked instead. */
void *rucx_name_server_find(opal_process_name_t peer, const char *key, size_t *len);
