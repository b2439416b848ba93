/* User-level failure mitigation (ULFM). src/faults.rs describes each function. */
#pragma once

#include "rucx/handles.h"

/* MPI's codes, in the series that have them. */
#define RUCX_ERR_PROC_FAILED 75
#define RUCX_ERR_PROC_FAILED_PENDING 76
#define RUCX_ERR_REVOKED 77

struct rucx_fault_calls {
    int (*add_procs)(rucx_proc **procs, size_t count);
    void (*report_failure)(uint64_t name);
    /* Stores nothing and returns false unless it is an intercommunicator. */
    bool (*revoke)(rucx_comm comm, bool collectives_only, rucx_comm *local);
    bool (*is_revoked)(rucx_comm comm);
    bool (*has_failed)(rucx_comm comm, int rank);
    int (*verdict)(rucx_comm comm, int source, int tag);
    bool (*is_interrupted)(rucx_request request);
    bool (*is_revocable)(int tag), (*is_collective)(int tag);
};

/* NULL unless the job runs with fault tolerance. */
const struct rucx_fault_calls *rucx_faults(void);
