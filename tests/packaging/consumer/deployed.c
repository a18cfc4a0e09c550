/* A C program that runs exported kernels on a stream of its own. With no GPU, it checks only that they say so. */
#include <cuda.h>
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "scale_launch.h"
#include "triple_launch.h"

#define TEXT(name) #name
#define CALL(name, ...) ((__typeof__(name)*)dlsym(driver, TEXT(name)))(__VA_ARGS__)
#define REQUIRE(condition) ((condition) ? (void)0 : (puts("failed: " #condition), exit(1)))

#include "saxpy_launch.h"

static const char* add_twice(void* stream, const void* x_on_device, void* y_on_device, int64_t n) {
  const tirpp_input x = {x_on_device, TIRPP_FLOAT32, 1, &n, NULL}; /* data, type, rank, shape, strides */
  const tirpp_output y = {y_on_device, TIRPP_FLOAT32, 1, &n, NULL};
  return saxpy_launch(0, stream, 2.0, x, y); /* the device, the stream, the arguments */
}

int main(void) {
  const int64_t n = 3, fewer = 2;
  void* driver = dlopen("libcuda.so.1", RTLD_NOW);
  if (driver == NULL || CALL(cuInit, 0) != CUDA_SUCCESS) {
    const char* message = scale_launch(0, NULL, (tirpp_input){0}, (tirpp_output){0});
    REQUIRE(message != NULL && strstr(message, "driver") != NULL);
    REQUIRE(getenv("TIRPP_REQUIRE_CUDA") == NULL);
    return 0;
  }
  CUcontext context, current;
  CUstream stream;
  CUgraph graph;
  CUgraphExec replay;
  CUdeviceptr x, y;
  int values[] = {1, 2, 3};
  CALL(cuDevicePrimaryCtxRetain, &context, 0);
  CALL(cuCtxSetCurrent, context);
  CALL(cuStreamCreate, &stream, CU_STREAM_NON_BLOCKING);
  CALL(cuMemAlloc, &x, sizeof values);
  CALL(cuMemAlloc, &y, sizeof values);
  CALL(cuMemcpyHtoD, x, values, sizeof values);
  CALL(cuCtxSetCurrent, NULL);

  const tirpp_input from_x = {(void*)x, TIRPP_INT32, 1, &n, NULL}, from_y = {(void*)y, TIRPP_INT32, 1, &n, NULL};
  const tirpp_output to_x = {(void*)x, TIRPP_INT32, 1, &n, NULL}, to_y = {(void*)y, TIRPP_INT32, 1, &n, NULL};
  const char* message = scale_launch(0, stream, from_x, (tirpp_output){(void*)y, TIRPP_INT32, 1, &fewer, NULL});
  REQUIRE(message != NULL && strstr(message, "kernels.hpp:6: cannot launch scale: 'y' must have the extent n = 3"));
  REQUIRE(scale_launch(0, stream, from_x, to_y) == NULL && triple_launch(0, stream, from_y, to_x) == NULL);
  REQUIRE(CALL(cuCtxGetCurrent, &current) == CUDA_SUCCESS && current == NULL);

  CALL(cuCtxSetCurrent, context);
  CALL(cuStreamBeginCapture, stream, CU_STREAM_CAPTURE_MODE_GLOBAL);
  REQUIRE(scale_launch(0, stream, from_x, to_y) == NULL && triple_launch(0, stream, from_y, to_x) == NULL);
  REQUIRE(CALL(cuStreamEndCapture, stream, &graph) == CUDA_SUCCESS);
  CALL(cuGraphInstantiateWithFlags, &replay, graph, 0);
  CALL(cuGraphLaunch, replay, stream);
  CALL(cuGraphLaunch, replay, stream);
  CALL(cuStreamSynchronize, stream);
  CALL(cuMemcpyDtoH, values, x, sizeof values);
  REQUIRE(values[0] == 216 && values[1] == 432 && values[2] == 648);

  float floats[] = {1, 2, 3};
  CALL(cuMemcpyHtoD, x, floats, sizeof floats);
  CALL(cuMemcpyHtoD, y, floats, sizeof floats);
  CALL(cuCtxSynchronize);
  REQUIRE(add_twice(stream, (void*)x, (void*)y, n) == NULL);
  CALL(cuStreamSynchronize, stream);
  CALL(cuMemcpyDtoH, floats, y, sizeof floats);
  REQUIRE(floats[0] == 3 && floats[1] == 6 && floats[2] == 9);
  return 0;
}
