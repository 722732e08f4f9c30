/* What the formats share. Private to this folder. */
#pragma once

#include "output/output.h"

struct sink {
    FILE *file;
    GString *text; /* not written yet */
    int failure;
};

/* Writes the text once there is enough of it. False after a failure. */
bool sink_drain(struct sink *sink);

void write_table(const struct document *document, struct sink *sink);
void write_csv(const struct document *document, struct sink *sink);
void write_json(const struct document *document, struct sink *sink);

/* NULL, which is JSON's null, for an empty one. */
struct json_object *json_of_cell(struct cell cell);

/* Line 0 is the header. */
void csv_append_line(GString *text, const struct table *table, size_t line, const char *ending);

/* printf would take most of the time of a large report. */
void append_integer(GString *text, uint64_t value);
/* Six decimals at most, and no exponent. */
void append_real(GString *text, double value);
