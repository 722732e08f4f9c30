/*
 * run() takes the records that go from block to block or from function to function, which are nearly all.
 * The rest of this file is for syncs, signal handlers and faults.
 */
#include "analysis/trace/decoder.h"

#include "analysis/trace/decoder_stream.h"
#include "analysis/trace/module_map.h"

#include <string.h>

/* Small enough to stay in the processor's cache. */
#define BATCH_STEPS 512
#define BATCH_WORDS 1024
#define CAPTURES_SIZE ((VARIABLE_SHIFTED_CAPTURE - VARIABLE_CAPTURE) * sizeof(uint64_t))
#define CACHE_BITS 13
/* More elements than this are damage, or a call that will fail. */
#define MAX_RANGE (1ULL << 40)

struct decoder {
    reference_consumer *consume;
    void *data;
    struct module_map *module_map;
    GHashTable *streams;
    struct trace_totals totals; /* less what the cues' executions stand for */
    struct record_plan nowhere;
    /* The batch, which is empty whenever another stream takes over: */
    struct trace_step steps[BATCH_STEPS + 1];
    uint32_t step_count;
    uint64_t *words;
    uint32_t word_count;
    uint32_t word_room;
    struct cached {
        uint64_t place;
        uint64_t era;
        struct spot spot;
    } cache[1 << CACHE_BITS]; /* only of absolute records */
};

static void free_stream(void *data)
{
    struct stream *stream = data;

    g_free(stream->interrupted);
    g_free(stream);
}

struct decoder *decoder_new(reference_consumer *consume, void *data)
{
    struct decoder *decoder = g_new0(struct decoder, 1);

    decoder->consume = consume;
    decoder->data = data;
    decoder->module_map = module_map_new();
    decoder->streams = g_hash_table_new_full(NULL, NULL, NULL, free_stream);
    decoder->nowhere = (struct record_plan){.next_tags = {NO_TAG, NO_TAG}};
    return decoder;
}

void decoder_free(struct decoder *decoder)
{
    if (!decoder)
        return;
    module_map_free(decoder->module_map);
    g_hash_table_unref(decoder->streams);
    g_free(decoder->words);
    g_free(decoder);
}

static bool flush(struct decoder *decoder, struct stream *stream, GError **error)
{
    struct reference_batch batch = stream->batch;

    if (!decoder->step_count)
        return true;
    batch.step_count = decoder->step_count;
    batch.word_count = decoder->word_count;
    batch.steps = decoder->steps;
    batch.words = decoder->words;
    batch.subblock_count = decoder->module_map->record_plans->len;
    decoder->step_count = decoder->word_count = 0;
    stream->batch.gap = TRACE_UNBROKEN;
    return decoder->consume(decoder->data, &batch, error);
}

static void finish_ranges(struct trace_totals *totals, const struct record_plan *record_plan,
                          const uint64_t *variables, uint64_t *words)
{
    for (const struct range_rule *rule = record_plan->rules;
         rule < record_plan->rules + record_plan->rule_count; rule++) {
        uint64_t count = variables[rule->unless] ? 0 : words[rule->word];

        totals->unknown += count > MAX_RANGE;
        words[rule->word] = count = count > MAX_RANGE ? 0 : count;
        totals->amounts[METRIC_INSTRUCTIONS] += rule->is_executions ? count : 0;
        trace_totals_add(totals, rule->reference, count);
    }
}

static inline uint64_t *perform(struct decoder *decoder, struct record_plan *record_plan, uint64_t *variables,
                                struct trace_step *step, uint64_t *words)
{
    uint64_t *end = operations_run(record_plan->operations,
                                   record_plan->operations + record_plan->operation_count, variables, words);

    *step = (struct trace_step){&record_plan->subblock, variables[VARIABLE_BIAS]};
    record_plan->executions++;
    if (G_UNLIKELY(record_plan->rule_count))
        finish_ranges(&decoder->totals, record_plan, variables, words);
    return end;
}

static inline uint64_t place_at(const uint8_t *record)
{
    uint64_t place;

    memcpy(&place, record + 1, sizeof(place));
    return place;
}

static inline struct cached *cached_for(struct decoder *decoder, uint64_t place)
{
    return &decoder->cache[place * 0x9e3779b97f4a7c15 >> (64 - CACHE_BITS)];
}

/*
 * Starts with the captures of `record_plan`, and goes on until the batch is full or a record is not as usual.
 * The zeros after a chunk are not.
 */
static void run(struct decoder *decoder, struct stream *stream, struct record_plan *record_plan)
{
    const uint8_t *next = stream->next;
    uint64_t *variables = stream->variables;
    struct trace_step *step = &decoder->steps[decoder->step_count];
    uint64_t *words = &decoder->words[decoder->word_count];
    const uint64_t *words_end = &decoder->words[BATCH_WORDS];

    for (;;) {
        memcpy(&variables[VARIABLE_CAPTURE], next, CAPTURES_SIZE);
        memcpy(&variables[VARIABLE_SHIFTED_CAPTURE], next + sizeof(uint32_t), CAPTURES_SIZE);
        next += record_plan->size;
        words = perform(decoder, record_plan, variables, step++, words);
        if (step >= &decoder->steps[BATCH_STEPS] || words >= words_end)
            break;

        struct record_plan *following = follower(record_plan, *next);
        if (!following) {
            const struct cached *cached = cached_for(decoder, place_at(next));

            if (*next != TRACE_TAG_ABSOLUTE || !record_plan->only_leaves || cached->place != place_at(next) ||
                cached->era != stream->era)
                break;
            following = cached->spot.record_plan;
            variables[VARIABLE_BIAS] = cached->spot.bias;
            next += sizeof(uint64_t);
        }
        next++;
        record_plan = following;
    }
    stream->next = next;
    stream->last = record_plan;
    stream->expected = NULL;
    decoder->step_count = (uint32_t)(step - decoder->steps);
    decoder->word_count = (uint32_t)(words - decoder->words);
}

static struct spot find(struct decoder *decoder, const struct stream *stream, uint64_t place)
{
    struct cached *cached = cached_for(decoder, place);

    if (cached->place == place && cached->era == stream->era && cached->spot.record_plan)
        return cached->spot;

    struct spot spot = module_map_find(decoder->module_map, stream->batch.process, stream->batch.time, place);
    /* A full batch may still get a conditional call, and then a record. */
    uint32_t room = BATCH_WORDS + 2 * decoder->module_map->most_words;
    if (room > decoder->word_room) {
        decoder->words = g_renew(uint64_t, decoder->words, room);
        decoder->word_room = room;
    }
    if (spot.record_plan && spot.record_plan->tag == TRACE_TAG_ABSOLUTE)
        *cached = (struct cached){place, stream->era, spot};
    return spot;
}

/* The last record was not followed by one of its function's. */
static void leave(struct decoder *decoder, struct stream *stream)
{
    if (!stream->last->call)
        return;

    uint64_t *end = perform(decoder, stream->last->call, stream->variables,
                            &decoder->steps[decoder->step_count++], &decoder->words[decoder->word_count]);
    decoder->word_count = (uint32_t)(end - decoder->words);
}

/* Notes the way to a cue that is known by its place. True if the registers are those for it. */
static bool arrive(struct decoder *decoder, struct stream *stream, const struct record_plan *record_plan)
{
    if (is_next(stream, record_plan))
        return true;
    leave(decoder, stream);
    if (record_plan->tag != TRACE_TAG_ABSOLUTE)
        return resume(stream, record_plan->tag) == record_plan;
    interrupt(stream);
    return false;
}

static bool give_up_chunk(struct decoder *decoder, struct stream *stream, GError **error)
{
    bool flushed = flush(decoder, stream, error);

    decoder->totals.undecodable++;
    stream->batch.gap = TRACE_AFTER_LOSS;
    stream->next = stream->end;
    stream->last = &decoder->nowhere;
    stream->expected = NULL;
    stream->depth = 0;
    return flushed;
}

static bool take_sync(struct decoder *decoder, struct stream *stream, GError **error)
{
    const struct trace_sync *sync = (const struct trace_sync *)stream->next;
    uint64_t time = stream->batch.time;

    stream->era = module_map_era(decoder->module_map, stream->batch.process, sync->time);
    stream->batch.time = sync->time;
    struct spot spot = find(decoder, stream, sync->place);
    stream->batch.time = time;
    if (!spot.record_plan || sync->trace_break > TRACE_AFTER_LOSS)
        return give_up_chunk(decoder, stream, error);

    if (sync->trace_break == TRACE_AFTER_REGION)
        leave(decoder, stream);
    else if (!sync->trace_break && arrive(decoder, stream, spot.record_plan) &&
             !agrees(stream, spot.record_plan, sync))
        decoder->totals.disagreements++;
    if (!flush(decoder, stream, error))
        return false;
    decoder->totals.breaks[sync->trace_break]++;
    stream->batch.gap = MAX(stream->batch.gap, (enum trace_break)sync->trace_break);
    stream->batch.slot = sync->set;
    stream->batch.time = sync->time;
    stream->last = &decoder->nowhere;
    stream->expected = spot.record_plan;
    for (int i = 0; i < TRACE_REGISTERS; i++)
        stream->variables[i] = sync->registers[i];
    stream->variables[VARIABLE_BIAS] = spot.bias;
    stream->variables[VARIABLE_THREAD_POINTER] = sync->thread_pointer;
    stream->next += sizeof(*sync);
    return true;
}

/* Takes the tag and the place. NULL if they make no sense. */
static struct record_plan *start_record(struct decoder *decoder, struct stream *stream)
{
    const uint8_t *record = stream->next++;

    if (*record != TRACE_TAG_ABSOLUTE) {
        struct record_plan *record_plan = record_plan_for_tag(stream->last, stream->expected, *record);

        if (record_plan)
            return record_plan;
        leave(decoder, stream);
        return resume(stream, *record);
    }
    struct spot spot = find(decoder, stream, place_at(record));
    if (!spot.record_plan || spot.record_plan->tag != TRACE_TAG_ABSOLUTE)
        return NULL;
    arrive(decoder, stream, spot.record_plan);
    stream->variables[VARIABLE_BIAS] = spot.bias;
    stream->next += sizeof(uint64_t);
    return spot.record_plan;
}

static bool take_records(struct decoder *decoder, struct stream *stream, GError **error)
{
    struct record_plan *record_plan = start_record(decoder, stream);

    if (!record_plan)
        return give_up_chunk(decoder, stream, error);
    run(decoder, stream, record_plan);
    return (decoder->step_count < BATCH_STEPS && decoder->word_count < BATCH_WORDS) ||
           flush(decoder, stream, error);
}

bool decoder_advance(struct decoder *decoder, struct stream *stream, uint64_t until, GError **error)
{
    while (stream_has_more(stream)) {
        if (!*stream->next) {
            stream->next++;
        } else if (*stream->next != TRACE_TAG_SYNC) {
            if (!take_records(decoder, stream, error))
                return false;
        } else if (stream_next_time(stream) > until) {
            break;
        } else if (!take_sync(decoder, stream, error)) {
            return false;
        }
    }
    return flush(decoder, stream, error);
}

struct stream *decoder_start_chunk(struct decoder *decoder, const struct trace_chunk *chunk)
{
    struct stream *stream = g_hash_table_lookup(decoder->streams, GUINT_TO_POINTER(chunk->stream));

    if (!stream) {
        stream = g_new0(struct stream, 1);
        stream->batch = (struct reference_batch){.stream = chunk->stream, .process = chunk->process};
        stream->last = &decoder->nowhere;
        g_hash_table_insert(decoder->streams, GUINT_TO_POINTER(chunk->stream), stream);
    }
    stream->next = chunk->bytes;
    stream->end = chunk->bytes + chunk->size;
    if (chunk->size && *chunk->bytes != TRACE_TAG_SYNC)
        give_up_chunk(decoder, stream, NULL);
    return stream;
}

static bool take_load(void *data, const struct trace_load *load, GError **error G_GNUC_UNUSED)
{
    module_map_add_load(((struct decoder *)data)->module_map, load);
    return true;
}

static bool take_chunk(void *data, const struct trace_chunk *chunk, GError **error)
{
    return decoder_advance(data, decoder_start_chunk(data, chunk), UINT64_MAX, error);
}

struct trace_sink decoder_sink(struct decoder *decoder)
{
    return (struct trace_sink){take_load, take_chunk, decoder};
}

bool decoder_finish(struct decoder *decoder, GError **error)
{
    GHashTableIter streams;
    void *value;

    for (g_hash_table_iter_init(&streams, decoder->streams);
         g_hash_table_iter_next(&streams, NULL, &value);) {
        struct stream *stream = value;

        leave(decoder, stream);
        stream->last = &decoder->nowhere;
        if (!flush(decoder, stream, error))
            return false;
    }
    return true;
}

struct trace_totals decoder_totals(const struct decoder *decoder)
{
    struct trace_totals totals = decoder->totals;

    for (uint32_t i = 0; i < decoder->module_map->record_plans->len; i++) {
        const struct record_plan *record_plan = decoder->module_map->record_plans->pdata[i];

        trace_totals_add_subblock(&totals, &record_plan->subblock, record_plan->executions);
    }
    return totals;
}
