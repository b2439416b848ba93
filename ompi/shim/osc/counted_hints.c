/* A window's hints, where an info object gives references to its values. */
#include "osc/parts.h"

#include <stdio.h>

static const char *keep(opal_infosubscriber_t *win, const char *key, const char *value) { return value; }

void rucx_window_show_hint(rucx_win win, const char *key, const char *fallback)
{
    opal_infosubscribe_subscribe(&win->super, key, fallback, keep);
}

bool rucx_window_hint(rucx_win win, const char *key, char value[RUCX_HINT_BYTES])
{
    opal_cstring_t *text;
    int is_set = 0;
    opal_info_get(win->super.s_info, key, &text, &is_set);
    if (is_set) {
        snprintf(value, RUCX_HINT_BYTES, "%s", text->string);
        OBJ_RELEASE(text);
    }
    return is_set;
}
