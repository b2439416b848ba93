/* The headers of this folder are all that crosses between the shim and Rust, and the same for every
 * series. bindgen reads them: `rucx_a_b` becomes the type `AB`, and `RUCX_X` the constant `X`. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Rust has types of its own for these seven, in src/sys/handles.rs. No handle is ever NULL, and none may
 * be a struct's field, where it would lack its lifetime. */
typedef struct ompi_communicator_t *rucx_comm;
typedef struct ompi_datatype_t *rucx_datatype;
typedef struct ompi_op_t *rucx_op;
typedef struct ompi_request_t *rucx_request;
typedef struct ompi_win_t *rucx_win;
typedef struct ompi_group_t *rucx_processes;
typedef void rucx_byte;

typedef struct ompi_proc_t rucx_proc;

/* The room that Rust sets aside for each component struct. */
#define RUCX_COMPONENT_BYTES 320
