/*
 * What the dispatcher (layout/translation.h) keeps for a process and for each of its threads.
 *
 * The dispatcher shares the process with a program that knows nothing of it. So it has stacks of its own,
 * uses no C library, and never leaves a descriptor open. No code of the program runs while a thread is in it,
 * not even a signal handler: see signals.h.
 */
#pragma once

#include "dispatcher/x86/machine.h"
#include "layout/translation.h"
#include "state/module.h"
#include "state/process.h"

#define SIGNAL_COUNT 64
#define SIGNAL_BIT(number) (1UL << ((number)-1))
#define ALL_SIGNALS (~0UL)
#define DISPATCHER_STACK_BYTES (48UL << 10)

/* As rt_sigaction() takes it. */
struct signal_action {
    uintptr_t handler;
    uint64_t flags;
    uintptr_t restorer;
    uint64_t mask;
};

/* The program's own actions, for the signals that the dispatcher catches. Numbered from 1. */
struct signal_actions {
    uint64_t caught;
    struct signal_action of[SIGNAL_COUNT + 1];
};

/* The thread's stack and the runtime's thread-local variables lie just before it. */
struct translated_thread {
    struct thread_context context;
    /* Whose thread-local variables it uses. A vfork child takes its parent's, and so counts as that thread.
     */
    struct translated_thread *owner;
    struct translated_thread *next; /* among all that were ever made */
    struct signal_actions *actions;
    uint32_t is_in_use;

    long pid;
    long tid;
    uint32_t recall; /* see recall.c */
    bool has_taken_recall;
    bool leads_escape;
    bool leaves_last; /* of those that escape, since it may be about to install a filter for them all */
    bool is_in_exec;  /* it has been sent to make that call */

    bool is_counted_out;    /* it has been taken off `translated_threads` */
    bool is_forked;         /* true only in the child's copy */
    bool has_signal;        /* one is waiting in `signal`, and all are blocked */
    bool is_awaited;        /* the collector is tracing it, for an exec that is about to come */
    long dispatcher_file;   /* for that exec */
    uintptr_t after_clone;  /* in the program, for a child that has to escape at once */
    uintptr_t runtime_base; /* the counter base as the runtime believes it to be */
    uintptr_t counter_base; /* the real one, while the thread is in a twin */
    uint32_t spare_slot;    /* what it counts in while it should not count, or 0 */
    uintptr_t signal_stack; /* the alternate stack on which it last entered a handler */
    uint64_t signal_stack_size;
    struct signal_actions own_actions;  /* for a child that shares memory but not handlers */
    struct signal_action signal_action; /* as it was when `signal` came */
    struct held_signal signal;
};

struct translated_module {
    struct runtime_module counters;
    struct module_anchor anchor; /* only for its identity, which is the translator's number for the module */
    struct twin_shape shape;
    uintptr_t code;
    const char *view;
    uint32_t view_number;
    bool is_mapped; /* false once the program has unmapped the code */
};

#define MAX_TRANSLATED_MODULES 4096

struct translated_process {
    struct runtime_process runtime;
    struct twin_mailbox *mailbox;
    struct sockaddr_un translator_socket;
    long collector;       /* its PID */
    uint32_t lock;        /* see dispatcher_lock() */
    uint32_t has_escaped; /* a futex: the threads that escape may go on */
    bool is_escaping;
    bool has_runtime_module; /* the dispatcher's own code is among the modules */
    bool keeps_markers; /* annotated code has run, so modules that come later do not change what is counted */
    uint32_t translated_threads;
    struct translated_thread *threads;
    struct signal_actions actions;
    uint64_t inheritances_closed; /* the runtime's count, when the threads were last told to look at it */
    uint32_t module_count;
    struct translated_module modules[MAX_TRANSLATED_MODULES];
};

extern struct translated_process translated;

/* Guards the modules, the list of threads and the signal actions. Readers of the first two do without. */
void dispatcher_lock(void);
void dispatcher_unlock(void);
/* Sleeps for a moment. Unlike nanosleep(), it leaves an interrupted call of the program's fit to restart. */
void dispatcher_nap(void);

/* Returns NULL if there is no memory. All but the links is zero. */
struct translated_thread *translated_thread_new(void);

static inline bool is_vfork_child(const struct translated_thread *thread)
{
    return thread->owner != thread;
}

/* Blocks all signals until the thread is back in the program. False if one came first, and is waiting. */
bool thread_block_signals(struct translated_thread *thread);
