/*
 * Attaches a BPF program to a few places in one file, in all processes, by the best means that the kernel
 * has.
 *
 * The kernel takes some 70 ms to remove a uprobe that was opened as a perf event, and removes only one at a
 * time. From Linux 6.6 on, one "multi" link can hold all of a file's uprobes, and is removed faster.
 */
#pragma once

#include <bpf/libbpf.h>
#include <stdint.h>

#define UPROBE_LINK_MAX 3

/* The uprobes are attached in this order. Offsets are into the file, and 0 means no semaphore. */
struct uprobe_list {
    uint32_t count;
    uint64_t offsets[UPROBE_LINK_MAX];
    uint64_t semaphores[UPROBE_LINK_MAX];
    uint64_t cookies[UPROBE_LINK_MAX];
};

/* Chooses the kind of link. Call before the program is loaded. */
void uprobe_link_prepare(struct bpf_program *program);
/* Returns NULL with errno set. */
struct uprobe_link *uprobe_link_new(const struct bpf_program *program, const char *path,
                                    const struct uprobe_list *list);
/* It waits for the kernel's grace periods. */
void uprobe_link_free(struct uprobe_link *link);
