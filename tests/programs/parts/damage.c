/*
 * "damage WHAT" spoils what the puppet shares with a collector, as a wild pointer might. The runtime may not
 * survive that. So this file is built without dbmbpf, and never returns to the puppet: it answers, and exits
 * when input ends.
 */
#define _GNU_SOURCE
#include "../puppet.h"
#include <fcntl.h>
#include <layout/arena.h>
#include <layout/control.h>
#include <layout/trace.h>
#include <layout/transfers.h>
#include <stddef.h>
#include <stdint.h>
#include <unistd.h>

#define HUGE 0x7fffffff
#define PAGE 4096     /* of each table only the first is mapped */
#define SETS_IN_USE 3 /* from slot 1 on: the root, "work" and "look" */

extern struct control_module __dbmbpf_module;

static void scribble(void *place, size_t size, unsigned *state)
{
    for (size_t i = 0; i < size / 8; i++)
        ((unsigned char *)place)[next_random(state) % size] = (unsigned char)next_random(state);
}

static void scribble_everywhere(struct arena *arena, unsigned seed)
{
    for (int slot = 1; slot <= SETS_IN_USE; slot++)
        scribble((char *)arena + arena_slot_offset(arena->header.stride, slot), 3 * PAGE, &seed);
    scribble(arena->sets, (1 + SETS_IN_USE) * sizeof *arena->sets, &seed);
    scribble(arena->threads, 2 * sizeof *arena->threads, &seed);
    scribble(arena->names, PAGE, &seed);
    if (seed % 2)
        scribble(arena->modules, sizeof *arena->modules, &seed);
    if (seed % 4 == 0)
        scribble(&arena->header, sizeof arena->header, &seed);
}

/* Only root can open the file behind a mapping. */
static void resize(const struct arena *arena, off_t size)
{
    char path[100];

    snprintf(path, sizeof path, "/proc/self/map_files/%lx-%lx", (uintptr_t)arena,
             (uintptr_t)arena->threads + PAGE);
    int file = open(path, O_RDWR);

    REQUIRE(file >= 0);
    if (ftruncate(file, size) != 0)
        perror("the arena is sealed");
}

static void damage_targets(struct arena *arena)
{
    struct transfer_table *table =
        (void *)((char *)arena + arena_slot_offset(arena->header.stride, arena->threads[0].transfers));

    REQUIRE(table->pair_count >= 4);
    table->pair_count = -1UL;
    table->pairs[0].site = HUGE;
    table->pairs[1].module = table->pairs[2].set = UINT16_MAX;
    table->pairs[3].target = table->pairs[3].counts[1] = -1UL;
}

static void damage_tables(const char *what, struct arena *arena)
{
    struct arena_header *header = &arena->header;

    if (is(what, "counts")) {
        header->module_count = header->thread_count = header->name_count = HUGE;
        header->slot_count = header->slot_capacity = HUGE;
    } else if (is(what, "no-stride")) {
        header->stride = 0;
    } else if (is(what, "huge-stride")) {
        header->stride = 1UL << 62;
    } else if (is(what, "parents")) {
        for (int slot = 1; slot <= SETS_IN_USE; slot++)
            arena->sets[slot].parent = slot % SETS_IN_USE + 1;
    } else if (is(what, "owners")) {
        arena->sets[1].owner = arena->sets[2].sample = arena->threads[0].current = HUGE;
    } else if (is(what, "module")) {
        arena->modules[0].counters_offset = -8UL;
        arena->modules[0].counters_size = 1UL << 40;
    } else if (is(what, "targets")) {
        damage_targets(arena);
    } else if (is(what, "trace")) {
        uint64_t offset = arena_slot_offset(header->stride, arena->threads[0].trace);

        ((struct trace_ring *)((char *)arena + offset))->begun = HUGE;
    } else if (is(what, "names")) {
        memset(arena->names, 'x', PAGE);
    } else {
        REQUIRE(is(what, "everything"));
        memset(arena, 0xff, offsetof(struct arena, threads) + PAGE);
        memset(arena->sets, 0xff, PAGE);
        memset(arena->names, 0xff, PAGE);
    }
}

long perform_more(__attribute__((unused)) const char *command, const char *text, long number)
{
    struct control_process *process = (struct control_process *)__dbmbpf_module.process;
    struct arena *arena = (struct arena *)process->arena;

    REQUIRE(arena);
    arena->header.changes++;
    if (number)
        scribble_everywhere(arena, number);
    else if (is(text, "shrunk") || is(text, "grown"))
        resize(arena, is(text, "grown") ? 1L << 60 : 0);
    else if (is(text, "arena-pointer"))
        process->arena = (uintptr_t)process;
    else if (is(text, "process-pointer"))
        __dbmbpf_module.process = 8;
    else
        damage_tables(text, arena);
    REQUIRE(write(STDOUT_FILENO, "0\n", 2) == 2);
    while (getchar() != EOF)
        continue;
    _exit(0);
}
