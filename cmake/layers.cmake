# The source folders, each with its one subject, and who may use whom.
#
# A folder may include headers of the folders after ON, and of all that those may use. A folder can only name
# ones that are listed above it, so there are no circles. check_layers.cmake enforces this in every build.

layer(userspace/base)                                   # Errors, text, numbers and logging
layer(userspace/arch ON base)                           # What depends on the instruction set: the interface
layer(userspace/arch/x86 ON arch)                       # That interface for x86-64; no other folder may use it
layer(userspace/elf ON arch)                            # ELF files: notes, symbols and source lines
layer(userspace/recording/sqlite ON base)               # A recording as a database: tables, checksums, opening
layer(userspace/recording ON elf recording/sqlite)      # Writing and reading a recording's rows
layer(userspace/recording/merge ON recording)           # Combining recordings

# Translation makes twins of any machine code, and knows neither the collector nor a report.
layer(userspace/translate ON recording)                 # Graphs, counters, twins, their cache and their notes
layer(userspace/translate/server ON translate)          # The translator's process
layer(userspace/fetch ON base)                          # The process that asks debuginfod servers

# Collection writes a recording, and knows no report.
layer(userspace/collect/system ON recording)            # Descriptors, clocks, /proc and the user behind sudo
layer(userspace/collect/options ON collect/system)      # What `record` was asked to do
layer(userspace/collect/limits ON collect/options)      # What a process may cost, and the count of what was lost
layer(userspace/collect/workers ON collect/limits)      # Unprivileged processes that parse untrusted files
layer(userspace/collect/modules ON collect/workers)     # The executables and libraries that processes map
layer(userspace/collect/arena ON collect/modules)       # Reading the shared memory that a process counts in
layer(userspace/collect/control ON collect/arena)       # Reading and changing a running process
layer(userspace/collect/kernel ON collect/control)      # BPF programs, uprobes and perf events
layer(userspace/collect/translation ON collect/modules translate) # Running the translator, and storing what it translated
layer(userspace/collect/snapshot ON collect/kernel collect/translation) # Copying one process's counts into the recording
layer(userspace/collect/trace ON collect/snapshot)      # Emptying and compressing the rings of `--trace`
layer(userspace/collect/store ON collect/trace)         # The thread that writes the recording, and its files
layer(userspace/collect/session ON collect/store)       # The main loop that an attach and a launch share
layer(userspace/collect/attach ON collect/session)      # `record -p`, `-a` and `--cgroup`
layer(userspace/collect/launch ON collect/session)      # `record -- COMMAND`
layer(userspace/collect ON collect/attach collect/launch) # What the commands call

# Analysis reads a recording, and knows no kernel.
layer(userspace/analysis/table ON recording)            # Tables and notices, in no particular format
layer(userspace/analysis/names ON analysis/table)       # Names of functions and files, as people read them
layer(userspace/analysis/mix ON analysis/names)         # What one execution of a block does
layer(userspace/analysis/counts ON analysis/mix)        # How often each block ran: exact, or estimated
layer(userspace/analysis/join ON analysis/counts)       # Mixes times counts, summed into rows
layer(userspace/analysis/report ON analysis/join)       # `report` and `inspect`
layer(userspace/analysis/live ON analysis/join)         # `top` and `record --listen`
layer(userspace/analysis/trace ON analysis/join)        # Decoding address traces
layer(userspace/analysis/cti ON analysis/report)        # `cti`: branches, calls and their targets
layer(userspace/analysis/diff ON analysis/report)       # `diff`
layer(userspace/analysis/bbv ON analysis/report)        # `bbv`: basic block vectors
layer(userspace/analysis/simpoint ON analysis/bbv)      # `simpoint`: phases and simulation points
layer(userspace/analysis/cachesim ON analysis/trace analysis/report) # `cachesim`
layer(userspace/analysis/page ON analysis/cti analysis/simpoint analysis/cachesim) # The HTML report's data

# Output turns what analysis found into bytes.
layer(userspace/output/buffers ON base)                 # Fast writing of text and numbers
layer(userspace/output/tables ON output/buffers analysis/table) # Documents as aligned text, CSV or JSON
layer(userspace/output/exports ON output/tables analysis/page) # Whole recordings: HTML, pprof and the like
layer(userspace/output/traces ON output/buffers analysis/trace) # Address traces, as text or for DynamoRIO
layer(userspace/output/simpoint ON output/buffers analysis/simpoint) # SimPoint's and gem5's files
layer(userspace/output/backends ON output/traces analysis/bbv) # Feeding a user's own library
layer(userspace/output/sql ON analysis/report)          # The SQL views that are stored in a recording
layer(userspace/output/live ON analysis/live)           # The metrics of `record --listen`
layer(userspace/output ON output/exports output/simpoint output/backends output/sql output/live analysis/diff) # All of those

# The commands join collection and analysis to the command line.
layer(userspace/commands/cli ON recording)              # Parsing arguments, and messages to the user
layer(userspace/commands/printing ON commands/cli output) # Where a command's output goes, and which rows it has
layer(userspace/commands/counting ON commands/cli collect analysis/simpoint) # Options and exit status of recording
layer(userspace/commands/confined ON commands/cli collect output) # Reading a recording in an unprivileged worker
layer(userspace/commands/terminal ON commands/confined) # The screen of `top`
layer(userspace/commands/metrics ON commands/confined)  # The HTTP server of `record --listen`
layer(userspace/commands ON recording/merge commands/printing commands/counting commands/terminal commands/metrics) # One file a command

# The compiler plugin. A function passes through the folders from `ir` to `bodies`, and is then printed.
layer(pass/machine)                                     # Small helpers for LLVM's machine code
layer(pass/arch ON machine)                             # What depends on the instruction set: the interface
layer(pass/arch/x86 ON arch)                            # That interface for x86-64; no other folder may use it
layer(pass/ir ON arch)                                  # On IR: markers, events, and which functions get no twin
layer(pass/analysis ON ir)                              # Live registers, calls, and where gates and checks go
layer(pass/graph ON analysis)                           # A function as blocks, edges and sites
layer(pass/plan ON graph)                               # Where the counters go, and how to make them cheap
layer(pass/trace ON plan)                               # The instruction clock and the trace body
layer(pass/debug ON graph)                              # Debug information for two bodies
layer(pass/print ON debug)                              # Notes, and the rest that is not machine instructions
layer(pass/bodies ON print trace)                       # Writing the twin and the dormant body
layer(pass ON bodies)                                   # The plugin's entry point, and the order of the stages

# The runtime is linked into every annotated module, and uses nothing of userspace.
layer(runtime/arch/x86)                                 # x86-64: its instructions, and the entry points in assembly
layer(runtime/arch ON arch/x86)                         # What the runtime needs from any instruction set
layer(runtime/system ON arch)                           # System calls, /proc and seccomp filters, without libc
layer(runtime/state ON system)                          # What modules, the process and threads keep, and the lock
layer(runtime/modules ON state)                         # Finding the loaded modules and their files
layer(runtime/collector ON modules)                     # Talking to the collector, and waiting for it
layer(runtime/arena ON collector)                       # Mapping the arena, and handing out its slots
layer(runtime/threads ON arena)                         # Room for each thread's record and state
layer(runtime/regions ON arena)                         # From open and inherited regions to sets
layer(runtime/tracing ON arena)                         # Intervals, address traces and branch targets
layer(runtime/lifecycle ON threads regions tracing)     # Arming, forking, loading libraries, releasing the arena
layer(runtime/calls ON lifecycle)                       # What the entry points call: gates, markers and events
layer(runtime/start ON calls)                           # Constructors, and what each kind of link needs
layer(runtime/dispatcher/x86 ON system)                 # The dispatcher's registers, signal frames and assembly
layer(runtime/dispatcher ON calls dispatcher/x86)       # What runs a process in translated twins
