/* Finds which of the program's instructions a tick in a view stands for. */
#pragma once

#include "translate/protocol.h"
#include "translate/server/modules.h"

/* Answers a CONTROL_LOCATE. Returns the module if the tick is in one of its parts. */
struct served_module *tick_places_find(struct served_modules *served, const struct control_question *question,
                                       struct control_answer *answer);
