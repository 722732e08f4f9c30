/* Words for users about a function that the pass gave no twin. Both take any number that a note may hold. */
#pragma once

#include "layout/note.h"

const char *refusal_reason(enum note_refusal refusal);
const char *refusal_remedy(enum note_refusal refusal);
