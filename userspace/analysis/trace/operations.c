#include "analysis/trace/operations.h"

#define SIGN_BIT 0x80000000
#define SHIFT_STEP 30

/* A free temporary can always be found, since each of the writer's formulas uses at most two. */
G_STATIC_ASSERT(VARIABLE_COUNT - VARIABLE_TEMPORARY > 2 * VARIABLE_ZERO);

void writer_start(struct operation_writer *writer, GArray *operations)
{
    writer->operations = operations;
    for (unsigned variable = 0; variable < VARIABLE_ZERO; variable++)
        writer->values[variable] = formula_of(variable);
}

static void write_operation(struct operation_writer *writer, unsigned result, struct formula formula)
{
    struct operation operation = {
        .result = (uint8_t)result,
        .base = formula.base,
        .index = formula.index,
        .is_narrow = formula.is_narrow,
        .scale = (int32_t)formula.scale,
        .offset = formula.offset,
    };

    g_array_append_val(writer->operations, operation);
}

/* Whether the formula of any variable but `except` uses this temporary. */
static bool is_needed(const struct operation_writer *writer, unsigned temporary, unsigned except)
{
    for (unsigned other = 0; other < VARIABLE_ZERO; other++) {
        if (other != except &&
            (writer->values[other].base == temporary || writer->values[other].index == temporary))
            return true;
    }
    return false;
}

/* Writes an operation that puts a variable's value in a temporary, so that its formula has just one term. */
static void put_in_temporary(struct operation_writer *writer, unsigned variable)
{
    unsigned temporary = VARIABLE_TEMPORARY;

    while (is_needed(writer, temporary, variable))
        temporary++;
    write_operation(writer, temporary, writer->values[variable]);
    writer->values[variable] = formula_of(temporary);
}

static struct formula value_of(const struct operation_writer *writer, unsigned variable)
{
    return variable < VARIABLE_ZERO ? writer->values[variable] : formula_of(variable);
}

static bool scale_fits(uint64_t scale)
{
    return scale == (uint64_t)(int32_t)scale;
}

/* Adds `variable` * `factor` to the sum. Returns false if the result does not fit in one operation. */
static bool add_term(struct formula *sum, uint8_t variable, uint64_t factor)
{
    if (variable == VARIABLE_ZERO)
        return true;
    if (factor == 1 && sum->base == VARIABLE_ZERO) {
        sum->base = variable;
    } else if (sum->index == VARIABLE_ZERO || sum->index == variable) {
        sum->index = variable;
        sum->scale += factor;
    } else {
        return false;
    }
    return scale_fits(sum->scale);
}

static bool add_formula(struct formula *sum, struct formula part, uint64_t factor)
{
    sum->offset += part.offset * factor;
    return add_term(sum, part.base, factor) && add_term(sum, part.index, part.scale * factor);
}

/*
 * Replaces the variables in a formula by their own formulas, and shortens those where the result would not
 * fit.
 */
static struct formula substitute(struct operation_writer *writer, struct formula formula)
{
    const uint8_t parts[] = {formula.index, formula.base};

    for (size_t i = 0; i < G_N_ELEMENTS(parts); i++) {
        if (!formula.is_narrow && value_of(writer, parts[i]).is_narrow)
            put_in_temporary(writer, parts[i]);
    }
    for (;;) {
        struct formula base = value_of(writer, formula.base);
        struct formula sum = {VARIABLE_ZERO, VARIABLE_ZERO, formula.is_narrow, 0, formula.offset};

        if (!add_formula(&sum, base, 1) ||
            !add_formula(&sum, value_of(writer, formula.index), formula.scale)) {
            /* Two formulas without an index always fit. */
            put_in_temporary(writer, base.index == VARIABLE_ZERO ? formula.index : formula.base);
            continue;
        }
        if (sum.is_narrow && sum.base == VARIABLE_ZERO && sum.index == VARIABLE_ZERO) {
            sum.is_narrow = false;
            sum.offset &= UINT32_MAX;
        }
        return sum;
    }
}

void writer_assign(struct operation_writer *writer, unsigned variable, struct formula formula)
{
    writer->values[variable] = substitute(writer, formula);
}

void writer_emit(struct operation_writer *writer, struct formula formula)
{
    writer_assign(writer, VARIABLE_SCRATCH, formula);
    if (writer->values[VARIABLE_SCRATCH].is_narrow)
        put_in_temporary(writer, VARIABLE_SCRATCH);
    write_operation(writer, VARIABLE_DISCARD, writer->values[VARIABLE_SCRATCH]);
}

void writer_find_address(struct operation_writer *writer, const struct effects *effects, uint32_t access)
{
    writer_assign(writer, VARIABLE_SCRATCH, effects->addresses[access]);
    if (effects->is_thread_local[access])
        writer_assign(
            writer, VARIABLE_SCRATCH,
            (struct formula){.base = VARIABLE_SCRATCH, .index = VARIABLE_THREAD_POINTER, .scale = 1});
}

void writer_apply(struct operation_writer *writer, const struct effects *effects)
{
    if (effects->result != VARIABLE_DISCARD) {
        struct formula value = effects->value;

        /* Only a shift has a scale too large for an operation, and it is done in several steps. */
        for (; !scale_fits(value.scale); value.scale >>= SHIFT_STEP) {
            writer_assign(
                writer, VARIABLE_SCRATCH,
                (struct formula){.base = VARIABLE_ZERO, .index = value.index, .scale = 1U << SHIFT_STEP});
            value.index = VARIABLE_SCRATCH;
        }
        /* To extend the sign: add the sign bit, cut to 32 bits, and subtract that bit again. */
        value.offset += effects->extends_sign ? SIGN_BIT : 0;
        writer_assign(writer, effects->result, value);
        if (effects->extends_sign) {
            value = formula_of(effects->result);
            value.offset = -(uint64_t)SIGN_BIT;
            writer_assign(writer, effects->result, value);
        }
    }
    for (unsigned variable = 0; variable < TRACE_REGISTERS; variable++) {
        if (effects->destroyed & 1U << variable && variable != effects->result)
            writer->values[variable] = formula_of(VARIABLE_UNKNOWN);
    }
}

static bool is_up_to_date(const struct operation_writer *writer, unsigned variable)
{
    const struct formula *value = &writer->values[variable];

    return value->base == variable && value->index == VARIABLE_ZERO && !value->offset && !value->is_narrow;
}

void writer_flush(struct operation_writer *writer)
{
    writer->values[VARIABLE_SCRATCH] = formula_of(VARIABLE_SCRATCH);
    for (unsigned variable = 0; variable < VARIABLE_ZERO; variable++) {
        if (is_up_to_date(writer, variable))
            continue;
        /* Formulas that still need the variable's old value are worked out before it changes. */
        for (unsigned later = variable + 1; later < VARIABLE_ZERO; later++) {
            if (writer->values[later].base == variable || writer->values[later].index == variable)
                put_in_temporary(writer, later);
        }
        write_operation(writer, variable, writer->values[variable]);
        writer->values[variable] = formula_of(variable);
    }
}
