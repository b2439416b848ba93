/* Bounds on memory. */
#include "common.h"

/* A line of /proc/self/status, in bytes. */
static long memory_status(const char *field)
{
    char line[256];
    long kib = -1;
    FILE *file = fopen("/proc/self/status", "r");
    CHECK(file != NULL);
    while (fgets(line, sizeof line, file))
        if (strncmp(line, field, strlen(field)) == 0)
            kib = atol(line + strlen(field));
    fclose(file);
    CHECK(kib >= 0);
    return kib * KIB;
}

static void check_at_most(const char *what, long bytes, long limit)
{
    if (bytes > limit)
        FAIL("%s is %ld KiB, over the limit of %ld KiB", what, bytes / KIB, limit / KIB);
}

/* The first tenth of the rounds fills pools and touches rings. */
static void check_no_growth(int rounds, void (*round)(int))
{
    long settled = 0;
    for (int i = 0; i < rounds; i++) {
        if (i == rounds / 10)
            settled = memory_status("VmRSS:");
        round(i);
    }
    check_at_most("growth", memory_status("VmRSS:") - settled, 2 * MIB);
}

enum { WINDOW = 100 };
static MPI_Request window[2 * WINDOW];
static int outgoing, incoming[WINDOW];

static void start_window(int round)
{
    outgoing = round;
    MPI_Startall(COUNT_OF(window), window);
    MPI_Waitall(COUNT_OF(window), window, MPI_STATUSES_IGNORE);
    for (int i = 0; i < WINDOW; i++)
        CHECK_EQ(incoming[i], round);
}

static void persistent_starts(void)
{
    for (int i = 0; i < WINDOW; i++) {
        MPI_Recv_init(&incoming[i], 1, MPI_INT, prev, i, WORLD, &window[i]);
        MPI_Send_init(&outgoing, 1, MPI_INT, next, i, WORLD, &window[WINDOW + i]);
    }
    check_no_growth(1000000 / WINDOW, start_window);
    for (int i = 0; i < COUNT_OF(window); i++)
        MPI_Request_free(&window[i]);
}

/* A fresh tag, datatype and message handle each time, and a send that nobody waits for. */
static void use_short_lived_objects(int round)
{
    static uint8_t out[2 * TINY], in[2 * TINY];
    MPI_Datatype type = strided_bytes(TINY);
    MPI_Request requests[2];
    MPI_Message message;
    MPI_Status status;
    MPI_Irecv(in, 1, type, prev, 2 * round + 1, WORLD, &requests[0]);
    MPI_Cancel(&requests[0]);
    MPI_Wait(&requests[0], MPI_STATUS_IGNORE);
    MPI_Issend(out, 1, type, next, 2 * round, WORLD, &requests[1]);
    MPI_Request_free(&requests[1]);
    MPI_Mprobe(prev, 2 * round, WORLD, &message, MPI_STATUS_IGNORE);
    MPI_Mrecv(in, 1, type, &message, &status);
    CHECK_STATUS(status, prev, 2 * round, TINY);
    MPI_Type_free(&type);
}

static void short_lived_objects(void)
{
    check_no_growth(100000, use_short_lived_objects);
}

static void flood(void)
{
    enum { MESSAGES = 2000000, WORDS = KIB / sizeof(int) };
    int message[WORDS] = {0};
    if (rank == 1)
        poll_for(5);
    for (int i = 0; i < MESSAGES; i++) {
        if (rank == 0) {
            message[0] = message[WORDS - 1] = i;
            MPI_Send(message, WORDS, MPI_INT, 1, 0, WORLD);
        } else {
            MPI_Recv(message, WORDS, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE);
            CHECK_EQ(message[0], i);
            CHECK_EQ(message[WORDS - 1], i);
        }
    }
    check_at_most("the peak resident size", memory_status("VmHWM:"), 256 * MIB);
}

static long mapped_ring_bytes(void)
{
    char line[4400];
    unsigned long start, end, total = 0;
    FILE *maps = fopen("/proc/self/maps", "r");
    CHECK(maps != NULL);
    while (fgets(line, sizeof line, maps))
        if (strstr(line, "/memfd:rucx") && !strstr(line, "rucx-stall") && sscanf(line, "%lx-%lx", &start, &end) == 2)
            total += end - start;
    fclose(maps);
    return total;
}

static void shared_memory_after_all_to_all(void)
{
    exchange_with_all(TINY, WORLD);
    exchange_with_all(MEDIUM, WORLD);
    long mapped = mapped_ring_bytes();
    CHECK(mapped > 0);
    check_at_most("mapped shared memory", mapped, 4 * MIB);
}

/* They need only each ring's first page. */
static void shared_memory_after_a_few_messages(void)
{
    long before = memory_status("RssShmem:");
    exchange_with_all(TINY, WORLD);
    check_at_most("resident shared memory", memory_status("RssShmem:") - before, mapped_ring_bytes() / 4);
}

static void shared_memory_of_an_idle_job(void)
{
    poll_for(0.05);
    CHECK_EQ(mapped_ring_bytes(), 0);
    /* An early peer would connect to a rank that is still counting. */
    announce("counted", rank);
    for (int peer = 0; peer < size; peer++)
        await("counted", peer);
    exchange_with_all(TINY, WORLD);
    CHECK(mapped_ring_bytes() > 0);
}

CASES(CASE(persistent_starts), CASE(short_lived_objects), CASE(flood),
      CASE(shared_memory_after_all_to_all), CASE(shared_memory_of_an_idle_job),
      CASE(shared_memory_after_a_few_messages))
