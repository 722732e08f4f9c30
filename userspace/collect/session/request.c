#include "collect/session/request.h"

#include "layout/region.h"

struct control_request request_from_options(const struct record_options *options)
{
    const struct trace_filter *filter = &options->trace_filter;
    char **regions = options->regions;
    struct control_request request = {0};

    request.session = (__u32)g_random_int_range(1, INT32_MAX);
    request.all_code = options->all_code;
    request.every = options->every;
    request.traces = options->traces;
    request.window_on = filter->window_on;
    request.window_off = filter->window_off;
    request.point_count = filter->point_count;
    memcpy(request.points, filter->points, sizeof(request.points));
    request.transfers = options->keeps_targets;
    /*
     * A launched process need not wait for answers just to count. It must if it would lose events until the
     * BPF programs know of it, or targets until its sites are patched, or if a trace needs every load of a
     * module.
     */
    request.answers =
        options->scope != SCOPE_COMMAND || options->event_count || options->keeps_targets || options->traces;
    request.in_bursts = options->mode == MODE_SAMPLED;
    if (options->mode == MODE_EXACT)
        request.interval = options->interval ? options->interval : RECORD_DEFAULT_INTERVAL;
    for (size_t i = 0; regions && regions[i]; i++)
        request.regions[request.region_count++] = region_hash(regions[i], strlen(regions[i]));
    return request;
}
