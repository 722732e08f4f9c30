/*
 * Gets the dispatcher (layout/translation.h) into each program that a launch starts.
 *
 * The kernel does the exec as ever, so the program has its own name, environment, stack and heap. Just
 * before, the thread gets the dispatcher's file, and the collector becomes its tracer. At the stop that ends
 * the exec, the collector injects the dispatcher (arch/injection.h), and is its tracer no longer. Only the
 * main thread uses this.
 */
#pragma once

#include "collect/limits/loss_counts.h"

#include <sys/types.h>

/* `dispatcher` must stay open. `prefix` is the value of LAUNCH_VARIABLE. */
struct exec_tracer *exec_tracer_new(int dispatcher, const char *prefix, struct loss_counts *loss_counts);
void exec_tracer_free(struct exec_tracer *tracer);

/* Fails if the program in this file could not be counted, or would not run as ever under a tracer. */
bool exec_tracer_check_program(int handle, GError **error);
/* For the command itself, which must have the dispatcher's file open. It is left to the caller to wait for
 * its end. */
bool exec_tracer_follow_command(struct exec_tracer *tracer, pid_t pid, GError **error);

/* These serve a LAUNCH_EXEC and a LAUNCH_EXEC_FAILED. `tid` is as in the message. They take over the
 * connection. */
void exec_tracer_await(struct exec_tracer *tracer, pid_t pid, pid_t tid, int program, int connection);
void exec_tracer_cancel(struct exec_tracer *tracer, pid_t pid, pid_t tid, int connection);

/* Call after SIGCHLD. */
void exec_tracer_update(struct exec_tracer *tracer);
/* For a stop that waitpid() has given the caller. */
void exec_tracer_handle_stop(struct exec_tracer *tracer, pid_t pid, int status);

/* Call for the first message of each program. */
void exec_tracer_note_start(struct exec_tracer *tracer);
/* How many programs are on their way to that message, or never sent it. */
unsigned exec_tracer_count_starting(const struct exec_tracer *tracer);
/* Why the first program that could not be injected was not. */
const char *exec_tracer_first_refusal(const struct exec_tracer *tracer);
/* Whether any of those may still send it. */
bool exec_tracer_is_waiting(struct exec_tracer *tracer);
