/* What the commands that show a recording's rows share: their options, and sorting, cutting and printing. */
#pragma once

#include "commands/cli/command_line.h"
#include "commands/printing/print.h"

#define VIEW_TABLE_ROWS 25

typedef struct view {
    bool takes_exports;
    /* The options, as typed: */
    char *by;
    char *format_name;
    char *sort;
    char *limit_text;
    char *output;
    /* From view_parse(): */
    char *path;
    const struct export_format *whole; /* if not NULL, the next two mean nothing */
    enum format format;
    uint64_t limit; /* 0 for none */
} View;

void view_clear(struct view *view);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(View, view_clear)

/* Lasts for good. */
const char *view_format_help(const struct view *view);

/* clang-format off */
#define VIEW_OPTIONS(view, by_help, sort_help)                                                               \
    {"by", 0, 0, G_OPTION_ARG_FILENAME, &(view).by, by_help, "LIST"},                                        \
    {"format", 0, 0, G_OPTION_ARG_FILENAME, &(view).format_name, view_format_help(&(view)), "FORMAT"},       \
    {"sort", 0, 0, G_OPTION_ARG_FILENAME, &(view).sort, sort_help, "COLUMN"},                                \
    {"limit", 'n', 0, G_OPTION_ARG_FILENAME, &(view).limit_text,                                             \
     "Show the first N rows, or all with 0 (default: " G_STRINGIFY(VIEW_TABLE_ROWS)                          \
     " in a table, otherwise all)", "N"},                                                                    \
    OUTPUT_OPTION(&(view).output)
/* clang-format on */

/* `syntax` has the view's options. */
bool view_parse(struct view *view, const struct command_syntax *syntax, char **argv, GError **error);
/* Its second half, for a command that takes its own arguments and sets `path`. */
bool view_parse_options(struct view *view, GError **error);
/* `order` is the column to sort by unless the user gave one. Only JSON has the facts, and CSV only the rows.
 */
bool view_print(const struct view *view, struct document *document, struct table *rows, const char *order,
                GError **error);
