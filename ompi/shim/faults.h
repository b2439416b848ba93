/* User-level failure mitigation (ULFM). ompi/src/faults.rs describes each function. */
#ifndef RUCX_FAULTS_H
#define RUCX_FAULTS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct ompi_communicator_t;
struct ompi_proc_t;
struct ompi_request_t;

struct rucx_fault_calls {
    int (*add_procs)(struct ompi_proc_t **procs, size_t count);
    void (*report_failure)(uint64_t name);
    struct ompi_communicator_t *(*revoke)(struct ompi_communicator_t *comm, bool collectives_only);
    bool (*is_revoked)(struct ompi_communicator_t *comm);
    bool (*has_failed)(struct ompi_communicator_t *comm, int rank);
    int (*verdict)(struct ompi_communicator_t *comm, int source, int tag);
    bool (*is_interrupted)(struct ompi_request_t *request);
    bool (*is_revocable)(int tag), (*is_collective)(int tag);
};

/* NULL unless the job runs with fault tolerance. */
const struct rucx_fault_calls *rucx_fault_calls(void);

/* Without fault tolerance the host tells no other rank of a revocation, and ends no pending call.
 * It still refuses this rank's later calls, given the marks that this sets. */
int rucx_mark_revoked(struct ompi_communicator_t *comm, bool collectives_only);

#endif
