/* Calls that the statistics can tell apart. */
#include "window.h"

/* Rank 0 makes each call 2^flavor times to the last rank, so that a count of calls names a set of
 * flavors. Half of them have requests, where that is possible. */
static void each_flavor_has_a_bit(void)
{
    int target = size - 1;
    FOR_EACH_FLAVOR(flavor) {
        Window window = open_window(flavor, sizeof(int64_t));
        MPI_Win handle = window.handle;
        MPI_Win_lock_all(0, handle);
        for (int64_t i = 0; rank == 0 && i < 1 << flavor; i++) {
            int64_t one = 1, compared = i + 3, fetched[4];
            MPI_Request requests[4] = {MPI_REQUEST_NULL, MPI_REQUEST_NULL, MPI_REQUEST_NULL, MPI_REQUEST_NULL};
#define WORD(word) &(word), 1, MPI_INT64_T
#define REMOTE AT(window, target, 0), 1, MPI_INT64_T
#define EITHER(plain, with_request, index, ...) \
    (i % 2 ? with_request(__VA_ARGS__, handle, &requests[index]) : plain(__VA_ARGS__, handle))
            EITHER(MPI_Put, MPI_Rput, 0, WORD(i), REMOTE);
            MPI_Win_flush(target, handle);
            EITHER(MPI_Accumulate, MPI_Raccumulate, 1, WORD(one), REMOTE, MPI_SUM);
            EITHER(MPI_Get_accumulate, MPI_Rget_accumulate, 2, WORD(one), WORD(fetched[0]), REMOTE, MPI_SUM);
            MPI_Fetch_and_op(&one, &fetched[1], MPI_INT64_T, AT(window, target, 0), MPI_SUM, handle);
            MPI_Compare_and_swap(&one, &compared, &fetched[2], MPI_INT64_T, AT(window, target, 0), handle);
            MPI_Win_flush(target, handle);
            EITHER(MPI_Get, MPI_Rget, 3, WORD(fetched[3]), REMOTE);
            MPI_Win_flush(target, handle);
            MPI_Waitall(COUNT_OF(requests), requests, MPI_STATUSES_IGNORE);
            for (int call = 0; call < COUNT_OF(fetched); call++)
                CHECK_EQ(fetched[call], call < 3 ? i + 1 + call : 1);
        }
        MPI_Win_unlock_all(handle);
        close_window(&window);
    }
}

CASES(CASE(each_flavor_has_a_bit))
