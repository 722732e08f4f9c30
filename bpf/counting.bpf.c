// SPDX-License-Identifier: MIT OR GPL-2.0-only
/*
 * Counts the ticks, region entries and latencies of the recorded processes (collect/kernel/ebpf.h).
 *
 * Nothing is sent to the collector event by event. A tick is looked up in its module's table of blocks here,
 * and only a count goes up. So the cost to the collector does not grow with the rate.
 *
 * Everything is counted in one of two hash maps. To take the counts, the collector puts the other map in its
 * place. The kernel makes that update wait for running programs, so the old map is then still and no count is
 * lost. The atomic additions only keep processors from losing each other's counts, and order nothing.
 */
#include "kernel.h"

#include <linux/bpf_perf_event.h>

#include <bpf/bpf_tracing.h>

#include "layout/control.h"
#include "layout/x86/dispatch.h"
#include "process_watch.bpf.h"

char program_license[] SEC("license") = "Dual MIT/GPL";

__u64 losses[EBPF_LOSS_COUNT];

struct {
    __uint(type, BPF_MAP_TYPE_TASK_STORAGE);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __type(key, int);
    __type(value, struct ebpf_process);
} processes SEC(".maps");

struct count_map {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(max_entries, EBPF_MAX_KEYS);
    __uint(key_size, sizeof(struct ebpf_key));
    __uint(value_size, sizeof(__u64));
} even_counts SEC(".maps"), odd_counts SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY_OF_MAPS);
    __uint(max_entries, 1);
    __type(key, __u32);
    __array(values, struct count_map);
} current_counts SEC(".maps") = {.values = {&even_counts}};

struct range_map {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(map_flags, BPF_F_INNER_MAP);
    __uint(max_entries, 1);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, sizeof(struct tick_range));
};

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY_OF_MAPS);
    __uint(max_entries, EBPF_MAX_TABLES);
    __type(key, __u32);
    __array(values, struct range_map);
} tables SEC(".maps");

/* A set belongs to one thread, so this names one execution of a region that has not ended yet. */
struct open_region_key {
    __u32 process;
    __u32 set;
    __u32 depth;
};

/* When each open region was entered. It evicts old entries, since a process may die inside a region. */
struct {
    __uint(type, BPF_MAP_TYPE_LRU_HASH);
    __uint(max_entries, EBPF_MAX_KEYS);
    __type(key, struct open_region_key);
    __type(value, __u64);
} entry_times SEC(".maps");

/* Its contents do not matter: it only wakes the collector. */
struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
    __uint(max_entries, 4096);
} cpu_changes SEC(".maps");

static __always_inline void lose(enum ebpf_loss loss)
{
    __sync_fetch_and_add(&losses[loss], 1);
}

static __always_inline struct ebpf_process *current_process(void)
{
    return bpf_task_storage_get(&processes, bpf_get_current_task_btf()->group_leader, NULL, 0);
}

static __always_inline void count(const struct ebpf_key *key, enum ebpf_loss loss)
{
    const __u32 first = 0;
    const __u64 zero = 0;
    void *counts = bpf_map_lookup_elem(&current_counts, &first);
    __u64 *value = NULL;

    if (counts) {
        bpf_map_update_elem(counts, key, &zero, BPF_NOEXIST);
        value = bpf_map_lookup_elem(counts, key);
    }
    if (value)
        __sync_fetch_and_add(value, 1);
    else
        lose(loss);
}

struct address_search {
    const struct ebpf_process *process;
    __u64 address;
    void *ranges;
    __u32 offset;
    __u32 table;
    __u32 found;
    struct tick_range range;
};

/* A step of bpf_loop(), which ends when this returns 1. */
static long try_module(__u64 step, struct address_search *search)
{
    if (step >= EBPF_MAX_MODULES)
        return 1;
    const struct ebpf_module *module = &search->process->modules[step];
    if (search->address - module->start >= module->size)
        return 0;
    search->offset = (__u32)(search->address - module->start);
    search->table = module->table;
    return 1;
}

static __always_inline struct address_search find_module(const struct ebpf_process *process, __u64 address)
{
    struct address_search search = {.process = process, .address = address};

    bpf_loop(process->module_count, try_module, &search, 0);
    return search;
}

/*
 * The running process, or NULL if this hit is not to be counted. An inode that is seen through two overlays
 * has two links, which both fire. Only the one whose cookie is that of the process's own module counts.
 */
static __always_inline const struct ebpf_process *probed_process(struct pt_regs *context)
{
    const struct ebpf_process *process = current_process();

    if (!process || find_module(process, PT_REGS_IP(context)).table != (__u32)bpf_get_attach_cookie(context))
        return NULL;
    return process;
}

static __always_inline int enter_region(struct pt_regs *context, __u64 region, __u32 set, __u32 depth)
{
    if (region == PROBE_NOTIFY)
        return report_event_of_current_task(PROCESS_NOTIFIED);
    const struct ebpf_process *process = probed_process(context);

    if (!process)
        return 0;
    struct open_region_key entry = {.process = process->id, .set = set, .depth = depth};
    count(&(struct ebpf_key){.process = process->id, .set = set, .kind = EBPF_ENTRY}, EBPF_LOST_PROBES);
    __u64 now = bpf_ktime_get_ns();
    if (bpf_map_update_elem(&entry_times, &entry, &now, BPF_ANY))
        lose(EBPF_LOST_PROBES);
    return 0;
}

static __always_inline int exit_region(struct pt_regs *context, __u32 set, __u32 depth)
{
    __u64 now = bpf_ktime_get_ns();
    const struct ebpf_process *process = probed_process(context);

    if (!process)
        return 0;
    struct open_region_key entry = {.process = process->id, .set = set, .depth = depth};
    const __u64 *entered = bpf_map_lookup_elem(&entry_times, &entry);
    /* The region was entered before its probe was attached. */
    if (!entered)
        return 0;
    struct ebpf_key key = {
        .process = process->id,
        .set = set,
        .kind = EBPF_LATENCY,
        .index = histogram_bucket(now - *entered),
    };
    bpf_map_delete_elem(&entry_times, &entry);
    count(&key, EBPF_LOST_PROBES);
    return 0;
}

/* One program serves entries and exits, so that one link can hold all the probes of a file. */
SEC("uprobe")
int BPF_KPROBE(on_region, __u64 region, __u32 set, __u32 depth)
{
    if (bpf_get_attach_cookie(ctx) & EBPF_EXIT_COOKIE)
        return exit_region(ctx, set, depth);
    return enter_region(ctx, region, set, depth);
}

static __always_inline __u64 runtime_thread_pointer(const struct ebpf_process *process)
{
    const struct task_struct *task = bpf_get_current_task_btf();
    __u64 pointer = task->thread.fsbase;

    /* A failure gives 0, as for a thread that has escaped. */
    if (process->is_translated)
        bpf_probe_read_user(&pointer, sizeof(pointer), (void *)(task->thread.gsbase + WORD_THREAD));
    return pointer;
}

/*
 * Reads the thread's set and depth from its own memory. They are zeros if the runtime has not met the thread.
 */
static __always_inline struct control_thread current_thread(const struct ebpf_process *process, int in_kernel)
{
    __u64 pointer = runtime_thread_pointer(process);
    __u64 word = 0;
    struct control_thread thread = {0};

    if (!process->thread_word_offset || !pointer)
        return thread;
    long failed = bpf_probe_read_user(&word, sizeof(word), (void *)(pointer + process->thread_word_offset));
    if (word)
        failed = bpf_probe_read_user(&thread, sizeof(thread), (void *)word);
    /* In the middle of an exit or exec the memory is gone, and the thread is in no set. */
    if (failed && !in_kernel)
        lose(EBPF_LOST_TICK_SETS);
    return thread;
}

static __always_inline enum dormant_tick judge_dormant(const struct ebpf_process *process,
                                                       struct control_thread thread)
{
    const struct control_process *control = (void *)process->control;
    __u32 epoch = 0, session = 0;

    if (!control || bpf_probe_read_user(&epoch, sizeof(epoch), &control->epoch) ||
        bpf_probe_read_user(&session, sizeof(session), &control->request.session) || !session ||
        epoch < process->first_epoch)
        return DORMANT_UNASKED;
    return thread.depth || bpf_get_current_task_btf()->thread.gsbase ? DORMANT_ASKED_IN_REGION
                                                                     : DORMANT_ASKED;
}

/*
 * A step of a binary search that settles one bit of the index at a time, from the top. That needs no length,
 * since a look-up past the table's end fails.
 */
static long try_bit(__u64 step, struct address_search *search)
{
    __u32 index = search->found | (1U << (EBPF_MAX_RANGE_BITS - 1)) >> step;
    const struct tick_range *range = bpf_map_lookup_elem(search->ranges, &index);

    if (range && range->start <= search->offset) {
        search->found = index;
        search->range = *range;
    }
    return 0;
}

/*
 * Fills in the block of an address. Outside every block, the key keeps the address for the collector to
 * resolve.
 */
static __always_inline void locate(const struct ebpf_process *process, __u64 address, struct ebpf_key *key)
{
    struct address_search search = find_module(process, address);

    search.ranges = bpf_map_lookup_elem(&tables, &search.table);
    if (search.ranges) {
        bpf_loop(EBPF_MAX_RANGE_BITS, try_bit, &search, 0);
        key->kind = search.range.kind;
        key->index = search.range.block;
        key->table = (__u16)search.table;
    }
    if (key->kind == EBPF_TICK_OTHER) {
        key->index = process->generation;
        key->address = address;
    }
}

/* Serves the clock and every other sampled event. The cookie is the event's number. */
SEC("perf_event")
int on_tick(struct bpf_perf_event_data *event)
{
    const struct ebpf_process *process = current_process();

    if (!process)
        return 0;
    __u64 address = PT_REGS_IP(&event->regs);
    int in_kernel = (__s64)address < 0;
    struct control_thread thread = current_thread(process, in_kernel);
    struct ebpf_key key = {
        .process = process->id,
        .set = thread.set,
        .kind = EBPF_TICK_OTHER,
        .event = (__u8)bpf_get_attach_cookie(event),
    };
    if (in_kernel)
        key.kind = EBPF_TICK_KERNEL;
    else
        locate(process, address, &key);
    if (key.kind == EBPF_TICK_DORMANT)
        key.address = judge_dormant(process, thread);
    count(&key, EBPF_LOST_TICKS);
    return 0;
}

/* The task goes on as another program, to which the addresses in its ebpf_process mean nothing. */
SEC("raw_tp/sched_process_exec")
int on_exec(void *context __attribute__((unused)))
{
    if (bpf_task_storage_delete(&processes, bpf_get_current_task_btf()) == 0)
        report_event_of_current_task(PROCESS_EXECED);
    return 0;
}

/*
 * Wakes the collector when a processor may have come online (collect/kernel/cpu_events.h). Perf events can be
 * opened from the first of these two steps on, a little before the second lets tasks run there.
 */
SEC("raw_tp/cpuhp_exit")
int BPF_PROG(on_cpu_step, unsigned cpu, int state __attribute__((unused)), int step)
{
    if (step == (int)bpf_core_enum_value(enum cpuhp_state, CPUHP_AP_PERF_ONLINE) ||
        step == (int)bpf_core_enum_value(enum cpuhp_state, CPUHP_AP_ACTIVE))
        bpf_ringbuf_output(&cpu_changes, &cpu, sizeof(cpu), 0);
    return 0;
}
