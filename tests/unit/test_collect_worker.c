/* Jobs that go wrong in each way, and what a job cannot do. */
#include "collect/workers/worker.h"
#include "collect/workers/worker_server.h"
#include "fixture.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#define JOB(name)                                                                                            \
    static bool name(const struct worker_job *job G_GNUC_UNUSED, GByteArray *output G_GNUC_UNUSED,           \
                     GError **error G_GNUC_UNUSED)

static struct worker_job job_of(bool (*run)(const struct worker_job *, GByteArray *, GError **))
{
    return (struct worker_job){.run = run, .limits = worker_limits_quick()};
}

static void expect_failure(const struct worker_job *job, int stop, enum dbmbpf_error code, const char *words)
{
    GError *error = NULL;

    assert_null(worker_run(job, stop, NULL, &error));
    expect_error(&error, code, words);
}

static void expect_success(const struct worker_job *job)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(GBytes) output = worker_run(job, -1, NULL, &error);

    assert_string_equal(error ? error->message : "", "");
    assert_non_null(output);
}

JOB(read_file)
{
    g_byte_array_set_size(output, (guint)job->number);
    return pread(job->files[0], output->data, output->len, 0) == output->len ||
           (fail)(error, DBMBPF_ERROR_DAMAGED, "%s is short", job->text);
}

TEST(a_job_gives_its_output_or_its_error)
{
    const size_t size = 900000;
    struct worker_job job = job_of(read_file);

    job.files[job.file_count++] = memfd_create("input", 0);
    job.number = size;
    strcpy(job.text, "input");
    assert_int_equal(pwrite(job.files[0], "end", 3, (off_t)size - 3), 3);

    g_autoptr(GBytes) output = worker_run(&job, -1, NULL, NULL);
    assert_int_equal(g_bytes_get_size(output), size);
    assert_memory_equal((const char *)g_bytes_get_data(output, NULL) + size - 3, "end", 3);
    job.limits.output = size - 1;
    expect_failure(&job, -1, DBMBPF_ERROR_LIMIT, "takes too much memory");
    job.number++;
    expect_failure(&job, -1, DBMBPF_ERROR_DAMAGED, "input is short");
    close(job.files[0]);
}

JOB(crash)
{
    __builtin_trap();
}

JOB(spin)
{
    for (;;)
        __asm__ volatile("");
}

JOB(sleep_for_good)
{
    GMutex lock = {0};

    for (;;)
        g_mutex_lock(&lock);
}

JOB(allocate)
{
    g_byte_array_set_size(output, (guint)job->limits.memory);
    return true;
}

TEST(a_job_that_goes_wrong_says_how)
{
    struct worker_job job = job_of(crash);

    expect_failure(&job, -1, DBMBPF_ERROR_SYSTEM, "crashed");
    job.run = allocate;
    expect_failure(&job, -1, DBMBPF_ERROR_LIMIT, "more than 1024 MiB of memory");
    job.run = spin;
    job.limits.seconds = 100;
    expect_failure(&job, -1, DBMBPF_ERROR_LIMIT, "more than 1 s");
    job.run = sleep_for_good;
    job.limits.seconds = 2;
    expect_failure(&job, -1, DBMBPF_ERROR_LIMIT, "more than 2 s");
}

TEST(a_job_can_be_stopped)
{
    struct worker_job job = job_of(sleep_for_good);
    int stop = eventfd(1, 0);

    expect_failure(&job, stop, DBMBPF_ERROR_SYSTEM, "stopped");
    close(stop);
}

static bool is_refused(long result, const char *what, GError **error)
{
    return (result < 0 && errno == EPERM) || (fail)(error, DBMBPF_ERROR_SYSTEM, "%s is allowed", what);
}

/* The signal is 0, which only asks whether one may be sent. */
JOB(try_other_calls)
{
    for (int fd = STDERR_FILENO + 1, open = 0; fd < 1024; fd++) {
        if (fcntl(fd, F_GETFD) >= 0 && ++open > 1)
            return (fail)(error, DBMBPF_ERROR_SYSTEM, "more than the socket for replies is open");
    }
    return is_refused(open("/proc/self/status", O_RDONLY), "open", error) &&
           is_refused(socket(AF_UNIX, SOCK_STREAM, 0), "socket", error) &&
           is_refused(memfd_create("more", 0), "memfd_create", error) &&
           is_refused(kill((pid_t)job->number, 0), "kill", error) &&
           is_refused(fcntl(STDIN_FILENO, F_SETOWN, 0), "F_SETOWN", error) &&
           is_refused(syscall(SYS_fork), "fork", error);
}

TEST(a_job_has_nothing_but_its_files)
{
    struct worker_job job = job_of(try_other_calls);

    job.number = (uint64_t)getpid();
    expect_success(&job);
}

JOB(read_own_status)
{
    int status = open("/proc/self/status", O_RDONLY);

    g_byte_array_set_size(output, 16384);
    memset(output->data, 0, output->len);
    return worker_confine(&job->limits, error) &&
           (pread(status, output->data, output->len - 1, 0) > 0 || fail_errno(error, errno, "no status"));
}

TEST(a_worker_gives_up_root_and_all_capabilities)
{
    struct worker_job job = job_of(read_own_status);

    job.keeps_privileges = true;
    g_autoptr(GBytes) output = worker_run(&job, -1, NULL, NULL);
    const char *status = g_bytes_get_data(output, NULL);
    unsigned user = geteuid() == 0 ? 65533 : geteuid();
    g_autofree char *users = g_strdup_printf("Uid:\t%1$u\t%1$u\t%1$u\t%1$u\n", user);

    assert_non_null(strstr(status, users));
    assert_non_null(strstr(status, "CapPrm:\t0000000000000000\nCapEff:\t0000000000000000\n"));
    assert_non_null(strstr(status, "NoNewPrivs:\t1\nSeccomp:\t2\n"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_job_gives_its_output_or_its_error),
        cmocka_unit_test(a_job_that_goes_wrong_says_how),
        cmocka_unit_test(a_job_can_be_stopped),
        cmocka_unit_test(a_job_has_nothing_but_its_files),
        cmocka_unit_test(a_worker_gives_up_root_and_all_capabilities),
    };

    workers_start();
    return cmocka_run_group_tests(tests, NULL, NULL);
}
