// What test programs ask about their own process and its children.
#pragma once

#include <dirent.h>
#include <poll.h>
#include <sys/wait.h>

#include "program.h"

static inline long resident_kib(void) {
  long pages;
  FILE *file = fopen("/proc/self/statm", "r");
  CHECK(file && fscanf(file, "%*d %ld", &pages) == 1);
  fclose(file);
  return pages * (sysconf(_SC_PAGESIZE) / 1024);
}

static inline int count_entries(const char *path) {
  DIR *folder = opendir(path);
  CHECK(folder);
  int count = 0;
  for (struct dirent *entry; (entry = readdir(folder));) count += entry->d_name[0] != '.';
  closedir(folder);
  return count;
}

static inline void expect_success(pid_t child) {
  int status;
  CHECK(waitpid(child, &status, 0) == child && status == 0);
}

// Prints a line, and waits until the test answers with one or closes standard input.
static inline void meet_test(const char *line) {
  puts(line);
  fflush(stdout);
  for (char byte = 0; byte != '\n' && read(STDIN_FILENO, &byte, 1) == 1;) {}
}

// Keeps launching under this range, slowly, until the test closes standard input.
static inline void launch_until_dismissed(const char *range) {
  do RANGE(range) kernel("tick");
  while (poll(&(struct pollfd){STDIN_FILENO, POLLIN, 0}, 1, 10) <= 0);
  sim_synchronize();
}

static inline void finish_kernels(const char *range, long count) {
  RANGE(range) REPEAT(count) kernel("work");
  sim_synchronize();
}
