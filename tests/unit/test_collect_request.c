/* The request that options lead to, and the page that holds it in a launch. */
#include "collect/launch/gate_page.h"
#include "collect/session/request.h"
#include "fixture.h"
#include "layout/region.h"

#include <sys/mman.h>
#include <unistd.h>

#define REQUEST(...) request_from_options(&(struct record_options){__VA_ARGS__})

TEST(a_launched_process_waits_for_answers_only_if_it_must)
{
    assert_false(REQUEST(.scope = SCOPE_COMMAND).answers);
    assert_true(REQUEST(.scope = SCOPE_COMMAND, .event_count = 1).answers);
    assert_true(REQUEST(.scope = SCOPE_COMMAND, .keeps_targets = true).answers);
    assert_true(REQUEST(.scope = SCOPE_COMMAND, .traces = true).answers);
    assert_true(REQUEST(.scope = SCOPE_PID).answers);
}

TEST(only_exact_mode_has_intervals)
{
    assert_int_equal(REQUEST(.mode = MODE_EXACT).interval, RECORD_DEFAULT_INTERVAL);
    assert_int_equal(REQUEST(.mode = MODE_EXACT, .interval = 5000).interval, 5000);
    assert_int_equal(REQUEST(.mode = MODE_SAMPLED).interval, 0);
    assert_true(REQUEST(.mode = MODE_SAMPLED).in_bursts);
}

TEST(regions_are_asked_for_by_their_hashes)
{
    char *names[] = {"parse", "reply", NULL};
    struct control_request request = REQUEST(.regions = names);

    assert_int_equal(request.region_count, 2);
    assert_int_equal(request.regions[1], region_hash("reply", strlen("reply")));
}

static struct launch_page contents_of(const struct gate_page *page)
{
    struct launch_page contents;

    assert_int_equal(pread(gate_page_fd(page), &contents, sizeof(contents), 0), sizeof(contents));
    return contents;
}

TEST(each_change_to_the_request_has_a_new_epoch)
{
    struct gate_page *page = gate_page_new(&(struct control_request){.session = 7}, NULL);

    assert_int_equal(contents_of(page).request.session, 7);
    gate_page_set_burst(page, 3);
    assert_int_equal(contents_of(page).request.burst, 3);
    assert_int_equal(contents_of(page).gate.epoch, 2);
    gate_page_withdraw(page);
    assert_int_equal(contents_of(page).request.session, 0);
    assert_int_equal(contents_of(page).gate.epoch, 3);
    gate_page_free(page);
}

TEST(the_kernel_lowers_the_gate_when_its_holder_ends)
{
    struct gate_page *page = gate_page_new(&(struct control_request){0}, NULL);

    assert_int_not_equal(contents_of(page).gate.semaphore, 0);
    gate_page_lower(page);
    assert_int_equal(contents_of(page).gate.semaphore, 0);
    gate_page_free(page);
}

TEST(the_page_is_sealed)
{
    struct gate_page *page = gate_page_new(&(struct control_request){0}, NULL);
    int fd = gate_page_fd(page);

    assert_int_equal(ftruncate(fd, 0), -1);
    assert_int_equal(pwrite(fd, "", 1, 0), -1);
    assert_ptr_equal(mmap(NULL, CONTROL_GATE_PAGE, PROT_WRITE, MAP_SHARED, fd, 0), MAP_FAILED);
    gate_page_free(page);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_launched_process_waits_for_answers_only_if_it_must),
        cmocka_unit_test(only_exact_mode_has_intervals),
        cmocka_unit_test(regions_are_asked_for_by_their_hashes),
        cmocka_unit_test(each_change_to_the_request_has_a_new_epoch),
        cmocka_unit_test(the_kernel_lowers_the_gate_when_its_holder_ends),
        cmocka_unit_test(the_page_is_sealed),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
