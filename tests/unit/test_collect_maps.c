/* What the collector remembers of a process's past: where its code was, and which threads it had. */
#include "collect/modules/code_map.h"
#include "collect/snapshot/thread_list.h"
#include "fixture.h"

#include <sys/prctl.h>

static const struct code_file first = {.name = "first"};
static const struct code_file second = {.name = "second"};

static const struct code_file *add(struct code_map *map, const struct code_file *file, uint64_t start,
                                   uint64_t end, uint64_t offset)
{
    return code_map_add(
        map, &(struct code_mapping){.mapping = {.start = start, .end = end, .offset = offset}, .file = file});
}

static const struct code_file *file_at(struct code_map *map, uint64_t address, uint32_t generation)
{
    struct code_mapping code;

    return code_map_find(map, address, generation, &code) ? code.file : NULL;
}

TEST(an_address_leads_to_the_file_that_was_there_at_the_time)
{
    struct code_map *map = code_map_new();

    assert_null(add(map, &first, 0x1000, 0x3000, 0));
    assert_null(file_at(map, 0xfff, 0));
    assert_null(file_at(map, 0x3000, 0));

    assert_ptr_equal(add(map, &second, 0x2000, 0x4000, 0), &first);
    assert_int_equal(code_map_generation(map), 1);
    assert_ptr_equal(file_at(map, 0x2000, 0), &first);
    assert_ptr_equal(file_at(map, 0x2000, 1), &second);
    assert_null(file_at(map, 0x1000, 1));
    /* A tick may come before the collector has seen the mapping that it fell in. */
    assert_ptr_equal(file_at(map, 0x3000, 0), &second);
    code_map_free(map);
}

TEST(parts_of_one_load_do_not_replace_each_other)
{
    struct code_map *map = code_map_new();

    add(map, &first, 0x1000, 0x3000, 0);
    assert_null(add(map, &first, 0x1000, 0x3000, 0));
    assert_null(add(map, &first, 0x2000, 0x5000, 0x1000));
    assert_int_equal(code_map_generation(map), 0);
    assert_ptr_equal(file_at(map, 0x4fff, 0), &first);

    assert_ptr_equal(add(map, &first, 0x4000, 0x6000, 0), &first);
    assert_int_equal(code_map_generation(map), 1);
    code_map_free(map);
}

TEST(code_that_was_closed_gives_up_its_place_at_a_known_time)
{
    struct code_map *map = code_map_new();

    add(map, &first, 0x1000, 0x2000, 0);
    code_map_close(map, 0x1800);
    assert_int_equal(code_map_generation(map), 1);
    /* It is still found there until other code comes. */
    assert_ptr_equal(file_at(map, 0x1000, 1), &first);

    assert_null(add(map, &second, 0x1000, 0x2000, 0));
    assert_int_equal(code_map_generation(map), 1);
    assert_ptr_equal(file_at(map, 0x1000, 0), &first);
    assert_ptr_equal(file_at(map, 0x1000, 1), &second);
    code_map_free(map);
}

TEST(a_map_forgets_its_oldest_mappings)
{
    struct code_map *map = code_map_new();

    add(map, &first, 0x1000, 0x2000, 0);
    for (uint64_t load = 1; load <= 1024; load++)
        add(map, &second, 0x1000, 0x2000, load * 0x1000);
    assert_ptr_equal(file_at(map, 0x1000, 0), &first);
    add(map, &second, 0x1000, 0x2000, 0);
    assert_ptr_equal(file_at(map, 0x1000, 0), &second);
    code_map_free(map);
}

struct waiting_thread {
    GAsyncQueue *started;
    GAsyncQueue *may_end;
};

static void *report_and_wait(void *data)
{
    struct waiting_thread *waiting = data;

    prctl(PR_SET_NAME, "listed");
    g_async_queue_push(waiting->started, GINT_TO_POINTER(gettid()));
    return g_async_queue_pop(waiting->may_end);
}

/* The kernel lists a thread for a moment after it can be joined. */
static void await_removal(const struct proc *proc, pid_t tid)
{
    for (char *name; (name = proc_thread_name(proc, tid)); g_free(name))
        g_thread_yield();
}

TEST(a_thread_has_ended_once_an_update_lacks_it)
{
    struct proc *proc = proc_open(getpid(), NULL);
    struct thread_list *list = thread_list_new();
    struct waiting_thread waiting = {g_async_queue_new(), g_async_queue_new()};
    GThread *thread = g_thread_new(NULL, report_and_wait, &waiting);
    pid_t tid = GPOINTER_TO_INT(g_async_queue_pop(waiting.started));

    assert_string_equal(thread_list_find(list, tid, 0).name, "");
    assert_true(thread_list_update(list, proc));
    assert_true(thread_list_find(list, tid, 0).last_seen == UINT64_MAX);

    g_async_queue_push(waiting.may_end, &waiting);
    g_thread_join(thread);
    await_removal(proc, tid);
    assert_true(thread_list_update(list, proc));

    struct thread_list_entry ended = thread_list_find(list, tid, 0);
    assert_string_equal(ended.name, "listed");
    assert_true(ended.last_seen > 0 && ended.last_seen < UINT64_MAX);
    /* The arena may show that it ran after it was last listed, or even after the last update. */
    assert_true(thread_list_find(list, tid, ended.last_seen + 1).last_seen == ended.last_seen + 1);
    assert_true(thread_list_find(list, tid, UINT64_MAX - 1).last_seen == UINT64_MAX);
    assert_true(thread_list_find(list, getpid(), 0).last_seen == UINT64_MAX);

    g_async_queue_unref(waiting.started);
    g_async_queue_unref(waiting.may_end);
    thread_list_free(list);
    proc_unref(proc);
}

TEST(names_are_read_again_only_on_request)
{
    struct proc *proc = proc_open(getpid(), NULL);
    struct thread_list *list = thread_list_new();

    prctl(PR_SET_NAME, "before");
    thread_list_update(list, proc);
    prctl(PR_SET_NAME, "after");
    thread_list_update(list, proc);
    assert_string_equal(thread_list_find(list, getpid(), 0).name, "before");
    thread_list_rename(list, proc);
    assert_string_equal(thread_list_find(list, getpid(), 0).name, "after");
    thread_list_free(list);
    proc_unref(proc);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_address_leads_to_the_file_that_was_there_at_the_time),
        cmocka_unit_test(parts_of_one_load_do_not_replace_each_other),
        cmocka_unit_test(code_that_was_closed_gives_up_its_place_at_a_known_time),
        cmocka_unit_test(a_map_forgets_its_oldest_mappings),
        cmocka_unit_test(a_thread_has_ended_once_an_update_lacks_it),
        cmocka_unit_test(names_are_read_again_only_on_request),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
