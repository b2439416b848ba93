/* Waiting a limited time for a launcher's answer, which comes on PMIx's thread. */
#pragma once

#include <errno.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

/* The asker and PMIx's thread each own this, as either may outlast the other. */
struct question {
    atomic_int owners;
    sem_t answered;
    void *bytes;
    size_t len;
};

/* `size` leaves room for whatever else must last as long. NULL without memory. */
static inline struct question *new_question(size_t size)
{
    struct question *question = calloc(1, size);
    if (question != NULL) {
        atomic_init(&question->owners, 2);
        sem_init(&question->answered, 0, 0);
    }
    return question;
}

static inline void let_go(struct question *question)
{
    if (atomic_fetch_sub(&question->owners, 1) > 1)
        return;
    sem_destroy(&question->answered);
    free(question->bytes);
    free(question);
}

/* The answerer's last use of the question. `bytes` may be NULL. */
static inline void give_answer(struct question *question, const void *bytes, size_t len)
{
    if (bytes != NULL && (question->bytes = malloc(len)) != NULL)
        memcpy(question->bytes, bytes, question->len = len);
    sem_post(&question->answered);
    let_go(question);
}

/* The asker's last use of it. False if `seconds` pass, unless that is 0. The caller frees the bytes. */
static inline bool take_answer(struct question *question, int seconds, void **bytes, size_t *len)
{
    struct timespec deadline;
    clock_gettime(CLOCK_MONOTONIC, &deadline);
    deadline.tv_sec += seconds;
    int failed;
    do
        failed = seconds == 0 ? sem_wait(&question->answered)
                              : sem_clockwait(&question->answered, CLOCK_MONOTONIC, &deadline);
    while (failed && errno == EINTR);
    if (!failed)
        *bytes = question->bytes, *len = question->len, question->bytes = NULL;
    let_go(question);
    return !failed;
}
