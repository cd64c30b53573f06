#include "source/mysql/ddl/charset_names.h"

#include "db/mysql_charset.h"
#include "protocol/alloc.h"

const char *mysql_charset_canonical_name(const struct mysql_syntax *d, const char *name)
{
    unsigned width = mysql_charset_max_bytes(name);
    if (width == 3 && mysql_charset_name_is_utf8(name))
        return d->version >= (d->mariadb ? 100601 : 80030) ? "utf8mb3" : "utf8";
    return width > 0 ? name : NULL;
}

unsigned mysql_charset_max_bytes(const char *charset)
{
    const struct mysql_charset *cs = charset ? mysql_charset_find(charset) : NULL;
    return cs ? mysql_charset_width(cs) : 0;
}

bool mysql_charset_name_is_binary(const char *charset)
{
    return charset && strcmp(charset, "binary") == 0;
}

bool mysql_charset_name_is_utf8(const char *charset)
{
    return charset && strncmp(charset, "utf8", 4) == 0;
}

bool mysql_charset_name_is_wide(const char *charset)
{
    return strcmp(charset, "ucs2") == 0 ||
           (strncmp(charset, "utf", 3) == 0 && !mysql_charset_name_is_utf8(charset));
}

bool mysql_parse_charset(struct mysql_lexer *l, const char **charset)
{
    bool collation = mysql_lexer_accept(l, "COLLATE");
    if (!collation && !mysql_lexer_accept(l, "CHARACTER SET|CHAR SET|CHARSET"))
        return false;
    mysql_lexer_accept(l, "=");
    if (mysql_lexer_accept(l, "DEFAULT")) {
        if (!*charset && !(collation && l->syntax.mariadb))
            *charset = "default";
        return true;
    }
    const char *name = mysql_lexer_setting(l);
    if (collation && strncmp(name, "uca1400_", 8) == 0)
        return true;
    name = mysql_lexer_own(l, xstrndup(name, strcspn(name, "_")));
    bool mb4 = l->syntax.utf8_is_mb4 && l->syntax.version >= 100601 && strcmp(name, "utf8") == 0;
    *charset = mysql_charset_canonical_name(&l->syntax, mb4 ? "utf8mb4" : name);
    if (!*charset)
        mysql_lexer_refuse(l, "it names a character set that is not known");
    return true;
}
