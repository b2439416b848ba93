/* Requests, statuses, matched messages and the table of wait and test functions. */
#include "shim.h"

#include "ompi/communicator/communicator.h"
#include "ompi/message/message.h"
#include "ompi/mca/pml/base/pml_base_request.h"

/* The error of a request whose wait a failure has interrupted. Without fault tolerance none has it. */
#ifdef MPI_ERR_PROC_FAILED_PENDING
enum { INTERRUPTED = MPI_ERR_PROC_FAILED_PENDING };
#else
enum { INTERRUPTED = MPI_ERR_PENDING };
#endif

/* Open MPI's own wait functions, which the wrappers call once there is nothing to wait for. */
static ompi_request_fns_t original;

void rucx_request_construct(rucx_request handle, const struct rucx_pml_calls *calls)
{
    mca_pml_base_request_t *request = (mca_pml_base_request_t *)handle;
    OBJ_CONSTRUCT(request, mca_pml_base_request_t);
    OBJ_CONSTRUCT(&request->req_convertor, opal_convertor_t);
    request->req_addr = NULL;
    request->req_ompi.req_persistent = false;
    /* MPI_Start calls this directly, and a PML that wraps ours must see the send. */
    request->req_ompi.req_start = mca_pml.pml_start;
    request->req_ompi.req_free = calls->request_free;
    request->req_ompi.req_cancel = calls->request_cancel;
}

void rucx_request_destruct(rucx_request request)
{
    OBJ_DESTRUCT(&((mca_pml_base_request_t *)request)->req_convertor);
    OBJ_DESTRUCT(request);
}

void rucx_status_fill(ompi_status_public_t *status, int source, int tag, size_t bytes, bool cancelled)
{
    status->MPI_SOURCE = source;
    status->MPI_TAG = tag;
    status->_ucount = bytes;
    status->_cancelled = cancelled;
}

void rucx_status_set_error(ompi_status_public_t *status, int error)
{
    if (status != MPI_STATUS_IGNORE)
        status->MPI_ERROR = error;
}

void rucx_request_complete(ompi_request_t *request, const struct rucx_outcome *outcome)
{
    /* Open MPI cancels a request that a failure has doomed, after giving it its error. */
    int given = request->req_status.MPI_ERROR;
    bool is_doomed = outcome->cancelled && given != MPI_SUCCESS && given != INTERRUPTED;
    rucx_status_fill(&request->req_status, outcome->source, outcome->tag, outcome->bytes, outcome->cancelled && !is_doomed);
    request->req_status.MPI_ERROR = is_doomed ? given : outcome->error;
    /* Pairs with the Acquire load in `Request::is_complete`, and Open MPI's fence after a wait. */
    __atomic_thread_fence(__ATOMIC_RELEASE);
    ompi_request_complete(request, true);
}

void rucx_request_retire(ompi_request_t *request) { OMPI_REQUEST_FINI(request); }

void rucx_request_copy_status(rucx_request request, ompi_status_public_t *statuses, size_t index)
{
    statuses[index] = request->req_status;
}

void rucx_waits_install(const struct rucx_wait_calls *calls, const struct rucx_test_calls *tests)
{
    original = ompi_request_functions;
    ompi_request_functions.req_wait = calls->wait;
    ompi_request_functions.req_wait_any = calls->wait_any;
    ompi_request_functions.req_wait_all = calls->wait_all;
    ompi_request_functions.req_wait_some = calls->wait_some;
    if (tests != NULL) {
        ompi_request_functions.req_test = tests->test;
        ompi_request_functions.req_test_any = tests->test_any;
        ompi_request_functions.req_test_all = tests->test_all;
        ompi_request_functions.req_test_some = tests->test_some;
    }
    if (WITH_QUIRKS_PARTITIONS)
        rucx_cure_partitions();
    if (WITH_QUIRKS_LAST_BARRIER)
        rucx_skip_last_barrier();
}

void rucx_waits_restore(void)
{
    if (original.req_wait != NULL)
        ompi_request_functions = original;
}

int rucx_finish_wait(ompi_request_t **request, ompi_status_public_t *status)
{
    return original.req_wait(request, status);
}

int rucx_finish_wait_any(size_t count, ompi_request_t **requests, int *index,
                         ompi_status_public_t *status)
{
    return original.req_wait_any(count, requests, index, status);
}

int rucx_finish_wait_some(size_t count, ompi_request_t **requests, int *done, int *indices,
                          ompi_status_public_t *statuses)
{
    return original.req_wait_some(count, requests, done, indices, statuses);
}

int rucx_finish_listed(ompi_request_t **request, ompi_status_public_t *statuses, size_t index,
                       bool pending)
{
    ompi_status_public_t *status = statuses ? &statuses[index] : MPI_STATUS_IGNORE;
    if ((*request)->req_state == OMPI_REQUEST_INACTIVE) {
        if (status)
            *status = ompi_status_empty;
        return MPI_SUCCESS;
    }
    int waiting = (*request)->req_status.MPI_ERROR == INTERRUPTED ? INTERRUPTED : MPI_ERR_PENDING;
    int code = pending ? waiting : original.req_wait(request, status);
    rucx_status_set_error(status, code);
    return code;
}

ompi_message_t *rucx_message_new(ompi_communicator_t *comm, int source, size_t bytes, uint64_t state)
{
    ompi_message_t *message = ompi_message_alloc();
    if (message != NULL) {
        message->comm = comm;
        message->peer = source;
        message->count = bytes;
        message->req_ptr = (void *)(uintptr_t)state;
    }
    return message;
}

ompi_message_t *rucx_message_null(void) { return MPI_MESSAGE_NULL; }

uint64_t rucx_message_take(ompi_message_t **message, ompi_communicator_t **comm)
{
    _Static_assert(sizeof(uintptr_t) == sizeof(uint64_t), "a pointer holds the state");
    uint64_t state = (uintptr_t)(*message)->req_ptr;
    *comm = (*message)->comm;
    ompi_message_return(*message);
    *message = MPI_MESSAGE_NULL;
    return state;
}
