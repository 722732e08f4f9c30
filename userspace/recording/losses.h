/*
 * The kinds of loss: things that ran and were not counted, or not measured.
 *
 * A recording knows a loss by name, so that its format does not depend on the runtime's layout. A report
 * shows any name, with its count and detail, and explains those that losses.c knows.
 */
#pragma once

#include "layout/arena.h"
#include "layout/control.h"

#include <stdbool.h>
#include <stdint.h>

#define LOSS_TICKS "ticks"                           /* dropped: a BPF map was full */
#define LOSS_PROBES "probes"                         /* hits dropped: a BPF map was full */
#define LOSS_UNREADABLE_MODULE "unreadable_module"   /* detail: the file, and why */
#define LOSS_UNREADABLE_PROCESS "unreadable_process" /* detail: why its counters could not be read */
#define LOSS_UNSETTLED "unsettled" /* processes whose counters still changed when they were last read */
#define LOSS_UNREACHED "unreached" /* ticks in dormant code, of threads that should have been counting */
#define LOSS_TICK_REGIONS "tick_regions"   /* ticks whose thread's set could not be read */
#define LOSS_UNTRACED "untraced"           /* detail: why a process or module lacks ticks or probes */
#define LOSS_REFUSED "refused"             /* detail: an annotated process that could not be armed, and why */
#define LOSS_LATE "late"                   /* detail: a process that may have run before it was joined */
#define LOSS_MISSED "missed"               /* annotated processes that ended before they were joined */
#define LOSS_NEWS "news"                   /* times that the kernel's reports of new processes overflowed */
#define LOSS_OVER_BUDGET "over_budget"     /* detail: what markers and ticks alone cost */
#define LOSS_GATE "gate"                   /* the launch's files were replaced or removed */
#define LOSS_UNREAD_FILE "unread_file"     /* detail: a mapped file that may or may not have notes, and why */
#define LOSS_SOME_TARGETS "some_targets"   /* detail: why a process did not keep them all */
#define LOSS_DISPLACED "displaced"         /* detail: a plain library whose place other code took */
#define LOSS_CUT "cut"                     /* the process was running as one file gave way to the next */
#define LOSS_EARLIER "earlier"             /* detail: a loss in an earlier file, whose cause may last */
#define LOSS_PROCESS_LIMIT "process_limit" /* detail: the limit after which the process was read no more */
#define LOSS_PIECES "pieces"               /* detail: the limit after which its intervals were cut no more */
#define LOSS_LINES "lines"           /* detail: a module whose source lines could not be read, and why */
#define LOSS_SYMBOLS "symbols"       /* detail: a file whose symbols could not be read, and why */
#define LOSS_TRACES "traces"         /* threads that got no ring */
#define LOSS_TRACE_GAPS "trace_gaps" /* a thread's ring was full */
#define LOSS_TRACE_CUT "trace_cut"   /* threads whose traces lack their ends */
#define LOSS_TRACE_DAMAGED "trace_damaged" /* threads whose ring was overwritten */
#define LOSS_NO_THIRD_BODY "not_traceable" /* functions. detail: their module */
#define LOSS_ESCAPED "escaped"           /* milliseconds. detail: why the process went on without its twins */
#define LOSS_UNTRANSLATED "untranslated" /* detail: a file, and why it got no twin */

#define LOSS_OUTLIVED "outlived"               /* annotated processes that outlived the launched command */
#define LOSS_OTHERS_OUTLIVED "others_outlived" /* other descendants that did */
#define LOSS_CPU_ONLINE "cpu_online"           /* times that a processor's perf events were opened late */
#define LOSS_MULTIPLEXED "multiplexed"         /* detail: an event whose figures were scaled up */
#define LOSS_UNSCHEDULED "unscheduled"         /* detail: an event that some processor did not count */

/*
 * The reader adds these, with the damaged table as the detail. A LOSS_DAMAGED without a process is about a
 * process that was left out whole.
 */
#define LOSS_DAMAGED "damaged"
#define LOSS_DAMAGED_LOSSES "damaged_losses" /* the losses of the whole recording */

/* The name for a loss that the runtime counts in the arena. */
const char *loss_name_of_arena(enum arena_loss loss);
/*
 * The loss for a process that could not be armed. `failure` comes from that process, so it may be any number.
 */
const char *loss_name_of_failure(unsigned failure);

/* The detail of a LOSS_ESCAPED. `reason` is an escape_reason from the process, so it may be any number. */
const char *loss_detail_of_escape(uint64_t reason);

/* What was lost, to follow a count. NULL for an unknown name. */
const char *loss_explanation(const char *name);
/* Whether instructions may be missing from the counts, or be in the wrong row. True for an unknown name. */
bool loss_spoils_counts(const char *name);
