/* Descriptors, and what else a first message needs from the system, when they are short. */
#include "stopping.h"

#include <errno.h>
#include <sys/resource.h>
#include <sys/select.h>

static int word;

static void send_word(int to, int tag) { CHECK_EQ(MPI_Send(&rank, 1, MPI_INT, to, tag, WORLD), MPI_SUCCESS); }

static void recv_word(int from, int tag)
{
    CHECK_EQ(MPI_Recv(&word, 1, MPI_INT, from, tag, WORLD, MPI_STATUS_IGNORE), MPI_SUCCESS);
    CHECK_EQ(word, from);
}

static rlim_t soft_limit(void)
{
    struct rlimit limit;
    CHECK_EQ(getrlimit(RLIMIT_NOFILE, &limit), 0);
    return limit.rlim_cur;
}

/* The upper half stays outside MPI until the lower half has sent to all of it, and has left MPI in turn. */
static void first_sends_to_computing_ranks_complete(void)
{
    int half = size / 2;
    if (rank < half) {
        for (int to = half; to < size; to++)
            send_word(to, 0);
        send_word((rank + 1) % half, 1);
        recv_word((rank + half - 1) % half, 1);
        announce("sent", rank);
        for (int to = half; to < size; to++)
            await("received", to);
        return;
    }
    for (int from = 0; from < half; from++)
        await("sent", from);
    for (int from = 0; from < half; from++)
        recv_word(from, 0);
    announce("received", rank);
}

/* Each rank of the lower half stops one of the upper, whose process id it learns without MPI. */
static void stopped_ranks_hold_up_no_others(void)
{
    int half = size / 2;
    EVENT_PATH(path, "pid", rank % half);
    char pid[16] = "";
    if (rank >= half) {
        snprintf(pid, sizeof pid, "%d", getpid());
        CHECK_EQ(symlink(pid, path), 0);
        await("stopped", rank - half);
        for (int from = 0; from < half; from++)
            recv_word(from, 0);
        return;
    }
    while (readlink(path, pid, sizeof pid - 1) < 0)
        usleep(1000);
    stop(atoi(pid));
    announce("stopped", rank);
    for (int other = 0; other < half; other++)
        await("stopped", other);
    MPI_Request sends[half];
    for (int to = 0; to < half; to++)
        MPI_Isend(&rank, 1, MPI_INT, half + to, 0, WORLD, &sends[to]);
    announce("started", rank);
    for (int other = 0; other < half; other++)
        poll_until("started", other);
    send_word((rank + 1) % half, 1);
    recv_word((rank + half - 1) % half, 1);
    announce("done", rank);
    for (int other = 0; other < half; other++)
        poll_until("done", other);
    resume(atoi(pid));
    MPI_Waitall(half, sends, MPI_STATUSES_IGNORE);
}

static int files[FD_SETSIZE], file_count;

static void use_up_descriptors(int spared)
{
    while ((files[file_count] = open("/dev/null", O_RDONLY)) >= 0)
        CHECK(++file_count < FD_SETSIZE);
    CHECK_EQ(errno, EMFILE);
    for (; spared > 0; spared--)
        close(files[--file_count]);
}

static void give_back_descriptors(void)
{
    while (file_count > 0)
        close(files[--file_count]);
}

/* Arguments: the rank that is short, and how many descriptors it has left. With one, a receiver can accept
 * the connection but not the ring on it, and a sender can connect but make no ring. */
static void a_first_message_waits_for_descriptors(void)
{
    if (rank == atoi(case_args[0]))
        use_up_descriptors(atoi(case_args[1]));
    Transfer transfer = rank == 0 ? start_send(SHORT, 7, 1, 0, WORLD) : start_recv(SHORT, 0, 0, WORLD);
    poll_for(0.3);
    give_back_descriptors();
    if (rank == 0)
        finish_send(&transfer);
    else
        finish_recv(&transfer, SHORT, 7);
}

/* Argument: the rank that is short. Rank 0 stays out of MPI_Finalize, as 4.1's mpirun can hang if one rank aborts
 * while another is there. */
static void descriptors_never_come_back(void)
{
    if (rank == atoi(case_args[0]))
        use_up_descriptors(0);
    if (rank == 0) {
        /* The receiver must not accept the ring while it is still in MPI_Init. */
        poll_for(1);
        send_word(1, 0);
    }
    recv_word(1 - rank, 0);
}

/* The soft limit is 1024, and the hard one higher. */
static void peers_take_none_of_the_programs_descriptors(void)
{
    use_up_descriptors(0);
    int before = file_count;
    exchange_with_all(SHORT, WORLD);
    give_back_descriptors();
    exchange_with_all(SHORT, WORLD);
    use_up_descriptors(0);
    CHECK_EQ(file_count, before);
    give_back_descriptors();
    CHECK_EQ(soft_limit(), FD_SETSIZE);
    CHECK_EQ(system("test $(ulimit -Sn) = 1024"), 0);
}

static int lowest_free_descriptor(void)
{
    int file = open("/dev/null", O_RDONLY);
    close(file);
    return file;
}

/* The soft limit is above 1024, so nothing but their numbers keeps the program's within select's range. */
static void peers_leave_the_low_numbers_free(void)
{
    rlim_t limit = soft_limit();
    int lowest = lowest_free_descriptor();
    exchange_with_all(SHORT, WORLD);
    MPI_Barrier(WORLD);
    CHECK_EQ(lowest_free_descriptor(), lowest);
    CHECK_EQ(soft_limit(), limit);
}

static int descriptor_table_size(void)
{
    FILE *status = fopen("/proc/self/status", "r");
    char line[256];
    int entries = 0;
    while (!entries && fgets(line, sizeof line, status))
        sscanf(line, "FDSize: %d", &entries);
    fclose(status);
    CHECK(entries > 0);
    return entries;
}

/* A rank stands still for milliseconds while the kernel enlarges that table, and so do all that wait for it. */
static void no_call_enlarges_the_descriptor_table(void)
{
    enum { CALLS_FOR_A_BOARD = 32 };
    int before = descriptor_table_size();
    rlim_t limit = soft_limit();
    exchange_with_all(SHORT, WORLD);
    for (int call = 0; call < CALLS_FOR_A_BOARD; call++) {
        MPI_Request request;
        MPI_Barrier(WORLD);
        MPI_Ibarrier(WORLD, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
    CHECK_EQ(descriptor_table_size(), before);
    CHECK_EQ(soft_limit(), limit);
}

CASES(CASE(first_sends_to_computing_ranks_complete), CASE(stopped_ranks_hold_up_no_others),
      CASE(a_first_message_waits_for_descriptors), CASE(descriptors_never_come_back),
      CASE(peers_take_none_of_the_programs_descriptors), CASE(peers_leave_the_low_numbers_free),
      CASE(no_call_enlarges_the_descriptor_table))
