/*
 * Threads that outlive the execution of the region that started them. Each command takes the units that its
 * threads spend, and then "stack" or "heap" for where their pthread_t is, or "plain" to have code that was
 * built without dbmbpf start them.
 */
#include "../puppet.h"
#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>

/* From plain_starter.c. */
int start_plain_thread(pthread_t *thread, void *(*function)(void *), void *argument);

struct worker {
    pthread_t thread;
    sem_t asked, answered;
    long units;
};

static void *serve(void *data)
{
    struct worker *worker = data;

    while (sem_wait(&worker->asked) == 0 && worker->units) {
        spend(worker->units);
        sem_post(&worker->answered);
    }
    return NULL;
}

static struct worker *start(void *(*function)(void *), const char *how)
{
    struct worker *worker = calloc(1, sizeof *worker);
    pthread_t on_stack;

    sem_init(&worker->asked, 0, 0);
    sem_init(&worker->answered, 0, 0);
    if (strstr(how, "plain")) {
        REQUIRE(start_plain_thread(&worker->thread, function, worker) == 0);
    } else if (strstr(how, "heap")) {
        REQUIRE(pthread_create(&worker->thread, NULL, function, worker) == 0);
    } else {
        REQUIRE(pthread_create(&on_stack, NULL, function, worker) == 0);
        worker->thread = on_stack;
    }
    return worker;
}

/* Has the worker spend the units, and waits for that. With 0 units the worker ends. */
static void ask(struct worker *worker, long units)
{
    worker->units = units;
    sem_post(&worker->asked);
    if (units) {
        sem_wait(&worker->answered);
        return;
    }
    pthread_join(worker->thread, NULL);
    free(worker);
}

/* Spends `units` in "request", ten times that in a later one, and a hundred times that in "server" alone. */
static void outlive(long units, const char *how)
{
    DBMBPF_SCOPE("server");
    struct worker *worker = NULL;

    for (int request = 0; request < 2; request++) {
        DBMBPF_SCOPE("request");
        worker = worker ? worker : start(serve, how);
        ask(worker, request ? 10 * units : units);
    }
    ask(worker, 100 * units);
    ask(worker, 0);
}

/*
 * Each request starts a thread, which may not have run when that request ends. All the threads work during
 * the last request, but only the work of the last thread belongs to it.
 */
static void start_one_in_each(long units, const char *how)
{
    struct worker *workers[20];

    for (int request = 0; request < 20; request++) {
        DBMBPF_SCOPE("request");
        workers[request] = start(serve, how);
        for (int i = 0; request == 19 && i < 20; i++)
            ask(workers[i], i == 19 ? units : 1000 * units);
    }
    for (int i = 0; i < 20; i++)
        ask(workers[i], 0);
}

static atomic_long rounds, last_round;

static void *spin(__attribute__((unused)) void *nothing)
{
    while (!last_round || rounds < last_round) {
        spend(1);
        rounds++;
    }
    return NULL;
}

/* Returns the most rounds that can have been in "request". The rest of `units` are in "server". */
static long outlive_in_a_loop(long units, const char *how)
{
    DBMBPF_SCOPE("server");

    rounds = last_round = 0;
    DBMBPF_BEGIN("request");
    struct worker *worker = start(spin, how);

    while (rounds < 10)
        continue;
    DBMBPF_END("request");
    long at_end = rounds + 1;

    last_round = at_end + units;
    ask(worker, 0);
    return at_end;
}

static void *serve_in_region(void *worker)
{
    DBMBPF_SCOPE("worker");
    return serve(worker);
}

static void outlive_in_a_region(long units)
{
    DBMBPF_BEGIN("request");
    struct worker *worker = start(serve_in_region, "stack");

    ask(worker, units);
    DBMBPF_END("request");
    ask(worker, 10 * units);
    ask(worker, 0);
}

static struct worker *kept;

long perform_more(const char *command, const char *text, long number)
{
    if (is(command, "outlive"))
        outlive(number, text);
    else if (is(command, "one-in-each"))
        start_one_in_each(number, text);
    else if (is(command, "outlive-in-a-loop"))
        return outlive_in_a_loop(number, text);
    else if (is(command, "outlive-in-a-region"))
        outlive_in_a_region(number);
    else if (is(command, "rounds"))
        return rounds;
    else if (is(command, "keep"))
        kept = start(serve, text);
    else
        ask(kept, number);
    return 0;
}
