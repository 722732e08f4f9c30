/*
 * Remembers decoded instructions, since decoding is the slowest step of a report.
 *
 * Most instructions differ from an earlier one only in their constants, which x86 puts last. So the key is an
 * instruction's *stem*: the bytes before its constants. A stem also fixes the length, and so no stem is the
 * start of another. The cache has no lock.
 */
#pragma once

#include "arch/instruction.h"

struct x86_stem {
    uint32_t length;
    bool is_relative; /* the bytes after the stem are the distance from the instruction's end to its target */
};

/* False if no known stem starts the bytes. The instruction that is found may be longer than `size`. */
bool x86_cache_find(const uint8_t *bytes, size_t size, bool has_frame_pointer, struct instruction *result);
/* May replace an earlier instruction, and ignores one with a long stem. */
void x86_cache_add(const uint8_t *bytes, struct x86_stem stem, bool has_frame_pointer,
                   const struct instruction *instruction);
/* Forgets every instruction with which the bytes might start. Tests compare the cache with the decoder. */
void x86_cache_forget(const uint8_t *bytes, size_t size, bool has_frame_pointer);
