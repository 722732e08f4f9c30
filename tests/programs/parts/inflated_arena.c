/*
 * Makes a small arena look like a great deal of work for the collector. The runtime may not survive that. So
 * this file is built without dbmbpf, and never returns to the puppet: it answers, and exits when input ends.
 */
#define _GNU_SOURCE
#include "../puppet.h"
#include <fcntl.h>
#include <layout/arena.h>
#include <layout/control.h>
#include <layout/note.h>
#include <layout/trace.h>
#include <layout/transfers.h>
#include <stddef.h>
#include <sys/mman.h>
#include <unistd.h>

#define PAGE 4096
#define COUNTER_BYTES (32 << 20)
#define FALSE_THREADS 1000
#define TEXT(value) #value
#define TEXT_OF(macro) TEXT(macro)

extern struct control_module __dbmbpf_module;

/* Counters that belong to no function. */
__asm__(".pushsection " NOTE_COUNTER_SECTION
        ",\"awR\",@nobits\n.zero " TEXT_OF(COUNTER_BYTES) "\n.popsection");

/* A mapping of a file can be copied, and the copy may be longer. */
static struct arena *map_whole(const struct control_process *process)
{
    void *arena = mremap((void *)process->arena, 0, 32 * COUNTER_BYTES, MREMAP_MAYMOVE);

    REQUIRE(arena != MAP_FAILED && mprotect(arena, 32 * COUNTER_BYTES, PROT_READ | PROT_WRITE) == 0);
    return arena;
}

static void *slot_at(struct arena *arena, unsigned slot)
{
    return (char *)arena + arena_slot_offset(arena->header.stride, slot);
}

/* Each set's counters are nearly the same pages as the next one's. */
static void overlap_sets(struct arena *arena)
{
    arena->header.stride = 2 * PAGE;
    memset(slot_at(arena, 1), 0, COUNTER_BYTES);
    for (unsigned slot = 1; slot < ARENA_MAX_SLOTS; slot++)
        arena->sets[slot] = (struct arena_set){.owner = 1};
    arena->header.slot_count = ARENA_MAX_SLOTS;
}

static void claim_full_tables(struct arena *arena)
{
    arena->header.stride = 2 * PAGE;
    for (unsigned i = 0; i < FALSE_THREADS; i++) {
        arena->threads[i].transfers = i + 1;
        ((struct transfer_table *)slot_at(arena, i + 1))->pair_count = TRANSFER_MAX_PAIRS;
    }
    arena->header.thread_count = FALSE_THREADS;
}

/* All share one ring, of which only the header has a page. */
static void claim_full_rings(struct arena *arena)
{
    const unsigned slot = 1000;

    arena->header.stride = 2 * PAGE;
    ((struct trace_ring *)slot_at(arena, slot))->begun = TRACE_RING_CHUNKS;
    for (unsigned i = 1; i < ARENA_MAX_THREADS; i++)
        arena->threads[i] = (struct arena_thread){.session = arena->header.session, .trace = slot};
    arena->header.thread_count = ARENA_MAX_THREADS;
}

long perform_more(const char *command, __attribute__((unused)) const char *text,
                  __attribute__((unused)) long number)
{
    struct control_process *process = (struct control_process *)__dbmbpf_module.process;

    if (is(command, "claim-earlier-targets"))
        return process->request.transfers = 1;
    REQUIRE(process->arena);
    if (is(command, "overlap-sets"))
        overlap_sets(map_whole(process));
    else if (is(command, "claim-full-rings"))
        claim_full_rings(map_whole(process));
    else
        claim_full_tables(map_whole(process));
    REQUIRE(write(STDOUT_FILENO, "0\n", 2) == 2);
    while (getchar() != EOF)
        continue;
    _exit(0);
}
