fn main() {
    // CUDA and NVTX keep pointers into us, and NVTX calls dlclose.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-z,nodelete");
    // LLD can put the probes' semaphores in a file page that RELRO maps too. A process that starts
    // after its tracer then never sees them raised. GNU ld ignores this with a warning.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-z,separate-loadable-segments");
    // Our own unwinder. Preloading the system's libgcc_s would put it ahead of a newer one that the
    // program brings, and small images have none.
    println!("cargo::rustc-link-lib=static:-bundle=gcc_eh");
}
