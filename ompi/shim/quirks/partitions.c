/* From a partitioned send's second start on, Open MPI tests each partition's request before the program has
 * marked that partition ready. An inactive request passes a test, so the send would count as complete before
 * its bytes have left.
 *
 * Releases: 5.0.
 * Test: tests/ompi5, `partitions_arrive_in_any_order`. */
#include "shim.h"

#include "ompi/mca/part/part.h"
#include "ompi/mca/pml/base/pml_base_request.h"

static ompi_request_test_fn_t original_test;
static mca_part_base_module_progress_fn_t original_progress;
static __thread bool is_testing_partitions;

static int progress(void)
{
    bool was_testing = is_testing_partitions;
    is_testing_partitions = true;
    int events = original_progress();
    is_testing_partitions = was_testing;
    return events;
}

static int test(ompi_request_t **handle, int *is_complete, ompi_status_public_t *status)
{
    const ompi_request_t *request = *handle;
    if (request->req_state == OMPI_REQUEST_INACTIVE && request->req_type == OMPI_REQUEST_PML &&
        ((const mca_pml_base_request_t *)request)->req_type == MCA_PML_REQUEST_SEND && is_testing_partitions) {
        *is_complete = false;
        return OMPI_SUCCESS;
    }
    return original_test(handle, is_complete, status);
}

/* `rucx_waits_restore` puts the test back, and Open MPI withdraws the callback that it finds. */
void rucx_cure_partitions(void)
{
    if (mca_part.part_progress == NULL)
        return;
    original_test = ompi_request_functions.req_test;
    ompi_request_functions.req_test = test;
    original_progress = mca_part.part_progress;
    opal_progress_unregister(original_progress);
    opal_progress_register(mca_part.part_progress = progress);
}
