/*
 * Text on its way to a file. A format appends to a string, which is written out whenever it has grown large,
 * so that a long report is never in memory as a whole.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

struct text_output {
    FILE *file;
    GString *text; /* not written yet */
    int failure;   /* the errno value of the first write that failed; nothing is written after that */
};

void text_output_flush(struct text_output *output);
/* Flushes if enough text has gathered. Returns false once a write has failed. */
bool text_output_drain(struct text_output *output);
