/* What attaching and launching share: the targets, the clock, the signals and the rounds of snapshots. */
#pragma once

#include "collect/control/cti_patches.h"
#include "collect/kernel/mapping_feed.h"
#include "collect/limits/throttle.h"
#include "collect/modules/code_map.h"
#include "collect/options/record_options.h"
#include "collect/store/store.h"

#include <signal.h>
#include <sys/resource.h>
#include <sys/signalfd.h>

/* A process that is being recorded. */
struct recorded_process {
    struct process_state seen;
    struct proc *proc; /* NULL once it has ended, or if it cannot be watched */
    int64_t thread_word_offset;
    uint64_t control; /* in an attach, like the next: see struct ebpf_process */
    uint32_t first_epoch;
    GArray *placements; /* what the tracer was last told, like the next, or NULL */
    uint32_t generation;
    GArray *loaded;  /* with --cti, the struct mapped_module as of the last answer */
    uint64_t cpu_ns; /* when it was last read */
    uint64_t cpu_read_ns;
    struct throttle throttle;
    bool ended;
};

typedef struct session {
    const struct record_options *options;
    struct control_request request;
    struct recording_info info;
    GStringChunk *strings;
    struct invoker *invoker;
    struct output_file *output_file;
    struct module_files *module_files;
    struct code_files *code_files;
    struct loss_counts *loss_counts;
    struct cti_patches *cti_patches;
    struct ebpf *ebpf; /* NULL, like the next, in a launch without privileges */
    struct mapping_feed *mapping_feed;
    GPtrArray *sampled_events;       /* struct event, in the order of their numbers */
    struct burst_timer *burst_timer; /* in sampled mode */
    struct trace_queue *trace_queue; /* with --trace */
    struct store *store;
    void (*renew_heartbeat)(void *data); /* while the gate of a launch is raised; otherwise NULL */
    void *heartbeat_data;

    GPtrArray *recorded_processes;
    GArray *departures; /* the sightings of retired targets, for the next round */
    uint32_t processes_ever;
    unsigned departures_being_stored;
    uint64_t cpu_ns; /* of all targets */

    int events; /* epoll */
    int signals;
    sigset_t inherited_mask;
    struct rlimit inherited_open_files;
    struct moment start;
    uint64_t deadline_ns;
    bool is_full;
    uint64_t next_poll_ns;
    uint64_t next_late_answer_ns;
    uint64_t next_round_ns;
    uint64_t next_cut_ns;
} Session;

/* Checks the output and blocks the signals, so call it before any thread is made. */
struct session *session_new(const struct record_options *options, GError **error);
/* Without session_finish(), it is as if the collector had been killed. */
void session_free(struct session *session);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Session, session_free)

/* A string that lasts as long as the session, for `info`. */
const char *session_format(struct session *session, const char *format, ...) G_GNUC_PRINTF(2, 3);

void session_explain_no_ticks(struct session *session, const GError *reason);
/* Loads the BPF programs, and starts the ticks or notes why there are none. */
bool session_trace(struct session *session, enum watch_scope scope, uint64_t cgroup_id, GError **error);
/* Call just before anything can be counted. `switch_burst` is for the pacer. */
void session_start(struct session *session, void (*switch_burst)(void *data, uint32_t burst), void *data);
void session_stop_bursts(struct session *session);
/* After session_finish(), for a collector that stays on: takes the probes and programs out of the kernel. */
void session_stop_tracing(struct session *session);
/* Call once everything is being counted: it creates the ready file and starts the time limit. */
bool session_announce(struct session *session, GError **error);

/* Makes session_wait() return whenever `fd` is readable. */
void session_watch(struct session *session, int fd);
/* Sleeps until something happens or `until_ns`, and notes which targets have ended. True at each poll. */
bool session_wait(struct session *session, uint64_t until_ns);
bool session_take_signal(struct session *session, struct signalfd_siginfo *signal);
/* The time is up, or the recording has reached its cap. */
bool session_is_overdue(const struct session *session);
const char *session_why_overdue(const struct session *session);

void session_show_progress(struct session *session);
/* Starts a round if one is due. False once writing has failed. */
bool session_store(struct session *session, GError **error);
/* Has the next round, which frees the counters of retired targets, start as soon as the store is free. */
void session_hurry(struct session *session);
/* Stores the retired targets before it returns, which frees their descriptors. */
void session_flush(struct session *session);

/* Call once the gates are down. Takes the last snapshots, and closes the recording. */
bool session_finish(struct session *session, struct moment end, struct record_result *result, GError **error);

/* ---- Targets ---- */

/* Whether the descriptors suffice for so many more. It may wait for the store. */
bool session_make_room(struct session *session, unsigned count, GError **error);
/* Takes `proc`, which may be NULL, and `arena`, which may be -1. */
struct recorded_process *session_add_process(struct session *session, pid_t pid, struct proc *proc,
                                             int arena);
/* These two keep the files that ticks and jumps may hit. `handle` is a descriptor of any kind, or -1. */
void session_map_code(struct session *session, struct recorded_process *recorded, const GArray *mappings);
void session_add_code(struct session *session, struct recorded_process *recorded,
                      const struct mapping *mapping, int handle);
/* Call before each answer, and then session_map_code(). */
void session_note_loaded(struct session *session, struct recorded_process *recorded,
                         const GArray *placements);
/* Call before each answer. */
void session_tell_drain(struct session *session, const struct recorded_process *recorded);
/* Tells the BPF programs, unless they know. */
void session_place(struct session *session, struct recorded_process *recorded, GArray *placements);
/* Finds the threads and programs that have ended, since nothing announces that. */
void session_poll_processes(struct session *session);
/* Notes that the process has just ended, or started another program. */
void session_end_process(struct session *session, struct recorded_process *recorded);
/* Frees a target about which nothing more will be learnt, ended or not. The next round stores it. */
void session_retire(struct session *session, struct recorded_process *recorded);
void session_retire_all(struct session *session);
