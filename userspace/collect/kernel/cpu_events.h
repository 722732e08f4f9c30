/*
 * The perf events that make ticks, one of each on every processor.
 *
 * When a processor goes offline, as all but the first do when the machine sleeps, the kernel turns its events
 * off for good, and does not tell their owner. So a BPF program announces each processor that comes online,
 * and its events are then opened again.
 */
#pragma once

#include "collect/limits/loss_counts.h"
#include "collect/options/event_names.h"
#include "maps.h"

struct collector_bpf;

/* Returns NULL with errno set. */
struct cpu_events *cpu_events_new(struct collector_bpf *programs, struct loss_counts *loss_counts);
void cpu_events_free(struct cpu_events *events);

/* `id` is the event's number in the recording, or 0 for the clock. Call before the store has started. */
bool cpu_events_start(struct cpu_events *events, const struct event *event, uint32_t id, GError **error);
void cpu_events_stop(struct cpu_events *events);

/* Readable when cpu_events_reopen() has something to do. */
int cpu_events_fd(const struct cpu_events *events);
/* Opens the events on processors that have come online, and returns whether there were any. It is cheap. */
bool cpu_events_reopen(struct cpu_events *events);

/* Scales up the ticks since the last call, for multiplexing (multiplexing.h). The store's thread calls it. */
void cpu_events_scale(struct cpu_events *events, const struct ebpf_key *keys, uint64_t *counts,
                      size_t length);
