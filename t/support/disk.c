/* A stand-in for a failing disk, loaded with LD_PRELOAD.
 *
 * CANALD_DISK_FAULT names a symbolic link. While it exists, its text "ERRNO CALL PART" fails those
 * calls on every file whose path holds PART. CALL is read, write, sync, or late-read, which spares
 * the start of a file. Each failure makes the directory CANALD_DISK_NOTE. Neither needs a
 * descriptor, which the process may have run out of. */
#include <errno.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    LATE_OFFSET = 128 * 1024
};

static bool read_link(const char *link, char text[static PATH_MAX])
{
    ssize_t size = link ? readlink(link, text, PATH_MAX - 1) : -1;
    text[size < 0 ? 0 : size] = '\0';
    return size > 0;
}

/* Returns the error with which this call is to fail, or 0. */
static int injected_error(int fd, const char *call)
{
    char fault[PATH_MAX], path[PATH_MAX], link[64], *rest;
    if (!read_link(getenv("CANALD_DISK_FAULT"), fault))
        return 0;
    int error = (int)strtol(fault, &rest, 10);
    snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    bool hit = strncmp(rest, call, strlen(call)) == 0 && read_link(link, path) &&
               strstr(path, rest + strlen(call));
    return hit ? error : 0;
}

static int strike(int error)
{
    const char *note = getenv("CANALD_DISK_NOTE");
    if (note)
        mkdir(note, 0700);
    errno = error;
    return -1;
}

/* A disk that fills up takes a part of the bytes first. */
ssize_t pwrite64(int fd, const void *buf, size_t n, off64_t offset)
{
    int error = injected_error(fd, " write ");
    if (error && (error != ENOSPC || n < 2))
        return strike(error);
    return syscall(SYS_pwrite64, fd, buf, error ? n / 2 : n, offset);
}

ssize_t pread64(int fd, void *buf, size_t nbytes, off64_t offset)
{
    int error = injected_error(fd, " read ");
    if (!error && offset >= LATE_OFFSET)
        error = injected_error(fd, " late-read ");
    return error ? strike(error) : syscall(SYS_pread64, fd, buf, nbytes, offset);
}

int fsync(int fd)
{
    int error = injected_error(fd, " sync ");
    return error ? strike(error) : (int)syscall(SYS_fsync, fd);
}

int fdatasync(int fildes)
{
    int error = injected_error(fildes, " sync ");
    return error ? strike(error) : (int)syscall(SYS_fdatasync, fildes);
}

#ifndef __USE_FILE_OFFSET64
ssize_t pwrite(int fd, const void *buf, size_t n, off_t offset)
{
    return pwrite64(fd, buf, n, offset);
}

ssize_t pread(int fd, void *buf, size_t nbytes, off_t offset)
{
    return pread64(fd, buf, nbytes, offset);
}
#endif
