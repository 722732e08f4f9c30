// The distance between two labels, as an expression that the assembler or the linker works out.
#pragma once

#include <llvm/MC/MCExpr.h>

namespace dbmbpf
{

inline const llvm::MCExpr *distanceBetween(const llvm::MCSymbol *from, const llvm::MCSymbol *to,
                                           llvm::MCContext &context)
{
    return llvm::MCBinaryExpr::createSub(llvm::MCSymbolRefExpr::create(to, context),
                                         llvm::MCSymbolRefExpr::create(from, context), context);
}

} // namespace dbmbpf
