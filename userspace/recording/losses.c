#include "recording/losses.h"

#include "layout/region.h"
#include "layout/translation.h"

#include <glib.h>

struct loss_kind {
    const char *name;
    const char *explanation;
    bool only_measurements; /* only ticks, times, names or traces suffer; the counts are complete */
};

static const struct loss_kind arena_losses[] = {
    [ARENA_LOST_THREADS] = {"threads", "threads not counted, for lack of room", false},
    [ARENA_LOST_COUNTER_BASE] = {"gs_threads", "threads not counted, because they use the GS segment", false},
    [ARENA_LOST_CONTEXTS] = {"contexts",
                             "region entries counted towards the enclosing region, for lack of room", false},
    [ARENA_LOST_DEPTH] = {"depth",
                          "region entries nested too deeply, and counted towards the enclosing region",
                          false},
    [ARENA_LOST_IN_SIGNAL] = {"in_signal",
                              "region entries ignored, because their signal handler interrupted a marker",
                              false},
    [ARENA_LOST_ENDS] = {"ends",
                         "regions closed late, because they were left through code not built with dbmbpf",
                         false},
    [ARENA_LOST_MODULES] = {"modules", "libraries not counted, for lack of room", false},
    [ARENA_LOST_CHILDREN] = {"children",
                             "children not counted, forked under a seccomp filter, without memory for "
                             "counters, or out of the collector's reach",
                             false},
    [ARENA_LOST_NAMES] = {"names",
                          "region entries counted as " REGION_TOO_MANY_NAMES
                          ", since a process has room for at most " G_STRINGIFY(ARENA_MAX_NAMES),
                          false},
    [ARENA_LOST_INHERITANCES] =
        {"loans", "new threads, OpenMP teams or tasks not counted towards the regions that started them",
         false},
    [ARENA_LOST_WAITS] =
        {"waits",
         "times that a process went on before the collector answered, so that a library may be missed",
         false},
    [ARENA_LOST_COLLECTOR] =
        {"collector", "times that counting ended early, as the process took a stopped collector for dead",
         false},
    [ARENA_LOST_CYCLE_COUNTER] =
        {"clock",
         "times that counting ended early, as the process forbade itself the time stamp "
         "counter (strict seccomp)",
         false},
    [ARENA_LOST_TARGETS] = {"targets",
                            "indirect transfers whose targets were not kept, because a thread's table was "
                            "full, or there was no room for one",
                            true},
    [ARENA_LOST_TRACES] = {LOSS_TRACES, "threads not traced, for lack of room", true},
    [ARENA_LOST_SAMPLES] = {"samples", "times that a thread was left out of a sample, for lack of room",
                            false},
    [ARENA_LOST_MEMORY] = {"memory",
                           "times that counting ended early, as the process came near a memory limit", false},
    [ARENA_LOST_TRAMPOLINES] = {"trampolines",
                                "passes through generated trampolines, such as libffi's, whose two to four "
                                "instructions were not counted",
                                false},
};
G_STATIC_ASSERT(G_N_ELEMENTS(arena_losses) == ARENA_LOSS_COUNT);

static const struct loss_kind failures[] = {
    [CONTROL_OK] = {"failure", "processes not counted, for a reason that the collector did not know", false},
    [CONTROL_NO_COUNTER_BASE] =
        {"no_fsgsbase", "processes not counted, because the machine lacks FSGSBASE (see dbmbpf doctor)",
         false},
    [CONTROL_USES_COUNTER_BASE] = {"uses_gs", "processes not counted, because they use the GS segment",
                                   false},
    [CONTROL_NO_MEMORY] = {"no_memory",
                           "processes not counted, because they could not map memory for counters", false},
    [CONTROL_NO_THREAD_WORD] = {"no_thread_word",
                                "processes not counted, because no thread-specific key was free (link the "
                                "executable with dbmbpf-cc)",
                                false},
    [CONTROL_SANDBOXED] = {"sandboxed",
                           "processes not counted, because they forbid themselves the time stamp counter or "
                           "the system calls that make counters",
                           false},
};
G_STATIC_ASSERT(G_N_ELEMENTS(failures) == CONTROL_FAILURE_COUNT);

static const struct loss_kind collector_losses[] = {
    {LOSS_TICKS, "ticks dropped, because a BPF map was full", true},
    {LOSS_PROBES, "probe hits dropped, because a BPF map was full", true},
    {LOSS_TICK_REGIONS, "ticks whose region could not be read", true},
    {LOSS_UNTRACED, "processes or modules that were counted, but lack ticks or probes", true},
    {LOSS_UNREADABLE_MODULE, "modules not counted, because their files could not be read", false},
    {LOSS_UNREADABLE_PROCESS, "processes whose counters could not be read", false},
    {LOSS_REFUSED, "processes not counted", false},
    {LOSS_LATE, "processes joined a moment after their start, so their first counts may be missing", false},
    {LOSS_MISSED, "processes not counted, because they ended before they could be joined", false},
    {LOSS_NEWS, "times that the collector fell behind the kernel's news, so short processes may be missing",
     false},
    {LOSS_GATE,
     "times that the files behind " LAUNCH_VARIABLE
     " were overwritten or removed, so programs that started later may be missing",
     false},
    {LOSS_OUTLIVED,
     "descendants that were still running when the command ended, and the recording with it (-d follows "
     "them)",
     false},
    {LOSS_OTHERS_OUTLIVED,
     "descendants without annotated code that were still running when the command ended, so that what they "
     "start is not recorded (-d follows them)",
     true},
    {LOSS_CPU_ONLINE,
     "times that a processor came online or woke from sleep, so that its first ticks and events may be "
     "missing",
     true},
    {LOSS_MULTIPLEXED,
     "seconds in which an event shared a hardware counter, so that its figures are scaled up by its running "
     "time",
     true},
    {LOSS_UNSCHEDULED,
     "seconds in which an event got no hardware counter on some processor, so that it reads too low", true},
    {LOSS_UNREAD_FILE, "files of code that could not be read, so any annotated code in them was not counted",
     false},
    {LOSS_PROCESS_LIMIT, "processes counted only in part, because they passed a limit of the collector",
     false},
    {LOSS_PIECES, "processes whose later work is all in their last intervals", true},
    {LOSS_LINES, "modules that were counted, but lack their source lines", true},
    {LOSS_SYMBOLS, "files whose functions are not named", true},
    {LOSS_OVER_BUDGET, "overhead budget exceeded, even without bursts", true},
    {LOSS_SOME_TARGETS, "times that a process ran without keeping all its targets", true},
    {LOSS_DISPLACED,
     "times that other code took the place of a plain library, after which some targets may be misnamed",
     true},
    {LOSS_CUT,
     "times that a process was running at a rotation, so that some executions are in the file next to this",
     false},
    {LOSS_EARLIER, "losses in an earlier file of this recording, whose cause may last", false},
    {LOSS_TRACE_GAPS, "gaps in traces, where the collector had fallen behind", true},
    {LOSS_TRACE_CUT, "threads whose traces end before their counts, as the recording was ended under them",
     true},
    {LOSS_TRACE_DAMAGED, "threads whose traces end early, because their buffers were overwritten", true},
    {LOSS_NO_THIRD_BODY,
     "functions that are counted but not traced, as they were not built with --dbmbpf=trace", true},
    {LOSS_DAMAGED, "parts of the recording that were left out, because they do not match their checksums",
     false},
    {LOSS_DAMAGED_LOSSES, "lists of losses that were left out, because they do not match their checksums",
     false},
    {LOSS_UNREACHED,
     "ticks in a loop that only computes, which a thread was already in, and so ran without counting", false},
    {LOSS_ESCAPED, "milliseconds in which it ran uncounted, as did whatever it started then", false},
    {LOSS_UNTRANSLATED,
     "files that could not be translated, so that a process was counted only until it ran them", true},
    {LOSS_UNSETTLED, "processes whose counters still changed when they were last read", false},
};

const char *loss_name_of_arena(enum arena_loss loss)
{
    return arena_losses[loss].name;
}

const char *loss_name_of_failure(unsigned failure)
{
    return failures[failure < CONTROL_FAILURE_COUNT ? failure : CONTROL_OK].name;
}

const char *loss_detail_of_escape(uint64_t reason)
{
    static const char *const details[ESCAPE_REASON_COUNT] = {
        [ESCAPE_NONE] = "for a reason that the collector did not know",
        [ESCAPE_GENERATED_CODE] = "it ran code that is in no file, such as a JIT compiler's",
        [ESCAPE_INSTRUCTION] = "it ran an instruction that cannot be translated",
        [ESCAPE_COUNTER_BASE] = "it uses the GS segment",
        [ESCAPE_MODULE] = "it ran a file that could not be translated",
        [ESCAPE_CHANGED_CODE] = "it changed or moved its own code",
        [ESCAPE_SANDBOX] = "it installed a seccomp filter, or restricted itself in another way",
        [ESCAPE_MEMORY] = "it limited, locked or laid out its memory, or there was no room for counting",
        [ESCAPE_NO_TRANSLATOR] = "the translator or the collector had stopped",
        [ESCAPE_DEBUGGER] = "it came under a debugger or a leak checker, or ran in single steps",
    };

    return details[reason < ESCAPE_REASON_COUNT ? reason : ESCAPE_NONE];
}

static const struct loss_kind *find_in(const struct loss_kind *losses, size_t count, const char *name)
{
    for (size_t i = 0; i < count; i++) {
        if (g_str_equal(losses[i].name, name))
            return &losses[i];
    }
    return NULL;
}

static const struct loss_kind *find(const char *name)
{
    const struct loss_kind *loss = find_in(arena_losses, G_N_ELEMENTS(arena_losses), name);

    if (!loss)
        loss = find_in(failures, G_N_ELEMENTS(failures), name);
    return loss ? loss : find_in(collector_losses, G_N_ELEMENTS(collector_losses), name);
}

const char *loss_explanation(const char *name)
{
    const struct loss_kind *loss = find(name);

    return loss ? loss->explanation : NULL;
}

bool loss_spoils_counts(const char *name)
{
    const struct loss_kind *loss = find(name);

    return !loss || !loss->only_measurements;
}
