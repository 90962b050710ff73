//! The cost of capturing a known stack of 50 frames, beside that of glibc's `backtrace`.

#[allow(dead_code, reason = "the tests use the rest")]
#[path = "../tests/integration/toolchain.rs"]
mod toolchain;

use std::ffi::{CString, c_char, c_int, c_void};
use std::hint::black_box;
use std::time::Instant;
use std::{env, mem, ptr};

use warplight_stacks::{Frame, StackWalker, resolve};

const FRAMES: usize = 50;
const PYTHON_FRAMES: usize = 24;
const TARGET_NS: f64 = 2000.0;

/// The median of many short batches, which a busy machine disturbs least.
#[inline(always)]
fn median_ns(mut work: impl FnMut()) -> f64 {
    const BATCH: u32 = 50;
    let mut times = Vec::new();
    for _ in 0..1001 {
        let start = Instant::now();
        for _ in 0..BATCH {
            work();
        }
        times.push(start.elapsed());
    }
    times.sort();
    times[times.len() / 2].as_nanos() as f64 / f64::from(BATCH)
}

/// Adds native frames until there are enough.
#[inline(never)]
extern "C" fn measure() {
    let mut walker = StackWalker::new();
    let frames = resolve(walker.capture().expect("no other thread takes the lock"));
    if frames.len() < FRAMES {
        measure();
        black_box(());
        return;
    }
    let ours = median_ns(|| {
        black_box(walker.capture());
    });
    let mut addresses = [ptr::null_mut(); 256];
    let glibc = median_ns(|| {
        // SAFETY: the buffer has that many places.
        black_box(unsafe { libc::backtrace(addresses.as_mut_ptr(), addresses.len() as c_int) });
    });
    let is_python = |frame: &&Frame| matches!(frame, Frame::Python { .. });
    let python = frames.iter().filter(is_python).count();
    let native = frames.len() - python;
    let verdict = if ours <= TARGET_NS { "met" } else { "MISSED" };
    println!(
        "{native} native and {python:2} Python frames: {ours:4.0} ns, {:.2} of backtrace's \
         {glibc:.0} ns; target {TARGET_NS} ns {verdict}",
        ours / glibc
    );
}

/// Each level is a call through C, as a `torch.nn.Module`'s is, so hidden frames are walked too.
fn measure_under_python(series: &str) {
    let home = toolchain::python_home(series).display().to_string();
    let script = format!(
        r#"
import ctypes
source = """
class Layer:
    def __call__(self, depth):
        return self.forward(depth)
    def forward(self, depth):
        return self(depth - 1) if depth else measure()
Layer()({levels})
"""
measure = ctypes.CFUNCTYPE(None)({measure})
exec(compile(source, "/opt/venv/lib/python3/site-packages/torch/nn/modules/module.py", "exec"))
"#,
        levels = (PYTHON_FRAMES - 4) / 2,
        measure = measure as *const () as usize,
    );
    let library = format!("{home}/lib/libpython{series}.so");
    let words = [library, format!("{home}/bin/python"), "-c".into(), script];
    let words = words.map(|word| CString::new(word).expect("no NUL"));
    let [library, arguments @ ..] = words.each_ref().map(|word| word.as_ptr());
    type Main = unsafe extern "C" fn(c_int, *const *const c_char) -> c_int;
    // SAFETY: the library is CPython, and this is the signature of its main function.
    let status = unsafe {
        let library = libc::dlopen(library, libc::RTLD_NOW | libc::RTLD_GLOBAL);
        assert!(!library.is_null(), "libpython did not load");
        let main = libc::dlsym(library, c"Py_BytesMain".as_ptr());
        mem::transmute::<*mut c_void, Main>(main)(arguments.len() as c_int, arguments.as_ptr())
    };
    assert_eq!(status, 0);
}

/// An argument such as `3.10` chooses the Python.
fn main() {
    measure();
    let series = env::args().find(|argument| argument.starts_with("3."));
    measure_under_python(series.as_deref().unwrap_or("3.12"));
}
