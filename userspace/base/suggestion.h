/* Guesses which word a user meant to type, for "did you mean" in an error. */
#pragma once

/* Of `choices`, which end with NULL, the one that `typed` most likely stands for. NULL if none is near. */
const char *suggestion_for(const char *typed, const char *const *choices);
