/* `dbmbpf doctor` says what this machine supports, and tries a launch and an attach. */
#pragma once

int command_doctor(char **argv);
