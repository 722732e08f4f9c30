/* Words for the reasons that a process's runtime gives when it cannot count. */
#pragma once

/* The cause and the remedy of an enum control_failure. The number comes from the process, so any is taken. */
const char *control_failure_text(unsigned failure);
