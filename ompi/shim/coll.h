/* The coll component's entry points. */
#pragma once

#include "rucx/handles.h"

/* What a program passed to a send or receive. */
struct rucx_call {
    void *buffer;
    size_t count;
    struct ompi_datatype_t *datatype;
    struct ompi_communicator_t *comm;
    int32_t peer, tag;
};

struct rucx_reduction {
    struct rucx_call result;
    const void *source;
    struct ompi_op_t *op;
};

struct rucx_coll_calls {
    bool (*is_wanted)(void);
    bool (*serves)(struct ompi_communicator_t *);
    bool (*allreduce)(const struct rucx_reduction *, int *code);
};

void rucx_coll_fill(void *component, const struct rucx_coll_calls *calls, const int version[3]);
void rucx_reduction_combine(const struct rucx_reduction *reduction, void *left, void *right);
