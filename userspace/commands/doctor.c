#include "commands/doctor.h"

#include "collect/dry_run.h"
#include "collect/kernel/capability.h"
#include "commands/cli/command_line.h"
#include "commands/cli/messages.h"
#include "commands/printing/folder.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const struct command_syntax syntax = {
    .summary = "Say what this machine supports, what each part enables, and how to get the rest.\n"
               "The status is 1 if record could not launch a command, or as root could not attach.",
    .examples = "Examples:\n"
                "  dbmbpf doctor\n"
                "  sudo dbmbpf doctor\n",
};

static void print_capability(const struct capability *capability, bool privileged)
{
    g_autoptr(GError) cause = NULL;
    bool present = capability->probe(&cause);
    bool unknown = !present && !privileged && capability->probe_needs_privileges &&
                   cause->code == DBMBPF_ERROR_PERMISSION;

    printf("%-9s%-25sfor %s\n",
           present   ? "ok"
           : unknown ? "unknown"
                     : "missing",
           capability->name, capability->enables);
    if (!present)
        printf("%9s  why: %s\n%9s  remedy: %s\n", "", cause->message, "",
               unknown ? "run 'sudo dbmbpf doctor' to find out" : capability->remedy);
}

/* Whether translation works shows only once a program runs, so this has another dbmbpf record a shell. */
static bool try_translation(GError **error)
{
    g_autofree char *self = g_file_read_link("/proc/self/exe", error);
    g_autofree char *folder = self ? g_dir_make_tmp("dbmbpf-doctor-XXXXXX", error) : NULL;
    /* The user behind sudo has no access to the folder. */
    g_auto(GStrv) environment = g_environ_unsetenv(g_get_environ(), "SUDO_UID");
    char *command[] = {self, "record", "--modules", "all", "--", "/bin/sh", "-c", ":", NULL};
    g_autofree char *messages = NULL;
    int status = 0;

    if (!folder)
        return false;
    bool ran = g_spawn_sync(folder, command, environment, G_SPAWN_STDOUT_TO_DEV_NULL, NULL, NULL, NULL,
                            &messages, &status, error);

    remove_folder(folder);
    if (!ran || status == 0)
        return ran;
    if (!*g_strchomp(messages))
        return g_spawn_check_wait_status(status, error);
    const char *last_line = strrchr(messages, '\n') ? strrchr(messages, '\n') + 1 : messages;

    return fail(error, DBMBPF_ERROR_UNSUPPORTED, "%s",
                last_line + (g_str_has_prefix(last_line, MESSAGE_PREFIX) ? strlen(MESSAGE_PREFIX) : 0));
}

/* Makes a dry run and prints its result. If it `matters` and is the first to fail, it sets `error`. */
static void print_dry_run(const char *name, const char *enables, bool (*dry_run)(GError **), bool matters,
                          GError **error)
{
    g_autoptr(GError) cause = NULL;

    printf("%-9s%-25sfor %s\n", dry_run(&cause) ? "ok" : "missing", name, enables);
    if (cause)
        printf("%9s  why: %s\n", "", cause->message);
    if (cause && matters && !*error)
        g_propagate_prefixed_error(error, g_steal_pointer(&cause), "%s does not work here: ", name);
}

int command_doctor(char **argv)
{
    g_autoptr(GError) error = NULL;
    g_auto(GStrv) arguments = command_parse(&syntax, argv, &error);

    if (arguments && arguments[0])
        fail(&error, DBMBPF_ERROR_USAGE, "doctor takes no arguments, not '%s'", arguments[0]);
    if (error)
        return command_fail(error);

    bool privileged = capability_require(CAPABILITY_PRIVILEGES, NULL);
    for (int id = 0; id < CAPABILITY_COUNT; id++)
        print_capability(&capabilities[id], privileged);
    print_dry_run("launching", "record -- COMMAND", dry_run_of_launch, true, &error);
    print_dry_run("translating", "record --modules all, the default for a command", try_translation, false,
                  &error);
    print_dry_run("attaching", "record -p, -a and --cgroup", dry_run_of_attach, privileged, &error);
    command_flush(error ? NULL : &error);
    return error ? command_fail(error) : EXIT_SUCCESS;
}
