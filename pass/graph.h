// A function as the note describes it (see layout/note.h), and as both bodies are written from.
#pragma once

#include "calls.h"
#include "checks.h"
#include "events.h"
#include "layout/note.h"
#include "marker.h"
#include "prologue.h"

namespace dbmbpf
{

struct Step {
    llvm::MachineInstr *instruction;
    Registers live; // before it
    // Those that hold the counters' address in the twin (see base.h), and those of them that get it here.
    Registers bases = 0;
    Registers loadedBases = 0;
};

struct Edge {
    note_edge_kind kind;
    unsigned target = 0;
    double frequency = 0;
    bool counted = false;
    unsigned slot = 0;
    int charge = 0; // see clock.h

    bool hasTarget() const { return kind == NOTE_EDGE_FALL || kind == NOTE_EDGE_TAKEN; }
};

struct Site {
    note_site_kind kind;
    unsigned step;
    unsigned skew = 0;                              // bytes from the step's start to the instruction
    const llvm::MachineOperand *onlyIfCalling = {}; // for a call through a pointer
    unsigned slot = 0;
    llvm::MCSymbol *label = nullptr;
    // In the twin; see layout/note.h.
    llvm::MCSymbol *patch = nullptr;
    llvm::MCSymbol *caller = nullptr;
    unsigned captured = 0;
    unsigned elements = 0; // of a masked access
};

// dbmbpf's own code before a block. At each of these, control may cross to the other body.
enum class Hook {
    None,
    Entry,
    LateGate, // the gate of Entry, moved past the prologue: see prologue.h
    LoopCheck,
    Marker,
    Event,
    Catch,  // at a landing pad, which only the dormant body has
    Setjmp, // after a call that may return twice
};

// That of any hook without a gate.
struct RuntimeCall {
    llvm::StringRef entry;
    RuntimeArgument first;
    RuntimeArgument second;
};

enum class Dispatch {
    None,
    Table,      // the twin gets its own entries in the jump table
    Labels,     // the twin gets its own copy of a computed goto's constant table
    Translated, // see Emitter::translatedJump
};

struct Block {
    llvm::MachineBasicBlock *parent = nullptr;
    bool opensParent = false;
    // The labels and directives that open the parent, which stay ahead of the hook.
    llvm::SmallVector<llvm::MachineInstr *, 0> preamble;

    Hook hook = Hook::None;
    RuntimeCall call;
    llvm::Optional<Marker> marker;
    Registers live = 0; // at the hook
    Frame frame;        // at the hook

    llvm::SmallVector<Step, 6> steps;
    Registers liveAfter = 0;
    bool isLandingMark = false; // its one instruction precedes the hook in the dormant body
    bool isBeforeGate = false;  // it runs in the dormant body on the way to the twin
    bool isTranslatedTarget = false;
    llvm::MCSymbol *landing = nullptr; // of such a target, if Graph::jumpsSaveRegisters
    Dispatch dispatch = Dispatch::None;
    unsigned table = 0;
    const llvm::GlobalVariable *labels = nullptr;
    unsigned tableLoadStep = 0;

    llvm::SmallVector<Edge, 2> edges;
    llvm::SmallVector<Site, 0> sites;
    double frequency = 0;
    bool counted = false;
    unsigned rounds = 1;      // see unrolling.h
    unsigned counterStep = 0; // the counter goes before this one
    unsigned slot = 0;
    // See clock.h.
    unsigned size = 0; // in instructions, but 0 if that is not certain
    bool followsUncertain = false;
    llvm::MCSymbol *chargeEnd = nullptr; // see NOTE_SITE_CHARGE
    llvm::Optional<int> charge;
    int ahead = 0;
    Registers basesAtStart = 0;
    Registers basesAtEnd = 0;

    // See trace_plan.h.
    bool isAbsolute = false;
    llvm::SmallVector<Record, 0> records;

    llvm::MCSymbol *start = nullptr;
    llvm::MCSymbol *end = nullptr;
    llvm::MCSymbol *twinStart = nullptr;
    llvm::MCSymbol *afterHook = nullptr; // where a twin and a third body meet
    // With a hook: where each body goes on after it, and where the dormant body's gate jumps to.
    llvm::MCSymbol *dormantResume = nullptr;
    llvm::MCSymbol *twinResume = nullptr;
    llvm::MCSymbol *unsure = nullptr;

    llvm::DebugLoc location() const;
};

// The twin's copy of a table of label addresses.
struct LabelTable {
    const llvm::GlobalVariable *original;
    std::vector<llvm::MCSymbol *> entries; // null where the original has no label
    llvm::MCSymbol *start;
    llvm::MCSymbol *distance; // from the original
};

struct Graph {
    std::vector<Block> blocks;
    std::vector<Frame> frames; // at the start of each machine block
    Prologue prologue;
    unsigned slotCount = 0;
    llvm::MCSymbol *slots = nullptr;
    bool jumpsSaveRegisters = false; // see Emitter::translatedJump
    bool hasClock = false;
    bool writesRecords = false;          // it is for a third body
    llvm::MCSymbol *thirdBody = nullptr; // if there is one

    unsigned indexOf(const Block &block) const { return &block - blocks.data(); }
};

struct GraphInputs {
    const InstructionSet &instructions;
    const CallFacts &calls;
    const Liveness &liveness;
    const LoopChecks &checks;
    const Events &events;
    const Prologue &prologue;
    const llvm::MachineBlockFrequencyInfo &frequencies;
    bool hasClock;
};

Graph buildGraph(llvm::MachineFunction &function, const GraphInputs &inputs);

} // namespace dbmbpf
