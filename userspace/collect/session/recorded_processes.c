/* The part of a session that keeps its targets. */
#include "collect/session/session.h"

#include <sys/epoll.h>

/* Its arena, its memory, and the three of a struct proc. */
#define DESCRIPTORS_PER_PROCESS 5
/* The file, its debug file, and for each of three probes an event, a link and a lease. */
#define DESCRIPTORS_PER_MODULE 11
/* For the recording, the BPF maps and links, the connections, and a process that is being looked at. */
#define RESERVED_DESCRIPTORS 64
/* Each keeps its counters in memory, so past this many new processes wait for the store. */
#define MAX_DEPARTURES 1024

static bool has_room(const struct session *session, unsigned count)
{
    /* An event and a link for the clock and for each -e, and the feed of mappings. */
    long per_processor = session->ebpf ? 2 * (1 + session->sampled_events->len) + 1 : 0;
    long departures = session->departures->len + session->departures_being_stored +
                      (session->store ? store_count_waiting(session->store) : 0);
    long needed = RESERVED_DESCRIPTORS + per_processor * g_get_num_processors() +
                  DESCRIPTORS_PER_MODULE * module_files_all(session->module_files)->len +
                  code_files_descriptors(session->code_files) +
                  DESCRIPTORS_PER_PROCESS * (session->recorded_processes->len + count) + departures;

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

struct recorded_process *session_add_process(struct session *session, pid_t pid, struct proc *proc, int arena)
{
    struct recorded_process *recorded = g_new0(struct recorded_process, 1);

    recorded->proc = proc;
    recorded->loaded = g_array_new(FALSE, FALSE, sizeof(struct mapped_module));
    recorded->seen = (struct process_state){
        .id = ++session->processes_ever,
        .pid = pid,
        .arena = arena,
        .thread_list = thread_list_new(),
        .code = code_map_new(),
        .files = g_ptr_array_new(),
        .start = moment_now(),
    };
    if (proc) {
        /* If the kernel has no room for it, the next poll notices the end instead. */
        epoll_ctl(session->events, EPOLL_CTL_ADD, proc->pidfd,
                  &(struct epoll_event){.events = EPOLLIN, .data.ptr = recorded});
        thread_list_update(recorded->seen.thread_list, proc);
        recorded->cpu_ns = proc_cpu_ns(proc);
        recorded->cpu_read_ns = recorded->seen.start.ns;
    }
    g_ptr_array_add(session->recorded_processes, recorded);
    return recorded;
}

void session_place(struct session *session, struct recorded_process *recorded, GArray *placements)
{
    const GArray *before = recorded->placements;
    struct traced process = {recorded->seen.id,
                             recorded->proc,
                             recorded->thread_word_offset,
                             code_map_generation(recorded->seen.code),
                             placements,
                             recorded->control,
                             recorded->first_epoch};

    if (!session->ebpf || !recorded->proc ||
        (before && process.generation == recorded->generation && before->len == placements->len &&
         (!before->len ||
          memcmp(before->data, placements->data, before->len * sizeof(struct mapped_module)) == 0)))
        return;
    ebpf_follow(session->ebpf, &process);
    g_array_ref(placements);
    g_clear_pointer(&recorded->placements, g_array_unref);
    recorded->placements = placements;
    recorded->generation = process.generation;
}

void session_tell_drain(struct session *session, const struct recorded_process *recorded)
{
    if (session->trace_queue)
        trace_queue_follow(session->trace_queue, &recorded->seen);
}

/* One that has been reaped is taken to have been busy since it was last read. */
static void read_cpu_time(struct session *session, struct recorded_process *recorded)
{
    uint64_t now = now_ns();
    uint64_t used = proc_cpu_ns(recorded->proc);

    session->cpu_ns +=
        used && used >= recorded->cpu_ns ? used - recorded->cpu_ns : now - recorded->cpu_read_ns;
    recorded->cpu_ns = used;
    recorded->cpu_read_ns = now;
}

void session_poll_processes(struct session *session)
{
    for (guint i = 0; i < session->recorded_processes->len; i++) {
        struct recorded_process *recorded = session->recorded_processes->pdata[i];

        if (!recorded->proc || (!throttle_allows(&recorded->throttle) && !proc_is_gone(recorded->proc)))
            continue;
        uint64_t start = throttle_start();
        if (thread_list_update(recorded->seen.thread_list, recorded->proc))
            read_cpu_time(session, recorded);
        else
            session_end_process(session, recorded);
        g_autoptr(GArray) mappings =
            recorded->proc && session->options->keeps_targets ? proc_mappings(recorded->proc) : NULL;
        if (mappings)
            session_map_code(session, recorded, mappings);
        throttle_charge(&recorded->throttle, start);
    }
}

void session_end_process(struct session *session, struct recorded_process *recorded)
{
    if (recorded->ended)
        return;
    recorded->ended = true;
    recorded->seen.end = moment_now();
    if (recorded->proc) {
        read_cpu_time(session, recorded);
        epoll_ctl(session->events, EPOLL_CTL_DEL, recorded->proc->pidfd, NULL);
    }
    g_clear_pointer(&recorded->proc, proc_unref);
    g_clear_pointer(&recorded->placements, g_array_unref);
}

void session_retire(struct session *session, struct recorded_process *recorded)
{
    recorded->seen.still_running = !recorded->ended && (!recorded->proc || !proc_is_gone(recorded->proc));
    if (recorded->seen.still_running && recorded->proc) {
        thread_list_rename(recorded->seen.thread_list, recorded->proc);
        if (session->ebpf)
            ebpf_forget(session->ebpf, recorded->proc);
    }
    session_end_process(session, recorded);
    session_tell_drain(session, recorded);
    if (session->trace_queue && !recorded->seen.still_running)
        trace_queue_note_end(session->trace_queue, recorded->seen.id);
    g_array_append_val(session->departures, recorded->seen);
    g_ptr_array_remove_fast(session->recorded_processes, recorded);
    g_array_unref(recorded->loaded);
    g_free(recorded);
}

void session_retire_all(struct session *session)
{
    while (session->recorded_processes->len)
        session_retire(session, session->recorded_processes->pdata[0]);
}
