mod native;
mod probe;
mod python;
mod steady_state;
mod toolchain;
