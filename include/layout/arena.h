/*
 * The arena: a sparse memfd that an armed process counts into and the collector reads.
 *
 * It starts with `struct arena`. Slots follow, `stride` bytes apart from ARENA_SLOTS_OFFSET on. A slot
 * in use as a set holds what one thread did in one context, a context being the chain of regions that
 * were open. Slot 0 is never used, so that 0 can mean "no set".
 *
 * When only a sample is counted, that goes into further slots: the context's samples. Their differences
 * give the error of the estimate.
 *
 * The process maps only the parts of the file that it uses, and lets go of it once all its threads have seen
 * the recording end. Until then the tables only grow, and the next recording takes them over. All that is
 * counted lies in the slots, which the collector zeroes, by punching a hole, before and after it records.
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
/* The slots that a process may map without asking; see struct arena_allowance. */
#define ARENA_FIRST_ALLOWANCE (4UL << 20)

enum arena_loss {
    ARENA_LOST_THREADS,      /* threads not counted: no room */
    ARENA_LOST_COUNTER_BASE, /* threads not counted: they use the GS segment themselves */
    ARENA_LOST_CONTEXTS,     /* region entries counted towards the enclosing region: no room for a set */
    ARENA_LOST_DEPTH,        /* region entries, nested too deeply, counted towards the enclosing region */
    ARENA_LOST_IN_SIGNAL,    /* region entries ignored: their signal handler interrupted another marker */
    ARENA_LOST_ENDS,         /* regions left through code not built with dbmbpf, and closed late */
    ARENA_LOST_MODULES,      /* libraries not counted: no room */
    ARENA_LOST_CHILDREN,     /* not counted: forked under a seccomp filter, or without room for an arena */
    ARENA_LOST_NAMES,        /* entries counted as REGION_TOO_MANY_NAMES */
    ARENA_LOST_INHERITANCES, /* times that a new thread or an OpenMP team was not given its starter's regions
                              */
    ARENA_LOST_WAITS,        /* libraries that ran without the collector's answer, and so may be missed */
    ARENA_LOST_COLLECTOR, /* it was silent for so long, as another tracer left, that it was taken for dead */
    ARENA_LOST_CYCLE_COUNTER, /* the process forbade itself the time stamp counter, which ended the counting
                               */
    ARENA_LOST_TARGETS,       /* indirect transfers whose targets were not kept: no room */
    ARENA_LOST_TRACES,        /* times that a thread had no room for a trace */
    ARENA_LOST_SAMPLES,       /* times that a thread was not counted in a sample: no room */
    ARENA_LOST_MEMORY,        /* the collector's: it stopped the counting, as a memory limit was near */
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
    __u64 mapped;
    __u32 asked;
    /* The rest is the collector's. */
    __u32 answered;
    __u64 bytes;
    __u32 mappings;        /* the kernel also limits their number */
    __u32 stopped_session; /* memory has run so short that the process is to stop following this request */
    __u32 filters;         /* the most that a thread had when the watch began */
    __u16 filter_watch;    /* the process sets FILTERS_TO_COUNT */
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
    __u32 session; /* the last request that the process took up; `whole` and `losses` are about it */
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
    __u32 code_generation; /* the collector's: that of its map of the process's code */
    __u32 holds_much;      /* the collector's: new threads are to use the pages of those that have ended */
    __u64 stride;
    __u64 losses[ARENA_LOSS_COUNT];
    struct arena_allowance allowance;
};

struct arena_module {
    __u64 control;         /* address of its struct control_module, which gives the load bias */
    __u64 counters_offset; /* from the start of any slot to that set's copy of the module's counters */
    __u64 counters_size;
    __u64 unloaded;
    __u64 identity; /* of its build; if it is loaded again it takes this entry again, with a new `control` */
};

struct arena_thread {
    __u32 tid;     /* in the process's own PID namespace */
    __u32 sharers; /* ended threads whose counts this record also holds, in this session */
    __u32 session; /* `sharers`, `current` and `since` are about this session */
    __u32 current; /* the set or sample in use, or 0 once the thread has seen the recording end */
    __u64 since;   /* time stamp counter at the switch to `current`; not yet in its `cycles` */
    __u32 root;    /* the set for code outside every region */
    /* The first of the slots that hold each, or 0. */
    __u32 clock;     /* struct clock_ring */
    __u32 transfers; /* struct transfer_table */
    __u32 trace;     /* struct trace_ring */
    /* The rest is the runtime's own. */
    __u64 pointer;     /* the thread's FS base */
    __u16 overflow;    /* the first slot for its deeply nested regions */
    __u16 inheritance; /* the regions that it has borrowed, */
    __u16 base_set;    /* and their set */
    __u16 uses_arena;
    __u32 overflow_depth;
    __u32 padding;
};
/* Threads must not share a cache line. */
LAYOUT_ASSERT_SIZE(struct arena_thread, 64);

struct arena_set {
    __u64 region; /* the innermost one; REGION_NONE in a root set and its samples */
    /* The set for the enclosing regions, or the one that this is a sample of; always an earlier one. No
     * region is in a chain twice. */
    __u32 parent;
    __u32 owner;  /* index of the thread + 1, written last; 0 if the slot is not, or not yet, a set */
    __u32 sample; /* 0, or from 1 to ARENA_SAMPLES */
    /* The runtime's own. */
    __u16 first_child[2]; /* by `is_inherited` */
    __u16 lesser_sibling;
    __u16 greater_sibling;
    __u16 chain_length;
    __u16 samples[ARENA_SAMPLES];
    __u16 is_inherited;
    __u16 inheritance;  /* a thread that code built without dbmbpf started in this set has borrowed it */
    __u32 buffer_pages; /* not 0 if the slot starts a buffer instead of holding a set */
    __u32 starting;     /* the loan for the thread that its owner is starting in this set */
    __u32 padding;
};

/* Of a region named at run time. A forked child's table lacks those that were open at the fork. */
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
    __u64 cycles;  /* time stamp counter cycles during which this slot was in use; a context's exclude them */
    /* The entries whose executions are in this slot's own counters: all of them unless the request is for a
     * sample. So are executions that no entry stands for: outside regions, open at the start, or borrowed.
     * In bursts a context's own counters hold nothing. */
    __u64 counted_entries;
    /* The thread is here because another, in these regions, started it or gave it OpenMP work. Its time
     * runs beside that thread's and is not the regions' time. */
    __u64 inherited;
    /* Executions that went on here as a region around them ended, less those that went on elsewhere. */
    __s64 moved_in;
    __u64 latencies[HISTOGRAM_BUCKETS]; /* cycles from those BEGINs to their ENDs */
};
LAYOUT_ASSERT_SIZE(struct arena_set_stats, 7848);

static inline __u64 arena_slot_offset(__u64 stride, __u32 slot)
{
    return ARENA_SLOTS_OFFSET + stride * slot;
}
