/* What every test program shares: checks, payloads, guarded buffers and the table of cases.
 *
 * Most cases send to `next` and receive from `prev`, so that the same code tests the self link
 * with one rank and a link between processes with more. */
#ifndef COMMON_H
#define COMMON_H

#define _GNU_SOURCE
#include <endian.h>
#include <fcntl.h>
#include <mpi.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD
#define KIB 1024
#define MIB (1024 * KIB)
#define COUNT_OF(array) ((int)(sizeof(array) / sizeof((array)[0])))

/* With default parameters these take: one slot, eager, and a rendezvous that fits a ring and one
 * that does not. */
enum { TINY = 8, SHORT = 3001, MEDIUM = 100 * KIB + 3, LONG = MIB + 5 };
static const int SIZES[] = {TINY, SHORT, MEDIUM, LONG};
#define FOR_EACH_SIZE(len) \
    for (int len##_at = 0, len; len##_at < COUNT_OF(SIZES) && (len = SIZES[len##_at]); len##_at++)

static int rank, size, next, prev;
/* The command line after the name of the case. */
static char **case_args;

/* Checks */

static __thread char step_text[160];

/* Names the step of a loop, for the report of any check that fails in it. */
#define STEP(...) snprintf(step_text, sizeof step_text, __VA_ARGS__)

__attribute__((noreturn, format(printf, 3, 4))) static inline void
fail_at(const char *file, int line, const char *format, ...)
{
    char text[400];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    fprintf(stderr, "FAILED on rank %d at %s:%d [%s]: %s\n", rank, file, line, step_text, text);
    _exit(1);
}

static inline void check_eq_at(const char *file, int line, const char *what, long long actual,
                               long long expected)
{
    if (actual != expected)
        fail_at(file, line, "%s is %lld, expected %lld", what, actual, expected);
}

static inline int error_class(int code)
{
    int class;
    MPI_Error_class(code, &class);
    return class;
}

static inline long long received_bytes(const MPI_Status *status)
{
    MPI_Count bytes;
    MPI_Get_elements_x(status, MPI_BYTE, &bytes);
    return bytes;
}

#define FAIL(...) fail_at(__FILE__, __LINE__, __VA_ARGS__)
#define CHECK(condition) ((condition) ? (void)0 : FAIL("%s", #condition))
#define CHECK_EQ(actual, expected) check_eq_at(__FILE__, __LINE__, #actual, actual, expected)
#define CHECK_ERROR(code, class) CHECK_EQ(error_class(code), class)
#define CHECK_STATUS(status, source, tag, bytes) \
    (CHECK_EQ((status).MPI_SOURCE, source), CHECK_EQ((status).MPI_TAG, tag), \
     CHECK_EQ(received_bytes(&(status)), bytes))

/* Payloads */

/* A byte depends on its offset and on the seed, so a misplaced fragment or message shows. */
/* Payloads are made and checked by words, which would otherwise take most of a test's time. */
static inline uint64_t payload_word(size_t index, uint64_t seed)
{
    uint64_t product = (index + 1) * (0x9e3779b97f4a7c15 + seed * 0x5851f42d4c957f2e);
    return htole64(product ^ product >> 32);
}

static inline uint8_t payload_byte(size_t offset, uint64_t seed)
{
    return (uint8_t)(le64toh(payload_word(offset / 8, seed)) >> offset % 8 * 8);
}

static inline void fill(uint8_t *data, size_t len, uint64_t seed)
{
    size_t i = 0;
    for (; i < len / 8 * 8; i += 8)
        memcpy(data + i, &(uint64_t){payload_word(i / 8, seed)}, 8);
    for (; i < len; i++)
        data[i] = payload_byte(i, seed);
}

static inline void check_payload_at(const char *file, int line, const uint8_t *data, size_t len,
                                    uint64_t seed)
{
    size_t i = 0;
    while (i < len / 8 * 8 && memcmp(data + i, &(uint64_t){payload_word(i / 8, seed)}, 8) == 0)
        i += 8;
    for (; i < len; i++)
        if (data[i] != payload_byte(i, seed))
            fail_at(file, line, "byte %zu of %zu is %#x, expected %#x", i, len, data[i],
                    payload_byte(i, seed));
}
#define CHECK_PAYLOAD(data, len, seed) check_payload_at(__FILE__, __LINE__, data, len, seed)

/* Guarded buffers */

enum { UNTOUCHED = 0xa5, GUARD = 256 };

typedef struct {
    uint8_t *data;
    int len;
    uint8_t *block;
} Buffer;

static inline void check_untouched_at(const char *file, int line, const uint8_t *data, size_t len)
{
    for (size_t i = 0; i < len; i++)
        if (data[i] != UNTOUCHED)
            fail_at(file, line, "byte %zu of %zu that must stay untouched was written", i, len);
}
#define CHECK_UNTOUCHED(data, len) check_untouched_at(__FILE__, __LINE__, data, len)

/* Successive buffers start at different offsets in a cache line. */
static inline Buffer blank(int len)
{
    static __thread unsigned made;
    size_t before = GUARD + made++ * 7 % 64, total = before + (size_t)len + GUARD;
    uint8_t *block = malloc(total);
    CHECK(block != NULL);
    memset(block, UNTOUCHED, total);
    return (Buffer){block + before, len, block};
}

static inline Buffer filled(int len, uint64_t seed)
{
    Buffer buffer = blank(len);
    fill(buffer.data, len, seed);
    return buffer;
}

/* Wipes the buffer too, so a transfer that still reads it delivers wrong bytes. */
static inline void release_at(const char *file, int line, Buffer buffer)
{
    check_untouched_at(file, line, buffer.data - GUARD, GUARD);
    check_untouched_at(file, line, buffer.data + buffer.len, GUARD);
    explicit_bzero(buffer.data, buffer.len);
    free(buffer.block);
}
#define RELEASE(buffer) release_at(__FILE__, __LINE__, buffer)
#define CHECK_AND_RELEASE(buffer, seed) \
    (CHECK_PAYLOAD((buffer).data, (buffer).len, seed), RELEASE(buffer))

/* The first three arguments of a send or receive. */
#define BYTES(buffer) (buffer).data, (buffer).len, MPI_BYTE

/* Whole transfers */

static inline void send_payload(int len, uint64_t seed, int to, int tag, MPI_Comm comm)
{
    Buffer out = filled(len, seed);
    CHECK_EQ(MPI_Send(BYTES(out), to, tag, comm), MPI_SUCCESS);
    RELEASE(out);
}

static inline void recv_payload(int len, uint64_t seed, int from, int tag, MPI_Comm comm)
{
    Buffer in = blank(len);
    MPI_Status status;
    CHECK_EQ(MPI_Recv(BYTES(in), from, tag, comm, &status), MPI_SUCCESS);
    CHECK_STATUS(status, from, tag, len);
    CHECK_AND_RELEASE(in, seed);
}

/* A nonblocking transfer that owns its buffer. */
typedef struct {
    Buffer buffer;
    MPI_Request request;
} Transfer;

static inline Transfer start_send(int len, uint64_t seed, int to, int tag, MPI_Comm comm)
{
    Transfer send = {.buffer = filled(len, seed)};
    CHECK_EQ(MPI_Isend(BYTES(send.buffer), to, tag, comm, &send.request), MPI_SUCCESS);
    return send;
}

static inline Transfer start_recv(int len, int from, int tag, MPI_Comm comm)
{
    Transfer recv = {.buffer = blank(len)};
    CHECK_EQ(MPI_Irecv(BYTES(recv.buffer), from, tag, comm, &recv.request), MPI_SUCCESS);
    return recv;
}

static inline void finish_send(Transfer *send)
{
    CHECK_EQ(MPI_Wait(&send->request, MPI_STATUS_IGNORE), MPI_SUCCESS);
    RELEASE(send->buffer);
}

/* The message may be shorter than the buffer, whose rest must then be untouched. */
static inline MPI_Status finish_recv(Transfer *recv, int len, uint64_t seed)
{
    MPI_Status status;
    CHECK_EQ(MPI_Wait(&recv->request, &status), MPI_SUCCESS);
    CHECK_EQ(received_bytes(&status), len);
    CHECK_PAYLOAD(recv->buffer.data, len, seed);
    CHECK_UNTOUCHED(recv->buffer.data + len, recv->buffer.len - len);
    RELEASE(recv->buffer);
    return status;
}

/* Trades a message with every rank of the communicator's remote group, all at once. */
static inline void exchange_with_all(int len, MPI_Comm comm)
{
    enum { TAG = 4242 };
    int me, peers, inter;
    MPI_Comm_rank(comm, &me);
    MPI_Comm_test_inter(comm, &inter);
    (inter ? MPI_Comm_remote_size : MPI_Comm_size)(comm, &peers);
    Transfer sends[peers];
    for (int peer = 0; peer < peers; peer++)
        sends[peer] = start_send(len, me * 1000 + peer, peer, TAG, comm);
    for (int peer = 0; peer < peers; peer++)
        recv_payload(len, peer * 1000 + me, peer, TAG, comm);
    for (int peer = 0; peer < peers; peer++)
        finish_send(&sends[peer]);
}

static inline void exchange_every_size(MPI_Comm comm)
{
    FOR_EACH_SIZE(len)
        exchange_with_all(len, comm);
}

/* Requests and queues */

static inline bool is_complete(MPI_Request request)
{
    int complete;
    MPI_Request_get_status(request, &complete, MPI_STATUS_IGNORE);
    return complete;
}

static inline bool is_waiting(int from, int tag, MPI_Comm comm)
{
    int found;
    MPI_Iprobe(from, tag, comm, &found, MPI_STATUS_IGNORE);
    return found;
}

/* Gives what must not happen every chance to. A slow machine can only make this lenient. */
static inline void poll_for(double seconds)
{
    enum { UNUSED_TAG = 31999 };
    for (double end = MPI_Wtime() + seconds; MPI_Wtime() < end;)
        CHECK(!is_waiting(MPI_ANY_SOURCE, UNUSED_TAG, WORLD));
}

/* One byte in every two. */
static inline MPI_Datatype strided_bytes(int count)
{
    MPI_Datatype type;
    MPI_Type_vector(count, 1, 2, MPI_BYTE, &type);
    MPI_Type_commit(&type);
    return type;
}

static inline Buffer filled_strided(int count, uint64_t seed)
{
    Buffer buffer = blank(2 * count);
    for (int i = 0; i < count; i++)
        buffer.data[2 * i] = payload_byte(i, seed);
    return buffer;
}

/* Events outside MPI: files in the job's own working directory */

#define EVENT_PATH(path, name, number) \
    char path[80]; \
    snprintf(path, sizeof path, "%s.%d", name, number)

static inline void announce(const char *name, int number)
{
    EVENT_PATH(path, name, number);
    int file = open(path, O_CREAT | O_WRONLY, 0600);
    CHECK(file >= 0);
    close(file);
}

static inline bool is_announced(const char *name, int number)
{
    EVENT_PATH(path, name, number);
    return access(path, F_OK) == 0;
}

/* Waits inside MPI, where `await` stays outside. */
static inline void poll_until(const char *name, int number)
{
    while (!is_announced(name, number))
        poll_for(0.001);
}

static inline void await(const char *name, int number)
{
    while (!is_announced(name, number))
        usleep(1000);
}

/* Cases */

typedef struct {
    const char *name;
    void (*run)(void);
} Case;

#define CASE(function) {#function, function}

static inline const Case *find_case(int argc, char **argv, const Case *cases, int count)
{
    CHECK(argc >= 2);
    while (strcmp(cases->name, argv[1]) != 0) {
        if (--count == 0)
            FAIL("no case is named %s", argv[1]);
        cases++;
    }
    case_args = argv + 2;
    return cases;
}

static inline int run_case(int argc, char **argv, const Case *cases, int count)
{
    const Case *chosen = find_case(argc, argv, cases, count);
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    next = (rank + 1) % size;
    prev = (rank + size - 1) % size;
    chosen->run();
    MPI_Finalize();
    return 0;
}

/* `main` runs the case that the first argument names, after `prepare` and MPI_Init. */
#define CASES_AFTER(prepare, ...) \
    int main(int argc, char **argv) \
    { \
        static const Case cases[] = {__VA_ARGS__}; \
        prepare; \
        return run_case(argc, argv, cases, COUNT_OF(cases)); \
    }
#define CASES(...) CASES_AFTER((void)0, __VA_ARGS__)

#endif
