/* Asking Open MPI 5.0's launcher for a peer's address. It may have to ask the peer's host, which never
 * answers for a process that has ended, and it ignores PMIX_TIMEOUT. So the wait is timed here. */
#include "ompi_config.h"

#include <errno.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "opal/util/proc.h"

#include "series.h"

/* The asker and PMIx's thread each own this, as either may outlast the other. PMIx reads the name and
 * the key until it answers. */
struct question {
    atomic_int owners;
    sem_t answered;
    void *bytes;
    size_t len;
    pmix_proc_t peer;
    pmix_key_t key;
};

static void let_go(struct question *question)
{
    if (atomic_fetch_sub(&question->owners, 1) > 1)
        return;
    sem_destroy(&question->answered);
    free(question->bytes);
    free(question);
}

static void answer(pmix_status_t status, pmix_value_t *value, void *asked)
{
    struct question *question = asked;
    if (status == PMIX_SUCCESS && value != NULL && value->type == PMIX_BYTE_OBJECT) {
        question->len = value->data.bo.size;
        question->bytes = malloc(question->len);
        if (question->bytes != NULL)
            memcpy(question->bytes, value->data.bo.bytes, question->len);
    }
    sem_post(&question->answered);
    let_go(question);
}

static bool is_answered_within(struct question *question, int seconds)
{
    struct timespec deadline;
    clock_gettime(CLOCK_MONOTONIC, &deadline);
    deadline.tv_sec += seconds;
    int failed;
    do
        failed = seconds == 0 ? sem_wait(&question->answered)
                              : sem_clockwait(&question->answered, CLOCK_MONOTONIC, &deadline);
    while (failed && errno == EINTR);
    return !failed;
}

int rucx_series_fetch(opal_process_name_t peer, const char *key, int seconds, void **bytes, size_t *len)
{
    struct question *question = calloc(1, sizeof *question);
    if (question == NULL)
        return OPAL_ERR_OUT_OF_RESOURCE;
    atomic_init(&question->owners, 2);
    sem_init(&question->answered, 0, 0);
    OPAL_PMIX_CONVERT_NAME(&question->peer, &peer);
    PMIX_LOAD_KEY(question->key, key);
    pmix_status_t status = PMIx_Get_nb(&question->peer, question->key, NULL, 0, answer, question);
    if (status != PMIX_SUCCESS)
        answer(status, NULL, question);

    int code = OPAL_ERR_TIMEOUT;
    /* With an asynchronous exchange, a peer that starts late may have published nothing yet. */
    if (is_answered_within(question, opal_pmix_base_async_modex ? 0 : seconds)) {
        *bytes = question->bytes;
        *len = question->len;
        question->bytes = NULL;
        code = *bytes != NULL ? OPAL_SUCCESS : OPAL_ERR_NOT_FOUND;
    }
    let_go(question);
    return code;
}
