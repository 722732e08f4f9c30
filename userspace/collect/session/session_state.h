/* The data of a recording that is under way, on which the files of this folder work. See session.h. */
#pragma once

#include "collect/control/burst_timer.h"
#include "collect/control/cti_patches.h"
#include "collect/kernel/mapping_feed.h"
#include "collect/limits/main_thread_throttle.h"
#include "collect/modules/code_map.h"
#include "collect/options/record_options.h"
#include "collect/store/store.h"

#include <signal.h>
#include <sys/resource.h>

#define SESSION_POLL_INTERVAL (100 * NS_PER_MS)

/* One run of one program that is being recorded. After an exec, the same PID gets a new one. */
struct recorded_process {
    struct process_state state; /* the store gets a copy in each round */
    struct proc *proc;          /* NULL once it has ended, or if it cannot be opened */
    bool ended;
    uint32_t answered_changes; /* the arena's `changes` at the last acknowledgement */
    struct throttle throttle;

    /* For the BPF programs: see struct ebpf_process. A launch leaves the last two at 0. */
    int64_t thread_word_offset;
    uint64_t control;
    uint32_t first_epoch;
    /* What the BPF programs were last told: an array of struct mapped_module, or NULL, and the code map's. */
    GArray *ebpf_modules;
    uint32_t ebpf_generation;

    GArray *loaded;                  /* with --cti, its struct mapped_module at the last answer */
    uint64_t cpu_ns;                 /* its CPU time at the last reading */
    uint64_t cpu_read_ns;            /* when that reading was taken */
    uint64_t quick_answers_until_ns; /* see answer_growing_processes() */
};

/* Only the main thread uses it. */
typedef struct session {
    const struct record_options *options;
    struct control_request request;
    struct recording_info info;
    GStringChunk *strings; /* see session_format() */
    struct sudo_user *sudo_user;
    struct output_name *output_name;
    struct module_files *module_files;
    struct code_files *code_files;
    struct loss_counts *loss_counts;
    struct cti_patches *cti_patches;
    struct ebpf *ebpf;                 /* NULL in a launch without privileges */
    struct mapping_feed *mapping_feed; /* NULL if `ebpf` is */
    GPtrArray *sampled_events;         /* struct event, in the order of their numbers */
    struct burst_timer *burst_timer;   /* NULL except in sampled mode */
    struct trace_queue *trace_queue;   /* NULL without --trace */
    struct ring_reader *ring_reader;   /* likewise */
    struct translator *translator;     /* NULL unless the options say to translate */
    struct store *store;               /* NULL until session_start() */
    /* Set while the gate of a launch is raised, to renew the heartbeat during slow work. Otherwise NULL. */
    void (*renew_heartbeat)(void *data);
    void *heartbeat_data;

    GPtrArray *recorded_processes;
    GArray *retired; /* the struct process_state of retired processes, until a round takes them */
    unsigned retired_being_stored; /* how many the last round took */
    uint32_t processes_ever;
    uint64_t cpu_ns; /* of all recorded processes together */

    int epoll;
    int signals; /* a signalfd */
    /* As the collector found them, to be handed on to a launched command. */
    sigset_t inherited_mask;
    struct rlimit inherited_open_files;

    struct moment start;
    uint64_t deadline_ns; /* the end of --duration, or UINT64_MAX */
    bool is_full;         /* the recording has reached its size cap */
    uint64_t next_poll_ns;
    uint64_t next_late_answer_ns;
    uint64_t quick_answers_until_ns; /* the latest of all processes' */
    uint64_t next_round_ns;
    uint64_t next_cut_ns; /* of a round that only stores pieces, or UINT64_MAX */
} Session;

/* Formats a string that lasts as long as the session, as those in `info` must. */
const char *session_format(struct session *session, const char *format, ...) G_GNUC_PRINTF(2, 3);
/* Makes session_wait() return whenever `fd` is readable. */
void session_wake_on(struct session *session, int fd);
void session_stop_waking_on(struct session *session, int fd);
