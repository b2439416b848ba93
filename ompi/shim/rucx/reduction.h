/* The operations and the types of reductions, for MPI and OpenSHMEM alike. */
#pragma once

#include "rucx/handles.h"

/** The kinds with "and" or "pair" are a value and its index, with no gap between them. */
enum __attribute__((packed)) rucx_kind {
    RUCX_SIGNED,
    RUCX_UNSIGNED,
    RUCX_REAL,
    RUCX_COMPLEX,
    RUCX_SIGNED_AND_INT,
    RUCX_REAL_AND_INT,
    RUCX_SIGNED_PAIR,
    RUCX_REAL_PAIR,
    /** Fortran's, where the compiler's true is not 1. */
    RUCX_LOGICAL,
    RUCX_LONG_DOUBLE,
    RUCX_LONG_DOUBLE_COMPLEX,
    RUCX_LONG_DOUBLE_AND_INT,
    /** IEEE's binary128, which is Fortran's REAL*16. */
    RUCX_QUAD,
    RUCX_QUAD_COMPLEX,
};

/** One of the standards' types. Its width is in bytes. */
struct rucx_element {
    enum rucx_kind kind;
    uint8_t width;
};

/** What a reduction does. */
enum rucx_operation {
    RUCX_AND,
    RUCX_OR,
    RUCX_XOR,
    RUCX_MAX,
    RUCX_MIN,
    RUCX_SUM,
    RUCX_PRODUCT,
    RUCX_LOGICAL_AND,
    RUCX_LOGICAL_OR,
    RUCX_LOGICAL_XOR,
    RUCX_MAX_WITH_INDEX,
    RUCX_MIN_WITH_INDEX,
};

/** On packed arrays that need no alignment. `into` is one of the others, or lies apart from both. */
typedef void (*rucx_kernel)(const rucx_byte *left, const rucx_byte *right, rucx_byte *into, size_t len);

/* Each of the three returns whether it has an answer. The first is for the kinds that Rust has no type for. */
bool rucx_wide_kernel(enum rucx_operation operation, enum rucx_kind kind, rucx_kernel *kernel);
bool rucx_op_operation(rucx_op op, enum rucx_operation *operation);
bool rucx_datatype_element(rucx_datatype datatype, struct rucx_element *element);

bool rucx_op_commutes(rucx_op op);
void rucx_op_retain(rucx_op op);
void rucx_op_release(rucx_op op);
void rucx_op_reduce(rucx_op op, const rucx_byte *from, rucx_byte *into, size_t count, rucx_datatype datatype);
