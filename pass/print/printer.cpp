#include "print/printer.h"

#include "machine/distance.h"
#include "machine/queries.h"

#include <llvm/BinaryFormat/ELF.h>
#include <llvm/CodeGen/AsmPrinter.h>
#include <llvm/CodeGen/MachineFunction.h>
#include <llvm/IR/DebugInfoMetadata.h>
#include <llvm/IR/GlobalVariable.h>
#include <llvm/MC/MCContext.h>
#include <llvm/MC/MCSectionELF.h>
#include <llvm/MC/MCStreamer.h>
#include <llvm/Target/TargetLoweringObjectFile.h>

using namespace llvm;

namespace dbmbpf
{

static MCSymbol *printLabel(MCStreamer &out)
{
    MCSymbol *label = out.getContext().createTempSymbol();
    out.emitLabel(label);
    return label;
}

static void printLabelTable(AsmPrinter &printer, const LabelTable &table)
{
    MCStreamer &out = *printer.OutStreamer;
    MCContext &context = out.getContext();
    unsigned entrySize = printer.getPointerSize();
    out.pushSection();
    out.switchSection(printer.getObjFileLowering().SectionForGlobal(table.original, printer.TM));
    out.emitValueToAlignment(entrySize);
    out.emitLabel(table.start);
    for (const MCSymbol *entry : table.entries) {
        if (entry)
            out.emitSymbolValue(entry, entrySize);
        else
            out.emitZeros(entrySize);
    }
    out.emitAssignment(table.distance,
                       distanceBetween(printer.getSymbol(table.original), table.start, context));
    out.popSection();
}

void Printer::printAt(const MachineInstr &label, std::function<void(MCStreamer &)> print)
{
    insertions[&label] = std::move(print);
}

void Printer::printLineAt(const InsertionPoint &at, const DILocation *location, bool isStatement)
{
    if (location && location->getLine())
        printAt(at.label(printer.OutContext.createTempSymbol()), [location, isStatement](MCStreamer &out) {
            printLine(out, *location->getScope(), location->getLine(), isStatement);
        });
}

void Printer::describeTwin(MachineFunction &function, DISubprogram &subprogram)
{
    twinSubprogram = &subprogram;
    debug.hideTwin(function);
}

void Printer::raiseFlag(StringRef flag)
{
    if (!is_contained(flags, flag))
        flags.push_back(flag);
}

void Printer::beginFunction(const MachineFunction *)
{
    debug.restoreSubprogram();
    if (!note)
        return;
    note->symbol = printer.CurrentFnSym;
    note->codeStart = printLabel(*printer.OutStreamer);
    preventFolding(*printer.OutStreamer, *printer.MF, *note);
}

void Printer::beginInstruction(const MachineInstr *instruction)
{
    debug.showTwin();
    if (!instruction->isGCLabel())
        return;
    if (auto insertion = insertions.find(instruction); insertion != insertions.end())
        insertion->second(*printer.OutStreamer);
}

// In spite of its name, LLVM calls this only for the last block of a section: so at the end of each body.
void Printer::endBasicBlock(const MachineBasicBlock &block)
{
    if (!hasTwin())
        return;
    MCStreamer &out = *printer.OutStreamer;
    MCContext &context = out.getContext();
    if (!isInTwin(block)) {
        if (twinSubprogram)
            debug.endDormant(block);
        // LLVM derives the next section's name from the function's section, which would mix twins into the
        // hot text. So pretend, until the twin starts, that the function is in the twins' section.
        dormantSection = printer.MF->getSection();
        printer.MF->setSection(
            context.getELFSection(NOTE_TWIN_SECTION, ELF::SHT_PROGBITS, ELF::SHF_ALLOC | ELF::SHF_EXECINSTR));
        return;
    }
    note->twinEnd = printLabel(out);
    if (twinSubprogram)
        debug.endTwin(note->twinEnd);
    out.emitELFSize(twinSymbol, distanceBetween(note->twinStart, note->twinEnd, context));
}

// LLVM calls this only for the first block of a further section: so at the start of the twin.
void Printer::beginBasicBlock(const MachineBasicBlock &block)
{
    if (!hasTwin())
        return;
    MCStreamer &out = *printer.OutStreamer;
    printer.MF->setSection(dormantSection);
    twinSymbol = out.getContext().getOrCreateSymbol(note->symbol->getName() + NOTE_TWIN_SUFFIX);
    out.emitSymbolAttribute(twinSymbol, MCSA_ELF_TypeFunction);
    out.emitLabel(twinSymbol);
    note->twinStart = printLabel(out);
    if (twinSubprogram)
        debug.beginTwin(*twinSubprogram, block, note->twinStart);
}

void Printer::markFunctionEnd()
{
    if (note)
        note->codeEnd = printLabel(*printer.OutStreamer);
}

void Printer::endFunction(const MachineFunction *function)
{
    if (note) {
        printNote(*printer.OutStreamer, function->getFunction(), *note);
        for (const LabelTable &table : note->labelTables)
            printLabelTable(printer, table);
    }
    twinSubprogram = nullptr;
    note.reset();
    insertions.clear();
}

void Printer::endModule()
{
    debug.restoreSubprogram();
    MCStreamer &out = *printer.OutStreamer;
    // A flag is raised by adding a byte to the section of its name: see struct note_flag.
    for (StringRef name : flags) {
        out.pushSection();
        out.switchSection(
            out.getContext().getELFSection(name, ELF::SHT_PROGBITS, ELF::SHF_ALLOC | ELF::SHF_GNU_RETAIN));
        out.emitInt8(1);
        out.popSection();
    }
}

} // namespace dbmbpf
