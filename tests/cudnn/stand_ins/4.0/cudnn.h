#pragma once

#define CUDNN_MAJOR 4
#define CUDNN_MINOR 0
#define CUDNN_PATCHLEVEL 7
#define CUDNN_VERSION 4007

#include "../since_4.h"

#define V3(name) name##_v3
#define V4(name) name##_v4
#include "../renamed.h"

// The plain names lose a format, a NaN option or a ceiling, so calling one is a mistake.
cudnnStatus_t cudnnSetFilterNdDescriptor(cudnnFilterDescriptor_t, cudnnDataType_t, int, const int*) = delete;
cudnnStatus_t cudnnSetPoolingNdDescriptor(cudnnPoolingDescriptor_t, cudnnPoolingMode_t, int, const int*, const int*,
                                          const int*) = delete;
cudnnStatus_t cudnnActivationForward(cudnnHandle_t, cudnnActivationMode_t, const void*, cudnnTensorDescriptor_t,
                                     const void*, const void*, cudnnTensorDescriptor_t, void*) = delete;
