/* `dbmbpf views` stores the SQL views in a recording that lacks them. */
#pragma once

int command_views(char **argv);
