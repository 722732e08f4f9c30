#include "translate/view.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

bool view_is_in_reach(const struct twin *twin, int64_t distance)
{
    return distance > (int64_t)twin->shape.reach_after - TWIN_REACH &&
           distance < TWIN_REACH - twin->shape.reach_before - twin->shape.size;
}

struct view *view_new(struct twin *twin, int64_t distance, uint32_t counters_offset, GError **error)
{
    int fd = memfd_create(TWIN_MEMFD_NAME, MFD_CLOEXEC | MFD_ALLOW_SEALING);
    void *bytes = fd >= 0 && ftruncate(fd, twin->shape.size) == 0
                      ? mmap(NULL, twin->shape.size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0)
                      : MAP_FAILED;

    if (bytes != MAP_FAILED &&
        fcntl(fd, F_ADD_SEALS, F_SEAL_FUTURE_WRITE | F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) == 0)
        return g_memdup2(&(struct view){twin, distance, counters_offset, fd, bytes, {0}},
                         sizeof(struct view));
    fail_errno(error, errno, "cannot make memory for its twin");
    if (bytes != MAP_FAILED)
        munmap(bytes, twin->shape.size);
    if (fd >= 0)
        close(fd);
    return NULL;
}

void view_free(struct view *view)
{
    munmap(view->bytes, view->twin->shape.size);
    close(view->fd);
    g_free(view);
}

static void copy_rows(struct view *view, enum twin_table table, uint32_t offset)
{
    GArray *rows = view->twin->tables[table];
    size_t size = g_array_get_element_size(rows);
    size_t start = view->copied[table] * size;

    if (rows->len > view->copied[table])
        memcpy(view->bytes + offset + start, rows->data + start, rows->len * size - start);
}

static void relocate(struct view *view)
{
    const struct twin *twin = view->twin;

    for (guint i = view->copied[TWIN_RELOCATIONS]; i < twin->tables[TWIN_RELOCATIONS]->len; i++) {
        uint32_t relocation = *TWIN_ROW(twin, TWIN_RELOCATIONS, uint32_t, i);
        uint8_t *field = view->bytes + (relocation & ~RELOCATE_COUNTER);
        uint32_t number;

        memcpy(&number, field, sizeof number);
        number += relocation & RELOCATE_COUNTER ? view->counters_offset : (uint32_t)-view->distance;
        memcpy(field, &number, sizeof number);
    }
}

/* Each is one store, although the field need not be aligned. */
static void patch(struct view *view)
{
    typedef uint32_t field __attribute__((aligned(1), may_alias));
    const struct twin *twin = view->twin;

    for (guint i = view->copied[TWIN_PATCHES]; i < twin->tables[TWIN_PATCHES]->len; i++) {
        uint32_t offset = *TWIN_ROW(twin, TWIN_PATCHES, uint32_t, i);

        *(volatile field *)(view->bytes + offset) =
            *(const field *)(twin->hot.bytes->data + (offset - twin->hot.start));
    }
}

void view_update(struct view *view)
{
    const struct twin *twin = view->twin;
    struct twin_header *header = (struct twin_header *)view->bytes;

    if (twin->is_full) {
        header->is_full = true;
        return;
    }
    copy_rows(view, TWIN_HOT_CODE, twin->shape.hot_code);
    copy_rows(view, TWIN_COLD_CODE, twin->shape.cold_code);
    copy_rows(view, TWIN_RUNS, twin->shape.runs);
    copy_rows(view, TWIN_ENTRIES, twin->shape.entries);
    relocate(view);
    /* The releases pair with the acquires in the dispatcher's find_run() and in twin_find_entry(). This one
     * also keeps the code before the patches that lead to it. */
    __atomic_store_n(&header->run_count, twin->tables[TWIN_RUNS]->len, __ATOMIC_SEQ_CST);
    patch(view);
    for (guint i = view->copied[TWIN_ENTRIES]; i < twin->tables[TWIN_ENTRIES]->len; i++) {
        uint32_t address = TWIN_ROW(twin, TWIN_ENTRIES, struct twin_entry, i)->address;

        __atomic_store_n(&header->buckets[address / TWIN_BUCKET_BYTES], i + 1, __ATOMIC_RELEASE);
    }
    for (int table = 0; table < TWIN_TABLE_COUNT; table++)
        view->copied[table] = twin->tables[table]->len;
}

void view_close(struct view *view)
{
    for (guint i = 0; i < view->copied[TWIN_ENTRIES]; i++) {
        uint32_t offset = twin_entry_switch(TWIN_ROW(view->twin, TWIN_ENTRIES, struct twin_entry, i));

        if (offset)
            view->bytes[offset] = 0;
    }
}
