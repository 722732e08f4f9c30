/*
 * Uprobes on one file, in all processes. The kernel takes some 70 ms to remove a uprobe that was opened as a
 * perf event, and removes one at a time. From Linux 6.6 on, one link can hold them all, and goes faster.
 */
#pragma once

#include <bpf/libbpf.h>
#include <stdint.h>

#define UPROBE_LINK_MAX 3

/* They are attached in this order. Offsets are in the file; a semaphore's is 0 for none. */
struct uprobe_list {
    uint32_t count;
    uint64_t offsets[UPROBE_LINK_MAX];
    uint64_t semaphores[UPROBE_LINK_MAX];
    uint64_t cookies[UPROBE_LINK_MAX];
};

/* Before the program is loaded: chooses the kind of link. */
void uprobe_link_prepare(struct bpf_program *program);
/* NULL sets errno. */
struct uprobe_link *uprobe_link_new(const struct bpf_program *program, const char *path,
                                    const struct uprobe_list *list);
/* Waits for the kernel's grace periods. */
void uprobe_link_free(struct uprobe_link *link);
