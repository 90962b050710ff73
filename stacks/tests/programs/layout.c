// Prints what one version's headers say about the structures that are read.
#define Py_BUILD_CORE 1
#pragma GCC diagnostic ignored "-Wunused-parameter"
#include <Python.h>
#if PY_MINOR_VERSION == 10
#include <frameobject.h>
#elif PY_MINOR_VERSION < 14
#include <internal/pycore_frame.h>
#else
#include <internal/pycore_interpframe.h>
#endif
#include <stddef.h>

#define VALUE(name, value) printf(#name " %zu\n", (size_t)(value))
#define OFFSET(name, type, member) VALUE(name, offsetof(type, member))
#define STATE_BIT(name, member)                   \
    do {                                          \
        PyASCIIObject text = {.state.member = 1}; \
        uint32_t bits;                            \
        memcpy(&bits, &text.state, sizeof bits);  \
        VALUE(name, bits);                        \
    } while (0)

int main(void) {
    OFFSET(object_type, PyObject, ob_type);
    OFFSET(type_basic_size, PyTypeObject, tp_basicsize);
    OFFSET(bytes_length, PyVarObject, ob_size);
    OFFSET(bytes_data, PyBytesObject, ob_sval);
    OFFSET(str_length, PyASCIIObject, length);
    OFFSET(str_state, PyASCIIObject, state);
    STATE_BIT(str_width, kind);
    STATE_BIT(str_compact, compact);
    STATE_BIT(str_ascii, ascii);
    VALUE(ascii_size, sizeof(PyASCIIObject));
    OFFSET(compact_size, PyUnicodeObject, data);
    OFFSET(code_file, PyCodeObject, co_filename);
    OFFSET(code_line_table, PyCodeObject, co_linetable);
    OFFSET(code_first_line, PyCodeObject, co_firstlineno);

#if PY_MINOR_VERSION == 10
    OFFSET(frame, PyThreadState, frame);
    OFFSET(c_frame, PyThreadState, cframe);
    OFFSET(c_previous, CFrame, previous);
    OFFSET(frame_code, PyFrameObject, f_code);
    OFFSET(frame_previous, PyFrameObject, f_back);
    OFFSET(frame_instruction, PyFrameObject, f_lasti);
    OFFSET(code_name, PyCodeObject, co_name);
    VALUE(code_size, sizeof(PyCodeObject));
#else
    OFFSET(frame_previous, _PyInterpreterFrame, previous);
    OFFSET(frame_owner, _PyInterpreterFrame, owner);
    VALUE(owned_by_generator, FRAME_OWNED_BY_GENERATOR);
    OFFSET(code_name, PyCodeObject, co_qualname);
    OFFSET(code_first_traceable, PyCodeObject, _co_firsttraceable);
    OFFSET(code_size, PyCodeObject, co_code_adaptive);
#endif

#if PY_MINOR_VERSION == 11 || PY_MINOR_VERSION == 12
    OFFSET(c_frame, PyThreadState, cframe);
    OFFSET(c_current, _PyCFrame, current_frame);
    OFFSET(c_previous, _PyCFrame, previous);
    OFFSET(frame_code, _PyInterpreterFrame, f_code);
    OFFSET(frame_instruction, _PyInterpreterFrame, prev_instr);
#elif PY_MINOR_VERSION >= 13
    OFFSET(frame, PyThreadState, current_frame);
    OFFSET(frame_code, _PyInterpreterFrame, f_executable);
    OFFSET(frame_instruction, _PyInterpreterFrame, instr_ptr);
    VALUE(owned_by_loop, FRAME_OWNED_BY_FRAME_OBJECT + 1);
#endif
    return 0;
}
