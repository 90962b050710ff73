//! Reads of this process's memory that the kernel makes, so that a bad address is only an error.

use std::io;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ReadError {
    Unmapped,
    /// A sandbox forbids the system call.
    Refused,
}

#[derive(Clone, Copy)]
pub struct CheckedMemory {
    /// The process's own id stops working once its main thread has ended.
    thread: libc::pid_t,
}

impl CheckedMemory {
    pub fn new() -> Self {
        // SAFETY: gettid takes no arguments and cannot fail.
        let thread = unsafe { libc::syscall(libc::SYS_gettid) } as libc::pid_t;
        Self { thread }
    }

    pub fn fill(self, address: u64, bytes: &mut [u8]) -> Result<(), ReadError> {
        let iov_len = bytes.len();
        let [to, from] = [bytes.as_mut_ptr().cast(), address as *mut libc::c_void]
            .map(|iov_base| libc::iovec { iov_base, iov_len });
        // SAFETY: the kernel writes only within `bytes`, and checks the source itself.
        let copied = unsafe { libc::process_vm_readv(self.thread, &to, 1, &from, 1, 0) };
        match usize::try_from(copied) {
            Ok(copied) if copied == iov_len => Ok(()),
            Ok(_) => Err(ReadError::Unmapped),
            Err(_) => match io::Error::last_os_error().raw_os_error() {
                Some(libc::EFAULT | libc::EINVAL) => Err(ReadError::Unmapped),
                _ => Err(ReadError::Refused),
            },
        }
    }

    pub fn bytes(self, address: u64, length: usize) -> Result<Vec<u8>, ReadError> {
        let mut bytes = vec![0; length];
        self.fill(address, &mut bytes)?;
        Ok(bytes)
    }

    pub fn word(self, address: u64) -> Result<u64, ReadError> {
        let mut bytes = [0; 8];
        self.fill(address, &mut bytes)?;
        Ok(u64::from_ne_bytes(bytes))
    }
}

/// The `N` bytes at `offset` of a copied structure.
pub fn field<const N: usize>(bytes: &[u8], offset: usize) -> Option<[u8; N]> {
    bytes.get(offset..)?.first_chunk().copied()
}
