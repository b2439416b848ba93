/* What the files of the osc component share. */
#pragma once

#include "shim.h"

#include "ompi/win/win.h"

#include "rucx/osc.h"

extern const struct rucx_osc_calls *rucx_osc;
/* Whether the component has been started, and has not been finalized since. */
extern bool rucx_osc_is_running;
