/* The collector's side of the translator's process: see translate/protocol.h. Any thread may ask it
 * something. */
#pragma once

#include "collect/system/descriptor.h"
#include "collect/system/sudo_user.h"
#include "translate/protocol.h"

/* `listeners` are the two sockets for it to answer on. */
struct translator *translator_start(const int *listeners, const struct sudo_user *sudo_user, GError **error);
/* Waits until it has saved its twins. */
void translator_free(struct translator *translator);

/* A sealed copy of the dispatcher's file. */
int translator_dispatcher_file(const struct translator *translator);
const struct sudo_user *translator_user(const struct translator *translator);
/* If the process has died, tells all who wait for it so. Call now and then. */
void translator_check(struct translator *translator);

typedef struct translator_reply {
    struct control_answer answer;
    GBytes *attachment; /* NULL if no answer came */
    int file;           /* the module's, or -1 */
} TranslatorReply;

/* `attachment` may be NULL. */
struct translator_reply translator_ask(struct translator *translator, struct control_question question,
                                       GBytes *attachment);
void translator_reply_clear(struct translator_reply *reply);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(TranslatorReply, translator_reply_clear)
/* For a question about no module, whose answer is empty. */
void translator_tell(struct translator *translator, enum control_question_kind kind);
