#define SOURCE 1.0
