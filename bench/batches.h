/* Times short batches of a case between ranks 0 and 1, for programs that have many cases. */
#include "clock.h"
#include <mpi.h>

#define WORLD MPI_COMM_WORLD

static int rank;

static void expect(int ok, const char *what)
{
    if (!ok) {
        fprintf(stderr, "wrong: %s\n", what);
        MPI_Abort(WORLD, 1);
    }
}

/* `run` makes so many rounds, and returns the number of operations. `pair` holds the two ranks. */
static void time_batches(const char *name, long (*run)(long rounds), MPI_Comm pair)
{
    enum { SHORT_BATCHES = 4, BATCH_NS = 3000000 };
    long rounds = 1;
    run(1);
    for (int enough = 0; !enough; rounds *= enough ? 1 : 2) {
        double start = now_ns();
        run(rounds);
        enough = now_ns() - start > BATCH_NS;
        MPI_Bcast(&enough, 1, MPI_INT, 0, pair);
    }
    for (int batch = 0; batch < SHORT_BATCHES; batch++) {
        MPI_Barrier(pair);
        double line = line_ns(rank), start = now_ns();
        long operations = run(rounds);
        double ns = (now_ns() - start) / operations;
        MPI_Barrier(pair);
        report(rank, name, ns, line);
    }
}
