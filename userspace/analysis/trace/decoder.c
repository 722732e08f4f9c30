/*
 * run() is the inner loop. It takes the records that go from block to block or from function to function,
 * which are nearly all. The rest of this file handles syncs, signal handlers, gaps and damage.
 */
#include "analysis/trace/decoder.h"

#include "analysis/trace/decoder_stream.h"
#include "analysis/trace/module_map.h"

#include <string.h>

/* A batch is small enough to stay in the processor's cache until it is consumed. */
#define BATCH_STEPS 512
#define BATCH_WORDS 1024
#define CAPTURES_SIZE ((VARIABLE_SHIFTED_CAPTURE - VARIABLE_CAPTURE) * sizeof(uint64_t))
#define CACHE_BITS 13
/* A range with more elements than this comes from damage, or from a call that will crash. */
#define MAX_RANGE (1ULL << 40)

struct decoder {
    reference_consumer *consume;
    void *data;
    struct module_map *module_map;
    GHashTable *streams;        /* by number */
    struct trace_totals totals; /* without what follows from each plan's `executions` */
    struct record_plan nowhere; /* has no successors: a stream's `last` when that is not known */
    /* The batch that is being filled. All streams share it, so it is flushed before another one runs. */
    struct trace_step steps[BATCH_STEPS + 1];
    uint32_t step_count;
    uint64_t *words;
    uint32_t word_count;
    uint32_t word_room;
    /* Saves run() a search of the module map at each call and return. It holds only absolute records. */
    struct cached_place {
        uint64_t place;
        uint64_t generation;
        struct resolved_place resolved;
    } cache[1 << CACHE_BITS];
};

static void free_stream(void *data)
{
    struct decoder_stream *stream = data;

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

/* Hands the batch to the consumer, if it has any steps. */
static bool flush(struct decoder *decoder, struct decoder_stream *stream, GError **error)
{
    struct reference_batch batch = stream->batch;

    if (!decoder->step_count)
        return true;
    batch.step_count = decoder->step_count;
    batch.word_count = decoder->word_count;
    batch.steps = decoder->steps;
    batch.words = decoder->words;
    batch.subblock_count = decoder->module_map->plans->len;
    decoder->step_count = decoder->word_count = 0;
    stream->batch.gap = TRACE_UNBROKEN;
    return decoder->consume(decoder->data, &batch, error);
}

/* Corrects the element counts among a record's `words`, and adds its ranges to the totals. */
static void finish_ranges(struct trace_totals *totals, const struct record_plan *plan,
                          const uint64_t *variables, uint64_t *words)
{
    for (const struct range_rule *rule = plan->rules; rule < plan->rules + plan->rule_count; rule++) {
        uint64_t count = variables[rule->unless] ? 0 : words[rule->word];

        totals->unknown += count > MAX_RANGE;
        words[rule->word] = count = count > MAX_RANGE ? 0 : count;
        totals->amounts[METRIC_INSTRUCTIONS] += rule->is_executions ? count : 0;
        trace_totals_add(totals, rule->reference, count);
    }
}

/* Adds one execution of a plan to the batch. Returns the new end of the batch's words. */
static inline uint64_t *add_step(struct decoder *decoder, struct record_plan *plan, uint64_t *variables,
                                 struct trace_step *step, uint64_t *words)
{
    uint64_t *end =
        operations_run(plan->operations, plan->operations + plan->operation_count, variables, words);

    *step = (struct trace_step){&plan->subblock, variables[VARIABLE_BIAS]};
    plan->executions++;
    if (G_UNLIKELY(plan->rule_count))
        finish_ranges(&decoder->totals, plan, variables, words);
    return end;
}

/* The place that follows the tag of an absolute record. */
static inline uint64_t place_at(const uint8_t *record)
{
    uint64_t place;

    memcpy(&place, record + 1, sizeof(place));
    return place;
}

static inline struct cached_place *cached_for(struct decoder *decoder, uint64_t place)
{
    return &decoder->cache[place * 0x9e3779b97f4a7c15 >> (64 - CACHE_BITS)];
}

/*
 * Decodes records, starting with the captures of one whose tag has been read. It stops when the batch is
 * full, or at anything but a successor of the last record or a cached absolute record. It needs no test for
 * the chunk's end, because zeros follow every chunk and no record has the tag 0.
 */
static void run(struct decoder *decoder, struct decoder_stream *stream, struct record_plan *plan)
{
    const uint8_t *next = stream->next;
    uint64_t *variables = stream->variables;
    struct trace_step *step = &decoder->steps[decoder->step_count];
    uint64_t *words = &decoder->words[decoder->word_count];
    const uint64_t *words_end = &decoder->words[BATCH_WORDS];

    for (;;) {
        /* Copying a fixed size is fastest, and the padding after a chunk makes it safe. */
        memcpy(&variables[VARIABLE_CAPTURE], next, CAPTURES_SIZE);
        memcpy(&variables[VARIABLE_SHIFTED_CAPTURE], next + sizeof(uint32_t), CAPTURES_SIZE);
        next += plan->size;
        words = add_step(decoder, plan, variables, step++, words);
        if (step >= &decoder->steps[BATCH_STEPS] || words >= words_end)
            break;

        struct record_plan *following = successor_with_tag(plan, *next);
        if (!following) {
            const struct cached_place *cached = cached_for(decoder, place_at(next));

            if (*next != TRACE_TAG_ABSOLUTE || !plan->only_leaves || cached->place != place_at(next) ||
                cached->generation != stream->generation)
                break;
            following = cached->resolved.plan;
            variables[VARIABLE_BIAS] = cached->resolved.bias;
            next += sizeof(uint64_t);
        }
        next++;
        plan = following;
    }
    stream->next = next;
    stream->last = plan;
    stream->expected = NULL;
    decoder->step_count = (uint32_t)(step - decoder->steps);
    decoder->word_count = (uint32_t)(words - decoder->words);
}

/* Resolves a place, through the cache if it can. */
static struct resolved_place resolve_place(struct decoder *decoder, const struct decoder_stream *stream,
                                           uint64_t place)
{
    struct cached_place *cached = cached_for(decoder, place);

    if (cached->place == place && cached->generation == stream->generation && cached->resolved.plan)
        return cached->resolved;

    struct resolved_place resolved =
        module_map_find(decoder->module_map, stream->batch.process, stream->batch.time, place);
    /*
     * The function may be new, and need more words. A full batch may still get two more steps: a conditional
     * call, and then a record.
     */
    uint32_t room = BATCH_WORDS + 2 * decoder->module_map->most_words;
    if (room > decoder->word_room) {
        decoder->words = g_renew(uint64_t, decoder->words, room);
        decoder->word_room = room;
    }
    if (resolved.plan && resolved.plan->tag == TRACE_TAG_ABSOLUTE)
        *cached = (struct cached_place){place, stream->generation, resolved};
    return resolved;
}

/*
 * Control has left the function of the last record. If that record ends in a conditional call of memcpy, the
 * call was taken, and is added to the batch.
 */
static void leave_function(struct decoder *decoder, struct decoder_stream *stream)
{
    if (!stream->last->call)
        return;

    uint64_t *end = add_step(decoder, stream->last->call, stream->variables,
                             &decoder->steps[decoder->step_count++], &decoder->words[decoder->word_count]);
    decoder->word_count = (uint32_t)(end - decoder->words);
}

/*
 * Handles the way from the last record to one that is known by its place: an ordinary edge, the return from
 * an interruption, or the start of one. Returns whether the stream's registers are valid there.
 */
static bool arrive_at(struct decoder *decoder, struct decoder_stream *stream, const struct record_plan *plan)
{
    if (stream_may_continue_at(stream, plan))
        return true;
    leave_function(decoder, stream);
    if (plan->tag != TRACE_TAG_ABSOLUTE)
        return stream_resume(stream, plan->tag) == plan;
    stream_interrupt(stream);
    return false;
}

/* Skips the rest of a chunk that makes no sense. The next one starts with a sync, and is decoded again. */
static bool give_up_chunk(struct decoder *decoder, struct decoder_stream *stream, GError **error)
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

/*
 * Checks the registers against a sync if nothing is missing before it, and then starts a new batch from it.
 */
static bool take_sync(struct decoder *decoder, struct decoder_stream *stream, GError **error)
{
    const struct trace_sync *sync = (const struct trace_sync *)stream->next;
    uint64_t time = stream->batch.time;

    /* find() needs the sync's time, but the batch that is still to be flushed keeps its own. */
    stream->generation = module_map_generation(decoder->module_map, stream->batch.process, sync->time);
    stream->batch.time = sync->time;
    struct resolved_place resolved = resolve_place(decoder, stream, sync->place);
    stream->batch.time = time;
    if (!resolved.plan || sync->trace_break > TRACE_AFTER_LOSS)
        return give_up_chunk(decoder, stream, error);

    if (sync->trace_break == TRACE_AFTER_REGION)
        leave_function(decoder, stream);
    else if (!sync->trace_break && arrive_at(decoder, stream, resolved.plan) &&
             !stream_agrees_with(stream, resolved.plan, sync))
        decoder->totals.disagreements++;
    if (!flush(decoder, stream, error))
        return false;
    decoder->totals.breaks[sync->trace_break]++;
    stream->batch.gap = MAX(stream->batch.gap, (enum trace_break)sync->trace_break);
    stream->batch.slot = sync->set;
    stream->batch.time = sync->time;
    stream->last = &decoder->nowhere;
    stream->expected = resolved.plan;
    for (int i = 0; i < TRACE_REGISTERS; i++)
        stream->variables[i] = sync->registers[i];
    stream->variables[VARIABLE_BIAS] = resolved.bias;
    stream->variables[VARIABLE_THREAD_POINTER] = sync->thread_pointer;
    stream->next += sizeof(*sync);
    return true;
}

/* Reads a record's tag, and its place if it has one. Returns its plan, or NULL if it makes no sense here. */
static struct record_plan *start_record(struct decoder *decoder, struct decoder_stream *stream)
{
    const uint8_t *record = stream->next++;

    if (*record != TRACE_TAG_ABSOLUTE) {
        struct record_plan *plan = plan_for_tag(stream->last, stream->expected, *record);

        if (plan)
            return plan;
        leave_function(decoder, stream);
        return stream_resume(stream, *record);
    }
    struct resolved_place resolved = resolve_place(decoder, stream, place_at(record));
    if (!resolved.plan || resolved.plan->tag != TRACE_TAG_ABSOLUTE)
        return NULL;
    arrive_at(decoder, stream, resolved.plan);
    stream->variables[VARIABLE_BIAS] = resolved.bias;
    stream->next += sizeof(uint64_t);
    return resolved.plan;
}

static bool take_records(struct decoder *decoder, struct decoder_stream *stream, GError **error)
{
    struct record_plan *plan = start_record(decoder, stream);

    if (!plan)
        return give_up_chunk(decoder, stream, error);
    run(decoder, stream, plan);
    return (decoder->step_count < BATCH_STEPS && decoder->word_count < BATCH_WORDS) ||
           flush(decoder, stream, error);
}

bool decoder_advance(struct decoder *decoder, struct decoder_stream *stream, uint64_t until, GError **error)
{
    while (stream_has_more(stream)) {
        /* Zeros may stand between records. */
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

struct decoder_stream *decoder_start_chunk(struct decoder *decoder, const struct trace_chunk *chunk)
{
    struct decoder_stream *stream = g_hash_table_lookup(decoder->streams, GUINT_TO_POINTER(chunk->stream));

    if (!stream) {
        stream = g_new0(struct decoder_stream, 1);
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
        struct decoder_stream *stream = value;

        leave_function(decoder, stream);
        stream->last = &decoder->nowhere;
        if (!flush(decoder, stream, error))
            return false;
    }
    return true;
}

struct trace_totals decoder_totals(const struct decoder *decoder)
{
    struct trace_totals totals = decoder->totals;

    for (uint32_t i = 0; i < decoder->module_map->plans->len; i++) {
        const struct record_plan *plan = decoder->module_map->plans->pdata[i];

        trace_totals_add_subblock(&totals, &plan->subblock, plan->executions);
    }
    return totals;
}
