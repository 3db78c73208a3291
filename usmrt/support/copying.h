/* A large copy on several cores. Python's threads would spend longer on the GIL than they save. */
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <time.h>

enum {
    SHARE_BYTES = 64 << 10,
    BYTES_PER_THREAD = 256 << 10, /* waking one takes as long as copying this much */
    MOST_THREADS = 8,
    LINGER_NS = 100000 /* a helper spins this long, since a transfer's next piece may follow */
};

static struct Copiers {
    atomic_flag is_taken; /* by the one caller that has the helpers */
    pthread_mutex_t mutex;
    pthread_cond_t woken;
    int started;
    atomic_int asleep;
    char *destination;
    const char *source;
    size_t nbytes;
    atomic_long unclaimed, unfinished; /* shares; the fields above hold while any is unfinished */
} copiers = {ATOMIC_FLAG_INIT, PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER};

static long nanoseconds(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000L + time.tv_nsec;
}

static void copy_shares(void) {
    long left = copiers.unclaimed;
    while (left > 0) {
        if (!atomic_compare_exchange_weak(&copiers.unclaimed, &left, left - 1))
            continue;
        size_t at = (left - 1) * SHARE_BYTES, rest = copiers.nbytes - at;
        memcpy(copiers.destination + at, copiers.source + at, rest < SHARE_BYTES ? rest : SHARE_BYTES);
        copiers.unfinished--;
        left = copiers.unclaimed;
    }
}

static void *help_copy(void *unused) {
    for (;;) {
        copy_shares();
        long end = nanoseconds() + LINGER_NS;
        while (!copiers.unclaimed && nanoseconds() < end) {
        }
        if (copiers.unclaimed)
            continue;
        pthread_mutex_lock(&copiers.mutex);
        copiers.asleep++;
        while (!copiers.unclaimed)
            pthread_cond_wait(&copiers.woken, &copiers.mutex);
        copiers.asleep--;
        pthread_mutex_unlock(&copiers.mutex);
    }
}

static void forget_helpers(void) {
    copiers = (struct Copiers){ATOMIC_FLAG_INIT, PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER};
}

static void rouse_helpers(int wanted) {
    if (copiers.asleep && copiers.started - copiers.asleep < wanted) {
        int count = wanted - (copiers.started - copiers.asleep);
        pthread_mutex_lock(&copiers.mutex);
        pthread_mutex_unlock(&copiers.mutex);
        if (count >= copiers.asleep)
            pthread_cond_broadcast(&copiers.woken);
        else
            while (count--)
                pthread_cond_signal(&copiers.woken);
    }
    if (copiers.started < wanted) {
        sigset_t all, usual;
        pthread_t thread;
        sigfillset(&all);
        pthread_sigmask(SIG_SETMASK, &all, &usual);
        while (copiers.started < wanted && !pthread_create(&thread, NULL, help_copy, NULL)) {
            pthread_detach(thread);
            copiers.started++;
        }
        pthread_sigmask(SIG_SETMASK, &usual, NULL);
    }
}

/* As memmove. The caller takes shares too, so a helper that never wakes costs nothing. */
static void copy_on_cores(char *destination, const char *source, size_t nbytes, int cores) {
    size_t threads = nbytes / BYTES_PER_THREAD;
    size_t distance = destination > source ? destination - source : source - destination;
    threads = threads < cores ? threads : cores;
    if (threads < 2 || distance < nbytes || atomic_flag_test_and_set(&copiers.is_taken)) {
        memmove(destination, source, nbytes);
        return;
    }
    copiers.destination = destination;
    copiers.source = source;
    copiers.nbytes = nbytes;
    copiers.unfinished = (nbytes + SHARE_BYTES - 1) / SHARE_BYTES;
    copiers.unclaimed = copiers.unfinished;
    rouse_helpers((threads < MOST_THREADS ? threads : MOST_THREADS) - 1);
    copy_shares();
    while (copiers.unfinished)
        sched_yield();
    atomic_flag_clear(&copiers.is_taken);
}
