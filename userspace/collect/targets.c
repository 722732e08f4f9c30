/* The part of a session that keeps its targets. */
#include "collect/session.h"

#include <sys/epoll.h>

/* Its arena, its memory, and the three of a struct proc. */
#define DESCRIPTORS_PER_TARGET 5
/* The file, its debug file, and for each of three probes an event, a link and a lease. */
#define DESCRIPTORS_PER_MODULE 11
/* For the recording, the BPF maps and links, the connections, and a process that is being looked at. */
#define RESERVED_DESCRIPTORS 64
/* Each keeps its counters in memory, so past this many new processes wait for the store. */
#define MAX_DEPARTURES 1024

static bool has_room(const struct session *session, unsigned count)
{
    /* An event and a link for the clock and for each -e, and the feed of mappings. */
    long per_processor = session->tracer ? 2 * (1 + session->sampled_events->len) + 1 : 0;
    long departures = session->departures->len + session->departures_being_stored +
                      (session->store ? store_count_waiting(session->store) : 0);
    long needed = RESERVED_DESCRIPTORS + per_processor * g_get_num_processors() +
                  DESCRIPTORS_PER_MODULE * catalogue_files(session->catalogue)->len +
                  code_files_descriptors(session->code_files) +
                  DESCRIPTORS_PER_TARGET * (session->targets->len + count) + departures;

    return needed <= sysconf(_SC_OPEN_MAX) && departures < MAX_DEPARTURES;
}

bool session_make_room(struct session *session, unsigned count, GError **error)
{
    if (has_room(session, count))
        return true;
    session_flush(session);
    return has_room(session, count) ||
           fail(error, DBMBPF_ERROR_LIMIT,
                "too many processes at once for the collector's open files; raise 'ulimit -Hn'");
}

struct target *session_add_target(struct session *session, pid_t pid, struct proc *proc, int arena)
{
    struct target *target = g_new0(struct target, 1);

    target->proc = proc;
    target->loaded = g_array_new(FALSE, FALSE, sizeof(struct placement));
    target->seen = (struct sighting){
        .id = ++session->targets_ever,
        .pid = pid,
        .arena = arena,
        .roster = roster_new(),
        .code = code_map_new(),
        .files = g_ptr_array_new(),
        .start = moment_now(),
    };
    if (proc) {
        /* If the kernel has no room for it, the next poll notices the end instead. */
        epoll_ctl(session->events, EPOLL_CTL_ADD, proc->pidfd,
                  &(struct epoll_event){.events = EPOLLIN, .data.ptr = target});
        roster_update(target->seen.roster, proc);
        target->cpu_ns = proc_cpu_ns(proc);
        target->cpu_read_ns = target->seen.start.ns;
    }
    g_ptr_array_add(session->targets, target);
    return target;
}

void session_place(struct session *session, struct target *target, GArray *placements)
{
    const GArray *before = target->placements;
    struct traced process = {
        target->seen.id, target->proc,    target->thread_word_offset, code_map_generation(target->seen.code),
        placements,      target->control, target->first_epoch};

    if (!session->tracer || !target->proc ||
        (before && process.generation == target->generation && before->len == placements->len &&
         (!before->len ||
          memcmp(before->data, placements->data, before->len * sizeof(struct placement)) == 0)))
        return;
    tracer_follow(session->tracer, &process);
    g_array_ref(placements);
    g_clear_pointer(&target->placements, g_array_unref);
    target->placements = placements;
    target->generation = process.generation;
}

void session_tell_drain(struct session *session, const struct target *target)
{
    if (session->drain)
        drain_follow(session->drain, &target->seen);
}

/* One that has been reaped is taken to have been busy since it was last read. */
static void read_cpu_time(struct session *session, struct target *target)
{
    uint64_t now = now_ns();
    uint64_t used = proc_cpu_ns(target->proc);

    session->cpu_ns += used && used >= target->cpu_ns ? used - target->cpu_ns : now - target->cpu_read_ns;
    target->cpu_ns = used;
    target->cpu_read_ns = now;
}

void session_poll_targets(struct session *session)
{
    for (guint i = 0; i < session->targets->len; i++) {
        struct target *target = session->targets->pdata[i];

        if (!target->proc || (!throttle_allows(&target->throttle) && !proc_is_gone(target->proc)))
            continue;
        uint64_t start = throttle_start();
        if (roster_update(target->seen.roster, target->proc))
            read_cpu_time(session, target);
        else
            session_end_target(session, target);
        g_autoptr(GArray) mappings =
            target->proc && session->options->keeps_targets ? proc_mappings(target->proc) : NULL;
        if (mappings)
            session_map_code(session, target, mappings);
        throttle_charge(&target->throttle, start);
    }
}

void session_end_target(struct session *session, struct target *target)
{
    if (target->ended)
        return;
    target->ended = true;
    target->seen.end = moment_now();
    if (target->proc) {
        read_cpu_time(session, target);
        epoll_ctl(session->events, EPOLL_CTL_DEL, target->proc->pidfd, NULL);
    }
    g_clear_pointer(&target->proc, proc_unref);
    g_clear_pointer(&target->placements, g_array_unref);
}

void session_retire(struct session *session, struct target *target)
{
    target->seen.still_running = !target->ended && (!target->proc || !proc_is_gone(target->proc));
    if (target->seen.still_running && target->proc) {
        roster_rename(target->seen.roster, target->proc);
        if (session->tracer)
            tracer_forget(session->tracer, target->proc);
    }
    session_end_target(session, target);
    session_tell_drain(session, target);
    if (session->drain && !target->seen.still_running)
        drain_note_end(session->drain, target->seen.id);
    g_array_append_val(session->departures, target->seen);
    g_ptr_array_remove_fast(session->targets, target);
    g_array_unref(target->loaded);
    g_free(target);
}

void session_retire_all(struct session *session)
{
    while (session->targets->len)
        session_retire(session, session->targets->pdata[0]);
}
