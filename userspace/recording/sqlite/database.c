#include "recording/sqlite/database.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define SQLITE_MAGIC "SQLite format 3"
#define SQLITE_SMALLEST_PAGE 512
#define SQLITE_LARGEST_PAGE 65536
#define BUSY_TIMEOUT_MS 5000

bool fail_damaged(GError **error, const char *how)
{
    return fail(error, DBMBPF_ERROR_DAMAGED,
                "the recording is truncated or damaged (%s); copy or record it again", how);
}

bool fail_replaced(GError **error)
{
    return fail(error, DBMBPF_ERROR_SYSTEM, "it was replaced while it was being read; try again");
}

bool fail_to_open(GError **error, int number)
{
    if (number == ENOENT)
        return fail(error, DBMBPF_ERROR_NOT_FOUND,
                    "no such file; make a recording with dbmbpf record, or name one");
    if (number == EACCES)
        return fail(error, DBMBPF_ERROR_PERMISSION, "permission denied; a recording is private to its owner");
    return fail_errno(error, number, "cannot open it");
}

static bool fail_foreign(GError **error)
{
    return fail(error, DBMBPF_ERROR_FOREIGN,
                "it is not a dbmbpf recording; name a file that dbmbpf record wrote");
}

bool database_fail(sqlite3 *database, GError **error)
{
    switch (sqlite3_errcode(database)) {
    case SQLITE_CORRUPT:
    case SQLITE_NOTADB:
    case SQLITE_ERROR:
        return fail_damaged(error, sqlite3_errmsg(database));
    case SQLITE_CANTOPEN:
    case SQLITE_READONLY:
        return fail(
            error, DBMBPF_ERROR_SYSTEM,
            "cannot read it with the -wal and -shm files beside it (%s); copy them all to a folder of yours",
            sqlite3_errmsg(database));
    default:
        return fail(error, DBMBPF_ERROR_SYSTEM, "cannot read it: %s", sqlite3_errmsg(database));
    }
}

/* In SQLite's header the page size follows the magic words, and 1 stands for the largest. */
static off_t read_page_size(int fd)
{
    guint16 field = 0;

    if (pread(fd, &field, sizeof field, sizeof SQLITE_MAGIC) != sizeof field)
        return SQLITE_SMALLEST_PAGE;
    return GUINT16_FROM_BE(field) == 1 ? SQLITE_LARGEST_PAGE
                                       : MAX(GUINT16_FROM_BE(field), SQLITE_SMALLEST_PAGE);
}

static bool check_start(int fd, GError **error)
{
    struct stat status;
    char magic[sizeof SQLITE_MAGIC];

    if (fstat(fd, &status) != 0)
        return fail_errno(error, errno, "cannot read it");
    if (!S_ISREG(status.st_mode))
        return fail(error, DBMBPF_ERROR_FOREIGN, "it is not a regular file, so it is not a dbmbpf recording");

    ssize_t got = pread(fd, magic, sizeof magic, 0);
    if (got < 0)
        return fail_errno(error, errno, "cannot read it");
    if (got == 0)
        return fail(error, DBMBPF_ERROR_DAMAGED, "the file is empty; make a recording with dbmbpf record");
    if (memcmp(magic, SQLITE_MAGIC, (size_t)got) != 0)
        return fail_foreign(error);
    return status.st_size % read_page_size(fd) == 0 || fail_damaged(error, "it ends within a page");
}

static bool has_log(const char *path)
{
    g_autofree char *real = realpath(path, NULL);
    g_autofree char *log = real ? g_strconcat(real, "-wal", NULL) : NULL;

    return log && g_file_test(log, G_FILE_TEST_IS_REGULAR);
}

/* Looks at the file before SQLite does, which would wait on a pipe, and take an empty file for a database. */
static bool check_file(const char *path, GError **error)
{
    struct stat status;

    /*
     * A file with a log is not opened here. This process may be its writer, and closing any descriptor of a
     * file drops the process's POSIX locks on it.
     */
    if (has_log(path) && stat(path, &status) == 0 && S_ISREG(status.st_mode) && status.st_size > 0 &&
        eaccess(path, R_OK) == 0)
        return true;

    int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);

    if (fd < 0)
        return fail_to_open(error, errno);

    bool sound = check_start(fd, error);
    close(fd);
    return sound;
}

/* Without a write-ahead log nobody is writing, and SQLite must not make one: the folder may be read-only. */
static char *make_uri(const char *path, GError **error)
{
    g_autofree char *real = realpath(path, NULL);

    if (!real) {
        fail_errno(error, errno, "cannot open it");
        return NULL;
    }

    g_autofree char *escaped = g_uri_escape_string(real, "/", FALSE);
    return g_strconcat("file:", escaped, has_log(real) ? "" : "?immutable=1", NULL);
}

/* The first value that a query gives, or "" if it gives none. */
static char *ask(sqlite3 *database, const char *sql, GError **error)
{
    g_autoptr(sqlite3_stmt) statement = NULL;
    int result = sqlite3_prepare_v2(database, sql, -1, &statement, NULL);

    if (result == SQLITE_OK)
        result = sqlite3_step(statement);
    if (result != SQLITE_ROW && result != SQLITE_DONE) {
        database_fail(database, error);
        return NULL;
    }

    const char *answer = (const char *)sqlite3_column_text(statement, 0);
    return g_strdup(answer ? answer : "");
}

static bool check_identity(sqlite3 *database, bool *has_checksums, GError **error)
{
    g_autofree char *application = ask(database, "PRAGMA application_id", error);
    g_autofree char *version = application ? ask(database, "PRAGMA user_version", error) : NULL;

    if (!version)
        return false;
    if (g_ascii_strtoll(application, NULL, 10) != SCHEMA_APPLICATION_ID)
        return fail_foreign(error);
    if (g_ascii_strtoll(version, NULL, 10) > SCHEMA_VERSION)
        return fail(
            error, DBMBPF_ERROR_VERSION,
            "the recording has a newer format (version %s, and this dbmbpf reads %d); use a newer dbmbpf",
            version, SCHEMA_VERSION);
    *has_checksums = g_ascii_strtoll(version, NULL, 10) > SCHEMA_OLDEST_VERSION;
    return g_ascii_strtoll(version, NULL, 10) >= SCHEMA_OLDEST_VERSION ||
           fail_damaged(error, "it has no version");
}

bool database_has_checksums(sqlite3 *database)
{
    return sqlite3_table_column_metadata(database, "main", checksums_schema.name, NULL, NULL, NULL, NULL,
                                         NULL, NULL) == SQLITE_OK;
}

/*
 * Insists on our own definition of the table, and on a sound structure. A view, a generated column or a page
 * that is linked twice could make a small file yield rows without end.
 */
static bool check_table(sqlite3 *database, const struct table_schema *table, bool scanned, GError **error)
{
    g_autofree char *find = g_strdup_printf("SELECT sql FROM sqlite_schema WHERE name = '%s'", table->name);
    g_autofree char *definition = ask(database, find, error);

    if (!definition)
        return false;
    if (!g_str_equal(definition, table->definition))
        return fail_damaged(error, "a table is missing or was altered");
    if (!scanned)
        return true;

    g_autofree char *check = g_strdup_printf("PRAGMA quick_check(%s)", table->name);
    g_autofree char *verdict = ask(database, check, error);
    return verdict && (g_str_equal(verdict, "ok") || fail_damaged(error, "a table is malformed"));
}

static bool begin_reading(sqlite3 *database, unsigned scanned, GError **error)
{
    bool has_checksums = false;

    if (sqlite3_busy_timeout(database, BUSY_TIMEOUT_MS) != SQLITE_OK ||
        sqlite3_db_config(database, SQLITE_DBCONFIG_DEFENSIVE, 1, NULL) != SQLITE_OK ||
        sqlite3_exec(database, "PRAGMA trusted_schema = OFF; PRAGMA cell_size_check = ON; BEGIN", NULL, NULL,
                     NULL) != SQLITE_OK)
        return database_fail(database, error);
    if (!check_identity(database, &has_checksums, error))
        return false;
    if ((has_checksums || database_has_checksums(database)) &&
        !check_table(database, &checksums_schema, scanned != 0, error))
        return false;
    for (int i = 0; i < TABLE_COUNT; i++) {
        if (!check_table(database, &schema[i], scanned & TABLE_BIT(i), error))
            return false;
    }
    return true;
}

static sqlite3 *open_uri(const char *uri, unsigned scanned, GError **error)
{
    g_autoptr(sqlite3) database = NULL;

    /* Only one thread uses the connection, and locking for every value would cost as much as checking it. */
    if (sqlite3_open_v2(uri, &database, SQLITE_OPEN_READONLY | SQLITE_OPEN_URI | SQLITE_OPEN_NOMUTEX, NULL) !=
        SQLITE_OK) {
        database_fail(database, error);
        return NULL;
    }
    return begin_reading(database, scanned, error) ? g_steal_pointer(&database) : NULL;
}

sqlite3 *database_open(const char *path, unsigned scanned, GError **error)
{
    g_autofree char *uri = check_file(path, error) ? make_uri(path, error) : NULL;

    return uri ? open_uri(uri, scanned, error) : NULL;
}

sqlite3 *database_open_descriptors(const struct recording_descriptors *descriptors, unsigned scanned,
                                   GError **error)
{
    bool is_logged = descriptors->fds[PART_WAL] >= 0;
    g_autofree char *uri =
        g_strconcat("file:", recording_descriptors_offer(descriptors), is_logged ? "" : "?immutable=1", NULL);
    struct stat status;
    /* While a writer copies its log into the file, the file may end within a page without being damaged. */
    bool may_be_growing = is_logged && fstat(descriptors->fds[PART_DATABASE], &status) == 0 &&
                          S_ISREG(status.st_mode) && status.st_size > 0;

    return may_be_growing || check_start(descriptors->fds[PART_DATABASE], error)
               ? open_uri(uri, scanned, error)
               : NULL;
}

sqlite3 *database_open_bytes(GBytes *bytes, unsigned scanned, GError **error)
{
    g_autoptr(sqlite3) database = NULL;
    sqlite3_int64 size = (sqlite3_int64)g_bytes_get_size(bytes);

    if (sqlite3_open(":memory:", &database) != SQLITE_OK ||
        sqlite3_exec(database, "PRAGMA temp_store = MEMORY", NULL, NULL, NULL) != SQLITE_OK ||
        sqlite3_deserialize(database, "main", (unsigned char *)g_bytes_get_data(bytes, NULL), size, size,
                            SQLITE_DESERIALIZE_READONLY) != SQLITE_OK) {
        database_fail(database, error);
        return NULL;
    }
    return begin_reading(database, scanned, error) ? g_steal_pointer(&database) : NULL;
}

sqlite3 *database_reopen(const char *path, const char *identity, unsigned scanned, GError **error)
{
    g_autoptr(sqlite3) database = database_open(path, scanned, error);
    g_autofree char *found = database ? ask(database, "SELECT identity FROM info WHERE id = 1", error) : NULL;

    if (!found || (!g_str_equal(found, identity) && !fail_replaced(error)))
        return NULL;
    return g_steal_pointer(&database);
}

int database_select_all(sqlite3 *database, enum table_id table, sqlite3_stmt **row)
{
    g_autofree char *sql = g_strdup_printf("SELECT * FROM %s NOT INDEXED ORDER BY rowid", schema[table].name);

    return sqlite3_prepare_v2(database, sql, -1, row, NULL);
}

GBytes *database_blob(sqlite3_stmt *row, int column)
{
    const void *data = sqlite3_column_blob(row, column);

    return g_bytes_new(data, data ? (size_t)sqlite3_column_bytes(row, column) : 0);
}
