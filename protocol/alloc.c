#include "protocol/alloc.h"

#include <errno.h>
#include <malloc.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum {
    LARGE_BYTES = 1 << 20,
    RESERVE_BYTES = 32 << 20, /* what a large request must leave */
};

static _Thread_local jmp_buf *guard;
static _Thread_local size_t refused;

void *xcheck(void *allocated)
{
    if (!allocated) {
        fputs("canald: out of memory\n", stderr);
        abort();
    }
    return allocated;
}

/* The mapping is never touched, so this costs two system calls and no memory. */
static bool leaves_reserve(size_t more)
{
    size_t size = more + RESERVE_BYTES;
    void *trial = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return trial != MAP_FAILED && munmap(trial, size) == 0;
}

void *try_realloc(void *old, size_t size)
{
    int old_errno = errno;
    size_t old_size = size < LARGE_BYTES ? size : malloc_usable_size(old);
    void *memory = size <= old_size || leaves_reserve(size - old_size) ? realloc(old, size) : NULL;
    errno = old_errno;
    return memory;
}

size_t alloc_guard(void (*work)(void *arg), void *arg)
{
    jmp_buf here, *const outer = guard;
    if (setjmp(here) != 0) {
        guard = outer;
        return refused;
    }
    guard = &here;
    work(arg);
    guard = outer;
    return 0;
}

static bool is_guarded(size_t size)
{
    return size >= LARGE_BYTES && guard;
}

static void *guarded_realloc(void *old, size_t size)
{
    void *memory = try_realloc(old, size);
    if (memory)
        return memory;
    refused = size;
    longjmp(*guard, 1);
}

static size_t product(size_t count, size_t size)
{
    size_t bytes;
    if (__builtin_mul_overflow(count, size, &bytes))
        xcheck(NULL);
    return bytes ? bytes : 1;
}

void *xmalloc(size_t size)
{
    return is_guarded(size) ? guarded_realloc(NULL, size) : xcheck(malloc(size ? size : 1));
}

void *xcalloc(size_t count, size_t size)
{
    size_t bytes = product(count ? count : 1, size);
    return is_guarded(bytes) ? memset(xmalloc(bytes), 0, bytes) : xcheck(calloc(bytes, 1));
}

void *xrealloc(void *old, size_t count, size_t size)
{
    size_t bytes = product(count ? count : 1, size);
    return is_guarded(bytes) ? guarded_realloc(old, bytes) : xcheck(realloc(old, bytes));
}

char *xstrdup(const char *text)
{
    return text ? xstrndup(text, strlen(text)) : NULL;
}

char *xstrndup(const char *text, size_t size)
{
    size_t length = size ? strnlen(text, size) : 0;
    char *copy = memcpy(xmalloc(length + 1), size ? text : "", length);
    copy[length] = '\0';
    return copy;
}

char *xasprintf(const char *format, ...)
{
    char *text;
    va_list args;
    va_start(args, format);
    int size = vasprintf(&text, format, args);
    va_end(args);
    return xcheck(size < 0 ? NULL : text);
}
