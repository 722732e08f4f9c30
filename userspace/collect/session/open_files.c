#include "collect/session/open_files.h"

#include "collect/session/round_schedule.h"

/* The arena, /proc/PID/mem, and the three of a struct proc. */
#define DESCRIPTORS_PER_PROCESS 5
/* The file, its debug file, and for each of three probes an event, a link and a lease. */
#define DESCRIPTORS_PER_MODULE 11
/* For the recording, the BPF maps and links, the connections, and a process that is being looked at. */
#define RESERVED_DESCRIPTORS 64
/* A retired process keeps its counters in memory until it is stored. Past this many, new processes wait. */
#define MAX_RETIRED 1024

void open_files_raise_limit(struct rlimit *inherited)
{
    getrlimit(RLIMIT_NOFILE, inherited);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){inherited->rlim_max, inherited->rlim_max});
}

static bool has_room(const struct session *session, unsigned count)
{
    /*
     * A perf event and a link for the clock and for each sampled event, and one event for the mapping feed.
     */
    long per_processor = session->ebpf ? 2 * (1 + session->sampled_events->len) + 1 : 0;
    long retired = session->retired->len + session->retired_being_stored +
                   (session->store ? store_count_waiting(session->store) : 0);
    long needed = RESERVED_DESCRIPTORS + per_processor * g_get_num_processors() +
                  DESCRIPTORS_PER_MODULE * module_files_all(session->module_files)->len +
                  code_files_descriptors(session->code_files) +
                  DESCRIPTORS_PER_PROCESS * (session->recorded_processes->len + count) + retired;

    return needed <= sysconf(_SC_OPEN_MAX) && retired < MAX_RETIRED;
}

bool open_files_make_room(struct session *session, unsigned count, GError **error)
{
    if (has_room(session, count))
        return true;
    round_schedule_flush(session);
    return has_room(session, count) ||
           fail(error, DBMBPF_ERROR_LIMIT,
                "too many processes at once for the collector's open files; raise 'ulimit -Hn'");
}
