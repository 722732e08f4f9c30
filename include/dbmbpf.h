/* SPDX-License-Identifier: MIT */
/*
 * Region markers for dbmbpf.
 *
 *     DBMBPF_BEGIN("parse");  ...  DBMBPF_END("parse");
 *     { DBMBPF_SCOPE("parse"); ... }
 *
 * A region holds what runs between its markers, callees included. It ends at the latest when the
 * function that began it is left. A name may be any string: BEGIN reads one that is not a literal as it
 * runs. Loads and stores do not move across a marker. With a compiler other than dbmbpf-cc or dbmbpf-c++ the
 * markers do nothing.
 */
#ifndef DBMBPF_H
#define DBMBPF_H

#ifdef __DBMBPF__

#ifdef __cplusplus
extern "C" {
#endif
/* Defined nowhere: the pass replaces every call. The error attribute also tells it where each call is. */
#define DBMBPF_MARKER __attribute__((nothrow, error("the dbmbpf pass did not run on this marker")))
DBMBPF_MARKER void dbmbpf_mark_begin(const char *name, const char *file, int line);
DBMBPF_MARKER void dbmbpf_mark_end(const char *name, const char *file, int line);
DBMBPF_MARKER char dbmbpf_mark_scope(const char *name, const char *file, int line);
DBMBPF_MARKER void dbmbpf_mark_scope_end(char *scope);
#undef DBMBPF_MARKER
#ifdef __cplusplus
}
#endif

#define DBMBPF_PASTE(prefix, number) prefix##number
#define DBMBPF_UNIQUE(prefix, number) DBMBPF_PASTE(prefix, number)

#define DBMBPF_BEGIN(name) dbmbpf_mark_begin(name, __FILE__, __LINE__)
#define DBMBPF_END(name) dbmbpf_mark_end(name, __FILE__, __LINE__)
#define DBMBPF_SCOPE(name)                                                                                   \
    __attribute__((cleanup(dbmbpf_mark_scope_end), unused)) char DBMBPF_UNIQUE(dbmbpf_scope_, __COUNTER__) = \
        dbmbpf_mark_scope(name, __FILE__, __LINE__)

#else

#define DBMBPF_BEGIN(name) ((void)(name))
#define DBMBPF_END(name) ((void)(name))
#define DBMBPF_SCOPE(name) ((void)(name))

#endif
#endif
