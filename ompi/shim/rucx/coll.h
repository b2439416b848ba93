/* The coll component. */
#pragma once

#include "rucx/handles.h"

/* In place of MPI's code: the call is left to Open MPI. All members must answer alike. */
#define RUCX_DECLINED (-2147483647 - 1)

/* A routine gets the tag that Open MPI's own components use for it. */
struct rucx_coll_calls {
    int priority;
    bool (*is_wanted)(void);
    bool (*serves)(rucx_comm comm);
    /* In a call in place, the source is the target. */
    int (*allreduce)(const rucx_byte *source, rucx_byte *target, size_t count, rucx_datatype datatype, rucx_op op,
                     rucx_comm comm, int tag);
};

void rucx_coll_fill(void *component, const struct rucx_coll_calls *calls, const int version[3]);
bool rucx_op_is_predefined(rucx_op op);
void rucx_op_reduce(rucx_op op, const rucx_byte *from, rucx_byte *into, size_t count, rucx_datatype datatype);
/* These two go through Open MPI's tables, as the program's own calls do. */
int rucx_wrapper_isend(const rucx_byte *bytes, size_t len, int peer, int tag, rucx_comm comm, rucx_request *request);
int rucx_wrapper_wait(rucx_request *request);
