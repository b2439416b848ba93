/* Connections without the key, which one rank makes to the listener of another in its own job. */
#ifndef VISITORS_H
#define VISITORS_H

#include "sockets.h"

enum { CROWD = 300, HELD_AT_MOST = 64 };

static inline Socket own_listener(void)
{
    FOR_EACH_SOCKET(it)
        if (it->listens)
            return *it;
    FAIL("this rank does not listen");
}

static inline int visit(const Socket *listener)
{
    int visitor = socket(listener->address.ss_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    CHECK(visitor >= 0);
    CHECK_EQ(connect(visitor, (struct sockaddr *)&listener->address, listener->address_len), 0);
    return visitor;
}

/* Sends as much as the listener takes. Seeds 0 and 1 give the least and the greatest lengths. */
static inline int babble(const Socket *listener, int len, int seed)
{
    int visitor = visit(listener);
    Buffer noise = filled(len, seed);
    if (seed < 2)
        memset(noise.data, -seed, len);
    setsockopt(visitor, SOL_SOCKET, SO_SNDTIMEO, &(struct timeval){.tv_usec = 20000},
               sizeof(struct timeval));
    send(visitor, noise.data, len, MSG_NOSIGNAL);
    RELEASE(noise);
    return visitor;
}

static inline void reset_connection(int visitor)
{
    setsockopt(visitor, SOL_SOCKET, SO_LINGER, &(struct linger){1, 0}, sizeof(struct linger));
    close(visitor);
}

/* Leaves a crowd connected for the rest of the job. */
static inline void pester(const Socket *listener)
{
    STEP("a scan");
    for (int i = 0; i < 500; i++)
        i % 2 ? reset_connection(visit(listener)) : (void)close(visit(listener));
    STEP("garbage");
    for (int len = 1; len < 200; len++)
        for (int seed = 0; seed < 3; seed++)
            close(babble(listener, len, seed < 2 ? seed : len + 1));
    for (int seed = 0; seed < 20; seed++)
        reset_connection(babble(listener, 4 * MIB, seed));
    STEP("a crowd");
    for (int i = 0; i < CROWD; i++) {
        int visitor = babble(listener, i % 3 ? i % 100 : 0, i % 7);
        if (i % 3 == 1)
            shutdown(visitor, SHUT_WR);
    }
    /* These stay mute, so that every place for a visitor is taken. */
    for (int i = 0; i < 2 * HELD_AT_MOST; i++)
        visit(listener);
}

typedef struct {
    int sockets;
    long resident_bytes;
} Usage;

static inline Usage own_usage(void)
{
    Usage usage = {.sockets = own_sockets()->count};
    FILE *file = fopen("/proc/self/statm", "r");
    CHECK(file != NULL && fscanf(file, "%*d %ld", &usage.resident_bytes) == 1);
    fclose(file);
    usage.resident_bytes *= getpagesize();
    return usage;
}

static inline void check_bounded_since(Usage before)
{
    Usage now = own_usage();
    if (now.sockets > before.sockets + HELD_AT_MOST)
        FAIL("%d sockets have become %d", before.sockets, now.sockets);
    if (now.resident_bytes > before.resident_bytes + 16 * MIB)
        FAIL("%ld resident bytes have become %ld", before.resident_bytes, now.resident_bytes);
}

#endif
