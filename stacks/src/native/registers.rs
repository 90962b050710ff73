//! The three registers that unwinding follows, on each architecture.

use std::arch::asm;

use gimli::{Register, Vendor};

#[derive(Clone, Copy)]
pub struct Registers {
    pub return_address: u64,
    pub stack_pointer: u64,
    pub frame_pointer: u64,
}

#[cfg(target_arch = "x86_64")]
impl Registers {
    pub const STACK_POINTER: Register = gimli::X86_64::RSP;
    pub const FRAME_POINTER: Register = gimli::X86_64::RBP;
    pub const VENDOR: Vendor = Vendor::Default;
    pub const ADDRESS_MASK: u64 = u64::MAX;

    /// They describe the calling function's frame, and are of use only until it returns.
    #[inline(always)]
    pub fn here() -> Self {
        let (return_address, stack_pointer, frame_pointer);
        // SAFETY: it only copies registers into its outputs.
        unsafe {
            asm!(
                "lea rax, [rip]", "mov rcx, rsp", "mov rdx, rbp",
                out("rax") return_address, out("rcx") stack_pointer, out("rdx") frame_pointer,
            );
        }
        Self {
            return_address,
            stack_pointer,
            frame_pointer,
        }
    }
}

#[cfg(target_arch = "aarch64")]
impl Registers {
    pub const STACK_POINTER: Register = gimli::AArch64::SP;
    pub const FRAME_POINTER: Register = gimli::AArch64::X29;
    pub const VENDOR: Vendor = Vendor::AArch64;
    /// Pointer authentication keeps a signature in the bits above.
    pub const ADDRESS_MASK: u64 = (1 << 48) - 1;

    /// They describe the calling function's frame, and are of use only until it returns.
    #[inline(always)]
    pub fn here() -> Self {
        let (return_address, stack_pointer, frame_pointer);
        // SAFETY: it only copies registers into its outputs. Claiming the link register makes
        // the compiler save it on the stack first.
        unsafe {
            asm!(
                "adr x0, 2f", "2:", "mov x1, sp", "mov x2, x29",
                out("x0") return_address, out("x1") stack_pointer, out("x2") frame_pointer,
                out("lr") _,
            );
        }
        Self {
            return_address,
            stack_pointer,
            frame_pointer,
        }
    }
}
