/* What the files of the OpenSHMEM shim share. */
#ifndef RUCX_SHMEM_PARTS_H
#define RUCX_SHMEM_PARTS_H

#define _GNU_SOURCE
#include "oshmem_config.h"

#include <dlfcn.h>

#include "oshmem/mca/atomic/atomic.h"
#include "oshmem/mca/memheap/base/base.h"
#include "oshmem/mca/scoll/base/base.h"
#include "oshmem/mca/spml/base/base.h"
#include "oshmem/mca/sshmem/sshmem.h"
#include "oshmem/runtime/runtime.h"

#include "shmem_shim.h"

/* A variable of liboshmem, which a plain MPI program does not load. */
#define HOST(name) (*(__typeof__(&name))dlsym(RTLD_DEFAULT, #name))

/* Above every stock component's, and the most that the host accepts. */
enum { RUCX_SHMEM_PRIORITY = 100 };

/* Null unless rucx is the SPML, which is how its companions know to step aside. */
extern const struct rucx_shmem_calls *rucx_shmem __attribute__((visibility("hidden")));

/* For slots that have nothing to do. */
static inline int succeed(void) { return OSHMEM_SUCCESS; }
static inline void ignore(void) {}

mca_spml_base_module_t *rucx_spml_module(void);
mca_atomic_base_module_t *rucx_atomic_query(int *priority);
mca_scoll_base_module_t *rucx_scoll_query(oshmem_group_t *group, int *priority);
int rucx_sshmem_query(mca_base_module_t **found, int *priority, const char *hint);
void rucx_segments_fill(mca_spml_base_module_t *module);
void rucx_segments_answer_for_host(void);
/* Called once the host has filled in its allocator's slots. */
void rucx_correct_allocator(void);
/* Called when this library is loaded, in any job. */
void rucx_prepare_for_shmem(void);
/* Called while MPI starts, in a job that asks for this SPML. */
void rucx_note_mpi_start(void);
/* These two are called when the SPML starts. */
void rucx_exclude_rivals(void);
void rucx_share_mpi(void);
void rucx_shmem_disown(void);

/* Each series has its own of the rest. */

/* By the host's datatype code. */
extern const struct rucx_element rucx_elements[] __attribute__((visibility("hidden")));
/* The type of the word in a wait or test that the host's code at `caller` has asked for. */
struct rucx_element rucx_series_compared(int datatype, int comparison, const void *caller);
/* These fill the slots that not every series has. */
void rucx_series_fill_spml(mca_spml_base_module_t *module);
void rucx_series_fill_atomic(mca_atomic_base_module_t *module);
/* Called once rucx is the sshmem component, before the host sets up its heap. */
int rucx_series_expect_heap(void);
/* Called when the host asks for a heap of `len` bytes. Returns the length to give it. */
size_t rucx_series_begin_heap(size_t len);
/* The entries that the table can hold without moving. */
int rucx_series_segment_room(const mca_memheap_map_t *map);

#endif
