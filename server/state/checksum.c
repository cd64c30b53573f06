#include "state/checksum.h"

#include <stddef.h>
#include <stdint.h>

#include <zlib.h>

/* The CRC-32 of the arguments as text, each followed by a zero byte. */
static void sql_checksum(sqlite3_context *context, int count, sqlite3_value **values)
{
    uLong sum = 0;
    for (int i = 0; i < count; i++) {
        const uint8_t *bytes = sqlite3_value_blob(values[i]);
        if (bytes)
            sum = crc32(sum, bytes, (uInt)sqlite3_value_bytes(values[i]));
        sum = crc32(sum, (const uint8_t *)"", 1);
    }
    sqlite3_result_int64(context, (sqlite3_int64)sum);
}

void checksum_register(sqlite3 *db)
{
    sqlite3_create_function(db, "seal", -1, SQLITE_UTF8, NULL, sql_checksum, NULL, NULL);
}

const char *checksum_verify_rows(sqlite3 *db)
{
    static const char find_damaged[] =
        "SELECT 1 FROM record WHERE seal IS NOT seal(instance, key, value) UNION ALL "
        "SELECT 1 FROM instance"
        "  WHERE seal IS NOT seal(name, source, cursor, filter, batch_limit, paused)";
    sqlite3_stmt *query;
    checksum_register(db);
    if (sqlite3_prepare_v2(db, find_damaged, -1, &query, NULL) != SQLITE_OK)
        return sqlite3_errmsg(db);
    int code = sqlite3_step(query);
    sqlite3_finalize(query);
    if (code == SQLITE_ROW)
        return "a row fails its checksum";
    return code == SQLITE_DONE ? NULL : sqlite3_errstr(code);
}
