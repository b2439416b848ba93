/* The PML's entry points, which have Open MPI's signatures, and Open MPI's services to a PML. */
#pragma once

#include "rucx/handles.h"

typedef struct ompi_status_public_t rucx_raw_status;
typedef struct ompi_message_t rucx_raw_message;
/* Stands for the module struct, whose name differs between series. */
typedef struct rucx_module rucx_module;
/* The integer type of Open MPI's enum of send modes. */
typedef unsigned rucx_mode;

struct rucx_component_calls {
    int (*open)(void), (*register_params)(void);
    rucx_module *(*init)(int *priority, bool progress_threads, bool threads);
    int (*finalize)(void);
};

typedef int rucx_start_send(const rucx_byte *, size_t, rucx_datatype, int peer, int tag, rucx_mode, rucx_comm,
                            rucx_request *);
typedef int rucx_start_receive(rucx_byte *, size_t, rucx_datatype, int peer, int tag, rucx_comm, rucx_request *);

struct rucx_pml_calls {
    int (*add_procs)(rucx_proc **, size_t), (*del_procs)(rucx_proc **, size_t);
    int (*enable)(bool), (*progress)(void);
    int (*add_comm)(rucx_comm), (*del_comm)(rucx_comm);
    rucx_start_receive *irecv_init, *irecv;
    int (*recv)(rucx_byte *, size_t, rucx_datatype, int peer, int tag, rucx_comm, rucx_raw_status *);
    rucx_start_send *isend_init, *isend;
    int (*send)(const rucx_byte *, size_t, rucx_datatype, int peer, int tag, rucx_mode, rucx_comm);
    int (*iprobe)(int source, int tag, rucx_comm, int *found, rucx_raw_status *);
    int (*probe)(int source, int tag, rucx_comm, rucx_raw_status *);
    int (*improbe)(int source, int tag, rucx_comm, int *found, rucx_raw_message **, rucx_raw_status *);
    int (*mprobe)(int source, int tag, rucx_comm, rucx_raw_message **, rucx_raw_status *);
    int (*imrecv)(rucx_byte *, size_t, rucx_datatype, rucx_raw_message **, rucx_request *);
    int (*mrecv)(rucx_byte *, size_t, rucx_datatype, rucx_raw_message **, rucx_raw_status *);
    int (*start)(size_t, rucx_request *);
    int (*request_free)(rucx_request *), (*request_cancel)(rucx_request, int);
    int (*revoke_comm)(rucx_comm, bool collectives_only);
    int (*dump)(rucx_comm, int verbose);
};

/** Replacements for Open MPI's waits. Each blocks in its own way, then leaves the rest to a `finish_` function. */
struct rucx_wait_calls {
    int (*wait)(rucx_request *, rucx_raw_status *);
    int (*wait_any)(size_t, rucx_request *, int *index, rucx_raw_status *);
    int (*wait_all)(size_t, rucx_request *, rucx_raw_status *);
    int (*wait_some)(size_t, rucx_request *, int *done, int *indices, rucx_raw_status *);
};

/** Replacements for Open MPI's tests. */
struct rucx_test_calls {
    int (*test)(rucx_request *, int *is_complete, rucx_raw_status *);
    int (*test_any)(size_t, rucx_request *, int *index, int *is_complete, rucx_raw_status *);
    int (*test_all)(size_t, rucx_request *, int *is_complete, rucx_raw_status *);
    int (*test_some)(size_t, rucx_request *, int *done, int *indices, rucx_raw_status *);
};

/** How an operation ended, in MPI's terms. */
struct rucx_outcome {
    size_t bytes;
    int source, tag, error;
    bool cancelled;
};

void rucx_pml_fill(void *component, const struct rucx_component_calls *calls, const int version[3]);
rucx_module *rucx_module_fill(const struct rucx_pml_calls *calls, bool threads);
void rucx_enter_selection(void);
int rucx_check_selected(rucx_proc **procs, size_t count);
/* Whether another PML, such as pml/monitoring, stands between the program and this one. */
bool rucx_is_wrapped(void);
/* The kind of collective that uses `tag`, or NULL. */
const char *rucx_collective_of(int tag);
bool rucx_collectives_bypass_pml(void);

/* Open MPI's own, whose declarations these must match. Rust takes only their addresses. */
extern struct ompi_predefined_request_t ompi_request_null;
extern struct ompi_request_t ompi_request_empty;

void rucx_request_construct(rucx_request request, const struct rucx_pml_calls *calls);
void rucx_request_destruct(rucx_request request);
void rucx_request_complete(rucx_request request, const struct rucx_outcome *outcome);
void rucx_request_retire(rucx_request request);
void rucx_request_copy_status(rucx_request request, rucx_raw_status *statuses, size_t index);
bool rucx_request_bypasses_pml(rucx_request request);
/* Leaves MPI_ERROR alone, as the calls that return one status must. */
/** It takes no `rucx_outcome`, since reading one that has just been written stalls the processor. */
void rucx_status_fill(rucx_raw_status *status, int source, int tag, size_t bytes, bool cancelled);
void rucx_status_set_error(rucx_raw_status *status, int error);

/* With no `tests`, Open MPI's own stay. */
void rucx_waits_install(const struct rucx_wait_calls *calls, const struct rucx_test_calls *tests);
void rucx_waits_restore(void);
int rucx_finish_wait(rucx_request *request, rucx_raw_status *status);
int rucx_finish_wait_any(size_t count, rucx_request *requests, int *index, rucx_raw_status *status);
int rucx_finish_wait_some(size_t count, rucx_request *requests, int *done, int *indices, rucx_raw_status *statuses);
/** One request's share of a wait for all. Returns its error code. */
int rucx_finish_listed(rucx_request *request, rucx_raw_status *statuses, size_t index, bool pending);

rucx_raw_message *rucx_message_new(rucx_comm comm, int source, size_t bytes, uint64_t state);
rucx_raw_message *rucx_message_null(void);
uint64_t rucx_message_take(rucx_raw_message **message, rucx_comm *comm);
rucx_byte *rucx_attached_allocate(size_t len);
void rucx_attached_free(rucx_byte *block);
