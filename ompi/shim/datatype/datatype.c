/* Datatypes' descriptions, and the convertor. */
#include "shim.h"

#include "ompi/attribute/attribute.h"
#include "ompi/datatype/ompi_datatype.h"
#include "opal/datatype/opal_convertor.h"
#include "opal/datatype/opal_datatype_internal.h"

static int plan_keyval = MPI_KEYVAL_INVALID;

struct rucx_block rucx_datatype_block(rucx_datatype datatype, size_t count)
{
    const opal_datatype_t *type = &datatype->super;
    size_t len = type->size * count;
    bool is_run = type->flags & OPAL_DATATYPE_FLAG_CONTIGUOUS &&
                  (size_t)(type->true_ub - type->true_lb) == type->size;
    if (is_run && ((size_t)(type->ub - type->lb) == type->size || count == 1))
        return (struct rucx_block){type->true_lb, len};
    return (struct rucx_block){0, len == 0 ? 0 : SIZE_MAX};
}

struct rucx_block rucx_datatype_span(rucx_datatype datatype, size_t count)
{
    const opal_datatype_t *type = &datatype->super;
    ptrdiff_t to_last = (ptrdiff_t)(count - 1) * (type->ub - type->lb);
    return (struct rucx_block){type->true_lb + (to_last < 0 ? to_last : 0), type->true_ub - type->true_lb + labs(to_last)};
}

ptrdiff_t rucx_datatype_extent(rucx_datatype type) { return type->super.ub - type->super.lb; }
bool rucx_datatype_is_committed(rucx_datatype type) { return ompi_datatype_is_committed(type); }

bool rucx_datatype_retain(rucx_datatype type)
{
    if (ompi_datatype_is_predefined(type))
        return false;
    OBJ_RETAIN(type);
    return true;
}

void rucx_datatype_release(rucx_datatype type) { OBJ_RELEASE(type); }

/* Reads the description as the program built it, not Open MPI's optimised copy. */
struct rucx_step rucx_datatype_step(rucx_datatype type, size_t index)
{
    if (index >= type->super.desc.used)
        return (struct rucx_step){.kind = RUCX_END};
    const dt_elem_desc_t *entry = &type->super.desc.desc[index];
    uint16_t id = entry->elem.common.type;
    if (id == OPAL_DATATYPE_LOOP)
        return (struct rucx_step){.kind = RUCX_LOOP, .count = entry->loop.loops, .stride = entry->loop.extent};
    if (id == OPAL_DATATYPE_END_LOOP)
        return (struct rucx_step){.kind = RUCX_END_LOOP};
    return (struct rucx_step){
        .kind = RUCX_BLOCKS,
        .offset = entry->elem.disp,
        .len = entry->elem.blocklen * opal_datatype_basicDatatypes[id]->size,
        .count = entry->elem.count,
        .stride = entry->elem.extent,
    };
}

static int on_delete(MPI_Datatype type, int keyval, void *value, void *destructor)
{
    ((void (*)(void *))destructor)(value);
    return MPI_SUCCESS;
}

/* Predefined types never die. */
bool rucx_datatype_on_destroy(rucx_datatype type, void (*destructor)(void *), void *value)
{
    ompi_attribute_fn_ptr_union_t copy = {.attr_datatype_copy_fn = (void *)MPI_TYPE_NULL_COPY_FN};
    ompi_attribute_fn_ptr_union_t delete = {.attr_datatype_delete_fn = on_delete};
    if (ompi_datatype_is_predefined(type))
        return true;
    if (plan_keyval == MPI_KEYVAL_INVALID &&
        ompi_attr_create_keyval(TYPE_ATTR, copy, delete, &plan_keyval, destructor, 0, NULL))
        return false;
    return ompi_attr_set_c(TYPE_ATTR, type, &type->d_keyhash, plan_keyval, value, false) == 0;
}

void rucx_datatype_finalize(void)
{
    if (plan_keyval != MPI_KEYVAL_INVALID)
        ompi_attr_free_keyval(TYPE_ATTR, &plan_keyval, false);
}

opal_convertor_t *rucx_convertor_new(rucx_byte *buffer, size_t count, rucx_datatype datatype, bool sends)
{
    opal_convertor_t *convertor = OBJ_NEW(opal_convertor_t), *model = ompi_mpi_local_convertor;
    const opal_datatype_t *type = &datatype->super;
    if (convertor == NULL)
        return NULL;
    if (sends)
        opal_convertor_copy_and_prepare_for_send(model, type, count, buffer, 0, convertor);
    else
        opal_convertor_copy_and_prepare_for_recv(model, type, count, buffer, 0, convertor);
    if (WITH_QUIRKS_UNROLLED_LOOPS)
        rucx_avoid_unrolled_loops(convertor);
    return convertor;
}

void rucx_convertor_free(opal_convertor_t *convertor) { OBJ_RELEASE(convertor); }

size_t rucx_convertor_move(opal_convertor_t *convertor, void *bytes, size_t len)
{
    struct iovec piece = {bytes, len};
    uint32_t pieces = 1;
    int code = convertor->flags & CONVERTOR_SEND
                   ? opal_convertor_pack(convertor, &piece, &pieces, &len)
                   : opal_convertor_unpack(convertor, &piece, &pieces, &len);
    return code < 0 ? 0 : len;
}

/* The start is the only position that Open MPI sets reliably. */
void rucx_convertor_rewind(opal_convertor_t *convertor)
{
    size_t start = 0;
    opal_convertor_set_position(convertor, &start);
}
