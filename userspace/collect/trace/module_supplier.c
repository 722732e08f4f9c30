#include "collect/trace/module_supplier.h"

struct module_supplier {
    GHashTable *by_file;
    GHashTable *by_build; /* by image_identity(); this table owns the struct sink_module */
};

struct sink_module {
    struct module module;
    struct image *image; /* owns the notes and the strings */
};

static void sink_module_free(void *data)
{
    struct sink_module *known = data;

    g_bytes_unref(known->module.code);
    image_free(known->image);
    g_free(known);
}

struct module_supplier *module_supplier_new(void)
{
    struct module_supplier modules = {g_hash_table_new(NULL, NULL),
                                      g_hash_table_new_full(g_str_hash, g_str_equal, NULL, sink_module_free)};

    return g_memdup2(&modules, sizeof(modules));
}

void module_supplier_free(struct module_supplier *modules)
{
    g_hash_table_unref(modules->by_file);
    g_hash_table_unref(modules->by_build);
    g_free(modules);
}

static struct sink_module *read_module(struct module_supplier *modules, const struct module_file *file,
                                       GError **error)
{
    g_autoptr(Image) image = image_open(image_fd(file->image), image_label(file->image), error);
    bool is_same = image && module_check_build(file->image, image_build_hash(image), error);
    const char *identity = is_same ? image_identity(image, error) : NULL;
    struct sink_module *known = identity ? g_hash_table_lookup(modules->by_build, identity) : NULL;
    GBytes *code = identity && !known ? image_read_code(image, error) : NULL;

    if (!code)
        return known;
    known = g_new(struct sink_module, 1);
    known->module = (struct module){
        .index = g_hash_table_size(modules->by_build),
        .id = g_hash_table_size(modules->by_build) + 1,
        .identity = identity,
        .path = image_label(image),
        .notes = (struct notes *)image_notes(image, NULL),
        .code = code,
    };
    known->image = g_steal_pointer(&image);
    g_hash_table_insert(modules->by_build, (void *)identity, known);
    return known;
}

const struct module *module_supplier_get(struct module_supplier *modules, const struct module_file *file,
                                         GError **error)
{
    struct sink_module *known = g_hash_table_lookup(modules->by_file, file);

    if (!known && (known = read_module(modules, file, error)))
        g_hash_table_insert(modules->by_file, (void *)file, known);
    return known ? &known->module : NULL;
}
