#include "analysis/ledger.h"

#include "analysis/sums.h"
#include "base/number.h"

#include <stdlib.h>
#include <string.h>

/* One piece of a plan, whose final count is not 0. */
struct claim {
    int64_t paid;
    int64_t total;
    const struct term *terms;
    uint32_t value;      /* of the flow */
    uint32_t block;      /* in the function */
    uint16_t term_count; /* without TALLY_EXECUTIONS, which is the last and no metric */
    bool has_executions;
    bool is_length;
};

struct book {
    struct account *accounts; /* by module and slot; none unless the book is open */
    guint account_count;
    bool is_selected;
    guint gain; /* its place among the set gains, if that one is its own */
};

struct ledger {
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

    account->claims = g_new(struct claim, plan->piece_count);
    for (uint32_t i = 0; i < plan->piece_count; terms += plan->pieces[i++].term_count) {
        struct piece piece = plan->pieces[i];
        uint32_t block = (uint32_t)(piece.place->block - blocks);

        if (totals[piece.count] == 0 || piece.term_count == 0)
            continue;

        bool has_executions = terms[piece.term_count - 1].tally == TALLY_EXECUTIONS;
        account->claims[account->claim_count++] = (struct claim){
            .total = (int64_t)totals[piece.count],
            .terms = terms,
            .value = piece.count,
            .block = block,
            .term_count = piece.term_count - has_executions,
            .has_executions = has_executions,
            .is_length = piece.count != flow_value_of_block(plan->flow, block),
        };
    }
    if (account->claim_count < plan->piece_count)
        account->claims = g_renew(struct claim, account->claims, account->claim_count);
}

static void open_account(struct ledger *ledger, const struct set *set, const struct summed *summed,
                         struct account *account)
{
    const struct plan *plan = summed->plan;

    make_room(ledger->values, flow_value_count(plan->flow));
    make_room(ledger->corrections, plan->function->block_count);

    uint64_t *totals = (void *)ledger->values->data;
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

static struct book *book_of(const struct ledger *ledger, const struct set *set)
{
    return &ledger->books[set->index];
}

static int compare_accounts(const void *left, const void *right)
{
    const struct account *a = left, *b = right;

    return a->module != b->module ? COMPARE(a->module, b->module) : COMPARE(a->first_slot, b->first_slot);
}

static bool open_book(struct ledger *ledger, const struct set *set, GError **error)
{
    struct book *book = book_of(ledger, set);
    bool opened = sums_add(ledger->sums, set->counters, error);

    for (struct summed summed; opened && sums_take(ledger->sums, &summed);) {
        struct account account;

        open_account(ledger, set, &summed, &account);
        g_array_append_val(ledger->accounts, account);
    }
    g_array_sort(ledger->accounts, compare_accounts);
    book->account_count = ledger->accounts->len;
    book->accounts = g_memdup2(ledger->accounts->data, book->account_count * sizeof(struct account));
    g_array_set_size(ledger->accounts, 0);
    return opened;
}

static void close_book(struct book *book)
{
    for (guint i = 0; i < book->account_count; i++)
        close_account(&book->accounts[i]);
    g_clear_pointer(&book->accounts, g_free);
    book->account_count = 0;
}

bool ledger_open(struct ledger *ledger, const GPtrArray *sets, GError **error)
{
    for (guint i = 0; i < sets->len; i++) {
        if (book_of(ledger, sets->pdata[i])->is_selected && !open_book(ledger, sets->pdata[i], error))
            return false;
    }
    return true;
}

void ledger_close(struct ledger *ledger, const GPtrArray *sets)
{
    for (guint i = 0; i < sets->len; i++)
        close_book(book_of(ledger, sets->pdata[i]));
}

struct ledger *ledger_new(const struct recording *recording, const bool *selected)
{
    struct ledger *ledger = g_new0(struct ledger, 1);

    grouping_parse("block", &ledger->grouping, NULL);
    ledger->planner = planner_new(recording, &ledger->grouping);
    ledger->sums = sums_new(recording, ledger->planner);
    ledger->accounts = g_array_new(FALSE, FALSE, sizeof(struct account));
    ledger->book_count = recording->sets->len;
    ledger->books = g_new0(struct book, ledger->book_count);
    ledger->due = g_ptr_array_new();
    ledger->block_gains = g_array_new(FALSE, FALSE, sizeof(struct block_gain));
    ledger->set_gains = g_array_new(FALSE, TRUE, sizeof(struct set_gain));
    ledger->values = g_array_new(FALSE, FALSE, sizeof(uint64_t));
    ledger->corrections = g_array_new(FALSE, FALSE, sizeof(int8_t));
    for (guint i = 0; i < ledger->book_count; i++)
        ledger->books[i].is_selected = selected ? selected[i] : set_is_counted(recording->sets->pdata[i]);
    return ledger;
}

void ledger_free(struct ledger *ledger)
{
    if (!ledger)
        return;
    for (guint i = 0; i < ledger->book_count; i++)
        close_book(&ledger->books[i]);
    sums_free(ledger->sums);
    planner_free(ledger->planner);
    g_array_unref(ledger->accounts);
    g_free(ledger->books);
    g_ptr_array_unref(ledger->due);
    g_array_unref(ledger->block_gains);
    g_array_unref(ledger->set_gains);
    g_array_unref(ledger->values);
    g_array_unref(ledger->corrections);
    g_free(ledger);
}

static int compare_slot_to_account(const void *key, const void *element)
{
    const struct account *wanted = key, *account = element;

    if (wanted->module == account->module && wanted->first_slot - account->first_slot < account->slot_count)
        return 0;
    return compare_accounts(wanted, account);
}

struct account *ledger_find(const struct ledger *ledger, const struct set *set, const struct module *module,
                            uint32_t slot)
{
    const struct book *book = &ledger->books[set->index];
    const struct account wanted = {.module = module->index, .first_slot = slot};

    if (book->account_count == 0)
        return NULL;
    return bsearch(&wanted, book->accounts, book->account_count, sizeof wanted, compare_slot_to_account);
}

void ledger_make_due(struct ledger *ledger, struct account *account)
{
    if (!account->due)
        g_ptr_array_add(ledger->due, account);
    account->due = true;
}

void ledger_restart(struct ledger *ledger, const struct set *set)
{
    const struct book *book = &ledger->books[set->index];

    for (guint i = 0; i < book->account_count; i++) {
        struct account *account = &book->accounts[i];

        memset(account->slots, 0, account->slot_count * sizeof *account->slots);
    }
}

/* Makes room for all that the account can pay, and returns the metrics of its set. */
static uint64_t *begin_paying(struct ledger *ledger, const struct account *account)
{
    struct book *book = &ledger->books[account->set->index];
    GArray *gains = ledger->set_gains;

    make_room(ledger->block_gains, ledger->block_gain_count + account->claim_count);
    if (book->gain >= gains->len || g_array_index(gains, struct set_gain, book->gain).set != account->set) {
        book->gain = gains->len;
        g_array_set_size(gains, gains->len + 1);
        g_array_index(gains, struct set_gain, book->gain).set = account->set;
    }
    return g_array_index(gains, struct set_gain, book->gain).metrics;
}

static inline void pay(struct ledger *ledger, const struct account *account, const struct claim *claim,
                       uint64_t count, uint64_t *metrics)
{
    const struct plan *plan = account->plan;
    const struct term *end = claim->terms + claim->term_count;

    for (const struct term *term = claim->terms; term < end; term++)
        metrics[term->tally] += count * term->amount;
    /* Terms are in the order of their tallies. */
    if (claim->terms[0].tally != METRIC_INSTRUCTIONS)
        return;
    g_array_index(ledger->block_gains, struct block_gain, ledger->block_gain_count++) = (struct block_gain){
        .set = account->set,
        .module = plan->module,
        .block = &plan->module->notes->blocks[plan->function->first_block + claim->block],
        .executions = claim->has_executions ? count : 0,
        .instructions = count * claim->terms[0].amount,
    };
}

/* `corrections` may be NULL. */
static void settle(struct ledger *ledger, struct account *account, const int8_t *corrections)
{
    uint64_t *values = (void *)ledger->values->data;
    uint64_t *metrics = begin_paying(ledger, account);

    memcpy(values, account->slots, account->slot_count * sizeof *values);
    flow_solve_signed(account->plan->flow, values);
    for (uint32_t i = 0; i < account->claim_count; i++) {
        struct claim *claim = &account->claims[i];
        int64_t correction = corrections && !claim->is_length ? corrections[claim->block] : 0;
        int64_t count = MIN((int64_t)(values[claim->value] + (uint64_t)correction), claim->total);

        if (count <= claim->paid)
            continue;
        pay(ledger, account, claim, (uint64_t)(count - claim->paid), metrics);
        claim->paid = count;
    }
    account->due = false;
}

static void clear_gains(struct ledger *ledger)
{
    ledger->block_gain_count = 0;
    g_array_set_size(ledger->set_gains, 0);
}

static struct gains get_gains(const struct ledger *ledger)
{
    return (struct gains){(void *)ledger->block_gains->data, ledger->block_gain_count,
                          (void *)ledger->set_gains->data, ledger->set_gains->len};
}

struct gains ledger_settle(struct ledger *ledger, const struct account *running, uint32_t block)
{
    int8_t *corrections = (void *)ledger->corrections->data;

    clear_gains(ledger);
    if (running)
        flow_correct(running->plan->flow, block, corrections);
    for (guint i = 0; i < ledger->due->len; i++) {
        struct account *account = ledger->due->pdata[i];

        settle(ledger, account, running && account == running ? corrections : NULL);
    }
    g_ptr_array_set_size(ledger->due, 0);
    return get_gains(ledger);
}

static void pay_rest(struct ledger *ledger, const struct account *account)
{
    uint64_t *metrics = begin_paying(ledger, account);

    for (uint32_t i = 0; i < account->claim_count; i++) {
        const struct claim *claim = &account->claims[i];

        if (claim->total != claim->paid)
            pay(ledger, account, claim, (uint64_t)(claim->total - claim->paid), metrics);
    }
}

struct gains ledger_balance(struct ledger *ledger, const GPtrArray *sets)
{
    clear_gains(ledger);
    for (guint i = 0; i < sets->len; i++) {
        const struct book *book = book_of(ledger, sets->pdata[i]);

        for (guint j = 0; j < book->account_count; j++)
            pay_rest(ledger, &book->accounts[j]);
    }
    return get_gains(ledger);
}

static bool pay_whole_set(struct ledger *ledger, const struct set *set, GError **error)
{
    if (!sums_add(ledger->sums, set->counters, error))
        return false;
    for (struct summed summed; sums_take(ledger->sums, &summed);) {
        struct account account;

        open_account(ledger, set, &summed, &account);
        pay_rest(ledger, &account);
        close_account(&account);
    }
    return true;
}

bool ledger_total(struct ledger *ledger, const GPtrArray *sets, struct gains *total, GError **error)
{
    clear_gains(ledger);
    for (guint i = 0; i < sets->len; i++) {
        if (book_of(ledger, sets->pdata[i])->is_selected && !pay_whole_set(ledger, sets->pdata[i], error))
            return false;
    }
    *total = get_gains(ledger);
    return true;
}
