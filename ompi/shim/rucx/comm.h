/* Communicators. Processes are named as in `struct rucx_process`. */
#pragma once

#include "rucx/handles.h"

#define RUCX_COMM_NAME_BYTES 64

/* What all members know a communicator by. It may be used again once the communicator is freed. */
struct rucx_comm_id {
    /* Otherwise the members share only the two halves of a 128-bit id. */
    bool has_index;
    /* The epoch counts the uses of the index where the job tolerates faults, and is 0 elsewhere. */
    uint32_t index, epoch;
    uint64_t base, sub;
};

void *rucx_comm_self(void);
void rucx_comm_prepare(rucx_comm comm);
struct rucx_comm_id rucx_comm_identify(rucx_comm comm);
/* From now on each communicator that MPI_Comm_split_type makes gets a generation from the function, which
 * every member of the parent calls. In add_comm the second tells whether this is such a one, and which. */
void rucx_watch_splits(uint32_t (*next_generation)(rucx_comm parent));
bool rucx_split_generation(rucx_comm comm, uint32_t *generation);
void rucx_comm_name(rucx_comm comm, char name[RUCX_COMM_NAME_BYTES]);
int rucx_comm_rank(rucx_comm comm);
bool rucx_comm_is_inter(rucx_comm comm);
bool rucx_comm_is_permanent(rucx_comm comm);
/* The two groups differ only in an intercommunicator. */
int rucx_comm_size(rucx_comm comm, bool is_remote);
uint64_t rucx_comm_member(rucx_comm comm, bool is_remote, int rank);
void rucx_comm_retain(rucx_comm comm);
void rucx_comm_release(rucx_comm comm);
