// A lowered marker: the comment, in an inline assembly statement, that carries a BEGIN or END through the
// optimizer to the machine pass. It survives inlining and link-time optimization, and takes no register
// but for a name that is only known at run time.
#pragma once

#include <llvm/ADT/Optional.h>
#include <llvm/ADT/StringRef.h>

#include <string>

namespace llvm
{
class Function;
class MachineInstr;
} // namespace llvm

namespace dbmbpf
{

struct Marker {
    bool begins = false;
    std::string region;
    std::string file;
    unsigned line = 0;
    uint64_t owner = 0; // the function that it was written in

    bool isNamedAtRunTime() const;
    uint64_t hash() const;
    std::string toAssembly() const;
    static llvm::Optional<Marker> of(const llvm::MachineInstr &instruction);
};

bool isMarker(llvm::StringRef assembly);

// Gives a function the identity that its markers carry as `owner`.
uint64_t makeMarkerOwner(llvm::Function &function);
bool wasInlined(const Marker &marker, const llvm::Function &into);

// The text of an inline assembly instruction; empty for any other.
llvm::StringRef assemblyText(const llvm::MachineInstr &instruction);

} // namespace dbmbpf
