/* Listening, connecting and closing. */
#include "lab.h"
#include "sockets.h"

#include <arpa/inet.h>
#include <sys/resource.h>

/* Each address appears twice: for calls and for probes. */
static void print_listeners(void)
{
    FOR_EACH_SOCKET(it)
        if (it->listens)
            printf("%d %s %s\n", rank, it->host, it->port);
    exchange_every_size(WORLD);
}

/* With one rank on each host, and one rail. */
static void connections_are_made_on_first_use(void)
{
    enum { PER_LANE = 2 };
    poll_for(1.5);
    CHECK_EQ(connections_to_other_hosts(), 0);
    meet("counted");
    if (rank == 0)
        send_payload(LONG, 0, 1, 0, WORLD);
    if (rank == 1)
        recv_payload(LONG, 0, 0, 0, WORLD);
    poll_for(1.5);
    CHECK_EQ(connections_to_other_hosts(), rank < 2 ? PER_LANE : 0);
    meet("counted again");
}

/* Every rank has started all its sends before any makes progress. Arguments: the lanes of a pair,
 * and the ranks of a host. */
static void all_connect_at_once(void)
{
    enum { PER_LANE = 2, ROUNDS = COUNT_OF(SIZES) };
    Transfer sends[size][ROUNDS];
    meet("ready");
    for (int i = 0; i < ROUNDS; i++)
        for (int peer = 0; peer < size; peer++)
            sends[peer][i] = start_send(SIZES[i], rank + i, peer, 0, WORLD);
    meet("started");
    for (int peer = 0; peer < size; peer++)
        for (int i = 0; i < ROUNDS; i++)
            recv_payload(SIZES[i], peer + i, peer, 0, WORLD);
    for (int peer = 0; peer < size; peer++)
        for (int i = 0; i < ROUNDS; i++)
            finish_send(&sends[peer][i]);

    /* The connections that lost the race are closed. */
    int expected = PER_LANE * atoi(case_args[0]) * (size - atoi(case_args[1]));
    for (int tries = 0; tries < 100 && connections_to_other_hosts() != expected; tries++)
        poll_for(0.1);
    CHECK_EQ(connections_to_other_hosts(), expected);
    announce("counted", rank);
    for (int peer = 0; peer < size; peer++)
        poll_until("counted", peer);
}

static void *keep_the_queue_filled(void *unused)
{
    static const char filler[1000];
    struct sockaddr_in to = {AF_INET, htons(9), {inet_addr("10.88.0.2")}, {0}};
    int out = socket(AF_INET, SOCK_DGRAM, 0), room = 4096;
    CHECK_EQ(setsockopt(out, SOL_SOCKET, SO_SNDBUF, &room, sizeof room), 0);
    for (;;)
        sendto(out, filler, sizeof filler, 0, (struct sockaddr *)&to, sizeof to);
    return unused;
}

/* What the first host sends then takes some 20 ms. Unlike netem, this works on any kernel with tbf. */
static void delay_the_rail(void)
{
    shell("PATH=$PATH:/usr/sbin:/sbin tc qdisc replace dev rail0 root tbf rate 1mbit burst 1600 limit 64kb");
    in_background(keep_the_queue_filled);
    usleep(100 * 1000);
}

/* Rank 0 calls rank 1 to watch it, and tests more rarely than a connection is dialled anew. */
static void a_rare_poller_connects(void)
{
    enum { HEAD_START = 10, MOST_TESTS = 40 };
    if (rank == 1) {
        poll_until("calling", 0);
        send_payload(SHORT, 7, 0, 0, WORLD);
        return;
    }
    delay_the_rail();
    Transfer recv = start_recv(SHORT, 1, 0, WORLD);
    for (int tests = 0, is_done = 0; !is_done; tests++) {
        CHECK(tests < MOST_TESTS);
        if (tests == HEAD_START)
            announce("calling", 0);
        usleep(300 * 1000);
        MPI_Request_get_status(recv.request, &is_done, MPI_STATUS_IGNORE);
    }
    finish_recv(&recv, SHORT, 7);
}

static void barrier(void)
{
    MPI_Barrier(WORLD);
}

/* Rank 0 enters MPI_Finalize long before rank 1 receives. The argument says whether they have
 * spoken by then. */
static void finalize_with_sends_pending(void)
{
    enum { MESSAGES = 40 };
    if (strcmp(case_args[0], "connected") == 0)
        exchange_with_all(TINY, WORLD);
    if (rank == 1) {
        await("finalizing", 0);
        sleep(PEER_TIMEOUT + 2);
    }
    for (int i = 0; i < MESSAGES; i++) {
        int len = SIZES[i % COUNT_OF(SIZES)];
        if (rank == 0) {
            Transfer send = start_send(len, i, 1, 0, WORLD);
            MPI_Request_free(&send.request);
        } else {
            recv_payload(len, i, 0, 0, WORLD);
        }
    }
    announce("finalizing", rank);
}

/* The sends are complete, but their bytes are still in the sender's socket, behind a slow link. */
static void finalize_with_bytes_in_flight(void)
{
    exchange_with_all(TINY, WORLD);
    for (int i = 0; i < 200; i++)
        (rank == 0 ? send_payload : recv_payload)(16 * KIB, i, 1 - rank, 0, WORLD);
}

static void use_up_descriptors(void)
{
    CHECK_EQ(setrlimit(RLIMIT_NOFILE, &(struct rlimit){256, 256}), 0);
    while (open("/dev/null", O_RDONLY) >= 0)
        ;
}

/* Rank 0 sends to rank 1. Arguments: the rank without descriptors, and the source of the receive. */
static void no_descriptors_left(void)
{
    meet("ready");
    if (rank == atoi(case_args[0]))
        use_up_descriptors();
    else
        usleep(200 * 1000);
    if (rank == 0)
        MPI_Ssend(NULL, 0, MPI_BYTE, 1, 0, WORLD);
    else
        MPI_Recv(NULL, 0, MPI_BYTE, strcmp(case_args[1], "any") == 0 ? MPI_ANY_SOURCE : 0, 0, WORLD,
                 MPI_STATUS_IGNORE);
}

CASES(CASE(print_listeners), CASE(connections_are_made_on_first_use), CASE(all_connect_at_once),
      CASE(barrier), CASE(finalize_with_sends_pending), CASE(finalize_with_bytes_in_flight),
      CASE(no_descriptors_left), CASE(a_rare_poller_connects))
