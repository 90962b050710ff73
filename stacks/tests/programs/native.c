// Captures stacks in the situation that its first argument names, and prints them.
// Each stack ends with an empty line; the probe's remarks come last.
#define _GNU_SOURCE
#include <alloca.h>
#include <assert.h>
#include <dlfcn.h>
#include <errno.h>
#include <execinfo.h>
#include <link.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#include "probe.h"

#define FRAME __attribute__((noipa))
#define COUNT(array) (sizeof(array) / sizeof *(array))

typedef unsigned Callback(void);
typedef unsigned Relay(Callback *);

static char **arguments;
static char other_stack[1 << 18];

static void print(unsigned id) { puts(probe_resolve(id)); }

FRAME unsigned leaf(void) {
    unsigned id = probe_capture();
    print(id);
    return id;
}

// Prints our stack, and then libgcc's in the same form.
FRAME void both_ways(void) {
    print(probe_capture());
    void *addresses[64];
    for (int i = backtrace(addresses, COUNT(addresses)); i-- > 0;) {
        Dl_info info;
        struct link_map *map;
        if (!dladdr1(addresses[i], &info, (void **)&map, RTLD_DL_LINKMAP)) continue;
        printf("native\t%s\t\t%#lx\n", info.dli_fname, (size_t)addresses[i] - 1 - map->l_addr);
    }
    puts("");
}

FRAME void use(void *memory) { (void)memory; }

FRAME void huge_frame(void) {
    char memory[1 << 20];
    use(memory);
    both_ways();
}

FRAME void realigned_frame(size_t size) {
    _Alignas(256) char memory[256];
    use(memory);
    use(alloca(size));
    huge_frame();
}

FRAME int compare(const void *left, const void *right) {
    realigned_frame(1000);
    return left < right;
}

FRAME void awkward(void) { qsort((int[]){1, 2}, 2, sizeof(int), compare); }

FRAME void *thread_main(void *function) {
    ((void (*)(void))function)();
    return NULL;
}

FRAME void on_thread(void) {
    pthread_t thread;
    pthread_create(&thread, NULL, thread_main, awkward);
    pthread_join(thread, NULL);
}

FRAME void handler(int number) { (void)number, leaf(); }

FRAME void in_handler(void) {
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = handler, .sa_flags = SA_ONSTACK}, NULL);
    raise(SIGUSR1);
}

FRAME void on_other_stacks(void) {
    ucontext_t caller, fibre;
    getcontext(&fibre);
    fibre.uc_stack = (stack_t){.ss_sp = other_stack, .ss_size = sizeof other_stack};
    fibre.uc_link = &caller;
    makecontext(&fibre, (void (*)(void))leaf, 0);
    swapcontext(&caller, &fibre);
    sigaltstack(&fibre.uc_stack, NULL);
    in_handler();
    leaf();
}

FRAME unsigned recurse(int depth) { return depth ? recurse(depth - 1) : leaf(); }

FRAME void deep(void) { recurse(300), recurse(5000); }

// Overwrites the saved registers and return addresses of its callers, and puts them back.
FRAME void scramble(void) {
    volatile size_t *words = __builtin_dwarf_cfa();
    size_t saved[32];
    for (size_t i = 0; i < COUNT(saved); i++) saved[i] = words[i];
    for (int round = 0; round < 20000; round++) {
        for (size_t i = 0; i < COUNT(saved); i++) {
            size_t near = saved[rand() % COUNT(saved)] + rand() % 64 * (rand() % 2);
            size_t choices[] = {saved[i], near, (size_t)rand() << rand() % 40, -(size_t)(rand() % 16)};
            words[i] = choices[rand() % COUNT(choices)];
        }
        assert(probe_capture());
    }
    for (size_t i = 0; i < COUNT(saved); i++) words[i] = saved[i];
}

FRAME void under_scramble(int depth) {
    use(alloca(depth + 1));
    depth ? under_scramble(depth - 1) : scramble();
}

FRAME void scrambled(void) { under_scramble(8), leaf(); }

#ifdef __x86_64__
FRAME void generated(void) {
    // push rbp; mov rbp, rsp; call rdi; pop rbp; ret
    const unsigned char code[] = {0x55, 0x48, 0x89, 0xe5, 0xff, 0xd7, 0x5d, 0xc3};
    char *page = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(page, code, sizeof code);
    mprotect(page, 4096, PROT_READ | PROT_EXEC);
    ((Relay *)page)(leaf);
}
#endif

// Loads each library named, calls through it and unloads it. Prints where it was to stderr.
FRAME void through_libraries(void) {
    leaf();
    for (char **path = arguments; *path; path++) {
        void *library = dlopen(*path, RTLD_NOW);
        Relay *relay = dlsym(library, "relay");
        fprintf(stderr, "%p\n", (void *)relay);
        relay(leaf);
        dlclose(library);
        usleep(150000);
    }
}

// Each value of `bits` gives another stack.
FRAME unsigned path(unsigned bits, int depth);
FRAME unsigned left(unsigned bits, int depth) { return path(bits, depth); }
FRAME unsigned right(unsigned bits, int depth) { return path(bits, depth); }
FRAME unsigned path(unsigned bits, int depth) {
    return depth ? (bits & 1 ? left : right)(bits >> 1, depth - 1) : probe_capture();
}

FRAME void overflow(void) {
    static unsigned ids[70001];
    for (volatile unsigned i = 0; i < COUNT(ids); i++) ids[i] = path(i % 70000, 17);
    assert(ids[0] == ids[70000] && ids[0] != ids[1] && ids[69998] == ids[69999]);
    print(ids[69999]);
}

FRAME void hold_the_lock_often(void) {
    for (unsigned id = path(0, 100);;) probe_resolve(id);
}

FRAME void forks(void) {
    pthread_t thread;
    pthread_create(&thread, NULL, thread_main, hold_the_lock_often);
    for (unsigned i = 0; i < 100; i++) {
        path(i, 8);
        usleep(200);
        if (fork() == 0) {
            probe_after_fork();
            leaf();
            fflush(stdout);
            _exit(0);
        }
        int status;
        assert(wait(&status) > 0 && status == 0);
    }
}

FRAME void sandboxed(void) {
    struct sock_filter filter[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_process_vm_readv, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog program = {COUNT(filter), filter};
    assert(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    assert(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0);
    leaf();
}

int main(int count, char **words) {
    assert(count > 1);
    arguments = words + 2;
    void (*situation)(void) = dlsym(RTLD_DEFAULT, words[1]);
    situation();
    fputs(probe_remarks(), stdout);
    return 0;
}
