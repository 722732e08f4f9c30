/* A region that reaches a co_await. Each await passes control on by a tail call, or the stack overflows. */
#include "spend.h"

#include <dbmbpf.h>

#if __cplusplus >= 202002L
#include <coroutine>

struct Task {
    struct promise_type;
    using Handle = std::coroutine_handle<promise_type>;

    struct Finish : std::suspend_always {
        static std::coroutine_handle<> await_suspend(Handle done) noexcept { return done.promise().next; }
    };
    struct promise_type {
        std::coroutine_handle<> next = std::noop_coroutine();

        Task get_return_object() { return {Handle::from_promise(*this)}; }
        static std::suspend_always initial_suspend() noexcept { return {}; }
        static Finish final_suspend() noexcept { return {}; }
        static void return_void() {}
        static void unhandled_exception() {}
    };

    Handle handle;

    ~Task() { handle.destroy(); }
    static bool await_ready() { return false; }
    static void await_resume() {}
    Handle await_suspend(std::coroutine_handle<> waiter) const
    {
        handle.promise().next = waiter;
        return handle;
    }
};

NOINLINE static Task leaf()
{
    spend(1);
    co_return;
}

static Task top()
{
    DBMBPF_SCOPE("top");
    spend(7);
    for (int i = 0; i < 1000000; i++)
        co_await leaf();
}

int main()
{
    top().handle.resume();
}
#endif
