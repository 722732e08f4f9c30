/*
 * A recording, read whole into memory in one short transaction, so that a collector which is still writing
 * it is not held up. The file is not trusted: every reference in it is checked on the way in. Rows that
 * do not match their checksum are left out, with those that belong to them, and a LOSS_DAMAGED says so.
 */
#pragma once

#include "elf/lines.h"
#include "elf/notes.h"
#include "recording/descriptors.h"
#include "recording/records.h"

struct module {
    uint32_t index;       /* in the recording's `modules` */
    uint32_t id;          /* in the file */
    const char *identity; /* see image_identity(); in a recording of format 1, only the build ID */
    const char *path;
    bool is_damaged; /* what was stored of the next three */
    /* All NULL in that case, and if the collector did not get to store them: */
    struct notes *notes;
    GBytes *code; /* see image_read_code() */
    struct lines *lines;
    bool has_twinless_blocks; /* from --dbmbpf=notes */
};

struct thread {
    struct recording_thread record;
    const struct recording_process *process;
};

/* Blobs are read with recording/sparse.h. */
struct counters {
    const struct module *module;
    GBytes *slots;
    struct counters *next;
};

struct sample {
    uint64_t entries;
    uint64_t cycles;
    struct counters *counters;
};

/* A context. */
struct set {
    struct recording_set record;
    uint32_t index; /* in the recording's `sets`, where a parent comes first */
    uint32_t depth; /* regions in the chain */
    const struct thread *thread;
    const struct set *parent;
    struct counters *counters;
    struct sample *samples; /* NULL, or RECORDING_SAMPLES of them, some perhaps empty */
    GBytes *latencies;      /* already checked, as are the next */
    GBytes *probed_latencies;
    uint64_t probed_entries;
};

struct ticks {
    struct recording_ticks record;
    const struct recording_process *process;
    const struct set *set;               /* may be NULL */
    const struct recording_event *event; /* NULL for the clock */
    const struct module *module;         /* may be NULL */
    const struct block *block;           /* may be NULL */
};

struct transfer {
    struct recording_transfer record;
    const struct set *set;
    const struct module *module;
    const struct module *target_module; /* may be NULL */
};

struct recording_loss {
    const struct recording_process *process; /* NULL: of the whole recording */
    const char *name;
    const char *detail;
    uint64_t count;
    uint32_t source;
};

/* No string is NULL, and equal strings are one pointer. */
typedef struct recording {
    const char *path;
    GBytes *bytes; /* not owned: what was read in place of the file, or NULL */
    const struct recording_descriptors *descriptors; /* likewise */
    const char *identity;
    struct recording_info info;
    bool finished;
    bool lacks_rows; /* some were damaged */
    uint64_t counter_bytes;
    int64_t last_piece;                    /* the row up to which recording/pieces.h reads */
    int64_t last_frame;                    /* likewise for recording/traces.h */
    bool lacks_twins;                      /* all its blocks are from --dbmbpf=notes */
    const struct recording_event *retired; /* the event of retired instructions, or NULL */
    GPtrArray *sources;                    /* struct recording_source: those merged into it, or else itself */
    GPtrArray *events;                     /* struct recording_event, numbered from 1 in this order */
    GHashTable *names;                     /* of regions named at run time, by their hashes as pointers */
    GPtrArray *modules;
    GPtrArray *processes; /* struct recording_process */
    GPtrArray *threads;
    GPtrArray *sets;
    GPtrArray *ticks;
    GPtrArray *losses;
    GPtrArray *transfers;
    GStringChunk *strings;
    GHashTable *brief_paths; /* empty until analysis/names/brief_path.h needs it */
} Recording;

struct recording *recording_read(const char *path, GError **error);
/* From the contents of a finished file, for reports that need neither pieces nor traces. */
struct recording *recording_read_bytes(const char *path, GBytes *bytes, GError **error);
/* Likewise from open files, which may be being written. Errors do not name the file. */
struct recording *recording_read_descriptors(const char *path,
                                             const struct recording_descriptors *descriptors, GError **error);
/*
 * Reads what has been committed since, but for pieces, into the same object. Its modules stay, and are not
 * parsed again; all else is new. It fails if the path now leads to another recording. After a failure it is
 * only fit to be freed.
 */
bool recording_refresh(struct recording *recording, GError **error);
void recording_free(struct recording *recording);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Recording, recording_free)

/* NULL if it is not in the recording. */
const struct recording_process *recording_parent(const struct recording *recording,
                                                 const struct recording_process *process);

/* `id` is the `source` of a process or a loss. */
static inline const struct recording_source *recording_source(const struct recording *recording, uint32_t id)
{
    return recording->sources->pdata[id ? id - 1 : 0];
}

static inline const char *recording_host(const struct recording *recording,
                                         const struct recording_process *process)
{
    return recording_source(recording, process->source)->host;
}

/* From the start of the recording to that of the source. */
static inline uint64_t source_delay_ns(const struct recording_info *info,
                                       const struct recording_source *source)
{
    return ((uint64_t)source->started_us - (uint64_t)info->started_us) * 1000;
}

/* With those of its samples. */
static inline uint64_t set_cycles(const struct set *set)
{
    uint64_t cycles = set->record.cycles;

    for (int i = 0; set->samples && i < RECORDING_SAMPLES; i++)
        cycles += set->samples[i].cycles;
    return cycles;
}

/* Whether a set's counters count. Those of a root set do only if its process was counted whole. */
static inline bool set_is_counted(const struct set *set)
{
    return set->parent || set->thread->process->whole;
}
