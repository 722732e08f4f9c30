/*
 * The options of the commands that print rows (--by, --format, --sort, --limit and --output), and the
 * sorting, cutting and printing that they ask for.
 */
#pragma once

#include "commands/cli/command_line.h"
#include "commands/printing/print.h"

#define DEFAULT_TABLE_ROWS 25

typedef struct row_options {
    bool takes_exports; /* set by the command: --format may also name an export */
    /* The options, as typed: */
    char *by;
    char *format_name;
    char *sort;
    char *limit_text;
    char *output;
    /* From row_options_parse(): */
    char *path;
    const struct export_format *export; /* if --format names one; then `format` and `limit` are not set */
    enum format format;
    uint64_t limit; /* 0 for none */
} RowOptions;

void row_options_clear(struct row_options *options);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(RowOptions, row_options_clear)

/* The help for --format. The string is never freed. */
const char *row_options_format_help(const struct row_options *options);

/* clang-format off */
#define ROW_OPTIONS(options, by_help, sort_help) \
    {"by", 0, 0, G_OPTION_ARG_FILENAME, &(options).by, by_help, "LIST"}, \
    {"format", 0, 0, G_OPTION_ARG_FILENAME, &(options).format_name, \
     row_options_format_help(&(options)), "FORMAT"}, \
    {"sort", 0, 0, G_OPTION_ARG_FILENAME, &(options).sort, sort_help, "COLUMN"}, \
    {"limit", 'n', 0, G_OPTION_ARG_FILENAME, &(options).limit_text, \
     "Show the first N rows, or all with 0 (default: " G_STRINGIFY(DEFAULT_TABLE_ROWS) \
     " in a table, otherwise all)", "N"}, \
    OUTPUT_OPTION(&(options).output)
/* clang-format on */

/* Parses the arguments of a command that takes one recording. `syntax` must have the ROW_OPTIONS. */
bool row_options_parse(struct row_options *options, const struct command_syntax *syntax, char **argv,
                       GError **error);
/*
 * Only checks the options and fills in the rest, for a command that parses its arguments and sets `path`
 * itself.
 */
bool row_options_resolve(struct row_options *options, GError **error);
/*
 * Sorts, cuts and prints the `rows` of a document. `order` is the column to sort by, unless the user gave
 * one. Only JSON gets the table of facts, and CSV gets no table but the rows.
 */
bool print_rows(const struct row_options *options, struct document *document, struct table *rows,
                const char *order, GError **error);
