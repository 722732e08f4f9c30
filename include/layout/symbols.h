/* The runtime's symbols that code from the pass refers to. All are hidden: each module has its own. */
#pragma once

#define SYMBOL_GATE __dbmbpf_gate                 /* struct control_gate */
#define SYMBOL_MODULE __dbmbpf_module             /* struct control_module */
#define SYMBOL_THREAD_GATES __dbmbpf_thread_gates /* struct control_thread_gates; executables only */

#define SYMBOL_ANCHOR __dbmbpf_anchor /* struct module_anchor */
/* An ordinary function, which ifunc resolvers call first. */
#define SYMBOL_BEFORE_RESOLVER __dbmbpf_before_resolver

/*
 * The sections of a struct note_flag. Symbols would not do: under ThinLTO two objects cannot both override a
 * weak one.
 */
#define FLAG_HAS_MARKERS dbmbpf_has_markers
#define FLAG_USES_COUNTER_BASE dbmbpf_uses_gs
#define FLAG_PASTE(prefix, flag) prefix##flag
#define FLAG_START(flag) FLAG_PASTE(__start_, flag)
#define FLAG_END(flag) FLAG_PASTE(__stop_, flag)

/*
 * Entry points. They take their arguments in two scratch registers, need no stack alignment, and answer in
 * the flags whether the thread should go on in the twin.
 *
 * On x86 the arguments are in r11 and r10, and a clear zero flag means the twin. They keep every register,
 * but those with two arguments may change r8 and r9.
 */
#define SYMBOL_ROUTE __dbmbpf_route             /* a gate could not decide */
#define SYMBOL_BEGIN __dbmbpf_begin             /* region, frame */
#define SYMBOL_BEGIN_NAMED __dbmbpf_begin_named /* the name, frame */
#define SYMBOL_END __dbmbpf_end                 /* region, frame */
#define SYMBOL_UNWIND __dbmbpf_unwind           /* nothing, frame: regions begun in deeper frames are over */
#define SYMBOL_CLOCK __dbmbpf_clock             /* a clock_place, the clock_face; answers whether to trace */
/* A record's place, and two descriptions of what was pushed (layout/trace.h). Answers whether to try again.
 */
#define SYMBOL_TRACE __dbmbpf_trace
#define SYMBOL_TRACE_DISCARD __dbmbpf_trace_discard /* room for a record that is not wanted */
/* These two have no answer. On x86 they may change r8 to r11. */
#define SYMBOL_TRANSFER __dbmbpf_transfer /* the target of an indirect transfer */
#define SYMBOL_RETURN __dbmbpf_return     /* nothing: the target is above its own return address */
/* Takes a runtime_event. It may change the arguments of the call that follows. */
#define SYMBOL_EVENT __dbmbpf_event

#ifndef __ASSEMBLER__
/* Things that a program does which the runtime must know of. */
enum runtime_event {
    EVENT_STARTS_THREAD,         /* before the call, whose first argument gets the pthread_t */
    EVENT_STARTED_THREAD,        /* after it */
    EVENT_STARTS_TEAM,           /* of OpenMP threads */
    EVENT_MAKES_TASK,            /* for OpenMP */
    EVENT_CLONES,                /* the child will start in a function of its own */
    EVENT_FORKED,                /* without running fork handlers */
    EVENT_FILTERS_CALLS,         /* with seccomp */
    EVENT_FORBIDS_CYCLE_COUNTER, /* with prctl, or with strict seccomp */
    EVENT_CALLS_KERNEL,          /* in inline assembly, with the number and arguments in their registers */
    EVENT_VFORKS,
    EVENT_VFORKED, /* in the child and then in the parent, with the result in its register */
};
#endif

#define SYMBOL_QUOTE(symbol) #symbol
#define SYMBOL_NAME(symbol) SYMBOL_QUOTE(symbol)

/* A thread that does not count may have any counter base below this: see
 * runtime/regions/inheritance_handoff.h. */
#define INHERITANCE_NUMBERS 0x10000

/* Set by the driver when what it compiles goes into a shared library, even without -fPIC. */
#define PASS_LIBRARY_VARIABLE "DBMBPF_PASS_LIBRARY"
/* Set by the driver to what follows --dbmbpf=. */
#define PASS_BUILD_VARIABLE "DBMBPF_PASS_BUILD"
#define BUILD_COUNT "count"
#define BUILD_BBV "bbv"
#define BUILD_TRACE "trace"
#define BUILD_NOTES "notes"
