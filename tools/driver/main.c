/*
 * dbmbpf-cc and dbmbpf-c++: run clang with the pass and with dbmbpf.h on its include path. If the command
 * links, they also add the runtime, and afterwards edit the linked file (post_link.h).
 *
 * The pass takes its settings from environment variables, which reach it both in clang and, with link-time
 * optimization, in the linker.
 */
#include "base/support_file.h"
#include "layout/symbols.h"
#include "link_plan.h"
#include "post_link.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define MODE_OPTION "--dbmbpf="
/*
 * For use as a compiler launcher in CMake. The next argument is the compiler that the project would have run.
 * It is dropped, and options that only that compiler knows cause no warnings.
 */
#define REPLACE_OPTION "--dbmbpf-replace"

G_GNUC_PRINTF(1, 2) G_GNUC_NORETURN static void die(const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    g_autofree char *message = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    fprintf(stderr, DRIVER_NAME ": error: %s\n", message);
    exit(EXIT_FAILURE);
}

static char *support_path(const char *name)
{
    g_autoptr(GError) error = NULL;
    char *path = support_file_path(name, &error);

    if (!path)
        die("%s", error->message);
    return path;
}

static void choose_mode(const char *option)
{
    static const char *const known[] = {MODE_OPTION BUILD_COUNT, MODE_OPTION BUILD_BBV,
                                        MODE_OPTION BUILD_TRACE, MODE_OPTION BUILD_NOTES, NULL};

    if (!g_strv_contains(known, option))
        die("unknown option '%s'; use %s, %s, %s or %s", option, known[0], known[1], known[2], known[3]);
    g_setenv(PASS_BUILD_VARIABLE, option + strlen(MODE_OPTION), true);
}

/* Acts on the options that are dbmbpf's, and returns the arguments for clang. */
static GStrv take_own_options(char **arguments)
{
    g_autoptr(GStrvBuilder) kept = g_strv_builder_new();

    g_setenv(PASS_BUILD_VARIABLE, BUILD_COUNT, true);
    for (; *arguments; arguments++) {
        if (g_str_equal(*arguments, REPLACE_OPTION) && arguments[1]) {
            g_strv_builder_add_many(kept, "-Wno-unknown-warning-option", "-Wno-ignored-optimization-argument",
                                    NULL);
            arguments++;
        } else if (g_str_has_prefix(*arguments, "--dbmbpf")) {
            choose_mode(*arguments);
        } else {
            g_strv_builder_add(kept, *arguments);
        }
    }
    return g_strv_builder_end(kept);
}

static void add_compile_options(GStrvBuilder *command, const char *pass)
{
    g_autofree char *plugin = g_strconcat("-fpass-plugin=", pass, NULL);
    g_autofree char *include = support_path("include");

    /* Markers take their frame's address from the unwind information, so that is always made. */
    g_strv_builder_add_many(command, "--start-no-unused-arguments", plugin, "-D__DBMBPF__=1", "-isystem",
                            include, "-Xclang", "-funwind-tables=2", NULL);
    /* Reports by line need the inline chains, which -gsplit-dwarf would leave only in the .dwo files. */
    g_strv_builder_add_many(command, "-fsplit-dwarf-inlining", "--end-no-unused-arguments", NULL);
}

static void add_linker_option(GStrvBuilder *command, const char *option, const char *value)
{
    g_autofree char *whole = g_strconcat(option, value, NULL);

    g_strv_builder_add_many(command, "-Xlinker", whole, NULL);
}

static bool chooses_linker(char **arguments)
{
    for (; *arguments; arguments++) {
        if (g_str_has_prefix(*arguments, "-fuse-ld=") || g_str_has_prefix(*arguments, "--ld-path="))
            return true;
    }
    return false;
}

static void add_link_options(GStrvBuilder *command, const LinkPlan *link, char **arguments, const char *pass)
{
    bool changes_to_lld = link->by_lto_plugin && !link->by_lld;

    if (changes_to_lld && chooses_linker(arguments))
        die("-flto needs lld, the only linker that can run the pass; use -fuse-ld=lld or leave out -flto");
    if (changes_to_lld)
        g_strv_builder_add(command, "-fuse-ld=lld");
    if (link->by_lld || changes_to_lld)
        add_linker_option(command, "--load-pass-plugin=", pass);
    if (link->relocatable)
        return;
    g_autofree char *runtime = support_path(link->shared     ? "runtime_library.ar"
                                            : link->has_libc ? "runtime_executable.ar"
                                                             : "runtime_no_libc.ar");
    g_autofree char *for_other_compilers = support_path("libdbmbpf_runtime.a");

    /*
     * The whole runtime is linked. With link-time optimization, the references to it appear too late to pull
     * its objects from an archive.
     */
    g_strv_builder_add(command, "-Wl,--build-id,--whole-archive");
    add_linker_option(command, "", runtime);
    g_strv_builder_add(command, "-Wl,--no-whole-archive");
    /*
     * This link takes nothing from this archive. But CMake copies the libraries from this compiler's link
     * line into links that another compiler runs, which need it.
     */
    add_linker_option(command, "", for_other_compilers);
}

/*
 * ThinLTO's cache keys do not cover the pass or its settings, so a shared cache could hand back code without
 * twins. Use a subfolder for each pass, mode and kind of output.
 */
static void separate_thinlto_cache(GStrvBuilder *command, const LinkPlan *link, const char *pass)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(GMappedFile) file = g_mapped_file_new(pass, false, &error);

    if (!file)
        die("%s", error->message);
    g_autofree char *digest = g_compute_checksum_for_data(
        G_CHECKSUM_MD5, (const guchar *)g_mapped_file_get_contents(file), g_mapped_file_get_length(file));
    g_autofree char *folder =
        g_strconcat(link->thinlto_cache, "/dbmbpf-", digest, link->shared ? "-library" : "", "-",
                    g_getenv(PASS_BUILD_VARIABLE), NULL);

    add_linker_option(command, "--thinlto-cache-dir=", folder);
}

/* All zeros unless the output is a regular file. */
static struct stat status_of_output(const LinkPlan *link)
{
    struct stat status;

    return link->output && stat(link->output, &status) == 0 && S_ISREG(status.st_mode) ? status
                                                                                       : (struct stat){0};
}

/*
 * A half-edited file must not be left for make to take as up to date. So signals wait until the edit is over,
 * and the file is removed if the edit fails.
 */
static void edit_output(const char *path)
{
    g_autoptr(GError) error = NULL;
    bool has_functions = false;
    sigset_t all, before;

    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, &before);
    if (!post_link_edit(path, &has_functions, &error)) {
        unlink(path);
        die("%s", error->message);
    }
    sigprocmask(SIG_SETMASK, &before, NULL);
    if (!has_functions)
        fprintf(stderr,
                DRIVER_NAME
                ": warning: nothing in %s can be counted: none of its functions was compiled with "
                "dbmbpf-cc or dbmbpf-c++\n",
                path);
}

/*
 * With -### or -Wl,--version a link succeeds and writes nothing. A file with the output's name is then an
 * older one, which must not be edited.
 */
static bool was_written(const LinkPlan *link, const struct stat *before)
{
    struct stat now = status_of_output(link);

    return now.st_mode && (now.st_ino != before->st_ino || now.st_ctim.tv_sec != before->st_ctim.tv_sec ||
                           now.st_ctim.tv_nsec != before->st_ctim.tv_nsec);
}

static int run_link(char **command, const LinkPlan *link)
{
    g_autoptr(GError) error = NULL;
    struct stat before = status_of_output(link);
    int status = 0;

    if (!g_spawn_sync(NULL, command, NULL,
                      G_SPAWN_SEARCH_PATH | G_SPAWN_CHILD_INHERITS_STDIN | G_SPAWN_LEAVE_DESCRIPTORS_OPEN,
                      NULL, NULL, NULL, NULL, &status, &error))
        die("%s; install clang-15", error->message);
    if (status == 0 && !link->relocatable && was_written(link, &before))
        edit_output(link->output);
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

/* Build systems identify a compiler by the first lines of its version, so those stay clang's. */
static int print_version(void)
{
    g_autoptr(GError) error = NULL;
    g_autofree char *clang = NULL;

    if (!g_spawn_sync(NULL, (char *[]){DRIVER_COMPILER, "--version", NULL}, NULL, G_SPAWN_DEFAULT, NULL, NULL,
                      &clang, NULL, NULL, &error))
        die("%s; install clang-15", error->message);
    printf("%s" DRIVER_NAME " " DBMBPF_VERSION "\n", clang);
    return fflush(stdout) == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}

static int print_help(void)
{
    puts("Usage: " DRIVER_NAME " [" MODE_OPTION "MODE] [CLANG-OPTION...] FILE...\n\n"
         "Compile and link with clang 15, so that dbmbpf can count what the program executes.\n\n"
         "Options:\n"
         "  " MODE_OPTION BUILD_COUNT "  Give each function a counting twin (the default)\n"
         "  " MODE_OPTION BUILD_BBV "    Let twins also count instructions, for exact basic block vectors\n"
         "  " MODE_OPTION BUILD_TRACE "  All of bbv, and a third body that writes address traces\n"
         "  " MODE_OPTION BUILD_NOTES "  Make no twins: a smaller program, which can only be sampled\n"
         "  --help          Show this help; clang-15 --help lists the other options\n"
         "  --version       Show the versions of clang and dbmbpf\n\n"
         "Examples:\n"
         "  dbmbpf-cc -O2 -g service.c -o service\n"
         "  make CC=dbmbpf-cc CXX=dbmbpf-c++");
    return fflush(stdout) == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}

static int compile(char **words)
{
    g_auto(GStrv) arguments = take_own_options(words);
    g_autoptr(LinkPlan) link = link_plan_new(arguments);
    g_autofree char *pass = support_path("pass.so");
    g_autoptr(GStrvBuilder) builder = g_strv_builder_new();

    g_strv_builder_add(builder, DRIVER_COMPILER);
    add_compile_options(builder, pass);
    if (link)
        add_link_options(builder, link, arguments, pass);
    g_strv_builder_addv(builder, (const char **)arguments);
    if (link && link->thinlto_cache)
        separate_thinlto_cache(builder, link, pass);
    g_auto(GStrv) command = g_strv_builder_end(builder);

    if (link && link->shared)
        g_setenv(PASS_LIBRARY_VARIABLE, "1", true);
    if (link)
        return run_link(command, link);
    execvp(command[0], command);
    die("cannot run %s: %s; install clang-15", command[0], g_strerror(errno));
}

int main(int argc, char **argv)
{
    if (argc == 2 && g_str_equal(argv[1], "--version"))
        return print_version();
    if (argc == 2 && g_str_equal(argv[1], "--help"))
        return print_help();
    return compile(argv + (argc > 0));
}
