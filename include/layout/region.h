/* A region is known by a hash of its name, so that markers in any module agree with no table between them. */
#pragma once

#include "layout/types.h"

/* The context outside every region. */
#define REGION_NONE 0

#define REGION_NAME_MAX 1024

/* What the note calls a region that is named at run time. It is also the name of one that was open before the
 * recording began, since a dormant marker does not read its name. */
#define REGION_NAMED_AT_RUN_TIME "(named at run time)"
#define REGION_TOO_MANY_NAMES "(too many names)"

/* 64-bit FNV-1a. */
static inline __u64 region_hash(const char *name, __u64 length)
{
    __u64 hash = 0xcbf29ce484222325;

    for (__u64 i = 0; i < length; i++)
        hash = (hash ^ (unsigned char)name[i]) * 0x100000001b3;
    return hash == REGION_NONE ? 1 : hash;
}
