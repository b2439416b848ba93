/* A rank's own TCP sockets. Open MPI holds only PMIx's, if the job has no btl/tcp. */
#ifndef SOCKETS_H
#define SOCKETS_H

#include "../common.h"

#include <dirent.h>
#include <linux/sockios.h>
#include <netdb.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

typedef struct {
    int descriptor;
    bool listens;
    struct sockaddr_storage address;
    socklen_t address_len;
    char host[64], port[8];
} Socket;

enum { MOST_SOCKETS = 1024 };

typedef struct {
    int count;
    Socket at[MOST_SOCKETS];
} Sockets;

static inline int socket_option(int descriptor, int name)
{
    int value = 0;
    getsockopt(descriptor, SOL_SOCKET, name, &value, &(socklen_t){sizeof value});
    return value;
}

/* The result lasts until the next call. */
static inline const Sockets *own_sockets(void)
{
    static Sockets found;
    found.count = 0;
    DIR *descriptors = opendir("/proc/self/fd");
    CHECK(descriptors != NULL);
    for (struct dirent *entry; (entry = readdir(descriptors));) {
        Socket it = {.descriptor = atoi(entry->d_name), .address_len = sizeof it.address};
        struct sockaddr *address = (struct sockaddr *)&it.address;
        if (socket_option(it.descriptor, SO_PROTOCOL) != IPPROTO_TCP ||
            getsockname(it.descriptor, address, &it.address_len) != 0 ||
            getnameinfo(address, it.address_len, it.host, sizeof it.host, it.port, sizeof it.port,
                        NI_NUMERICHOST | NI_NUMERICSERV) != 0)
            continue;
        it.listens = socket_option(it.descriptor, SO_ACCEPTCONN);
        CHECK(found.count < MOST_SOCKETS);
        found.at[found.count++] = it;
    }
    closedir(descriptors);
    return &found;
}

#define FOR_EACH_SOCKET(it) \
    for (const Sockets *it##_all = own_sockets(); it##_all; it##_all = NULL) \
        for (const Socket *it = it##_all->at; it < it##_all->at + it##_all->count; it++)

/* PMIx's is on loopback, which joins no two hosts. */
static inline int connections_to_other_hosts(void)
{
    int count = 0;
    FOR_EACH_SOCKET(it)
        count += !it->listens && strcmp(it->host, "127.0.0.1") != 0;
    return count;
}

static inline bool has_unsent_bytes(void)
{
    FOR_EACH_SOCKET(it) {
        int unsent = 0;
        if (!it->listens && ioctl(it->descriptor, SIOCOUTQNSD, &unsent) == 0 && unsent > 0)
            return true;
    }
    return false;
}

#endif
