/* The types that cross between the shim and Rust; ompi/src/ffi.rs mirrors them. They are the
 * same for every Open MPI series, and each series' shim translates to and from them. */
#ifndef RUCX_SHIM_H
#define RUCX_SHIM_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The room that Rust sets aside for each component struct. */
enum { RUCX_COMPONENT_BYTES = 320 };

struct rucx_class_size {
    const char *name;
    size_t compiled, loaded;
};

struct rucx_component_calls {
    void *open, *register_params, *init, *finalize;
};

struct rucx_pml_calls {
    void *add_procs, *del_procs, *enable, *progress, *add_comm, *del_comm;
    void *irecv_init, *irecv, *recv, *isend_init, *isend, *send;
    void *iprobe, *probe, *improbe, *mprobe, *imrecv, *mrecv;
    void *start, *request_free, *request_cancel, *revoke_comm, *dump;
};

/* Each series has its own. */
void rucx_abort_job(void);
void rucx_launcher_keep(void);
void rucx_launcher_hand_back(void);
void rucx_launcher_refresh(const char *key_of_this_life);
uint32_t rucx_launcher_job_size(void);
void rucx_launcher_barrier(void);
void rucx_launcher_publish(const char *key);
bool rucx_launcher_is_published(const char *key);
void rucx_series_start(void *module, const struct rucx_pml_calls *calls, bool threads);
bool rucx_series_reads_communicators(void);
/* Whether the launcher has put more of this job's ranks on this host than it has slots. */
bool rucx_series_is_oversubscribed(void);

/* One of the host's own boolean variables; false if there is none of that name. */
bool rucx_host_flag(const char *full_name);

struct rucx_wait_calls {
    void *wait, *wait_any, *wait_all, *wait_some;
};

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

struct rucx_outcome {
    size_t bytes;
    int32_t source, tag, error;
    bool cancelled;
};

/* Where `count` elements lie if that is one block; `len` is SIZE_MAX otherwise. */
struct rucx_block {
    ptrdiff_t offset;
    size_t len;
};

enum rucx_step_kind { RUCX_STEP_END, RUCX_STEP_BLOCKS, RUCX_STEP_LOOP, RUCX_STEP_END_LOOP };

/* One entry of a datatype's description. */
struct rucx_step {
    ptrdiff_t offset, stride;
    size_t len, count;
    int32_t kind;
};

#endif
