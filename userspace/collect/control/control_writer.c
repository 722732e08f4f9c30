#include "collect/control/control_writer.h"

#include "collect/arena/arena_file.h"
#include "collect/system/moment.h"

#include <stddef.h>

#define WRITE_CONTROL(process_memory, field, value)                                                          \
    process_memory_write(process_memory,                                                                     \
                         (process_memory)->control + offsetof(struct control_process, field), value,         \
                         sizeof(*(value)))

struct line {
    const struct process_memory *process_memory;
    uint32_t epoch;
    int arena;
    uint32_t changes;
    GArray *listed; /* NULL until the first update, and after the last */
};

struct control_writer {
    GMutex lock;
    struct control_request request;
    GHashTable *lines;
};

static void line_free(void *data)
{
    struct line *line = data;

    g_clear_pointer(&line->listed, g_array_unref);
    g_free(line);
}

struct control_writer *control_writer_new(const struct control_request *request)
{
    struct control_writer *board = g_new(struct control_writer, 1);

    g_mutex_init(&board->lock);
    board->request = *request;
    board->lines = g_hash_table_new_full(NULL, NULL, line_free, NULL);
    return board;
}

void control_writer_free(struct control_writer *board)
{
    g_hash_table_unref(board->lines);
    g_mutex_clear(&board->lock);
    g_free(board);
}

struct line *control_writer_connect(struct control_writer *board, const struct process_memory *process_memory,
                                    uint32_t epoch, bool keeps_arena, GError **error)
{
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&board->lock);
    const size_t rest = offsetof(struct control_request, all_code);
    struct control_request request = board->request;

    /* The session comes last, since a marker reads it with no new epoch. */
    request.heartbeat_expiry = heartbeat();
    request.keeps_arena = keeps_arena;
    if (!process_memory_write(process_memory,
                              process_memory->control + offsetof(struct control_process, request) + rest,
                              (const char *)&request + rest, sizeof(request) - rest) ||
        !WRITE_CONTROL(process_memory, request.session, &request.session)) {
        fail_errno(error, errno, "cannot write to its memory");
        return NULL;
    }
    /* A fork, or the end of a collector, may have come between the gates' epoch and the process's. */
    struct line *line = g_new(struct line, 1);
    *line = (struct line){.process_memory = process_memory, .epoch = epoch + 1, .arena = -1};
    g_hash_table_add(board->lines, line);
    return line;
}

void control_writer_clear_failure(const struct process_memory *process_memory)
{
    WRITE_CONTROL(process_memory, failure, &(__u32){CONTROL_OK});
}

static void renew_heartbeat(const struct line *line)
{
    WRITE_CONTROL(line->process_memory, request.heartbeat_expiry, &(__u64){heartbeat()});
}

void control_writer_renew(void *line)
{
    renew_heartbeat(line);
}

static bool gates_will_stay(const struct line *line, int arena, uint32_t changes)
{
    renew_heartbeat(line);
    return arena < 0 || arena_read_changes(arena) == changes;
}

static void write_gate(const struct line *line, const struct mapped_module *placement)
{
    process_memory_write(line->process_memory,
                         placement_gate(placement) + offsetof(struct control_gate, epoch), &line->epoch,
                         sizeof(line->epoch));
}

static void write_epoch(struct line *line, const GArray *unlisted)
{
    line->epoch++;
    for (guint i = 0; i < line->listed->len; i++)
        write_gate(line, &g_array_index(line->listed, struct mapped_module, i));
    for (guint i = 0; unlisted && i < unlisted->len; i++) {
        const struct mapped_module *placement = &g_array_index(unlisted, struct mapped_module, i);

        if (process_memory_has_started(line->process_memory, placement))
            write_gate(line, placement);
    }
    WRITE_CONTROL(line->process_memory, epoch, &line->epoch);
}

static bool write_gates(struct line *line, const struct gate_list *gates, bool is_last)
{
    if (!gates_will_stay(line, gates->arena, gates->changes))
        return false;
    g_clear_pointer(&line->listed, g_array_unref);
    line->listed = g_array_ref(gates->listed);
    line->arena = gates->arena;
    line->changes = gates->changes;
    if (is_last)
        WRITE_CONTROL(line->process_memory, request.session, &(__u32){0});
    write_epoch(line, is_last ? NULL : gates->unlisted);
    return true;
}

bool control_writer_withdraw(struct control_writer *board, struct line *line, const struct gate_list *gates)
{
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&board->lock);

    return write_gates(line, gates, true);
}

bool control_writer_update(struct control_writer *board, struct line *line, const struct gate_list *gates,
                           bool is_last)
{
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&board->lock);

    if (!write_gates(line, gates, is_last))
        return false;
    if (gates->arena >= 0)
        arena_acknowledge(gates->arena, gates->changes);
    if (is_last) {
        WRITE_CONTROL(line->process_memory, request.heartbeat_expiry, &(__u64){0});
        g_clear_pointer(&line->listed, g_array_unref);
    }
    return true;
}

void control_writer_remove(struct control_writer *board, struct line *line)
{
    g_mutex_lock(&board->lock);
    g_hash_table_remove(board->lines, line);
    g_mutex_unlock(&board->lock);
}

void control_writer_renew_heartbeat(struct control_writer *board)
{
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&board->lock);
    GHashTableIter iterator;
    struct line *line;

    g_hash_table_iter_init(&iterator, board->lines);
    while (g_hash_table_iter_next(&iterator, (void **)&line, NULL))
        renew_heartbeat(line);
}

/* A process without an arena, or with new changes, gets its epoch with the answer that it will wait for. */
void control_writer_switch_burst(void *data, uint32_t burst)
{
    struct control_writer *board = data;
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&board->lock);
    GHashTableIter iterator;
    struct line *line;

    board->request.burst = burst;
    g_hash_table_iter_init(&iterator, board->lines);
    while (g_hash_table_iter_next(&iterator, (void **)&line, NULL)) {
        WRITE_CONTROL(line->process_memory, request.burst, &burst);
        if (line->listed && line->arena >= 0 && gates_will_stay(line, line->arena, line->changes))
            write_epoch(line, NULL);
    }
}

void control_writer_turn_away(const struct control_writer *board, const struct process_memory *process_memory)
{
    struct control_process control;

    if (!process_memory->control || !process_memory_read_control(process_memory, &control))
        return;
    if (control.request.session == board->request.session) {
        WRITE_CONTROL(process_memory, request.session, &(__u32){0});
        WRITE_CONTROL(process_memory, request.heartbeat_expiry, &(__u64){0});
    }
    if (!control.epoch)
        WRITE_CONTROL(process_memory, epoch, &(__u32){1});
}
