#include "elf/refusal.h"

#include <glib.h>

/* A counted function needs no words, so its entry serves for unknown numbers. */
static const struct refusal {
    const char *reason;
    const char *remedy;
} refusals[] = {
    [NOTE_COUNTED] = {"refused for a reason that this dbmbpf does not know", "use a newer dbmbpf"},
    [NOTE_REFUSED_NAKED] = {"it is naked", "move its work into an ordinary function"},
    [NOTE_REFUSED_RESOLVER] = {"it is an ifunc resolver", "none is needed: it runs only while loading"},
    [NOTE_REFUSED_ASM_SYMBOL] = {"its inline assembly defines a symbol or macro",
                                 "use numbered labels or %=, or move the assembly out"},
    [NOTE_REFUSED_ASM_GOTO] = {"it uses asm goto", "move that into a small noinline function"},
    [NOTE_REFUSED_PATCHED] = {"its code may be patched at run time",
                              "drop XRay, -mfentry, -fpatchable-function-entry or stack maps"},
    [NOTE_REFUSED_CONVENTION] = {"it is entered or left in a special way",
                                 "avoid split stacks, return thunks, interrupt and __builtin_longjmp"},
    [NOTE_REFUSED_OWN_SECTIONS] = {"it is split over sections",
                                   "drop -fbasic-block-sections and -fsplit-machine-functions"},
    [NOTE_REFUSED_NOTES_ONLY] = {"it was built with --dbmbpf=notes, so it can only be sampled",
                                 "build it with --dbmbpf=count"},
};
G_STATIC_ASSERT(G_N_ELEMENTS(refusals) == NOTE_REFUSAL_COUNT);

static const struct refusal *look_up(enum note_refusal refusal)
{
    return &refusals[refusal < NOTE_REFUSAL_COUNT ? refusal : NOTE_COUNTED];
}

const char *refusal_reason(enum note_refusal refusal)
{
    return look_up(refusal)->reason;
}

const char *refusal_remedy(enum note_refusal refusal)
{
    return look_up(refusal)->remedy;
}
