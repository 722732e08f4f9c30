/*
 * A document as aligned text for people. Each cell is worked out twice, once to measure its column and once
 * to print it, so that no cell need be kept.
 */
#pragma once

#include "analysis/table/document.h"
#include "output/buffers/text_output.h"

void text_format_write(const struct document *document, struct text_output *output);
