/* Dealings with the launcher. Open MPI 4.1 has no sessions, so a process connects to it once. */
#include "ompi_config.h"

#include "ompi/mca/rte/rte.h"

#include "shim.h"

void rucx_abort_job(void) { ompi_rte_abort(1, NULL); }
void rucx_launcher_keep(void) {}
void rucx_launcher_hand_back(void) {}
void rucx_launcher_refresh(const char *key_of_this_life) { (void)key_of_this_life; }
