/* The C library is the reference: it reads the text back, and finds the shortest one by trying. */
#include <float.h>
#include <math.h>
#include <stdlib.h>

#include "base/float.h"
#include "t/unit/tap.h"

static char text[FLOAT_MAX_TEXT + 1];
static uint8_t *const to = (uint8_t *)text;

static const char *ended(uint8_t *end)
{
    *end = '\0';
    return text;
}

static double read_back(const char *number, bool narrow)
{
    return narrow ? strtof(number, NULL) : strtod(number, NULL);
}

static int significant_digits(const char *number)
{
    int count = 0, zeros = 0;
    for (; *number && *number != 'E' && *number != 'e'; number++) {
        if (*number == '0') {
            zeros += count > 0;
        } else if (*number > '0') {
            count += zeros + 1;
            zeros = 0;
        }
    }
    return count;
}

static bool is_shortest(double value, bool narrow)
{
    ended(narrow ? float_write_java(to, (float)value) : double_write_java(to, value));
    int count = significant_digits(text);
    char shorter[40], nearest[40];
    snprintf(shorter, sizeof shorter, "%.*e", count > 2 ? count - 2 : 0, value);
    snprintf(nearest, sizeof nearest, "%.*e", count > 1 ? count - 1 : 1, value);
    return read_back(text, narrow) == value &&
           (count <= 2 || read_back(shorter, narrow) != value) &&
           (read_back(nearest, narrow) != value || strtold(nearest, NULL) == strtold(text, NULL));
}

static bool has_six_digits(float value)
{
    char expected[40];
    snprintf(expected, sizeof expected, "%.5e", value);
    return strtod(ended(float_write_sql(to, value)), NULL) == strtod(expected, NULL);
}

static int faults_at(double wide, float narrow)
{
    int faults = isfinite(wide) && !is_shortest(wide, false);
    faults += isfinite(narrow) && !(is_shortest(narrow, true) && has_six_digits(narrow));
    if (faults)
        printf("# %a or %a\n", wide, narrow);
    return faults;
}

static void test_against_library(void)
{
    int faults = 0;
    for (int exponent = -1074; exponent < 1024; exponent++) {
        double wide = ldexp(1, exponent);
        float narrow = (float)wide;
        faults += faults_at(wide, narrow) + faults_at(nextafter(wide, 0), nextafterf(narrow, 0));
    }
    is_number(faults, 0, "each power of two and its neighbour below");

    faults = 0;
    uint64_t bits = 1;
    for (int i = 0; i < 50000; i++) {
        bits = bits * 6364136223846793005U + 1442695040888963407U;
        double wide;
        float narrow;
        memcpy(&wide, &bits, sizeof wide);
        memcpy(&narrow, &(uint32_t){ (uint32_t)(bits >> 24) }, sizeof narrow);
        double everyday = (double)(bits >> 44) * pow(10, i % 30 - 15);
        faults += faults_at(wide, narrow) + faults_at(everyday, (float)everyday) +
                  faults_at(i * DBL_TRUE_MIN, (float)i * FLT_TRUE_MIN);
    }
    is_number(faults, 0, "random, everyday and subnormal values");
}

int main(void)
{
    static const struct {
        double value;
        const char *java, *sql;
    } doubles[] = {
        { 0, "0.0", "0" },
        { -0.0, "-0.0", "-0" },
        { 100, "100.0", "100" },
        { 0.001, "0.001", "0.001" },
        { 0.00099, "9.9E-4", "0.00099" },
        { 9999999, "9999999.0", "9999999" },
        { 1e7, "1.0E7", "10000000" },
        { 1e15, "1.0E15", "1e15" },
        { 2e23, "2.0E23", "2e23" },
        { DBL_TRUE_MIN, "4.9E-324", "5e-324" },
        { -DBL_MAX, "-1.7976931348623157E308", "-1.7976931348623157e308" },
    };
    for (size_t i = 0; i < sizeof doubles / sizeof *doubles; i++) {
        is_text(ended(double_write_java(to, doubles[i].value)), doubles[i].java, "Java's form");
        is_text(ended(double_write_sql(to, doubles[i].value)), doubles[i].sql, "SELECT's form");
    }
    is_text(ended(float_write_java(to, 1.5e10F)), "1.5E10", "a float has its own shortest form");
    is_text(ended(double_write_sql_fixed(to, 0.1, 20)), "0.10000000000000000000", "fixed decimals");
    ok(double_write_sql_fixed(to, -DBL_MAX, FLOAT_MAX_DECIMALS) - to <= FLOAT_MAX_TEXT,
       "the longest fits");
    test_against_library();
    return done_testing();
}
