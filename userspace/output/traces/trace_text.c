#include "output/traces/trace_text.h"

#include "base/text.h"
#include "output/buffers/decimal.h"
#include "output/traces/each_reference.h"

#include <string.h>

static inline char *put_address(char *at, uint64_t address)
{
    char *end = at + 2 + (g_bit_storage(address) + 3) / 4;

    *at++ = '0';
    *at++ = 'x';
    for (char *digit = end; digit > at; address >>= 4)
        *--digit = "0123456789abcdef"[address & 15];
    return end;
}

/* A NULL `address` is written as "?". `repeats` is left out if it is 0. */
static inline void put_line(struct write_buffer *buffer, char letter, const uint64_t *address, uint64_t bytes,
                            uint64_t repeats)
{
    char *at = write_buffer_end(buffer);

    *at++ = letter;
    *at++ = ' ';
    if (address)
        at = put_address(at, *address);
    else
        *at++ = '?';
    *at++ = ' ';
    at = put_decimal(at, bytes);
    if (repeats) {
        *at++ = ' ';
        at = put_decimal(at, repeats);
    }
    *at++ = '\n';
    write_buffer_advance(buffer, at);
}

static void put_fetch(void *buffer, const struct fetch *fetch, uint64_t address)
{
    put_line(buffer, fetch->kind == METRIC_NOP ? 'N' : 'I', &address, fetch->length, 0);
}

static void put_access(void *buffer, const struct reference *reference, bool writes, uint64_t address,
                       uint64_t count)
{
    const uint64_t *known = reference->is_unknown ? NULL : &address;

    if (reference->shape == SHAPE_COPIED)
        put_line(buffer, writes ? 'W' : 'R', known, count, 0);
    else
        put_line(buffer, writes ? 'S' : 'L', known, reference->bytes,
                 reference->shape == SHAPE_REPEATED ? count : 0);
}

/* Writes byte by byte, since the text may be longer than WRITE_BUFFER_MAX_WRITE. */
static void put_comment(struct write_buffer *buffer, const char *lead, const char *text)
{
    g_autofree char *printable = text_printable(text);

    for (const char *const *part = (const char *const[]){"# ", lead, printable, "\n", NULL}; *part; part++) {
        for (const char *byte = *part; *byte; byte++) {
            *write_buffer_end(buffer) = *byte;
            write_buffer_advance(buffer, write_buffer_end(buffer) + 1);
        }
    }
}

void trace_text_write(struct trace_text *text, const struct thread *thread, const char *region,
                      const struct reference_batch *batch)
{
    static const char *const gaps[] = {
        [TRACE_AFTER_REGION] = "region", [TRACE_AFTER_WINDOW] = "window", [TRACE_AFTER_LOSS] = "loss"};
    bool is_other_thread = thread != text->thread;

    if (is_other_thread) {
        g_autofree char *who =
            g_strdup_printf("%u %u %s", thread->process->pid, thread->record.tid, thread->record.name);

        put_comment(&text->buffer, "thread ", who);
    }
    if (batch->gap)
        put_comment(&text->buffer, "gap ", gaps[batch->gap]);
    if (is_other_thread || batch->gap || region != text->region)
        put_comment(&text->buffer, "region ", region);
    text->thread = thread;
    text->region = region;
    for_each_reference(batch, (struct reference_callbacks){put_fetch, put_access}, &text->buffer);
}
