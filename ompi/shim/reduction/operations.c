/* What MPI's predefined operations and types stand for. Open MPI's own numbers for them change within a series, so
 * they go by their handles. */
#include "ompi_config.h"

#include "ompi/datatype/ompi_datatype.h"
#include "ompi/mca/coll/base/coll_base_functions.h"

#include "rucx/reduction.h"

#define COUNT(array) (sizeof(array) / sizeof *(array))

static const rucx_op OPERATIONS[] = {
    [RUCX_AND] = MPI_BAND,         [RUCX_OR] = MPI_BOR,         [RUCX_XOR] = MPI_BXOR,
    [RUCX_MAX] = MPI_MAX,          [RUCX_MIN] = MPI_MIN,        [RUCX_SUM] = MPI_SUM,
    [RUCX_PRODUCT] = MPI_PROD,     [RUCX_LOGICAL_AND] = MPI_LAND, [RUCX_LOGICAL_OR] = MPI_LOR,
    [RUCX_LOGICAL_XOR] = MPI_LXOR, [RUCX_MAX_WITH_INDEX] = MPI_MAXLOC, [RUCX_MIN_WITH_INDEX] = MPI_MINLOC,
};

/* Any other predefined type has the id of one of these. The last ones may share theirs with `long double`. */
static const struct {
    rucx_datatype datatype;
    enum rucx_kind kind;
} TYPES[] = {
    {MPI_DOUBLE, RUCX_REAL}, {MPI_FLOAT, RUCX_REAL}, {MPI_REAL, RUCX_REAL}, {MPI_DOUBLE_PRECISION, RUCX_REAL},
    {MPI_INT8_T, RUCX_SIGNED}, {MPI_INT16_T, RUCX_SIGNED}, {MPI_INT32_T, RUCX_SIGNED}, {MPI_INT64_T, RUCX_SIGNED},
    {MPI_LONG, RUCX_SIGNED}, {MPI_INTEGER, RUCX_SIGNED},
    {MPI_AINT, RUCX_SIGNED}, {MPI_OFFSET, RUCX_SIGNED}, {MPI_COUNT, RUCX_SIGNED},
    {MPI_UINT8_T, RUCX_UNSIGNED}, {MPI_UINT16_T, RUCX_UNSIGNED}, {MPI_UINT32_T, RUCX_UNSIGNED}, {MPI_UINT64_T, RUCX_UNSIGNED},
    {MPI_UNSIGNED_LONG, RUCX_UNSIGNED}, {MPI_CHARACTER, RUCX_UNSIGNED},
    {MPI_C_BOOL, RUCX_UNSIGNED}, {MPI_CXX_BOOL, RUCX_UNSIGNED},
    {MPI_LOGICAL, OMPI_FORTRAN_VALUE_TRUE + 0 == 1 ? RUCX_SIGNED : RUCX_LOGICAL},
    {MPI_C_FLOAT_COMPLEX, RUCX_COMPLEX}, {MPI_C_COMPLEX, RUCX_COMPLEX}, {MPI_C_DOUBLE_COMPLEX, RUCX_COMPLEX},
    {MPI_CXX_FLOAT_COMPLEX, RUCX_COMPLEX}, {MPI_CXX_DOUBLE_COMPLEX, RUCX_COMPLEX},
    {MPI_COMPLEX, RUCX_COMPLEX}, {MPI_DOUBLE_COMPLEX, RUCX_COMPLEX},
#ifdef MPI_COMPLEX16
    {MPI_COMPLEX8, RUCX_COMPLEX}, {MPI_COMPLEX16, RUCX_COMPLEX},
#endif
    {MPI_SHORT_INT, RUCX_SIGNED_AND_INT}, {MPI_2INT, RUCX_SIGNED_AND_INT}, {MPI_LONG_INT, RUCX_SIGNED_AND_INT},
    {MPI_FLOAT_INT, RUCX_REAL_AND_INT}, {MPI_DOUBLE_INT, RUCX_REAL_AND_INT},
    {MPI_2INTEGER, RUCX_SIGNED_PAIR}, {MPI_2REAL, RUCX_REAL_PAIR}, {MPI_2DOUBLE_PRECISION, RUCX_REAL_PAIR},
    {MPI_LONG_DOUBLE, RUCX_LONG_DOUBLE}, {MPI_LONG_DOUBLE_INT, RUCX_LONG_DOUBLE_AND_INT},
    {MPI_C_LONG_DOUBLE_COMPLEX, RUCX_LONG_DOUBLE_COMPLEX}, {MPI_CXX_LONG_DOUBLE_COMPLEX, RUCX_LONG_DOUBLE_COMPLEX},
#ifdef MPI_INTEGER16
    {MPI_INTEGER16, RUCX_SIGNED},
#endif
#ifdef MPI_REAL16
    {MPI_REAL16, RUCX_QUAD},
#endif
#ifdef MPI_COMPLEX32
    {MPI_COMPLEX32, RUCX_QUAD_COMPLEX},
#endif
};

bool rucx_op_operation(rucx_op op, enum rucx_operation *operation)
{
    for (*operation = 0; *operation < COUNT(OPERATIONS); ++*operation)
        if (op == OPERATIONS[*operation])
            return true;
    return false;
}

bool rucx_datatype_element(rucx_datatype datatype, struct rucx_element *element)
{
    size_t at = 0;
    if (!ompi_datatype_is_predefined(datatype))
        return false;
    while (at < COUNT(TYPES) && TYPES[at].datatype != datatype)
        at++;
    if (at == COUNT(TYPES))
        for (at = 0; at < COUNT(TYPES) && TYPES[at].datatype->id != datatype->id;)
            at++;
    if (at < COUNT(TYPES))
        *element = (struct rucx_element){TYPES[at].kind, datatype->super.size};
    return at < COUNT(TYPES);
}

bool rucx_op_commutes(rucx_op op)
{
    int commutes = 0;
    PMPI_Op_commutative(op, &commutes);
    return commutes;
}

void rucx_op_retain(rucx_op op) { OBJ_RETAIN(op); }
void rucx_op_release(rucx_op op) { OBJ_RELEASE(op); }

void rucx_op_reduce(rucx_op op, const rucx_byte *from, rucx_byte *into, size_t count, rucx_datatype datatype)
{
    mca_coll_base_reduce_local(from, into, count, datatype, op, NULL);
}
