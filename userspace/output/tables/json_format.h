/*
 * A document as one JSON object, with a property for each table and one for the notices. Rows are written one
 * to a line as they are made, so json-c never holds more than one.
 */
#pragma once

#include "analysis/table/document.h"
#include "output/buffers/text_output.h"

void json_format_write(const struct document *document, struct text_output *output);

/* Returns a new json-c value. For an empty cell that is NULL, which json-c writes as null. */
struct json_object *json_of_cell(struct cell cell);
