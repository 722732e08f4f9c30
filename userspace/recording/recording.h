/*
 * A recording in memory, as recording/reader.h makes it and analysis uses it.
 *
 * recording/records.h has the rows as they are stored, which refer to each other by number. Most structures
 * here hold such a `record`, and add pointers in place of its numbers. Pieces and traces are too large to
 * keep in memory, and have readers of their own: recording/pieces.h and recording/traces.h.
 */
#pragma once

#include "elf/lines.h"
#include "elf/notes.h"
#include "recording/records.h"
#include "recording/sqlite/descriptors.h"

struct module {
    uint32_t index;       /* in the recording's `modules` */
    uint32_t id;          /* in the file */
    const char *identity; /* see image_identity(); in a recording of format 1, only the build ID */
    const char *path;
    /* For a part of a translated module (translate/parts.h): the identity that all its parts share. Else
     * NULL. */
    const char *whole;
    bool is_damaged; /* its notes, code or lines were stored, but cannot be used */
    /* All three are NULL if it is damaged, or if the collector did not get to store them: */
    struct notes *notes;
    GBytes *code; /* see image_read_code() */
    struct lines *lines;
    bool has_twinless_blocks; /* some function is from --dbmbpf=notes */
};

struct thread {
    struct recording_thread record;
    const struct recording_process *process;
};

/* What one set counted in one module: an element of a list. */
struct counters {
    const struct module *module;
    GBytes *values; /* the module's counters, as recording/sparse.h encodes them */
    struct counters *next;
};

/* The counts of some of a context's executions, kept apart so that an estimate can tell how they vary. */
struct sample {
    uint64_t entries;
    uint64_t cycles;
    struct counters *counters;
};

/*
 * What one thread counted in one context. The stored sets that are samples are not these, but hang from them.
 */
struct set {
    struct recording_set record;
    uint32_t index; /* in the recording's `sets`, where a parent comes first */
    uint32_t depth; /* regions in the chain */
    const struct thread *thread;
    const struct set *parent;
    struct counters *counters;
    struct sample *samples;   /* NULL, or RECORDING_SAMPLES of them, some perhaps empty */
    GBytes *latencies;        /* a sparse histogram of cycles, from the runtime; already checked */
    GBytes *probed_latencies; /* in nanoseconds, from the probes; NULL if they saw nothing of it */
    uint64_t probed_entries;
};

/* The ticks of one event that fell in one place. */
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
    const struct recording_process *process; /* NULL if it is a loss of the whole source */
    const char *name;                        /* see recording/losses.h */
    const char *detail;
    uint64_t count;
    uint32_t source;
};

/* No string is NULL, and equal strings are one pointer. */
typedef struct recording {
    const char *path;
    GBytes *bytes; /* not owned; what was read in place of the file, or NULL */
    const struct recording_descriptors *descriptors; /* not owned; the same for open files */
    const char *identity;                            /* random, and the same in every copy of the file */
    struct recording_info info;
    bool finished;                         /* false while a collector writes it, and after one was killed */
    bool lacks_rows;                       /* some were damaged, and left out */
    uint64_t counter_bytes;                /* the size of all `values` */
    int64_t last_piece;                    /* the row up to which recording/pieces.h reads */
    int64_t last_frame;                    /* the frame up to which recording/traces.h reads */
    bool has_all_modules;                  /* it was made by translation, and not only of annotated code */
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

/* An empty one, for a reader to fill. */
struct recording *recording_new(const char *path);
/* Forgets all but the modules, the names and `info`, before the file is read again. */
void recording_drop_rows(struct recording *recording);
void recording_free(struct recording *recording);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Recording, recording_free)

/* Gives a module the contents that a recording holds for it. False, with no change, if they are damaged. */
bool module_parse(struct module *module, GBytes *note_bytes, GBytes *code, GBytes *line_bytes,
                  GStringChunk *strings);
/* Frees those contents. */
void module_clear(struct module *module);

/* The process that started this one, or NULL if that is not in the recording. */
const struct recording_process *recording_parent(const struct recording *recording,
                                                 const struct recording_process *process);

/* A recording without any module does not tell which it would have counted, so it is of neither kind. */
static inline bool recording_is_annotated_only(const struct recording *recording)
{
    return !recording->has_all_modules && recording->modules->len;
}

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

/* The time in a context, with the time in its samples. */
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
