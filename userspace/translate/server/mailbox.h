/* The translator's side of the mailbox (layout/translation.h), through which threads ask for entries. */
#pragma once

#include "translate/server/modules.h"

struct mailbox_server {
    struct twin_mailbox *mailbox;
    struct served_modules *served;
    GMutex *lock; /* guards `served` */
    gint64 busy_microseconds;
};

/* For g_thread_new(), with a struct mailbox_server. It never returns. */
void *mailbox_serve(void *server);
