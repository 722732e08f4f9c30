#include "recording/load_damage.h"

#include "elf/image.h"
#include "recording/losses.h"
#include "recording/sqlite/checksums.h"

/* The process that a group's rows belong to. NULL if they belong to none, or if their owner was left out. */
static const struct recording_process *process_of_group(const struct loader *loader, const void *group)
{
    uint32_t owner = checksum_group_owner(group);
    const struct thread *thread = NULL;

    switch (checksum_group_table(group)) {
    case TABLE_THREADS:
    case TABLE_TICKS:
    case TABLE_LOSSES:
        return loader_find(loader, TABLE_PROCESSES, owner);
    case TABLE_SETS:
        thread = loader_find(loader, TABLE_THREADS, owner);
        return thread ? thread->process : NULL;
    case TABLE_PROBES:
    case TABLE_COUNTERS:
    case TABLE_TRANSFERS:
        return g_hash_table_lookup(loader->process_of_set, GUINT_TO_POINTER(owner));
    default:
        return NULL;
    }
}

bool load_damage_excludes_row(const struct loader *loader, enum table_id table)
{
    const int set_column = 1;
    const void *group = checksum_group_of_row(table, loader->row);

    if (g_hash_table_contains(loader->damaged, group))
        return true;
    if (table == TABLE_TICKS && sqlite3_column_int64(loader->row, set_column))
        return !loader_find(loader, TABLE_SETS, (uint32_t)sqlite3_column_int64(loader->row, set_column));
    /* Every row of the later tables that has an owner belongs to some process. */
    return table > TABLE_PROCESSES && checksum_group_owner(group) && !process_of_group(loader, group);
}

/*
 * Stands in for a module whose row is damaged. Its counts can still be reported, as they need only its
 * contents.
 */
static void add_nameless_module(struct loader *loader, uint32_t id)
{
    struct recording *recording = loader->recording;
    struct module *module = append_zeroed(recording->modules, sizeof *module);
    g_autofree char *path = g_strdup_printf("(module %u)", id);
    g_autofree char *identity = identity_new("", (uint64_t)g_str_hash(recording->identity) << 32 | id);

    module->index = recording->modules->len - 1;
    module->id = loader_register(loader, TABLE_MODULES, id, module);
    module->path = g_string_chunk_insert_const(recording->strings, path);
    module->identity = g_string_chunk_insert_const(recording->strings, identity);
}

/* A loss without a process is charged to every source, since a merge may take only some of them. */
static void add_damage_loss(const struct loader *loader, const void *group)
{
    struct recording *recording = loader->recording;
    const char *name = group == checksum_group(TABLE_LOSSES, 0) ? LOSS_DAMAGED_LOSSES : LOSS_DAMAGED;
    struct recording_loss loss = {
        .process = process_of_group(loader, group),
        .name = g_string_chunk_insert_const(recording->strings, name),
        .detail = g_string_chunk_insert_const(recording->strings, schema[checksum_group_table(group)].name),
        .count = 1,
    };

    loss.source = loss.process ? loss.process->source : recording->sources->len;
    do
        g_ptr_array_add(recording->losses, g_memdup2(&loss, sizeof loss));
    while (!loss.process && loss.source-- > 1);
    recording->lacks_rows = true;
}

void load_damage_record(struct loader *loader, enum table_id table)
{
    GHashTableIter groups;
    void *group;

    for (g_hash_table_iter_init(&groups, loader->damaged); g_hash_table_iter_next(&groups, &group, NULL);) {
        uint32_t owner = checksum_group_owner(group);

        if (checksum_group_table(group) != table)
            continue;
        if (table == TABLE_INFO || table == TABLE_SOURCES || table == TABLE_EVENTS)
            loader_reject(loader, "its description does not match its checksum");
        if (loader->failure)
            return;

        struct module *module = table >= TABLE_MODULES ? loader_find(loader, TABLE_MODULES, owner) : NULL;
        if (table == TABLE_MODULES && owner && !module)
            add_nameless_module(loader, owner);
        if (table == TABLE_CONTENTS && module)
            module->is_damaged = true;
        else
            add_damage_loss(loader, group);
    }
}
