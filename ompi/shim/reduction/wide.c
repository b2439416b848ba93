/* The arithmetic of reductions on the types that Rust lacks. It follows the rules of the engine's kernels. */
#include <string.h>

#include "rucx/reduction.h"

#ifdef __SIZEOF_FLOAT128__
typedef __float128 quad;
#else
typedef long double quad;
#endif

/* The result starts as a copy of the left operand, so that its padding is the same on every rank. */
#define KERNEL(name, type, statement)                                                               \
    static void name(const rucx_byte *left, const rucx_byte *right, rucx_byte *into, size_t len)    \
    {                                                                                               \
        for (size_t at = 0; at + sizeof(type) <= len; at += sizeof(type)) {                         \
            type a, b;                                                                              \
            volatile type result;                                                                   \
            memcpy(&a, (const char *)left + at, sizeof a);                                          \
            memcpy(&b, (const char *)right + at, sizeof b);                                         \
            memcpy((void *)&result, (const char *)left + at, sizeof a);                             \
            statement;                                                                              \
            memcpy((char *)into + at, (const void *)&result, sizeof a);                             \
        }                                                                                           \
    }

#define KERNELS(name, real)                                                                         \
    typedef struct { real re, im; } name##_complex;                                                 \
    KERNEL(name##_max, real, result = b > a || a != a ? b : a)                                      \
    KERNEL(name##_min, real, result = b < a || a != a ? b : a)                                      \
    KERNEL(name##_sum, real, result = a + b)                                                        \
    KERNEL(name##_product, real, result = a * b)                                                    \
    KERNEL(name##_complex_product, name##_complex,                                                  \
           (result.re = a.re * b.re - a.im * b.im, result.im = a.re * b.im + a.im * b.re))

KERNELS(long_double, long double)
KERNELS(quad, quad)

typedef struct __attribute__((packed)) {
    long double value;
    int index;
} indexed;

#define BETTER(beats)                                  \
    if (b.value beats a.value || a.value != a.value)   \
        result.value = b.value, result.index = b.index; \
    else if (a.value == b.value && b.index < a.index)  \
        result.index = b.index

KERNEL(indexed_max, indexed, BETTER(>))
KERNEL(indexed_min, indexed, BETTER(<))

bool rucx_wide_kernel(enum rucx_operation operation, enum rucx_kind kind, rucx_kernel *kernel)
{
#define REALS(name) {[RUCX_MAX] = name##_max, [RUCX_MIN] = name##_min, [RUCX_SUM] = name##_sum, [RUCX_PRODUCT] = name##_product}
#define COMPLEXES(name) {[RUCX_SUM] = name##_sum, [RUCX_PRODUCT] = name##_complex_product}
    static const rucx_kernel ALL[][RUCX_MIN_WITH_INDEX + 1] = {
        [RUCX_LONG_DOUBLE] = REALS(long_double),
        [RUCX_LONG_DOUBLE_COMPLEX] = COMPLEXES(long_double),
        [RUCX_LONG_DOUBLE_AND_INT] = {[RUCX_MAX_WITH_INDEX] = indexed_max, [RUCX_MIN_WITH_INDEX] = indexed_min},
        [RUCX_QUAD] = REALS(quad),
        [RUCX_QUAD_COMPLEX] = COMPLEXES(quad),
    };
    *kernel = ALL[kind][operation];
    return *kernel != NULL;
}
