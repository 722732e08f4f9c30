// How a marker travels from the IR pass to the machine pass.
//
// A *lowered* marker is an inline assembly statement that holds only a comment, in which the marker's fields
// are written. Unlike a call, that makes the compiler give up no registers, except one for a region's name
// that is only known at run time. It survives inlining and link-time optimization. The machine pass replaces
// it with a call of the runtime.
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
    bool begins = false; // a BEGIN, and not an END
    std::string region;
    std::string file;
    unsigned line = 0;
    uint64_t owner = 0; // identifies the function that it was written in

    bool isNamedAtRunTime() const;
    // The number by which the runtime knows the region.
    uint64_t hash() const;
    std::string toAssembly() const;
    // None unless the instruction is a lowered marker.
    static llvm::Optional<Marker> of(const llvm::MachineInstr &instruction);
};

bool isMarker(llvm::StringRef assembly);

// Returns the `owner` for the function's markers, and stores it in the function for wasInlined().
uint64_t makeMarkerOwner(llvm::Function &function);
// Whether a marker that is now in `into` was written in another function.
bool wasInlined(const Marker &marker, const llvm::Function &into);

} // namespace dbmbpf
