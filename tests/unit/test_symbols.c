/*
 * Symbols and separate debug files. The tests read this program's own executable, and copies made with
 * binutils.
 */
#include "elf/debug_file.h"
#include "elf/file.h"
#include "elf/symbols.h"
#include "fixture.h"

#include <fcntl.h>
#include <ftw.h>
#include <link.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

static __attribute__((noinline)) int landmark(void)
{
    return getpid();
}

static int find_offset(struct dl_phdr_info *info, size_t size G_GNUC_UNUSED, void *offset)
{
    for (int i = 0; i < info->dlpi_phnum; i++) {
        const Elf64_Phdr *segment = &info->dlpi_phdr[i];
        uint64_t within = (uintptr_t)landmark - info->dlpi_addr - segment->p_vaddr;

        if (segment->p_type == PT_LOAD && within < segment->p_filesz)
            *(uint64_t *)offset = segment->p_offset + within;
    }
    return 1;
}

static void run(const char *command)
{
    int status = 0;

    assert_true(g_spawn_command_line_sync(command, NULL, NULL, &status, NULL));
    assert_int_equal(status, 0);
}

/* Makes a root folder with /bin/program, which is stripped, and program.debug outside it. */
static int set_up(void **state)
{
    g_autofree char *copy = g_strdup_printf("cp /proc/%d/exe whole", getpid());

    if (enter_scratch_folder(state) != 0 || g_mkdir_with_parents("root/bin", 0700) != 0)
        return -1;
    run(copy);
    run("objcopy --only-keep-debug whole program.debug");
    run("objcopy --strip-all --add-gnu-debuglink=program.debug whole root/bin/program");
    return 0;
}

static int remove_entry(const char *path, const struct stat *status G_GNUC_UNUSED, int type G_GNUC_UNUSED,
                        struct FTW *walk G_GNUC_UNUSED)
{
    return remove(path);
}

static int tear_down(void **state)
{
    return nftw("root", remove_entry, 8, FTW_DEPTH | FTW_PHYS) || leave_scratch_folder(state);
}

static bool names_landmark(const char *path)
{
    int fd = open(path, O_RDONLY), root = open("root", O_PATH);
    int debug = debug_file_open(fd, root, "/bin/program");
    g_autoptr(Symbols) symbols = symbols_read(fd, debug);
    uint64_t offset = 0;

    close(fd);
    close(root);
    close(debug);
    dl_iterate_phdr(find_offset, &offset);
    assert_null(symbols_find(symbols, 0));

    const struct elf_symbol *symbol = symbols_find(symbols, offset + 1);
    return symbol && g_str_equal(symbol->name, "landmark");
}

TEST(static_functions_are_named_until_stripped)
{
    assert_true(names_landmark("whole"));
    assert_false(names_landmark("root/bin/program"));
    assert_false(names_landmark("/dev/null"));
}

TEST(a_debug_file_is_found_by_its_link)
{
    run("cp program.debug root/bin");
    assert_true(names_landmark("root/bin/program"));
}

TEST(a_debug_file_is_found_by_build_id_through_a_link_within_the_root)
{
    assert_int_equal(g_mkdir_with_parents("root/usr/lib/debug/.build-id/01", 0700), 0);
    run("cp program.debug root/elsewhere");
    assert_int_equal(symlink("/elsewhere", "root/usr/lib/debug/.build-id/01/23456789abcdef.debug"), 0);
    assert_true(names_landmark("root/bin/program"));
}

TEST(a_debug_file_of_another_build_is_ignored)
{
    run("objcopy --remove-section=.note.gnu.build-id program.debug root/bin/program.debug");
    assert_false(names_landmark("root/bin/program"));
}

TEST(links_do_not_lead_out_of_the_root)
{
    g_autofree char *absolute = g_canonicalize_filename("program.debug", NULL);

    assert_int_equal(mkdir("root/bin/.debug", 0700), 0);
    assert_int_equal(symlink(absolute, "root/bin/.debug/program.debug"), 0);
    assert_int_equal(symlink("../../program.debug", "root/bin/program.debug"), 0);
    assert_int_equal(access("root/bin/program.debug", R_OK), 0);
    assert_false(names_landmark("root/bin/program"));
}

TEST(a_pipe_is_not_waited_for)
{
    assert_int_equal(mkfifo("root/bin/program.debug", 0600), 0);
    assert_false(names_landmark("root/bin/program"));
}

#define ROOT_TEST(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

static int stop_flipping;

static void *flip_section_count(void *fd)
{
    for (Elf64_Half count = 0; !g_atomic_int_get(&stop_flipping); count ^= 1)
        (void)!pwrite(GPOINTER_TO_INT(fd), &count, sizeof count, offsetof(Elf64_Ehdr, e_shnum));
    return NULL;
}

/* With a count of 0, libelf takes the first section's size for the count, and allocates for as many. */
TEST(a_header_that_changes_cannot_get_past_the_check)
{
    const struct {
        Elf64_Ehdr header;
        Elf64_Shdr sections[100];
    } contents = {
        {.e_ident = {ELFMAG0, 'E', 'L', 'F', ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
         .e_version = EV_CURRENT,
         .e_shoff = sizeof(Elf64_Ehdr),
         .e_shentsize = sizeof(Elf64_Shdr),
         .e_shnum = 1},
        {{.sh_size = 100}},
    };
    int fd = open("changing", O_RDWR | O_CREAT, 0600);
    size_t most = 0;

    assert_int_equal(write(fd, &contents, sizeof contents), sizeof contents);
    GThread *flipper = g_thread_new("flipper", flip_section_count, GINT_TO_POINTER(fd));
    for (int i = 0; i < 20000 || !most; i++) {
        g_auto(ElfFile) file = file_begin(fd);
        size_t count = 0;

        elf_getshdrnum(file.elf, &count);
        most = MAX(most, count);
    }
    g_atomic_int_set(&stop_flipping, 1);
    g_thread_join(flipper);
    close(fd);
    assert_int_equal(most, 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(a_header_that_changes_cannot_get_past_the_check),
        ROOT_TEST(static_functions_are_named_until_stripped),
        ROOT_TEST(a_debug_file_is_found_by_its_link),
        ROOT_TEST(a_debug_file_is_found_by_build_id_through_a_link_within_the_root),
        ROOT_TEST(a_debug_file_of_another_build_is_ignored),
        ROOT_TEST(links_do_not_lead_out_of_the_root),
        ROOT_TEST(a_pipe_is_not_waited_for),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
