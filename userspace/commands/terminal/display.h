/*
 * Draws a table on the whole terminal with curses, and reads keys, for `dbmbpf top`. Only one thread may use
 * it.
 */
#pragma once

#include "analysis/table/document.h"

typedef struct display Display;

/* Whether standard input and output are a terminal that can be drawn on. */
bool display_is_available(void);
struct display *display_open(GError **error);
/* Puts the terminal back as it was. */
void display_close(struct display *display);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Display, display_close)

/* Draws a document with one table, and frees it. `footer` is for the last line. */
void display_show(struct display *display, struct document *document, const char *footer);
/*
 * Waits for a key, and handles scrolling and resizing itself. Returns the character that was typed, or 0.
 * Ctrl-C, a hangup and the like are returned as 'q'.
 */
int display_take_key(struct display *display, int timeout_ms);
