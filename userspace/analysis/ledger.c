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
    uint32_t value; /* of the flow */
    uint32_t block; /* in the function */
    uint16_t term_count;
    bool is_length;
};

struct book {
    guint first_account;
    guint account_count;
    guint gain; /* its place among the set gains, if that one is its own */
};

struct ledger {
    struct grouping grouping;
    struct planner *planner;
    GArray *accounts;   /* by set, module and slot */
    struct book *books; /* by set */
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
        account->claims[account->claim_count++] = (struct claim){
            .total = (int64_t)totals[piece.count],
            .terms = terms,
            .value = piece.count,
            .block = block,
            .term_count = piece.term_count,
            .is_length = piece.count != flow_value_of_block(plan->flow, block),
        };
    }
    account->claims = g_renew(struct claim, account->claims, account->claim_count);
}

static bool open_account(struct ledger *ledger, const struct set *set, const struct summed *summed,
                         GError **error)
{
    const struct plan *plan = planner_get(ledger->planner, summed->module, summed->function, error);

    if (!plan)
        return false;
    make_room(ledger->values, flow_value_count(plan->flow));
    make_room(ledger->corrections, plan->function->block_count);

    uint64_t *totals = (void *)ledger->values->data;
    struct account account = {
        .set = set,
        .plan = plan,
        .module = summed->module->index,
        .first_slot = plan->function->first_slot,
        .slot_count = plan->function->slot_count,
        .slots = g_new0(uint64_t, plan->function->slot_count),
    };
    memcpy(totals, summed->counts, account.slot_count * sizeof *totals);
    flow_solve(plan->flow, totals);
    add_claims(&account, totals);
    g_array_append_val(ledger->accounts, account);
    return true;
}

static struct account *account_at(const struct ledger *ledger, const struct book *book, guint index)
{
    return &g_array_index(ledger->accounts, struct account, book->first_account + index);
}

static int compare_accounts(const void *left, const void *right)
{
    const struct account *a = left, *b = right;

    return a->module != b->module ? COMPARE(a->module, b->module) : COMPARE(a->first_slot, b->first_slot);
}

static bool open_book(struct ledger *ledger, struct sums *sums, const struct set *set, GError **error)
{
    struct book *book = &ledger->books[set->index];

    book->first_account = ledger->accounts->len;
    if (!sums_add(sums, set->counters, error))
        return false;
    for (struct summed summed; sums_take(sums, &summed); book->account_count++) {
        if (!open_account(ledger, set, &summed, error))
            return false;
    }
    if (book->account_count)
        qsort(account_at(ledger, book, 0), book->account_count, sizeof(struct account), compare_accounts);
    return true;
}

static void clear_account(void *data)
{
    struct account *account = data;

    g_free(account->slots);
    g_free(account->claims);
}

struct ledger *ledger_new(const struct recording *recording, const bool *selected, GError **error)
{
    g_autoptr(Ledger) ledger = g_new0(struct ledger, 1);

    grouping_parse("block", &ledger->grouping, NULL);
    ledger->planner = planner_new(recording, &ledger->grouping);
    ledger->accounts = g_array_new(FALSE, FALSE, sizeof(struct account));
    g_array_set_clear_func(ledger->accounts, clear_account);
    ledger->books = g_new0(struct book, recording->sets->len);
    ledger->due = g_ptr_array_new();
    ledger->block_gains = g_array_new(FALSE, FALSE, sizeof(struct block_gain));
    ledger->set_gains = g_array_new(FALSE, TRUE, sizeof(struct set_gain));
    ledger->values = g_array_new(FALSE, FALSE, sizeof(uint64_t));
    ledger->corrections = g_array_new(FALSE, FALSE, sizeof(int8_t));

    struct sums *sums = sums_new(recording, ledger->planner);
    bool opened = true;
    for (guint i = 0; opened && i < recording->sets->len; i++)
        opened = !selected[i] || open_book(ledger, sums, recording->sets->pdata[i], error);
    sums_free(sums);
    return opened ? g_steal_pointer(&ledger) : NULL;
}

void ledger_free(struct ledger *ledger)
{
    if (!ledger)
        return;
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
    return bsearch(&wanted, account_at(ledger, book, 0), book->account_count, sizeof wanted,
                   compare_slot_to_account);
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
        struct account *account = account_at(ledger, book, i);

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
    uint64_t executions = 0;

    for (uint32_t i = 0; i < claim->term_count; i++) {
        struct term term = claim->terms[i];

        if (term.tally < METRIC_COUNT)
            metrics[term.tally] += count * term.amount;
        else if (term.tally == TALLY_EXECUTIONS)
            executions = count;
    }
    /* Terms are in the order of their tallies. */
    if (count == 0 || claim->terms[0].tally != METRIC_INSTRUCTIONS)
        return;
    g_array_index(ledger->block_gains, struct block_gain, ledger->block_gain_count++) = (struct block_gain){
        .set = account->set,
        .module = plan->module,
        .block = &plan->module->notes->blocks[plan->function->first_block + claim->block],
        .executions = executions,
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

        pay(ledger, account, claim, (uint64_t)(claim->total - claim->paid), metrics);
    }
}

struct gains ledger_balance(struct ledger *ledger, const GPtrArray *sets)
{
    clear_gains(ledger);
    for (guint i = 0; i < sets->len; i++) {
        const struct book *book = &ledger->books[((const struct set *)sets->pdata[i])->index];

        for (guint j = 0; j < book->account_count; j++)
            pay_rest(ledger, account_at(ledger, book, j));
    }
    return get_gains(ledger);
}
