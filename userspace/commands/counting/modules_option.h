/* --modules: whether a recording counts all code by translating it, or only what dbmbpf-cc built. */
#pragma once

#include "base/error.h"
#include "collect/options/record_options.h"

/*
 * Sets `translates`, once all other options are read. `typed` is the option's value, or NULL. Without one,
 * all modules are counted where that is possible; if `program` is the obstacle, the user is told.
 */
bool modules_option_read(const char *typed, const char *program, struct record_options *options,
                         GError **error);

/* If the error is that no annotated code was found, adds which option needed some. `error` may hold NULL. */
void modules_option_explain(const char *typed, const struct record_options *options, GError **error);
