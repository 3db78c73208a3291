/* What section.pyx cannot spell: thread-local state and a signal handler. */
#include <signal.h>

enum { MOST_VISITS = 32 };

typedef struct {
    void *section;
    int turns, is_paused, is_shielded;
} Visit;

typedef struct {
    int depth;
    Visit stack[MOST_VISITS];
} Visits;

static __thread Visits this_thread;

static struct sigaction usual_actions[NSIG];
static char is_diverted[NSIG];
static int was_noted[NSIG];

static void note_signal(int number) { __atomic_store_n(&was_noted[number], 1, __ATOMIC_SEQ_CST); }

static void divert_signal(int number) {
    if (number == SIGSEGV || number == SIGBUS || number == SIGFPE || number == SIGILL)
        return; /* a fault cannot wait */
    struct sigaction action = {.sa_handler = note_signal, .sa_flags = SA_RESTART | SA_ONSTACK};
    is_diverted[number] = !sigaction(number, &action, &usual_actions[number]);
}

static void restore_signals(void) {
    for (int number = 1; number < NSIG; number++) {
        if (!is_diverted[number])
            continue;
        is_diverted[number] = 0;
        sigaction(number, &usual_actions[number], NULL);
        if (__atomic_exchange_n(&was_noted[number], 0, __ATOMIC_SEQ_CST))
            raise(number);
    }
}
