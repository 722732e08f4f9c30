"""What the end-to-end tests share: building programs, running dbmbpf, and steering live processes.

Three words recur in the tests:

- A program *spends* N units by making N indirect calls (programs/spend.h). It makes no others, so the
  report's indirect_call column is known whatever the compiler does. `commands.spent` reads that column.
- The *puppet* (programs/puppet.c) takes commands on its input, and answers each when it has done it.
  So a test knows what has run without measuring time.
- A *part* (programs/parts/) is a file that adds commands to the puppet.
"""
