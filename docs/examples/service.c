/*
 * A small metrics service, to try dbmbpf on. Two workers take batches of samples as text, parse them and
 * store them by series; now and then they answer a query or take a snapshot.
 *
 *     dbmbpf-cc -O2 -g service.c -o service && ./service &
 *     sudo dbmbpf record -p $! -d 5
 *     dbmbpf report
 *
 * It runs until it is killed, or for as many seconds as its argument says.
 */
#include <dbmbpf.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    WORKERS = 2,
    SERIES = 512,
    HISTORY = 256,
    BATCH = 64,
    MAX_LINE = 32,
    QUERY_EVERY = 20,
    SNAPSHOT_EVERY = 500,
    PAUSE_MICROSECONDS = 100,
};

struct sample {
    uint32_t series;
    double value;
};

struct store {
    uint32_t written[SERIES];
    double history[SERIES][HISTORY];
};

struct worker {
    pthread_t thread;
    uint64_t random;
    unsigned long requests;
    double last_answer;
    struct store store, snapshot;
};

static atomic_bool stopping;

static unsigned next_random(struct worker *worker)
{
    worker->random = worker->random * 6364136223846793005U + 1;
    return worker->random >> 33;
}

/* Stands in for the network. */
static void receive(struct worker *worker, char *text)
{
    for (int i = 0; i < BATCH; i++) {
        unsigned host = next_random(worker) % 1000;
        text += snprintf(text, MAX_LINE, "cpu.host%u %u\n", host, next_random(worker) % 100);
    }
}

static void parse(const char *text, struct sample *samples)
{
    DBMBPF_SCOPE("parse");
    for (int i = 0; i < BATCH; i++) {
        uint32_t hash = 0, value = 0;

        for (; *text != ' '; text++)
            hash = hash * 31 + *text;
        for (text++; *text != '\n'; text++)
            value = value * 10 + (*text - '0');
        text++;
        samples[i] = (struct sample){hash % SERIES, value};
    }
}

static void insert(struct store *store, const struct sample *samples)
{
    DBMBPF_SCOPE("insert");
    for (int i = 0; i < BATCH; i++) {
        uint32_t series = samples[i].series;
        store->history[series][store->written[series]++ % HISTORY] = samples[i].value;
    }
}

static double busiest_mean(const struct store *store)
{
    DBMBPF_SCOPE("query");
    double highest = 0;

    for (int series = 0; series < SERIES; series++) {
        double sum = 0;

        for (int i = 0; i < HISTORY; i++)
            sum += store->history[series][i];
        if (sum > highest)
            highest = sum;
    }
    return highest / HISTORY;
}

static void *serve(void *argument)
{
    struct worker *worker = argument;
    char text[BATCH * MAX_LINE];
    struct sample samples[BATCH];

    while (!stopping) {
        receive(worker, text);

        DBMBPF_BEGIN("ingest");
        parse(text, samples);
        insert(&worker->store, samples);
        DBMBPF_END("ingest");

        if (++worker->requests % QUERY_EVERY == 0)
            worker->last_answer = busiest_mean(&worker->store);
        if (worker->requests % SNAPSHOT_EVERY == 0) {
            DBMBPF_BEGIN("snapshot");
            memcpy(&worker->snapshot, &worker->store, sizeof worker->snapshot);
            DBMBPF_END("snapshot");
        }
        usleep(PAUSE_MICROSECONDS);
    }
    return NULL;
}

int main(int argc, char **argv)
{
    static struct worker workers[WORKERS];
    unsigned long requests = 0;

    for (int i = 0; i < WORKERS; i++) {
        workers[i].random = i;
        int error = pthread_create(&workers[i].thread, NULL, serve, &workers[i]);
        if (error) {
            fprintf(stderr, "service: cannot start a worker: %s\n", strerror(error));
            return EXIT_FAILURE;
        }
    }
    printf("serving with %d workers\n", WORKERS);
    fflush(stdout);

    if (argc > 1)
        sleep(strtoul(argv[1], NULL, 10));
    else
        pause();
    stopping = 1;
    for (int i = 0; i < WORKERS; i++) {
        pthread_join(workers[i].thread, NULL);
        requests += workers[i].requests;
    }
    printf("served %lu requests\n", requests);
    return EXIT_SUCCESS;
}
