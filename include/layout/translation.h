/*
 * How a process counts code that dbmbpf did not compile.
 *
 * The *translator* is a process of its own. It turns a module's machine code into a twin, a function at a
 * time as a program first needs it. The *dispatcher* is the part inside the program. It maps the twins, and
 * takes over whenever a twin does not know how to go on.
 *
 * A module here is one executable segment of a file. Every "address" is an offset from that segment's start.
 *
 * A twin refers to its module's data relative to its own position, and to its counters by their offset in a
 * set. So the translator makes a *view* of the twin for each distance and offset that some process chooses:
 * a sealed memfd, which only the translator can write, and which all processes with that choice share.
 */
#pragma once

#include "layout/types.h"

#include <linux/futex.h>
#include <stdbool.h>

/* Under a lower limit on the address space, twins and counters might take what the program needs. */
#define DISPATCHER_LEAST_ADDRESS_SPACE (1UL << 40)

/* The translator's socket, named like those of layout/control.h. */
#define LAUNCH_TWINS_SUFFIX ".twins"
#define TWIN_MEMFD_NAME "dbmbpf twin"
#define VDSO_MEMFD_NAME "[vdso]"

/* Why a process went on without its twins, and so was counted no further. */
enum escape_reason {
    ESCAPE_NONE,
    ESCAPE_GENERATED_CODE, /* it ran code that is in no module */
    ESCAPE_INSTRUCTION,    /* the translator does not know it, or cannot imitate it */
    ESCAPE_COUNTER_BASE,   /* the program wants that register */
    ESCAPE_MODULE,         /* the translator could not read the file, or its twin could not be mapped */
    ESCAPE_CHANGED_CODE,   /* it made a module's code writable */
    ESCAPE_SANDBOX,        /* a seccomp filter, or anything else that might forbid what the dispatcher does */
    ESCAPE_MEMORY,         /* a limit or a lock on memory, or no room for counters or a twin */
    ESCAPE_NO_TRANSLATOR,  /* it did not answer */
    ESCAPE_DEBUGGER, /* a tracer or a leak checker is to look at its threads, or it runs in single steps */
    ESCAPE_REASON_COUNT,
};

/* ---- Messages. Each question has one answer, on the same connection. ---- */

enum twin_question_kind {
    ASK_MAILBOX,    /* answered with the descriptor of a struct twin_mailbox */
    ASK_MODULE,     /* with the file's descriptor; answered with a struct twin_shape */
    ASK_DISPATCHER, /* the same for the dispatcher's own file, some of whose code a program can be handed */
    ASK_VIEW,       /* about the last module; answered with the view's number, a __u32, and its descriptor */
    TELL_CHANGE,    /* the process is about to change a module's code; answered with a byte */
};

struct twin_question {
    __u32 kind;
    __u32 counters_offset; /* ASK_VIEW: from the counter base to the module's counters */
    __s64 distance;        /* ASK_VIEW: from the segment to the view */
    __u64 file_offset;     /* ASK_MODULE: where the process's mapping starts in the file */
    __u64 length;          /* and how long it is */
    __u32 is_writable;     /* and whether the process can write to it */
    __u32 module;          /* TELL_CHANGE */
};

struct twin_shape {
    __u32 module; /* its number in this recording; 0 if it cannot be translated */
    __u16 is_annotated;
    __u16 has_markers;
    __u64 file_offset; /* of the segment */
    __u32 code_size;
    __u32 counters_size;
    /* The file's other segments reach so far before and after address 0. A view must be near all of them. */
    __u32 reach_before;
    __u32 reach_after;
    /* Offsets in a view, which starts with a struct twin_header: */
    __u32 entries;
    __u32 runs;
    __u32 hot_code;
    __u32 cold_code;
    __u32 size;
    __u32 padding;
};

/* ---- A view ---- */

/* The ways to arrive at an address. Each needs other code in the twin: see layout/x86/dispatch.h. */
enum twin_entry_kind {
    ENTRY_DIRECT,   /* with all registers as the program has them */
    ENTRY_CALL,     /* from a direct call */
    ENTRY_JUMP,     /* from an indirect jump or call */
    ENTRY_RETURN,   /* from a return */
    ENTRY_CROSSING, /* into the middle of a function, as after a signal handler */
    ENTRY_LEAVING,  /* not a way in: comes with a crossing, and names the counter for the opposite way */
    ENTRY_KIND_COUNT,
};

/* An entry is never changed once a bucket leads to it. */
struct twin_entry {
    __u32 address;
    __u32 kind;
    /* The offset in the view at which all registers are the program's again. Below ESCAPE_REASON_COUNT it is
     * the reason why there is none. For ENTRY_LEAVING it is the index of a counter. */
    __u32 value;
    __u32 next; /* in the same bucket, numbered from 1; or 0 */
};

/* A bucket stands for so many neighbouring addresses, so that a view has pages only for code that has run. */
#define TWIN_BUCKET_BYTES 32

struct twin_header {
    __u32 run_count;
    __u32 is_full;   /* nothing more can be added */
    __u32 buckets[]; /* each has the number of an entry, or 0 */
};

/* The latest entry for that address and kind, or NULL. */
static inline const struct twin_entry *twin_find_entry(const __u32 *buckets, const struct twin_entry *entries,
                                                       __u32 address, enum twin_entry_kind kind)
{
    /* Pairs with the release in the translator's view_update(): the entry, and its code, are complete. */
    __u32 number = __atomic_load_n(&buckets[address / TWIN_BUCKET_BYTES], __ATOMIC_ACQUIRE);

    while (number && (entries[number - 1].address != address || entries[number - 1].kind != kind))
        number = entries[number - 1].next;
    return number ? &entries[number - 1] : (const struct twin_entry *)0;
}

/*
 * A signal handler must see the state that the program would have had. A run is a stretch of a twin in which
 * that state is at hand, and all that came before has been counted. Between runs lies only dbmbpf's own code,
 * which the dispatcher can follow up to the next run.
 */
enum twin_run_kind {
    RUN_COPY,     /* copied instructions: the address goes up with the offset */
    RUN_PRELUDE,  /* the start of what stands for one instruction, while nothing has changed yet */
    RUN_SAVED,    /* the same, but the target register has been saved and overwritten */
    RUN_REPEATED, /* an instruction whose elements have just been counted, by its count register */
    RUN_MASKED,   /* the same, by its mask */
};

/* Runs are in the order of their offsets. */
struct twin_run {
    __u32 offset;
    __u32 address;
    __u32 size : 28;
    __u32 kind : 4;
};

/* ---- Asking for translations ---- */

#define MAILBOX_SLOTS 256

/*
 * Shared by all processes of a launch. A thread puts a request into a free slot, rings the bell, and waits
 * until its view has the entry. The translator frees the slot, so a thread that is killed holds nothing. No
 * descriptor is needed, since the program may have none to spare.
 */
struct twin_mailbox {
    __u32 bell;         /* a futex, which goes up with each request */
    __u32 is_asleep;    /* the translator waits on the bell */
    __u32 answers;      /* a futex, which goes up with each answer */
    __u32 has_sleepers; /* some thread may be waiting on that */
    __u32 is_closed;    /* the translator has ended */
    __u32 translator;   /* a robust futex, so that the kernel marks it if the translator is killed */
    __u32 padding[10];
    __u64 slots[MAILBOX_SLOTS];
};

/* Once this is so, the name of the translator's socket may be anyone's. */
static inline bool mailbox_is_closed(const volatile struct twin_mailbox *mailbox)
{
    return mailbox->is_closed || (mailbox->translator & FUTEX_OWNER_DIED);
}

static inline __u64 mailbox_request(__u32 view, enum twin_entry_kind kind, __u32 address)
{
    return (__u64)view << 40 | (__u64)kind << 32 | address;
}

#define MAILBOX_MAX_VIEWS (1U << 24)
#define MAILBOX_VIEW(request) ((__u32)((request) >> 40))
#define MAILBOX_KIND(request) ((__u8)((request) >> 32))
#define MAILBOX_ADDRESS(request) ((__u32)(request))
