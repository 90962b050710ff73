// For each byte on standard input, launches 100 kernels and prints a line.
#include "program.h"

int main(void) {
  while (getchar() != EOF) {
    RANGE("request") REPEAT(100) kernel("served");
    sim_synchronize_stream((sim_route){0});
    puts("done");
    fflush(stdout);
  }
}
