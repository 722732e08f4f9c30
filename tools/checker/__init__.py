"""An independent count of what a plain build executes, to hold dbmbpf's counts against.

Callgrind or single steps say how often each address ran, and Zydis what the instruction there does. Nothing
here is shared with dbmbpf itself.
"""
