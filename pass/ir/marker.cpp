#include "ir/marker.h"

#include "layout/region.h"
#include "machine/queries.h"

#include <llvm/ADT/StringExtras.h>
#include <llvm/IR/Function.h>
#include <llvm/Support/FormatVariadic.h>

using namespace llvm;

namespace dbmbpf
{

// At the start of a line, `#` begins a comment for any instruction set.
static constexpr StringLiteral prefix = "#dbmbpf:";
static constexpr StringLiteral ownerAttribute = "dbmbpf-marker-owner";

bool Marker::isNamedAtRunTime() const
{
    return region == REGION_NAMED_AT_RUN_TIME;
}

uint64_t Marker::hash() const
{
    return region_hash(region.data(), region.size());
}

// The names are in hexadecimal, so that the assembler finds no line break and no operand reference in them.
std::string Marker::toAssembly() const
{
    return formatv("{0}{1}:{2}:{3}:{4}:{5}", prefix, begins ? "begin" : "end", toHex(region), toHex(file),
                   line, owner);
}

Optional<Marker> Marker::of(const MachineInstr &instruction)
{
    StringRef text = assemblyText(instruction);
    if (!text.consume_front(prefix))
        return None;
    SmallVector<StringRef, 5> fields;
    text.split(fields, ':');
    Marker marker;
    if (fields.size() != 5 || !tryGetFromHex(fields[1], marker.region) ||
        !tryGetFromHex(fields[2], marker.file) || !to_integer(fields[3], marker.line) ||
        !to_integer(fields[4], marker.owner))
        return None;
    marker.begins = fields[0] == "begin";
    return marker;
}

bool isMarker(StringRef assembly)
{
    return assembly.startswith(prefix);
}

uint64_t makeMarkerOwner(Function &function)
{
    uint64_t owner = function.getGUID();
    function.addFnAttr(ownerAttribute, utostr(owner));
    return owner;
}

bool wasInlined(const Marker &marker, const Function &into)
{
    return into.getFnAttribute(ownerAttribute).getValueAsString() != utostr(marker.owner);
}

} // namespace dbmbpf
