/* The module's slots. Each only puts its arguments into one struct. */
#define _GNU_SOURCE
#include "coll/parts.h"

#include <dlfcn.h>
#include <link.h>

#include "rucx/imports.h"

#define LIST(...) __VA_ARGS__
#define SEND(buffer, count, datatype) .send = {(void *)(buffer), count, datatype}
#define RECEIVE(buffer, count, datatype) .receive = {buffer, count, datatype}
#define LISTS(send, receive) .lists = (const struct rucx_lists[2]){{.counts = LIST send}, {.counts = LIST receive}}
#define TYPES(array) (void *const *)(array)

/* The parameters of each kind of slot, and what they become. */
#define BARRIER (), ()
#define BROADCAST (void *buffer, int count, MPI_Datatype type, int root, ), (RECEIVE(buffer, count, type), .root = root)
#define TERMS SEND(from, count, type), RECEIVE(into, count, type), .op = op
#define TO_ALL (const void *from, void *into, int count, MPI_Datatype type, MPI_Op op, ), (TERMS)
#define TO_ROOT (const void *from, void *into, int count, MPI_Datatype type, MPI_Op op, int root, ), (TERMS, .root = root)
#define TO_EACH                                                                      \
    (const void *from, void *into, const int *counts, MPI_Datatype type, MPI_Op op, ), \
        (SEND(from, 0, type), RECEIVE(into, 0, type), .op = op, LISTS((counts), (counts)))
#define SENT const void *from, int sent, MPI_Datatype sent_type
#define TAKEN void *into, int taken, MPI_Datatype taken_type
#define SENT_V const void *from, const int *sent, const int *sent_at, MPI_Datatype sent_type
#define TAKEN_V void *into, const int *taken, const int *taken_at, MPI_Datatype taken_type
#define BLOCKS(sent, taken) SEND(from, sent, sent_type), RECEIVE(into, taken, taken_type)
#define EQUAL (SENT, TAKEN, ), (BLOCKS(sent, taken))
#define ROOTED (SENT, TAKEN, int root, ), (BLOCKS(sent, taken), .root = root)
#define GATHERV (SENT, TAKEN_V, int root, ), (BLOCKS(sent, 0), LISTS((NULL), (taken, taken_at)), .root = root)
#define SCATTERV (SENT_V, TAKEN, int root, ), (BLOCKS(0, taken), LISTS((sent, sent_at), (NULL)), .root = root)
#define ALLGATHERV (SENT, TAKEN_V, ), (BLOCKS(sent, 0), LISTS((NULL), (taken, taken_at)))
#define ALLTOALLV (SENT_V, TAKEN_V, ), (BLOCKS(0, 0), LISTS((sent, sent_at), (taken, taken_at)))
#define W_FORM(place, field)                                                                              \
    (const void *from, const int *sent, const place *sent_at, MPI_Datatype const *sent_types, void *into, \
     const int *taken, const place *taken_at, MPI_Datatype const *taken_types, ),                         \
        (SEND(from, 0, NULL), RECEIVE(into, 0, NULL),                                                     \
         LISTS((sent, .field = sent_at, .datatypes = TYPES(sent_types)),                                  \
               (taken, .field = taken_at, .datatypes = TYPES(taken_types))))

#define ROUTINES(X)                                                      \
    X(barrier, BARRIER, BARRIER)                                         \
    X(bcast, BROADCAST, BROADCAST)                                       \
    X(reduce, REDUCE, TO_ROOT)                                           \
    X(allreduce, ALLREDUCE, TO_ALL)                                      \
    X(scan, SCAN, TO_ALL)                                                \
    X(exscan, EXSCAN, TO_ALL)                                            \
    X(gather, GATHER, ROOTED)                                            \
    X(scatter, SCATTER, ROOTED)                                          \
    X(allgather, ALLGATHER, EQUAL)                                       \
    X(alltoall, ALLTOALL, EQUAL)                                         \
    X(reduce_scatter_block, REDUCE_SCATTER_BLOCK, TO_ALL)                \
    X(reduce_scatter, REDUCE_SCATTER, TO_EACH)                           \
    X(allgatherv, ALLGATHERV, ALLGATHERV)                                \
    X(gatherv, GATHERV, GATHERV)                                         \
    X(scatterv, SCATTERV, SCATTERV)                                      \
    X(alltoallv, ALLTOALLV, ALLTOALLV)                                   \
    X(alltoallw, ALLTOALLW, W_FORM(int, displacements))                  \
    X(neighbor_allgather, NEIGHBOR_ALLGATHER, EQUAL)                     \
    X(neighbor_allgatherv, NEIGHBOR_ALLGATHERV, ALLGATHERV)              \
    X(neighbor_alltoall, NEIGHBOR_ALLTOALL, EQUAL)                       \
    X(neighbor_alltoallv, NEIGHBOR_ALLTOALLV, ALLTOALLV)                 \
    X(neighbor_alltoallw, NEIGHBOR_ALLTOALLW, W_FORM(MPI_Aint, offsets))

/* The code of the routines through which a program reaches the slots that constructors of communicators use too. */
static struct {
    const char *name, *start;
    size_t len;
} bindings[] = {
    [RUCX_BROADCAST] = {.name = "PMPI_Ibcast"},
    [RUCX_REDUCE] = {.name = "PMPI_Ireduce"},
    [RUCX_ALLREDUCE] = {.name = "PMPI_Iallreduce"},
};

/* A constructor makes its calls from Open MPI's progress loop, and so at another point among the program's on each
 * rank. It passes one int, and the two that it gives an allreduce lie side by side. */
static inline enum rucx_caller caller_of(const struct rucx_arguments *call, const char *return_address)
{
    if (call->routine < RUCX_BROADCAST || call->routine > RUCX_ALLREDUCE || call->receive.datatype != MPI_INT ||
        call->receive.count != 1 || bindings[call->routine].len == 0 ||
        (size_t)(return_address - bindings[call->routine].start) <= bindings[call->routine].len)
        return RUCX_PROGRAM;
    const int *from = call->send.buffer, *into = call->receive.buffer;
    if (call->routine != RUCX_ALLREDUCE)
        return RUCX_LIBRARY;
    if (call->op == MPI_MAX && from == into + 1)
        return RUCX_PROPOSAL;
    if (call->op == MPI_MIN && from + 1 == into)
        return RUCX_CONSENT;
    return call->op == MPI_MIN && from == into ? RUCX_ACTIVATION : RUCX_LIBRARY;
}

#define SLOTS_OF(name, which, parameters, fields)                                                                \
    static int name##_now(LIST parameters MPI_Comm comm, mca_coll_base_module_t *module)                         \
    {                                                                                                            \
        return rucx_coll->run(&(struct rucx_arguments){.routine = which, LIST fields}, comm);                    \
    }                                                                                                            \
    static int name##_start(LIST parameters MPI_Comm comm, MPI_Request *request, mca_coll_base_module_t *module) \
    {                                                                                                            \
        struct rucx_arguments call = {.routine = which, LIST fields};                                            \
        return rucx_coll->start(&call, comm, caller_of(&call, __builtin_return_address(0)), request);            \
    }                                                                                                            \
    static int name##_init(LIST parameters MPI_Comm comm, MPI_Info info, MPI_Request *request,                   \
                           mca_coll_base_module_t *module)                                                       \
    {                                                                                                            \
        struct rucx_arguments call = {.routine = which, LIST fields};                                            \
        return rucx_coll->start(&call, comm, RUCX_PROGRAM_FOR_LATER, request);                                   \
    }
#define EXPANDED(macro, ...) macro(__VA_ARGS__)
#define SLOTS(name, routine, form) EXPANDED(SLOTS_OF, name, RUCX_##routine, form)
ROUTINES(SLOTS)

static int reduce_local(const void *from, void *into, int count, MPI_Datatype type, MPI_Op op, mca_coll_base_module_t *module)
{
    return rucx_coll->reduce_local(from, into, count, type, op);
}

#if OPAL_ENABLE_FT_MPI
/* rucx serves only jobs without fault tolerance, where `MPIX_Comm_agree` is an allreduce in place. */
#define AGREEMENT void *flags, int count, MPI_Datatype type, MPI_Op op, ompi_group_t **failed, bool updates, MPI_Comm comm

static int agree_now(AGREEMENT, mca_coll_base_module_t *module)
{
    return allreduce_now(MPI_IN_PLACE, flags, count, type, op, comm, module);
}

static int agree_start(AGREEMENT, MPI_Request *request, mca_coll_base_module_t *module)
{
    struct rucx_arguments call = {
        .routine = RUCX_ALLREDUCE, SEND(MPI_IN_PLACE, count, type), RECEIVE(flags, count, type), .op = op};
    return rucx_coll->start(&call, comm, RUCX_PROGRAM, request);
}
#endif

void rucx_coll_fill_slots(mca_coll_base_module_t *module)
{
#define FILL(name, routine, form)          \
    module->coll_##name = name##_now;      \
    module->coll_i##name = name##_start;   \
    module->coll_##name##_init = name##_init;
    ROUTINES(FILL)
    module->coll_reduce_local = reduce_local;
#if OPAL_ENABLE_FT_MPI
    module->coll_agree = agree_now;
    module->coll_iagree = agree_start;
#endif

    void *library = rucx_loaded_library(RUCX_LIBMPI, 0);
    for (int routine = RUCX_BROADCAST; routine <= RUCX_ALLREDUCE && library != NULL; routine++) {
        Dl_info place;
        void *symbol = NULL;
        bindings[routine].start = dlsym(library, bindings[routine].name);
        if (dladdr1(bindings[routine].start, &place, &symbol, RTLD_DL_SYMENT) && symbol != NULL)
            bindings[routine].len = ((const ElfW(Sym) *)symbol)->st_size;
    }
}

struct rucx_elements rucx_coll_block(const struct rucx_elements *first, const struct rucx_lists *lists, size_t index)
{
    struct rucx_elements block = *first;
    bool is_listed = lists != NULL && lists->counts != NULL;
    ptrdiff_t offset = is_listed ? 0 : index * first->count;
    if (is_listed) {
        block.count = lists->counts[index];
        offset = lists->displacements ? lists->displacements[index] : lists->offsets ? lists->offsets[index] : 0;
    }
    /* The type of an empty block may be anything. */
    if (block.count == 0)
        block.datatype = MPI_BYTE;
    else if (is_listed && lists->datatypes != NULL)
        block.datatype = lists->datatypes[index];
    else
        offset *= rucx_datatype_extent(block.datatype);
    block.buffer = (void *)((uintptr_t)block.buffer + offset);
    return block;
}
