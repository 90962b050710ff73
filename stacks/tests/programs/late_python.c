// Runs the shared libpython named first, loading it only after a first stack has been captured.
#include <assert.h>
#include <dlfcn.h>

#include "probe.h"

int main(int count, char **arguments) {
    assert(probe_capture());
    void *library = dlopen(arguments[1], RTLD_NOW | RTLD_GLOBAL);
    assert(library);
    int (*python_main)(int, char **) = dlsym(library, "Py_BytesMain");
    return python_main(count - 2, arguments + 2);
}
