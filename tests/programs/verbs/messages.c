/* Messages whose way through the adapter matters. */
#include "../stopping.h"

#include <sys/mman.h>

static void stopped_sender_is_read(void)
{
    int pid = getpid();
    MPI_Bcast(&pid, 1, MPI_INT, 1, WORLD);
    if (rank == 1) {
        Transfer send = start_send(LONG, 0, 0, 0, WORLD);
        poll_until("received", 0);
        finish_send(&send);
    } else {
        MPI_Probe(1, 0, WORLD, MPI_STATUS_IGNORE);
        stop(pid);
        recv_payload(LONG, 0, 1, 0, WORLD);
        resume(pid);
        announce("received", 0);
    }
}

/* A registration that outlived its mapping would send, or fill, the pages of an earlier round. */
static void remapped_buffers(void)
{
    uint8_t *address = NULL;
    for (int round = 0; round < 4; round++) {
        STEP("round %d", round);
        int flags = MAP_PRIVATE | MAP_ANONYMOUS | (address ? MAP_FIXED_NOREPLACE : 0);
        address = mmap(address, LONG, PROT_READ | PROT_WRITE, flags, -1, 0);
        CHECK(address != MAP_FAILED);
        if (rank == 0) {
            fill(address, LONG, round);
            MPI_Send(address, LONG, MPI_BYTE, 1, 0, WORLD);
        } else {
            MPI_Recv(address, LONG, MPI_BYTE, 0, 0, WORLD, MPI_STATUS_IGNORE);
            CHECK_PAYLOAD(address, LONG, round);
        }
        CHECK_EQ(munmap(address, LONG), 0);
    }
}

/* The others send all they can, while rank 0 keeps leaving MPI. */
static void slow_receiver(void)
{
    enum { MESSAGES = 300 };
    exchange_with_all(TINY, WORLD);
    for (int i = 0; i < MESSAGES; i++) {
        int len = (int[]){TINY, SHORT, 20 * KIB}[i % 3];
        if (rank != 0)
            send_payload(len, i + rank, 0, 0, WORLD);
        else if (i % 100 == 0)
            sleep(1);
        for (int sender = 1; rank == 0 && sender < size; sender++)
            recv_payload(len, i + sender, sender, 0, WORLD);
    }
}

static int queue_pairs_on_the_host(void)
{
    int count = 0;
    char line[400];
    FILE *listing = popen("rdma resource show qp", "r");
    CHECK(listing != NULL);
    while (fgets(line, sizeof line, listing))
        count += strstr(line, "type RC") != NULL;
    CHECK_EQ(pclose(listing), 0);
    return count;
}

/* Of all the ranks only the first two ever speak. */
static void queue_pairs_are_made_on_first_use(void)
{
    announce("started", rank);
    if (rank == 0) {
        for (int peer = 0; peer < size; peer++)
            await("started", peer);
        CHECK_EQ(queue_pairs_on_the_host(), 0);
        announce("counted", 0);
        recv_payload(SHORT, 0, 1, 0, WORLD);
        CHECK_EQ(queue_pairs_on_the_host(), 2);
        announce("counted", 1);
    } else if (rank == 1) {
        await("counted", 0);
        send_payload(SHORT, 0, 0, 0, WORLD);
    }
    await("counted", 1);
}

CASES(CASE(stopped_sender_is_read), CASE(remapped_buffers), CASE(slow_receiver),
      CASE(queue_pairs_are_made_on_first_use))
