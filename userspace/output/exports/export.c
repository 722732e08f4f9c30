#include "output/exports/export.h"

#include "output/exports/callgrind.h"
#include "output/exports/html.h"
#include "output/exports/perfetto.h"
#include "output/exports/pprof.h"
#include "output/exports/zray.h"

static const struct export_format formats[] = {
    {"html", export_html, true},   {"callgrind", export_callgrind, false},
    {"pprof", export_pprof, true}, {"perfetto", export_perfetto, true},
    {"zray", export_zray, false},  {NULL, NULL, false},
};

const struct export_format *export_find(const char *name)
{
    for (const struct export_format *format = formats; format->name; format++) {
        if (g_strcmp0(format->name, name) == 0)
            return format;
    }
    return NULL;
}

char *export_names(void)
{
    GString *names = g_string_new(NULL);

    for (const struct export_format *format = formats; format->name; format++)
        g_string_append_printf(names, "%s%s", names->len ? ", " : "", format->name);
    return g_string_free(names, FALSE);
}
