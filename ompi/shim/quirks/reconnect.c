/* Letting a process start again after it has finalized, and leave by _exit if it does not.
 *
 * PMIx 5.0's server can take an orderly disconnection for a loss: if it sees the socket close before
 * it has noted the farewell, or while another process has opened the next fence. Later fences then
 * complete without that process, and the job hangs. So no connection closes before the process ends.
 * The first says its farewell, which the launcher remembers, and its socket stays open. The second is
 * kept for all further lives.
 *
 * Releases: 5.0.
 * Test: tests/ompi5, `a_process_starts_again_after_finalizing`, `exit_handlers_may_be_skipped` and
 * `windows_work_in_each_life`. */
#include "shim.h"

#include <dirent.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "ompi/proc/proc.h"
#include "opal/mca/pmix/pmix-internal.h"

#include "rucx/process.h"

/* Open MPI starts and ends under its own lock, and a program may not exit while it does either. */
static pid_t keeper;
static unsigned references;
static bool has_exit_handler;
static atomic_bool has_said_farewell;

/* The server is on this host, where no other has its port. */
static bool leads_to_server(int descriptor, uintptr_t port)
{
    union {
        struct sockaddr any;
        struct sockaddr_in v4;
        struct sockaddr_in6 v6;
    } own, peer;
    if (getsockname(descriptor, &own.any, &(socklen_t){sizeof own}) != 0 ||
        getpeername(descriptor, &peer.any, &(socklen_t){sizeof peer}) != 0)
        return false;
    if (peer.any.sa_family == AF_INET)
        return ntohs(peer.v4.sin_port) == port && own.v4.sin_addr.s_addr == peer.v4.sin_addr.s_addr;
    return peer.any.sa_family == AF_INET6 && ntohs(peer.v6.sin6_port) == port &&
           IN6_ARE_ADDR_EQUAL(&own.v6.sin6_addr, &peer.v6.sin6_addr);
}

/* Runs as PMIx's thread ends, which PMIx_Finalize waits for between the answer to its farewell and
 * shutting the socket down. It gets another socket to do that to. */
static void hold_socket(void *port)
{
    has_said_farewell = true;
    DIR *descriptors = opendir("/proc/self/fd");
    if (descriptors == NULL)
        return;
    for (struct dirent *entry; (entry = readdir(descriptors)) != NULL;) {
        int descriptor = atoi(entry->d_name);
        if (descriptor <= STDERR_FILENO || !leads_to_server(descriptor, (uintptr_t)port))
            continue;
        int decoy = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
        if (decoy >= 0 && fcntl(descriptor, F_DUPFD_CLOEXEC, STDERR_FILENO + 1) >= 0)
            dup2(decoy, descriptor);
        if (decoy >= 0)
            close(decoy);
        break;
    }
    closedir(descriptors);
}

/* PMIx calls this on its own thread. A URI ends with the port. */
static void watch_thread(pmix_status_t status, pmix_value_t *uri, void *unused)
{
    static pthread_key_t key;
    static bool has_key;
    const char *colon = status == PMIX_SUCCESS && uri->type == PMIX_STRING ? strrchr(uri->data.string, ':') : NULL;
    has_key = has_key || pthread_key_create(&key, hold_socket) == 0;
    if (has_key && colon != NULL)
        pthread_setspecific(key, (void *)(uintptr_t)atoi(colon + 1));
}

/* A forked child inherits this handler, but the connection is its parent's. */
static void disconnect(void)
{
    has_exit_handler = false;
    if (keeper != getpid())
        return;
    keeper = 0;
    /* Open MPI takes over a reference that it finds at its start, so fewer may be left than were taken. */
    for (; references > 0 && PMIx_Initialized(); references--)
        PMIx_Finalize(NULL, 0);
}

void rucx_launcher_keep(void)
{
    if (opal_process_info.is_singleton)
        return;
    if (!has_said_farewell) {
        PMIx_Get_nb(&opal_process_info.myprocid, PMIX_SERVER_URI, NULL, 0, watch_thread, NULL);
        return;
    }
    has_exit_handler = has_exit_handler || atexit(disconnect) == 0;
    if (has_exit_handler && PMIx_Init(NULL, NULL, 0) == PMIX_SUCCESS) {
        references++;
        keeper = getpid();
    }
}

void rucx_launcher_hand_back(void) { keeper = 0; }

/* A kept connection has cached what the peers published in their last life, such as btl/tcp's ports.
 * PMIX_GET_REFRESH_CACHE does not renew that, but asking for a key that is not cached does. For other
 * hosts the launcher's own copy is as old, and an asynchronous start promises no new one yet. */
void rucx_launcher_refresh(const char *key_of_this_life)
{
    enum { PATIENCE_SECONDS = 10 };
    if (references == 0 || opal_pmix_base_async_modex)
        return;
    size_t count = 0;
    ompi_proc_t **procs = ompi_proc_get_allocated(&count);
    for (size_t at = 0; procs != NULL && at < count; at++) {
        if (procs[at] == ompi_proc_local() || !OPAL_PROC_ON_LOCAL_NODE(procs[at]->super.proc_flags))
            continue;
        void *bytes = NULL;
        size_t len;
        uint64_t name = rucx_pack_name(procs[at]->super.proc_name);
        rucx_address_fetch(name, key_of_this_life, PATIENCE_SECONDS, &bytes, &len);
        free(bytes);
    }
    free(procs);
}
