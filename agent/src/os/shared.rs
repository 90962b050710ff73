//! What the lock-free structures are built from. In unit tests these are loom's models of the
//! same, so that it can try every order in which threads might see each other's writes.

#[cfg(not(test))]
pub use {
    super::memory::zeroed,
    crossbeam::queue::ArrayQueue,
    std::sync::atomic::{AtomicU32, AtomicU64},
};
#[cfg(test)]
pub use {
    loom::sync::atomic::{AtomicU32, AtomicU64},
    models::{ArrayQueue, zeroed},
};

#[cfg(test)]
mod models {
    use std::collections::VecDeque;

    use loom::sync::Mutex;

    pub fn zeroed<T: Default>(count: usize) -> Option<&'static [T]> {
        Some(Vec::leak((0..count).map(|_| T::default()).collect()))
    }

    pub struct ArrayQueue<T>(Mutex<VecDeque<T>>, usize);

    impl<T> ArrayQueue<T> {
        pub fn new(capacity: usize) -> Self {
            Self(Mutex::default(), capacity)
        }

        pub fn push(&self, value: T) -> Result<(), T> {
            let mut values = self.0.lock().unwrap();
            if values.len() == self.1 {
                return Err(value);
            }
            values.push_back(value);
            Ok(())
        }

        pub fn len(&self) -> usize {
            self.0.lock().unwrap().len()
        }

        pub fn pop(&self) -> Option<T> {
            self.0.lock().unwrap().pop_front()
        }
    }
}
