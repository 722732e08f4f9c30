#include "collect/kernel/uprobe_link.h"

#include "collect/system/descriptor.h"

#include <bpf/bpf.h>
#include <sys/syscall.h>

#define ALL_PROCESSES (-1)

/* BPF_TRACE_UPROBE_MULTI and its part of union bpf_attr, which the headers and libbpf of Debian 12 lack. */
#define ATTACH_MULTI ((enum bpf_attach_type)48)

struct multi_attributes {
    __u32 program;
    __u32 target;
    __u32 attach_type;
    __u32 flags;
    const char *path;
    const uint64_t *offsets;
    const uint64_t *semaphores;
    const uint64_t *cookies;
    __u32 count;
    __u32 uprobe_flags;
};

struct uprobe_link {
    int multi; /* -1 if `singles` are used instead */
    struct bpf_link *singles[UPROBE_LINK_MAX];
};

static int link_multi(int program, const char *path, const struct uprobe_list *list)
{
    struct multi_attributes attributes = {
        .program = (__u32)program,
        .attach_type = ATTACH_MULTI,
        .path = path,
        .offsets = list->offsets,
        .semaphores = list->semaphores,
        .cookies = list->cookies,
        .count = list->count,
    };

    return (int)syscall(SYS_bpf, BPF_LINK_CREATE, &attributes, sizeof(attributes));
}

/* A kernel that has multi links gets as far as finding that "/" is no regular file, and says EBADF. */
void uprobe_link_prepare(struct bpf_program *program)
{
    static const struct bpf_insn nothing[] = {{.code = BPF_ALU64 | BPF_MOV | BPF_K},
                                              {.code = BPF_JMP | BPF_EXIT}};
    LIBBPF_OPTS(bpf_prog_load_opts, options, .expected_attach_type = ATTACH_MULTI);
    g_auto(Descriptor) test_program =
        bpf_prog_load(BPF_PROG_TYPE_KPROBE, NULL, "Dual MIT/GPL", nothing, G_N_ELEMENTS(nothing), &options);
    g_auto(Descriptor) link =
        test_program >= 0 ? link_multi(test_program, "/", &(struct uprobe_list){.count = 1}) : -1;

    if (test_program >= 0 && link < 0 && errno == EBADF)
        bpf_program__set_expected_attach_type(program, ATTACH_MULTI);
}

static bool link_singly(struct uprobe_link *link, const struct bpf_program *program, const char *path,
                        const struct uprobe_list *list)
{
    for (uint32_t i = 0; i < list->count; i++) {
        LIBBPF_OPTS(bpf_uprobe_opts, options, .ref_ctr_offset = list->semaphores[i],
                    .bpf_cookie = list->cookies[i]);

        link->singles[i] =
            bpf_program__attach_uprobe_opts(program, ALL_PROCESSES, path, list->offsets[i], &options);
        if (!link->singles[i])
            return false;
    }
    return true;
}

struct uprobe_link *uprobe_link_new(const struct bpf_program *program, const char *path,
                                    const struct uprobe_list *list)
{
    struct uprobe_link *link = g_new0(struct uprobe_link, 1);
    bool is_multi = bpf_program__expected_attach_type(program) == ATTACH_MULTI;

    link->multi = is_multi ? link_multi(bpf_program__fd(program), path, list) : -1;
    if (is_multi ? link->multi >= 0 : link_singly(link, program, path, list))
        return link;
    int number = errno;
    uprobe_link_free(link);
    errno = number;
    return NULL;
}

void uprobe_link_free(struct uprobe_link *link)
{
    descriptor_close(&link->multi);
    for (int i = UPROBE_LINK_MAX; i-- > 0;)
        bpf_link__destroy(link->singles[i]);
    g_free(link);
}
