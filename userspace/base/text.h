/* Text for people. Returned strings are for g_free(). */
#pragma once

#include <glib.h>
#include <stdint.h>

/* Gives valid UTF-8. Bytes that are not UTF-8, and characters that could control a terminal, become \xNN. */
char *text_printable(const char *text);
/* The same, but keeps the ASCII control characters in `kept`, for a format that escapes those itself. */
void text_append_printable(GString *result, const char *text, const char *kept);

/* Three significant digits and a decimal prefix. */
char *text_count(double count);          /* 999, 1.23 M */
char *text_bytes(double bytes);          /* 999 B, 1.23 MB */
char *text_duration(double nanoseconds); /* 999 ns, 1.23 ms */
