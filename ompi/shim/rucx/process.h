/* This process, its launcher, and the Open MPI that it has loaded. */
#pragma once

#include "rucx/handles.h"

struct rucx_process {
    /* The job's number in the upper half, and the rank in the lower. */
    uint64_t name;
    const char *host_name;
    int local_peers, local_rank;
    bool has_threads;
};

struct rucx_process rucx_this_process(void);
bool rucx_is_on_this_host(uint64_t name);
bool rucx_has_windows(void);
bool rucx_has_foreign_windows(void);
void rucx_progress(void);
void rucx_progress_register(int (*poll)(void));
void rucx_progress_unregister(int (*poll)(void));

uint32_t rucx_launcher_job_size(void);
bool rucx_launcher_is_oversubscribed(void);
/* What the launcher has told of a process of this job, or NULL: the name of its host, and Open MPI's words for where
 * one on this host is bound. The caller frees them. */
char *rucx_launcher_host_of(uint64_t name);
char *rucx_launcher_locality_of(uint64_t name);
void rucx_launcher_barrier(void);
void rucx_launcher_publish(const char *key);
bool rucx_launcher_is_published(const char *key);
void rucx_launcher_keep(void);
void rucx_launcher_hand_back(void);
void rucx_launcher_refresh(const char *key_of_this_life);
void rucx_abort_job(void);
int rucx_address_publish(const char *key, const rucx_byte *address, size_t len);
/* Waits without end if `seconds` is 0. The caller frees the bytes. */
int rucx_address_fetch(uint64_t name, const char *key, int seconds, rucx_byte **bytes, size_t *len);

/* `*storage` holds the default on entry. Returns the variable's index, or an error code. */
int rucx_param_register(const void *component, const char *name, const char *help, char **storage);
bool rucx_param_exists(const char *name);
/* NULL unless the user has set the variable. */
const char *rucx_param_value(const char *name);
/* One of Open MPI's own variables, which must have that type. NULL or false if there is none. */
const char *rucx_ompi_text(const char *full_name);
bool rucx_ompi_flag(const char *full_name);
/* A copy of one of btl/tcp's string variables, or NULL unless the user or the site has set it. */
char *rucx_btl_tcp_setting(const char *full_name);

/* A performance variable, whose value is `read(index)`. `kind` is 0 for a counter, 1 for an aggregate, 2 for a level and 3 for a
 * timer. Returns Open MPI's index, or an error code. */
int rucx_variable_register(const void *component, const char *name, const char *help, int kind, int index,
                           uint64_t (*read)(int index));

struct rucx_release {
    int compiled_major, compiled_minor;
    char loaded_banner[256];
};

struct rucx_class_size {
    const char *name;
    size_t compiled, loaded;
};

struct rucx_release rucx_releases(void);
/* Past the last class the name is NULL. */
struct rucx_class_size rucx_class_at(size_t index);
/* The struct in which a known value reads back wrong, or NULL. */
const char *rucx_misread_struct(void);
