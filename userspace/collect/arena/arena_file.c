#include "collect/arena/arena_file.h"

#include <fcntl.h>
#include <stddef.h>
#include <sys/mman.h>

/* Keeps the offset of every slot far from overflow. */
#define MAX_STRIDE (UINT64_C(1) << 44)
/* This is more slots than a process uses before the collector first hears of it. */
#define MAX_EARLY_SLOTS 1024

/*
 * A file can be given a memfd's name in a mount namespace. But only real memfds are on the kernel's own
 * mount, so this also compares the device with that of a memfd of ours.
 */
static bool is_arena(int fd)
{
    g_auto(Descriptor) genuine = memfd_create(ARENA_MEMFD_NAME, MFD_CLOEXEC);
    g_autofree char *genuine_name = descriptor_name(genuine);
    g_autofree char *name = descriptor_name(fd);

    return genuine >= 0 && descriptor_device(fd) == descriptor_device(genuine) &&
           g_str_equal(name, genuine_name);
}

int arena_reopen(int fd, GError **error)
{
    if (!is_arena(fd)) {
        fail(error, DBMBPF_ERROR_FOREIGN, "its counters are not in memory that dbmbpf's runtime made");
        return -1;
    }
    int arena = descriptor_reopen(fd, O_RDWR);
    if (arena < 0)
        fail_errno(error, errno, "cannot open its counters");
    return arena;
}

void arena_read(int arena, uint64_t offset, void *destination, size_t size)
{
    ssize_t result = pread(arena, destination, size, (off_t)offset);
    size_t length = result > 0 ? (size_t)result : 0;

    if (length < size)
        memset((char *)destination + length, 0, size - length);
}

void arena_write(int arena, uint64_t offset, const void *source, size_t size)
{
    (void)!pwrite(arena, source, size, (off_t)offset);
}

void *arena_read_table(int arena, uint64_t offset, size_t count, size_t size)
{
    void *table = g_malloc_n(count + 1, size);

    arena_read(arena, offset, table, count * size);
    return table;
}

bool arena_read_header(int arena, struct arena_header *header, GError **error)
{
    arena_read(arena, offsetof(struct arena, header), header, sizeof(*header));
    header->module_count = MIN(header->module_count, ARENA_MAX_MODULES);
    header->thread_count = MIN(header->thread_count, ARENA_MAX_THREADS);
    header->slot_count = MIN(header->slot_count, ARENA_MAX_SLOTS);
    if (header->magic != ARENA_MAGIC || header->version != LAYOUT_VERSION ||
        header->stride < sizeof(struct arena_set_stats) || header->stride > MAX_STRIDE)
        return fail(error, DBMBPF_ERROR_DAMAGED, "the header of its counters was overwritten");
    return true;
}

struct arena_module arena_read_module(int arena, uint32_t index)
{
    struct arena_module module;

    arena_read(arena, offsetof(struct arena, modules) + index * sizeof(module), &module, sizeof(module));
    return module;
}

uint64_t arena_read_start(int arena)
{
    struct arena_header header;
    struct arena_thread first;

    if (!arena_read_header(arena, &header, NULL))
        return 0;
    uint32_t count = MIN(header.slot_count, MAX_EARLY_SLOTS);
    g_autofree struct arena_set *sets =
        arena_read_table(arena, offsetof(struct arena, sets), count, sizeof(*sets));
    arena_read(arena, offsetof(struct arena, threads), &first, sizeof(first));

    /*
     * The thread entered its present set at `since`. All its time before that is in the `cycles` of its sets.
     */
    uint64_t start = first.since;
    for (uint32_t slot = 1; slot < count; slot++) {
        uint64_t cycles = 0;

        if (sets[slot].owner == 1)
            arena_read(arena,
                       arena_slot_offset(header.stride, slot) + offsetof(struct arena_set_stats, cycles),
                       &cycles, sizeof(cycles));
        start -= MIN(cycles, start);
    }
    return start;
}

bool arena_has_data(int arena, uint64_t offset, uint64_t size)
{
    off_t data = lseek(arena, (off_t)offset, SEEK_DATA);

    return data >= 0 && (uint64_t)data < offset + size;
}

uint32_t arena_read_changes(int arena)
{
    uint32_t changes;

    arena_read(arena, offsetof(struct arena, header.changes), &changes, sizeof(changes));
    return changes;
}

void arena_acknowledge(int arena, uint32_t changes)
{
    arena_write(arena, offsetof(struct arena, header.acknowledged), &changes, sizeof(changes));
}

void arena_write_generation(int arena, uint32_t generation)
{
    arena_write(arena, offsetof(struct arena, header.code_generation), &generation, sizeof(generation));
}

bool arena_clear(int arena, uint64_t offset, uint64_t size)
{
    return fallocate(arena, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)offset, (off_t)size) == 0;
}

bool arena_clear_slots(int arena, GError **error)
{
    if (!arena_clear(arena, ARENA_SLOTS_OFFSET, MAX_STRIDE * ARENA_MAX_SLOTS))
        return fail_errno(error, errno, "cannot clear its counters");
    return true;
}
