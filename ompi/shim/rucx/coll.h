/* The coll component. */
#pragma once

#include "rucx/handles.h"

enum rucx_routine {
    RUCX_BARRIER,
    RUCX_BROADCAST,
    RUCX_REDUCE,
    RUCX_ALLREDUCE,
    RUCX_SCAN,
    RUCX_EXSCAN,
    RUCX_GATHER,
    RUCX_SCATTER,
    RUCX_ALLGATHER,
    RUCX_ALLTOALL,
    RUCX_REDUCE_SCATTER_BLOCK,
    RUCX_REDUCE_SCATTER,
    RUCX_ALLGATHERV,
    RUCX_GATHERV,
    RUCX_SCATTERV,
    RUCX_ALLTOALLV,
    RUCX_ALLTOALLW,
    RUCX_NEIGHBOR_ALLGATHER,
    RUCX_NEIGHBOR_ALLGATHERV,
    RUCX_NEIGHBOR_ALLTOALL,
    RUCX_NEIGHBOR_ALLTOALLV,
    RUCX_NEIGHBOR_ALLTOALLW,
};

/** Some elements of a datatype. */
struct rucx_elements {
    rucx_byte *buffer;
    size_t count;
    void *datatype;
};

/** The arrays of a v or w form, of which each may be NULL. */
struct rucx_lists {
    const int *counts;
    /** In extents, or with `datatypes` in bytes. */
    const int *displacements;
    const ptrdiff_t *offsets;
    void *const *datatypes;
};

/** A call's arguments as the program gave them, so that some may mean nothing. */
struct rucx_arguments {
    enum rucx_routine routine;
    int root;
    void *op;
    /** The first block of each side. */
    struct rucx_elements send, receive;
    /** NULL, or those of the two sides. */
    const struct rucx_lists *lists;
};

/** Who has started a collective that does not block. */
enum rucx_caller {
    RUCX_PROGRAM,
    /** The program, and the request is persistent. */
    RUCX_PROGRAM_FOR_LATER,
    /** A constructor of communicators. It agrees on a context id by the largest proposal and then by whether all
     * can take that, perhaps many times, and at last makes sure that all have set up the new communicator. */
    RUCX_PROPOSAL,
    RUCX_CONSENT,
    RUCX_ACTIVATION,
    /** Open MPI, for anything else. */
    RUCX_LIBRARY,
};

struct rucx_coll_calls {
    bool (*is_wanted)(void);
    /** Negative for a communicator that is left to Open MPI. */
    int (*priority)(rucx_comm comm);
    int (*run)(const struct rucx_arguments *arguments, rucx_comm comm);
    int (*start)(const struct rucx_arguments *arguments, rucx_comm comm, enum rucx_caller caller, rucx_request *request);
    int (*reduce_local)(const rucx_byte *from, rucx_byte *into, size_t count, rucx_datatype datatype, rucx_op op);
    int (*restart)(size_t count, rucx_request *requests);
    int (*request_free)(rucx_request *request);
};

static const size_t RUCX_IN_PLACE = 1;

void rucx_coll_fill(void *component, const struct rucx_coll_calls *calls, const int version[3]);
/* Gives the next of the variables of coll components that somebody has set, from `*index` on, or NULL. The value is
 * that of a number or a switch, and otherwise 1. */
const char *rucx_coll_next_setting(int *index, long *value);
/* The block with that index, of a side that begins with `first`. `lists` may be NULL. */
struct rucx_elements rucx_coll_block(const struct rucx_elements *first, const struct rucx_lists *lists, size_t index);
/* The ranks that a process of a topology receives from or sends to, in the order of its blocks. A negative one stands for none.
 * It returns how many there are, and writes them if that is at most `room`. */
size_t rucx_coll_neighbors(rucx_comm comm, bool are_sources, int *ranks, size_t room);
bool rucx_coll_is_cartesian(rucx_comm comm);

bool rucx_coll_request_fits(size_t bytes);
void rucx_coll_request_construct(rucx_request request, rucx_comm comm, bool is_persistent);
void rucx_coll_request_destruct(rucx_request request);
int rucx_coll_request_cancel(rucx_request request, int is_complete);
