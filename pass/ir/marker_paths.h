// Finds where a region would be left open, by following every path through the function that has its markers.
//
// A region must end in the function that began it, whether that is left by a return, an exception or a
// coroutine's suspension. The user writes ENDs for the usual paths; this finds where more must be added, and
// what to warn of. It changes nothing.
#pragma once

#include <llvm/ADT/DenseMap.h>
#include <llvm/ADT/MapVector.h>
#include <llvm/ADT/SetVector.h>

namespace llvm
{
class CallInst;
class Function;
class Instruction;
class InvokeInst;
} // namespace llvm

namespace dbmbpf
{

// The region's markers, each with whether it is a BEGIN.
using RegionMarkers = llvm::MapVector<llvm::Instruction *, bool>;

struct RegionPaths {
    // How many ENDs to add before an instruction: as many as any path needs. At run time an END does nothing
    // if its region is not open.
    llvm::MapVector<llvm::Instruction *, size_t> endsBefore;
    // How many to add for when a call throws out of the function.
    llvm::MapVector<llvm::CallInst *, size_t> endsOnThrow;
    // How many to add for when a call throws to a handler that is outside the region.
    llvm::MapVector<llvm::InvokeInst *, size_t> endsOnUnwind;
    // Landing pads that are reached with the region open. They must run even for an exception that they do
    // not catch, or it would pass by the added ENDs.
    llvm::SetVector<llvm::Instruction *> landingPads;
    // Markers to warn of.
    llvm::SetVector<llvm::Instruction *> beginsWithoutEnd;
    llvm::SetVector<llvm::Instruction *> beginsCutBySuspension;
    llvm::SetVector<llvm::Instruction *> endsWithoutBegin;
};

RegionPaths followRegion(llvm::Function &function, const RegionMarkers &markers);

} // namespace dbmbpf
