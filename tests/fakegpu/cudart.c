/* Stand-in for the CUDA runtime: enough for envcheck's one kernel to "run" on host memory.
 * FAKE_CUDART is "wrong" for a bad result, or the error code that the launch should give. */
#include <stdlib.h>
#include <string.h>

typedef struct { unsigned x, y, z; } dim3;
static dim3 pushed_grid, pushed_block;
static void *handle;
static int last_error;

void **__cudaRegisterFatBinary(void *binary) { handle = binary; return &handle; }
void __cudaRegisterFatBinaryEnd(void) {}
void __cudaUnregisterFatBinary(void) {}
void __cudaRegisterFunction(void) {}
char __cudaInitModule(void) { return 1; }
int __cudaGetKernel(void) { return 0; }

unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block)
{
    pushed_grid = grid, pushed_block = block;
    return 0;
}

int __cudaPopCallConfiguration(dim3 *grid, dim3 *block)
{
    *grid = pushed_grid, *block = pushed_block;
    return 0;
}

int cudaLaunchKernel(void *kernel, dim3 grid, dim3 block, void **arguments)
{
    const char *mode = getenv("FAKE_CUDART") ? getenv("FAKE_CUDART") : "0";
    int *values = *(int **)arguments[0];
    for (unsigned i = 0; i < grid.x * block.x; i++) values[i] = values[i] * values[i] + 1;
    values[7] ^= !strcmp(mode, "wrong");
    return (void)kernel, last_error = atoi(mode);
}
int __cudaLaunchKernel() __attribute__((alias("cudaLaunchKernel")));

int cudaMalloc(void **memory, size_t size) { return (*memory = malloc(size)) ? 0 : 2; }
int cudaMemcpy(void *to, const void *from, size_t size) { return memcpy(to, from, size), 0; }
int cudaGetLastError(void) { return last_error; }
const char *cudaGetErrorString(void) { return "staged error"; }
