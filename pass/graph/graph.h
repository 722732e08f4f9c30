// The pass's own description of a function. Both bodies and the note (layout/note.h) are written from it.
//
// LLVM's machine blocks will not do for counting: a thread may leave one at a call, or cross to the other
// body in the middle. So each is cut into *blocks*, all of whose instructions run equally often.
// graph_builder.h makes the graph, and later stages fill in more fields, as noted at each.
#pragma once

#include "analysis/prologue.h"
#include "arch/arch.h"
#include "ir/marker.h"
#include "layout/note.h"

namespace dbmbpf
{

// One of the program's instructions in a block.
struct Step {
    llvm::MachineInstr *instruction;
    RegisterSet live; // before the instruction
    // From plan/counter_pointers.h: the registers that hold the counters' address before the instruction, and
    // those of them that are loaded here.
    RegisterSet pointers = 0;
    RegisterSet loadedPointers = 0;
};

struct Edge {
    note_edge_kind kind;
    unsigned target = 0;  // the index of a block, if hasTarget()
    double frequency = 0; // as the compiler estimates it, for each call of the function
    bool counted = false; // it has a counter, in `counter`
    unsigned counter = 0;
    int charge = 0; // see trace/clock.h

    bool hasTarget() const { return kind == NOTE_EDGE_FALL || kind == NOTE_EDGE_TAKEN; }
};

// Something that the note says of an instruction, beyond what its bytes show: see sites.h.
struct Site {
    note_site_kind kind;
    unsigned step;
    unsigned offsetInStep = 0; // in bytes; not 0 only within inline assembly
    // For a call through a pointer: the site applies only when the call goes to this function.
    const llvm::MachineOperand *onlyIfCalling = nullptr;
    unsigned elements = 0;           // of a masked access
    unsigned counter = 0;            // if its kind has a counter
    llvm::MCSymbol *label = nullptr; // in the dormant body, before the step

    // Only for trace/ and target sites. The labels are in the twin: see layout/note.h.
    llvm::MCSymbol *patch = nullptr;
    llvm::MCSymbol *caller = nullptr;
    unsigned captured = 0;
};

// A hook is dbmbpf's code at the start of a block, at which a thread may cross to the other body.
enum class Hook {
    None,
    Entry,    // the function's gate, unless that is late
    LateGate, // see analysis/prologue.h
    Check,    // see analysis/checks.h
    // The rest always call the runtime.
    Marker,
    Event,  // see analysis/events.h
    Catch,  // at a landing pad; exceptions land only in the dormant body
    Setjmp, // after a call that may return twice
};

struct RuntimeCall {
    llvm::StringRef entry;
    RuntimeArgument first;
    RuntimeArgument second;
};

// How the twin of a block's indirect jump reaches the twins of its targets: see indirect_jumps.h.
enum class IndirectJump {
    None,
    JumpTable,
    LabelTable,
    Translated,
};

// In both bodies a block is laid out as its preamble, its hook, and its steps.
struct Block {
    llvm::MachineBasicBlock *machineBlock = nullptr; // which it is a part of, in the dormant body
    bool startsMachineBlock = false;
    // The labels and directives at the start of the machine block, which stay ahead of the hook. For a
    // marker's block, the lowered marker.
    llvm::SmallVector<llvm::MachineInstr *, 0> preamble;

    Hook hook = Hook::None;
    RuntimeCall call; // for a hook that always calls the runtime
    llvm::Optional<Marker> marker;
    RegisterSet live = 0; // at the hook
    UnwindState unwind;   // at the hook

    llvm::SmallVector<Step, 6> steps;
    // How many of the steps are real instructions. With the instruction clock, 0 if that is not certain.
    unsigned size = 0;
    RegisterSet liveAfter = 0;
    llvm::SmallVector<Edge, 2> edges;
    llvm::SmallVector<Site, 0> sites; // in the order of their steps
    double frequency = 0;             // as for an edge
    // The block is just a target mark, which must come first. So in the dormant body its hook follows it.
    bool holdsOnlyTargetMark = false;
    // It is in the prologue before a late gate, and so runs in the dormant body even while it is counted.
    bool isBeforeGate = false;

    // From indirect_jumps.h, for a block that ends in an indirect jump.
    IndirectJump indirectJump = IndirectJump::None;
    unsigned jumpTable = 0;                           // its index in the function
    const llvm::GlobalVariable *labelTable = nullptr; // for a computed goto
    unsigned tableLoadStep = 0;                       // the step that loads from either kind of table
    // For a block to which a translated jump may go.
    bool isTranslatedTarget = false;
    llvm::MCSymbol *restoreStub = nullptr; // if Graph::jumpsSaveRegisters

    // From plan/.
    bool counted = false; // it has a counter, in `counter`
    unsigned counter = 0;
    unsigned counterStep = 0; // the counter goes before this step
    unsigned unrollFactor = 1;
    RegisterSet pointersAtStart = 0;
    RegisterSet pointersAtEnd = 0;

    // Labels. The first two enclose the steps in the dormant body.
    llvm::MCSymbol *start = nullptr;
    llvm::MCSymbol *end = nullptr;
    llvm::MCSymbol *twinStart = nullptr; // before the twin's hook
    // Only with a hook: where each body goes on after it, and the target of the dormant body's gate or check.
    llvm::MCSymbol *dormantResume = nullptr;
    llvm::MCSymbol *twinResume = nullptr;
    llvm::MCSymbol *slowPath = nullptr;

    // From trace/clock.h.
    bool followsUncertain = false;
    llvm::MCSymbol *chargeEnd = nullptr; // see NOTE_SITE_CHARGE
    llvm::Optional<int> charge;
    int ahead = 0;
    // From trace/trace_plan.h.
    bool isAbsolute = false;
    llvm::SmallVector<Record, 0> records;
    llvm::MCSymbol *afterHook = nullptr; // where a twin and a third body meet

    // The first edge of that kind, or null.
    const Edge *findEdge(note_edge_kind kind) const;
    // The source location for the hook; it may be empty.
    llvm::DebugLoc location() const;
};

struct Graph {
    std::vector<Block> blocks;             // in the order of their addresses
    std::vector<UnwindState> unwindStates; // at the start of each machine block, indexed by its number
    Prologue prologue;
    unsigned counterCount = 0;
    llvm::MCSymbol *firstCounter = nullptr; // the label of the function's first counter
    bool jumpsSaveRegisters = false;        // see TranslatedJumpEmitter

    // Only for trace/.
    bool hasClock = false;
    bool writesRecords = false;          // this graph is for a third body
    llvm::MCSymbol *thirdBody = nullptr; // if the function has one

    unsigned indexOf(const Block &block) const { return &block - blocks.data(); }
};

// Maps each machine block of the dormant body to its copy in the twin. Empty for a function without a twin.
using TwinBlocks = llvm::DenseMap<const llvm::MachineBasicBlock *, llvm::MachineBasicBlock *>;

// The twin's copy of a computed goto's table of label addresses.
struct LabelTable {
    const llvm::GlobalVariable *original;
    std::vector<llvm::MCSymbol *> entries; // null where the original has a null pointer
    llvm::MCSymbol *start;
    llvm::MCSymbol *distance; // a symbol whose value is `start` less the original's address
};

} // namespace dbmbpf
