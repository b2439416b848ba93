/* The performance variables, as a tool reads them. */
#include "../common.h"

#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/time.h>

enum { TAG = 7, MESSAGES = 5 };

static MPI_T_pvar_session session;

static MPI_T_pvar_handle handle_of(const char *name, int class)
{
    int index, count;
    MPI_T_pvar_handle handle;
    STEP("%s", name);
    CHECK_EQ(MPI_T_pvar_get_index(name, class, &index), MPI_SUCCESS);
    CHECK_EQ(MPI_T_pvar_handle_alloc(session, index, NULL, &handle, &count), MPI_SUCCESS);
    CHECK_EQ(count, 1);
    return handle;
}

static long long value_of(MPI_T_pvar_handle handle)
{
    unsigned long long value;
    CHECK_EQ(MPI_T_pvar_read(session, handle, &value), MPI_SUCCESS);
    return (long long)value;
}

static void start_tool(void)
{
    int provided;
    CHECK_EQ(MPI_T_init_thread(MPI_THREAD_MULTIPLE, &provided), MPI_SUCCESS);
    CHECK_EQ(MPI_T_pvar_session_create(&session), MPI_SUCCESS);
}

static void they_count_what_happens(void)
{
    bool sends = rank == 0;
    MPI_T_pvar_handle messages =
        handle_of(sends ? "pml_rucx_sent_messages" : "pml_rucx_received_messages", MPI_T_PVAR_CLASS_COUNTER);
    MPI_T_pvar_handle bytes =
        handle_of(sends ? "pml_rucx_sent_bytes" : "pml_rucx_received_bytes", MPI_T_PVAR_CLASS_AGGREGATE);
    MPI_T_pvar_handle backlog = handle_of("pml_rucx_unexpected_messages", MPI_T_PVAR_CLASS_LEVEL);
    MPI_T_pvar_handle held = handle_of("pml_rucx_unexpected_bytes", MPI_T_PVAR_CLASS_LEVEL);
    MPI_T_pvar_handle inside = handle_of("pml_rucx_communication_time", MPI_T_PVAR_CLASS_TIMER);
    MPI_T_pvar_handle waiting = handle_of("pml_rucx_waiting_time", MPI_T_PVAR_CLASS_TIMER);
    announce("ready", rank);
    await("ready", 1 - rank);
    if (sends) {
        usleep(100 * 1000);
        for (int i = 0; i < MESSAGES; i++)
            send_payload(SHORT, 0, 1, TAG + i, WORLD);
    } else {
        MPI_Probe(0, TAG + MESSAGES - 1, WORLD, MPI_STATUS_IGNORE);
        CHECK_EQ(value_of(backlog), MESSAGES);
        CHECK(value_of(held) >= MESSAGES * SHORT);
        for (int i = 0; i < MESSAGES; i++)
            recv_payload(SHORT, 0, 0, TAG + i, WORLD);
        CHECK(value_of(waiting) > 0 && value_of(waiting) <= value_of(inside));
    }
    CHECK_EQ(value_of(backlog), 0);
    CHECK_EQ(value_of(messages), MESSAGES);
    CHECK_EQ(value_of(bytes), MESSAGES * SHORT);
    MPI_T_pvar_session_free(&session);
    MPI_T_finalize();
}

static atomic_bool is_over;

static void *keep_reading(void *backlog)
{
    while (!is_over) {
        CHECK(value_of(backlog) <= 2 * MESSAGES);
        usleep(100);
    }
    return NULL;
}

/* MPI runs at MPI_THREAD_SINGLE, where the engine takes no lock. */
static void a_tool_has_a_thread(void)
{
    pthread_t tool;
    pthread_create(&tool, NULL, keep_reading, handle_of("pml_rucx_unexpected_messages", MPI_T_PVAR_CLASS_LEVEL));
    for (int round = 0; round < 5000; round++) {
        for (int i = 0; i < MESSAGES; i++)
            send_payload(TINY, i, next, TAG + i, WORLD);
        for (int i = MESSAGES; i-- > 0;)
            recv_payload(TINY, i, prev, TAG + i, WORLD);
    }
    is_over = true;
    pthread_join(tool, NULL);
    MPI_T_pvar_session_free(&session);
    MPI_T_finalize();
}

static MPI_T_pvar_handle sampled;
static volatile long long last_sample;

static void take_sample(int signal)
{
    (void)signal;
    long long sample = value_of(sampled);
    CHECK(sample >= last_sample);
    last_sample = sample;
}

/* Open MPI keeps a tool's handles for as long as the tool has not finalized. */
static void a_tool_samples_by_a_timer_and_after_the_end(void)
{
    send_payload(TINY, 0, next, TAG, WORLD);
    recv_payload(TINY, 0, prev, TAG, WORLD);
    sampled = handle_of("pml_rucx_sent_messages", MPI_T_PVAR_CLASS_COUNTER);
    sigset_t alarms;
    sigemptyset(&alarms);
    sigaddset(&alarms, SIGALRM);
    signal(SIGALRM, take_sample);
    pthread_sigmask(SIG_UNBLOCK, &alarms, NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 2000}, {0, 2000}}, NULL);
    for (int round = 0; round < 50 * 1000; round++) {
        send_payload(TINY, 0, next, TAG, WORLD);
        recv_payload(TINY, 0, prev, TAG, WORLD);
    }
    signal(SIGALRM, SIG_IGN);
    MPI_Finalize();
    CHECK(value_of(sampled) >= 50 * 1000 && value_of(sampled) < 51 * 1000);
    exit(0);
}

/* Open MPI's threads inherit the mask, which leaves the alarms to the thread that is in MPI. */
static void prepare(void)
{
    sigset_t alarms;
    sigemptyset(&alarms);
    sigaddset(&alarms, SIGALRM);
    pthread_sigmask(SIG_BLOCK, &alarms, NULL);
    start_tool();
}

CASES_AFTER(prepare(), CASE(they_count_what_happens), CASE(a_tool_has_a_thread),
            CASE(a_tool_samples_by_a_timer_and_after_the_end))
