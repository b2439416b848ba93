/* Requests, statuses, matched messages and the table of wait functions. */
#include "ompi_config.h"

#include "ompi/communicator/communicator.h"
#include "ompi/message/message.h"
#include "ompi/mca/pml/base/pml_base_request.h"

#include "shim.h"

_Static_assert(sizeof(mca_pml_base_request_t) <= RUCX_REQUEST_BYTES, "request size");

/* The host's own wait functions, which the wrappers call once there is nothing to wait for. */
static ompi_request_fns_t host;

void rucx_request_construct(mca_pml_base_request_t *request, const struct rucx_pml_calls *calls)
{
    OBJ_CONSTRUCT(request, mca_pml_base_request_t);
    OBJ_CONSTRUCT(&request->req_convertor, opal_convertor_t);
    request->req_ompi.req_start = calls->start;
    request->req_ompi.req_free = calls->request_free;
    request->req_ompi.req_cancel = calls->request_cancel;
}

void rucx_request_destruct(mca_pml_base_request_t *request)
{
    OBJ_DESTRUCT(&request->req_convertor);
    OBJ_DESTRUCT(request);
}

/* The completion callback stays, since callers set it before they start a persistent request. */
void rucx_request_activate(ompi_request_t *request)
{
    request->req_status.MPI_ERROR = MPI_SUCCESS;
    request->req_status._cancelled = 0;
    request->req_state = OMPI_REQUEST_ACTIVE;
    request->req_complete = REQUEST_PENDING;
}

/* Other components read a PML request's base fields unchecked. One that is not persistent is
 * active from here on. */
void rucx_request_prepare(mca_pml_base_request_t *request, const struct rucx_call *call,
                          bool sends, bool persistent)
{
    OMPI_REQUEST_INIT(&request->req_ompi, persistent);
    request->req_ompi.req_mpi_object.comm = call->comm;
    request->req_type = sends ? MCA_PML_REQUEST_SEND : MCA_PML_REQUEST_RECV;
    request->req_comm = call->comm;
    request->req_datatype = call->datatype;
    request->req_addr = call->buffer;
    request->req_count = call->count;
    request->req_peer = call->peer;
    request->req_tag = call->tag;
    if (persistent)
        request->req_ompi.req_status = ompi_status_empty;
    else
        rucx_request_activate(&request->req_ompi);
}

void rucx_request_call(const mca_pml_base_request_t *request, struct rucx_call *call)
{
    *call = (struct rucx_call){
        .buffer = request->req_addr,
        .count = request->req_count,
        .datatype = request->req_datatype,
        .comm = request->req_comm,
        .peer = request->req_peer,
        .tag = request->req_tag,
    };
}

/* Leaves MPI_ERROR alone, as the calls that return one status must. */
void rucx_status_fill(ompi_status_public_t *status, const struct rucx_outcome *outcome)
{
    status->MPI_SOURCE = outcome->source;
    status->MPI_TAG = outcome->tag;
    status->_ucount = outcome->bytes;
    status->_cancelled = outcome->cancelled;
}

void rucx_request_complete(ompi_request_t *request, const struct rucx_outcome *outcome)
{
    rucx_status_fill(&request->req_status, outcome);
    request->req_status.MPI_ERROR = outcome->error;
    /* Pairs with the fence in `is_pending`, and with the host's after a wait. */
    __atomic_thread_fence(__ATOMIC_RELEASE);
    ompi_request_complete(request, true);
}

void rucx_request_retire(ompi_request_t *request) { OMPI_REQUEST_FINI(request); }
ompi_request_t *rucx_request_null(void) { return MPI_REQUEST_NULL; }
ompi_request_t *rucx_request_empty(void) { return &ompi_request_empty; }

bool rucx_request_is_pml(const ompi_request_t *request)
{
    return request->req_type == OMPI_REQUEST_PML;
}

static bool is_active(const ompi_request_t *request)
{
    return request->req_state != OMPI_REQUEST_INACTIVE;
}

static bool is_pending(const ompi_request_t *request)
{
    if (!REQUEST_COMPLETE(request))
        return is_active(request);
    /* Pairs with the fence in `rucx_request_complete`. */
    __atomic_thread_fence(__ATOMIC_ACQUIRE);
    return false;
}

static bool has_failed(const ompi_request_t *request)
{
    return !is_pending(request) && is_active(request) && request->req_status.MPI_ERROR != 0;
}

bool rucx_request_is_pending(const ompi_request_t *request) { return is_pending(request); }

/* How many requests at the front have ended without an error. */
size_t rucx_requests_succeeded(ompi_request_t *const *requests, size_t count)
{
    size_t index = 0;
    while (index < count && !is_pending(requests[index]) && !has_failed(requests[index]))
        index++;
    return index;
}

bool rucx_requests_any_failed(ompi_request_t *const *requests, size_t count)
{
    for (size_t index = 0; index < count; index++)
        if (has_failed(requests[index]))
            return true;
    return false;
}

/* Whether a wait for any of them would block. */
bool rucx_requests_all_pending(ompi_request_t *const *requests, size_t count)
{
    bool any = false;
    for (size_t index = 0; index < count; index++) {
        if (is_pending(requests[index]))
            any = true;
        else if (is_active(requests[index]))
            return false;
    }
    return any;
}

void rucx_waits_install(const struct rucx_wait_calls *calls)
{
    host = ompi_request_functions;
    ompi_request_functions.req_wait = calls->wait;
    ompi_request_functions.req_wait_any = calls->wait_any;
    ompi_request_functions.req_wait_all = calls->wait_all;
    ompi_request_functions.req_wait_some = calls->wait_some;
}

void rucx_waits_restore(void)
{
    if (host.req_wait != NULL)
        ompi_request_functions = host;
}

int rucx_finish_wait(ompi_request_t **request, ompi_status_public_t *status)
{
    return host.req_wait(request, status);
}

int rucx_finish_wait_any(size_t count, ompi_request_t **requests, int *index,
                         ompi_status_public_t *status)
{
    return host.req_wait_any(count, requests, index, status);
}

int rucx_finish_wait_some(size_t count, ompi_request_t **requests, int *done, int *indices,
                          ompi_status_public_t *statuses)
{
    return host.req_wait_some(count, requests, done, indices, statuses);
}

/* Not the host's wait for all: given a request that has already failed, that one spins for ever
 * under MPI_THREAD_MULTIPLE, and it overlooks a failed persistent request. */
int rucx_finish_wait_all(size_t count, ompi_request_t **requests, ompi_status_public_t *statuses)
{
    int result = MPI_SUCCESS;
    for (size_t index = 0; index < count; index++) {
        ompi_status_public_t *status = statuses ? &statuses[index] : MPI_STATUS_IGNORE;
        int code = is_pending(requests[index]) ? MPI_ERR_PENDING
                                               : host.req_wait(&requests[index], status);
        if (status)
            status->MPI_ERROR = code;
        if (code != MPI_SUCCESS)
            result = MPI_ERR_IN_STATUS;
    }
    return result;
}

ompi_message_t *rucx_message_new(ompi_communicator_t *comm, int source, size_t bytes, void *state)
{
    ompi_message_t *message = ompi_message_alloc();
    if (message != NULL) {
        message->comm = comm;
        message->peer = source;
        message->count = bytes;
        message->req_ptr = state;
    }
    return message;
}

ompi_message_t *rucx_message_null(void) { return MPI_MESSAGE_NULL; }

/* Frees the handle, and returns its state. */
void *rucx_message_take(ompi_message_t **message)
{
    void *state = (*message)->req_ptr;
    ompi_message_return(*message);
    *message = MPI_MESSAGE_NULL;
    return state;
}
