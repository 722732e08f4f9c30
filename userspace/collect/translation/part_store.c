#include "collect/translation/part_store.h"

#include "collect/modules/debug_search.h"
#include "collect/translation/debug_fetch.h"
#include "collect/translation/part_job.h"
#include "layout/translation.h"
#include "recording/piece_changes.h"
#include "recording/sparse.h"

#include <inttypes.h>

/* A part's worker mostly waits for its start, so a few can run at once even on two processors. */
#define PARTS_AT_ONCE 4

struct parted_module {
    uint32_t number; /* the translator's */
    struct part_source source;
    bool knows_debug;
    GArray *parts; /* the recording's number for each of its parts in the current file */
    /* Between the closing of a part and its writing: */
    GBytes *closed;
    struct module_contents *contents;
    GError *failure;
};

struct part_store {
    struct translator *translator;
    struct loss_counts *loss_counts;
    GHashTable *modules;
    GPtrArray *with_open_part;
    GHashTable *written; /* for each set and module: a GArray of the parts that hold its counters */
};

static void free_module(void *data)
{
    struct parted_module *module = data;

    descriptor_close(&module->source.file);
    descriptor_close(&module->source.debug.own);
    descriptor_close(&module->source.debug.shared);
    g_free(module->source.path);
    g_array_unref(module->parts);
    g_free(module);
}

struct part_store *part_store_new(struct translator *translator, struct loss_counts *loss_counts)
{
    struct part_store store = {translator, loss_counts, g_hash_table_new_full(NULL, NULL, NULL, free_module),
                               g_ptr_array_new(),
                               g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_array_unref)};

    return g_memdup2(&store, sizeof store);
}

void part_store_free(struct part_store *store)
{
    g_hash_table_unref(store->modules);
    g_ptr_array_unref(store->with_open_part);
    g_hash_table_unref(store->written);
    g_free(store);
}

static struct parted_module *get_module(struct part_store *store, uint32_t number,
                                        struct translator_reply *reply)
{
    struct parted_module *module = g_hash_table_lookup(store->modules, GUINT_TO_POINTER(number));

    if (module)
        return module;
    g_autofree char *name = descriptor_name(reply->file);

    module = g_new(struct parted_module, 1);
    *module = (struct parted_module){
        .number = number,
        .source = {g_steal_fd(&reply->file),
                   g_strdup(g_str_equal(name, "/memfd:" VDSO_MEMFD_NAME) ? VDSO_MEMFD_NAME : name),
                   {-1, -1},
                   reply->answer},
        .parts = g_array_new(FALSE, FALSE, sizeof(uint32_t)),
    };
    g_hash_table_insert(store->modules, GUINT_TO_POINTER(number), module);
    return module;
}

/* Returns 0 unless the part is an old one, or the next. */
static uint32_t number_of_part(struct part_store *store, struct recording_writer *writer,
                               struct parted_module *module, uint64_t part)
{
    if (part == module->parts->len + 1 && !g_ptr_array_find(store->with_open_part, module, NULL)) {
        g_autofree char *identity =
            g_strdup_printf("%s" PART_IDENTITY_SEPARATOR "%08x%08x", module->source.segment.identity,
                            g_random_int(), g_random_int());
        uint32_t number = recording_add_module(writer, identity, module->source.path);

        g_array_append_val(module->parts, number);
        g_ptr_array_add(store->with_open_part, module);
    }
    return part - 1 < module->parts->len ? g_array_index(module->parts, uint32_t, part - 1) : 0;
}

/* A fragment that has moved to a later part may leave an earlier one without any of this set's counters. */
static void clear_left_parts(struct part_store *store, struct recording_writer *writer, uint32_t set,
                             uint32_t module, GArray *parts)
{
    void *key = GSIZE_TO_POINTER((uint64_t)set << 32 | module);
    const GArray *before = g_hash_table_lookup(store->written, key);
    g_autoptr(GBytes) nothing = g_bytes_new("", 0);

    for (guint i = 0, j = 0; before && i < before->len; i++) {
        uint32_t part = g_array_index(before, uint32_t, i);

        while (j < parts->len && g_array_index(parts, uint32_t, j) < part)
            j++;
        if (j == parts->len || g_array_index(parts, uint32_t, j) != part)
            recording_put_sparse_counters(writer, set, part, nothing);
    }
    g_hash_table_insert(store->written, key, parts);
}

/* What one part holds of a set's counters. */
struct part_counters {
    uint32_t part;
    GBytes *values;
};

static void clear_part_counters(void *counters)
{
    g_bytes_unref(((struct part_counters *)counters)->values);
}

/* Returns NULL if the translator did not answer. */
static GArray *split(struct part_store *store, struct recording_writer *writer, uint32_t module,
                     GBytes *values)
{
    g_auto(TranslatorReply) reply =
        translator_ask(store->translator, (struct control_question){CONTROL_SPLIT, .module = module}, values);

    if (!reply.attachment || reply.file < 0) {
        loss_counts_add(store->loss_counts, LOSS_UNREADABLE_MODULE, "the translator did not answer", 1);
        return NULL;
    }
    struct parted_module *parted = get_module(store, module, &reply);
    GArray *all = g_array_new(FALSE, FALSE, sizeof(struct part_counters));

    g_array_set_clear_func(all, clear_part_counters);
    for (struct cursor cursor = cursor_over_bytes(reply.attachment); cursor_left(&cursor);) {
        uint32_t part = number_of_part(store, writer, parted, cursor_uleb(&cursor));

        if (!part)
            break;
        struct part_counters counters = {part, cursor_take_sized(&cursor, reply.attachment)};

        g_array_append_val(all, counters);
    }
    return all;
}

void part_store_put_counters(struct part_store *store, struct recording_writer *writer, uint32_t set,
                             uint32_t module, GBytes *values)
{
    g_autoptr(GArray) all = split(store, writer, module, values);

    if (!all)
        return;
    GArray *parts = g_array_new(FALSE, FALSE, sizeof(uint32_t));

    for (guint i = 0; i < all->len; i++) {
        const struct part_counters *counters = &g_array_index(all, struct part_counters, i);

        recording_put_sparse_counters(writer, set, counters->part, counters->values);
        g_array_append_val(parts, counters->part);
    }
    clear_left_parts(store, writer, set, module, parts);
}

/* Takes `next`, and the changes after it that are of the same set and module. False if none is left then. */
static bool take_gains(struct cursor *cursor, struct change *next, GByteArray *gains)
{
    struct sparse_writer writer = {.bytes = gains};
    const struct change first = *next;
    bool has_next = true;

    for (; has_next && next->set == first.set && next->module == first.module;
         has_next = changes_next(cursor, next))
        sparse_put(&writer, next->counter, next->gain);
    return has_next;
}

void part_store_renumber_changes(struct part_store *store, struct recording_writer *writer,
                                 GByteArray *changes)
{
    g_autoptr(GBytes) old = g_bytes_new(changes->data, changes->len);
    struct cursor cursor = cursor_over_bytes(old);
    struct change next = {0}, last = {0};

    g_byte_array_set_size(changes, 0);
    for (bool has_next = changes_next(&cursor, &next); has_next;) {
        const struct change first = next;
        GByteArray *bytes = g_byte_array_new();

        has_next = take_gains(&cursor, &next, bytes);
        g_autoptr(GBytes) gains = g_byte_array_free_to_bytes(bytes);
        g_autoptr(GArray) all = split(store, writer, first.module, gains);

        for (guint i = 0; all && i < all->len; i++) {
            const struct part_counters *counters = &g_array_index(all, struct part_counters, i);

            for (struct sparse_reader reader = sparse_start(counters->values, UINT32_MAX);
                 sparse_next(&reader);)
                changes_append(
                    changes, &last,
                    (struct change){first.set, counters->part, (uint32_t)reader.index, reader.value});
        }
    }
}

struct part_place part_store_locate(struct part_store *store, struct recording_writer *writer,
                                    const struct mapping *mapping, uint64_t offset)
{
    struct control_question question = {CONTROL_LOCATE, .device = mapping->device, .inode = mapping->inode,
                                        .offset = offset};
    g_auto(TranslatorReply) reply = translator_ask(store->translator, question, NULL);
    struct part_place place = {reply.attachment && reply.answer.is_translator_code, 0, reply.answer.address};

    if (reply.file >= 0)
        place.part =
            number_of_part(store, writer, get_module(store, reply.answer.module, &reply), reply.answer.part);
    return place;
}

static int fetch(struct debug_link link, const struct part_store *store)
{
    return debug_fetch(link.build_id, translator_user(store->translator));
}

static struct debug_files find_debug_files(const struct part_store *store, const struct part_source *source)
{
    const char *servers = g_getenv("DEBUGINFOD_URLS");
    bool has_servers = servers && *servers && !g_str_equal(source->path, VDSO_MEMFD_NAME);
    struct debug_files debug = {debug_search(source->file, -1, source->path), -1};

    if (debug.own < 0 && has_servers)
        debug.own = fetch(module_job_read_debug_link(source->file), store);
    int with_dwarf = debug.own >= 0 ? debug.own : source->file;

    debug.shared = debug_search_shared(with_dwarf, -1, source->path);
    if (debug.shared < 0 && has_servers)
        debug.shared = fetch(module_job_read_shared_link(with_dwarf), store);
    return debug;
}

/* Runs on a thread of the pool. */
static void describe(void *data, void *store)
{
    struct parted_module *module = data;

    if (!module->knows_debug)
        module->source.debug = find_debug_files(store, &module->source);
    module->knows_debug = true;
    module->contents = part_job_run(&module->source, module->closed, &module->failure);
}

static void write_part(const struct part_store *store, struct recording_writer *writer,
                       struct parted_module *module)
{
    g_autoptr(ModuleContents) contents = g_steal_pointer(&module->contents);
    g_autoptr(GError) failure = g_steal_pointer(&module->failure);

    g_clear_pointer(&module->closed, g_bytes_unref);
    if (!contents) {
        loss_counts_add(store->loss_counts, LOSS_UNREADABLE_MODULE,
                        failure ? failure->message : "the translator did not answer", 1);
        return;
    }
    recording_put_contents(writer, g_array_index(module->parts, uint32_t, module->parts->len - 1),
                           contents->notes, contents->code, contents->lines);
    loss_counts_add(store->loss_counts, LOSS_LINES, contents->why_no_lines, contents->why_no_lines != NULL);
}

static void store_refusals(const struct part_store *store)
{
    g_auto(TranslatorReply) reply =
        translator_ask(store->translator, (struct control_question){.kind = CONTROL_REFUSALS}, NULL);
    gsize size = 0;
    const char *bytes = reply.attachment ? g_bytes_get_data(reply.attachment, &size) : NULL;
    g_autofree char *text = g_strndup(bytes ? bytes : "", size);
    g_auto(GStrv) lines = g_strsplit(text, "\n", -1);

    for (char **line = lines; *line && **line; line++)
        loss_counts_add(store->loss_counts, LOSS_UNTRANSLATED, *line, 1);
}

unsigned part_store_finish_round(struct part_store *store, struct recording_writer *writer)
{
    unsigned count = store->with_open_part->len;
    GThreadPool *pool = g_thread_pool_new(describe, store, PARTS_AT_ONCE, FALSE, NULL);

    for (guint i = 0; i < store->with_open_part->len; i++) {
        struct parted_module *module = store->with_open_part->pdata[i];
        g_auto(TranslatorReply) reply = translator_ask(
            store->translator, (struct control_question){CONTROL_CLOSE_PART, .module = module->number}, NULL);

        if ((module->closed = g_steal_pointer(&reply.attachment)))
            g_thread_pool_push(pool, module, NULL);
    }
    g_thread_pool_free(pool, FALSE, TRUE);
    for (guint i = 0; i < store->with_open_part->len; i++)
        write_part(store, writer, store->with_open_part->pdata[i]);
    g_ptr_array_set_size(store->with_open_part, 0);
    store_refusals(store);
    return count;
}

void part_store_begin_file(struct part_store *store)
{
    translator_tell(store->translator, CONTROL_FORGET);
    g_hash_table_remove_all(store->modules);
    g_hash_table_remove_all(store->written);
}
