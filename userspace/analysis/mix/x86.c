#include "analysis/mix/x86.h"

#include "analysis/mix/instruction.h"

#include <string.h>

G_STATIC_ASSERT(INSTRUCTION_MAX_ACCESSES >= ZYDIS_MAX_OPERAND_COUNT);

static const struct prefix {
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

static bool is_direct(const struct decoded *decoded)
{
    return decoded->info.operand_count && decoded->operands[0].type == ZYDIS_OPERAND_TYPE_IMMEDIATE;
}

static enum metric kind_of(const struct decoded *decoded)
{
    switch (decoded->info.meta.category) {
    case ZYDIS_CATEGORY_COND_BR:
        return METRIC_COND;
    case ZYDIS_CATEGORY_UNCOND_BR:
        return is_direct(decoded) ? METRIC_JUMP : METRIC_INDIRECT_JUMP;
    case ZYDIS_CATEGORY_CALL:
        return is_direct(decoded) ? METRIC_CALL : METRIC_INDIRECT_CALL;
    case ZYDIS_CATEGORY_RET:
        return METRIC_RETURN;
    case ZYDIS_CATEGORY_STRINGOP:
        return decoded->info.attributes & REPEATS ? METRIC_REP : METRIC_NONE;
    default:
        return decoded->info.mnemonic == ZYDIS_MNEMONIC_NOP ? METRIC_NOP : METRIC_NONE;
    }
}

static bool uses_vector_register(const struct decoded *decoded)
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
static enum metric vector_register_operation(const char *name)
{
    name += name[0] == 'v';
    if (STARTS_WITH(name, "mov", "kmov", "lddqu", "maskmov", "pmaskmov", "broadcast", "pbroadcast", "gather",
                    "pgather", "scatter", "pscatter"))
        return METRIC_NONE;
    if (STARTS_WITH(name, "cvt", "pmovsx", "pmovzx"))
        return METRIC_CONVERSION_OPS;

    bool scalar = name[0] != 'p' && (g_str_has_suffix(name, "ss") || g_str_has_suffix(name, "sd") ||
                                     g_str_has_suffix(name, "sh"));
    return scalar ? METRIC_FLOAT_OPS : METRIC_VECTOR_OPS;
}

static enum metric x87_operation(const char *name)
{
    if (STARTS_WITH(name, "fild", "fist"))
        return METRIC_CONVERSION_OPS;
    return STARTS_WITH(name, "fld", "fst", "fn", "fxch", "fwait") ? METRIC_NONE : METRIC_FLOAT_OPS;
}

static enum metric operation_of(const struct decoded *decoded)
{
    ZydisMnemonic mnemonic = decoded->info.mnemonic;

    if (uses_vector_register(decoded))
        return vector_register_operation(ZydisMnemonicGetString(mnemonic));
    switch (decoded->info.meta.category) {
    case ZYDIS_CATEGORY_X87_ALU:
        return x87_operation(ZydisMnemonicGetString(mnemonic));
    case ZYDIS_CATEGORY_CONVERT:
        return METRIC_CONVERSION_OPS;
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
        return METRIC_INTEGER_OPS;
    default:
        break;
    }
    switch (mnemonic) {
    case ZYDIS_MNEMONIC_BSWAP:
    case ZYDIS_MNEMONIC_CRC32:
    case ZYDIS_MNEMONIC_LEA:
    case ZYDIS_MNEMONIC_POPCNT:
        return METRIC_INTEGER_OPS;
    case ZYDIS_MNEMONIC_FISTTP:
        return METRIC_CONVERSION_OPS;
    default:
        return METRIC_NONE;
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
    /* With neither base nor displacement, the index is a pointer. */
    return base == ZYDIS_REGISTER_NONE && operand->mem.disp.value ? MEMORY_GLOBAL : MEMORY_OTHER;
}

static void find_accesses(const struct decoded *decoded, bool has_frame_pointer, struct instruction *result)
{
    result->access_count = 0;
    if (result->kind == METRIC_NOP || decoded->info.meta.category == ZYDIS_CATEGORY_PREFETCH)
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

/* Shuffles and their like read all of their operand, and mask only the result. They fault accordingly. */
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

static enum masking masking_of(const struct decoded *decoded, const struct instruction *instruction)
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

/* 3DNow! has its opcode last, and class_of() looks at the displacement of an address with no base. */
static uint32_t find_stem_length(const struct decoded *decoded)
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

bool x86_decode(const uint8_t *bytes, size_t size, struct decoded *decoded)
{
    ZydisDecoder decoder;
    ZydisDecoderContext context;

    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    return ZYAN_SUCCESS(ZydisDecoderDecodeInstruction(&decoder, &context, bytes, size, &decoded->info)) &&
           ZYAN_SUCCESS(ZydisDecoderDecodeOperands(&decoder, &context, &decoded->info, decoded->operands,
                                                   decoded->info.operand_count));
}

bool instruction_decode_afresh(const uint8_t *bytes, size_t size, bool has_frame_pointer,
                               struct instruction *result)
{
    struct decoded decoded;

    if (!x86_decode(bytes, size, &decoded))
        return false;
    result->length = decoded.info.length;
    result->op = op_of(&decoded.info);
    result->kind = kind_of(&decoded);
    result->operation = operation_of(&decoded);
    result->distance = 0;
    result->stem_length = find_stem_length(&decoded);
    result->is_relative = is_direct(&decoded) && decoded.operands[0].imm.is_relative;
    if (result->is_relative)
        result->distance = decoded.info.length + decoded.operands[0].imm.value.s;
    find_accesses(&decoded, has_frame_pointer, result);
    result->masking = masking_of(&decoded, result);
    return true;
}

/* The scalar forms of these also name the register whose upper part they keep. */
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
    ZydisDecoder decoder;
    struct decoded decoded;
    uint32_t visible = 0;
    bool hidden = false; /* rdx:rax is one value */

    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    if (ZYAN_FAILED(ZydisDecoderDecodeFull(&decoder, bytes, size, &decoded.info, decoded.operands)))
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
