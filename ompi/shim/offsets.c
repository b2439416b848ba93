/* Run at build time: prints, as Rust constants, where the few fields lie that a short message
 * touches. A call into the shim for each would cost as much as the message itself. It also
 * prints the values of Open MPI's constants. */
#include "ompi_config.h"

#include <stdio.h>

#include "ompi/communicator/communicator.h"
#include "ompi/datatype/ompi_datatype.h"
#include "ompi/mca/coll/base/coll_base_util.h"
#include "ompi/mca/pml/base/pml_base_request.h"
#include "ompi/mca/pml/pml.h"
#include "ompi/win/win.h"

/* Rust reads the field as `rust`, which has `bytes` bytes. */
#define FIELD(name, type, member, rust, bytes)                                                    \
    do {                                                                                          \
        _Static_assert(sizeof(((type *)0)->member) == (bytes), #member " is " rust);              \
        printf("pub const " #name ": Field<" rust "> = Field::at(%zu);\n", offsetof(type, member)); \
    } while (0)
#define REQUEST(name, member, rust, bytes) FIELD(name, mca_pml_base_request_t, member, rust, bytes)
#define VALUE(name, rust, value) printf("pub const " #name ": " rust " = %ld;\n", (long)(value))
#define MPI(name) VALUE(name, "i32", MPI_##name)

int main(void)
{
    FIELD(COMM_STATE, ompi_communicator_t, c_pml_comm, "*mut c_void", 8);
    FIELD(WINDOW_MODULE, ompi_win_t, w_osc_module, "*mut c_void", 8);

    FIELD(DATATYPE_FLAGS, ompi_datatype_t, super.flags, "u16", 2);
    FIELD(DATATYPE_SIZE, ompi_datatype_t, super.size, "usize", 8);
    FIELD(DATATYPE_TRUE_LB, ompi_datatype_t, super.true_lb, "isize", 8);
    FIELD(DATATYPE_SLOT, ompi_datatype_t, pml_data, "u64", 8);
    VALUE(BASIC_FLAGS, "u16", OMPI_DATATYPE_FLAG_PREDEFINED | OPAL_DATATYPE_FLAG_NO_GAPS);

    VALUE(REQUEST_BYTES, "usize", sizeof(mca_pml_base_request_t));
    REQUEST(TYPE, req_ompi.req_type, "i32", 4);
    REQUEST(STATUS_SOURCE, req_ompi.req_status.MPI_SOURCE, "i32", 4);
    REQUEST(STATUS_TAG, req_ompi.req_status.MPI_TAG, "i32", 4);
    REQUEST(STATUS_ERROR, req_ompi.req_status.MPI_ERROR, "i32", 4);
    REQUEST(STATUS_CANCELLED, req_ompi.req_status._cancelled, "i32", 4);
    REQUEST(STATUS_BYTES, req_ompi.req_status._ucount, "usize", 8);
    REQUEST(COMPLETION, req_ompi.req_complete, "usize", 8);
    REQUEST(STATE, req_ompi.req_state, "i32", 4);
    REQUEST(PERSISTENT, req_ompi.req_persistent, "bool", 1);
    REQUEST(FORTRAN_HANDLE, req_ompi.req_f_to_c_index, "i32", 4);
    REQUEST(FREE, req_ompi.req_free, "usize", 8);
    REQUEST(CANCEL, req_ompi.req_cancel, "usize", 8);
    REQUEST(CALLBACK, req_ompi.req_complete_cb, "usize", 8);
    REQUEST(ERROR_COMM, req_ompi.req_mpi_object.comm, "NonNull<c_void>", 8);
    REQUEST(DIRECTION, req_type, "i32", 4);
    REQUEST(COMM, req_comm, "NonNull<c_void>", 8);
    REQUEST(DATATYPE, req_datatype, "NonNull<c_void>", 8);
    REQUEST(BUFFER, req_addr, "*mut u8", 8);
    REQUEST(COUNT, req_count, "usize", 8);
    REQUEST(PEER, req_peer, "i32", 4);
    REQUEST(TAG, req_tag, "i32", 4);
    /* With room for what a later release of the series may add. */
    VALUE(COLL_REQUEST_BYTES, "usize", sizeof(ompi_coll_base_nbc_request_t) + 32);
    VALUE(TYPE_PML, "i32", OMPI_REQUEST_PML);
    VALUE(PENDING, "usize", REQUEST_PENDING);
    VALUE(COMPLETED, "usize", REQUEST_COMPLETED);
    VALUE(STATE_INVALID, "i32", OMPI_REQUEST_INVALID);
    VALUE(STATE_INACTIVE, "i32", OMPI_REQUEST_INACTIVE);
    VALUE(STATE_ACTIVE, "i32", OMPI_REQUEST_ACTIVE);
    VALUE(NO_FORTRAN_HANDLE, "i32", MPI_UNDEFINED);
    VALUE(DIRECTION_SEND, "i32", MCA_PML_REQUEST_SEND);
    VALUE(DIRECTION_RECEIVE, "i32", MCA_PML_REQUEST_RECV);

    VALUE(SEND_SYNCHRONOUS, "u32", MCA_PML_BASE_SEND_SYNCHRONOUS);
    VALUE(SEND_BUFFERED, "u32", MCA_PML_BASE_SEND_BUFFERED);
    VALUE(SEND_STANDARD, "u32", MCA_PML_BASE_SEND_STANDARD);
    VALUE(TIMED_OUT, "i32", OPAL_ERR_TIMEOUT);
    MPI(ANY_SOURCE), MPI(ANY_TAG), MPI(SUCCESS), MPI(UNDEFINED);
    MPI(ERR_BUFFER), MPI(ERR_ROOT), MPI(ERR_REQUEST), MPI(ERR_TRUNCATE), MPI(ERR_OTHER), MPI(ERR_IN_STATUS);
    MPI(ERR_ARG), MPI(ERR_GROUP), MPI(ERR_NO_MEM), MPI(ERR_OP), MPI(ERR_RANK), MPI(ERR_TYPE);
    MPI(ERR_RMA_ATTACH), MPI(ERR_RMA_FLAVOR), MPI(ERR_RMA_RANGE), MPI(ERR_RMA_SHARED), MPI(ERR_RMA_SYNC);
    MPI(LOCK_EXCLUSIVE), MPI(MODE_NOCHECK), MPI(MODE_NOSUCCEED), MPI(PROC_NULL);
    return 0;
}
