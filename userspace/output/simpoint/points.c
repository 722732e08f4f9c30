#include "output/simpoint/points.h"

#include "base/text.h"

#include <inttypes.h>
#include <json.h>

char *points_as_indexes(const struct phases *phases)
{
    GString *text = g_string_new(NULL);

    for (uint32_t i = 0; i < phases->count; i++)
        g_string_append_printf(text, "%" PRIu64 " %u\n",
                               run_interval_at(phases->run, phases->items[i].point)->index, i);
    return g_string_free(text, FALSE);
}

char *points_as_weights(const struct phases *phases)
{
    GString *text = g_string_new(NULL);

    for (uint32_t i = 0; i < phases->count; i++)
        g_string_append_printf(text, "%.12f %u\n", phase_weight(phases, &phases->items[i]), i);
    return g_string_free(text, FALSE);
}

/* gem5 ignores `module` and `exact`. */
static json_object *make_marker(const struct address_marker *marker, const char *count_key)
{
    json_object *object = json_object_new_object();
    g_autofree char *path = text_printable(marker->module->path);

    json_object_object_add(object, "pc", json_object_new_uint64(marker->address));
    json_object_object_add(object, count_key, json_object_new_uint64(marker->count));
    json_object_object_add(object, "module", json_object_new_string(path));
    json_object_object_add(object, "exact", json_object_new_boolean(marker->exact));
    return object;
}

static json_object *make_range(const struct projected_run *run, uint32_t start, uint32_t end,
                               const char *count_key)
{
    json_object *object = json_object_new_object();

    json_object_object_add(object, "start", make_marker(run_marker_at(run, start), count_key));
    json_object_object_add(object, "end", make_marker(run_marker_at(run, end), count_key));
    return object;
}

static json_object *make_region(const struct phases *phases, const struct phase *phase)
{
    json_object *object = json_object_new_object();

    json_object_object_add(object, "simulation",
                           make_range(phases->run, phase->point, phase->point + 1, "global"));
    json_object_object_add(object, "multiplier", json_object_new_double(phase_multiplier(phases, phase)));
    if (phase->warmup != phase->point)
        json_object_object_add(object, "warmup",
                               make_range(phases->run, phase->warmup, phase->point, "count"));
    return object;
}

char *points_as_markers(const struct phases *phases)
{
    json_object *regions = json_object_new_object();

    for (uint32_t i = 0; i < phases->count; i++) {
        g_autofree char *id = g_strdup_printf("%u", i);

        json_object_object_add(regions, id, make_region(phases, &phases->items[i]));
    }

    int style = JSON_C_TO_STRING_PRETTY | JSON_C_TO_STRING_SPACED | JSON_C_TO_STRING_NOSLASHESCAPE;
    char *text = g_strconcat(json_object_to_json_string_ext(regions, style), "\n", NULL);
    json_object_put(regions);
    return text;
}
