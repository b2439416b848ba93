/* Intercommunicators, within a job and between jobs. */
#include "common.h"

static void check_wildcards_report_remote_ranks(MPI_Comm inter)
{
    int me, peers;
    MPI_Comm_rank(inter, &me);
    MPI_Comm_remote_size(inter, &peers);
    Transfer sends[peers];
    for (int peer = 0; peer < peers; peer++)
        sends[peer] = start_send(SHORT, me, peer, me, inter);
    for (int i = 0; i < peers; i++) {
        MPI_Status status;
        MPI_Probe(MPI_ANY_SOURCE, MPI_ANY_TAG, inter, &status);
        CHECK_EQ(status.MPI_SOURCE, status.MPI_TAG);
        recv_payload(SHORT, status.MPI_SOURCE, status.MPI_SOURCE, status.MPI_TAG, inter);
    }
    for (int peer = 0; peer < peers; peer++)
        finish_send(&sends[peer]);
}

static void use_intercommunicator(MPI_Comm inter, bool high)
{
    int peers, one = 1, counted;
    MPI_Comm_remote_size(inter, &peers);
    exchange_every_size(inter);
    MPI_Allreduce(&one, &counted, 1, MPI_INT, MPI_SUM, inter);
    CHECK_EQ(counted, peers);

    MPI_Comm copy, merged;
    MPI_Comm_dup(inter, &copy);
    check_wildcards_report_remote_ranks(copy);
    MPI_Comm_free(&copy);
    MPI_Intercomm_merge(inter, high, &merged);
    exchange_every_size(merged);
    MPI_Comm_free(&merged);
}

/* The halves differ in size, and their ranks run against the world's. */
static MPI_Comm split_by_parity(void)
{
    MPI_Comm half;
    MPI_Comm_split(WORLD, rank % 2, -rank, &half);
    return half;
}

static void intercommunicator_addresses_the_remote_group(void)
{
    MPI_Comm half = split_by_parity(), inter;
    int other_leader = (size - 1) % 2 == rank % 2 ? size - 2 : size - 1;
    MPI_Intercomm_create(half, 0, WORLD, other_leader, 0, &inter);
    use_intercommunicator(inter, rank % 2);
    MPI_Comm_free(&inter);
    MPI_Comm_free(&half);
}

static void connect_and_accept_join_two_groups(void)
{
    MPI_Comm half = split_by_parity(), inter;
    char port[MPI_MAX_PORT_NAME] = "";
    int server = size - 1;
    if (rank == server)
        MPI_Open_port(MPI_INFO_NULL, port);
    MPI_Bcast(port, sizeof port, MPI_CHAR, server, WORLD);
    (rank % 2 == server % 2 ? MPI_Comm_accept : MPI_Comm_connect)(port, MPI_INFO_NULL, 0, half,
                                                                  &inter);
    use_intercommunicator(inter, rank % 2);
    MPI_Comm_disconnect(&inter);
    if (rank == server)
        MPI_Close_port(port);
    MPI_Comm_free(&half);
}

/* The children share one host: Open MPI 4.1.4 cannot start a brood that spans two, with any PML. */
static MPI_Comm spawn(const char *child_case, int children)
{
    char program[4096] = "", *args[] = {(char *)child_case, NULL};
    CHECK(readlink("/proc/self/exe", program, sizeof program - 1) > 0);
    MPI_Comm inter;
    MPI_Info placement = MPI_INFO_NULL;
    if (children > 1) {
        MPI_Info_create(&placement);
        MPI_Info_set(placement, "map_by", "ppr:2:node");
    }
    MPI_Comm_spawn(program, args, children, placement, 0, WORLD, &inter, MPI_ERRCODES_IGNORE);
    if (children > 1)
        MPI_Info_free(&placement);
    return inter;
}

static MPI_Comm parent(void)
{
    MPI_Comm inter;
    MPI_Comm_get_parent(&inter);
    CHECK(inter != MPI_COMM_NULL);
    return inter;
}

static void child(void)
{
    MPI_Comm inter = parent();
    use_intercommunicator(inter, true);
    exchange_every_size(WORLD);
    MPI_Comm_disconnect(&inter);
}

/* The second brood repeats the ranks of the first, whose exit must not pass for a failure. */
static void spawned_jobs_talk_to_their_parents_and_leave(void)
{
    for (int brood = 0; brood < 2; brood++) {
        MPI_Comm inter = spawn("child", 2);
        use_intercommunicator(inter, false);
        MPI_Comm_disconnect(&inter);
    }
    poll_for(2.5);
    exchange_every_size(WORLD);
}

static void meet_sibling(bool accepts)
{
    MPI_Comm inter = parent(), sibling;
    char port[MPI_MAX_PORT_NAME] = "";
    if (accepts) {
        MPI_Open_port(MPI_INFO_NULL, port);
        MPI_Send(port, sizeof port, MPI_CHAR, 0, 0, inter);
        MPI_Comm_accept(port, MPI_INFO_NULL, 0, WORLD, &sibling);
        MPI_Close_port(port);
    } else {
        MPI_Recv(port, sizeof port, MPI_CHAR, 0, 0, inter, MPI_STATUS_IGNORE);
        MPI_Comm_connect(port, MPI_INFO_NULL, 0, WORLD, &sibling);
    }
    use_intercommunicator(sibling, accepts);
    MPI_Comm_disconnect(&sibling);
    MPI_Comm_disconnect(&inter);
}

static void accepting_child(void)
{
    meet_sibling(true);
}

static void connecting_child(void)
{
    meet_sibling(false);
}

static void connect_and_accept_join_jobs_that_have_never_met(void)
{
    MPI_Comm server = spawn("accepting_child", 1), client = spawn("connecting_child", 1);
    char port[MPI_MAX_PORT_NAME];
    MPI_Recv(port, sizeof port, MPI_CHAR, 0, 0, server, MPI_STATUS_IGNORE);
    MPI_Send(port, sizeof port, MPI_CHAR, 0, 0, client);
    MPI_Comm_disconnect(&server);
    MPI_Comm_disconnect(&client);
}

/* The server sends first, so it cannot wait for a client to make itself known. */
static void serve_two_clients(void)
{
    char port[MPI_MAX_PORT_NAME];
    MPI_Open_port(MPI_INFO_NULL, port);
    MPI_Publish_name("server", MPI_INFO_NULL, port);
    announce("serving", 0);
    for (int client = 0; client < 2; client++) {
        MPI_Comm inter;
        MPI_Comm_accept(port, MPI_INFO_NULL, 0, WORLD, &inter);
        send_payload(LONG, 1, 0, 0, inter);
        recv_payload(LONG, 2, 0, 0, inter);
        MPI_Comm_disconnect(&inter);
    }
}

static void visit_server(void)
{
    char port[MPI_MAX_PORT_NAME];
    MPI_Comm inter;
    puts(getenv("PMIX_NAMESPACE"));
    MPI_Lookup_name("server", MPI_INFO_NULL, port);
    MPI_Comm_connect(port, MPI_INFO_NULL, 0, WORLD, &inter);
    recv_payload(LONG, 1, 0, 0, inter);
    send_payload(LONG, 2, 0, 0, inter);
    MPI_Comm_disconnect(&inter);
}

CASES(CASE(serve_two_clients), CASE(visit_server), CASE(intercommunicator_addresses_the_remote_group), CASE(connect_and_accept_join_two_groups),
      CASE(spawned_jobs_talk_to_their_parents_and_leave), CASE(child),
      CASE(connect_and_accept_join_jobs_that_have_never_met), CASE(accepting_child),
      CASE(connecting_child))
