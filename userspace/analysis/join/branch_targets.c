#include "analysis/join/branch_targets.h"

#include "analysis/names/brief_path.h"
#include "analysis/names/demangle.h"
#include "recording/losses.h"

#include <inttypes.h>

/* An instruction whose targets are recorded. */
struct indirect_site {
    struct key key;
    const struct place *place;
};

/* The targets of one site, for one owner. */
struct site_targets {
    struct key key;
    const struct owner *owner;
    const struct place *place;
    struct target_sums sums;
    GPtrArray *targets;
};

/* It has the same key as its row. */
struct row_targets {
    struct key key;
    struct target_sums sums;
    const GPtrArray *ranked; /* in a row by site, the site's targets, most frequent first */
};

struct branch_targets {
    struct planner *planner;
    GHashTable *decoded;        /* the functions whose sites are in `sites` */
    struct keyed_list sites;    /* of struct indirect_site */
    struct keyed_list of_sites; /* of struct site_targets */
    struct keyed_list pairs;    /* of struct branch_target */
    struct keyed_list rows;     /* of struct row_targets */
    bool overflowed;
};

/* The counts come from the recorded process's memory, so they may be anything. */
static uint64_t saturating_sum(uint64_t a, uint64_t b)
{
    return a + MIN(b, UINT64_MAX - a);
}

void target_sums_add(struct target_sums *sums, struct target_sums more)
{
    sums->traced = saturating_sum(sums->traced, more.traced);
    sums->repeats = saturating_sum(sums->repeats, more.repeats);
    sums->sites += more.sites;
    sums->targets += more.targets;
    sums->most_targets = MAX(sums->most_targets, more.most_targets);
}

static void add_sites_of_block(struct branch_targets *targets, const struct module *module,
                               const struct block *block)
{
    GArray *shares = targets->planner->shares;

    mix_of_block(module->notes, module->code, block, shares);
    for (guint i = 0; i < shares->len; i++) {
        const struct share *share = &g_array_index(shares, struct share, i);

        if (!share->has_cti_patch)
            continue;

        struct indirect_site *site = keyed_list_get(&targets->sites, KEY((uintptr_t)module, share->address));
        site->place = planner_place(targets->planner, module, block, share);
    }
}

/* Returns NULL if the site is no indirect transfer as linked: the linker may have made it a direct one. */
static const struct indirect_site *find_site(struct branch_targets *targets, const struct transfer *transfer)
{
    const struct module *module = transfer->module;
    const struct function *function =
        module->notes ? notes_find_function(module->notes, transfer->record.site) : NULL;

    if (function && g_hash_table_add(targets->decoded, (void *)function)) {
        for (uint32_t i = 0; i < function->block_count; i++)
            add_sites_of_block(targets, module, &module->notes->blocks[function->first_block + i]);
    }
    return keyed_list_find(&targets->sites, KEY((uintptr_t)module, transfer->record.site));
}

static void add_transfer(struct branch_targets *targets, const struct owner *owner,
                         const struct indirect_site *site, const struct transfer *transfer)
{
    const struct recording_transfer *record = &transfer->record;
    uintptr_t file =
        transfer->target_module ? (uintptr_t)transfer->target_module : (uintptr_t)record->target_file;
    struct site_targets *of_site = keyed_list_get(&targets->of_sites, KEY((uintptr_t)owner, (uintptr_t)site));
    struct branch_target *target =
        keyed_list_get(&targets->pairs, KEY((uintptr_t)of_site, file, record->target_address));

    if (!of_site->targets) {
        of_site->owner = owner;
        of_site->place = site->place;
        of_site->targets = g_ptr_array_new();
    }
    if (!target->transfer) {
        target->transfer = transfer;
        g_ptr_array_add(of_site->targets, target);
    }
    target->count = saturating_sum(target->count, record->count);
    target_sums_add(&of_site->sums, (struct target_sums){.traced = record->count,
                                                         .repeats = MIN(record->repeats, record->count)});
}

/*
 * The most frequent comes first. Ties go by address and file, so that their order is the same in every run.
 */
static int compare_targets(const void *left, const void *right)
{
    const struct branch_target *a = *(const struct branch_target *const *)left;
    const struct branch_target *b = *(const struct branch_target *const *)right;
    uint64_t first = a->transfer->record.target_address;
    uint64_t second = b->transfer->record.target_address;

    if (a->count != b->count)
        return a->count > b->count ? -1 : 1;
    return first != second ? (first > second) - (first < second) : g_strcmp0(target_file(a), target_file(b));
}

static void finish_site(struct branch_targets *targets, struct site_targets *of_site)
{
    struct row_targets *row =
        keyed_list_get(&targets->rows, KEY((uintptr_t)of_site->owner, (uintptr_t)of_site->place));

    of_site->sums.sites = 1;
    of_site->sums.targets = of_site->sums.most_targets = of_site->targets->len;
    target_sums_add(&row->sums, of_site->sums);
    if (of_site->place->site) {
        g_ptr_array_sort(of_site->targets, compare_targets);
        row->ranked = of_site->targets;
    }
}

static void free_site_targets(void *of_site)
{
    g_ptr_array_unref(((struct site_targets *)of_site)->targets);
    g_free(of_site);
}

static bool has_overflow(const struct recording *recording)
{
    for (guint i = 0; i < recording->losses->len; i++) {
        const struct recording_loss *loss = recording->losses->pdata[i];

        if (loss->count && g_str_equal(loss->name, loss_name_of_arena(ARENA_LOST_TARGETS)))
            return true;
    }
    return false;
}

struct branch_targets *targets_new(const struct owners *owners, struct planner *planner)
{
    const GPtrArray *transfers = owners->recording->transfers;
    struct branch_targets *targets = g_new(struct branch_targets, 1);

    *targets = (struct branch_targets){
        .planner = planner,
        .decoded = g_hash_table_new(NULL, NULL),
        .sites = keyed_list_new(sizeof(struct indirect_site), g_free),
        .of_sites = keyed_list_new(sizeof(struct site_targets), free_site_targets),
        .pairs = keyed_list_new(sizeof(struct branch_target), g_free),
        .rows = keyed_list_new(sizeof(struct row_targets), g_free),
        .overflowed = has_overflow(owners->recording),
    };
    for (guint i = 0; i < transfers->len; i++) {
        const struct transfer *transfer = transfers->pdata[i];
        const struct indirect_site *site = transfer->record.count ? find_site(targets, transfer) : NULL;
        const struct owner_chain *chain = owners->chain_of_set[transfer->set->index];

        for (; site && chain && chain->owner; chain = chain->outer)
            add_transfer(targets, chain->owner, site, transfer);
    }
    for (guint i = 0; i < targets->of_sites.items->len; i++)
        finish_site(targets, targets->of_sites.items->pdata[i]);
    return targets;
}

void targets_free(struct branch_targets *targets)
{
    if (!targets)
        return;
    g_hash_table_unref(targets->decoded);
    keyed_list_clear(&targets->sites);
    keyed_list_clear(&targets->of_sites);
    keyed_list_clear(&targets->pairs);
    keyed_list_clear(&targets->rows);
    g_free(targets);
}

struct target_sums targets_of_row(const struct branch_targets *targets, const struct row *row)
{
    const struct row_targets *found = keyed_list_find(&targets->rows, row->key);

    return found ? found->sums : (struct target_sums){0};
}

const struct branch_target *targets_ranked(const struct branch_targets *targets, const struct row *row,
                                           guint rank)
{
    const struct row_targets *found =
        row->place->has_cti_patch ? keyed_list_find(&targets->rows, row->key) : NULL;

    return found && rank < found->ranked->len ? found->ranked->pdata[rank] : NULL;
}

bool targets_overflowed(const struct branch_targets *targets)
{
    return targets->overflowed;
}

const char *target_file(const struct branch_target *target)
{
    const struct transfer *transfer = target->transfer;

    return transfer->target_module ? transfer->target_module->path : transfer->record.target_file;
}

void target_append_name(GString *text, const struct recording *recording, const struct branch_target *target,
                        bool demangled)
{
    const struct recording_transfer *record = &target->transfer->record;
    const struct module *module = target->transfer->target_module;
    const struct function *function =
        module && module->notes ? notes_find_function(module->notes, record->target_address) : NULL;
    const char *symbol = function ? function->name : record->target_function;
    uint64_t offset = function ? record->target_address - function->code.start : record->target_offset;

    if (!*symbol) {
        const char *file = brief_path(recording, target_file(target));

        g_string_append_printf(text, "%s+0x%" PRIx64, *target_file(target) ? file : "(no file)",
                               record->target_address);
        return;
    }
    if (demangled)
        demangle_append(text, symbol);
    else
        g_string_append(text, symbol);
    if (offset)
        g_string_append_printf(text, "+0x%" PRIx64, offset);
}
