/* Datatypes' descriptions, and the convertor. */
#include "ompi_config.h"

#include "ompi/attribute/attribute.h"
#include "ompi/datatype/ompi_datatype.h"
#include "opal/datatype/opal_convertor.h"
#include "opal/datatype/opal_datatype_internal.h"

#include "shim.h"

static int plan_keyval = MPI_KEYVAL_INVALID;

struct rucx_block rucx_datatype_block(const ompi_datatype_t *datatype, size_t count)
{
    const opal_datatype_t *type = &datatype->super;
    size_t len = type->size * count;
    bool is_run = type->flags & OPAL_DATATYPE_FLAG_CONTIGUOUS &&
                  (size_t)(type->true_ub - type->true_lb) == type->size;
    if (is_run && ((size_t)(type->ub - type->lb) == type->size || count == 1))
        return (struct rucx_block){type->true_lb, len};
    return (struct rucx_block){0, len == 0 ? 0 : SIZE_MAX};
}

size_t rucx_datatype_size(const ompi_datatype_t *type) { return type->super.size; }
ptrdiff_t rucx_datatype_extent(const ompi_datatype_t *type) { return type->super.ub - type->super.lb; }
bool rucx_datatype_is_committed(const ompi_datatype_t *type) { return ompi_datatype_is_committed(type); }
uint64_t *rucx_datatype_slot(ompi_datatype_t *type) { return &type->pml_data; }

/* Returns whether a reference was taken: predefined types need none. */
bool rucx_datatype_retain(ompi_datatype_t *type)
{
    if (ompi_datatype_is_predefined(type))
        return false;
    OBJ_RETAIN(type);
    return true;
}

void rucx_datatype_release(ompi_datatype_t *type) { OBJ_RELEASE(type); }

/* Reads the description as the program built it, not the host's optimised copy. */
void rucx_datatype_step(const ompi_datatype_t *type, size_t index, struct rucx_step *step)
{
    *step = (struct rucx_step){.kind = RUCX_STEP_END};
    if (index >= type->super.desc.used)
        return;
    const dt_elem_desc_t *entry = &type->super.desc.desc[index];
    uint16_t id = entry->elem.common.type;
    if (id == OPAL_DATATYPE_LOOP) {
        step->kind = RUCX_STEP_LOOP;
        step->count = entry->loop.loops;
        step->stride = entry->loop.extent;
    } else if (id == OPAL_DATATYPE_END_LOOP) {
        step->kind = RUCX_STEP_END_LOOP;
    } else {
        step->kind = RUCX_STEP_BLOCKS;
        step->offset = entry->elem.disp;
        step->len = entry->elem.blocklen * opal_datatype_basicDatatypes[id]->size;
        step->count = entry->elem.count;
        step->stride = entry->elem.extent;
    }
}

static int on_delete(MPI_Datatype type, int keyval, void *value, void *destructor)
{
    (void)type, (void)keyval;
    ((void (*)(void *))destructor)(value);
    return MPI_SUCCESS;
}

/* Has `destructor`, always the same one, called on `value` when the type dies. Predefined types
 * never do. Calls must not overlap. */
bool rucx_datatype_on_destroy(ompi_datatype_t *type, void (*destructor)(void *), void *value)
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

#ifdef CONVERTOR_ACCELERATOR
static void *copy_host_bytes(void *to, const void *from, size_t len, opal_convertor_t *convertor)
{
    (void)convertor;
    return memcpy(to, from, len);
}

/* 5.0's loops for short blocks round a stride down to whole elements, and so misplace data. The
 * convertor does without them when it takes the buffer for a device's. */
static void avoid_unrolled_loops(opal_convertor_t *convertor)
{
    if (opal_convertor_on_device(convertor))
        return;
    convertor->flags |= CONVERTOR_ACCELERATOR;
    convertor->cbmemcpy = copy_host_bytes;
}
#else
static void avoid_unrolled_loops(opal_convertor_t *convertor) { (void)convertor; }
#endif

opal_convertor_t *rucx_convertor_new(const struct rucx_call *call, bool sends)
{
    opal_convertor_t *convertor = OBJ_NEW(opal_convertor_t), *model = ompi_mpi_local_convertor;
    const opal_datatype_t *type = &call->datatype->super;
    if (convertor == NULL)
        return NULL;
    if (sends)
        opal_convertor_copy_and_prepare_for_send(model, type, call->count, call->buffer, 0, convertor);
    else
        opal_convertor_copy_and_prepare_for_recv(model, type, call->count, call->buffer, 0, convertor);
    avoid_unrolled_loops(convertor);
    return convertor;
}

void rucx_convertor_free(opal_convertor_t *convertor) { OBJ_RELEASE(convertor); }

/* Packs or unpacks the next bytes, and returns how many. */
size_t rucx_convertor_move(opal_convertor_t *convertor, void *bytes, size_t len)
{
    struct iovec piece = {bytes, len};
    uint32_t pieces = 1;
    int code = convertor->flags & CONVERTOR_SEND
                   ? opal_convertor_pack(convertor, &piece, &pieces, &len)
                   : opal_convertor_unpack(convertor, &piece, &pieces, &len);
    return code < 0 ? 0 : len;
}

/* The start is the only position that the host sets reliably. */
void rucx_convertor_rewind(opal_convertor_t *convertor)
{
    size_t start = 0;
    opal_convertor_set_position(convertor, &start);
}
