/* The exec mark, set on the test's own process. */
#include "collect/control/exec_mark.h"
#include "fixture.h"

#include <unistd.h>

/* Round, since a mark drops the low bits. */
#define EXPIRY (UINT64_C(1) << 40)

static void set_limit(rlim_t soft)
{
    assert_int_equal(setrlimit(RLIMIT_LOCKS, &(struct rlimit){soft, RLIM_INFINITY}), 0);
}

static rlim_t own_limit(void)
{
    struct rlimit limit;

    assert_int_equal(getrlimit(RLIMIT_LOCKS, &limit), 0);
    return limit.rlim_cur;
}

static uint64_t own_expiry(void)
{
    struct proc *self = proc_open(getpid(), NULL);
    uint64_t expiry = exec_mark_expiry(self);

    proc_unref(self);
    return expiry;
}

TEST(an_ordinary_limit_is_no_mark)
{
    set_limit(RLIM_INFINITY);
    assert_int_equal(own_expiry(), 0);
    set_limit(1000);
    assert_int_equal(own_expiry(), 0);
}

TEST(the_limit_comes_back_after_several_renewals)
{
    rlim_t original = RLIM_INFINITY;

    set_limit(1000);
    for (uint64_t until = EXPIRY; until <= 3 * EXPIRY; until += EXPIRY) {
        exec_mark_renew(getpid(), &original, until);
        assert_int_equal(own_expiry(), until);
    }
    exec_mark_remove(getpid(), original);
    assert_int_equal(own_limit(), 1000);
}

TEST(a_mark_never_outlasts_the_heartbeat)
{
    exec_mark_renew(getpid(), &(rlim_t){0}, 2 * EXPIRY - 1);
    assert_in_range(own_expiry(), EXPIRY, 2 * EXPIRY - 1);
}

TEST(a_limit_that_the_process_sets_meanwhile_is_kept)
{
    rlim_t original = RLIM_INFINITY;

    exec_mark_renew(getpid(), &original, EXPIRY);
    set_limit(7);
    exec_mark_renew(getpid(), &original, EXPIRY);
    exec_mark_remove(getpid(), original);
    assert_int_equal(own_limit(), 7);
    set_limit(8);
    exec_mark_remove(getpid(), original);
    assert_int_equal(own_limit(), 8);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_ordinary_limit_is_no_mark),
        cmocka_unit_test(the_limit_comes_back_after_several_renewals),
        cmocka_unit_test(a_mark_never_outlasts_the_heartbeat),
        cmocka_unit_test(a_limit_that_the_process_sets_meanwhile_is_kept),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
