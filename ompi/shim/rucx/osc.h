/* The osc component, and the mpool component that serves MPI_Alloc_mem. */
#pragma once

#include "rucx/handles.h"

#define RUCX_MODULE_BYTES 256
#define RUCX_WINDOW_NAME_BYTES 64
#define RUCX_HINT_BYTES 64

enum rucx_flavor { RUCX_CREATED, RUCX_ALLOCATED, RUCX_SHARED, RUCX_DYNAMIC };

/** What the call that makes a window has given. The base means something only for a created one. */
struct rucx_window_part {
    enum rucx_flavor flavor;
    rucx_byte *base;
    size_t len;
    ptrdiff_t unit;
};

/** The slots of a module are Open MPI's own. A request that is NULL stands for the plain form. */
struct rucx_osc_calls {
    bool (*is_wanted)(void);
    /** It sets the window's module, and the base if it allocates. */
    int (*create)(rucx_win win, struct rucx_window_part *part, rucx_comm comm);
    void (*finalize)(void);
    int (*free)(rucx_win win, bool is_finalizing);
    int (*shared_query)(rucx_win win, int rank, size_t *len, int *unit, void *base);
    int (*attach)(rucx_win win, rucx_byte *base, size_t len);
    int (*detach)(rucx_win win, const rucx_byte *base);

    int (*put)(const rucx_byte *, int, rucx_datatype, int, ptrdiff_t, int, rucx_datatype, rucx_win);
    int (*get)(rucx_byte *, int, rucx_datatype, int, ptrdiff_t, int, rucx_datatype, rucx_win);
    int (*rput)(const rucx_byte *, int, rucx_datatype, int, ptrdiff_t, int, rucx_datatype, rucx_win, rucx_request *);
    int (*rget)(rucx_byte *, int, rucx_datatype, int, ptrdiff_t, int, rucx_datatype, rucx_win, rucx_request *);
    int (*raccumulate)(const rucx_byte *, int, rucx_datatype, int, ptrdiff_t, int, rucx_datatype, rucx_op, rucx_win,
                       rucx_request *);
    /** With MPI_NO_OP the origin has no elements. */
    int (*rget_accumulate)(const rucx_byte *, int, rucx_datatype, rucx_byte *, int, rucx_datatype, int, ptrdiff_t, int,
                           rucx_datatype, rucx_op, rucx_win, rucx_request *);
    int (*fetch_and_op)(const rucx_byte *, rucx_byte *, rucx_datatype, int, ptrdiff_t, rucx_op, rucx_win);
    int (*compare_and_swap)(const rucx_byte *, const rucx_byte *, rucx_byte *, rucx_datatype, int, ptrdiff_t, rucx_win);

    int (*fence)(int assertions, rucx_win win);
    int (*start)(rucx_processes group, int assertions, rucx_win win);
    int (*complete)(rucx_win win);
    int (*post)(rucx_processes group, int assertions, rucx_win win);
    int (*wait)(rucx_win win);
    int (*test)(rucx_win win, int *flag);
    int (*lock)(int mode, int rank, int assertions, rucx_win win);
    int (*unlock)(int rank, rucx_win win);
    int (*lock_all)(int assertions, rucx_win win);
    int (*unlock_all)(rucx_win win);
    int (*sync)(rucx_win win);
    int (*flush)(int rank, rucx_win win);
    int (*flush_all)(rucx_win win);
    int (*flush_local)(int rank, rucx_win win);
    int (*flush_local_all)(rucx_win win);
    int (*request_free)(rucx_request *request);

    /** NULL leaves the block to Open MPI. */
    rucx_byte *(*alloc_mem)(size_t len, size_t alignment);
    void (*free_mem)(rucx_byte *block);
};

void rucx_osc_fill(void *component, const struct rucx_osc_calls *calls, const int version[3]);
void rucx_mpool_fill(void *component, const int version[3]);
/* Writes the slots to the RUCX_MODULE_BYTES at `module`, and makes that the window's. */
void rucx_window_set_module(rucx_win win, void *module);
void rucx_window_name(rucx_win win, char name[RUCX_WINDOW_NAME_BYTES]);
/* Has MPI_Win_get_info show the key, with whatever value the program has last given. */
void rucx_window_show_hint(rucx_win win, const char *key, const char *fallback);
/* Returns whether it has the key. */
bool rucx_window_hint(rucx_win win, const char *key, char value[RUCX_HINT_BYTES]);
/* Replaces each number by the largest of the members'. */
int rucx_window_agree(rucx_comm comm, int64_t *numbers, int count);
int rucx_window_gather(rucx_comm comm, uint64_t own, uint64_t *all);
int rucx_window_broadcast(rucx_comm comm, rucx_byte *bytes, int len);
void rucx_window_request_construct(rucx_request request, rucx_win win);
int rucx_window_request_cancel(rucx_request request, int is_complete);

int rucx_processes_count(rucx_processes group);
uint64_t rucx_processes_member(rucx_processes group, int rank);
/* The one predefined type that it is made of, or NULL. */
void *rucx_datatype_basis(rucx_datatype datatype);
bool rucx_op_replaces(rucx_op op);
bool rucx_op_does_nothing(rucx_op op);
