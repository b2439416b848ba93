/* Calls that meet a full backlog, a crowd, or a lack of descriptors or ports. */
#include "lab.h"
#include "visitors.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/resource.h>

/* Longer than peer_timeout=1, and than a call rings. */
enum { HARDSHIP = 4 };

/* A receive that named its source would call that rank. */
static void receive_from_anyone(int count)
{
    Buffer buffer = blank(TINY);
    for (int i = 0; i < count; i++)
        MPI_Recv(buffer.data, TINY, MPI_BYTE, MPI_ANY_SOURCE, 0, WORLD, MPI_STATUS_IGNORE);
    CHECK_PAYLOAD(buffer.data, TINY, 0);
    RELEASE(buffer);
}

static void last_sends_to_first(void)
{
    rank == 0 ? receive_from_anyone(1) : send_payload(TINY, 0, 0, 0, WORLD);
}

/* For a listener these two fields are the connections that wait, and the limit. */
static bool has_full_backlog(void)
{
    FOR_EACH_SOCKET(it) {
        struct tcp_info info;
        CHECK_EQ(getsockopt(it->descriptor, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){sizeof info}), 0);
        if (it->listens && info.tcpi_unacked > info.tcpi_sacked)
            return true;
    }
    return false;
}

/* All others send to rank 0. The argument is a command that it runs once its backlog is full. */
static void backlog_is_full(void)
{
    meet("ready");
    if (rank > 0) {
        send_payload(TINY, 0, 0, 0, WORLD);
        return;
    }
    while (!has_full_backlog())
        usleep(10 * 1000);
    shell("%s", case_args[0]);
    receive_from_anyone(size - 1);
}

/* The host of rank 0 is cut off while the last rank waits for room in its backlog. */
static void host_with_a_full_backlog_falls_silent(void)
{
    meet("ready");
    if (rank == 0) {
        while (!has_full_backlog())
            usleep(10 * 1000);
        announce("full", 0);
        sleep(2);
        shell("netns-hosts cut h1");
        announce("fault", 0);
        sleep(REPORT_DEADLINE);
        FAIL("the last rank still waits");
    } else if (rank < size - 1) {
        MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
        MPI_Send(NULL, 0, MPI_BYTE, 0, 0, WORLD);
        pause();
    }
    await("full", 0);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    CHECK(MPI_Send(NULL, 0, MPI_BYTE, 0, 0, WORLD) != MPI_SUCCESS);
    CHECK(is_announced("fault", 0));
    puts("reported");
    fflush(stdout);
    MPI_Abort(WORLD, 1);
}

/* Rank 1 keeps a crowd at rank 0, while what rank 2 sends there is held up. The arguments are the
 * commands that start and end the delay. */
static void slow_caller_in_a_crowd(void)
{
    enum { HOST, PEST, CALLER };
    Socket listener;
    if (rank == HOST) {
        listener = own_listener();
        MPI_Send(&listener, sizeof listener, MPI_BYTE, PEST, 0, WORLD);
        shell("%s", case_args[0]);
        announce("delayed", 0);
        receive_from_anyone(1);
    } else if (rank == PEST) {
        int crowd[2 * HELD_AT_MOST];
        MPI_Recv(&listener, sizeof listener, MPI_BYTE, HOST, 0, WORLD, MPI_STATUS_IGNORE);
        await("delayed", 0);
        for (double end = MPI_Wtime() + 2.5; MPI_Wtime() < end;) {
            for (int i = 0; i < COUNT_OF(crowd); i++)
                crowd[i] = babble(&listener, 1, 0);
            usleep(50 * 1000);
            for (int i = 0; i < COUNT_OF(crowd); i++)
                reset_connection(crowd[i]);
        }
        shell("%s", case_args[1]);
    } else {
        await("delayed", 0);
        send_payload(TINY, 0, HOST, 0, WORLD);
    }
}

static int hoard[256], hoarded;

static void give_back(int count)
{
    CHECK(count <= hoarded);
    while (count-- > 0)
        close(hoard[--hoarded]);
}

static void leave_descriptors(int count)
{
    CHECK_EQ(setrlimit(RLIMIT_NOFILE, &(struct rlimit){COUNT_OF(hoard), COUNT_OF(hoard)}), 0);
    while ((hoard[hoarded] = open("/dev/null", O_RDONLY)) >= 0)
        hoarded++;
    give_back(count);
}

/* Every call crosses one. The argument is the number of descriptors that are free. */
static void all_call_with_few_descriptors(void)
{
    Transfer sends[size];
    leave_descriptors(atoi(case_args[0]));
    meet("ready");
    for (int peer = 0; peer < size; peer++)
        sends[peer] = start_send(TINY, rank, peer, 0, WORLD);
    usleep(200 * 1000);
    for (int peer = 0; peer < size; peer++)
        recv_payload(TINY, peer, peer, 0, WORLD);
    for (int peer = 0; peer < size; peer++)
        finish_send(&sends[peer]);
    give_back(hoarded);
    MPI_Barrier(WORLD);
}

/* All ranks call each other with every descriptor free. The argument bounds the sockets that connecting may add. */
static void all_call_with_few_sockets(void)
{
    MPI_Request requests[2 * size];
    int before = own_sockets()->count;
    meet("ready");
    for (int peer = 0; peer < size; peer++) {
        MPI_Isend(NULL, 0, MPI_BYTE, peer, 0, WORLD, &requests[peer]);
        MPI_Irecv(NULL, 0, MPI_BYTE, peer, 0, WORLD, &requests[size + peer]);
    }
    for (int is_done = 0; !is_done; usleep(1000)) {
        MPI_Testall(2 * size, requests, &is_done, MPI_STATUSES_IGNORE);
        if (own_sockets()->count > before + atoi(case_args[0]))
            FAIL("%d sockets have become %d", before, own_sockets()->count);
    }
    /* PMIx's connection, and two for each of loopback and the wildcard. */
    CHECK(before <= 8);
    exchange_every_size(WORLD);
}

/* A visitor that stayed in the backlog would in time fail the receive, as a peer there must. */
static void visitor_meets_no_descriptors(void)
{
    Socket listener;
    if (rank == 0) {
        listener = own_listener();
        MPI_Send(&listener, sizeof listener, MPI_BYTE, 1, 0, WORLD);
        leave_descriptors(1);
        hoard[hoarded++] = open("exhausted.0", O_CREAT | O_WRONLY, 0600);
        receive_from_anyone(1);
        give_back(hoarded);
    } else {
        MPI_Recv(&listener, sizeof listener, MPI_BYTE, 0, 0, WORLD, MPI_STATUS_IGNORE);
        await("exhausted", 0);
        for (int i = 0; i < 3; i++)
            CHECK(recv(babble(&listener, 1000, 2), &(char){0}, 1, 0) <= 0);
        send_payload(TINY, 0, 0, 0, WORLD);
    }
}

static void *give_back_later(void *unused)
{
    sleep(HARDSHIP);
    give_back(hoarded);
    return unused;
}

/* Rank 0 sends to rank 1. Arguments: the rank that is short, and the descriptors that it has left. */
static void descriptors_come_back(void)
{
    if (rank == atoi(case_args[0])) {
        leave_descriptors(atoi(case_args[1]) + 1);
        meet("ready");
        hoard[hoarded++] = open("/dev/null", O_RDONLY);
        in_background(give_back_later);
    } else {
        meet("ready");
        usleep(200 * 1000);
    }
    rank == 0 ? send_payload(TINY, 0, 1, 0, WORLD) : receive_from_anyone(1);
}

static void set_ports(const char *range)
{
    shell("echo %s >/proc/sys/net/ipv4/ip_local_port_range", range);
}

static void *widen_ports_later(void *unused)
{
    sleep(HARDSHIP);
    set_ports("32768 60999");
    return unused;
}

/* Rank 0's host has one port, and a lane needs two. The argument says whether more come. */
static void ports_are_short(void)
{
    if (rank == 1) {
        receive_from_anyone(1);
        return;
    }
    set_ports("20000 20000");
    if (strcmp(case_args[0], "briefly") == 0)
        in_background(widen_ports_later);
    send_payload(TINY, 0, 1, 0, WORLD);
}

CASES(CASE(backlog_is_full), CASE(host_with_a_full_backlog_falls_silent), CASE(slow_caller_in_a_crowd),
      CASE(all_call_with_few_descriptors), CASE(all_call_with_few_sockets), CASE(descriptors_come_back),
      CASE(ports_are_short), CASE(visitor_meets_no_descriptors), CASE(last_sends_to_first))
