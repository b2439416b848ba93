/* MPI Sessions, and communicators that are made from groups. MPI_Init is called only where a case says so. */
#include "../common.h"

#include <dlfcn.h>
#include <pthread.h>
#include <sys/wait.h>

static MPI_Session session;
static MPI_Group everyone;

static void open_session(const char *level)
{
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, "thread_level", level);
    CHECK_EQ(MPI_Session_init(info, MPI_ERRORS_ARE_FATAL, &session), MPI_SUCCESS);
    MPI_Info_free(&info);
    MPI_Group_from_session_pset(session, "mpi://WORLD", &everyone);
    MPI_Group_rank(everyone, &rank);
    MPI_Group_size(everyone, &size);
    next = (rank + 1) % size;
    prev = (rank + size - 1) % size;
}

static void close_session(void)
{
    MPI_Group_free(&everyone);
    CHECK_EQ(MPI_Session_finalize(&session), MPI_SUCCESS);
}

static MPI_Comm from_group(MPI_Group group, const char *stem, int number)
{
    char tag[80];
    MPI_Comm comm;
    snprintf(tag, sizeof tag, "rucx.%s.%d", stem, number);
    CHECK_EQ(MPI_Comm_create_from_group(group, tag, MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm), MPI_SUCCESS);
    return comm;
}

static MPI_Group every_second_from(int first)
{
    MPI_Group group;
    MPI_Group_range_incl(everyone, 1, (int[][3]){{first, size - 1, 2}}, &group);
    return group;
}

/* Source and tag are the same in all, so only the communicator keeps the messages apart. */
static void check_separate(MPI_Comm *comms, int count, int seed)
{
    FOR_EACH_SIZE(len) {
        Transfer sends[count];
        for (int i = 0; i < count; i++)
            sends[i] = start_send(len, seed + i, next, 0, comms[i]);
        for (int i = count - 1; i >= 0; i--)
            recv_payload(len, seed + i, prev, 0, comms[i]);
        for (int i = 0; i < count; i++)
            finish_send(&sends[i]);
    }
}

static void check_sum(MPI_Comm comm, int weight)
{
    int own = weight, sum, members;
    MPI_Comm_size(comm, &members);
    MPI_Allreduce(&own, &sum, 1, MPI_INT, MPI_SUM, comm);
    CHECK_EQ(sum, members * weight);
}

static void communicators_of_one_group_stay_apart(void)
{
    open_session("MPI_THREAD_SINGLE");
    /* The ranks' own slots for the later communicators now differ. */
    MPI_Group self;
    MPI_Comm alone[size], comms[4];
    MPI_Group_from_session_pset(session, "mpi://SELF", &self);
    for (int i = 0; i < rank; i++)
        alone[i] = from_group(self, "alone", rank * size + i);
    comms[0] = from_group(everyone, "all", 0);
    comms[1] = from_group(everyone, "all", 1);
    MPI_Comm_dup(comms[0], &comms[2]);
    MPI_Comm_split(comms[1], 0, rank, &comms[3]);
    check_separate(comms, COUNT_OF(comms), 0);
    for (int i = 0; i < COUNT_OF(comms); i++) {
        check_sum(comms[i], i + 1);
        MPI_Comm_free(&comms[i]);
    }
    for (int i = 0; i < rank; i++) {
        exchange_every_size(alone[i]);
        MPI_Comm_free(&alone[i]);
    }
    MPI_Group_free(&self);
    close_session();
}

static void groups_form_an_intercommunicator(void)
{
    open_session("MPI_THREAD_SINGLE");
    MPI_Group own = every_second_from(rank % 2), other = every_second_from(1 - rank % 2);
    MPI_Comm inter, merged;
    CHECK_EQ(MPI_Intercomm_create_from_groups(own, 0, other, 0, "rucx.inter", MPI_INFO_NULL,
                                              MPI_ERRORS_ARE_FATAL, &inter), MPI_SUCCESS);
    exchange_every_size(inter);
    MPI_Intercomm_merge(inter, rank % 2, &merged);
    exchange_every_size(merged);
    MPI_Comm_free(&merged);
    MPI_Comm_free(&inter);
    MPI_Group_free(&own);
    MPI_Group_free(&other);
    close_session();
}

/* Each life uses a datatype's plan, which keeps state in Open MPI. */
static void live_once(int life)
{
    STEP("life %d", life);
    open_session("MPI_THREAD_SINGLE");
    MPI_Comm comm = from_group(everyone, "life", life);
    exchange_every_size(comm);
    MPI_Datatype type = strided_bytes(SHORT);
    Buffer out = filled_strided(SHORT, life);
    MPI_Request send;
    MPI_Isend(out.data, 1, type, next, 0, comm, &send);
    recv_payload(SHORT, life, prev, 0, comm);
    MPI_Wait(&send, MPI_STATUS_IGNORE);
    RELEASE(out);
    /* A program may leave its handles to the finalization. */
    if (life % 2 == 0)
        MPI_Type_free(&type);
    MPI_Comm_free(&comm);
}

/* In each life another rank finalizes only when the rest are well into their next start. */
static void a_process_starts_again_after_finalizing(void)
{
    for (int life = 0; life < 4; life++) {
        live_once(life);
        if (rank == life % size) {
            await("closed", life * size + next);
            usleep(300 * 1000);
        }
        close_session();
        announce("closed", life * size + rank);
    }
}

/* Windows travel over Open MPI's own transports, whose addresses change from life to life. */
static void windows_work_in_each_life(void)
{
    for (int life = 0; life < 3; life++) {
        char first_port[8];
        snprintf(first_port, sizeof first_port, "%d", 20000 + 100 * life);
        setenv("OMPI_MCA_btl_tcp_port_min_v4", first_port, 1);
        live_once(life);
        MPI_Comm comm = from_group(everyone, "window", life);
        MPI_Win window;
        int exposed = -1, sent = life * size + rank;
        MPI_Win_create(&exposed, sizeof exposed, 1, MPI_INFO_NULL, comm, &window);
        MPI_Win_fence(0, window);
        MPI_Put(&sent, 1, MPI_INT, next, 0, 1, MPI_INT, window);
        MPI_Win_fence(0, window);
        CHECK_EQ(exposed, life * size + prev);
        MPI_Win_free(&window);
        MPI_Comm_free(&comm);
        close_session();
    }
}

static void a_child_exits_between_two_lives(void)
{
    live_once(0);
    close_session();
    pid_t child = fork();
    if (child == 0)
        exit(0);
    int status;
    CHECK_EQ(waitpid(child, &status, 0), child);
    CHECK_EQ(status, 0);
    live_once(1);
    close_session();
}

/* This handler is the older, so it runs after the one that the first life left. */
static void an_exit_handler_closes_the_last_session(void)
{
    atexit(close_session);
    live_once(0);
    close_session();
    live_once(1);
}

/* Arguments: the number of lives, and how the process leaves after the last. */
static void exit_handlers_are_skipped_after_a_session(void)
{
    for (int life = 0; life < atoi(case_args[0]); life++) {
        live_once(life);
        close_session();
    }
    if (strcmp(case_args[1], "exec") == 0)
        execlp("true", "true", NULL);
    _exit(0);
}

static void exit_handlers_are_skipped_after_mpi_finalize(void)
{
    live_once(0);
    close_session();
    live_once(1);
    MPI_Init(NULL, NULL);
    close_session();
    MPI_Finalize();
    _exit(0);
}

static void a_session_lives_beside_the_world(void)
{
    open_session("MPI_THREAD_SINGLE");
    MPI_Comm comms[] = {from_group(everyone, "early", 0), WORLD};
    MPI_Init(NULL, NULL);
    check_separate(comms, 2, 0);
    MPI_Finalize();
    check_separate(comms, 1, 5);
    MPI_Comm_free(&comms[0]);
    close_session();
}

/* Closing a session has no barrier, and the receiver comes late. */
static void sends_outlive_their_senders_session(void)
{
    open_session("MPI_THREAD_SINGLE");
    MPI_Comm comm = from_group(everyone, "late", 0);
    if (rank == 0) {
        for (int from = 1; from < size; from++)
            await("sent", from);
        for (int from = 1; from < size; from++)
            FOR_EACH_SIZE(len)
                recv_payload(len, from, from, 0, comm);
    } else {
        FOR_EACH_SIZE(len) {
            Transfer send = start_send(len, rank, 0, 0, comm);
            MPI_Request_free(&send.request);
        }
        announce("sent", rank);
    }
    MPI_Comm_free(&comm);
    close_session();
}

enum { THREADS = 3, ROUNDS = 4 };

static void *make_and_use(void *index)
{
    int thread = (intptr_t)index;
    for (int round = 0; round < ROUNDS; round++) {
        STEP("thread %d, round %d", thread, round);
        MPI_Comm comm = from_group(everyone, "thread", thread * ROUNDS + round);
        check_separate(&comm, 1, thread * ROUNDS + round);
        check_sum(comm, thread + 1);
        MPI_Comm_free(&comm);
    }
    return NULL;
}

static void threads_make_communicators_of_one_group(void)
{
    open_session("MPI_THREAD_MULTIPLE");
    pthread_t threads[THREADS];
    for (intptr_t i = 0; i < THREADS; i++)
        CHECK_EQ(pthread_create(&threads[i], NULL, make_and_use, (void *)i), 0);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    close_session();
}

static void a_later_session_brings_threads(void)
{
    MPI_Init(NULL, NULL);
    exchange_every_size(WORLD);
    threads_make_communicators_of_one_group();
    MPI_Finalize();
}

static void duplications_overlap_a_creation(void)
{
    open_session("MPI_THREAD_SINGLE");
    MPI_Comm comms[5] = {from_group(everyone, "parent", 0), from_group(everyone, "parent", 1)};
    for (int round = 0; round < ROUNDS; round++) {
        MPI_Request duplications[2];
        MPI_Comm_idup(comms[0], &comms[2], &duplications[0]);
        MPI_Comm_idup(comms[1], &comms[3], &duplications[1]);
        MPI_Comm_create_group(comms[0], everyone, round, &comms[4]);
        MPI_Waitall(2, duplications, MPI_STATUSES_IGNORE);
        check_separate(comms, 5, round);
        for (int i = 2; i < 5; i++)
            MPI_Comm_free(&comms[i]);
    }
    MPI_Comm_free(&comms[0]);
    MPI_Comm_free(&comms[1]);
    close_session();
}

/* Rank 0 is held up just before Open MPI gives it the new communicator, while a second thread polls.
 * The others have theirs, and their first messages on it arrive meanwhile. */
static volatile bool holds_up_creation, must_stop;

/* rucx hands Open MPI the communicator's id through this routine. */
int PMIx_Info_load(void *info, const char *key, const void *value, uint16_t type)
{
    int (*real)(void *, const char *, const void *, uint16_t) = dlsym(RTLD_NEXT, "PMIx_Info_load");
    int status = real(info, key, value, type);
    if (holds_up_creation && key != NULL && strcmp(key, "pmix.grp.ctxid") == 0) {
        usleep(300 * 1000);
        announce("held", 0);
    }
    return status;
}

static void *keep_polling(void *comm)
{
    while (!must_stop)
        is_waiting(MPI_ANY_SOURCE, MPI_ANY_TAG, *(MPI_Comm *)comm);
    return NULL;
}

static void messages_may_precede_their_communicator(void)
{
    open_session("MPI_THREAD_MULTIPLE");
    MPI_Comm comms[2] = {from_group(everyone, "first", 0)};
    pthread_t poller;
    exchange_with_all(TINY, comms[0]);
    MPI_Barrier(comms[0]);
    if (rank == 0)
        CHECK_EQ(pthread_create(&poller, NULL, keep_polling, &comms[0]), 0);
    holds_up_creation = rank == 0;
    comms[1] = from_group(everyone, "second", 0);
    CHECK(is_announced("held", 0));
    must_stop = true;
    if (rank == 0)
        pthread_join(poller, NULL);
    check_separate(comms, 2, 0);
    MPI_Comm_free(&comms[0]);
    MPI_Comm_free(&comms[1]);
    close_session();
}

int main(int argc, char **argv)
{
    static const Case cases[] = {
        CASE(communicators_of_one_group_stay_apart), CASE(groups_form_an_intercommunicator),
        CASE(a_process_starts_again_after_finalizing), CASE(a_session_lives_beside_the_world),
        CASE(sends_outlive_their_senders_session), CASE(threads_make_communicators_of_one_group),
        CASE(duplications_overlap_a_creation), CASE(messages_may_precede_their_communicator),
        CASE(a_later_session_brings_threads), CASE(windows_work_in_each_life),
        CASE(a_child_exits_between_two_lives), CASE(an_exit_handler_closes_the_last_session),
        CASE(exit_handlers_are_skipped_after_a_session), CASE(exit_handlers_are_skipped_after_mpi_finalize),
    };
    find_case(argc, argv, cases, COUNT_OF(cases))->run();
    return 0;
}
