#include "commands/terminal/top_thread.h"

#include "base/progress.h"
#include "collect/store/recording_lock.h"
#include "collect/system/moment.h"
#include "commands/cli/messages.h"
#include "commands/confined/confined_reader.h"
#include "commands/terminal/display.h"
#include "output/tables/document_formats.h"
#include "recording/series.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#define WAKE_MS 50
/* Rates need at least this much recorded time, since the first commit comes before any counts. */
#define LEAST_SPAN (200 * NS_PER_MS)
/* The pause between readings until there are counts, and after a failure. */
#define RETRY (250 * NS_PER_MS)
/*
 * A rotation leaves no file or no writer for a moment, so either is believed only after so many readings in a
 * row.
 */
#define MAX_MISSES 3
/* If this process wrote the recording, it is read once more at the end, within this time limit. */
#define LAST_READING_SECONDS 10
#define KEYS "sort: b)ytes i)nstr. e)ntries t)ime p)rogram r)egion; q)uit"

struct top_thread {
    struct top_settings settings;
    GThread *thread;
    /*
     * Atomic: top_thread_stop() sets it, and the thread polls it. No other field is passed through it; the
     * main thread reads those only after joining.
     */
    gint must_stop;
    bool has_quit;
    GError *failure;
    char *ending; /* why the recording ended, to be printed once the terminal is restored */

    struct confined_reader *reader;
    struct live_totals *live;
    struct rates *rates;
    struct display *display;  /* NULL in a batch */
    uint64_t shown;           /* tables with new rates */
    unsigned failed_reads;    /* in a row */
    unsigned times_unwritten; /* readings in a row at which nobody was writing the file */
};

static bool is_unwritten(const struct top_thread *top)
{
    return top->times_unwritten >= MAX_MISSES;
}

static void print_batch(struct top_thread *top)
{
    g_autoptr(Document) document = rates_document(top->rates, top->live, top->settings.order);

    if (top->shown > 1)
        putchar('\n');
    int number = output_write(document, FORMAT_TABLE, stdout);
    number = number || fflush(stdout) == 0 ? number : errno;
    top->has_quit |= number != 0;
    if (number && number != EPIPE)
        fail_errno(&top->failure, number, "cannot write to standard output");
}

static void draw(struct top_thread *top)
{
    struct document *document = rates_document(top->rates, top->live, top->settings.order);
    g_autofree char *footer = g_strdup_printf("by %s; " KEYS, rate_column_names[top->settings.order]);

    if (is_unwritten(top))
        document_add_notice(document, "unwritten",
                            "Nobody is writing this recording, so these are its last rates");
    display_show(top->display, document, footer);
}

/* Removes the rotated files that are older than the one being read. */
static void remove_files_read(const struct live_totals *live)
{
    g_autofree char *current = series_name(live->path, live->started_us);
    g_autoptr(GPtrArray) paths = series_list(live->path);

    for (guint i = 0; i < paths->len && strcmp(paths->pdata[i], current) < 0; i++)
        unlink(paths->pdata[i]);
}

/* Reads the recording and shows the rates. Returns how long to wait before the next reading. */
static uint64_t take_reading(struct top_thread *top, bool is_last)
{
    const struct top_settings *settings = &top->settings;
    g_autoptr(GError) error = NULL;

    top->times_unwritten =
        settings->is_own || recording_lock_is_held(settings->path) ? 0 : top->times_unwritten + 1;
    top->failed_reads = live_totals_update(top->live, &error) ? 0 : top->failed_reads + 1;
    /*
     * This process's recording has no file until a process is found, and that is empty until the first
     * commit.
     */
    bool is_awaited = error && settings->is_own && !top->shown && !confined_reader_has_died(top->reader) &&
                      (error->code == DBMBPF_ERROR_NOT_FOUND || (!top->live->started_us && !is_last));
    /* A reading that has passed a limit would pass it again. */
    bool is_hopeless = top->failed_reads >= MAX_MISSES ||
                       g_error_matches(error, DBMBPF_ERROR, DBMBPF_ERROR_LIMIT) ||
                       (is_last && confined_reader_has_died(top->reader));
    bool was_stopped = !settings->is_own && g_atomic_int_get(&top->must_stop);
    if (error && is_hopeless && !is_awaited && !was_stopped) {
        top->failure = g_steal_pointer(&error);
        top->has_quit = true;
        return 0;
    }
    if (settings->is_own)
        remove_files_read(top->live);

    bool is_new = rates_update(top->rates, top->live, is_last || is_unwritten(top) ? 0 : LEAST_SPAN);

    top->shown += is_new;
    if (top->display)
        draw(top);
    else if (is_new)
        print_batch(top);
    top->has_quit |=
        (settings->count && top->shown >= settings->count) || (!top->display && is_unwritten(top));
    return (is_new && !top->times_unwritten) || is_unwritten(top) ? settings->refresh_ns
                                                                  : MIN(RETRY, settings->refresh_ns);
}

static void take_key(struct top_thread *top)
{
    int key = display_take_key(top->display, WAKE_MS);

    top->has_quit |= key == 'q';
    for (int i = 0; i < RATE_COLUMN_COUNT; i++) {
        if (key == rate_column_names[i][0]) {
            top->settings.order = i;
            draw(top);
        }
    }
}

static void watch(struct top_thread *top)
{
    for (uint64_t next_ns = 0; !top->has_quit && !g_atomic_int_get(&top->must_stop);) {
        if (now_ns() >= next_ns)
            next_ns = now_ns() + take_reading(top, false);
        else if (top->display)
            take_key(top);
        else
            sleep_ms(WAKE_MS);
    }
    if (top->has_quit || !top->settings.is_own)
        return;
    take_reading(top, true);
    if (top->live->summary)
        top->ending = g_strdup(top->live->summary->ending);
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
/* Curses has handlers for these, so they must go to its thread. */
static const int terminal_signals[] = {SIGWINCH, SIGTSTP, 0};

static void *run(void *data)
{
    struct top_thread *top = data;
    sigset_t others;

    sigfillset(&others);
    for (const int *number = terminal_signals; *number; number++)
        sigdelset(&others, *number);
    sigdelset(&others, SIGTTOU);
    sigdelset(&others, SIGTTIN);
    pthread_sigmask(SIG_SETMASK, &others, NULL);
    if (top->settings.is_batch || (top->display = display_open(&top->failure)))
        watch(top);
    g_clear_pointer(&top->display, display_close);
    kill(getpid(), SIGUSR1);
    return NULL;
}

struct top_thread *top_thread_start(const struct top_settings *settings)
{
    struct top_thread *top = g_new(struct top_thread, 1);
    sigset_t ending = set_of(ending_signals);
    sigset_t terminal = set_of(terminal_signals);
    sigset_t all;
    sigset_t own;

    *top = (struct top_thread){.settings = *settings, .rates = rates_new()};
    top->live =
        confined_live_totals_new(settings->path, settings->is_own ? g_get_real_time() : 0, &top->reader);
    progress_mute();
    pthread_sigmask(SIG_BLOCK, &ending, NULL);
    pthread_sigmask(SIG_BLOCK, &terminal, NULL);
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &own);
    top->thread = g_thread_new("view", run, top);
    pthread_sigmask(SIG_SETMASK, &own, NULL);
    return top;
}

void top_thread_wait(void)
{
    sigset_t ending = set_of(ending_signals);
    struct sigaction hangup;
    int number;

    /* Under nohup, a hangup must stay ignored. */
    if (sigaction(SIGHUP, NULL, &hangup) == 0 && hangup.sa_handler == SIG_IGN)
        sigdelset(&ending, SIGHUP);
    sigwait(&ending, &number);
}

bool top_thread_stop(struct top_thread *top, GError **error)
{
    g_atomic_int_set(&top->must_stop, true);
    confined_reader_stop(top->reader, top->settings.is_own ? LAST_READING_SECONDS : 0);
    g_thread_join(top->thread);
    if (top->ending && *top->ending)
        command_say("%s", top->ending);

    bool succeeded = !top->failure;
    if (top->failure)
        g_propagate_error(error, top->failure);
    rates_free(top->rates);
    live_totals_free(top->live);
    confined_reader_free(top->reader);
    g_free(top->ending);
    g_free(top);
    return succeeded;
}
