/* Text for people. Returned strings are for g_free(). */
#pragma once

#include <glib.h>
#include <stdint.h>

/* Valid UTF-8 in which stray bytes, and characters that could drive a terminal, are spelled \xNN. */
char *text_printable(const char *text);
/* The same, for formats that have their own way with the ASCII control characters in `kept`. */
void text_append_printable(GString *result, const char *text, const char *kept);

/* Three significant digits and a decimal prefix. */
char *text_count(double count);          /* 999, 1.23 M */
char *text_bytes(double bytes);          /* 999 B, 1.23 MB */
char *text_duration(double nanoseconds); /* 999 ns, 1.23 ms */
