#include "collect/control/control_writer.h"

#include "collect/arena/arena_file.h"
#include "collect/system/moment.h"

#include <stddef.h>

/* Writes one field of the process's struct control_process. */
#define WRITE_CONTROL(memory, field, value)                                                                  \
    process_memory_write(memory, (memory)->control + offsetof(struct control_process, field), value,         \
                         sizeof(*(value)))

/* One process, with its gates as of the last update. */
struct control_connection {
    const struct process_memory *memory;
    uint32_t epoch; /* the last that was written */
    int arena;
    uint32_t changes;
    GArray *listed; /* NULL until the first update, and after the last */
};

struct control_writer {
    GMutex lock;
    struct control_request request;
    GHashTable *connections;
};

static void connection_free(void *data)
{
    struct control_connection *connection = data;

    g_clear_pointer(&connection->listed, g_array_unref);
    g_free(connection);
}

struct control_writer *control_writer_new(const struct control_request *request)
{
    struct control_writer *writer = g_new(struct control_writer, 1);

    g_mutex_init(&writer->lock);
    writer->request = *request;
    writer->connections = g_hash_table_new_full(NULL, NULL, connection_free, NULL);
    return writer;
}

void control_writer_free(struct control_writer *writer)
{
    g_hash_table_unref(writer->connections);
    g_mutex_clear(&writer->lock);
    g_free(writer);
}

struct control_connection *control_writer_connect(struct control_writer *writer,
                                                  const struct process_memory *memory, uint32_t epoch,
                                                  bool keeps_arena, GError **error)
{
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&writer->lock);
    const size_t rest = offsetof(struct control_request, all_code);
    struct control_request request = writer->request;

    /* `session` is written last, since a marker acts on it without waiting for a new epoch. */
    request.heartbeat_expiry = heartbeat();
    request.keeps_arena = keeps_arena;
    if (!process_memory_write(memory, memory->control + offsetof(struct control_process, request) + rest,
                              (const char *)&request + rest, sizeof(request) - rest) ||
        !WRITE_CONTROL(memory, request.session, &request.session)) {
        fail_errno(error, errno, "cannot write to its memory");
        return NULL;
    }
    /* One epoch is skipped, since a thread may have seen it in a gate that has been unloaded since. */
    struct control_connection *connection = g_new(struct control_connection, 1);
    *connection = (struct control_connection){.memory = memory, .epoch = epoch + 1, .arena = -1};
    g_hash_table_add(writer->connections, connection);
    return connection;
}

void control_writer_clear_failure(const struct process_memory *memory)
{
    WRITE_CONTROL(memory, failure, &(__u32){CONTROL_OK});
}

void control_connection_renew_heartbeat(void *data)
{
    const struct control_connection *connection = data;

    WRITE_CONTROL(connection->memory, request.heartbeat_expiry, &(__u64){heartbeat()});
}

/* The order of these two steps is what makes the gates safe to write: see the header. */
static bool gates_will_stay(struct control_connection *connection, int arena, uint32_t changes)
{
    control_connection_renew_heartbeat(connection);
    return arena < 0 || arena_read_changes(arena) == changes;
}

static void write_gate(const struct control_connection *connection, const struct mapped_module *module)
{
    process_memory_write(connection->memory,
                         mapped_module_gate(module) + offsetof(struct control_gate, epoch),
                         &connection->epoch, sizeof(connection->epoch));
}

static void write_epoch(struct control_connection *connection, const GArray *unlisted)
{
    connection->epoch++;
    for (guint i = 0; i < connection->listed->len; i++)
        write_gate(connection, mapped_module_in(connection->listed, i));
    for (guint i = 0; unlisted && i < unlisted->len; i++) {
        const struct mapped_module *module = mapped_module_in(unlisted, i);

        if (process_memory_has_started(connection->memory, module))
            write_gate(connection, module);
    }
    /* Last, since a new program waits for this word and then expects its gates to be ready. */
    WRITE_CONTROL(connection->memory, epoch, &connection->epoch);
}

static bool write_gates(struct control_connection *connection, const struct gate_list *gates, bool is_last)
{
    if (!gates_will_stay(connection, gates->arena, gates->changes))
        return false;
    g_clear_pointer(&connection->listed, g_array_unref);
    connection->listed = g_array_ref(gates->listed);
    connection->arena = gates->arena;
    connection->changes = gates->changes;
    if (is_last)
        WRITE_CONTROL(connection->memory, request.session, &(__u32){0});
    write_epoch(connection, is_last ? NULL : gates->unlisted);
    return true;
}

bool control_writer_withdraw(struct control_writer *writer, struct control_connection *connection,
                             const struct gate_list *gates)
{
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&writer->lock);

    return write_gates(connection, gates, true);
}

bool control_writer_update(struct control_writer *writer, struct control_connection *connection,
                           const struct gate_list *gates, bool is_last)
{
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&writer->lock);

    if (!write_gates(connection, gates, is_last))
        return false;
    if (gates->arena >= 0)
        arena_acknowledge(gates->arena, gates->changes);
    if (is_last) {
        WRITE_CONTROL(connection->memory, request.heartbeat_expiry, &(__u64){0});
        g_clear_pointer(&connection->listed, g_array_unref);
    }
    return true;
}

void control_writer_remove(struct control_writer *writer, struct control_connection *connection)
{
    g_mutex_lock(&writer->lock);
    g_hash_table_remove(writer->connections, connection);
    g_mutex_unlock(&writer->lock);
}

void control_writer_renew_heartbeat(struct control_writer *writer)
{
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&writer->lock);
    GHashTableIter iterator;
    struct control_connection *connection;

    g_hash_table_iter_init(&iterator, writer->connections);
    while (g_hash_table_iter_next(&iterator, (void **)&connection, NULL))
        control_connection_renew_heartbeat(connection);
}

/* The gates of a process with no arena or with new changes are left alone. Its next answer writes them. */
void control_writer_set_burst(void *data, uint32_t burst)
{
    struct control_writer *writer = data;
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&writer->lock);
    GHashTableIter iterator;
    struct control_connection *connection;

    writer->request.burst = burst;
    g_hash_table_iter_init(&iterator, writer->connections);
    while (g_hash_table_iter_next(&iterator, (void **)&connection, NULL)) {
        WRITE_CONTROL(connection->memory, request.burst, &burst);
        if (connection->listed && connection->arena >= 0 &&
            gates_will_stay(connection, connection->arena, connection->changes))
            write_epoch(connection, NULL);
    }
}

void control_writer_turn_away(const struct control_writer *writer, const struct process_memory *memory)
{
    struct control_process control;

    if (!memory->control || !process_memory_read_control(memory, &control))
        return;
    if (control.request.session == writer->request.session) {
        WRITE_CONTROL(memory, request.session, &(__u32){0});
        WRITE_CONTROL(memory, request.heartbeat_expiry, &(__u64){0});
    }
    /* A new program waits until this is not 0: see exec_mark.h. */
    if (!control.epoch)
        WRITE_CONTROL(memory, epoch, &(__u32){1});
}
