// Turns the markers of dbmbpf.h and of ZRay into lowered markers (marker.h), and adds ENDs so that each
// region ends on every way out of its function.
//
// This must run before inlining, while the ways out of a function are still those that the user wrote.
#pragma once

namespace llvm
{
class Function;
} // namespace llvm

namespace dbmbpf
{

// Returns whether the function had any marker.
bool lowerMarkers(llvm::Function &function);

} // namespace dbmbpf
