#include "translate/server/mailbox.h"

#include "base/text.h"
#include "translate/translate.h"

#include <linux/futex.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

/* A program that has just needed a function will soon need another, and waking a processor takes longer than
 * translating one. So the server stays awake for this long, and meanwhile lets all else run first. */
#define AWAKE_MICROSECONDS 300

/* The terminal is the command's, so progress is a whole line after each so much time spent translating. */
#define PROGRESS_MICROSECONDS G_USEC_PER_SEC

static void show_progress(struct mailbox_server *server, const struct twin *twin, gint64 microseconds)
{
    bool is_due = server->busy_microseconds % PROGRESS_MICROSECONDS + microseconds >= PROGRESS_MICROSECONDS;

    server->busy_microseconds += microseconds;
    if (!is_due || !isatty(STDERR_FILENO))
        return;
    g_autofree char *path = served_file_name(twin->segment->fd);
    g_autofree char *name = g_path_get_basename(path ? path : "code");
    g_autoptr(GString) shown = g_string_new(NULL);

    text_append_printable(shown, name, "");
    g_printerr("dbmbpf: translating %s as it runs: %u functions so far; later runs find them in the cache\n",
               shown->str, twin->tables[TWIN_FRAGMENTS]->len);
}

/* Anyone can write anything into a slot. */
static void answer(struct mailbox_server *server, uint64_t request)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(server->lock);
    struct view *view = served_view_at(server->served, MAILBOX_VIEW(request));

    if (!view || server->served->is_stopped || MAILBOX_KIND(request) > ENTRY_CROSSING ||
        MAILBOX_ADDRESS(request) >= view->twin->shape.code_size)
        return;
    gint64 start = g_get_monotonic_time();

    translate(view->twin, MAILBOX_ADDRESS(request), MAILBOX_KIND(request));
    view_update(view);
    show_progress(server, view->twin, g_get_monotonic_time() - start);
    (void)locker;
}

/* The atomics here pair with those in the dispatcher's request_entry(). All are sequentially consistent: of
 * two sides that each write one word and then read the other's, at least one sees the other's write. */
static void answer_all(struct mailbox_server *server)
{
    struct twin_mailbox *mailbox = server->mailbox;

    for (int i = 0; i < MAILBOX_SLOTS; i++) {
        if (!__atomic_load_n(&mailbox->slots[i], __ATOMIC_SEQ_CST))
            continue;
        answer(server, __atomic_exchange_n(&mailbox->slots[i], 0, __ATOMIC_SEQ_CST));
        __atomic_fetch_add(&mailbox->answers, 1, __ATOMIC_SEQ_CST);
        if (__atomic_exchange_n(&mailbox->has_sleepers, 0, __ATOMIC_SEQ_CST))
            syscall(SYS_futex, &mailbox->answers, FUTEX_WAKE, INT_MAX);
    }
}

static void await_bell(struct twin_mailbox *mailbox, uint32_t seen)
{
    for (gint64 end = g_get_monotonic_time() + AWAKE_MICROSECONDS; g_get_monotonic_time() < end;
         sched_yield()) {
        if (__atomic_load_n(&mailbox->bell, __ATOMIC_SEQ_CST) != seen)
            return;
    }
    __atomic_store_n(&mailbox->is_asleep, 1, __ATOMIC_SEQ_CST);
    syscall(SYS_futex, &mailbox->bell, FUTEX_WAIT, seen, NULL);
    __atomic_store_n(&mailbox->is_asleep, 0, __ATOMIC_SEQ_CST);
}

/* This replaces glibc's list for the thread, which takes no robust mutex. */
static void close_at_death(struct twin_mailbox *mailbox)
{
    static struct robust_list_head head;
    static struct robust_list entry = {&head.list};

    head.list.next = &entry;
    head.futex_offset = (long)((uintptr_t)&mailbox->translator - (uintptr_t)&entry);
    mailbox->translator = (uint32_t)gettid();
    syscall(SYS_set_robust_list, &head, sizeof head);
}

void *mailbox_serve(void *server)
{
    struct twin_mailbox *mailbox = ((struct mailbox_server *)server)->mailbox;

    close_at_death(mailbox);
    for (;;) {
        uint32_t seen = __atomic_load_n(&mailbox->bell, __ATOMIC_SEQ_CST);

        answer_all(server);
        await_bell(mailbox, seen);
    }
}
