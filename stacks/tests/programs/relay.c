// A library that only calls back. NAME names its inner function, and PADDING sizes that frame.
#ifndef NAME
#define NAME relay_inner
#define PADDING 8
#endif

__attribute__((noipa)) static unsigned NAME(unsigned (*callback)(void)) {
    volatile char padding[PADDING];
    padding[0] = 0;
    return callback() + padding[0];
}

unsigned relay(unsigned (*callback)(void)) { return NAME(callback); }

void relay_for_ever(unsigned (*callback)(void)) {
    for (;;) callback();
}
