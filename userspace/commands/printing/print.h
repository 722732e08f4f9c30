/*
 * Sends a command's output to the file that -o names, or to standard output.
 *
 * In all of these functions, an `output` of NULL or "-" is standard output, unless it says otherwise. `input`
 * is the file that the command has read, which is never overwritten. A pipe that was closed is no failure.
 */
#pragma once

#include "output/exports/export.h"
#include "output/tables/document_formats.h"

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

/* CSV has no place for notices, so with that format they go to standard error. */
bool print_document(const struct document *document, enum format format, const char *output,
                    const char *input, GError **error);
/* Exports a whole recording. A format that people cannot read is not written to a terminal. */
bool print_export(const struct recording *recording, const struct export_format *format, bool without_source,
                  const char *output, GError **error);
/* Fails if the file `output` is `input`, or one of SQLite's files beside it. */
bool check_output_is_not_input(const char *output, const char *input, GError **error);
/* For a command that writes as it goes. `failure` is the errno value of a write that failed, or 0. */
FILE *open_output(const char *output, const char *input, GError **error);
bool close_output(FILE *file, const char *output, int failure, GError **error);
/* Prints a document's notices to standard error. */
void say_notices(const struct document *document);
/* Here `output` must name a file. */
bool print_text(const char *text, const char *output, const char *input, GError **error);
