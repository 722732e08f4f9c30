#include "elf/debug_file.h"

#include "elf/file.h"
#include "elf/note_walk.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#define DEBUG_FOLDER "/usr/lib/debug"
#define MAX_SMALL_SECTION_BYTES 4096

/* Finds the note by its section, since the segments of a debug file hold nothing. */
static char *read_build_id(Elf *elf)
{
    GElf_Shdr header;
    const Elf_Data *data =
        file_section_data(file_find_section(elf, ".note.gnu.build-id", &header), MAX_SMALL_SECTION_BYTES);

    if (!data)
        return NULL;

    GByteArray *array = g_byte_array_new();
    g_autoptr(GBytes) note = g_bytes_new_static(data->d_buf, data->d_size);
    notes_append_segment(array, 0, header.sh_addralign, note);
    g_autoptr(GBytes) segments = g_byte_array_free_to_bytes(array);
    return notes_find_build_id(segments);
}

static char *read_link(Elf *elf)
{
    GElf_Shdr header;
    const Elf_Data *data =
        file_section_data(file_find_section(elf, ".gnu_debuglink", &header), MAX_SMALL_SECTION_BYTES);

    return data ? g_strndup(data->d_buf, data->d_size) : NULL;
}

int debug_file_look_up(int root, const char *path, uint64_t resolve)
{
    struct open_how how = {.flags = O_PATH | O_CLOEXEC,
                           .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS | resolve};

    return (int)syscall(SYS_openat2, root, path, &how, sizeof how);
}

/* Looks at the file through an O_PATH descriptor first, and opens it only if it is a plain one. */
static int open_regular(int root, const char *path)
{
    int handle = debug_file_look_up(root, path, 0);
    struct stat status;

    if (handle < 0)
        return -1;

    g_autofree char *again = g_strdup_printf("/proc/self/fd/%d", handle);
    bool is_regular = fstat(handle, &status) == 0 && debug_file_is_plain(&status);
    int fd = is_regular ? open(again, O_RDONLY | O_NONBLOCK | O_CLOEXEC) : -1;
    close(handle);
    return fd;
}

struct debug_link debug_link_read(int fd)
{
    g_auto(ElfFile) file = file_begin(fd);
    g_autofree char *build_id = read_build_id(file.elf);
    g_autofree char *name = read_link(file.elf);
    struct debug_link link = {0};

    g_strlcpy(link.build_id, build_id ? build_id : "", sizeof(link.build_id));
    g_strlcpy(link.name, name ? name : "", sizeof(link.name));
    return link;
}

/* The section holds a path, a NUL, and the bytes of a build ID. */
struct debug_link debug_link_read_shared(int fd)
{
    g_auto(ElfFile) file = file_begin(fd);
    GElf_Shdr header;
    const Elf_Data *data =
        file_section_data(file_find_section(file.elf, ".gnu_debugaltlink", &header), MAX_SMALL_SECTION_BYTES);
    g_autofree char *path = data ? g_strndup(data->d_buf, data->d_size) : g_strdup("");
    g_autoptr(GString) build_id = g_string_new(NULL);
    struct debug_link link = {.is_path = true};

    for (size_t i = strlen(path) + 1; data && i < data->d_size; i++)
        g_string_append_printf(build_id, "%02x", ((const uint8_t *)data->d_buf)[i]);
    g_strlcpy(link.build_id, build_id->str, sizeof(link.build_id));
    g_strlcpy(link.name, path, sizeof(link.name));
    return link;
}

/*
 * The paths that gdb would try, in its order. Without a build ID no file could be verified, so there are
 * none.
 */
static GPtrArray *list_candidates(const struct debug_link *link, const char *path)
{
    GPtrArray *paths = g_ptr_array_new_with_free_func(g_free);
    g_autofree char *folder = g_path_get_dirname(path);
    const char *build_id = link->build_id;

    if (strlen(build_id) < 2 || strchr(build_id, '/'))
        return paths;
    g_ptr_array_add(paths, g_strdup_printf(DEBUG_FOLDER "/.build-id/%.2s/%s.debug", build_id, build_id + 2));
    if (link->is_path && g_path_is_absolute(link->name)) {
        g_ptr_array_add(paths, g_strdup(link->name));
    } else if (link->name[0] && (link->is_path || !strchr(link->name, '/'))) {
        g_ptr_array_add(paths, g_build_filename(folder, link->name, NULL));
        g_ptr_array_add(paths, g_build_filename(folder, ".debug", link->name, NULL));
        g_ptr_array_add(paths, g_build_filename(DEBUG_FOLDER, folder, link->name, NULL));
    }
    return paths;
}

int debug_file_find(const struct debug_link *link, int root, const char *path, debug_opener *open_candidate,
                    debug_link_reader *read_candidate)
{
    g_autoptr(GPtrArray) candidates = list_candidates(link, path);

    for (guint i = 0; i < candidates->len; i++) {
        int debug = open_candidate(root, candidates->pdata[i]);

        if (debug < 0)
            continue;
        struct debug_link own = read_candidate(debug);
        if (g_str_equal(own.build_id, link->build_id))
            return debug;
        close(debug);
    }
    return -1;
}

int debug_file_open(int fd, int root, const char *path)
{
    struct debug_link link = debug_link_read(fd);

    return debug_file_find(&link, root, path, open_regular, debug_link_read);
}
