/* Whether the Open MPI that is loaded has the structs of the one that this was compiled for. */
#include "shim.h"

#include "ompi/communicator/communicator.h"
#include "ompi/datatype/ompi_datatype.h"
#include "ompi/message/message.h"
#include "ompi/mca/pml/base/pml_base_request.h"
#include "ompi/win/win.h"

#include "rucx/process.h"

struct rucx_class_size rucx_class_at(size_t index)
{
#define CLASS(type) {#type, sizeof(type), OBJ_CLASS(type)->cls_sizeof}
    const struct rucx_class_size classes[] = {
        CLASS(opal_object_t),       CLASS(ompi_request_t),   CLASS(mca_pml_base_request_t),
        CLASS(ompi_communicator_t), CLASS(ompi_group_t),     CLASS(opal_proc_t),
        CLASS(ompi_datatype_t),     CLASS(opal_convertor_t), CLASS(ompi_message_t),
        CLASS(ompi_win_t),
    };
    return index < sizeof classes / sizeof *classes ? classes[index] : (struct rucx_class_size){0};
}

struct rucx_release rucx_releases(void)
{
    struct rucx_release release = {OMPI_MAJOR_VERSION, OMPI_MINOR_VERSION, ""};
    _Static_assert(MPI_MAX_LIBRARY_VERSION_STRING <= sizeof release.loaded_banner, "banner size");
    PMPI_Get_library_version(release.loaded_banner, &(int){0});
    return release;
}

/* Equal sizes do not prove equal offsets, so known values are read back once Open MPI has set them. */
const char *rucx_misread_struct(void)
{
    const opal_datatype_t *pair = &ompi_mpi_double_int.dt.super;
    if (ompi_request_empty.req_type != OMPI_REQUEST_NULL || !REQUEST_COMPLETE(&ompi_request_empty) ||
        ompi_request_empty.req_status.MPI_SOURCE != MPI_PROC_NULL ||
        ompi_request_empty.req_mpi_object.comm != MPI_COMM_WORLD)
        return "ompi_request_t";
    if (!rucx_reads_communicators())
        return "ompi_communicator_t or ompi_group_t";
    if (pair->size != sizeof(double) + sizeof(int) || pair->ub != 2 * sizeof(double) ||
        strcmp(ompi_mpi_double_int.dt.name, "MPI_DOUBLE_INT") != 0)
        return "ompi_datatype_t";
    return NULL;
}
