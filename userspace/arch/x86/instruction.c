/*
 * Implements arch/instruction.h for x86-64. The rules here decide what a report counts as a load, a store or
 * an operation; docs/report.md states them for users.
 */
#include "arch/instruction.h"

#include "arch/x86/decoder.h"
#include "arch/x86/instruction_cache.h"

#include <string.h>

G_STATIC_ASSERT(INSTRUCTION_MAX_ACCESSES >= ZYDIS_MAX_OPERAND_COUNT);

static const struct op_prefix {
    ZydisInstructionAttributes attribute;
    const char *text;
} prefixes[] = {
    {0, ""},
    {ZYDIS_ATTRIB_HAS_LOCK, "lock "},
    {ZYDIS_ATTRIB_HAS_REP, "rep "},
    {ZYDIS_ATTRIB_HAS_REPE, "repe "},
    {ZYDIS_ATTRIB_HAS_REPNE, "repne "},
};
#define REPEATS (ZYDIS_ATTRIB_HAS_REP | ZYDIS_ATTRIB_HAS_REPE | ZYDIS_ATTRIB_HAS_REPNE)

/* An op is a mnemonic and one of those prefixes. */
static uint32_t op_of(const ZydisDecodedInstruction *info)
{
    uint32_t prefix = G_N_ELEMENTS(prefixes) - 1;

    while (prefix && !(info->attributes & prefixes[prefix].attribute))
        prefix--;
    return info->mnemonic * G_N_ELEMENTS(prefixes) + prefix;
}

void instruction_append_op(GString *text, uint32_t op)
{
    g_string_append(text, prefixes[op % G_N_ELEMENTS(prefixes)].text);
    g_string_append(text, ZydisMnemonicGetString(op / G_N_ELEMENTS(prefixes)));
}

static enum instruction_kind kind_of(const ZydisDecodedInstruction *info)
{
    bool repeats = info->meta.category == ZYDIS_CATEGORY_STRINGOP && info->attributes & REPEATS;

    return repeats ? INSTRUCTION_REPEATING : x86_kind(info);
}

static bool uses_vector_register(const struct x86_decoded *decoded)
{
    for (int i = 0; i < decoded->info.operand_count_visible; i++) {
        if (decoded->operands[i].type != ZYDIS_OPERAND_TYPE_REGISTER)
            continue;
        switch (ZydisRegisterGetClass(decoded->operands[i].reg.value)) {
        case ZYDIS_REGCLASS_MMX:
        case ZYDIS_REGCLASS_XMM:
        case ZYDIS_REGCLASS_YMM:
        case ZYDIS_REGCLASS_ZMM:
        case ZYDIS_REGCLASS_MASK:
            return true;
        default:
            break;
        }
    }
    return false;
}

static bool starts_with_any(const char *name, const char *const *starts)
{
    while (*starts && !g_str_has_prefix(name, *starts))
        starts++;
    return *starts;
}

#define STARTS_WITH(name, ...) starts_with_any(name, (const char *const[]){__VA_ARGS__, NULL})

/* Zydis files most SSE and AVX instructions by extension, so only the name says what they do. */
static enum computation vector_register_computation(const char *name)
{
    name += name[0] == 'v';
    if (STARTS_WITH(name, "mov", "kmov", "lddqu", "maskmov", "pmaskmov", "broadcast", "pbroadcast", "gather",
                    "pgather", "scatter", "pscatter"))
        return COMPUTES_NOTHING;
    if (STARTS_WITH(name, "cvt", "pmovsx", "pmovzx"))
        return COMPUTES_CONVERSION;

    bool scalar = name[0] != 'p' && (g_str_has_suffix(name, "ss") || g_str_has_suffix(name, "sd") ||
                                     g_str_has_suffix(name, "sh"));
    return scalar ? COMPUTES_FLOAT : COMPUTES_VECTOR;
}

static enum computation x87_computation(const char *name)
{
    if (STARTS_WITH(name, "fild", "fist"))
        return COMPUTES_CONVERSION;
    return STARTS_WITH(name, "fld", "fst", "fn", "fxch", "fwait") ? COMPUTES_NOTHING : COMPUTES_FLOAT;
}

static enum computation computation_of(const struct x86_decoded *decoded)
{
    ZydisMnemonic mnemonic = decoded->info.mnemonic;

    if (uses_vector_register(decoded))
        return vector_register_computation(ZydisMnemonicGetString(mnemonic));
    switch (decoded->info.meta.category) {
    case ZYDIS_CATEGORY_X87_ALU:
        return x87_computation(ZydisMnemonicGetString(mnemonic));
    case ZYDIS_CATEGORY_CONVERT:
        return COMPUTES_CONVERSION;
    case ZYDIS_CATEGORY_ADOX_ADCX:
    case ZYDIS_CATEGORY_BINARY:
    case ZYDIS_CATEGORY_BITBYTE:
    case ZYDIS_CATEGORY_BMI1:
    case ZYDIS_CATEGORY_BMI2:
    case ZYDIS_CATEGORY_CMOV:
    case ZYDIS_CATEGORY_LOGICAL:
    case ZYDIS_CATEGORY_LZCNT:
    case ZYDIS_CATEGORY_ROTATE:
    case ZYDIS_CATEGORY_SEMAPHORE:
    case ZYDIS_CATEGORY_SETCC:
    case ZYDIS_CATEGORY_SHIFT:
        return COMPUTES_INTEGER;
    default:
        break;
    }
    switch (mnemonic) {
    case ZYDIS_MNEMONIC_BSWAP:
    case ZYDIS_MNEMONIC_CRC32:
    case ZYDIS_MNEMONIC_LEA:
    case ZYDIS_MNEMONIC_POPCNT:
        return COMPUTES_INTEGER;
    case ZYDIS_MNEMONIC_FISTTP:
        return COMPUTES_CONVERSION;
    default:
        return COMPUTES_NOTHING;
    }
}

static enum memory_class class_of(const ZydisDecodedOperand *operand, bool has_frame_pointer)
{
    ZydisRegister base = operand->mem.base;
    /* The one implicit operand that is based on rbp is that of `leave`. */
    bool implicit = operand->visibility == ZYDIS_OPERAND_VISIBILITY_HIDDEN;

    if (operand->mem.segment == ZYDIS_REGISTER_FS || base == ZYDIS_REGISTER_RIP)
        return MEMORY_GLOBAL;
    if (base == ZYDIS_REGISTER_RSP || (base == ZYDIS_REGISTER_RBP && (has_frame_pointer || implicit)))
        return MEMORY_STACK;
    /* With no base, a displacement is the address of a global. With neither, the index is a pointer. */
    return base == ZYDIS_REGISTER_NONE && operand->mem.disp.value ? MEMORY_GLOBAL : MEMORY_OTHER;
}

static void find_accesses(const struct x86_decoded *decoded, bool has_frame_pointer,
                          struct instruction *result)
{
    result->access_count = 0;
    if (result->kind == INSTRUCTION_NOP || decoded->info.meta.category == ZYDIS_CATEGORY_PREFETCH)
        return;
    for (int i = 0; i < decoded->info.operand_count; i++) {
        const ZydisDecodedOperand *operand = &decoded->operands[i];

        if (!x86_is_access(operand))
            continue;
        result->accesses[result->access_count++] = (struct access){
            .memory = class_of(operand, has_frame_pointer),
            .count = 1,
            .bytes = operand->size / 8,
            .reads = operand->actions & ZYDIS_OPERAND_ACTION_MASK_READ,
            .writes = operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE,
            .is_explicit = operand->visibility != ZYDIS_OPERAND_VISIBILITY_HIDDEN,
        };
    }
}

/*
 * Shuffles and their like read all of their operand, and mask only the result. The exception class tells them
 * apart: "NF" means that the mask suppresses no fault.
 */
static bool reads_despite_mask(const ZydisDecodedInstruction *info)
{
    switch (info->meta.exception_class) {
    case ZYDIS_EXCEPTION_CLASS_E1NF:
    case ZYDIS_EXCEPTION_CLASS_E2NF:
    case ZYDIS_EXCEPTION_CLASS_E3NF:
    case ZYDIS_EXCEPTION_CLASS_E4NF:
    case ZYDIS_EXCEPTION_CLASS_E5NF:
    case ZYDIS_EXCEPTION_CLASS_E6NF:
    case ZYDIS_EXCEPTION_CLASS_E9NF:
    case ZYDIS_EXCEPTION_CLASS_E10NF:
    case ZYDIS_EXCEPTION_CLASS_E11NF:
        return true;
    default:
        return false;
    }
}

static enum masking masking_of(const struct x86_decoded *decoded, const struct instruction *instruction)
{
    const ZydisDecodedInstruction *info = &decoded->info;

    if (instruction->access_count != 1)
        return MASKING_NONE;
    for (int i = 0; i < info->operand_count; i++) {
        if (x86_is_access(&decoded->operands[i]) && decoded->operands[i].mem.type == ZYDIS_MEMOP_TYPE_VSIB)
            return MASKING_SCATTERED;
    }
    if (info->encoding != ZYDIS_INSTRUCTION_ENCODING_EVEX)
        return strstr(ZydisMnemonicGetString(info->mnemonic), "maskmov") ? MASKING_CONTIGUOUS : MASKING_NONE;
    if (info->avx.mask.reg == ZYDIS_REGISTER_K0 ||
        (instruction->accesses[0].reads && reads_despite_mask(info)))
        return MASKING_NONE;
    return MASKING_CONTIGUOUS;
}

/*
 * The stem must hold every byte that the result depends on, except a branch's distance. So it is the whole
 * instruction if an address has no base, since class_of() then looks at the displacement; and in 3DNow!,
 * which has its opcode last.
 */
static uint32_t find_stem_length(const struct x86_decoded *decoded)
{
    const ZydisDecodedInstruction *info = &decoded->info;

    for (int i = 0; i < info->operand_count; i++) {
        if (decoded->operands[i].type == ZYDIS_OPERAND_TYPE_MEMORY &&
            decoded->operands[i].mem.base == ZYDIS_REGISTER_NONE)
            return info->length;
    }
    if (info->encoding == ZYDIS_INSTRUCTION_ENCODING_3DNOW)
        return info->length;
    if (info->raw.disp.size)
        return info->raw.disp.offset;
    return info->raw.imm[0].size ? info->raw.imm[0].offset : info->length;
}

bool instruction_decode(const uint8_t *bytes, size_t size, bool has_frame_pointer, struct instruction *result)
{
    if (x86_cache_find(bytes, size, has_frame_pointer, result))
        return result->length <= size;

    struct x86_decoded decoded;
    if (!x86_decode(bytes, size, &decoded))
        return false;
    struct x86_stem stem = {find_stem_length(&decoded), decoded.info.raw.imm[0].is_relative};

    result->length = decoded.info.length;
    result->op = op_of(&decoded.info);
    result->kind = kind_of(&decoded.info);
    result->computation = computation_of(&decoded);
    result->distance = stem.is_relative ? decoded.info.length + decoded.info.raw.imm[0].value.s : 0;
    find_accesses(&decoded, has_frame_pointer, result);
    result->masking = masking_of(&decoded, result);
    x86_cache_add(bytes, stem, has_frame_pointer, result);
    return true;
}

/* These have one input, though their scalar forms also read the register whose upper part they keep. */
static bool is_unary_by_name(const char *name)
{
    return STARTS_WITH(name + (name[0] == 'v'), "sqrt", "rsqrt", "rcp", "round", "rndscale", "cvt");
}

static bool is_input(const ZydisDecodedOperand *operand)
{
    if (operand->type == ZYDIS_OPERAND_TYPE_REGISTER) {
        ZydisRegisterClass class = ZydisRegisterGetClass(operand->reg.value);

        if (class == ZYDIS_REGCLASS_FLAGS || class == ZYDIS_REGCLASS_INVALID ||
            operand->encoding == ZYDIS_OPERAND_ENCODING_MASK)
            return false;
    }
    return operand->actions & ZYDIS_OPERAND_ACTION_MASK_READ;
}

uint32_t instruction_count_inputs(const uint8_t *bytes, size_t size)
{
    struct x86_decoded decoded;
    uint32_t visible = 0;
    bool hidden = false; /* all hidden operands together are one value, as rdx:rax is in a division */

    if (!x86_decode(bytes, size, &decoded))
        return 0;
    if (decoded.info.mnemonic == ZYDIS_MNEMONIC_LEA) {
        const ZydisDecodedOperandMem *sum = &decoded.operands[1].mem;

        return (sum->base != ZYDIS_REGISTER_NONE) + (sum->index != ZYDIS_REGISTER_NONE) +
               (sum->disp.value != 0);
    }
    if (decoded.info.meta.category == ZYDIS_CATEGORY_CMOV)
        return 2;
    if (is_unary_by_name(ZydisMnemonicGetString(decoded.info.mnemonic)))
        return 1;
    for (int i = 0; i < decoded.info.operand_count; i++) {
        if (i < decoded.info.operand_count_visible)
            visible += is_input(&decoded.operands[i]);
        else
            hidden |= is_input(&decoded.operands[i]);
    }
    return visible + hidden;
}
