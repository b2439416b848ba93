/* Open MPI 4.1 has no sessions, so a process connects to its launcher once. */
#include "ompi_config.h"

#include "shim.h"

void rucx_launcher_keep(void) {}
void rucx_launcher_hand_back(void) {}
void rucx_launcher_refresh(const char *key_of_this_life) { (void)key_of_this_life; }
