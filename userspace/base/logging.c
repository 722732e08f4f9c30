#include "base/logging.h"

#include "base/progress.h"
#include "base/text.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

/* One call writes the whole line, so the lines of several threads do not mix. */
static void write_line(const char *domain, GLogLevelFlags level G_GNUC_UNUSED, const char *message,
                       void *data G_GNUC_UNUSED)
{
    g_autoptr(GDateTime) now = g_date_time_new_now_local();
    g_autofree char *time = g_date_time_format(now, "%T.%f");
    g_autofree char *printable = text_printable(message);
    g_autofree char *line = g_strdup_printf("%s %s: %s\n", time, domain ? domain : "dbmbpf", printable);

    status_line_erase();
    fputs(line, stderr);
}

void logging_start(void)
{
    const char *setting = g_getenv("DBMBPF_DEBUG");

    /* GLib's own handler, which obeys G_MESSAGES_DEBUG, would write to standard output. */
    g_log_writer_default_set_use_stderr(TRUE);
    /* If standard error is closed, its number may come to stand for a file that is being written. */
    if (!setting || !*setting || g_str_equal(setting, "0") || fcntl(STDERR_FILENO, F_GETFD) < 0)
        return;
    g_log_set_handler(NULL, G_LOG_LEVEL_DEBUG, write_line, NULL);
    g_log_set_handler(LOGGING_LIBBPF, G_LOG_LEVEL_DEBUG, write_line, NULL);
}
