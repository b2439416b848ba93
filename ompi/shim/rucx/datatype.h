/* Datatypes, the convertor, and the memory of accelerators. */
#pragma once

#include "rucx/handles.h"

typedef struct opal_convertor_t rucx_convertor;

/* Where `count` elements lie if that is one block; `len` is SIZE_MAX otherwise. */
struct rucx_block {
    ptrdiff_t offset;
    size_t len;
};

enum rucx_step_kind { RUCX_END, RUCX_BLOCKS, RUCX_LOOP, RUCX_END_LOOP };

/* One entry of a datatype's description. */
struct rucx_step {
    ptrdiff_t offset, stride;
    size_t len, count;
    enum rucx_step_kind kind;
};

struct rucx_block rucx_datatype_block(rucx_datatype datatype, size_t count);
/* The least block that holds all their bytes, of which there are some. */
struct rucx_block rucx_datatype_span(rucx_datatype datatype, size_t count);
ptrdiff_t rucx_datatype_extent(rucx_datatype datatype);
bool rucx_datatype_is_committed(rucx_datatype datatype);
struct rucx_step rucx_datatype_step(rucx_datatype datatype, size_t index);
/* Returns whether a reference was taken: predefined types need none. */
bool rucx_datatype_retain(rucx_datatype datatype);
void rucx_datatype_release(rucx_datatype datatype);
bool rucx_datatype_on_destroy(rucx_datatype datatype, void (*destructor)(void *), void *value);
void rucx_datatype_finalize(void);

rucx_convertor *rucx_convertor_new(rucx_byte *buffer, size_t count, rucx_datatype datatype, bool sends);
void rucx_convertor_free(rucx_convertor *convertor);
/* Packs or unpacks the next bytes, and returns how many. */
size_t rucx_convertor_move(rucx_convertor *convertor, rucx_byte *bytes, size_t len);
void rucx_convertor_rewind(rucx_convertor *convertor);

/* NULL if the process has no accelerator. */
const char *rucx_device_kind(void);
/* Whether the processor cannot reach it, as it can managed memory. Nothing is read there. */
bool rucx_is_on_device(const rucx_byte *address);
