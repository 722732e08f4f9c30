#include "collect/capability.h"
#include "commands/commands.h"

#include <stdio.h>
#include <stdlib.h>

static const struct command_syntax syntax = {
    .summary = "Say what this machine supports, what each part enables, and how to get the rest.\n"
               "The status is 1 only if nothing can be counted here.",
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

int command_doctor(int argc G_GNUC_UNUSED, char **argv)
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
    if (command_flush(&error))
        capability_require(CAPABILITY_FSGSBASE, &error);
    return error ? command_fail(error) : EXIT_SUCCESS;
}
