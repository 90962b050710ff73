//! What has become of the host since we were loaded.

use std::mem::MaybeUninit;

use once_cell::sync::OnceCell;

/// A device and an inode.
type FileId = (u64, u64);

static FIRST_STDERR: OnceCell<Option<FileId>> = OnceCell::new();

pub fn remember_stderr() {
    FIRST_STDERR.get_or_init(stderr_id);
}

/// A program that closes every descriptor may have its own data open as number 2.
pub fn stderr_is_unchanged() -> bool {
    FIRST_STDERR.get().is_none_or(|first| *first == stderr_id())
}

fn stderr_id() -> Option<FileId> {
    let mut status = MaybeUninit::<libc::stat>::uninit();
    // SAFETY: the buffer is writable, and is read only if the call has filled it.
    unsafe {
        let filled = libc::fstat(libc::STDERR_FILENO, status.as_mut_ptr()) == 0;
        filled.then(|| (status.assume_init().st_dev, status.assume_init().st_ino))
    }
}

/// Whether the main thread has left by `pthread_exit`, and only our threads keep the process alive.
pub fn has_only_our_threads() -> bool {
    let is_ours_or_dead = |stat: String| {
        let (name, rest) = stat.rsplit_once(") ").unwrap_or_default();
        name.contains("(warplight") || rest.starts_with('Z')
    };
    let read = std::fs::read_to_string;
    // This link goes with the main thread, and asking for it takes no descriptor.
    let main_is_dead = std::fs::read_link("/proc/self/exe").is_err();
    main_is_dead
        && std::fs::read_dir("/proc/self/task").is_ok_and(|tasks| {
            tasks
                .flatten()
                .all(|task| read(task.path().join("stat")).is_ok_and(is_ours_or_dead))
        })
}
