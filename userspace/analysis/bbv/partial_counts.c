#include "analysis/bbv/partial_counts.h"

#include "analysis/counts/sums.h"
#include "base/number.h"

#include <stdlib.h>
#include <string.h>

/* One contribution of a plan, whose final count is not 0. */
struct claim {
    int64_t paid;
    int64_t total;
    const struct term *terms;
    uint32_t value;      /* of the flow */
    uint32_t block;      /* in the function */
    uint16_t term_count; /* without QUANTITY_EXECUTIONS, which is the last and no metric */
    bool has_executions;
    bool is_length;
};

struct book {
    struct account *accounts; /* by module and slot; none unless the book is open */
    guint account_count;
    bool is_selected;
    guint gain; /* its place among the set gains, if that one is its own */
};

struct partial_counts {
    struct grouping grouping;
    struct planner *planner;
    struct sums *sums;
    GArray *accounts;   /* of the book that is being opened */
    struct book *books; /* by set */
    guint book_count;
    GPtrArray *due;
    GArray *block_gains; /* has room for more than `block_gain_count` */
    guint block_gain_count;
    GArray *set_gains;
    /* With room for the largest function: */
    GArray *values;
    GArray *corrections;
};

static void make_room(GArray *array, guint length)
{
    if (array->len < length)
        g_array_set_size(array, length);
}

static void add_claims(struct account *account, const uint64_t *totals)
{
    const struct plan *plan = account->plan;
    const struct block *blocks = &plan->module->notes->blocks[plan->function->first_block];
    const struct term *terms = plan->terms;

    account->claims = g_new(struct claim, plan->contribution_count);
    for (uint32_t i = 0; i < plan->contribution_count; terms += plan->contributions[i++].term_count) {
        struct contribution contribution = plan->contributions[i];
        uint32_t block = (uint32_t)(contribution.place->block - blocks);

        if (totals[contribution.value] == 0 || contribution.term_count == 0)
            continue;

        bool has_executions = terms[contribution.term_count - 1].quantity == QUANTITY_EXECUTIONS;
        account->claims[account->claim_count++] = (struct claim){
            .total = (int64_t)totals[contribution.value],
            .terms = terms,
            .value = contribution.value,
            .block = block,
            .term_count = contribution.term_count - has_executions,
            .has_executions = has_executions,
            .is_length = contribution.value != flow_value_of_block(plan->flow, block),
        };
    }
    if (account->claim_count < plan->contribution_count)
        account->claims = g_renew(struct claim, account->claims, account->claim_count);
}

static void open_account(struct partial_counts *partial_counts, const struct set *set,
                         const struct function_sums *summed, struct account *account)
{
    const struct plan *plan = summed->plan;

    make_room(partial_counts->values, flow_value_count(plan->flow));
    make_room(partial_counts->corrections, plan->function->block_count);

    uint64_t *totals = (void *)partial_counts->values->data;
    *account = (struct account){
        .set = set,
        .plan = plan,
        .module = plan->module->index,
        .first_slot = plan->function->first_slot,
        .slot_count = plan->function->slot_count,
        .slots = g_new0(uint64_t, plan->function->slot_count),
    };
    memcpy(totals, summed->counts, account->slot_count * sizeof *totals);
    flow_solve(plan->flow, totals);
    add_claims(account, totals);
}

static void close_account(struct account *account)
{
    g_free(account->slots);
    g_free(account->claims);
}

static struct book *book_of(const struct partial_counts *partial_counts, const struct set *set)
{
    return &partial_counts->books[set->index];
}

static int compare_accounts(const void *left, const void *right)
{
    const struct account *a = left, *b = right;

    return a->module != b->module ? COMPARE(a->module, b->module) : COMPARE(a->first_slot, b->first_slot);
}

static bool open_book(struct partial_counts *partial_counts, const struct set *set, GError **error)
{
    struct book *book = book_of(partial_counts, set);
    bool opened = sums_add(partial_counts->sums, set->counters, error);

    for (struct function_sums summed; opened && sums_take(partial_counts->sums, &summed);) {
        struct account account;

        open_account(partial_counts, set, &summed, &account);
        g_array_append_val(partial_counts->accounts, account);
    }
    g_array_sort(partial_counts->accounts, compare_accounts);
    book->account_count = partial_counts->accounts->len;
    book->accounts = g_memdup2(partial_counts->accounts->data, book->account_count * sizeof(struct account));
    g_array_set_size(partial_counts->accounts, 0);
    return opened;
}

static void close_book(struct book *book)
{
    for (guint i = 0; i < book->account_count; i++)
        close_account(&book->accounts[i]);
    g_clear_pointer(&book->accounts, g_free);
    book->account_count = 0;
}

bool partial_counts_open(struct partial_counts *partial_counts, const GPtrArray *sets, GError **error)
{
    for (guint i = 0; i < sets->len; i++) {
        if (book_of(partial_counts, sets->pdata[i])->is_selected &&
            !open_book(partial_counts, sets->pdata[i], error))
            return false;
    }
    return true;
}

void partial_counts_close(struct partial_counts *partial_counts, const GPtrArray *sets)
{
    for (guint i = 0; i < sets->len; i++)
        close_book(book_of(partial_counts, sets->pdata[i]));
}

struct partial_counts *partial_counts_new(const struct recording *recording, const bool *selected)
{
    struct partial_counts *partial_counts = g_new0(struct partial_counts, 1);

    grouping_parse("block", &partial_counts->grouping, NULL);
    partial_counts->planner = planner_new(recording, &partial_counts->grouping);
    partial_counts->sums = sums_new(recording, partial_counts->planner);
    partial_counts->accounts = g_array_new(FALSE, FALSE, sizeof(struct account));
    partial_counts->book_count = recording->sets->len;
    partial_counts->books = g_new0(struct book, partial_counts->book_count);
    partial_counts->due = g_ptr_array_new();
    partial_counts->block_gains = g_array_new(FALSE, FALSE, sizeof(struct block_gain));
    partial_counts->set_gains = g_array_new(FALSE, TRUE, sizeof(struct set_gain));
    partial_counts->values = g_array_new(FALSE, FALSE, sizeof(uint64_t));
    partial_counts->corrections = g_array_new(FALSE, FALSE, sizeof(int8_t));
    for (guint i = 0; i < partial_counts->book_count; i++)
        partial_counts->books[i].is_selected =
            selected ? selected[i] : set_is_counted(recording->sets->pdata[i]);
    return partial_counts;
}

void partial_counts_free(struct partial_counts *partial_counts)
{
    if (!partial_counts)
        return;
    for (guint i = 0; i < partial_counts->book_count; i++)
        close_book(&partial_counts->books[i]);
    sums_free(partial_counts->sums);
    planner_free(partial_counts->planner);
    g_array_unref(partial_counts->accounts);
    g_free(partial_counts->books);
    g_ptr_array_unref(partial_counts->due);
    g_array_unref(partial_counts->block_gains);
    g_array_unref(partial_counts->set_gains);
    g_array_unref(partial_counts->values);
    g_array_unref(partial_counts->corrections);
    g_free(partial_counts);
}

static int compare_slot_to_account(const void *key, const void *element)
{
    const struct account *wanted = key, *account = element;

    if (wanted->module == account->module && wanted->first_slot - account->first_slot < account->slot_count)
        return 0;
    return compare_accounts(wanted, account);
}

struct account *partial_counts_find(const struct partial_counts *partial_counts, const struct set *set,
                                    const struct module *module, uint32_t slot)
{
    const struct book *book = &partial_counts->books[set->index];
    const struct account wanted = {.module = module->index, .first_slot = slot};

    if (book->account_count == 0)
        return NULL;
    return bsearch(&wanted, book->accounts, book->account_count, sizeof wanted, compare_slot_to_account);
}

void partial_counts_make_due(struct partial_counts *partial_counts, struct account *account)
{
    if (!account->due)
        g_ptr_array_add(partial_counts->due, account);
    account->due = true;
}

void partial_counts_restart(struct partial_counts *partial_counts, const struct set *set)
{
    const struct book *book = &partial_counts->books[set->index];

    for (guint i = 0; i < book->account_count; i++) {
        struct account *account = &book->accounts[i];

        memset(account->slots, 0, account->slot_count * sizeof *account->slots);
    }
}

/* Makes room for all that the account can pay, and returns the metrics of its set. */
static uint64_t *begin_paying(struct partial_counts *partial_counts, const struct account *account)
{
    struct book *book = &partial_counts->books[account->set->index];
    GArray *gains = partial_counts->set_gains;

    make_room(partial_counts->block_gains, partial_counts->block_gain_count + account->claim_count);
    if (book->gain >= gains->len || g_array_index(gains, struct set_gain, book->gain).set != account->set) {
        book->gain = gains->len;
        g_array_set_size(gains, gains->len + 1);
        g_array_index(gains, struct set_gain, book->gain).set = account->set;
    }
    return g_array_index(gains, struct set_gain, book->gain).metrics;
}

static inline void pay(struct partial_counts *partial_counts, const struct account *account,
                       const struct claim *claim, uint64_t count, uint64_t *metrics)
{
    const struct plan *plan = account->plan;
    const struct term *end = claim->terms + claim->term_count;

    for (const struct term *term = claim->terms; term < end; term++)
        metrics[term->quantity] += count * term->amount;
    /* Terms are in the order of their tallies. */
    if (claim->terms[0].quantity != METRIC_INSTRUCTIONS)
        return;
    g_array_index(partial_counts->block_gains, struct block_gain, partial_counts->block_gain_count++) =
        (struct block_gain){
            .set = account->set,
            .module = plan->module,
            .block = &plan->module->notes->blocks[plan->function->first_block + claim->block],
            .executions = claim->has_executions ? count : 0,
            .instructions = count * claim->terms[0].amount,
        };
}

/* `corrections` may be NULL. */
static void settle(struct partial_counts *partial_counts, struct account *account, const int8_t *corrections)
{
    uint64_t *values = (void *)partial_counts->values->data;
    uint64_t *metrics = begin_paying(partial_counts, account);

    memcpy(values, account->slots, account->slot_count * sizeof *values);
    flow_solve_signed(account->plan->flow, values);
    for (uint32_t i = 0; i < account->claim_count; i++) {
        struct claim *claim = &account->claims[i];
        int64_t correction = corrections && !claim->is_length ? corrections[claim->block] : 0;
        int64_t count = MIN((int64_t)(values[claim->value] + (uint64_t)correction), claim->total);

        if (count <= claim->paid)
            continue;
        pay(partial_counts, account, claim, (uint64_t)(count - claim->paid), metrics);
        claim->paid = count;
    }
    account->due = false;
}

static void clear_gains(struct partial_counts *partial_counts)
{
    partial_counts->block_gain_count = 0;
    g_array_set_size(partial_counts->set_gains, 0);
}

static struct gains get_gains(const struct partial_counts *partial_counts)
{
    return (struct gains){(void *)partial_counts->block_gains->data, partial_counts->block_gain_count,
                          (void *)partial_counts->set_gains->data, partial_counts->set_gains->len};
}

struct gains partial_counts_settle(struct partial_counts *partial_counts, const struct account *running,
                                   uint32_t block)
{
    int8_t *corrections = (void *)partial_counts->corrections->data;

    clear_gains(partial_counts);
    if (running)
        flow_correct(running->plan->flow, block, corrections);
    for (guint i = 0; i < partial_counts->due->len; i++) {
        struct account *account = partial_counts->due->pdata[i];

        settle(partial_counts, account, running && account == running ? corrections : NULL);
    }
    g_ptr_array_set_size(partial_counts->due, 0);
    return get_gains(partial_counts);
}

static void pay_rest(struct partial_counts *partial_counts, const struct account *account)
{
    uint64_t *metrics = begin_paying(partial_counts, account);

    for (uint32_t i = 0; i < account->claim_count; i++) {
        const struct claim *claim = &account->claims[i];

        if (claim->total != claim->paid)
            pay(partial_counts, account, claim, (uint64_t)(claim->total - claim->paid), metrics);
    }
}

struct gains partial_counts_balance(struct partial_counts *partial_counts, const GPtrArray *sets)
{
    clear_gains(partial_counts);
    for (guint i = 0; i < sets->len; i++) {
        const struct book *book = book_of(partial_counts, sets->pdata[i]);

        for (guint j = 0; j < book->account_count; j++)
            pay_rest(partial_counts, &book->accounts[j]);
    }
    return get_gains(partial_counts);
}

static bool pay_whole_set(struct partial_counts *partial_counts, const struct set *set, GError **error)
{
    if (!sums_add(partial_counts->sums, set->counters, error))
        return false;
    for (struct function_sums summed; sums_take(partial_counts->sums, &summed);) {
        struct account account;

        open_account(partial_counts, set, &summed, &account);
        pay_rest(partial_counts, &account);
        close_account(&account);
    }
    return true;
}

bool partial_counts_total(struct partial_counts *partial_counts, const GPtrArray *sets, struct gains *total,
                          GError **error)
{
    clear_gains(partial_counts);
    for (guint i = 0; i < sets->len; i++) {
        if (book_of(partial_counts, sets->pdata[i])->is_selected &&
            !pay_whole_set(partial_counts, sets->pdata[i], error))
            return false;
    }
    *total = get_gains(partial_counts);
    return true;
}
