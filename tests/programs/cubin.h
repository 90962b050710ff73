// A file of GPU code, in memory.
#pragma once

#include "program.h"

typedef struct {
  char *image;
  size_t bytes;
} cubin;

static inline cubin read_cubin(const char *path) {
  FILE *file = fopen(path, "rb");
  CHECK(file && fseek(file, 0, SEEK_END) == 0);
  cubin code = {.bytes = (size_t)ftell(file)};
  rewind(file);
  CHECK((code.image = malloc(code.bytes)) && fread(code.image, code.bytes, 1, file) == 1);
  fclose(file);
  return code;
}
