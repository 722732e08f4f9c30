#include "printer.h"

#include "labels.h"

#include <llvm/BinaryFormat/ELF.h>
#include <llvm/CodeGen/AsmPrinter.h>
#include <llvm/CodeGen/MachineFunction.h>
#include <llvm/IR/DebugInfoMetadata.h>
#include <llvm/MC/MCContext.h>
#include <llvm/MC/MCSectionELF.h>
#include <llvm/MC/MCStreamer.h>

using namespace llvm;

namespace dbmbpf
{

static MCSymbol *printLabel(MCStreamer &out)
{
    MCSymbol *label = out.getContext().createTempSymbol();
    out.emitLabel(label);
    return label;
}

void Printer::printAt(const MachineInstr &label, std::function<void(MCStreamer &)> print)
{
    insertions[&label] = std::move(print);
}

void Printer::printLineAt(const Cursor &at, const DILocation *location, bool isStatement)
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

// Called at the end of each body.
void Printer::endBasicBlock(const MachineBasicBlock &block)
{
    if (!hasTwin())
        return;
    MCStreamer &out = *printer.OutStreamer;
    MCContext &context = out.getContext();
    if (block.sameSection(&printer.MF->front())) {
        if (twinSubprogram)
            debug.endDormant(block);
        // LLVM names the next section after the function's, which would mix twins into the hot text.
        dormantSection = printer.MF->getSection();
        printer.MF->setSection(
            context.getELFSection(NOTE_TWIN_SECTION, ELF::SHT_PROGBITS, ELF::SHF_ALLOC | ELF::SHF_EXECINSTR));
        return;
    }
    note->twinEnd = printLabel(out);
    if (twinSubprogram)
        debug.endTwin(note->twinEnd);
    out.emitELFSize(twinSymbol,
                    MCBinaryExpr::createSub(MCSymbolRefExpr::create(note->twinEnd, context),
                                            MCSymbolRefExpr::create(note->twinStart, context), context));
}

// Called at the start of the twin.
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
    for (StringRef name : flags) {
        out.pushSection();
        out.switchSection(
            out.getContext().getELFSection(name, ELF::SHT_PROGBITS, ELF::SHF_ALLOC | ELF::SHF_GNU_RETAIN));
        out.emitInt8(1);
        out.popSection();
    }
}

} // namespace dbmbpf
