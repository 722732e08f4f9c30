#include "dispatcher/actions.h"

#include "system/readable.h"
#include "system/system_call.h"

#define UNBLOCKABLE (SIGNAL_BIT(SIGKILL) | SIGNAL_BIT(SIGSTOP))
#define DUMPS_CORE                                                                                           \
    (SIGNAL_BIT(SIGQUIT) | SIGNAL_BIT(SIGILL) | SIGNAL_BIT(SIGTRAP) | SIGNAL_BIT(SIGABRT) |                  \
     SIGNAL_BIT(SIGBUS) | SIGNAL_BIT(SIGFPE) | SIGNAL_BIT(SIGSEGV) | SIGNAL_BIT(SIGSYS))

static long exchange_action(int number, const struct signal_action *given, struct signal_action *old)
{
    return SYSTEM_CALL(rt_sigaction, number, given, old, sizeof given->mask);
}

/* The flags stay the program's, so the kernel restarts calls and picks a stack as it would have. */
static struct signal_action in_place_of(const struct signal_action *action, uint64_t more_flags)
{
    bool has_handler = is_handler(action->handler);

    return (struct signal_action){
        .handler = (uintptr_t)machine_signal_entry,
        .flags = has_handler ? action->flags : SA_SIGINFO | SA_RESTART | MACHINE_ACTION_FLAGS | more_flags,
        .restorer = action->restorer,
        .mask = ~0UL,
    };
}

/* What the program would be told, given what the kernel has. After SA_RESETHAND that is only a new handler.
 */
static struct signal_action own_action(const struct signal_actions *actions, int number,
                                       struct signal_action installed)
{
    if (!(actions->caught & SIGNAL_BIT(number)))
        return installed;
    if (!is_handler(actions->of[number].handler))
        return actions->of[number];
    installed.mask = actions->of[number].mask & ~UNBLOCKABLE;
    if (installed.handler == (uintptr_t)machine_signal_entry)
        installed.handler = actions->of[number].handler;
    return installed;
}

static void catch_signal(struct signal_actions *actions, int number, const struct signal_action *own,
                         uint64_t more_flags)
{
    struct signal_action given = in_place_of(own, more_flags);

    actions->of[number] = *own;
    actions->caught |= SIGNAL_BIT(number);
    exchange_action(number, &given, NULL);
}

/* A goroutine's stack has no room for a signal frame, hence SA_ONSTACK. */
void actions_catch(struct signal_actions *actions, int number)
{
    struct signal_action installed = {0};

    if (exchange_action(number, NULL, &installed) != 0 ||
        installed.handler == (uintptr_t)machine_signal_entry)
        return;
    installed = own_action(actions, number, installed);
    catch_signal(actions, number, &installed, SA_ONSTACK);
}

void actions_start(struct signal_actions *actions)
{
    for (int number = 1; number <= SIGNAL_COUNT; number++) {
        struct signal_action installed = {0};

        if ((SIGNAL_BIT(number) & DUMPS_CORE) && exchange_action(number, NULL, &installed) == 0 &&
            installed.handler == (uintptr_t)SIG_DFL)
            catch_signal(actions, number, &installed, 0);
    }
}

void actions_restore(struct signal_actions *actions, uint64_t signals)
{
    for (int number = 1; number <= SIGNAL_COUNT; number++) {
        struct signal_action installed = {0};

        if (!(actions->caught & signals & SIGNAL_BIT(number)) ||
            exchange_action(number, NULL, &installed) != 0)
            continue;
        installed = own_action(actions, number, installed);
        exchange_action(number, &installed, NULL);
    }
    actions->caught &= ~signals;
}

/* `of` keeps the last handler, since another thread may be about to deliver a signal to it. */
static void change_action(struct signal_actions *actions, int number, const struct signal_action *wanted)
{
    if (is_handler(wanted->handler) ||
        (wanted->handler == (uintptr_t)SIG_DFL && (SIGNAL_BIT(number) & DUMPS_CORE))) {
        catch_signal(actions, number, wanted, 0);
        return;
    }
    exchange_action(number, wanted, NULL);
    actions->caught &= ~SIGNAL_BIT(number);
}

/* A bad call goes to the kernel as it is, to fail there. */
bool actions_set(struct translated_thread *thread)
{
    struct machine_state *state = &thread->context.state;
    int number = (int)state_call_argument(state, 0);
    const struct signal_action *given = (const void *)state_call_argument(state, 1);
    struct signal_action *old = (void *)state_call_argument(state, 2);

    if (number < 1 || number > SIGNAL_COUNT || (SIGNAL_BIT(number) & UNBLOCKABLE) ||
        state_call_argument(state, 3) != sizeof given->mask ||
        (given && !range_is_readable((uintptr_t)given, sizeof *given)))
        return true;
    struct signal_action wanted = given ? *given : (struct signal_action){0};

    dispatcher_lock();
    /* The handler that recalls threads must not be replaced. */
    if (translated.is_escaping) {
        dispatcher_unlock();
        return false;
    }
    long result = old ? exchange_action(number, NULL, old) : 0;

    if (old && result == 0)
        *old = own_action(thread->actions, number, *old);
    if (given)
        change_action(thread->actions, number, &wanted);
    dispatcher_unlock();
    state_finish_call(state, result);
    return true;
}
