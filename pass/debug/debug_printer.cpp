#include "debug/debug_printer.h"

#include "machine/queries.h"

#include <llvm/ADT/StringExtras.h>
#include <llvm/CodeGen/AsmPrinter.h>
#include <llvm/CodeGen/AsmPrinterHandler.h>
#include <llvm/CodeGen/MachineFunction.h>
#include <llvm/IR/DebugInfoMetadata.h>
#include <llvm/IR/Function.h>
#include <llvm/MC/MCContext.h>
#include <llvm/MC/MCStreamer.h>

using namespace llvm;

namespace dbmbpf
{
namespace
{

// Gives access to AsmPrinter's protected label of the function's start.
struct OpenAsmPrinter : AsmPrinter {
    static constexpr MCSymbol *AsmPrinter::*functionBegin = &OpenAsmPrinter::CurrentFnBegin;
};

// The checksum must be exactly what LLVM gives the file, or the line table would list the file twice.
Optional<MD5::MD5Result> checksumOf(const DIFile &file, unsigned dwarfVersion)
{
    auto checksum = file.getChecksum();
    if (dwarfVersion < 5 || !checksum || checksum->Kind != DIFile::CSK_MD5)
        return None;
    MD5::MD5Result bytes{};
    llvm::copy(StringRef(fromHex(checksum->Value)).take_front(bytes.size()), bytes.begin());
    return bytes;
}

} // namespace

void printLine(MCStreamer &out, const DIScope &scope, unsigned line, bool isStatement)
{
    const DIFile *file = scope.getFile();
    if (!file)
        return;
    MCContext &context = out.getContext();
    unsigned number = out.emitDwarfFileDirective(0, file->getDirectory(), file->getFilename(),
                                                 checksumOf(*file, context.getDwarfVersion()),
                                                 file->getSource(), context.getDwarfCompileUnitID());
    out.emitDwarfLocDirective(number, line, 0, isStatement ? DWARF2_FLAG_IS_STMT : 0, 0, 0,
                              file->getFilename());
}

// LLVM does not install the header of DwarfDebug, whose first base class is AsmPrinterHandler.
AsmPrinterHandler &DebugPrinter::writer() const
{
    return *reinterpret_cast<AsmPrinterHandler *>(printer.getDwarfDebug());
}

// Splicing through a simple_ilist keeps the blocks' numbers and register uses, which the function's own list
// would update. Its splice() ignores the argument that names the source list.
void DebugPrinter::hide(Position begin, Position end)
{
    hidden.splice(hidden.end(), hidden, begin, end);
}

void DebugPrinter::show(Position before)
{
    hidden.splice(before, hidden);
}

void DebugPrinter::hideTwin(MachineFunction &function)
{
    hide(find_if(function, isInTwin), function.end());
}

void DebugPrinter::showTwin()
{
    show(printer.MF->end());
}

// Tells the writer that a function from `start` to `end` is over. The function is left without a subprogram,
// so that the writer ignores it until it is given one again.
void DebugPrinter::endBody(const MachineBasicBlock &inBody, MCSymbol *start, MCSymbol *end)
{
    unsigned unit = printer.OutContext.getDwarfCompileUnitID();
    auto ranges = std::exchange(printer.MBBSectionRanges, {});
    MCSymbol *begin = std::exchange(printer.*OpenAsmPrinter::functionBegin, start);
    printer.MBBSectionRanges[inBody.getSectionIDNum()] = {start, end};
    // With -fdebug-types-section the writer prints the function's types at once, in other sections.
    printer.OutStreamer->pushSection();
    writer().endFunction(printer.MF);
    printer.OutStreamer->popSection();
    printer.*OpenAsmPrinter::functionBegin = begin;
    printer.MBBSectionRanges = std::move(ranges);
    printer.MF->getFunction().setSubprogram(nullptr);
    printer.OutContext.setDwarfCompileUnitID(unit);
}

void DebugPrinter::endDormant(const MachineBasicBlock &last)
{
    described = &printer.MF->getFunction();
    dormantSubprogram = described->getSubprogram();
    hide(std::next(const_cast<MachineBasicBlock &>(last).getIterator()), printer.MF->end());
    endBody(last, printer.getFunctionBegin(), last.getEndSymbol());
    show(printer.MF->end());
}

void DebugPrinter::beginTwin(DISubprogram &subprogram, const MachineBasicBlock &first, MCSymbol *start)
{
    firstOfTwin = const_cast<MachineBasicBlock *>(&first);
    twinStart = start;
    hide(printer.MF->begin(), firstOfTwin->getIterator());
    printer.MF->getFunction().setSubprogram(&subprogram);
    MCSymbol *begin = std::exchange(printer.*OpenAsmPrinter::functionBegin, start);
    writer().beginFunction(printer.MF);
    printer.*OpenAsmPrinter::functionBegin = begin;
    show(printer.MF->begin());
}

void DebugPrinter::endTwin(MCSymbol *end)
{
    hide(printer.MF->begin(), firstOfTwin->getIterator());
    endBody(*firstOfTwin, twinStart, end);
    show(printer.MF->begin());
}

void DebugPrinter::restoreSubprogram()
{
    if (!described)
        return;
    std::exchange(described, nullptr)->setSubprogram(dormantSubprogram);
    printer.OutContext.setDwarfCompileUnitID(0);
}

} // namespace dbmbpf
