#include "commands/terminal/top_thread.h"

#include "base/progress.h"
#include "collect/store/recording_lock.h"
#include "collect/system/moment.h"
#include "commands/cli/messages.h"
#include "commands/confined/confined_reader.h"
#include "commands/terminal/display.h"
#include "output/tables/formats.h"
#include "recording/series.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#define WAKE_MS 50
/* The first commit comes before any counts. */
#define LEAST_SPAN (200 * NS_PER_MS)
/* Until there are counts, and after a failure. */
#define RETRY (250 * NS_PER_MS)
/* At a rotation, there is for a moment no file, or no writer. */
#define STRIKES 3
/* For the last reading of an own recording. */
#define LAST_READING_SECONDS 10
#define KEYS "sort: b)ytes i)nstr. e)ntries t)ime p)rogram r)egion; q)uit"

struct top_view {
    struct top_settings settings;
    GThread *thread;
    gint must_stop;
    bool has_quit;
    GError *failure;
    char *ending;

    struct confined_reader *reader;
    struct live_totals *live;
    struct rates *rates;
    struct display *display; /* NULL in a batch */
    uint64_t shown;
    unsigned failed_reads; /* in a row, like the next */
    unsigned times_unwritten;
};

static bool is_unwritten(const struct top_view *view)
{
    return view->times_unwritten >= STRIKES;
}

static void print_batch(struct top_view *view)
{
    g_autoptr(Document) document = rates_document(view->rates, view->live, view->settings.order);

    if (view->shown > 1)
        putchar('\n');
    int number = output_write(document, FORMAT_TABLE, stdout);
    number = number || fflush(stdout) == 0 ? number : errno;
    view->has_quit |= number != 0;
    if (number && number != EPIPE)
        fail_errno(&view->failure, number, "cannot write to standard output");
}

static void draw(struct top_view *view)
{
    struct document *document = rates_document(view->rates, view->live, view->settings.order);
    g_autofree char *footer = g_strdup_printf("by %s; " KEYS, rate_column_names[view->settings.order]);

    if (is_unwritten(view))
        document_add_notice(document, "unwritten",
                            "Nobody is writing this recording, so these are its last rates");
    display_show(view->display, document, footer);
}

static void remove_files_read(const struct live_totals *live)
{
    g_autofree char *current = series_name(live->path, live->started_us);
    g_autoptr(GPtrArray) paths = series_list(live->path);

    for (guint i = 0; i < paths->len && strcmp(paths->pdata[i], current) < 0; i++)
        unlink(paths->pdata[i]);
}

/* Returns how long to wait for the next. */
static uint64_t take_reading(struct top_view *view, bool is_last)
{
    const struct top_settings *settings = &view->settings;
    g_autoptr(GError) error = NULL;

    view->times_unwritten =
        settings->is_own || recording_lock_is_held(settings->path) ? 0 : view->times_unwritten + 1;
    view->failed_reads = live_totals_update(view->live, &error) ? 0 : view->failed_reads + 1;
    /* An own recording has no file until its first process, and that holds nothing until its first commit. */
    bool is_awaited = error && settings->is_own && !view->shown && !confined_reader_has_died(view->reader) &&
                      (error->code == DBMBPF_ERROR_NOT_FOUND || (!view->live->started_us && !is_last));
    /* A reading that has passed a limit would pass it again. */
    bool is_hopeless = view->failed_reads >= STRIKES ||
                       g_error_matches(error, DBMBPF_ERROR, DBMBPF_ERROR_LIMIT) ||
                       (is_last && confined_reader_has_died(view->reader));
    bool was_stopped = !settings->is_own && g_atomic_int_get(&view->must_stop);
    if (error && is_hopeless && !is_awaited && !was_stopped) {
        view->failure = g_steal_pointer(&error);
        view->has_quit = true;
        return 0;
    }
    if (settings->is_own)
        remove_files_read(view->live);

    bool is_new = rates_update(view->rates, view->live, is_last || is_unwritten(view) ? 0 : LEAST_SPAN);

    view->shown += is_new;
    if (view->display)
        draw(view);
    else if (is_new)
        print_batch(view);
    view->has_quit |=
        (settings->count && view->shown >= settings->count) || (!view->display && is_unwritten(view));
    return (is_new && !view->times_unwritten) || is_unwritten(view) ? settings->refresh_ns
                                                                    : MIN(RETRY, settings->refresh_ns);
}

static void take_key(struct top_view *view)
{
    int key = display_take_key(view->display, WAKE_MS);

    view->has_quit |= key == 'q';
    for (int i = 0; i < RATE_COLUMN_COUNT; i++) {
        if (key == rate_column_names[i][0]) {
            view->settings.order = i;
            draw(view);
        }
    }
}

static void watch(struct top_view *view)
{
    for (uint64_t next_ns = 0; !view->has_quit && !g_atomic_int_get(&view->must_stop);) {
        if (now_ns() >= next_ns)
            next_ns = now_ns() + take_reading(view, false);
        else if (view->display)
            take_key(view);
        else
            sleep_ms(WAKE_MS);
    }
    if (view->has_quit || !view->settings.is_own)
        return;
    take_reading(view, true);
    if (view->live->summary)
        view->ending = g_strdup(view->live->summary->ending);
}

static sigset_t set_of(const int *signals)
{
    sigset_t set;

    sigemptyset(&set);
    for (; *signals; signals++)
        sigaddset(&set, *signals);
    return set;
}

static const int ending_signals[] = {SIGINT, SIGTERM, SIGQUIT, SIGHUP, SIGUSR1, SIGUSR2, SIGALRM, 0};
/* Curses has handlers for these. */
static const int terminal_signals[] = {SIGWINCH, SIGTSTP, 0};

static void *run(void *data)
{
    struct top_view *view = data;
    sigset_t others;

    sigfillset(&others);
    for (const int *number = terminal_signals; *number; number++)
        sigdelset(&others, *number);
    sigdelset(&others, SIGTTOU);
    sigdelset(&others, SIGTTIN);
    pthread_sigmask(SIG_SETMASK, &others, NULL);
    if (view->settings.is_batch || (view->display = display_open(&view->failure)))
        watch(view);
    g_clear_pointer(&view->display, display_close);
    kill(getpid(), SIGUSR1);
    return NULL;
}

struct top_view *top_view_start(const struct top_settings *settings)
{
    struct top_view *view = g_new(struct top_view, 1);
    sigset_t ending = set_of(ending_signals);
    sigset_t terminal = set_of(terminal_signals);
    sigset_t all;
    sigset_t own;

    *view = (struct top_view){.settings = *settings, .rates = rates_new()};
    view->live =
        confined_live_totals_new(settings->path, settings->is_own ? g_get_real_time() : 0, &view->reader);
    progress_mute();
    pthread_sigmask(SIG_BLOCK, &ending, NULL);
    pthread_sigmask(SIG_BLOCK, &terminal, NULL);
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &own);
    view->thread = g_thread_new("view", run, view);
    pthread_sigmask(SIG_SETMASK, &own, NULL);
    return view;
}

void top_view_wait(void)
{
    sigset_t ending = set_of(ending_signals);
    struct sigaction hangup;
    int number;

    /* Under nohup. */
    if (sigaction(SIGHUP, NULL, &hangup) == 0 && hangup.sa_handler == SIG_IGN)
        sigdelset(&ending, SIGHUP);
    sigwait(&ending, &number);
}

bool top_view_stop(struct top_view *view, GError **error)
{
    g_atomic_int_set(&view->must_stop, true);
    confined_reader_stop(view->reader, view->settings.is_own ? LAST_READING_SECONDS : 0);
    g_thread_join(view->thread);
    if (view->ending && *view->ending)
        command_say("%s", view->ending);

    bool is_well = !view->failure;
    if (view->failure)
        g_propagate_error(error, view->failure);
    rates_free(view->rates);
    live_totals_free(view->live);
    confined_reader_free(view->reader);
    g_free(view->ending);
    g_free(view);
    return is_well;
}
