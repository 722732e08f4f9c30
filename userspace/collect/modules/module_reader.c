#include "collect/modules/module_reader.h"

#include "collect/system/descriptor.h"
#include "collect/system/locked.h"
#include "collect/system/moment.h"
#include "collect/workers/worker.h"

#include <sys/eventfd.h>

#define WORKERS_PER_PROCESS 2
#define MAX_WORKERS 6
#define MAX_URGENT_WORKERS 4 /* further ones, only for MODULE_SITES */
/* Limits on the modules of one account. The bytes are those of their notes and code. */
#define MAX_FILES 2048
#define MAX_BYTES (UINT64_C(2) << 30)
/* Files are opened on the main thread, while other processes wait. This limits an account's total. */
#define MAX_OPENING_TIME (5 * NS_PER_SECOND)
/*
 * Reading notes takes time in proportion to their size, but reading DWARF may take far longer. An account
 * gets a base time and some for each byte. Once that is used up, its further modules are read without source
 * lines.
 */
#define BASE_TIME (10 * NS_PER_SECOND)
#define TIME_PER_BYTE_NS 5000
/*
 * Only the time beyond this is charged for each opening or reading, so that many small modules are no burden.
 */
#define FREE_TIME (50 * NS_PER_MS)

struct module_account {
    GThreadPool *queue;
    GThreadPool *urgent; /* for sites, which must not wait behind DWARF */
    unsigned files;
    uint64_t bytes;
    uint64_t opening_ns;
    int64_t time_left_ns;
};

/* The reading of one part of one module. */
struct module_task {
    struct module_reading *reading;
    enum module_part part;
    uint64_t started_ns; /* 0 until it is asked for */
    bool is_over;
    void *result;
    GError *failure;
};

struct module_reading {
    struct module_reader *reader;
    struct module_account *account;
    const struct image *image;
    struct debug_files debug;
    struct module_task tasks[MODULE_PARTS];
};

struct module_reader {
    GHashTable *accounts; /* by the identity of a process, or of a file whose process is not known */
    GPtrArray *readings;
    int stop;

    GMutex lock; /* guards `workers`, the tasks and the accounts' time */
    GCond changed;
    unsigned workers;
};

static void account_free(void *account)
{
    g_thread_pool_free(((struct module_account *)account)->queue, TRUE, TRUE);
    g_thread_pool_free(((struct module_account *)account)->urgent, TRUE, TRUE);
    g_free(account);
}

static void reading_free(void *data)
{
    struct module_reading *reading = data;

    g_clear_pointer(&reading->tasks[MODULE_FACTS].result, module_facts_free);
    g_clear_pointer(&reading->tasks[MODULE_CONTENTS].result, module_contents_free);
    g_clear_pointer(&reading->tasks[MODULE_SITES].result, twin_map_free);
    g_clear_pointer(&reading->tasks[MODULE_TWINS].result, twin_map_free);
    for (int i = 0; i < MODULE_PARTS; i++)
        g_clear_error(&reading->tasks[i].failure);
    g_free(reading);
}

struct module_reader *module_reader_new(void)
{
    struct module_reader *reader = g_new0(struct module_reader, 1);

    reader->accounts = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, account_free);
    reader->readings = g_ptr_array_new_with_free_func(reading_free);
    reader->stop = eventfd(0, EFD_CLOEXEC);
    g_mutex_init(&reader->lock);
    g_cond_init(&reader->changed);
    return reader;
}

void module_reader_free(struct module_reader *reader)
{
    eventfd_write(reader->stop, 1);
    g_hash_table_unref(reader->accounts);
    g_ptr_array_unref(reader->readings);
    descriptor_close(&reader->stop);
    g_cond_clear(&reader->changed);
    g_mutex_clear(&reader->lock);
    g_free(reader);
}

/* DWARF that cannot be read must not cost the module its counts. */
static struct module_contents *read_contents(const struct module_reading *reading, bool has_time,
                                             GError **error)
{
    const struct image *image = reading->image;
    int stop = reading->reader->stop;
    g_autoptr(GError) why_not = NULL;
    struct module_contents *contents =
        has_time ? module_job_read_contents(image, &reading->debug, stop, &why_not) : NULL;

    if (!contents && (contents = module_job_read_contents(image, NULL, stop, error)))
        contents->why_no_lines =
            why_not
                ? g_strdup(why_not->message)
                : g_strdup_printf("%s: the other modules of its process took too long", image_label(image));
    return contents;
}

/* Waits until another worker may run, and counts it. Returns whether the account has time left. */
static bool await_free_worker(struct module_reader *reader, const struct module_task *task)
{
    LOCKED(&reader->lock);
    while (reader->workers >= MAX_WORKERS + (task->part == MODULE_SITES ? MAX_URGENT_WORKERS : 0))
        g_cond_wait(&reader->changed, &reader->lock);
    reader->workers++;
    return task->reading->account->time_left_ns > 0;
}

static void run_task(void *data, void *unused G_GNUC_UNUSED)
{
    struct module_task *task = data;
    const struct module_reading *reading = task->reading;
    struct module_reader *reader = reading->reader;
    bool has_time = await_free_worker(reader, task);
    uint64_t free_until = worker_time_used() + FREE_TIME;
    GError *failure = NULL;
    void *result;

    if (task->part == MODULE_FACTS)
        result = module_job_read_facts(reading->image, reader->stop, &failure);
    else if (task->part == MODULE_CONTENTS)
        result = read_contents(reading, has_time, &failure);
    else
        result = module_job_read_twins(reading->image, task->part == MODULE_TWINS, reader->stop, &failure);

    uint64_t used = worker_time_used();
    LOCKED(&reader->lock);
    task->result = result;
    task->failure = failure;
    task->is_over = true;
    reading->account->time_left_ns -= (int64_t)(used - MIN(used, free_until));
    reader->workers--;
    g_cond_broadcast(&reader->changed);
}

struct module_account *module_reader_admit(struct module_reader *reader, const char *account_key,
                                           const char *label, GError **error)
{
    struct module_account *account = g_hash_table_lookup(reader->accounts, account_key);

    if (!account) {
        account = g_new(struct module_account, 1);
        *account = (struct module_account){
            .urgent = g_thread_pool_new(run_task, NULL, 1, FALSE, NULL),
            .queue = g_thread_pool_new(run_task, NULL, WORKERS_PER_PROCESS, FALSE, NULL),
            .time_left_ns = BASE_TIME};
        g_hash_table_insert(reader->accounts, g_strdup(account_key), account);
    }
    if (++account->files <= MAX_FILES && account->opening_ns <= MAX_OPENING_TIME)
        return account;
    fail(error, DBMBPF_ERROR_LIMIT,
         "%s: its process has too many annotated files, or they take too long to open", label);
    return NULL;
}

void module_account_charge_opening(struct module_account *account, uint64_t time_ns)
{
    account->opening_ns += time_ns - MIN(time_ns, FREE_TIME);
}

struct module_reading *module_reader_add(struct module_reader *reader, struct module_account *account,
                                         const struct image *image, struct debug_files debug, GError **error)
{
    uint64_t size = image_claimed_size(image);

    if (size > MAX_BYTES - account->bytes) {
        fail(error, DBMBPF_ERROR_LIMIT, "%s: with it, its process has more than %u GiB of notes and code",
             image_label(image), (unsigned)(MAX_BYTES >> 30));
        return NULL;
    }
    struct module_reading *reading = g_new(struct module_reading, 1);
    *reading = (struct module_reading){.reader = reader, .account = account, .image = image, .debug = debug};
    for (int i = 0; i < MODULE_PARTS; i++)
        reading->tasks[i] = (struct module_task){.reading = reading, .part = i};
    g_ptr_array_add(reader->readings, reading);
    account->bytes += size;
    LOCKED(&reader->lock);
    account->time_left_ns += (int64_t)(size * TIME_PER_BYTE_NS);
    return reading;
}

bool module_reading_await(struct module_reading *reading, enum module_part part, uint64_t patience_ns)
{
    struct module_reader *reader = reading->reader;
    struct module_task *task = &reading->tasks[part];

    LOCKED(&reader->lock);
    if (!task->started_ns) {
        task->started_ns = now_ns();
        g_thread_pool_push(part == MODULE_SITES ? reading->account->urgent : reading->account->queue, task,
                           NULL);
    }
    int64_t until_us = (int64_t)(task->started_ns / NS_PER_US + patience_ns / NS_PER_US);
    while (!task->is_over && g_cond_wait_until(&reader->changed, &reader->lock, until_us))
        continue;
    return task->is_over;
}

static void *result_of(const struct module_task *task, GError **error)
{
    if (task->failure)
        g_propagate_error(error, g_error_copy(task->failure));
    return task->result;
}

const struct module_facts *module_reading_facts(struct module_reading *reading, GError **error)
{
    LOCKED(&reading->reader->lock);
    return result_of(&reading->tasks[MODULE_FACTS], error);
}

const struct twin_map *module_reading_twins(struct module_reading *reading, enum module_part part,
                                            GError **error)
{
    LOCKED(&reading->reader->lock);
    return result_of(&reading->tasks[part], error);
}

struct module_contents *module_reading_take_contents(struct module_reading *reading, GError **error)
{
    struct module_task *task = &reading->tasks[MODULE_CONTENTS];

    LOCKED(&reading->reader->lock);
    struct module_contents *contents = result_of(task, error);
    if (contents)
        *task = (struct module_task){.reading = reading, .part = MODULE_CONTENTS};
    return contents;
}
