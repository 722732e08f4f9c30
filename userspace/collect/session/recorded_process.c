#include "collect/session/recorded_process.h"

#include "collect/session/process_code.h"

#include <sys/epoll.h>

struct recorded_process *recorded_process_new(struct session *session, pid_t pid, struct proc *proc,
                                              int arena)
{
    struct recorded_process *recorded = g_new0(struct recorded_process, 1);

    recorded->proc = proc;
    recorded->loaded = mapped_modules_new();
    recorded->state = (struct process_state){
        .id = ++session->processes_ever,
        .pid = pid,
        .arena = arena,
        .thread_list = thread_list_new(),
        .code = code_map_new(),
        .files = g_ptr_array_new(),
        .start = moment_now(),
    };
    if (proc) {
        /* This wakes the main loop when the process exits. If it fails, the next poll notices the exit. */
        epoll_ctl(session->epoll, EPOLL_CTL_ADD, proc->pidfd,
                  &(struct epoll_event){.events = EPOLLIN, .data.ptr = recorded});
        thread_list_update(recorded->state.thread_list, proc);
        recorded->cpu_ns = proc_cpu_ns(proc);
        recorded->cpu_read_ns = recorded->state.start.ns;
    }
    g_ptr_array_add(session->recorded_processes, recorded);
    g_debug("process %d is recorded as number %u", pid, recorded->state.id);
    return recorded;
}

void recorded_process_tell_trace_queue(struct session *session, const struct recorded_process *recorded)
{
    if (session->trace_queue)
        trace_queue_follow(session->trace_queue, &recorded->state);
}

/*
 * A process that has been reaped has no CPU time to read. It is taken to have been busy since the last
 * reading.
 */
static void read_cpu_time(struct session *session, struct recorded_process *recorded)
{
    uint64_t now = now_ns();
    uint64_t used = proc_cpu_ns(recorded->proc);

    session->cpu_ns +=
        used && used >= recorded->cpu_ns ? used - recorded->cpu_ns : now - recorded->cpu_read_ns;
    recorded->cpu_ns = used;
    recorded->cpu_read_ns = now;
}

void recorded_process_poll_all(struct session *session)
{
    for (guint i = 0; i < session->recorded_processes->len; i++) {
        struct recorded_process *recorded = session->recorded_processes->pdata[i];

        if (!recorded->proc || (!throttle_allows(&recorded->throttle) && !proc_is_gone(recorded->proc)))
            continue;
        uint64_t start = throttle_start();
        if (thread_list_update(recorded->state.thread_list, recorded->proc))
            read_cpu_time(session, recorded);
        else
            recorded_process_end(session, recorded);
        /* With --cti a branch may lead to any code, and not every new mapping is announced. */
        g_autoptr(GArray) mappings =
            recorded->proc && session->options->keeps_targets ? proc_mappings(recorded->proc) : NULL;
        if (mappings)
            process_code_add_all(session, recorded, mappings);
        throttle_charge(&recorded->throttle, start);
    }
}

void recorded_process_end(struct session *session, struct recorded_process *recorded)
{
    if (recorded->ended)
        return;
    recorded->ended = true;
    recorded->state.end = moment_now();
    if (recorded->proc) {
        read_cpu_time(session, recorded);
        epoll_ctl(session->epoll, EPOLL_CTL_DEL, recorded->proc->pidfd, NULL);
    }
    g_clear_pointer(&recorded->proc, proc_unref);
    g_clear_pointer(&recorded->ebpf_modules, g_array_unref);
}

void recorded_process_retire(struct session *session, struct recorded_process *recorded)
{
    recorded->state.still_running = !recorded->ended && (!recorded->proc || !proc_is_gone(recorded->proc));
    if (recorded->state.still_running && recorded->proc) {
        thread_list_rename(recorded->state.thread_list, recorded->proc);
        if (session->ebpf)
            ebpf_forget(session->ebpf, recorded->proc);
    }
    g_debug("process %d %s, and goes to the store", recorded->state.pid,
            recorded->state.still_running ? "runs on unrecorded" : "has ended");
    recorded_process_end(session, recorded);
    recorded_process_tell_trace_queue(session, recorded);
    if (session->trace_queue && !recorded->state.still_running)
        trace_queue_note_end(session->trace_queue, recorded->state.id);
    g_array_append_val(session->retired, recorded->state);
    g_ptr_array_remove_fast(session->recorded_processes, recorded);
    g_array_unref(recorded->loaded);
    g_free(recorded);
}

void recorded_process_retire_all(struct session *session)
{
    while (session->recorded_processes->len)
        recorded_process_retire(session, session->recorded_processes->pdata[0]);
}
