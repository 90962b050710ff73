// Usage: sass_lines CUBIN FUNCTION...
// Prints "function offset path:line" for each instruction that NVIDIA's own CUPTI can place.
#include <cupti_pcsampling.h>

#include "cubin.h"

#define INSTRUCTION_BYTES 16
#define MOST_BYTES 256

int main(int argc, char **argv) {
  cubin code = read_cubin(argv[1]);
  for (int i = 2; i < argc; i++)
    for (uint64_t offset = 0; offset < MOST_BYTES; offset += INSTRUCTION_BYTES) {
      CUpti_GetSassToSourceCorrelationParams place = {
          .size = CUpti_GetSassToSourceCorrelationParamsSize,
          .cubin = code.image,
          .cubinSize = code.bytes,
          .functionName = argv[i],
          .pcOffset = offset,
      };
      CHECK(cuptiGetSassToSourceCorrelation(&place) == CUPTI_SUCCESS);
      printf("%s %lu %s/%s:%u\n", argv[i], offset, place.dirName, place.fileName, place.lineNumber);
    }
}
