/*
 * Keeps twins from one recording to the next, in a folder of the user's. A file there holds code that will
 * run, so the folder is used only if it belongs to this user and nobody else can write to it.
 *
 * The cache only saves time, so all failures are ignored, apart from a line in the debug log.
 */
#pragma once

#include "translate/twin.h"

/* Once the files take more than this, those that were used longest ago are removed. */
#define CACHE_MAX_BYTES (1L << 30)

struct twin_cache {
    int folder;       /* -1 if there is none */
    uint64_t version; /* a hash of the translator itself */
};

/* $XDG_CACHE_HOME/dbmbpf, or ~/.cache/dbmbpf. */
struct twin_cache twin_cache_open(void);
/* `identity` is code_segment_identity(). The twin must be new, and stays so if no sound copy is found. */
void twin_cache_load(const struct twin_cache *cache, const char *identity, struct twin *twin);
void twin_cache_save(const struct twin_cache *cache, const char *identity, const struct twin *twin);
void twin_cache_trim(const struct twin_cache *cache);
