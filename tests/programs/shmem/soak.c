/* Seeded random MPI and OpenSHMEM traffic on several threads, while the two rails of netns-hosts are
 * cut and restored. Arguments: the seconds of traffic, the seed, and how often to sample resources. */
#include "../hosts/lab.h"
#include "soak/accesses.h"
#include "soak/messages.h"

#include <malloc.h>
#include <signal.h>
#include <stdatomic.h>

/* A round that takes longer than PATIENCE has hung. */
enum { THREADS = 2, PATIENCE = 120 };

static uint64_t seed;
static atomic_bool is_over;

/* Never both rails at once, but the next fault may come before a lane has recovered from the last. */
static void *cause_faults(void *count)
{
    for (Dice dice = {seed, 0}; !is_over; ++*(int *)count) {
        usleep(1000 * some_length(&dice, 3) * 1000 + 1000 * below(&dice, 1000));
        int host = 1 + below(&dice, 2), rail = below(&dice, 2);
        shell("netns-hosts %s h%d rail%d", below(&dice, 2) ? "cut" : "down", host, rail);
        for (int tenths = 10 * some_length(&dice, 4) + below(&dice, 10); tenths && !is_over; tenths--)
            usleep(100 * 1000);
        shell("netns-hosts restore h%d rail%d", host, rail);
    }
    return NULL;
}

typedef struct {
    int number, round;
    MPI_Comm control;
    long long bytes;
    pthread_t thread;
} Trader;

static void *trade(void *argument)
{
    Trader *trader = argument;
    Dice dice = dice_for(seed, trader->round, trader->number);
    trader->bytes += trade_messages(dice, trader->round, trader->control);
    return NULL;
}

static void play_round(Trader *traders, int round)
{
    alarm(PATIENCE);
    for (Trader *trader = traders; trader < traders + THREADS; trader++) {
        trader->round = round;
        CHECK_EQ(pthread_create(&trader->thread, NULL, trade, trader), 0);
    }
    access_memory(dice_for(seed, round, THREADS + rank), round);
    for (Trader *trader = traders; trader < traders + THREADS; trader++)
        pthread_join(trader->thread, NULL);
}

static void report_hang(int signal)
{
    (void)signal;
    FAIL("the round has lasted %d s", PATIENCE);
}

static void print_sample(void)
{
    int descriptors = 0;
    DIR *directory = opendir("/proc/self/fd");
    while (readdir(directory))
        descriptors++;
    closedir(directory);
    malloc_trim(0);
    struct mallinfo2 heap = mallinfo2();
    printf("sample %d %zu %lld %d\n", rank, heap.uordblks + heap.hblkhd, committed_bytes(), descriptors);
    fflush(stdout);
}

/* What is on its way, or awaits an acknowledgement, is no growth. So the ranks rest until idle
 * connections have given their buffers back, which takes 2 s. Returns the time spent. */
static double sample_at_rest(void)
{
    double start = MPI_Wtime();
    MPI_Barrier(WORLD);
    poll_for(3);
    print_sample();
    poll_for(0.5);
    MPI_Barrier(WORLD);
    return MPI_Wtime() - start;
}

static void random_traffic(void)
{
    double seconds = atof(case_args[0]), start = MPI_Wtime(), elapsed = 0;
    int samples = atoi(case_args[2]);
    seed = strtoull(case_args[1], NULL, 10);
    signal(SIGALRM, report_hang);
    /* Written now, so that it does not count as growth later. */
    Buffer attached = blank(THREADS * MESSAGES * LONGEST_BUFFERED / 4);
    MPI_Buffer_attach(attached.data, attached.len);
    FOR_EACH_PLACE(place)
        reset(place.base, 0, PLACE_BYTES);
    memset(models, 0, sizeof models);
    Trader traders[THREADS];
    for (int number = 0; number < THREADS; number++) {
        traders[number] = (Trader){.number = number};
        MPI_Comm_dup(WORLD, &traders[number].control);
    }
    int faults = 0, round = 0;
    pthread_t saboteur;
    if (rank == 0)
        CHECK_EQ(pthread_create(&saboteur, NULL, cause_faults, &faults), 0);
    for (int taken = 0; elapsed < seconds; round++) {
        play_round(traders, round);
        elapsed = MPI_Wtime() - start;
        MPI_Bcast(&elapsed, 1, MPI_DOUBLE, 0, WORLD);
        for (; taken < samples && taken + 1 <= samples * elapsed / seconds; taken++)
            start += sample_at_rest();
    }
    is_over = true;
    long long own = 0, bytes;
    for (Trader *trader = traders; trader < traders + THREADS; trader++) {
        own += trader->bytes;
        MPI_Comm_free(&trader->control);
    }
    MPI_Reduce(&own, &bytes, 1, MPI_LONG_LONG, MPI_SUM, 0, WORLD);
    if (rank == 0) {
        pthread_join(saboteur, NULL);
        printf("%d faults, %d messages of %lld MiB in all, %d accesses\n", faults, round * THREADS * MESSAGES,
               bytes / MIB, round * size * PLACES * 2 * ACCESSES);
    }
    MPI_Buffer_detach(&(void *){NULL}, &(int){0});
    RELEASE(attached);
}

static void start(void)
{
    int level;
    /* malloc_trim leaves the top of a thread's own arena, which would blur a sample by 10 MiB. */
    CHECK_EQ(mallopt(M_ARENA_MAX, 1), 1);
    CHECK_EQ(shmem_init_thread(SHMEM_THREAD_MULTIPLE, &level), 0);
    MPI_Query_thread(&level);
    CHECK_EQ(level, MPI_THREAD_MULTIPLE);
}

SHMEM_CASES_AFTER(start(), CASE(random_traffic))
