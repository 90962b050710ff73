// What probe.rs exports.
unsigned probe_capture(void);
const char *probe_resolve(unsigned id);
const char *probe_remarks(void);
void probe_after_fork(void);
