/*
 * The arena: a sparse memfd that an armed process counts into and the collector reads.
 *
 * It starts with `struct arena`, a header and some tables. Slots follow, `stride` bytes apart from
 * ARENA_SLOTS_OFFSET on. A slot holds a set or a buffer. A set is what one thread did in one context, a
 * context being the chain of regions that were open. Slot 0 is never used, so that 0 can mean "no set".
 *
 * When only some executions are counted, they go into further slots: the context's samples. The differences
 * between those give the error of the estimate.
 *
 * The process maps only the parts of the file that it uses, and unmaps it once all its threads have seen the
 * recording end. Until then the tables only grow, and the next recording reuses them. All that is counted
 * lies in the slots, which the collector zeroes, by punching a hole, before and after it records.
 *
 * The collector reads while the process writes, with no lock between them. A field that is "written last"
 * tells the collector that the fields before it are complete.
 */
#pragma once

#include "layout/histogram.h"
#include "layout/types.h"

#define ARENA_MEMFD_NAME "dbmbpf"
#define ARENA_MAGIC 0x616e657261626d64

#define ARENA_MAX_MODULES 1024
#define ARENA_MAX_THREADS 16384
#define ARENA_MAX_SLOTS 65536
#define ARENA_MAX_NAMES 4096
#define ARENA_SAMPLES 8
#define ARENA_SLOTS_OFFSET (6UL << 20)
/* The bytes of slots that a process may map without asking; see struct arena_allowance. */
#define ARENA_FIRST_ALLOWANCE (4UL << 20)

enum arena_loss {
    ARENA_LOST_THREADS,       /* threads not counted: no room */
    ARENA_LOST_COUNTER_BASE,  /* threads not counted: they use the counter base themselves */
    ARENA_LOST_CONTEXTS,      /* region entries counted towards the enclosing region: no room for a set */
    ARENA_LOST_DEPTH,         /* region entries, nested too deeply, counted towards the enclosing region */
    ARENA_LOST_IN_SIGNAL,     /* region entries ignored: their signal handler interrupted another marker */
    ARENA_LOST_ENDS,          /* regions left through code not built with dbmbpf, and closed late */
    ARENA_LOST_MODULES,       /* libraries not counted: no room */
    ARENA_LOST_CHILDREN,      /* children not counted: a seccomp filter, or no room for an arena */
    ARENA_LOST_NAMES,         /* entries counted as REGION_TOO_MANY_NAMES */
    ARENA_LOST_INHERITANCES,  /* threads or OpenMP teams not given their starter's regions */
    ARENA_LOST_WAITS,         /* libraries that ran without the collector's answer, and so may be missed */
    ARENA_LOST_COLLECTOR,     /* it was taken for dead: it was silent after another tracer left */
    ARENA_LOST_CYCLE_COUNTER, /* the process forbade itself to read it, which ended the counting */
    ARENA_LOST_TARGETS,       /* indirect transfers whose targets were not kept: no room */
    ARENA_LOST_TRACES,        /* times that a thread had no room for a trace */
    ARENA_LOST_SAMPLES,       /* times that a thread was not counted in a sample: no room */
    ARENA_LOST_MEMORY,        /* the collector's: it stopped the counting, as a memory limit was near */
    ARENA_LOST_TRAMPOLINES,   /* passes through generated ones, whose instructions were not counted */
    ARENA_LOSS_COUNT,
};

/*
 * What a thread counts is charged to the process's memory, and only the collector can see how near that is to
 * a limit. So the collector says how many bytes of slots the process may map. One that wants more raises
 * `asked`, and waits until the collector has copied that to `answered`.
 *
 * In a plain executable, other code may install a seccomp filter without the runtime's knowledge. Such a
 * process has the collector watch the number of its filters, and asks before it maps anything.
 */
struct arena_allowance {
    __u64 mapped; /* the bytes of slots that it has now */
    __u32 asked;
    /* The collector writes the rest. */
    __u32 answered;
    __u64 bytes;           /* the most that it may map */
    __u32 mappings;        /* how many it may make, since the kernel also limits their number */
    __u32 stopped_session; /* a request to stop following, because memory has run too short */
    __u32 filters;         /* the fewest seccomp filters that a thread had when the watch began */
    __u16 filter_watch;    /* an enum filter_watch; the process sets FILTERS_TO_COUNT */
    __u16 has_new_filter;
};

enum filter_watch {
    FILTERS_UNWATCHED,
    FILTERS_TO_COUNT,
    FILTERS_COUNTED
};

struct arena_header {
    __u64 magic;
    __u32 version;
    __u32 session; /* of the last request that armed the process; written after `whole` and `losses` */
    __u32 whole;   /* whether code outside regions is counted; if not, ignore the root sets' counters */
    __u32 module_count;
    __u32 thread_count;
    __u32 slot_count;
    __u32 slot_capacity;
    __u32 name_count;
    /* Goes up when the arena is made, and when a module comes or goes. An attached process then passes
     * PROBE_NOTIFY and waits for the collector to copy this to `acknowledged`. So it cannot end before the
     * collector holds its files, run a new module before its gate is up, or unmap a gate that the collector
     * is about to write to. */
    __u32 changes;
    __u32 acknowledged;
    __u32 code_generation; /* the collector's: the version of its map of the process's code */
    __u32 holds_much;      /* the collector's: memory is short, so new threads are to reuse old sets */
    __u64 stride;
    __u64 losses[ARENA_LOSS_COUNT];
    struct arena_allowance allowance;
    /* For a translated process that has gone on without its twins: the cycle counter, and an escape_reason.
     */
    __u64 escaped_at;
    __u64 escape_reason;
};

struct arena_module {
    __u64 control;         /* address of its struct control_module, which gives the load bias */
    __u64 counters_offset; /* from the start of any slot to that set's copy of the module's counters */
    __u64 counters_size;
    __u64 unloaded;
    __u64 identity; /* of its build. If that is loaded again it reuses this entry, with a new `control`.
                     * For a translated module it is the translator's number. */
};

struct arena_thread {
    __u32 tid;     /* in the process's own PID namespace */
    __u32 sharers; /* ended threads whose counts this record also holds, in this session */
    __u32 session; /* `sharers`, `current` and `since` are about this session */
    __u32 current; /* the set or sample in use, or 0 once the thread has seen the recording end */
    __u64 since;   /* the cycle counter when `current` last changed; not yet in its `cycles` */
    __u32 root;    /* the set for code outside every region */
    /* The first slot of each of the thread's buffers, or 0. */
    __u32 clock;     /* struct clock_ring */
    __u32 transfers; /* struct transfer_table */
    __u32 trace;     /* struct trace_ring */
    /* The rest is the runtime's own. */
    __u64 pointer;        /* the thread pointer */
    __u16 overflow;       /* the first slot of the buffer for its deeply nested regions */
    __u16 inheritance;    /* see runtime/regions/inheritance.h */
    __u16 inherited_set;  /* the context that its inherited regions make */
    __u16 uses_arena;     /* its counter base may lead into the arena */
    __u32 overflow_depth; /* how many regions `overflow` has room for */
    __u32 padding;
};
/* Threads must not share a cache line. */
LAYOUT_ASSERT_SIZE(struct arena_thread, 64);

struct arena_set {
    __u64 region; /* the innermost one; REGION_NONE in a root set and its samples */
    /* The set for the enclosing regions, or the one that this is a sample of; always in an earlier slot. No
     * region is in a chain twice. */
    __u32 parent;
    __u32 owner;  /* index of the thread + 1, written last; 0 if the slot is not, or not yet, a set */
    __u32 sample; /* 0, or from 1 to ARENA_SAMPLES */
    /* The rest is the runtime's own: see runtime/arena/sets.h and runtime/regions/inheritance_handoff.h. */
    __u16 first_child[2]; /* by `is_inherited` */
    __u16 lesser_sibling;
    __u16 greater_sibling;
    __u16 chain_length;
    __u16 samples[ARENA_SAMPLES];
    __u16 is_inherited;
    __u16 inheritance;  /* opened by a thread that plain code started in this set */
    __u32 buffer_pages; /* not 0 if the slot starts a buffer instead of holding a set */
    __u32 offered;      /* the inheritance for the thread that its owner is starting in this set */
    __u32 padding;
};

/*
 * The name of a region that is named at run time. A forked child's table lacks those that were open at the
 * fork.
 */
struct arena_name {
    __u64 region;   /* REGION_NONE until the text is written */
    char text[120]; /* ends in NUL, and is cut short if need be */
};

/* Each table starts a page, so that it can be mapped as it grows. */
struct arena {
    struct arena_header header;
    __u8 padding[4096 - sizeof(struct arena_header)];
    struct arena_module modules[ARENA_MAX_MODULES];
    __u16 name_index[2 * ARENA_MAX_NAMES]; /* the runtime's hash table of `names` */
    struct arena_thread threads[ARENA_MAX_THREADS];
    struct arena_set sets[ARENA_MAX_SLOTS];
    struct arena_name names[ARENA_MAX_NAMES];
};
LAYOUT_ASSERT_SIZE(struct arena, 1423 * 4096);

/* The start of a set's slot. A sample has only the first two fields. */
struct arena_set_stats {
    __u64 entries; /* BEGIN markers that led here; a context's include those of its samples */
    __u64 cycles;  /* during which this slot was in use; a context's exclude those of its samples */
    /* The entries whose executions are in this slot's own counters: all of them, unless the request is for a
     * sample. Those counters also hold what ran without an entry: outside regions, in a region that was open
     * at the start, or in an inherited one. In bursts a context's own counters hold nothing. */
    __u64 counted_entries;
    /* Not 0 if the thread is here because another, in these regions, started it or gave it OpenMP work. Its
     * time runs beside that thread's, and is not the regions' time. */
    __u64 inherited;
    /* When a region ends before one inside it, the inner execution goes on in another context. This is the
     * number that came here that way, less the number that left. */
    __s64 moved_in;
    __u64 latencies[HISTOGRAM_BUCKETS]; /* a histogram of the cycles from BEGIN to END */
};
LAYOUT_ASSERT_SIZE(struct arena_set_stats, 7848);

static inline __u64 arena_slot_offset(__u64 stride, __u32 slot)
{
    return ARENA_SLOTS_OFFSET + stride * slot;
}
