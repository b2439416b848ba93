/* The arithmetic of reductions on `long double`, a type that Rust lacks. */
#include <string.h>

#include "rucx/shmem.h"

void rucx_combine_long_doubles(enum rucx_operation operation, rucx_byte *into, const rucx_byte *other, size_t len)
{
    long double a, b;
    for (size_t at = 0; at + sizeof a <= len; at += sizeof a) {
        memcpy(&a, (char *)into + at, sizeof a);
        memcpy(&b, (const char *)other + at, sizeof b);
        switch (operation) {
        case RUCX_MAX: a = b > a || a != a ? b : a; break;
        case RUCX_MIN: a = b < a || a != a ? b : a; break;
        case RUCX_SUM: a += b; break;
        default: a *= b; break;
        }
        memcpy((char *)into + at, &a, sizeof a);
    }
}
