#include "commands/doctor.h"

#include "collect/dry_run.h"
#include "collect/kernel/capability.h"
#include "commands/cli/command_line.h"
#include "commands/cli/messages.h"

#include <stdio.h>
#include <stdlib.h>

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
    print_dry_run("attaching", "record -p, -a and --cgroup", dry_run_of_attach, privileged, &error);
    command_flush(error ? NULL : &error);
    return error ? command_fail(error) : EXIT_SUCCESS;
}
