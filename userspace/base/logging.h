/*
 * Debug logging. Code logs with GLib's g_debug(), and DBMBPF_DEBUG=1 in the environment shows those lines on
 * standard error, each with the time of day. sudo drops the variable unless it comes after that word:
 *
 *     sudo DBMBPF_DEBUG=1 dbmbpf record -p PID
 *
 * A message may hold any text, since it is made printable here. g_debug() formats its message even while
 * logging is off, and may change errno. So log decisions, and nothing in a loop that runs often.
 */
#pragma once

/* The GLib log domain of libbpf's messages. G_MESSAGES_DEBUG=libbpf shows only those. */
#define LOGGING_LIBBPF "libbpf"

/* Call before anything is logged, and before any thread is made. */
void logging_start(void);
