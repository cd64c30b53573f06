/* The corrections were found by comparing iconv with all the supported servers, code by code, and
 * the servers agree among themselves. t/mysql/charsets.t repeats the comparison. */
#include "db/mysql_charset_list.h"

#include "protocol/attributes.h"

#define AS_ICONV NULL, 0
#define CORRECTED(list) list, COUNT_OF(list)

static const struct mysql_charset_correction armscii8[] = {
    { 0xA1, 0xA1, 0x2741 }, { 0xA2, 0xA2, 0x00A7 }, { 0xAD, 0xAD, 0x055F },
    { 0xFE, 0xFE, 0x2019 }, { 0xFF, 0xFF, 0x0027 },
};

static const struct mysql_charset_correction big5[] = {
    { 0xA145, 0xA145, 0x2022 },
    { 0xA14E, 0xA14E, 0xFF64 },
    { 0xA15A, 0xA15A, 0xFFFD },
    { 0xA1C2, 0xA1C2, 0x203E },
    { 0xA1C3, 0xA1C3, 0xFFFD },
    { 0xA1C5, 0xA1C5, 0xFFFD },
    { 0xA1E3, 0xA1E3, 0x223C },
    { 0xA1F2, 0xA1F2, 0x2641 },
    { 0xA1F3, 0xA1F3, 0x2609 },
    { 0xA1FE, 0xA1FE, 0xFFFD },
    { 0xA240, 0xA240, 0xFFFD },
    { 0xA241, 0xA241, 0xFF0F },
    { 0xA242, 0xA242, 0xFF3C },
    { 0xA244, 0xA244, 0x00A5 },
    { 0xA246, 0xA247, 0x00A2 },
    { 0xA2CC, 0xA2CC, 0xFFFD },
    { 0xA2CE, 0xA2CE, 0xFFFD },
    { 0xA3E1, 0xA3E1, MYSQL_CHAR_UNDEFINED },
    { 0xC6A1, 0xC6A1, 0x30FE },
    { 0xC6A2, 0xC6A3, 0x309D },
    { 0xC6A4, 0xC6A4, 0x3005 },
    { 0xC6A5, 0xC6F7, 0x3041 },
    { 0xC6F8, 0xC6FE, 0x30A1 },
    { 0xC740, 0xC77E, 0x30A8 },
    { 0xC7A1, 0xC7B0, 0x30E7 },
    { 0xC7B1, 0xC7B2, 0x0414 },
    { 0xC7B3, 0xC7B3, 0x0401 },
    { 0xC7B4, 0xC7BA, 0x0416 },
    { 0xC7BB, 0xC7CD, 0x0423 },
    { 0xC7CE, 0xC7CE, 0x0451 },
    { 0xC7CF, 0xC7E8, 0x0436 },
    { 0xC7E9, 0xC7F2, 0x2460 },
    { 0xC7F3, 0xC7FC, 0x2474 },
    { 0xC7FD, 0xC8FE, MYSQL_CHAR_UNDEFINED },
    { 0xF9DD, 0xF9FE, MYSQL_CHAR_UNDEFINED },
};

static const struct mysql_charset_correction cp1256[] = {
    { 0x8A, 0x8A, MYSQL_CHAR_UNDEFINED }, { 0x8F, 0x8F, MYSQL_CHAR_UNDEFINED },
    { 0x98, 0x98, MYSQL_CHAR_UNDEFINED }, { 0x9A, 0x9A, MYSQL_CHAR_UNDEFINED },
    { 0x9F, 0x9F, MYSQL_CHAR_UNDEFINED }, { 0xAA, 0xAA, MYSQL_CHAR_UNDEFINED },
    { 0xC0, 0xC0, MYSQL_CHAR_UNDEFINED }, { 0xFF, 0xFF, MYSQL_CHAR_UNDEFINED },
};

static const struct mysql_charset_correction cp866[] = { { 0xFC, 0xFC, 0x207F },
                                                         { 0xFD, 0xFD, 0x00B2 } };

static const struct mysql_charset_correction dec8[] = { { 0xA0, 0xA0, 0x00A0 } };

static const struct mysql_charset_correction eucjpms[] = { { 0x80, 0x9F, MYSQL_CHAR_UNDEFINED } };

/* The edition of 2005, whichever one the C library follows. */
static const struct mysql_charset_correction gb18030[] = {
    { 0xA6D9, 0xA6DF, 0xE78D },         { 0xA6EC, 0xA6ED, 0xE794 },
    { 0xA6F3, 0xA6F3, 0xE796 },         { 0xA8BC, 0xA8BC, 0x1E3F },
    { 0xFE51, 0xFE53, 0xE816 },         { 0xFE59, 0xFE59, 0xE81E },
    { 0xFE61, 0xFE61, 0xE826 },         { 0xFE66, 0xFE67, 0xE82B },
    { 0xFE6C, 0xFE6D, 0xE831 },         { 0xFE76, 0xFE76, 0xE83B },
    { 0xFE7E, 0xFE7E, 0xE843 },         { 0xFE90, 0xFE91, 0xE854 },
    { 0xFEA0, 0xFEA0, 0xE864 },         { 0x8135F437, 0x8135F437, 0xE7C7 },
    { 0x82359037, 0x82359039, 0x9FB4 }, { 0x82359130, 0x82359134, 0x9FB7 },
    { 0x84318236, 0x84318239, 0xFE10 }, { 0x84318330, 0x84318335, 0xFE14 },
};

static const struct mysql_charset_correction geostd8[] = {
    { 0x80, 0x80, 0x20AC },
    { 0x81, 0x81, MYSQL_CHAR_UNDEFINED },
    { 0x83, 0x83, MYSQL_CHAR_UNDEFINED },
    { 0x88, 0x88, MYSQL_CHAR_UNDEFINED },
    { 0x8A, 0x8A, MYSQL_CHAR_UNDEFINED },
    { 0x8C, 0x90, MYSQL_CHAR_UNDEFINED },
    { 0x98, 0x9A, MYSQL_CHAR_UNDEFINED },
    { 0x9C, 0x9F, MYSQL_CHAR_UNDEFINED },
    { 0xE6, 0xFC, MYSQL_CHAR_UNDEFINED },
    { 0xFD, 0xFD, 0x2116 },
    { 0xFE, 0xFF, MYSQL_CHAR_UNDEFINED },
};

static const struct mysql_charset_correction greek[] = {
    { 0xA1, 0xA1, 0x02BD },
    { 0xA2, 0xA2, 0x02BC },
    { 0xA4, 0xA5, MYSQL_CHAR_UNDEFINED },
    { 0xAA, 0xAA, MYSQL_CHAR_UNDEFINED },
};

static const struct mysql_charset_correction hebrew[] = { { 0xAF, 0xAF, 0x203E } };

/* Kamenicky, which iconv lacks, as its changes to code page 437. */
static const struct mysql_charset_correction keybcs2[] = {
    { 0x80, 0x80, 0x010C }, { 0x83, 0x83, 0x010F }, { 0x85, 0x85, 0x010E }, { 0x86, 0x86, 0x0164 },
    { 0x87, 0x87, 0x010D }, { 0x88, 0x88, 0x011B }, { 0x89, 0x89, 0x011A }, { 0x8A, 0x8A, 0x0139 },
    { 0x8B, 0x8B, 0x00CD }, { 0x8C, 0x8C, 0x013E }, { 0x8D, 0x8D, 0x013A }, { 0x8F, 0x8F, 0x00C1 },
    { 0x91, 0x91, 0x017E }, { 0x92, 0x92, 0x017D }, { 0x95, 0x95, 0x00D3 }, { 0x96, 0x96, 0x016F },
    { 0x97, 0x97, 0x00DA }, { 0x98, 0x98, 0x00FD }, { 0x9B, 0x9B, 0x0160 }, { 0x9C, 0x9C, 0x013D },
    { 0x9D, 0x9D, 0x00DD }, { 0x9E, 0x9E, 0x0158 }, { 0x9F, 0x9F, 0x0165 }, { 0xA4, 0xA4, 0x0148 },
    { 0xA5, 0xA5, 0x0147 }, { 0xA6, 0xA6, 0x016E }, { 0xA7, 0xA7, 0x00D4 }, { 0xA8, 0xA8, 0x0161 },
    { 0xA9, 0xA9, 0x0159 }, { 0xAA, 0xAA, 0x0155 }, { 0xAB, 0xAB, 0x0154 },
};

static const struct mysql_charset_correction koi8u[] = { { 0x95, 0x95, 0x2022 } };

/* Windows-1252 with its five gaps filled. */
static const struct mysql_charset_correction latin1[] = {
    { 0x81, 0x81, 0x0081 },
    { 0x8D, 0x8D, 0x008D },
    { 0x8F, 0x90, 0x008F },
    { 0x9D, 0x9D, 0x009D },
};

static const struct mysql_charset_correction macroman[] = { { 0xC6, 0xC6, 0x2206 },
                                                            { 0xF0, 0xF0, 0xF8FF } };

static const struct mysql_charset_correction sjis[] = {
    { 0x5C, 0x5C, 0x005C },
    { 0x7E, 0x7E, 0x007E },
    { 0x815F, 0x815F, 0x005C },
};

static const struct mysql_charset_correction swe7[] = { { 0x24, 0x24, 0x0024 },
                                                        { 0x7F, 0x7F, MYSQL_CHAR_UNDEFINED } };

static const struct mysql_charset_correction tis620[] = {
    { 0x80, 0x9F, 0x0080 }, { 0xA0, 0xA0, 0xFFFD }, { 0xDB, 0xDB, 0xFFFD }, { 0xDC, 0xDC, 0xFFFD },
    { 0xDD, 0xDD, 0xFFFD }, { 0xDE, 0xDE, 0xFFFD }, { 0xFC, 0xFC, 0xFFFD }, { 0xFD, 0xFD, 0xFFFD },
    { 0xFE, 0xFE, 0xFFFD }, { 0xFF, 0xFF, 0xFFFD },
};

/* The rows that are left to users go to the private use area. */
static const struct mysql_charset_correction ujis[] = {
    { 0xA1C0, 0xA1C0, 0x005C },     { 0xF5A1, 0xF5FE, 0xE000 },     { 0xF6A1, 0xF6FE, 0xE05E },
    { 0xF7A1, 0xF7FE, 0xE0BC },     { 0xF8A1, 0xF8FE, 0xE11A },     { 0xF9A1, 0xF9FE, 0xE178 },
    { 0xFAA1, 0xFAFE, 0xE1D6 },     { 0xFBA1, 0xFBFE, 0xE234 },     { 0xFCA1, 0xFCFE, 0xE292 },
    { 0xFDA1, 0xFDFE, 0xE2F0 },     { 0xFEA1, 0xFEFE, 0xE34E },     { 0x8FA2B7, 0x8FA2B7, 0x007E },
    { 0x8FF5A1, 0x8FF5FE, 0xE3AC }, { 0x8FF6A1, 0x8FF6FE, 0xE40A }, { 0x8FF7A1, 0x8FF7FE, 0xE468 },
    { 0x8FF8A1, 0x8FF8FE, 0xE4C6 }, { 0x8FF9A1, 0x8FF9FE, 0xE524 }, { 0x8FFAA1, 0x8FFAFE, 0xE582 },
    { 0x8FFBA1, 0x8FFBFE, 0xE5E0 }, { 0x8FFCA1, 0x8FFCFE, 0xE63E }, { 0x8FFDA1, 0x8FFDFE, 0xE69C },
    { 0x8FFEA1, 0x8FFEFE, 0xE6FA },
};

const struct mysql_charset_definition mysql_charset_list[MYSQL_CHARSET_COUNT] = {
    { "utf8mb4", "", MYSQL_ENCODING_UTF8, 4, NULL, AS_ICONV },
    { "utf8mb3", "", MYSQL_ENCODING_UTF8, 3, NULL, AS_ICONV },
    { "binary", "iso88591 latin1", MYSQL_ENCODING_BINARY, 1, NULL, AS_ICONV },
    { "latin1", "windows1252 cp1252", MYSQL_ENCODING_SINGLE, 1, "CP1252", CORRECTED(latin1) },
    { "ascii", "usascii ascii", MYSQL_ENCODING_SINGLE, 1, "ASCII", AS_ICONV },
    { "gbk", "gbk cp936 ms936 windows936", MYSQL_ENCODING_DOUBLE, 2, "GBK", AS_ICONV },
    { "gb2312", "gb2312 euccn", MYSQL_ENCODING_DOUBLE, 2, "GB2312", AS_ICONV },
    { "gb18030", "gb18030", MYSQL_ENCODING_GB18030, 4, "GB18030", CORRECTED(gb18030) },
    { "big5", "big5", MYSQL_ENCODING_DOUBLE, 2, "BIG5", CORRECTED(big5) },
    { "sjis", "shiftjis sjis", MYSQL_ENCODING_DOUBLE, 2, "SJIS", CORRECTED(sjis) },
    { "cp932", "windows31j ms932 cp932", MYSQL_ENCODING_DOUBLE, 2, "CP932", AS_ICONV },
    { "ujis", "eucjp", MYSQL_ENCODING_EUC_JP, 3, "EUC-JP", CORRECTED(ujis) },
    { "eucjpms", "xeucjpopen eucjpopen", MYSQL_ENCODING_EUC_JP, 3, "EUC-JP-MS",
      CORRECTED(eucjpms) },
    { "euckr", "euckr ms949 xwindows949", MYSQL_ENCODING_DOUBLE, 2, "CP949", AS_ICONV },
    { "ucs2", "", MYSQL_ENCODING_UTF16BE, 2, NULL, AS_ICONV },
    { "utf16", "utf16be", MYSQL_ENCODING_UTF16BE, 4, NULL, AS_ICONV },
    { "utf16le", "utf16le", MYSQL_ENCODING_UTF16LE, 4, NULL, AS_ICONV },
    { "utf32", "utf32be", MYSQL_ENCODING_UTF32, 4, NULL, AS_ICONV },
    { "armscii8", "", MYSQL_ENCODING_SINGLE, 1, "ARMSCII-8", CORRECTED(armscii8) },
    { "cp1250", "windows1250 cp1250", MYSQL_ENCODING_SINGLE, 1, "CP1250", AS_ICONV },
    { "cp1251", "windows1251 cp1251", MYSQL_ENCODING_SINGLE, 1, "CP1251", AS_ICONV },
    { "cp1256", "windows1256 cp1256", MYSQL_ENCODING_SINGLE, 1, "CP1256", CORRECTED(cp1256) },
    { "cp1257", "windows1257 cp1257", MYSQL_ENCODING_SINGLE, 1, "CP1257", AS_ICONV },
    { "cp850", "ibm850 cp850", MYSQL_ENCODING_SINGLE, 1, "IBM850", AS_ICONV },
    { "cp852", "ibm852 cp852", MYSQL_ENCODING_SINGLE, 1, "IBM852", AS_ICONV },
    { "cp866", "ibm866 cp866", MYSQL_ENCODING_SINGLE, 1, "IBM866", CORRECTED(cp866) },
    { "dec8", "", MYSQL_ENCODING_SINGLE, 1, "DEC-MCS", CORRECTED(dec8) },
    { "geostd8", "", MYSQL_ENCODING_SINGLE, 1, "GEORGIAN-PS", CORRECTED(geostd8) },
    { "greek", "iso88597", MYSQL_ENCODING_SINGLE, 1, "ISO-8859-7", CORRECTED(greek) },
    { "hebrew", "iso88598", MYSQL_ENCODING_SINGLE, 1, "ISO-8859-8", CORRECTED(hebrew) },
    { "hp8", "", MYSQL_ENCODING_SINGLE, 1, "HP-ROMAN8", AS_ICONV },
    { "keybcs2", "", MYSQL_ENCODING_SINGLE, 1, "IBM437", CORRECTED(keybcs2) },
    { "koi8r", "koi8r", MYSQL_ENCODING_SINGLE, 1, "KOI8-R", AS_ICONV },
    { "koi8u", "koi8u", MYSQL_ENCODING_SINGLE, 1, "KOI8-U", CORRECTED(koi8u) },
    { "latin2", "iso88592 latin2", MYSQL_ENCODING_SINGLE, 1, "ISO-8859-2", AS_ICONV },
    { "latin5", "iso88599 latin5", MYSQL_ENCODING_SINGLE, 1, "ISO-8859-9", AS_ICONV },
    { "latin7", "iso885913", MYSQL_ENCODING_SINGLE, 1, "ISO-8859-13", AS_ICONV },
    { "macce", "xmaccentraleurope", MYSQL_ENCODING_SINGLE, 1, "MAC-CENTRALEUROPE", AS_ICONV },
    { "macroman", "xmacroman macroman", MYSQL_ENCODING_SINGLE, 1, "MACINTOSH",
      CORRECTED(macroman) },
    { "swe7", "", MYSQL_ENCODING_SINGLE, 1, "SEN_850200_C", CORRECTED(swe7) },
    { "tis620", "tis620", MYSQL_ENCODING_SINGLE, 1, "TIS-620", CORRECTED(tis620) },
    /* UTF-8 in a latin1 column. It is found only by its Java name. */
    { "utf8mb4", "utf8", MYSQL_ENCODING_UTF8_OR_SINGLE, 1, "CP1252", CORRECTED(latin1) },
};
