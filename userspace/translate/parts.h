/*
 * Turns a twin's counters into those of a recording.
 *
 * A recording's modules never change, and should hold only code that ran. A twin keeps growing, and may hold
 * much more, from the cache. So the recording gets *parts* of a module, each stored like a module of its own.
 * A fragment goes into the open part when it is first seen to have counted. It goes in again, in its new
 * form, whenever another of its crossings has been used. Reports put the parts together again.
 */
#pragma once

#include "translate/twin.h"

/*
 * A closed part is a series of these. Each is followed by the fragment's blocks and sites, and by the
 * addresses of its crossings in rising order. Its counters are the fragment's, and then two for each
 * crossing.
 */
struct part_fragment {
    struct twin_fragment fragment; /* with `first_counter` numbered within the part */
    uint32_t crossing_count;
};

/* The twin must outlast the result. */
struct parts *parts_new(const struct twin *twin);
void parts_free(struct parts *parts);

/*
 * `counters` are a set's for the module, as in recording/sparse.h. For each part that has some of them, this
 * appends the part's number, the size of its counters in that form, and those. Parts are numbered from 1.
 */
void parts_split(struct parts *parts, GBytes *counters, GByteArray *output);
/* Returns the number of the part that has the fragment. If none has, it goes into the open part. */
uint32_t parts_place_fragment(struct parts *parts, uint32_t fragment);
/* Returns the open part, and opens the next. */
GBytes *parts_close(struct parts *parts);
