/* Open MPI 4.1 has no fault tolerance. */
#include "faults.h"

const struct rucx_fault_calls *rucx_fault_calls(void) { return NULL; }
