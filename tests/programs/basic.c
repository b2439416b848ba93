/* Plain traffic, for tests whose subject is how the job is launched. */
#include "common.h"

/* Arguments: messages, bytes. Nothing else travels, so the statistics are exact. */
static void one_way(void)
{
    int messages = atoi(case_args[0]), len = atoi(case_args[1]);
    for (int i = 0; i < messages; i++) {
        if (rank == 0)
            send_payload(len, i, 1, 0, WORLD);
        else if (rank == 1)
            recv_payload(len, i, 0, 0, WORLD);
    }
}

static void all_to_all(void)
{
    exchange_every_size(WORLD);
}

static void silence(void) {}

static void barrier(void)
{
    MPI_Barrier(WORLD);
}

/* Ranks wait in MPI_Recv on even laps and in MPI_Wait on odd ones. */
static void pass_token(int laps, int pause_us)
{
    for (int lap = 0; lap < laps; lap++) {
        int hop = lap * size + rank;
        if (rank == 0) {
            usleep(pause_us);
            send_payload(TINY, hop, next, 0, WORLD);
        }
        int incoming = lap * size + prev;
        if (lap % 2 == 0) {
            recv_payload(TINY, incoming, prev, 0, WORLD);
        } else {
            Transfer recv = start_recv(TINY, prev, 0, WORLD);
            finish_recv(&recv, TINY, incoming);
        }
        if (rank != 0)
            send_payload(TINY, hop, next, 0, WORLD);
    }
}

static void token_ring(void)
{
    pass_token(100, 0);
}

/* The pauses are long enough for the waiting ranks to fall asleep. */
static void slow_token_ring(void)
{
    pass_token(10, 30000);
}

CASES(CASE(one_way), CASE(all_to_all), CASE(silence), CASE(barrier), CASE(token_ring),
      CASE(slow_token_ring))
