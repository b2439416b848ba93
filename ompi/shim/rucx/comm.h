/* Communicators. Processes are named as in `struct rucx_process`. */
#pragma once

#include "rucx/handles.h"

#define RUCX_COMM_NAME_BYTES 64

void rucx_comm_prepare(rucx_comm comm);
/* UINT64_MAX stands for an id that does not fit. */
uint64_t rucx_comm_context(rucx_comm comm);
void rucx_comm_name(rucx_comm comm, char name[RUCX_COMM_NAME_BYTES]);
int rucx_comm_rank(rucx_comm comm);
bool rucx_comm_is_inter(rucx_comm comm);
bool rucx_comm_is_permanent(rucx_comm comm);
bool rucx_comm_spans_hosts(rucx_comm comm);
/* The two groups differ only in an intercommunicator. */
int rucx_comm_size(rucx_comm comm, bool is_remote);
uint64_t rucx_comm_member(rucx_comm comm, bool is_remote, int rank);
void rucx_comm_retain(rucx_comm comm);
void rucx_comm_release(rucx_comm comm);
