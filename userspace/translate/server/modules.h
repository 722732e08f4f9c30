/* The translator's modules and their views. The caller holds the server's lock. */
#pragma once

#include "translate/cache.h"
#include "translate/parts.h"
#include "translate/view.h"

#include <sys/types.h>

struct served_module {
    char *identity;
    bool is_cached;     /* it is the translator's own user's */
    bool is_dispatcher; /* its counts are nobody's */
    struct code_segment *segment;
    struct twin *twin;
    guint cached_entries; /* how many the twin came from the cache with */
    struct parts *parts;
};

struct served_modules {
    struct twin_cache cache;
    GPtrArray *modules; /* numbered from 1 */
    GPtrArray *views;   /* likewise */
    GHashTable *by_key; /* both of those, by texts that say what they were made for */
    GString *refusals;
    bool is_stopped;
};

struct served_modules served_modules_start(void);
/* Closes all views, for good. */
void served_modules_stop(struct served_modules *served);
void served_modules_save(const struct served_modules *served);

/* `user` is who sent the file. Returns NULL, and notes why, if it cannot be translated. */
struct served_module *served_modules_open(struct served_modules *served, int fd,
                                          const struct twin_question *question, uid_t user);
/* Notes for the report that a file runs untranslated. */
void served_modules_refuse(struct served_modules *served, int fd, const char *reason);
/* These two take any number, and return NULL for an unknown one. */
struct served_module *served_module_at(const struct served_modules *served, uint32_t number);
struct view *served_view_at(const struct served_modules *served, uint32_t number);
struct view *served_view_in_file(const struct served_modules *served, uint64_t device, uint64_t inode);
/* Returns the number of a view that is up to date, or 0. */
uint32_t served_modules_get_view(struct served_modules *served, struct served_module *module,
                                 const struct twin_question *question);

/* The path of an open file, or NULL. */
char *served_file_name(int fd);
