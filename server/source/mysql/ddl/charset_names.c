#include "source/mysql/ddl/charset_names.h"

#include "protocol/alloc.h"
#include "source/mysql/row/charset.h"

const char *encoding_name(const struct dialect *d, const char *name)
{
    unsigned width = encoding_width(name);
    if (width == 3 && encoding_is_utf8(name))
        return d->version >= (d->mariadb ? 100601 : 80030) ? "utf8mb3" : "utf8";
    return width > 0 ? name : NULL;
}

unsigned encoding_width(const char *charset)
{
    const struct charset *cs = charset ? charset_find(charset) : NULL;
    return cs ? charset_width(cs) : 0;
}

bool encoding_is_binary(const char *charset)
{
    return charset && strcmp(charset, "binary") == 0;
}

bool encoding_is_utf8(const char *charset)
{
    return charset && strncmp(charset, "utf8", 4) == 0;
}

bool encoding_is_wide(const char *charset)
{
    return strcmp(charset, "ucs2") == 0 ||
           (strncmp(charset, "utf", 3) == 0 && !encoding_is_utf8(charset));
}

bool encoding_take(struct lexer *l, const char **charset)
{
    bool collation = lexer_take(l, "COLLATE");
    if (!collation && !lexer_take(l, "CHARACTER SET|CHAR SET|CHARSET"))
        return false;
    lexer_take(l, "=");
    if (lexer_take(l, "DEFAULT")) {
        if (!*charset && !(collation && l->dialect.mariadb))
            *charset = "default";
        return true;
    }
    const char *name = lexer_setting(l);
    if (collation && strncmp(name, "uca1400_", 8) == 0)
        return true;
    name = lexer_own(l, xstrndup(name, strcspn(name, "_")));
    bool mb4 = l->dialect.utf8_is_mb4 && l->dialect.version >= 100601 && strcmp(name, "utf8") == 0;
    *charset = encoding_name(&l->dialect, mb4 ? "utf8mb4" : name);
    if (!*charset)
        lexer_refuse(l, "it names a character set that is not known");
    return true;
}
