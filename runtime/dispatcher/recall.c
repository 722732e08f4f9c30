#include "dispatcher/recall.h"

#include "dispatcher/actions.h"
#include "system/system_call.h"

#include <errno.h>

#define RECALL_SIGNAL 33

enum recall_state {
    RECALL_FORBIDDEN,
    RECALL_ALLOWED,
    RECALL_SENDING,
    RECALL_SENT,
};

bool is_recall(const siginfo_t *info)
{
    return info->si_signo == RECALL_SIGNAL && info->si_code == SI_QUEUE && info->si_ptr == &translated;
}

/* Pairs with the exchange in escape_at(): either that thread sees this, or this one sees `is_escaping`. */
void recall_allow(struct translated_thread *thread)
{
    thread->pid = SYSTEM_CALL(getpid);
    thread->tid = SYSTEM_CALL(gettid);
    __atomic_store_n(&thread->recall, RECALL_ALLOWED, __ATOMIC_SEQ_CST);
}

/* One of glibc's own may be ahead of it in the queue, and is put back. */
static void take_pending(const struct translated_thread *thread)
{
    const uint64_t wanted = SIGNAL_BIT(RECALL_SIGNAL);
    const struct timespec at_once = {0};
    siginfo_t first = {0};

    if (SYSTEM_CALL(rt_sigtimedwait, &wanted, &first, &at_once, sizeof wanted) < 0 || is_recall(&first))
        return;
    SYSTEM_CALL(rt_sigtimedwait, &wanted, NULL, &at_once, sizeof wanted);
    SYSTEM_CALL(rt_tgsigqueueinfo, thread->pid, thread->tid, RECALL_SIGNAL, &first);
}

void recall_forbid(struct translated_thread *thread)
{
    uint32_t state = RECALL_ALLOWED;

    /* The acquire pairs with the release in recall_others(): a recall that was sent is pending, or taken. */
    while (!__atomic_compare_exchange_n(&thread->recall, &state, RECALL_FORBIDDEN, false, __ATOMIC_ACQUIRE,
                                        __ATOMIC_ACQUIRE) &&
           state == RECALL_SENDING) {
        dispatcher_nap();
        state = RECALL_ALLOWED;
    }
    if (state == RECALL_SENT && !thread->has_taken_recall)
        take_pending(thread);
    thread->recall = RECALL_FORBIDDEN;
}

void recall_others(struct translated_thread *thread)
{
    siginfo_t info = {.si_signo = RECALL_SIGNAL, .si_code = SI_QUEUE};

    /* An address in an initialiser would need a relocation. */
    info.si_ptr = &translated;
    dispatcher_lock();
    actions_catch(thread->actions, RECALL_SIGNAL);
    for (struct translated_thread *other = translated.threads; other; other = other->next) {
        uint32_t state = RECALL_ALLOWED;

        if (!other->is_in_use || other->actions != thread->actions ||
            !__atomic_compare_exchange_n(&other->recall, &state, RECALL_SENDING, false, __ATOMIC_SEQ_CST,
                                         __ATOMIC_SEQ_CST))
            continue;
        long result = SYSTEM_CALL(rt_tgsigqueueinfo, other->pid, other->tid, RECALL_SIGNAL, &info);

        __atomic_store_n(&other->recall, result == 0 ? RECALL_SENT : RECALL_FORBIDDEN, __ATOMIC_RELEASE);
    }
    dispatcher_unlock();
}

/* To ignore a signal is to discard those that are pending. */
void recall_withdraw(struct translated_thread *thread)
{
    const struct signal_action ignore = {.handler = (uintptr_t)SIG_IGN};
    struct signal_action before;

    if ((thread->actions->caught & SIGNAL_BIT(RECALL_SIGNAL)) &&
        SYSTEM_CALL(rt_sigaction, RECALL_SIGNAL, &ignore, &before, sizeof before.mask) == 0)
        SYSTEM_CALL(rt_sigaction, RECALL_SIGNAL, &before, NULL, sizeof before.mask);
}
