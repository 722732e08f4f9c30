/* The output side of the commands that print a document. */
#pragma once

#include "output/exports/export.h"
#include "output/tables/formats.h"

#define FORMAT_HELP "table (the default), csv or json"
#define FORMAT_OPTION(variable)                                                                              \
    {                                                                                                        \
        "format", 0, 0, G_OPTION_ARG_FILENAME, variable, FORMAT_HELP, "FORMAT"                               \
    }
#define OUTPUT_OPTION(variable)                                                                              \
    {                                                                                                        \
        "output", 'o', 0, G_OPTION_ARG_FILENAME, variable, "Write to this file instead of standard output",  \
            "OUT"                                                                                            \
    }

/*
 * Writes to the file `output`, or to standard output if that is NULL or "-", but never over `input`. With CSV
 * the notices go to standard error. A reader that has closed its pipe is no failure.
 */
bool print_document(const struct document *document, enum format format, const char *output,
                    const char *input, GError **error);
/* The same for a whole recording. What nobody could read on a terminal is not written to one. */
bool print_export(const struct recording *recording, const struct export_format *format, bool without_source,
                  const char *output, GError **error);
/* Fails if writing to `output` would harm `input`. */
bool print_spares(const char *output, const char *input, GError **error);
/* For a command that writes as it goes. `failure` is the errno value of the writing, or 0. */
FILE *open_output(const char *output, const char *input, GError **error);
bool close_output(FILE *file, const char *output, int failure, GError **error);
/* To standard error. */
void say_notices(const struct document *document);
/* Writes to the file `output`, but never over `input`. */
bool print_text(const char *text, const char *output, const char *input, GError **error);
