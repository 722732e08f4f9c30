#include "translate/server/modules.h"

#include "elf/image.h"

#include <inttypes.h>
#include <sys/stat.h>
#include <unistd.h>

struct served_modules served_modules_start(void)
{
    return (struct served_modules){
        .cache = twin_cache_open(),
        .modules = g_ptr_array_new(),
        .views = g_ptr_array_new(),
        .by_key = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
        .refusals = g_string_new(NULL),
    };
}

void served_modules_stop(struct served_modules *served)
{
    for (guint i = 0; !served->is_stopped && i < served->views->len; i++)
        view_close(served->views->pdata[i]);
    served->is_stopped = true;
}

void served_modules_save(const struct served_modules *served)
{
    bool has_saved = false;

    for (guint i = 0; served->cache.folder >= 0 && i < served->modules->len; i++) {
        const struct served_module *module = served->modules->pdata[i];

        if (!module->is_cached || module->twin->tables[TWIN_ENTRIES]->len == module->cached_entries)
            continue;
        twin_cache_save(&served->cache, module->identity, module->twin);
        has_saved = true;
    }
    if (has_saved)
        twin_cache_trim(&served->cache);
}

struct served_module *served_module_at(const struct served_modules *served, uint32_t number)
{
    return number - 1 < served->modules->len ? served->modules->pdata[number - 1] : NULL;
}

struct view *served_view_at(const struct served_modules *served, uint32_t number)
{
    return number - 1 < served->views->len ? served->views->pdata[number - 1] : NULL;
}

static char *key_of_memory(uint64_t device, uint64_t inode)
{
    return g_strdup_printf("memory %" PRIu64 " %" PRIu64, device, inode);
}

struct view *served_view_in_file(const struct served_modules *served, uint64_t device, uint64_t inode)
{
    g_autofree char *key = key_of_memory(device, inode);

    return g_hash_table_lookup(served->by_key, key);
}

char *served_file_name(int fd)
{
    g_autofree char *path = g_strdup_printf("/proc/self/fd/%d", fd);

    return g_file_read_link(path, NULL);
}

void served_modules_refuse(struct served_modules *served, int fd, const char *reason)
{
    g_autofree char *name = served_file_name(fd);

    g_debug("%s cannot be translated: %s", name, reason);
    g_string_append_printf(served->refusals, "%s: %s\n", name ? g_strdelimit(name, "\n", ' ') : "a file",
                           reason);
}

/* Takes over the segment and the identity. */
static struct served_module *add_module(struct served_modules *served, struct code_segment *segment,
                                        char *identity, uid_t user)
{
    struct served_module *module = g_new0(struct served_module, 1);
    struct twin *twin = module->twin = twin_new(segment);
    g_autoptr(Image) image = image_has_notes(segment->fd) ? image_open(segment->fd, "", NULL) : NULL;
    g_autofree char *name = served_file_name(segment->fd);

    module->segment = segment;
    module->identity = identity;
    module->is_cached = user == geteuid();
    module->parts = parts_new(twin);
    g_ptr_array_add(served->modules, module);
    twin->shape.module = served->modules->len;
    twin->shape.is_annotated = image != NULL;
    twin->shape.has_markers = image && image_module(image)->has_markers;
    if (module->is_cached)
        twin_cache_load(&served->cache, identity, twin);
    module->cached_entries = twin->tables[TWIN_ENTRIES]->len;
    g_debug("module %u is %s, with %u fragments from the cache", twin->shape.module, name,
            twin->tables[TWIN_FRAGMENTS]->len);
    return module;
}

/*
 * The hash is not one that resists forgery, so one user's file never stands for another's. Two files with the
 * same code stay apart too, since their names and symbols may differ. Only copies in memory have no name to
 * tell.
 */
static struct served_module *open_new_file(struct served_modules *served, int fd, const struct stat *status,
                                           const struct twin_question *question, uid_t user, GError **error)
{
    g_autoptr(CodeSegment) segment = code_segment_open(fd, question->file_offset, question->length, error);
    g_autofree char *identity = segment ? code_segment_identity(segment, error) : NULL;

    if (!identity)
        return NULL;
    if (status->st_nlink)
        return add_module(served, g_steal_pointer(&segment), g_steal_pointer(&identity), user);
    g_autofree char *name = served_file_name(fd);
    g_autofree char *key = g_strdup_printf("copy %u %s %s", user, identity, name);
    struct served_module *module = g_hash_table_lookup(served->by_key, key);

    if (!module) {
        module = add_module(served, g_steal_pointer(&segment), g_steal_pointer(&identity), user);
        g_hash_table_insert(served->by_key, g_steal_pointer(&key), module);
    }
    return module;
}

struct served_module *served_modules_open(struct served_modules *served, int fd,
                                          const struct twin_question *question, uid_t user)
{
    g_autoptr(GError) error = NULL;
    struct stat status;

    if (served->is_stopped || fstat(fd, &status) != 0)
        return NULL;
    if (question->is_writable) {
        served_modules_refuse(served, fd, "its code is writable");
        return NULL;
    }
    g_autofree char *key = g_strdup_printf("file %u %lu %lu %ld.%ld %llu %llu", user, status.st_dev,
                                           status.st_ino, status.st_ctim.tv_sec, status.st_ctim.tv_nsec,
                                           question->file_offset, question->length);
    struct served_module *module = g_hash_table_lookup(served->by_key, key);

    if (module)
        return module;
    if (!(module = open_new_file(served, fd, &status, question, user, &error)))
        served_modules_refuse(served, fd, error->message);
    else if (status.st_nlink)
        g_hash_table_insert(served->by_key, g_steal_pointer(&key), module);
    return module;
}

uint32_t served_modules_get_view(struct served_modules *served, struct served_module *module,
                                 const struct twin_question *question)
{
    g_autofree char *key = g_strdup_printf("view %u %lld %u", module->twin->shape.module, question->distance,
                                           question->counters_offset);
    uint32_t number = GPOINTER_TO_UINT(g_hash_table_lookup(served->by_key, key));
    g_autoptr(GError) error = NULL;
    struct stat status;

    if (served->is_stopped || served->views->len + 1 == MAILBOX_MAX_VIEWS ||
        !view_is_in_reach(module->twin, question->distance))
        return 0;
    if (!number) {
        struct view *view = view_new(module->twin, question->distance, question->counters_offset, &error);

        if (!view) {
            served_modules_refuse(served, module->segment->fd, error->message);
            return 0;
        }
        g_ptr_array_add(served->views, view);
        number = served->views->len;
        g_hash_table_insert(served->by_key, g_steal_pointer(&key), GUINT_TO_POINTER(number));
        if (fstat(view->fd, &status) == 0)
            g_hash_table_insert(served->by_key, key_of_memory(status.st_dev, status.st_ino), view);
    }
    view_update(served_view_at(served, number));
    return number;
}
