// Follows one region's markers along the paths of the function that they were written in.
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
    // How many ENDs to add before an instruction. An END does nothing on a path where the region is not open.
    llvm::MapVector<llvm::Instruction *, size_t> endsBefore;
    // Likewise when a call throws: out of the function, or to a handler outside the region.
    llvm::MapVector<llvm::CallInst *, size_t> endsOnThrow;
    llvm::MapVector<llvm::InvokeInst *, size_t> endsOnUnwind;
    // Landing pads in the region, which must run even for an exception that they do not catch.
    llvm::SetVector<llvm::Instruction *> landingPads;
    llvm::SetVector<llvm::Instruction *> beginsWithoutEnd;
    llvm::SetVector<llvm::Instruction *> beginsCutBySuspension;
    llvm::SetVector<llvm::Instruction *> endsWithoutBegin;
};

RegionPaths followRegion(llvm::Function &function, const RegionMarkers &markers);

} // namespace dbmbpf
