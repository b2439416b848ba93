/* What the files of the osc component share. */
#pragma once

#include "shim.h"

#include "ompi/win/win.h"

#include "rucx/osc.h"

extern const struct rucx_osc_calls *rucx_osc;
/* Whether the component has been started, and has not been finalized since. */
extern bool rucx_osc_is_running;

/* Negative if windows are left to other components. */
int rucx_osc_priority(void);
void rucx_osc_spare_rivals(void);
