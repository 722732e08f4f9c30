/* `dbmbpf simpoint` finds a run's phases, and writes the simulation points that stand for them. */
#pragma once

int command_simpoint(char **argv);
