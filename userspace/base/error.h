/* The GError domain of dbmbpf. A message names the input, the cause and, where there is one, the remedy. */
#pragma once

#include <glib.h>
#include <stdbool.h>

#define DBMBPF_ERROR (dbmbpf_error_quark())
GQuark dbmbpf_error_quark(void);

enum dbmbpf_error {
    DBMBPF_ERROR_USAGE,       /* the command line is wrong */
    DBMBPF_ERROR_SYSTEM,      /* a system call or a library failed */
    DBMBPF_ERROR_PERMISSION,  /* privileges are lacking */
    DBMBPF_ERROR_NOT_FOUND,   /* no such file, process or name */
    DBMBPF_ERROR_UNSUPPORTED, /* this machine or this build cannot do it */
    DBMBPF_ERROR_FOREIGN,     /* a file of another kind */
    DBMBPF_ERROR_NO_NOTES,    /* an ELF file that was not built with dbmbpf-cc */
    DBMBPF_ERROR_VERSION,     /* written by another version of dbmbpf */
    DBMBPF_ERROR_DAMAGED,     /* truncated, or at odds with itself */
    DBMBPF_ERROR_LIMIT,       /* past a stated limit */
};

/* Both return false, so that a caller can `return fail(...)`. */
bool fail(GError **error, enum dbmbpf_error code, const char *format, ...) G_GNUC_PRINTF(3, 4);
/* Appends ": " and the text for `number`, an errno value, which also chooses the code. */
bool fail_errno(GError **error, int number, const char *format, ...) G_GNUC_PRINTF(3, 4);
