/* The predefined operations. */
#include "dice.h"

#include <float.h>

/* It holds every number of every type exactly. */
typedef _Float128 Number;

typedef enum { NONE, SIGNED, UNSIGNED, BOOLEAN, REAL, EXTENDED } Kind;

typedef struct {
    Kind kind;
    int width;
} Field;

typedef enum { MAX, MIN, SUM, PROD, LAND, LOR, LXOR, BAND, BOR, BXOR, MAXLOC, MINLOC } Operation;

static const MPI_Op OPS[] = {MPI_MAX,  MPI_MIN,  MPI_SUM, MPI_PROD, MPI_LAND,   MPI_LOR,
                             MPI_LXOR, MPI_BAND, MPI_BOR, MPI_BXOR, MPI_MAXLOC, MPI_MINLOC};

enum {
    ORDER = 1 << MAX | 1 << MIN,
    ARITHMETIC = 1 << SUM | 1 << PROD,
    LOGIC = 1 << LAND | 1 << LOR | 1 << LXOR,
    BITS = 1 << BAND | 1 << BOR | 1 << BXOR,
    LOCATION = 1 << MAXLOC | 1 << MINLOC,
};

typedef struct {
    MPI_Datatype handle;
    int operations;
    /* The second is an imaginary part or an index. */
    Field fields[2];
} Type;

#define C_INTEGER(handle, kind, type) \
    {handle, ORDER | ARITHMETIC | LOGIC | BITS, {{kind, sizeof(type)}}}
#define INTEGER(handle, width) {handle, ORDER | ARITHMETIC | BITS, {{SIGNED, width}}}
#define LOGICAL(handle, width) {handle, LOGIC, {{BOOLEAN, width}}}
#define FLOATING(handle, kind, width) {handle, ORDER | ARITHMETIC, {{kind, width}}}
#define COMPLEX(handle, kind, width) {handle, ARITHMETIC, {{kind, width}, {kind, width}}}
#define INDEXED(handle, kind, width) {handle, LOCATION, {{kind, width}, {SIGNED, sizeof(int)}}}
#define PAIR(handle, kind, width) {handle, LOCATION, {{kind, width}, {kind, width}}}

static const Type TYPES[] = {
    C_INTEGER(MPI_SIGNED_CHAR, SIGNED, char),
    C_INTEGER(MPI_UNSIGNED_CHAR, UNSIGNED, char),
    C_INTEGER(MPI_SHORT, SIGNED, short),
    C_INTEGER(MPI_UNSIGNED_SHORT, UNSIGNED, short),
    C_INTEGER(MPI_INT, SIGNED, int),
    C_INTEGER(MPI_UNSIGNED, UNSIGNED, int),
    C_INTEGER(MPI_LONG, SIGNED, long),
    C_INTEGER(MPI_UNSIGNED_LONG, UNSIGNED, long),
    C_INTEGER(MPI_LONG_LONG, SIGNED, long long),
    C_INTEGER(MPI_UNSIGNED_LONG_LONG, UNSIGNED, long long),
    C_INTEGER(MPI_INT8_T, SIGNED, int8_t),
    C_INTEGER(MPI_UINT8_T, UNSIGNED, int8_t),
    C_INTEGER(MPI_INT16_T, SIGNED, int16_t),
    C_INTEGER(MPI_UINT16_T, UNSIGNED, int16_t),
    C_INTEGER(MPI_INT32_T, SIGNED, int32_t),
    C_INTEGER(MPI_UINT32_T, UNSIGNED, int32_t),
    C_INTEGER(MPI_INT64_T, SIGNED, int64_t),
    C_INTEGER(MPI_UINT64_T, UNSIGNED, int64_t),
    INTEGER(MPI_AINT, sizeof(MPI_Aint)),
    INTEGER(MPI_OFFSET, sizeof(MPI_Offset)),
    INTEGER(MPI_COUNT, sizeof(MPI_Count)),
    INTEGER(MPI_INTEGER, 4),
    INTEGER(MPI_INTEGER1, 1),
    INTEGER(MPI_INTEGER2, 2),
    INTEGER(MPI_INTEGER4, 4),
    INTEGER(MPI_INTEGER8, 8),
    {MPI_BYTE, BITS, {{UNSIGNED, 1}}},
    LOGICAL(MPI_C_BOOL, 1),
    LOGICAL(MPI_CXX_BOOL, 1),
    LOGICAL(MPI_LOGICAL, 4),
    FLOATING(MPI_FLOAT, REAL, 4),
    FLOATING(MPI_DOUBLE, REAL, 8),
    FLOATING(MPI_LONG_DOUBLE, EXTENDED, 16),
    FLOATING(MPI_REAL, REAL, 4),
    FLOATING(MPI_DOUBLE_PRECISION, REAL, 8),
    FLOATING(MPI_REAL4, REAL, 4),
    FLOATING(MPI_REAL8, REAL, 8),
    COMPLEX(MPI_C_FLOAT_COMPLEX, REAL, 4),
    COMPLEX(MPI_C_DOUBLE_COMPLEX, REAL, 8),
    COMPLEX(MPI_C_LONG_DOUBLE_COMPLEX, EXTENDED, 16),
    COMPLEX(MPI_CXX_FLOAT_COMPLEX, REAL, 4),
    COMPLEX(MPI_CXX_DOUBLE_COMPLEX, REAL, 8),
    COMPLEX(MPI_CXX_LONG_DOUBLE_COMPLEX, EXTENDED, 16),
    COMPLEX(MPI_COMPLEX, REAL, 4),
    COMPLEX(MPI_DOUBLE_COMPLEX, REAL, 8),
    COMPLEX(MPI_COMPLEX8, REAL, 4),
    COMPLEX(MPI_COMPLEX16, REAL, 8),
#ifdef MPI_REAL16
    FLOATING(MPI_REAL16, REAL, 16),
    COMPLEX(MPI_COMPLEX32, REAL, 16),
#endif
    INDEXED(MPI_SHORT_INT, SIGNED, sizeof(short)),
    INDEXED(MPI_2INT, SIGNED, sizeof(int)),
    INDEXED(MPI_LONG_INT, SIGNED, sizeof(long)),
    INDEXED(MPI_FLOAT_INT, REAL, 4),
    INDEXED(MPI_DOUBLE_INT, REAL, 8),
    INDEXED(MPI_LONG_DOUBLE_INT, EXTENDED, 16),
    PAIR(MPI_2INTEGER, SIGNED, 4),
    PAIR(MPI_2REAL, REAL, 4),
    PAIR(MPI_2DOUBLE_PRECISION, REAL, 8),
};

typedef struct {
    Number parts[2];
} Value;

static Number wrapped(Field field, unsigned __int128 bits)
{
    int unused = 64 - 8 * field.width;
    uint64_t top = (uint64_t)bits << unused;
    return field.kind == SIGNED ? (Number)((int64_t)top >> unused) : (Number)(top >> unused);
}

/* Stores `*number` at `place` if asked to, and then loads it. */
static void move(Field field, void *place, Number *number, bool stores)
{
#define AS(type) (*number = stores ? (*(type *)place = *number) : *(type *)place)
#define AS_INTEGER(bits) (field.kind == SIGNED ? AS(int##bits##_t) : AS(uint##bits##_t))
    if (field.kind == EXTENDED)
        AS(long double);
    else if (field.kind == REAL)
        field.width == 4 ? AS(float) : field.width == 8 ? AS(double) : AS(_Float128);
    else if (field.width > 2)
        field.width == 4 ? AS_INTEGER(32) : AS_INTEGER(64);
    else if (field.width > 0)
        field.width == 1 ? AS_INTEGER(8) : AS_INTEGER(16);
}

/* Integers have any bits. Reals need most of theirs, but are exact in any order for 8 ranks. */
static Number any_number(Field field, Operation operation, uint64_t bits)
{
    if (field.kind == NONE)
        return 0;
    if (field.kind == BOOLEAN)
        return bits % 2;
    if (operation >= MAXLOC)
        return (int)(bits % 3) - 1;
    if (field.kind < REAL)
        return 1 << operation & LOGIC && bits % 3 == 0 ? 0 : wrapped(field, bits);
    int digits = field.width == 4 ? FLT_MANT_DIG : field.width == 8 ? DBL_MANT_DIG : 113;
    digits = field.kind == EXTENDED ? LDBL_MANT_DIG : digits;
    Number last = operation == PROD ? 0 : 1 / (Number)((__int128)1 << (digits - 6));
    return (int)(bits % 7) - 3 + (bits >> 62) * last;
}

static Value operand(const Type *type, Operation operation, int from, int index)
{
    uint64_t bits = mix(mix(from, index), operation);
    Number second = operation >= MAXLOC ? mix(bits, 0) % 100
                                        : any_number(type->fields[1], operation, mix(bits, 0));
    return (Value){{any_number(type->fields[0], operation, bits), second}};
}

static Value combine(Field field, Operation operation, Value left, Value right)
{
    Number a = left.parts[0], b = left.parts[1], c = right.parts[0], d = right.parts[1];
    if (operation >= MAXLOC && a == c)
        return b < d ? left : right;
    if (operation == MAX || operation == MAXLOC)
        return a > c ? left : right;
    if (operation == MIN || operation == MINLOC)
        return a < c ? left : right;
    if (field.kind >= REAL)
        return operation == SUM ? (Value){{a + c, b + d}} : (Value){{a * c - b * d, a * d + b * c}};
    unsigned __int128 x = (__int128)a, y = (__int128)c;
    unsigned __int128 results[] = {
        [SUM] = x + y,     [PROD] = x * y, [LAND] = x && y, [LOR] = x || y,
        [LXOR] = !x != !y, [BAND] = x & y, [BOR] = x | y,   [BXOR] = x ^ y,
    };
    return (Value){{wrapped(field, results[operation]), 0}};
}

static int larger_width(const Type *type)
{
    int first = type->fields[0].width, second = type->fields[1].width;
    return first > second ? first : second;
}

static int extent_of(const Type *type)
{
    return larger_width(type) * (type->fields[1].kind == NONE ? 1 : 2);
}

/* There is one more element, which stays as `padding` like the gaps. */
static uint8_t *operands(const Type *type, Operation operation, int from, int count, int padding)
{
    int extent = extent_of(type);
    uint8_t *data = memset(malloc((count + 1) * extent), padding, (count + 1) * extent);
    for (int i = 0; i < count; i++) {
        Value value = operand(type, operation, from, i);
        for (int part = 0; part < 2; part++)
            move(type->fields[part], data + i * extent + part * extent / 2, &value.parts[part],
                 true);
    }
    return data;
}

static void check_results(const Type *type, Operation operation, uint8_t *data, int count,
                          int ranks)
{
    int extent = extent_of(type), room = larger_width(type);
    for (int i = 0; i < count; i++) {
        Value expected = operand(type, operation, 0, i);
        for (int from = 1; from < ranks; from++)
            expected = combine(type->fields[0], operation, expected,
                               operand(type, operation, from, i));
        for (int part = 0; part * room < extent; part++) {
            Field field = type->fields[part];
            uint8_t *place = data + i * extent + part * room;
            Number found = 0;
            move(field, place, &found, false);
            if (found != expected.parts[part])
                FAIL("part %d of element %d is %.21Lg, expected %.21Lg", part, i,
                     (long double)found, (long double)expected.parts[part]);
            CHECK_UNTOUCHED(place + field.width, room - field.width);
        }
    }
    CHECK_UNTOUCHED(data + count * extent, extent);
    free(data);
}

static void check_operation(const Type *type, Operation operation, int count)
{
    char name[MPI_MAX_OBJECT_NAME];
    MPI_Type_get_name(type->handle, name, &(int){0});
    STEP("operation %d on %d of %s", operation, count, name);
    uint8_t *own = operands(type, operation, rank, count, 0);
    uint8_t *result = operands(type, operation, size, count, UNTOUCHED);
    MPI_Allreduce(own, result, count, type->handle, OPS[operation], WORLD);
    check_results(type, operation, result, count, size);
    free(own);

    STEP("local operation %d on %d of %s", operation, count, name);
    uint8_t *left = operands(type, operation, 0, count, 0);
    uint8_t *right = operands(type, operation, 1, count, UNTOUCHED);
    MPI_Reduce_local(left, right, count, type->handle, OPS[operation]);
    check_results(type, operation, right, count, 2);
    free(left);
}

/* Some builds of Open MPI have `MPI_COMPLEX32`, and refuse to reduce it before any component sees the call. */
static bool is_refused(const Type *type)
{
    if (type->fields[1].kind != REAL || type->fields[1].width != 16)
        return false;
    _Alignas(16) char term[32] = {0};
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    int code = MPI_Allreduce(MPI_IN_PLACE, term, 1, type->handle, MPI_SUM, WORLD);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_ARE_FATAL);
    if (code == MPI_ERR_OP && rank == 0)
        puts("skipped: this Open MPI does not reduce MPI_COMPLEX32");
    return code == MPI_ERR_OP;
}

/* The counts end inside and beyond a vector register. */
static void every_operation_works_on_every_type_that_allows_it(void)
{
    static const int counts[] = {1, 7, 67, 301};
    for (const Type *type = TYPES; type < TYPES + COUNT_OF(TYPES); type++)
        for (int operation = is_refused(type) ? COUNT_OF(OPS) : 0; operation < COUNT_OF(OPS); operation++)
            for (int i = 0; i < COUNT_OF(counts) && type->operations & 1 << operation; i++)
                check_operation(type, operation, counts[i]);
}

/* The order of the terms shows in a sum's last bits, and in the sign of a largest zero. */
static void rounding_is_the_same_on_all_ranks_for_every_length_and_call(void)
{
    enum { PERIOD = 61, MOST = 300000 };
    static double terms[MOST], results[MOST], first[PERIOD], theirs[PERIOD];
    for (int is_sum = 0; is_sum < 2; is_sum++) {
        MPI_Op op = is_sum ? MPI_SUM : MPI_MAX;
        MPI_Comm comm;
        MPI_Comm_dup(WORLD, &comm);
        for (int i = 0; i < MOST; i++) {
            double number = (int64_t)mix(rank, i % PERIOD);
            terms[i] = is_sum ? 1 / number : 0 * number;
        }
        MPI_Allreduce(terms, first, PERIOD, MPI_DOUBLE, op, comm);
        MPI_Sendrecv(first, PERIOD, MPI_DOUBLE, next, 0, theirs, PERIOD, MPI_DOUBLE, prev, 0, WORLD,
                     MPI_STATUS_IGNORE);
        CHECK(memcmp(first, theirs, sizeof first) == 0);
        for (int pass = 0; pass < 2; pass++) {
            for (int count = 1; count <= MOST; count = 2 * count + 1) {
                STEP("%s of %d in pass %d", is_sum ? "sum" : "maximum", count, pass);
                MPI_Allreduce(terms, results, count, MPI_DOUBLE, op, comm);
                for (int i = 0; i < count; i++)
                    CHECK(memcmp(&results[i], &first[i % PERIOD], sizeof(double)) == 0);
            }
        }
        MPI_Comm_free(&comm);
    }
}

CASES(CASE(every_operation_works_on_every_type_that_allows_it),
      CASE(rounding_is_the_same_on_all_ranks_for_every_length_and_call))
