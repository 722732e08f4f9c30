#include "collect/store/rotation.h"

#include "base/units.h"

#include <glib.h>

/*
 * A file is ended once it has grown by this fraction of --max-size, so that removing the oldest loses little.
 */
#define PARTS_OF_MAX_SIZE 8
/* One round may be under way when the recording is found full, and the last one follows it. */
#define ROUNDS_TO_FINISH 2

static double bursts_ns(const struct recording_info *whole)
{
    return whole->burst_share * (double)whole->duration_ns;
}

struct recording_info rotation_describe(const struct rotation *rotation, const struct recording_info *whole)
{
    struct recording_info info = *whole;

    if (!rotation->start_ns)
        return info;
    info.started_us += (int64_t)(rotation->start_ns / NS_PER_US);
    info.duration_ns -= MIN(info.duration_ns, rotation->start_ns);
    if (info.duration_ns) {
        double share = (bursts_ns(whole) - rotation->earlier_bursts_ns) / (double)info.duration_ns;

        info.burst_share = CLAMP(share, 0, 1);
    }
    return info;
}

void rotation_note_size(struct rotation *rotation, uint64_t size, bool has_new_module)
{
    if (!rotation->first_size)
        rotation->first_size = size;
    else if (!has_new_module)
        rotation->growth = size - MIN(size, rotation->size);
    rotation->size = size;
}

uint64_t rotation_room_needed(const struct rotation *rotation)
{
    return rotation->size + ROUNDS_TO_FINISH * rotation->growth;
}

static bool lacks_room(const struct rotation *rotation)
{
    return rotation->max_size && rotation_room_needed(rotation) > rotation->max_size;
}

bool rotation_is_full(const struct rotation *rotation)
{
    if (!rotation->period_ns)
        return lacks_room(rotation);
    return rotation->max_size && rotation->first_size > rotation->max_size;
}

bool rotation_is_due(const struct rotation *rotation, const struct recording_info *whole)
{
    bool is_large =
        rotation->max_size && rotation->size >= rotation->first_size + rotation->max_size / PARTS_OF_MAX_SIZE;

    return rotation->period_ns && rotation->first_size && !rotation_is_full(rotation) &&
           (whole->duration_ns >= rotation->start_ns + rotation->period_ns || is_large ||
            lacks_room(rotation));
}

void rotation_advance(struct rotation *rotation, const struct recording_info *whole)
{
    rotation->start_ns = whole->duration_ns;
    rotation->earlier_bursts_ns = bursts_ns(whole);
    rotation->first_size = 0;
}
