/* For programs that fork. */
#include <pthread.h>
#include <sys/wait.h>
#include <valgrind/valgrind.h>

/* Under valgrind, a child's search for leaks would take many minutes. */
static inline void skip_the_leak_check(void)
{
    VALGRIND_CLO_CHANGE("--leak-check=no");
}

static inline void spare_children_the_leak_check(void)
{
    if (RUNNING_ON_VALGRIND)
        pthread_atfork(NULL, NULL, skip_the_leak_check);
}
