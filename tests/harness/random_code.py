"""Makes random assembly for programs/translated/random_driver.c.

Any register or flag may hold a value across any transfer. Control only goes on to later blocks and functions,
except for loops that use up a shared allowance, so each round ends.
"""

import random
from pathlib import Path

REGISTERS = ["rax", "rbx", "rcx", "rdx", "rsi", "rdi", "rbp", *(f"r{number}" for number in range(8, 16))]
CONDITIONS = ["o", "no", "b", "ae", "e", "ne", "be", "a", "s", "ns", "p", "np", "l", "ge", "le", "g"]
FUNCTIONS = 10
BLOCKS = 9

# The capital letters are registers; {a} is the low half of {A}, and {low} its low byte.
PLAIN = [
    *(
        f"{op} {{A}}, {{B}}"
        for op in ["add", "adc", "sbb", "xor", "cmp", "test", "imul", "xchg", "xadd", "bt"]
    ),
    *(f"{op} {{a}}, {{b}}" for op in ["mov", "sub", "and", "or", "cmp", "popcnt", "bsf"]),
    *(f"{op} {{A}}" for op in ["inc", "dec", "neg", "not", "bswap", "mul"]),
    *(f"{op} ${{shift}}, {{A}}" for op in ["shl", "sar", "rol", "rcr"]),
    *(f"{op} ${{shift}}, {{a}}" for op in ["shl", "shr"]),
    *(f"{op} {{cell}}, {{A}}" for op in ["mov", "add", "cmp", "cmov{cc}", "movzbq", "lea"]),
    *(f"{op} {{A}}, {{cell}}" for op in ["xor", "adc", "lock xadd", "cmpxchg"]),
    "shl %cl, {A}",
    "shld %cl, {A}, {B}",
    "shrd ${shift}, {a}, {b}",
    "shr {A}",
    "mov {A}, {B}",
    "mov ${number}, {a}",
    "mov $7, {low}",
    "movslq {a}, {B}",
    "movzbl {low}, {b}",
    "lea {number}({A},{B},4), {C}",
    "lea 1({A}), {a}",
    "addl ${number}, {cell}",
    "xor {a}, {a}",
    "set{cc} {low}",
    "cmov{cc} {a}, {b}",
    "push {A}; pop {B}",
    "mov {A}, -8(%rsp); jmp 1f; 1: mov -8(%rsp), {B}",
    "mov {A}, -128(%rsp); j{cc} 1f; nop; 1: add -128(%rsp), {B}",
    "movq {A}, %xmm3; ucomisd {cell}, %xmm3",
    "lahf",
    "sahf",
    "cmc",
    "cqo",
    "nopl 0({A})",
    "j{cc} 1f + 1; 1: mov $0xc3ffd0f7, %edx",  # holds `not %eax; inc %ebx`
    "j{cc} 1f; lock; 1: incl {cell}",
    # The flags that a system call leaves in %r11 show whether it is being stepped through.
    "mov $102, %eax; syscall; mov %ecx, %r11d",
    *(
        f"lea {{cell}}, %rsi; lea {{other_cell}}, %rdi; mov ${{length}}, %ecx; {op}"
        for op in ["rep movsb", "rep stosw", "repe cmpsb", "repne cmpsb", "repne scasb"]
    ),
    "lea {cell}, %rdi; movdqu {other_cell}, %xmm9; maskmovdqu %xmm9, %xmm3",
    "lea {cell}, %rdi; movq {other_cell}, %mm2; maskmovq %mm2, %mm2; emms",
]
NEEDING = {
    "avx2": [
        "vmovdqu {cell}, %ymm10; vpmaskmovd {other_cell}, %ymm10, %ymm3",
        "vmovdqu {cell}, %xmm1; vmaskmovpd %xmm3, %xmm1, {other_cell}",
        "vmovdqu {cell}, %ymm1; vpsrld $28, %ymm1, %ymm2; vpgatherdd %ymm1, cells(,%ymm2,4), %ymm3",
    ],
    "adx": ["adox {A}, {B}", "adcx {A}, {B}"],
    "avx512bw": [
        "kmovq {A}, %k1; vmovdqu8 {cell}, %zmm3{{%k1}}",
        "kmovq {A}, %k2; vmovdqu16 %zmm3, {cell}{{%k2}}",
        "kmovq {A}, %k7; vpaddq {cell}, %zmm3, %zmm3{{%k7}}",
        "kmovq {A}, %k3; vmovss %xmm3, {cell}{{%k3}}",
    ],
}
CALLS = [
    "call {callee}",
    "call {callee}",
    "lea {callee}(%rip), {A}; call *{A}",
    "movq ${callee}, target(%rip); call *target(%rip)",
    "push ${callee}; call *(%rsp); lea 8(%rsp), %rsp",
    "push {A}; call dropping",
    "call 1f; 1: pop {A}",
]
# These may go on to the next block.
BRANCHES = [
    "",
    "j{cc} {later}",
    "j{cc} {later}",
    "j{cc} {later}",
    "j{cc} {callee}",
    "movzbl {low}, %ecx; lea -1(%rcx), %ecx; jecxz 1f; jmp 2f; 1: jmp {later}; 2:",
    "loope 1f; jmp 2f; 1: jmp {later}; 2:",
    "xchg %rcx, allowance(%rip); jrcxz 1f; lea -1(%rcx), %rcx; xchg %rcx, allowance(%rip); jmp {earlier};"
    "1: xchg %rcx, allowance(%rip)",
    "lea {later}(%rip), {A}; mov {A}, target(%rip); lea 1f(%rip), {A}; "
    + "cmov{cc} target(%rip), {A}; jmp *{A}; 1:",
    "j{cc} 1f; movq ${later}, target(%rip); jmp *target(%rip); 1:",
    "j{cc} 1f; push ${later}; ret; 1:",
    "j{cc} 1f; ret; .byte {data}; 1:",
]


def low_half(name):
    return f"{name}d" if name[1].isdigit() else f"e{name[1:]}"


def low_byte(name):
    return f"{name}b" if name[1].isdigit() else name[1:].replace("x", "") + "l"


class Generator:
    def __init__(self, seed):
        self.random = random.Random(seed)
        features = Path("/proc/cpuinfo").read_text().split()
        self.plain = PLAIN + [
            line for feature, lines in NEEDING.items() if feature in features for line in lines
        ]

    def line(self, choices, function, block):
        pick, below = self.random.choice, self.random.randrange
        # Twins borrow these two.
        first, second, third = (pick([*REGISTERS, "rcx", "r11", "rcx", "r11"]) for _ in range(3))
        callee = below(function + 1, FUNCTIONS + 1)
        return pick(choices).format(
            A=f"%{first}",
            B=f"%{second}",
            C=f"%{third}",
            low=f"%{low_byte(first)}",
            a=f"%{low_half(first)}",
            b=f"%{low_half(second)}",
            cc=pick(CONDITIONS),
            shift=pick([0, 1, 2, 31, 32, 33, 64]),
            number=below(1 << 31),
            length=pick([0, 1, 5, 20]),
            cell=f"cells+{8 * below(24)}(%rip)",
            other_cell=f"cells+{8 * below(24)}(%rip)",
            data=", ".join(str(below(256)) for _ in range(below(1, 9))),
            later=f".L{function}_{below(block + 1, BLOCKS + 1)}",
            earlier=f".L{function}_{below(block + 1)}",
            callee="observe" if callee == FUNCTIONS else f".L{callee}_{pick([0, 0, below(BLOCKS)])}",
        )

    def block(self, function, block):
        kinds = self.random.choices(
            [self.plain, CALLS, ["call observe"]], [12, 2, 1], k=self.random.randrange(7)
        )
        return [self.line(kind, function, block) for kind in [*kinds, BRANCHES]]

    def function(self, number):
        """Its extent is given by an unwind table, by a symbol, or not at all."""
        name = f"random_{number}"
        start, end = self.random.choice(
            [
                (".cfi_startproc", f".cfi_endproc; .size {name}, . - {name}"),
                ("", f".size {name}, . - {name}"),
                ("", ""),
            ]
        )
        order = [0, *sorted(range(1, BLOCKS + 1), key=lambda block: block + 4 * self.random.random())]
        lines = [f".type {name}, @function", f"{name}: {start}"]
        for block, following in zip(order, [*order[1:], None], strict=True):
            lines += [f".L{number}_{block}:", *(self.block(number, block) if block < BLOCKS else ["ret"])]
            if block < BLOCKS and following != block + 1:
                lines.append(f"jmp .L{number}_{block + 1}")
        return [*lines, end]


def random_code(seed):
    generator = Generator(seed)
    lines = [
        '.section .note.GNU-stack, "", @progbits',
        ".text",
        ".globl random_round",
        "random_round:",
        *(f"push %{name}" for name in REGISTERS),
        *(f"mov cells+{8 * i}(%rip), %{name}" for i, name in enumerate(REGISTERS)),
        "pxor %xmm3, %xmm3; cmp %rax, %rbx",
        *(f"call random_{number}; call observe" for number in range(0, FUNCTIONS, 2)),
        *(f"pop %{name}" for name in reversed(REGISTERS)),
        "ret",
        "dropping: ret $8",
        # Adds the flags, but for the one that single steps set, and all registers to `digest`.
        "observe: pushf; push %rax; mov 8(%rsp), %rax; and $0xcd5, %eax; add digest(%rip), %rax",
        "imul $1000003, %rax; rol $23, %rax; add (%rsp), %rax",
        *(f"rol $5, %rax; lea (%rax,%rax,2), %rax; add %{name}, %rax" for name in REGISTERS[1:]),
        "mov %rax, digest(%rip); pop %rax; popf; ret",
    ]
    lines += [line for number in range(FUNCTIONS) for line in generator.function(number)]
    return "\n".join([*lines, "random_end:", ""])
