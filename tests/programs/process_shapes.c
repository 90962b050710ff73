// Things that programs do to their own process.
#include <dlfcn.h>
#include <fcntl.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <sys/stat.h>

#include "process.h"

#define NOBODY 65534
#define FORKS 40

static atomic_bool stopping;

// Takes every lock that a program's thread can take in the agent, over and over.
static void *annotate(void *launches) {
  char name[32];
  for (unsigned number = 0; !stopping; number++) {
    snprintf(name, sizeof name, "%c%c%c", 'a' + number % 26, 'a' + number / 26 % 26, 'a' + number / 676 % 26);
    nvtxNameCategoryA(number % 100, name);
    nvtxRangeEnd(nvtxRangeStartA(name));
    RANGE(name) if (launches) kernel("background");
    if (number % 16 == 0) usleep(200);
  }
  return NULL;
}

static void *work_in_child(void *has_cuda) {
  nvtxNameCategoryA(1, "child");
  nvtxRangeEnd(nvtxRangeStartA("child"));
  RANGE("child") CHECK((sim_kernel("forked", 1000) == 0) == (has_cuda != NULL));
  if (has_cuda) sim_synchronize();
  return NULL;
}

static void fork_among_threads(bool cuda_first) {
  if (cuda_first) sim_init();
  nvtxMarkA("NVTX's own start-up cannot bear a fork");
  pthread_t threads[3];
  for (size_t i = 0; i < LENGTH(threads); i++) threads[i] = start_thread(annotate, cuda_first ? "" : NULL);
  REPEAT(FORKS) {
    pid_t child = fork();
    if (child == 0) {
      work_in_child(cuda_first ? NULL : "");
      run_thread(work_in_child, cuda_first ? NULL : "");
      exit(0);
    }
    expect_success(child);
  }
  stopping = true;
  for (size_t i = 0; i < LENGTH(threads); i++) pthread_join(threads[i], NULL);
  finish_kernels("parent", 5);
}

static void fork_before_cuda(void) { fork_among_threads(false); }
static void fork_after_cuda(void) { fork_among_threads(true); }

static void without_privileges(void) {
  if (getuid() == 0) CHECK(setgid(NOBODY) == 0 && setuid(NOBODY) == 0);
  CHECK(access(getenv("HOME"), W_OK) != 0);
  finish_kernels("unprivileged", 5);
}

// Each new file takes the lowest descriptor, which is one that the agent would have had.
static void close_everything(void) {
  for (int round = 0; round < 150; round++) {
    finish_kernels("round", 10);
    for (int descriptor = 3; descriptor < 1024; descriptor++) close(descriptor);
    int own[8];
    for (size_t i = 0; i < LENGTH(own); i++) CHECK((own[i] = open("own", O_WRONLY | O_CREAT, 0600)) == 3 + (int)i);
    usleep(10000);
    struct stat file;
    for (size_t i = 0; i < LENGTH(own); i++) CHECK(fstat(own[i], &file) == 0 && file.st_size == 0);
  }
}

static void change_directory(void) {
  finish_kernels("before", 5);
  CHECK(mkdir("elsewhere", 0700) == 0 && chdir("elsewhere") == 0);
  finish_kernels("after", 5);
}

static void *launch_once(void *unused) {
  RANGE("short") kernel("work");
  return unused;
}

static void short_threads(void) {
  REPEAT(600) {
    pthread_t threads[10];
    for (size_t i = 0; i < LENGTH(threads); i++) threads[i] = start_thread(launch_once, NULL);
    for (size_t i = 0; i < LENGTH(threads); i++) pthread_join(threads[i], NULL);
  }
  sim_synchronize();
}

static void load_and_unload(void) {
  void *agent = dlopen(getenv("NVTX_INJECTION64_PATH"), RTLD_NOW);
  int (*initialize)(void) = agent ? dlsym(agent, "InitializeInjection") : NULL;
  CHECK(initialize && initialize() && dlclose(agent) == 0);
}

static void unload(void) {
  load_and_unload();
  finish_kernels("first", 5);
  load_and_unload();
  finish_kernels("second", 5);
}

static uint64_t blocked_signals(const char *thread) {
  char path[300], line[256];
  snprintf(path, sizeof path, "/proc/self/task/%s/status", thread);
  FILE *status = fopen(path, "r");
  uint64_t mask = 0;
  while (status && fgets(line, sizeof line, status)) sscanf(line, "SigBlk: %lx", &mask);
  CHECK(status && fclose(status) == 0);
  return mask;
}

// Prints how many other threads there are, once each is seen to block every signal that it can.
static void signals(void) {
  struct sigaction before[NSIG] = {0}, after;
  for (int signal = 1; signal < NSIG; signal++) sigaction(signal, NULL, &before[signal]);
  uint64_t own_mask = blocked_signals("..");
  finish_kernels("work", 5);
  CHECK(blocked_signals("..") == own_mask);

  uint64_t blockable = 0;
  for (int signal = 1; signal < NSIG; signal++) {
    if (signal == SIGKILL || signal == SIGSTOP || sigaction(signal, NULL, &after) != 0) continue;
    CHECK(after.sa_handler == before[signal].sa_handler);
    blockable |= 1ull << (signal - 1);
  }
  int others = 0;
  DIR *threads = opendir("/proc/self/task");
  for (struct dirent *thread; (thread = readdir(threads));) {
    if (thread->d_name[0] == '.' || atoi(thread->d_name) == getpid()) continue;
    CHECK((blocked_signals(thread->d_name) & blockable) == blockable);
    others++;
  }
  printf("%d\n", others);
}

static void broken_stderr(void) {
  int ends[2];
  signal(SIGPIPE, SIG_DFL);
  CHECK(pipe(ends) == 0 && dup2(ends[1], STDERR_FILENO) >= 0 && close(ends[0]) == 0);
  finish_kernels("work", 5);
}

static void until_dismissed(void) {
  signal(SIGPIPE, SIG_DFL);
  launch_until_dismissed("work");
}

SCENARIOS({"fork-before-cuda", fork_before_cuda}, {"fork-after-cuda", fork_after_cuda},
          {"unprivileged", without_privileges}, {"close-everything", close_everything},
          {"chdir", change_directory}, {"short-threads", short_threads}, {"dlclose", unload},
          {"signals", signals}, {"broken-stderr", broken_stderr}, {"until-dismissed", until_dismissed})
