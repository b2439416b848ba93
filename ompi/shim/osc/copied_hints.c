/* A window's hints, where an info object gives copies of its values. */
#include "osc/parts.h"

static char *keep(opal_infosubscriber_t *win, char *key, char *value) { return value; }

/* Neither text is written, as long as the key has at most 27 characters. */
void rucx_window_show_hint(rucx_win win, const char *key, const char *fallback)
{
    opal_infosubscribe_subscribe(&win->super, (char *)key, (char *)fallback, keep);
}

bool rucx_window_hint(rucx_win win, const char *key, char value[RUCX_HINT_BYTES])
{
    int is_set = 0;
    opal_info_get(win->super.s_info, key, RUCX_HINT_BYTES - 1, value, &is_set);
    return is_set;
}
