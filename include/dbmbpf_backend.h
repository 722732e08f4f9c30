/* SPDX-License-Identifier: MIT */
/*
 * An analysis of your own, in C or C++, for `dbmbpf report --backend LIB.so`:
 *
 *     DBMBPF_BACKEND(backend)
 *     {
 *         backend->block = count_block;
 *         return NULL;
 *     }
 *
 * That function and every callback return NULL, or a message that ends the report with status 1. All run in
 * one thread, and none may throw. No string is NULL unless it says so. In names, bytes that could drive a
 * terminal are spelled \xNN.
 *
 * dbmbpf allocates every struct, and a later version only adds members and enumerators at the ends. So a
 * backend keeps working with later releases, and an earlier release refuses it.
 */
#ifndef DBMBPF_BACKEND_H
#define DBMBPF_BACKEND_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define DBMBPF_BACKEND_VERSION 1

/* As the report's columns of these names. */
struct dbmbpf_counts {
    uint64_t instructions;
    uint64_t loads;
    uint64_t stores;
    uint64_t read_bytes;
    uint64_t written_bytes;
    uint64_t bytes; /* with those of memcpy, memmove and memset */
};

enum dbmbpf_kind {
    DBMBPF_OTHER, /* moves, mostly */
    DBMBPF_INTEGER_OP,
    DBMBPF_FLOAT_OP,
    DBMBPF_VECTOR_OP,
    DBMBPF_CONVERSION_OP,
    DBMBPF_COND,
    DBMBPF_JUMP,
    DBMBPF_INDIRECT_JUMP,
    DBMBPF_CALL,
    DBMBPF_INDIRECT_CALL,
    DBMBPF_RETURN,
    DBMBPF_REP, /* what its elements do is only in the block's counts */
    DBMBPF_NOP, /* not among the `instructions` of any counts */
};

struct dbmbpf_instruction {
    uint64_t address; /* the file's own */
    const uint8_t *bytes;
    uint32_t length;
    const char *op; /* as in "add" or "lock xadd"; equal names are one pointer */
    enum dbmbpf_kind kind;
    bool is_operation; /* it is of one of the four _OP kinds */
    uint32_t inputs;   /* the values that an operation works on, flags aside: 1 for neg, 2 for add and div */
    uint32_t read_bytes;
    uint32_t written_bytes;
    const char *file; /* NULL if it is not known */
    uint32_t line;
};

/* A basic block of machine code. There is one of these for each, which lasts until shutdown has returned. */
struct dbmbpf_code {
    const char *module; /* the path of the executable or library */
    const char *function;
    const char *symbol; /* the same, not demangled */
    uint64_t address;
    const struct dbmbpf_instruction *const *instructions;
    size_t instruction_count;
};

/* What a callback is given lasts until it returns. */

/* Over all threads. "(all)" is the whole of the processes that were counted whole. */
struct dbmbpf_region {
    const char *name;
    uint64_t entries;
    uint64_t time_ns;
    const struct dbmbpf_counts *counts;      /* NULL if it was neither counted nor sampled, as is the next */
    const struct dbmbpf_counts *self_counts; /* without the regions inside it */
    bool exact;                              /* nothing was estimated, lost or left out */
};

/* A block in a region. Over all calls, `executions` and `counts` take in each execution once. */
struct dbmbpf_block {
    const struct dbmbpf_code *code;
    const char *region;
    uint64_t executions;        /* while this was the innermost region */
    uint64_t nested_executions; /* in regions inside it */
    const struct dbmbpf_counts *counts;
    bool exact;
};

struct dbmbpf_visit {
    const struct dbmbpf_code *code;
    uint64_t executions;
};

/* A stretch of one thread, as a line of `dbmbpf bbv`. Each thread's come together, and in order. */
struct dbmbpf_interval {
    uint32_t pid;
    uint32_t tid;
    uint64_t start_ns; /* since the recording began */
    uint64_t end_ns;
    const struct dbmbpf_counts *counts;
    const struct dbmbpf_visit *const *visits;
    size_t visit_count;
};

enum dbmbpf_access {
    DBMBPF_FETCH,
    DBMBPF_READ,
    DBMBPF_WRITE,
};

/* These come in arrays, so unlike the other structs this one never grows. Addresses are the process's. */
struct dbmbpf_reference {
    uint64_t address;
    uint64_t bytes;
    uint64_t instruction; /* its address in the dormant code */
    uint64_t count;       /* the loads or stores that it stands for: more for rep, 0 for memcpy and its kin */
    enum dbmbpf_access access;
    bool has_address; /* false for a gather, say */
};

/* A piece of what one thread did in one region, from `dbmbpf record --trace`. Threads take turns. */
struct dbmbpf_trace {
    uint32_t pid;
    uint32_t tid;
    const char *region; /* the innermost; "" if the recording lacks it */
    bool after_gap;     /* what the thread did before this was outside a window, or was lost */
    const struct dbmbpf_reference *references;
    size_t reference_count;
};

struct dbmbpf_backend {
    const char *argument;  /* of --backend-arg, or NULL */
    const char *recording; /* its path */

    /* The backend sets those that it wants. Callbacks come in this order. */
    void *data;
    const char *(*region)(void *data, const struct dbmbpf_region *region);
    const char *(*block)(void *data, const struct dbmbpf_block *block);
    const char *(*interval)(void *data, const struct dbmbpf_interval *interval);
    const char *(*shutdown)(void *data); /* once all was delivered, so not after a failure */
    const char *(*trace)(void *data, const struct dbmbpf_trace *trace); /* comes before shutdown */
    bool wants_fetches;                                                 /* in a trace */
};

#ifdef __cplusplus
extern "C" {
#endif
__attribute__((visibility("default"))) extern const uint32_t dbmbpf_backend_version;
__attribute__((visibility("default"))) const char *dbmbpf_backend_start(struct dbmbpf_backend *backend);
#ifdef __cplusplus
}
#endif

/* Defines those two. A function body follows. */
#define DBMBPF_BACKEND(parameter)                                                                            \
    const uint32_t dbmbpf_backend_version = DBMBPF_BACKEND_VERSION;                                          \
    const char *dbmbpf_backend_start(struct dbmbpf_backend *parameter) /* NOLINT(*-macro-parentheses) */

#endif
