/* The elements that accesses carry, and what each operation makes of them. Values may lie at any
 * address. */
#ifndef ELEMENTS_H
#define ELEMENTS_H

#include "../collectives/dice.h"

#include <float.h>
#include <stddef.h>

typedef enum {
    MAX, MIN, SUM, PROD, LAND, LOR, LXOR, BAND, BOR, BXOR, MAXLOC, MINLOC, REPLACE, NO_OP, OPERATIONS
} Operation;

static const MPI_Op OPS[] = {MPI_MAX,  MPI_MIN, MPI_SUM,  MPI_PROD,   MPI_LAND,   MPI_LOR,     MPI_LXOR,
                             MPI_BAND, MPI_BOR, MPI_BXOR, MPI_MAXLOC, MPI_MINLOC, MPI_REPLACE, MPI_NO_OP};

enum {
    ORDER = 1 << MAX | 1 << MIN,
    ARITHMETIC = 1 << SUM | 1 << PROD,
    LOGIC = 1 << LAND | 1 << LOR | 1 << LXOR,
    BITS = 1 << BAND | 1 << BOR | 1 << BXOR,
    LOCATION = 1 << MAXLOC | 1 << MINLOC,
};

typedef enum { ABSENT, INTEGER, BOOLEAN, REAL, EXTENDED } Kind;

typedef struct {
    Kind kind;
    int offset, width;
} Field;

typedef struct {
    const char *name;
    MPI_Datatype handle;
    int extent;
    /* Beside REPLACE and NO_OP. */
    int operations;
    /* Null if only puts and gets take the element. */
    void (*combine)(Operation, const uint8_t *from, uint8_t *into);
    Field fields[3];
} Element;

enum { WIDEST_ELEMENT = 32 };

#define FOR_EACH_FIELD(field, element) \
    for (const Field *field = (element)->fields; field < (element)->fields + 3 && field->kind != ABSENT; field++)

/* Sets `a` to what the expression makes of `a` and `b`. */
#define COMBINE(name, Type, ...) \
    static void combine_##name(Operation op, const uint8_t *from, uint8_t *into) \
    { \
        Type a, b; \
        memcpy(&a, into, sizeof a); \
        memcpy(&b, from, sizeof b); \
        a = __VA_ARGS__; \
        memcpy(into, &a, sizeof a); \
    }

/* The operations for which the sign makes no difference. */
static inline uint64_t combine_bits(Operation op, uint64_t a, uint64_t b)
{
    switch (op) {
    case SUM: return a + b;
    case PROD: return a * b;
    case LAND: return a && b;
    case LOR: return a || b;
    case LXOR: return !a != !b;
    case BAND: return a & b;
    case BOR: return a | b;
    default: return a ^ b;
    }
}

#define EXTREME ((op == MAX ? b > a : b < a) ? b : a)
#define SUM_OR_PRODUCT (op == SUM ? a + b : a * b)
#define COMBINE_INTEGERS(Type) COMBINE(Type, Type, op <= MIN ? EXTREME : (Type)combine_bits(op, a, b))
#define COMBINE_REALS(name, Type) \
    COMBINE(name, Type, op <= MIN ? EXTREME : SUM_OR_PRODUCT) \
    COMBINE(complex_##name, Type _Complex, SUM_OR_PRODUCT)

/* It leaves the padding alone. */
#define COMBINE_PAIRS(name, Value) \
    typedef struct { Value value; int index; } Pair_##name; \
    static void combine_pair_##name(Operation op, const uint8_t *from, uint8_t *into) \
    { \
        enum { INDEX = offsetof(Pair_##name, index) }; \
        Pair_##name a, b; \
        memcpy(&a, into, INDEX + sizeof(int)); \
        memcpy(&b, from, INDEX + sizeof(int)); \
        if (a.value == b.value ? b.index < a.index : (b.value > a.value) == (op == MAXLOC)) { \
            memcpy(into, from, sizeof(Value)); \
            memcpy(into + INDEX, from + INDEX, sizeof(int)); \
        } \
    }

COMBINE_INTEGERS(int8_t)
COMBINE_INTEGERS(uint8_t)
COMBINE_INTEGERS(int16_t)
COMBINE_INTEGERS(uint16_t)
COMBINE_INTEGERS(int32_t)
COMBINE_INTEGERS(uint32_t)
COMBINE_INTEGERS(int64_t)
COMBINE_INTEGERS(uint64_t)
COMBINE_REALS(float, float)
COMBINE_REALS(double, double)
COMBINE_REALS(extended, long double)
COMBINE_PAIRS(short, short)
COMBINE_PAIRS(int, int)
COMBINE_PAIRS(long, long)
COMBINE_PAIRS(float, float)
COMBINE_PAIRS(double, double)
COMBINE_PAIRS(extended, long double)

#define SCALAR(handle, operations, kind, name, Type) \
    {#handle, handle, sizeof(Type), operations, combine_##name, {{kind, 0, sizeof(Type)}}}
#define C_INTEGER(handle, Type) \
    {#handle, handle, sizeof(Type), ORDER | ARITHMETIC | LOGIC | BITS, combine_##Type, {{INTEGER, 0, sizeof(Type)}}}
#define COMPLEX(handle, kind, name, Type) \
    {#handle, handle, 2 * sizeof(Type), ARITHMETIC, combine_complex_##name, \
     {{kind, 0, sizeof(Type)}, {kind, sizeof(Type), sizeof(Type)}}}
#define PAIR(handle, kind, name, Value) \
    {#handle, handle, sizeof(Pair_##name), LOCATION, combine_pair_##name, \
     {{kind, 0, sizeof(Value)}, {INTEGER, offsetof(Pair_##name, index), sizeof(int)}}}

static Element elements[] = {
    {"a record", MPI_DATATYPE_NULL, 24, 0, NULL, {{INTEGER, 0, 2}, {REAL, 8, 8}, {INTEGER, 17, 1}}},
    C_INTEGER(MPI_INT8_T, int8_t),
    C_INTEGER(MPI_UINT8_T, uint8_t),
    C_INTEGER(MPI_INT16_T, int16_t),
    C_INTEGER(MPI_UINT16_T, uint16_t),
    C_INTEGER(MPI_INT32_T, int32_t),
    C_INTEGER(MPI_UINT32_T, uint32_t),
    C_INTEGER(MPI_INT64_T, int64_t),
    C_INTEGER(MPI_UINT64_T, uint64_t),
    C_INTEGER(MPI_SIGNED_CHAR, int8_t),
    C_INTEGER(MPI_UNSIGNED_CHAR, uint8_t),
    C_INTEGER(MPI_SHORT, int16_t),
    C_INTEGER(MPI_UNSIGNED_SHORT, uint16_t),
    C_INTEGER(MPI_INT, int32_t),
    C_INTEGER(MPI_UNSIGNED, uint32_t),
    C_INTEGER(MPI_LONG, int64_t),
    C_INTEGER(MPI_UNSIGNED_LONG, uint64_t),
    C_INTEGER(MPI_LONG_LONG, int64_t),
    C_INTEGER(MPI_UNSIGNED_LONG_LONG, uint64_t),
    SCALAR(MPI_AINT, ORDER | ARITHMETIC | BITS, INTEGER, int64_t, MPI_Aint),
    SCALAR(MPI_OFFSET, ORDER | ARITHMETIC | BITS, INTEGER, int64_t, MPI_Offset),
    SCALAR(MPI_COUNT, ORDER | ARITHMETIC | BITS, INTEGER, int64_t, MPI_Count),
    SCALAR(MPI_INTEGER, ORDER | ARITHMETIC | BITS, INTEGER, int32_t, int32_t),
    SCALAR(MPI_BYTE, BITS, INTEGER, uint8_t, uint8_t),
    SCALAR(MPI_C_BOOL, LOGIC, BOOLEAN, uint8_t, uint8_t),
    SCALAR(MPI_FLOAT, ORDER | ARITHMETIC, REAL, float, float),
    SCALAR(MPI_DOUBLE, ORDER | ARITHMETIC, REAL, double, double),
    SCALAR(MPI_DOUBLE_PRECISION, ORDER | ARITHMETIC, REAL, double, double),
    SCALAR(MPI_LONG_DOUBLE, ORDER | ARITHMETIC, EXTENDED, extended, long double),
    COMPLEX(MPI_C_FLOAT_COMPLEX, REAL, float, float),
    COMPLEX(MPI_C_DOUBLE_COMPLEX, REAL, double, double),
    COMPLEX(MPI_DOUBLE_COMPLEX, REAL, double, double),
    COMPLEX(MPI_C_LONG_DOUBLE_COMPLEX, EXTENDED, extended, long double),
    PAIR(MPI_2INT, INTEGER, int, int),
    PAIR(MPI_FLOAT_INT, REAL, float, float),
    PAIR(MPI_SHORT_INT, INTEGER, short, short),
    PAIR(MPI_LONG_INT, INTEGER, long, long),
    PAIR(MPI_DOUBLE_INT, REAL, double, double),
    PAIR(MPI_LONG_DOUBLE_INT, EXTENDED, extended, long double),
};

/* The one element that is not predefined, and that mixes types. */
static void define_record(void)
{
    MPI_Datatype fields;
    MPI_Type_create_struct(3, (int[]){1, 1, 1}, (MPI_Aint[]){0, 8, 17},
                           (MPI_Datatype[]){MPI_SHORT, MPI_DOUBLE, MPI_CHAR}, &fields);
    MPI_Type_create_resized(fields, 0, elements[0].extent, &elements[0].handle);
    MPI_Type_commit(&elements[0].handle);
    MPI_Type_free(&fields);
}

/* Then whatever bytes an earlier access has left are a value, and all arithmetic is exact. */
static inline bool is_integral(const Element *element)
{
    return element->combine != NULL && element->fields[0].kind == INTEGER;
}

static inline bool can_be_swapped(const Element *element)
{
    return element->operations & (LOGIC | BITS);
}

/* The rest of an x87 number is padding, which arithmetic may leave in any state. */
static inline int significant_bytes(const Field *field)
{
    return field->kind == EXTENDED && LDBL_MANT_DIG == 64 ? 10 : field->width;
}

/* A call of memcpy for each field would take most of the model's time. */
static inline void copy_bytes(uint8_t *into, const void *from, int width)
{
    switch (width) {
    case 1: memcpy(into, from, 1); break;
    case 2: memcpy(into, from, 2); break;
    case 4: memcpy(into, from, 4); break;
    case 8: memcpy(into, from, 8); break;
    default: memcpy(into, from, width);
    }
}

static inline void copy_value(const Element *element, const uint8_t *from, uint8_t *into)
{
    FOR_EACH_FIELD(field, element)
        copy_bytes(into + field->offset, from + field->offset, field->width);
}

/* Reals are small whole numbers, so that results are exact and pairs often tie. None is zero, since
 * the greater of 0 and -0 may be either. */
static inline void make_value(const Element *element, uint64_t seed, int index, uint8_t *into)
{
    FOR_EACH_FIELD(field, element) {
        uint64_t bits = mix(seed + field->offset, index);
        int small = (bits & 1 ? 1 : -1) * (int)(1 + (bits >> 8 & 3));
        uint8_t *at = into + field->offset;
        if (field->kind == INTEGER) {
            /* The logical operations need zeros. */
            copy_bytes(at, &(uint64_t){htole64(bits >> 62 ? mix(bits, 0) : 0)}, field->width);
        } else if (field->kind == BOOLEAN) {
            *at = bits & 1;
        } else if (field->kind == EXTENDED) {
            memset(at, 0, field->width);
            memcpy(at, &(long double){small}, significant_bytes(field));
        } else if (field->width == sizeof(float)) {
            memcpy(at, &(float){small}, sizeof(float));
        } else {
            memcpy(at, &(double){small}, sizeof(double));
        }
    }
}

static inline void apply(const Element *element, Operation op, const uint8_t *from, uint8_t *into)
{
    if (op == REPLACE)
        copy_value(element, from, into);
    else if (op != NO_OP)
        element->combine(op, from, into);
}

#endif
