// What the stack walker needs of the kernel and qemu-user lacks. Link it with -rdynamic.
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

// Serves one small piece of this process. As in the real call, a bad address is only an error.
ssize_t process_vm_readv(pid_t pid, const struct iovec *to, unsigned long to_count, const struct iovec *from,
                         unsigned long from_count, unsigned long flags) {
  (void)pid, (void)to_count, (void)from_count, (void)flags;
  int ends[2];
  if (pipe2(ends, O_NONBLOCK) != 0) return -1;
  ssize_t copied = write(ends[1], from->iov_base, from->iov_len);
  if (copied > 0) copied = read(ends[0], to->iov_base, to->iov_len);
  close(ends[0]), close(ends[1]);
  if (copied < 0) errno = EFAULT;
  return copied;
}

// Under the thread's name, qemu-user shows its own mappings and not the program's.
int open64(const char *path, int flags, ...) {
  va_list rest;
  va_start(rest, flags);
  mode_t mode = flags & O_CREAT ? va_arg(rest, mode_t) : 0;
  va_end(rest);
  return openat(AT_FDCWD, strcmp(path, "/proc/thread-self/maps") == 0 ? "/proc/self/maps" : path, flags, mode);
}
