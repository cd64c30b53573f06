/* clock.h: time in milliseconds. */
#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

/* For intervals: never steps. */
int64_t clock_ms(void);
/* Since the epoch. */
int64_t clock_wall_ms(void);

struct clock_date {
    char text[32];
};

/* A time since the epoch for a message, such as "2024-03-01 06:30:00 UTC". */
struct clock_date clock_date(int64_t seconds);

/* Makes a condition variable for clock_cond_wait. */
void clock_cond_init(pthread_cond_t *cond);
/* Waits until signalled or until clock_ms() reaches deadline_ms. Returns false in the last case. */
bool clock_cond_wait(pthread_cond_t *cond, pthread_mutex_t *lock, int64_t deadline_ms);

struct event;
/* Makes a libevent timer go off in ms, or every ms if it is persistent. */
void clock_set_timer(struct event *timer, int64_t ms);
