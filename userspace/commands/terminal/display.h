/* The whole terminal, for `dbmbpf top`. One thread does everything with it. */
#pragma once

#include "analysis/table/document.h"

typedef struct display Display;

/* Whether standard input and output are a terminal that can be drawn on. */
bool display_is_there(void);
struct display *display_open(GError **error);
/* Puts the terminal back as it was. */
void display_close(struct display *display);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Display, display_close)

/* Takes a document with one table. `footer` is for the last line. */
void display_show(struct display *display, struct document *document, const char *footer);
/* Scrolls and follows resizes by itself. Returns any other key, or 0; 'q' for whatever means to quit. */
int display_take_key(struct display *display, int timeout_ms);
