#include "post_link.h"

#include "clock_charges.h"
#include "linked_code.h"
#include "resolver_callees.h"
#include "static_start.h"
#include "twin_calls.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

static bool write_hashes(struct image *image, GError **error)
{
    uint64_t address = image_module(image)->anchor, identity = 0, notes_checksum = 0;
    struct module_anchor anchor;

    if (!image_compute_hashes(image, &identity, &notes_checksum, error) ||
        !linked_code_read(image, address, &anchor, sizeof anchor, error))
        return false;
    anchor.identity = identity;
    anchor.notes_checksum = notes_checksum;
    return linked_code_write(image, address, &anchor, sizeof anchor, error);
}

static bool edit_file(int file, const char *path, bool *has_functions, GError **error)
{
    g_autoptr(Image) image = image_open(file, path, error);
    const struct notes *notes = image ? image_notes(image, error) : NULL;

    if (!notes)
        return false;
    *has_functions = notes->function_count != 0;
    if (image_is_finished(image))
        return true;
    /* The hashes come last: they cover the other edits, and show that the file is finished. */
    return twin_calls_redirect(image, notes, error) && clock_charges_complete(image, notes, error) &&
           resolver_callees_flag(image, notes, error) && static_start_install(image, error) &&
           write_hashes(image, error);
}

/*
 * Opens the file for reading and writing. Under a strict umask the linker may have made one that not even its
 * owner can open, so its mode is changed for the moment of opening.
 */
static int open_despite_mode(const char *path)
{
    const mode_t needed = S_IRUSR | S_IWUSR;
    struct stat status;

    if (stat(path, &status) != 0)
        return -1;
    if ((status.st_mode & needed) == needed)
        return open(path, O_RDWR | O_CLOEXEC);
    int file = chmod(path, status.st_mode | needed) == 0 ? open(path, O_RDWR | O_CLOEXEC) : -1;

    if (file >= 0 && fchmod(file, status.st_mode) != 0) {
        close(file);
        return -1;
    }
    return file;
}

bool post_link_edit(const char *path, bool *has_functions, GError **error)
{
    int file = open_despite_mode(path);

    *has_functions = false;
    if (file < 0)
        return fail_errno(error, errno, "cannot write to %s", path);
    bool done = !image_has_notes(file) || edit_file(file, path, has_functions, error);

    /* A network file system may report a failed write only when the file is closed. */
    return close(file) == 0 ? done : done && fail_errno(error, errno, "cannot write to %s", path);
}
