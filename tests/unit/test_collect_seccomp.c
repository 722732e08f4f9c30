/* Seccomp filters, judged against the calls that the runtime makes. None is installed. */
#include "collect/kernel/seccomp.h"
#include "fixture.h"
#include "layout/seccomp.h"

#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define RETURN(action) BPF_STMT(BPF_RET | BPF_K, action)

static GPtrArray *no_filters(void)
{
    return g_ptr_array_new_with_free_func((GDestroyNotify)g_bytes_unref);
}

/* Adds a filter that kills for the call, or if `bits` is not 0, only when its third argument has one of
 * those. */
static GPtrArray *forbid(GPtrArray *filters, unsigned call, unsigned bits)
{
    const struct sock_filter steps[] = {
        LOAD(nr),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, bits ? 0 : 2, 3),
        LOAD(args[2]),
        BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, bits, 0, 1),
        RETURN(SECCOMP_RET_KILL_PROCESS),
        RETURN(SECCOMP_RET_ALLOW),
    };

    g_ptr_array_add(filters, g_bytes_new(steps, sizeof(steps)));
    return filters;
}

/* Both take over the filters. */
static void expect_accepted(GPtrArray *filters, bool must_keep_arena)
{
    bool keeps_arena = !must_keep_arena;

    assert_true(seccomp_check(filters, &keeps_arena, NULL));
    assert_int_equal(keeps_arena, must_keep_arena);
    g_ptr_array_unref(filters);
}

static void expect_refused(GPtrArray *filters, const char *words)
{
    GError *error = NULL;

    assert_false(seccomp_check(filters, &(bool){false}, &error));
    expect_error(&error, DBMBPF_ERROR_UNSUPPORTED, words);
    g_ptr_array_unref(filters);
}

TEST(filters_that_spare_the_runtime_are_accepted)
{
    expect_accepted(no_filters(), false);
    expect_accepted(forbid(no_filters(), SYS_reboot, 0), false);
}

TEST(the_forbidden_calls_of_all_filters_are_named_once_each)
{
    expect_refused(forbid(forbid(no_filters(), SYS_madvise, 0), SYS_memfd_create, 0),
                   "calls memfd_create, madvise;");
}

TEST(arguments_are_judged_as_the_runtime_passes_them)
{
    expect_accepted(forbid(no_filters(), SYS_mmap, PROT_EXEC), false);
    expect_refused(forbid(no_filters(), SYS_mmap, PROT_WRITE), "calls mmap;");
}

TEST(an_argument_that_varies_must_pass_with_any_value)
{
    expect_refused(forbid(no_filters(), SYS_mremap, 1U << 30), "calls mremap;");
}

TEST(a_process_that_cannot_release_its_arena_still_counts)
{
    expect_accepted(forbid(no_filters(), SYS_getdents64, 0), true);
}

TEST(strict_mode_allows_nothing)
{
    GPtrArray *filters = no_filters();

    g_ptr_array_add(filters, g_bytes_new(NULL, 0));
    expect_refused(filters, "might kill it");
}

TEST(unreadable_filters_are_not_taken_for_none)
{
    GError *error = NULL;

    assert_false(seccomp_check(NULL, &(bool){false}, &error));
    expect_error(&error, DBMBPF_ERROR_SYSTEM, "cannot be read");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(filters_that_spare_the_runtime_are_accepted),
        cmocka_unit_test(the_forbidden_calls_of_all_filters_are_named_once_each),
        cmocka_unit_test(arguments_are_judged_as_the_runtime_passes_them),
        cmocka_unit_test(an_argument_that_varies_must_pass_with_any_value),
        cmocka_unit_test(a_process_that_cannot_release_its_arena_still_counts),
        cmocka_unit_test(strict_mode_allows_nothing),
        cmocka_unit_test(unreadable_filters_are_not_taken_for_none),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
