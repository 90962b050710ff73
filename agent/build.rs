fn main() {
    // CUDA and NVTX keep pointers into us, and NVTX calls dlclose.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-z,nodelete");
}
