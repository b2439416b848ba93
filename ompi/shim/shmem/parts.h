/* What the files of the OpenSHMEM shim share. */
#pragma once

#define _GNU_SOURCE
#include "oshmem_config.h"

#include <dlfcn.h>

#include "oshmem/mca/atomic/atomic.h"
#include "oshmem/mca/memheap/base/base.h"
#include "oshmem/mca/scoll/base/base.h"
#include "oshmem/mca/spml/base/base.h"
#include "oshmem/mca/sshmem/sshmem.h"
#include "oshmem/runtime/runtime.h"

#include "rucx/imports.h"
#include "rucx/shmem.h"

/* A variable of liboshmem, which a plain MPI program does not load. */
#define OSHMEM(name) (*(__typeof__(&name))dlsym(RTLD_DEFAULT, #name))

/* Above every stock component's, and the most that Open MPI accepts. */
enum { RUCX_SHMEM_PRIORITY = 100 };

/* Null unless rucx is the SPML, which is how its companions know to step aside. */
extern const struct rucx_shmem_calls *rucx_shmem __attribute__((visibility("hidden")));
/* By Open MPI's datatype code. */
extern const struct rucx_element rucx_elements[] __attribute__((visibility("hidden")));

/* For slots that have nothing to do. They are cast, so that a release may change those slots' arguments. */
static inline int succeed(void) { return OSHMEM_SUCCESS; }
static inline void ignore(void) {}

mca_spml_base_module_t *rucx_spml_module(void);
mca_atomic_base_module_t *rucx_atomic_query(int *priority);
mca_scoll_base_module_t *rucx_scoll_query(oshmem_group_t *group, int *priority);
int rucx_sshmem_query(mca_base_module_t **found, int *priority, const char *hint);
void rucx_segments_fill(mca_spml_base_module_t *module);
void rucx_segments_answer_first(void);
void rucx_teams_fill(mca_spml_base_module_t *module);
void rucx_watches_fill(mca_spml_base_module_t *module);
void rucx_nonblocking_atomics_fill(mca_atomic_base_module_t *module);

/* The rest is from quirks/. Called once Open MPI has filled in its allocator's slots. */
void rucx_correct_allocator(void);
/* Called when this library is loaded, in any job. */
void rucx_prepare_for_shmem(void);
/* Called while MPI starts, in a job that asks for this SPML. */
void rucx_note_mpi_start(void);
/* These three are called when the SPML starts. */
void rucx_exclude_rivals(void);
void rucx_share_mpi(void);
void rucx_note_unsigned_routines(void);
/* Whether Open MPI's code at `caller` waits on an unsigned word, whatever `datatype` says. */
bool rucx_compares_unsigned(int datatype, const void *caller);
/* Called once rucx is the sshmem component, before Open MPI sets up its heap. */
void rucx_shrink_reservation(void);
/* These two are called when Open MPI asks for a heap of `len` bytes. The first returns the length to give it. */
size_t rucx_undo_reservation(size_t len);
void rucx_uncount_heap(void);
