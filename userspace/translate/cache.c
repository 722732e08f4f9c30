#include "translate/cache.h"

#include "base/number.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

#define SUFFIX ".twin"

/* The tables follow, in their order. */
struct cache_header {
    uint64_t checksum; /* of the rest of this, and of the tables */
    uint32_t counter_count;
    uint32_t rows[TWIN_TABLE_COUNT];
};

struct cached_file {
    char name[NAME_MAX + 1];
    off_t size;
    time_t used;
};

struct twin_cache twin_cache_open(void)
{
    g_autofree char *path = g_build_filename(g_get_user_cache_dir(), "dbmbpf", NULL);
    g_autoptr(GMappedFile) self = g_mapped_file_new("/proc/self/exe", FALSE, NULL);
    struct stat status;

    g_mkdir_with_parents(path, 0700);
    int folder = self ? open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;

    if (folder >= 0 && fstat(folder, &status) == 0 && status.st_uid == geteuid() &&
        !(status.st_mode & (S_IWGRP | S_IWOTH)))
        return (struct twin_cache){
            folder, XXH3_64bits(g_mapped_file_get_contents(self), g_mapped_file_get_length(self))};
    g_debug("twins are not cached, since %s is no folder of this user's alone", path);
    if (folder >= 0)
        close(folder);
    return (struct twin_cache){.folder = -1};
}

static char *name_for(const struct twin_cache *cache, const char *identity)
{
    return g_strdup_printf("%016" PRIx64 "-%s" SUFFIX, cache->version, identity);
}

static size_t bytes_in(GArray *table)
{
    return (size_t)table->len * g_array_get_element_size(table);
}

static struct cache_header header_for(const struct twin *twin)
{
    struct cache_header header = {.counter_count = twin->counter_count};

    for (int i = 0; i < TWIN_TABLE_COUNT; i++)
        header.rows[i] = twin->tables[i]->len;
    header.checksum = XXH3_64bits(&header, sizeof header);
    for (int i = 0; i < TWIN_TABLE_COUNT; i++)
        header.checksum =
            XXH3_64bits_withSeed(twin->tables[i]->data, bytes_in(twin->tables[i]), header.checksum);
    return header;
}

static bool read_tables(int file, struct twin *twin)
{
    struct cache_header header;
    struct stat status;

    if (fstat(file, &status) != 0 || read(file, &header, sizeof header) != sizeof header)
        return false;
    twin->counter_count = header.counter_count;
    for (int i = 0; i < TWIN_TABLE_COUNT; i++) {
        GArray *table = twin->tables[i];

        if (header.rows[i] > status.st_size / g_array_get_element_size(table))
            return false;
        g_array_set_size(table, header.rows[i]);
        if (read(file, table->data, bytes_in(table)) != (ssize_t)bytes_in(table))
            return false;
    }
    return header_for(twin).checksum == header.checksum;
}

void twin_cache_load(const struct twin_cache *cache, const char *identity, struct twin *twin)
{
    g_autofree char *name = name_for(cache, identity);
    int file = openat(cache->folder, name, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);

    if (file < 0)
        return;
    if (read_tables(file, twin)) {
        futimens(file, NULL);
    } else {
        g_debug("the cached twin %s is damaged", name);
        twin->counter_count = 0;
        for (int i = 0; i < TWIN_TABLE_COUNT; i++)
            g_array_set_size(twin->tables[i], 0);
    }
    close(file);
}

/* Other recordings may be reading or saving the same twin, so a whole file takes the old one's place. */
void twin_cache_save(const struct twin_cache *cache, const char *identity, const struct twin *twin)
{
    g_autofree char *name = name_for(cache, identity);
    g_autofree char *draft = g_strdup_printf("%08x" SUFFIX, g_random_int());

    /* A twin that filled up may have done so with the code of many programs, so the next starts anew. */
    if (twin->is_full) {
        unlinkat(cache->folder, name, 0);
        return;
    }
    int file = openat(cache->folder, draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);

    if (file < 0)
        return;
    struct cache_header header = header_for(twin);
    bool is_written = write(file, &header, sizeof header) == sizeof header;

    for (int i = 0; i < TWIN_TABLE_COUNT && is_written; i++)
        is_written = write(file, twin->tables[i]->data, bytes_in(twin->tables[i])) ==
                     (ssize_t)bytes_in(twin->tables[i]);
    if (close(file) != 0 || !is_written || renameat(cache->folder, draft, cache->folder, name) != 0)
        unlinkat(cache->folder, draft, 0);
}

static int compare_latest_first(const void *left, const void *right)
{
    return COMPARE(((const struct cached_file *)right)->used, ((const struct cached_file *)left)->used);
}

void twin_cache_trim(const struct twin_cache *cache)
{
    g_autoptr(GArray) files = g_array_new(FALSE, FALSE, sizeof(struct cached_file));
    DIR *listing = fdopendir(openat(cache->folder, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    off_t total = 0;

    if (!listing)
        return;
    for (const struct dirent *entry; (entry = readdir(listing));) {
        struct stat status;

        if (!g_str_has_suffix(entry->d_name, SUFFIX) ||
            fstatat(cache->folder, entry->d_name, &status, AT_SYMLINK_NOFOLLOW) != 0)
            continue;
        struct cached_file file = {.size = status.st_size, .used = status.st_mtime};

        g_strlcpy(file.name, entry->d_name, sizeof file.name);
        g_array_append_val(files, file);
    }
    closedir(listing);
    g_array_sort(files, compare_latest_first);
    for (guint i = 0; i < files->len; i++) {
        const struct cached_file *file = &g_array_index(files, struct cached_file, i);

        if ((total += file->size) > CACHE_MAX_BYTES)
            unlinkat(cache->folder, file->name, 0);
    }
}
