/* What OpenSHMEM 1.5 adds. The parts are one program, so that one launch runs them all.
 *
 * The argument after the case says who maps whose heap, as for `heap`. */
#include "v1_5/atomics.h"
#include "v1_5/collectives.h"
#include "v1_5/contexts.h"
#include "v1_5/locks.h"
#include "v1_5/reductions.h"
#include "v1_5/signals.h"
#include "v1_5/teams.h"
#include "v1_5/vectors.h"

SHMEM_CASES(CASE(predefined_teams), CASE(every_strided_split), CASE(every_grid),
            CASE(splits_of_splits), CASE(teams_keep_their_configuration),
            CASE(bad_splits_and_the_invalid_team_give_errors), CASE(many_teams_at_once),
            CASE(contexts_number_pes_as_their_team), CASE(destroying_a_team_completes_its_contexts),
            CASE(sync_waits_for_every_member), CASE(collectives_of_every_type),
            CASE(collectives_of_every_length), CASE(reductions_of_every_type),
            CASE(reductions_of_every_length), CASE(reductions_leave_all_the_same_bits),
            CASE(signals_of_every_routine), CASE(signals_come_after_their_data),
            CASE(signals_add_up), CASE(signals_are_fetched_and_awaited),
            CASE(vectors_of_every_type), CASE(vector_waits_block), CASE(any_returns_every_index),
            CASE(nonblocking_atomics_of_every_type), CASE(nonblocking_atomics_by_the_thousand),
            CASE(static_locks_exclude))
