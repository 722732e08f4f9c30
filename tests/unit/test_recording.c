/* Writing and reading a recording, also one that is unfinished, foreign or damaged. */
#include "analysis/join/join.h"
#include "recording/losses.h"
#include "recording/sparse.h"
#include "sample.h"

#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define NOBODY 65534

static void write_sample(void)
{
    g_autoptr(RecordingWriter) writer = sample_start(true, true);

    recording_put_loss(writer, 1, LOSS_TICKS, "it's", 3);
    recording_put_loss(writer, 1, LOSS_TICKS, "it's", 4);
    recording_put_loss(writer, 0, LOSS_PROBES, NULL, 0);
    for (int i = 0; i < 2; i++)
        recording_add_ticks(writer, &(struct recording_ticks){
                                        .process = 1, .set = SET_OUTER, .module = 1, .block = 1, .count = 5});
    assert_true(recording_finish(writer, NULL));
}

static int count_files(void)
{
    g_autoptr(GDir) folder = g_dir_open(".", 0, NULL);
    int count = 0;

    while (g_dir_read_name(folder))
        count++;
    return count;
}

TEST(what_was_written_is_read)
{
    write_sample();

    g_autoptr(Recording) recording = recording_read(SAMPLE_PATH, NULL);
    const struct set *inner = recording->sets->pdata[SET_OUTER_INNER - 1];
    const struct ticks *ticks = recording->ticks->pdata[0];
    const struct recording_loss *loss = recording->losses->pdata[0];
    struct sparse_reader reader = sparse_start(inner->counters->values, SAMPLE_COUNTERS);

    assert_int_equal(count_files(), 1);
    assert_true(recording->finished);
    assert_string_equal(recording->info.command, "./sample 'x'");
    assert_int_equal(recording->modules->len, 1);
    assert_int_equal(inner->record.region, region_hash("inner", 5));
    assert_int_equal(inner->parent->record.id, SET_OUTER);
    assert_string_equal(inner->thread->process->name, "sample");
    assert_true(sparse_next(&reader) && reader.index == COUNTER_COPY_CALLS && reader.value == 2);
    assert_true(sparse_next(&reader) && reader.index == COUNTER_COPY_LENGTH && reader.value == 1000);
    assert_false(sparse_next(&reader));
    assert_int_equal(ticks->record.count, 10);
    assert_ptr_equal(ticks->block, &ticks->module->notes->blocks[1]);
    assert_int_equal(recording->losses->len, 1);
    assert_int_equal(loss->count, 4);
    assert_string_equal(loss->detail, "it's");
}

/*
 * Returns a stopped child that has committed the sample, and has put one more thread without committing it.
 */
static pid_t start_collector(void)
{
    int status = 0;
    pid_t child = fork();

    if (child == 0) {
        recording_put_thread(sample_start(true, true), &(struct recording_thread){.id = 3, .process = 1});
        raise(SIGSTOP);
        _exit(1);
    }
    assert_int_equal(waitpid(child, &status, WUNTRACED), child);
    assert_true(WIFSTOPPED(status));
    return child;
}

static bool reads_without_write_access(const char *path)
{
    g_autoptr(GDir) folder = g_dir_open(".", 0, NULL);
    int status = 0;

    for (const char *name; (name = g_dir_read_name(folder));)
        chmod(name, 0444);
    chmod(".", 0555);

    pid_t child = fork();
    if (child == 0) {
        struct recording *recording =
            getuid() != 0 || setuid(NOBODY) == 0 ? recording_read(path, NULL) : NULL;

        _exit(!recording || recording->finished || recording->threads->len != 2);
    }
    waitpid(child, &status, 0);
    chmod(".", 0700);
    return status == 0;
}

TEST(a_running_or_killed_collector_leaves_its_last_commit)
{
    pid_t collector = start_collector();
    bool readable_while_running = reads_without_write_access(SAMPLE_PATH);

    kill(collector, SIGKILL);
    waitpid(collector, NULL, 0);
    assert_true(readable_while_running);
    assert_true(reads_without_write_access(SAMPLE_PATH));
    assert_true(recording_rename(SAMPLE_PATH, "old", NULL));
    assert_int_equal(access("old-wal", F_OK), 0);
    assert_true(reads_without_write_access("old"));
    assert_int_equal(rename("old", "alone ?#%"), 0);
    assert_true(reads_without_write_access("alone ?#%"));
}

static void expect_unreadable(const char *path, enum dbmbpf_error code, const char *words)
{
    GError *error = NULL;

    assert_null(recording_read(path, &error));
    expect_error(&error, code, words);
}

static void expect_after(const char *sql, enum dbmbpf_error code, const char *words)
{
    unlink(SAMPLE_PATH);
    write_sample();
    sample_alter(sql);
    expect_unreadable(SAMPLE_PATH, code, words);
}

TEST(other_files_get_their_own_errors)
{
    g_file_set_contents("empty", "", -1, NULL);
    g_file_set_contents("text", "some text\n", -1, NULL);
    mkfifo("pipe", 0600);
    expect_unreadable("missing", DBMBPF_ERROR_NOT_FOUND, "missing: no such file");
    expect_unreadable("empty", DBMBPF_ERROR_DAMAGED, "is empty");
    expect_unreadable("text", DBMBPF_ERROR_FOREIGN, "not a dbmbpf recording");
    expect_unreadable("pipe", DBMBPF_ERROR_FOREIGN, "not a regular file");
    expect_after("PRAGMA application_id = 0", DBMBPF_ERROR_FOREIGN, "not a dbmbpf recording");
    expect_after("PRAGMA user_version = 3", DBMBPF_ERROR_VERSION, "newer");
}

TEST(a_recording_at_odds_with_itself_is_refused)
{
    static const char *const edits[] = {
        "DELETE FROM info",
        "DELETE FROM threads",
        "UPDATE sets SET parent = id WHERE id = 2",
        "UPDATE sets SET parent = 3 WHERE id = 2",
        "UPDATE sets SET latencies = x'ff7f01'",
        "UPDATE ticks SET block = 1000",
        "UPDATE ticks SET place = -1",
    };

    for (size_t i = 0; i < G_N_ELEMENTS(edits); i++)
        expect_after(edits[i], DBMBPF_ERROR_DAMAGED, "damaged");
    expect_after("DROP TABLE losses; CREATE VIEW losses AS WITH RECURSIVE r(n) AS "
                 "(SELECT 1 UNION SELECT n + 1 FROM r) SELECT 0, '', '', n FROM r",
                 DBMBPF_ERROR_DAMAGED, "altered");
}

TEST(truncation_is_refused)
{
    struct stat status;

    write_sample();
    stat(SAMPLE_PATH, &status);
    for (off_t size = status.st_size - 256; size > 0; size -= 256) {
        assert_int_equal(truncate(SAMPLE_PATH, size), 0);
        expect_unreadable(SAMPLE_PATH, DBMBPF_ERROR_DAMAGED, "truncated");
    }
}

TEST(damage_is_refused_or_harmless)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    g_autofree char *sound = NULL;
    struct grouping grouping;
    gsize size = 0;
    int accepted = 0;

    write_sample();
    g_file_get_contents(SAMPLE_PATH, &sound, &size, NULL);
    grouping_parse("region,thread,block", &grouping, NULL);
    for (int round = 0; round < 1000; round++) {
        g_autofree char *bytes = g_memdup2(sound, size);
        g_autoptr(GError) error = NULL;
        int at = 0;

        /* Most of the file is unused space. */
        while (sound[at = g_rand_int_range(random, 0, (int)size)] == 0)
            continue;
        bytes[at] = (char)g_rand_int(random);
        g_file_set_contents_full("damaged", bytes, (gssize)size, G_FILE_SET_CONTENTS_NONE, 0600, NULL);

        g_autoptr(Recording) recording = recording_read("damaged", &error);
        g_autoptr(Join) join = recording ? join_new(recording, &grouping, &error) : NULL;
        assert_true(!join == (error != NULL));
        accepted += join != NULL;
    }
    assert_in_range(accepted, 50, 950);
}

TEST(the_writer_follows_no_link)
{
    GError *error = NULL;

    g_file_set_contents("file", "", -1, NULL);
    assert_int_equal(symlink("file", "link"), 0);
    assert_null(recording_writer_open("link", &(struct recording_info){0}, &error));
    expect_error(&error, DBMBPF_ERROR_SYSTEM, "cannot write link");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(what_was_written_is_read),
        SCRATCH_TEST(a_running_or_killed_collector_leaves_its_last_commit),
        SCRATCH_TEST(other_files_get_their_own_errors),
        SCRATCH_TEST(a_recording_at_odds_with_itself_is_refused),
        SCRATCH_TEST(truncation_is_refused),
        SCRATCH_TEST(damage_is_refused_or_harmless),
        SCRATCH_TEST(the_writer_follows_no_link),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
