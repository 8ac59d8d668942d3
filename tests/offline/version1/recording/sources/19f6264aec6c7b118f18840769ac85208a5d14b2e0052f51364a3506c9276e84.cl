typedef float real;
#define HALF 0.5f
