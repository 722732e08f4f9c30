#include "print/note.h"

#include "layout/clock.h"
#include "machine/distance.h"

#include <llvm/BinaryFormat/ELF.h>
#include <llvm/CodeGen/MachineFunction.h>
#include <llvm/CodeGen/TargetSubtargetInfo.h>
#include <llvm/IR/Comdat.h>
#include <llvm/IR/Function.h>
#include <llvm/MC/MCContext.h>
#include <llvm/MC/MCSectionELF.h>
#include <llvm/MC/MCStreamer.h>

#include <set>

using namespace llvm;

namespace dbmbpf
{
namespace
{

class NotePrinter
{
public:
    NotePrinter(MCStreamer &out, const Function &function, const FunctionNote &note)
        : out(out), context(out.getContext()), function(function), note(note),
          counted(note.refusal == NOTE_COUNTED)
    {
    }
    MCSymbol *printLabelAmongCounters();
    void printCounters();
    void printNote();

private:
    void printDescription();
    void printRegions();
    void printBlock(size_t index);
    void enterSection(StringRef name, unsigned type, unsigned flags, const MCSymbol *linkedTo);

    const MCExpr *distance(const MCSymbol *from, const MCSymbol *to)
    {
        return distanceBetween(from, to, context);
    }
    void printDistance(const MCSymbol *from, const MCSymbol *to) { out.emitULEB128Value(distance(from, to)); }
    void printNumber(uint64_t number) { out.emitULEB128IntValue(number); }
    void printString(StringRef text)
    {
        out.emitBytes(text);
        out.emitInt8(0);
    }
    void printAddress(const MCSymbol *target);

    MCStreamer &out;
    MCContext &context;
    const Function &function;
    const FunctionNote &note;
    bool counted;
};

// The section joins the function's COMDAT group, if it has one.
void NotePrinter::enterSection(StringRef name, unsigned type, unsigned flags, const MCSymbol *linkedTo)
{
    const Comdat *comdat = function.getComdat();
    out.switchSection(context.getELFSection(
        name, type, flags | ELF::SHF_ALLOC | (comdat ? ELF::SHF_GROUP : 0), 0,
        comdat ? comdat->getName() : "", comdat && comdat->getSelectionKind() == Comdat::Any,
        MCSection::NonUniqueID, cast_or_null<MCSymbolELF>(linkedTo)));
}

MCSymbol *NotePrinter::printLabelAmongCounters()
{
    MCSymbol *label = context.createTempSymbol();
    enterSection(NOTE_COUNTER_SECTION, ELF::SHT_NOBITS, ELF::SHF_WRITE, nullptr);
    out.emitLabel(label);
    return label;
}

// These bytes only give each counter an address. Threads count in their own sets, which are laid out alike.
void NotePrinter::printCounters()
{
    if (!counted)
        return;
    enterSection(NOTE_COUNTER_SECTION, ELF::SHT_NOBITS, ELF::SHF_WRITE, nullptr);
    out.emitValueToAlignment(sizeof(uint64_t));
    out.emitLabel(note.graph.firstCounter);
    size_t size = note.graph.counterCount * sizeof(uint64_t);
    out.emitZeros(note.graph.hasClock ? 2 * size + sizeof(clock_face) : size);
}

void NotePrinter::printNote()
{
    enterSection(NOTE_SECTION, ELF::SHT_NOTE, ELF::SHF_LINK_ORDER, note.symbol);
    MCSymbol *start = context.createTempSymbol();
    MCSymbol *end = context.createTempSymbol();
    out.emitValueToAlignment(4);
    out.emitInt32(sizeof NOTE_OWNER);
    out.emitValue(distance(start, end), 4);
    out.emitInt32(NOTE_FUNCTION);
    printString(NOTE_OWNER);
    out.emitValueToAlignment(4);
    out.emitLabel(start);
    printDescription();
    out.emitLabel(end);
    out.emitValueToAlignment(4);
}

// An address is stored as its distance from the field that holds it; null is stored as 0.
void NotePrinter::printAddress(const MCSymbol *target)
{
    MCSymbol *here = context.createTempSymbol();
    out.emitLabel(here);
    out.emitValue(distance(here, target ? target : here), 4);
}

void NotePrinter::printDescription()
{
    out.emitInt8(LAYOUT_VERSION);
    out.emitInt8((note.hasFramePointer ? NOTE_FUNCTION_FRAME_POINTER : 0) |
                 (note.graph.hasClock ? NOTE_FUNCTION_CLOCK : 0) |
                 (note.graph.thirdBody ? NOTE_FUNCTION_TRACE : 0));
    out.emitInt8(note.refusal);
    out.emitInt8(0);
    printAddress(note.codeStart);
    printAddress(counted ? note.twinStart : nullptr);
    printAddress(counted ? note.graph.firstCounter : nullptr);

    printDistance(note.codeStart, note.codeEnd);
    if (counted)
        printDistance(note.twinStart, note.twinEnd);
    else
        printNumber(0);
    if (note.graph.thirdBody)
        printDistance(note.twinStart, note.graph.thirdBody);
    printString(note.symbol->getName());
    printRegions();

    size_t blockCount = counted || note.refusal == NOTE_REFUSED_NOTES_ONLY ? note.graph.blocks.size() : 0;
    printNumber(note.graph.counterCount);
    printNumber(blockCount);
    for (size_t index = 0; index < blockCount; index++)
        printBlock(index);
}

void NotePrinter::printRegions()
{
    // Unrolling and inlining copy markers. List each once.
    std::set<std::tuple<StringRef, StringRef, unsigned>> begins;
    for (const Block &block : note.graph.blocks) {
        if (block.marker && block.marker->begins)
            begins.emplace(block.marker->region, block.marker->file, block.marker->line);
    }
    printNumber(begins.size());
    for (auto [region, file, line] : begins) {
        printString(region);
        printString(file);
        printNumber(line);
    }
}

void NotePrinter::printBlock(size_t index)
{
    const Block &block = note.graph.blocks[index];
    const Block *previous = index > 0 ? &note.graph.blocks[index - 1] : nullptr;
    printDistance(previous ? previous->end : note.codeStart, block.start);
    printDistance(block.start, block.end);
    if (counted)
        printDistance(previous ? previous->twinStart : note.twinStart, block.twinStart);
    else
        printNumber(0);
    ArrayRef<Edge> edges = counted ? ArrayRef<Edge>(block.edges) : None;
    printNumber(edges.size() << NOTE_BLOCK_FLAG_BITS | (block.counted ? NOTE_BLOCK_COUNTED : 0) |
                (block.sites.empty() ? 0 : NOTE_BLOCK_HAS_SITES));
    for (const Edge &edge : edges) {
        size_t target = edge.hasTarget() ? edge.target : index;
        uint64_t zigzag = target >= index ? 2 * (target - index) : 2 * (index - target) - 1;
        printNumber(zigzag << NOTE_EDGE_TARGET_SHIFT | edge.kind << 1 | (edge.counted ? 1 : 0));
    }
    if (block.sites.empty())
        return;
    printNumber(block.sites.size());
    for (const Site &site : block.sites) {
        printNumber(site.kind);
        out.emitULEB128Value(MCBinaryExpr::createAdd(
            distance(block.start, site.label), MCConstantExpr::create(site.offsetInStep, context), context));
        if (site.kind == NOTE_SITE_CAPTURE)
            printNumber(site.captured);
        if (note_site_has_mask(site.kind))
            printNumber(site.elements);
        if (site.patch)
            printDistance(block.twinStart, site.patch);
        if (site.caller)
            printDistance(site.patch, site.caller);
    }
}

} // namespace

// Linkers fold only functions whose relocations are the same too. This adds one that changes no byte, and
// that refers to an address which no other function's does. That is in the counters' section, since writable
// sections are never folded. The function's number is added because functions without counters share an
// address there.
void preventFolding(MCStreamer &out, const MachineFunction &function, const FunctionNote &note)
{
    MCContext &context = out.getContext();
    out.pushSection();
    MCSymbol *label = NotePrinter(out, function.getFunction(), note).printLabelAmongCounters();
    out.popSection();
    const MCExpr *target =
        MCBinaryExpr::createAdd(MCSymbolRefExpr::create(label, context),
                                MCConstantExpr::create(function.getFunctionNumber(), context), context);
    out.emitRelocDirective(*MCSymbolRefExpr::create(note.codeStart, context), "BFD_RELOC_NONE", target,
                           SMLoc(), function.getSubtarget());
}

void printNote(MCStreamer &out, const Function &function, const FunctionNote &note)
{
    NotePrinter printer(out, function, note);
    out.pushSection();
    printer.printCounters();
    printer.printNote();
    out.popSection();
}

} // namespace dbmbpf
