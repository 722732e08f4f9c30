#include "collect/kernel/mapping_feed.h"

#include "collect/system/perf_event.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <fcntl.h>
#include <inttypes.h>
#include <linux/openat2.h>
#include <sys/epoll.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

/* On each processor: room for some 2,000 records. */
#define BUFFER_PAGES 64

/* The kernel's PERF_RECORD_MMAP2. The time comes after the path, as the record's last 8 bytes. */
struct mmap_record {
    struct perf_event_header header;
    __u32 pid;
    __u32 tid;
    __u64 start;
    __u64 size;
    __u64 offset;
    __u32 major;
    __u32 minor;
    __u64 inode;
    __u64 inode_generation;
    __u32 protection;
    __u32 flags;
    char path[];
};

struct mapping_feed {
    int map; /* libbpf keeps the perf events in a BPF map, though no program uses it */
    struct perf_buffer *buffer;
    int events; /* an epoll descriptor that stays the same when `buffer` is replaced */
    bool lacks_cpu;
    GArray *taken; /* only during mapping_feed_take() */
    bool overflowed;
};

static enum bpf_perf_event_ret take_record(void *data, int cpu G_GNUC_UNUSED,
                                           struct perf_event_header *header)
{
    struct mapping_feed *feed = data;
    const struct mmap_record *record = (const struct mmap_record *)header;

    feed->overflowed |= header->type == PERF_RECORD_LOST;
    if (header->type != PERF_RECORD_MMAP2 || !record->inode)
        return LIBBPF_PERF_EVENT_CONT;

    struct new_mapping mapped = {
        .pid = (pid_t)record->pid,
        .mapping = {.start = record->start,
                    .end = record->start + record->size,
                    .offset = record->offset,
                    .device = makedev(record->major, record->minor),
                    .inode = record->inode,
                    .executable = true},
        .path = g_strdup(record->path),
    };
    memcpy(&mapped.time_ns, (const char *)header + header->size - sizeof(mapped.time_ns),
           sizeof(mapped.time_ns));
    g_array_append_val(feed->taken, mapped);
    return LIBBPF_PERF_EVENT_CONT;
}

/* Opens it on the processors that are online now. Returns NULL with errno set. */
static struct perf_buffer *open_buffer(struct mapping_feed *feed)
{
    struct perf_event_attr attributes = {
        .size = sizeof(attributes),
        .type = PERF_TYPE_SOFTWARE,
        .config = PERF_COUNT_SW_DUMMY,
        .sample_type = PERF_SAMPLE_TIME,
        .sample_id_all = 1,
        .use_clockid = 1,
        .clockid = CLOCK_MONOTONIC,
        .mmap = 1,
        .mmap2 = 1,
        .watermark = 1,
        .wakeup_watermark = 1,
    };

    struct perf_buffer *buffer =
        perf_buffer__new_raw(feed->map, BUFFER_PAGES, &attributes, take_record, feed, NULL);

    /* If this fails, records are still taken at each poll. */
    if (buffer)
        epoll_ctl(feed->events, EPOLL_CTL_ADD, perf_buffer__epoll_fd(buffer),
                  &(struct epoll_event){.events = EPOLLIN});
    return buffer;
}

struct mapping_feed *mapping_feed_new(GError **error)
{
    struct mapping_feed *feed = g_new0(struct mapping_feed, 1);

    feed->events = epoll_create1(EPOLL_CLOEXEC);
    feed->map = bpf_map_create(BPF_MAP_TYPE_PERF_EVENT_ARRAY, "mappings", sizeof(int), sizeof(int),
                               (__u32)libbpf_num_possible_cpus(), NULL);
    if (feed->events >= 0 && feed->map >= 0)
        feed->buffer = open_buffer(feed);
    if (feed->buffer)
        return feed;
    fail_errno(error, errno, "cannot ask the kernel for perf's mmap records");
    mapping_feed_free(feed);
    return NULL;
}

void mapping_feed_free(struct mapping_feed *feed)
{
    perf_buffer__free(feed->buffer);
    descriptor_close(&feed->map);
    descriptor_close(&feed->events);
    g_free(feed);
}

int mapping_feed_fd(const struct mapping_feed *feed)
{
    return feed->events;
}

void mapping_feed_note_new_cpu(struct mapping_feed *feed)
{
    feed->lacks_cpu = true;
}

static int compare_times(const void *left, const void *right)
{
    uint64_t a = ((const struct new_mapping *)left)->time_ns;
    uint64_t b = ((const struct new_mapping *)right)->time_ns;

    return (a > b) - (a < b);
}

static void new_mapping_clear(void *mapped)
{
    g_free(((struct new_mapping *)mapped)->path);
}

GArray *mapping_feed_take(struct mapping_feed *feed, bool *overflowed)
{
    feed->taken = g_array_new(FALSE, FALSE, sizeof(struct new_mapping));
    g_array_set_clear_func(feed->taken, new_mapping_clear);
    /* Opening fails while another processor is on its way up or down. The next call then tries again. */
    struct perf_buffer *renewed = feed->lacks_cpu ? open_buffer(feed) : NULL;

    perf_buffer__consume(feed->buffer);
    feed->overflowed |= feed->lacks_cpu;
    if (renewed) {
        perf_buffer__free(feed->buffer);
        feed->buffer = renewed;
        feed->lacks_cpu = false;
    }
    g_array_sort(feed->taken, compare_times);
    *overflowed |= feed->overflowed;
    feed->overflowed = false;
    return g_steal_pointer(&feed->taken);
}

/*
 * The process controls the path. So it must lead to the very inode that was mapped, through no symbolic link,
 * and without waiting for a file server.
 */
static int open_by_path(const struct new_mapping *mapped)
{
    struct open_how how = {.flags = O_PATH | O_CLOEXEC, .resolve = RESOLVE_NO_SYMLINKS | RESOLVE_CACHED};
    g_auto(Descriptor) handle = (int)syscall(SYS_openat2, AT_FDCWD, mapped->path, &how, sizeof(how));
    struct stat status;

    if (!descriptor_stat(handle, &status) || status.st_dev != mapped->mapping.device ||
        status.st_ino != mapped->mapping.inode)
        return -1;
    return g_steal_fd(&handle);
}

int new_mapping_open(const struct new_mapping *mapped)
{
    g_autofree char *path = g_strdup_printf("/proc/%d/map_files/%" PRIx64 "-%" PRIx64, mapped->pid,
                                            mapped->mapping.start, mapped->mapping.end);
    int handle = open_by_path(mapped);

    return handle >= 0 ? handle : open(path, O_PATH | O_CLOEXEC);
}
