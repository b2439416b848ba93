/* What the files of the coll component share. */
#pragma once

#include "shim.h"

#include "ompi/communicator/communicator.h"
#include "ompi/mca/coll/coll.h"

#include "rucx/coll.h"

extern const struct rucx_coll_calls *rucx_coll;

/* Once in each life of the framework. */
void rucx_coll_spare_rivals(void);
void rucx_coll_fill_slots(mca_coll_base_module_t *module);
