#include "commands/metrics/metrics_server.h"

#include "base/progress.h"
#include "base/units.h"
#include "commands/cli/messages.h"
#include "commands/confined/confined_reader.h"
#include "commands/metrics/listener.h"
#include "output/live/openmetrics.h"

#include <microhttpd.h>
#include <signal.h>
#include <string.h>

#define METRICS_PATH "/metrics"
#define MAX_CONNECTIONS 16U
#define IDLE_SECONDS 10U
/* The pause after a reading is so many times its cost, within the limits below. */
#define READING_SHARE 200
#define SHORTEST_PAUSE NS_PER_SECOND
#define LONGEST_PAUSE (10 * NS_PER_SECOND)

struct metrics_server {
    struct MHD_Daemon *daemon;
    GThread *thread;
    GAsyncQueue *stop; /* an item in it ends `thread` */
    struct confined_reader *reader;
    /* Once it has started, only `thread` uses these three: */
    struct live_totals *live;
    uint64_t failed_reads;
    bool is_failing; /* the user has been told that readings fail */
    GMutex lock;     /* guards `pages` */
    GBytes *pages[DIALECT_COUNT];
};

static void publish(struct metrics_server *server)
{
    for (int i = 0; i < DIALECT_COUNT; i++) {
        GBytes *page = openmetrics_write(server->live, server->failed_reads, i);

        g_mutex_lock(&server->lock);
        g_bytes_unref(server->pages[i]);
        server->pages[i] = page;
        g_mutex_unlock(&server->lock);
    }
}

/* Updates the totals. Given the pause before this reading, it returns the pause before the next. */
static uint64_t take_reading(struct metrics_server *server, uint64_t pause)
{
    g_autoptr(GError) error = NULL;

    if (live_totals_update(server->live, &error)) {
        const struct live_summary *summary = server->live->summary;

        if (server->is_failing)
            command_say("the metrics are up to date again");
        server->is_failing = false;
        return summary && summary->cost_ns ? MIN(summary->cost_ns, LONGEST_PAUSE) * READING_SHARE : pause;
    }
    bool has_died = confined_reader_has_died(server->reader);

    /* There is no file until the first process is found, so an error before that is not counted. */
    server->failed_reads += has_died || server->live->recorded_ns.value;
    /* A worker that was ended by a request to stop has not failed. */
    if (!has_died || g_async_queue_length(server->stop) > 0)
        return pause;
    if (!server->is_failing)
        command_say("recording goes on, but the metrics stand still until a reading succeeds: %s",
                    error->message);
    server->is_failing = true;
    return 2 * pause;
}

static void *keep_reading(void *data)
{
    struct metrics_server *server = data;

    for (uint64_t pause = SHORTEST_PAUSE; !g_async_queue_timeout_pop(server->stop, pause / NS_PER_US);) {
        pause = take_reading(server, pause);
        pause = CLAMP(pause, SHORTEST_PAUSE, LONGEST_PAUSE);
        publish(server);
    }
    return NULL;
}

/* Takes over the reference to `body`. */
static enum MHD_Result reply(struct MHD_Connection *connection, unsigned status, const char *type,
                             GBytes *body)
{
    struct MHD_Response *response = MHD_create_response_from_buffer_with_free_callback_cls(
        g_bytes_get_size(body), (void *)g_bytes_get_data(body, NULL),
        (MHD_ContentReaderFreeCallback)g_bytes_unref, body);

    if (!response) {
        g_bytes_unref(body);
        return MHD_NO;
    }
    MHD_add_response_header(response, MHD_HTTP_HEADER_CONTENT_TYPE, type);
    MHD_add_response_header(response, MHD_HTTP_HEADER_ALLOW, "GET, HEAD");
    enum MHD_Result result = MHD_queue_response(connection, status, response);
    MHD_destroy_response(response);
    return result;
}

static enum MHD_Result refuse(struct MHD_Connection *connection, unsigned status)
{
    static const char advice[] = "dbmbpf answers only GET " METRICS_PATH "\n";

    return reply(connection, status, "text/plain", g_bytes_new_static(advice, strlen(advice)));
}

static enum metrics_dialect dialect_for(struct MHD_Connection *connection)
{
    const char *accepted = MHD_lookup_connection_value(connection, MHD_HEADER_KIND, MHD_HTTP_HEADER_ACCEPT);

    return accepted && strstr(accepted, "text/plain") && !strstr(accepted, "openmetrics")
               ? DIALECT_PROMETHEUS
               : DIALECT_OPENMETRICS;
}

/* Answers as soon as the headers have come, so no body is read, and the connection is closed afterwards. */
static enum MHD_Result answer(void *data, struct MHD_Connection *connection, const char *url,
                              const char *method, const char *version G_GNUC_UNUSED,
                              const char *body G_GNUC_UNUSED, size_t *body_size G_GNUC_UNUSED,
                              void **state G_GNUC_UNUSED)
{
    struct metrics_server *server = data;
    enum metrics_dialect dialect = dialect_for(connection);

    if (!g_str_equal(method, MHD_HTTP_METHOD_GET) && !g_str_equal(method, MHD_HTTP_METHOD_HEAD))
        return refuse(connection, MHD_HTTP_METHOD_NOT_ALLOWED);
    if (!g_str_equal(url, METRICS_PATH))
        return refuse(connection, MHD_HTTP_NOT_FOUND);
    g_mutex_lock(&server->lock);
    GBytes *page = g_bytes_ref(server->pages[dialect]);
    g_mutex_unlock(&server->lock);
    return reply(connection, MHD_HTTP_OK, openmetrics_content_type(dialect), page);
}

/* The collector takes signals from a descriptor, which needs them blocked in every thread. */
static void start_threads(struct metrics_server *server, int listener)
{
    sigset_t all;
    sigset_t before;

    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before);
    server->daemon =
        MHD_start_daemon(MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_ITC, 0, NULL, NULL, answer, server,
                         MHD_OPTION_LISTEN_SOCKET, listener, MHD_OPTION_CONNECTION_LIMIT, MAX_CONNECTIONS,
                         MHD_OPTION_CONNECTION_TIMEOUT, IDLE_SECONDS, MHD_OPTION_END);
    if (server->daemon)
        server->thread = g_thread_new("metrics", keep_reading, server);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

struct metrics_server *metrics_server_start(const char *address, const char *path, GError **error)
{
    int listener = listener_open(address, error);

    if (listener < 0)
        return NULL;
    g_autofree char *bound = listener_address(listener);
    g_autoptr(MetricsServer) server = g_new0(struct metrics_server, 1);

    server->stop = g_async_queue_new();
    server->live = confined_live_totals_new(path, g_get_real_time(), &server->reader);
    g_mutex_init(&server->lock);
    publish(server);
    progress_mute();
    start_threads(server, listener);
    if (!server->daemon) {
        fail(error, DBMBPF_ERROR_SYSTEM,
             "cannot start the server on %s; check the limits on threads and files", bound);
        return NULL;
    }
    command_say("serving http://%s" METRICS_PATH, bound);
    return g_steal_pointer(&server);
}

void metrics_server_stop(struct metrics_server *server)
{
    if (server->daemon) {
        MHD_stop_daemon(server->daemon);
        g_async_queue_push(server->stop, server);
        confined_reader_stop(server->reader, 0);
        g_thread_join(server->thread);
    }
    for (int i = 0; i < DIALECT_COUNT; i++)
        g_bytes_unref(server->pages[i]);
    live_totals_free(server->live);
    confined_reader_free(server->reader);
    g_async_queue_unref(server->stop);
    g_mutex_clear(&server->lock);
    g_free(server);
}
