#include "collect/module_file.h"

#include "collect/descriptor.h"

#include <sys/stat.h>

struct catalogue {
    GPtrArray *files;
    GHashTable *by_identity;
};

static void module_file_free(void *data)
{
    struct module_file *file = data;

    image_free(file->image);
    g_free(file);
}

struct catalogue *catalogue_new(void)
{
    struct catalogue *catalogue = g_new(struct catalogue, 1);

    catalogue->files = g_ptr_array_new_with_free_func(module_file_free);
    catalogue->by_identity = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    return catalogue;
}

void catalogue_free(struct catalogue *catalogue)
{
    g_hash_table_unref(catalogue->by_identity);
    g_ptr_array_unref(catalogue->files);
    g_free(catalogue);
}

GPtrArray *catalogue_files(const struct catalogue *catalogue)
{
    return catalogue->files;
}

static bool read_flag(const struct image *image, uint64_t address)
{
    uint64_t offset = 0;
    uint8_t flag = 0;

    return image_file_offset(image, address, &offset) &&
           pread(image_fd(image), &flag, 1, (off_t)offset) == 1 && flag;
}

const struct module_file *catalogue_add(struct catalogue *catalogue, int fd, GError **error)
{
    struct stat status;

    if (fstat(fd, &status) != 0) {
        fail_errno(error, errno, "cannot read a module's file");
        return NULL;
    }
    /* An inode's number is not reused while it is open, but its contents may be replaced. */
    g_autofree char *identity =
        g_strdup_printf("%lu %lu %ld %ld.%ld", status.st_dev, status.st_ino, status.st_size,
                        status.st_mtim.tv_sec, status.st_mtim.tv_nsec);
    struct module_file *file = g_hash_table_lookup(catalogue->by_identity, identity);
    if (file)
        return file;

    g_autofree char *name = descriptor_name(fd);
    struct image *image = image_open(fd, name, error);
    if (!image)
        return NULL;
    file = g_new(struct module_file, 1);
    *file = (struct module_file){
        .number = catalogue->files->len + 1,
        .image = image,
        .has_markers = read_flag(image, image_module(image)->has_markers),
        .uses_gs = read_flag(image, image_module(image)->uses_gs),
    };
    g_ptr_array_add(catalogue->files, file);
    g_hash_table_insert(catalogue->by_identity, g_steal_pointer(&identity), file);
    return file;
}

struct image *module_file_open(const struct module_file *file, GError **error)
{
    return image_open(image_fd(file->image), image_label(file->image), error);
}
